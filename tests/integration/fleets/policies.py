"""Sharing policies as users write them, and a scene whose views are all different."""

import numpy as np

from orec_sim import Answer, Message, View, ViewInfo


class Overlapping:
    """A scene whose categories overlap in width, so that agents err and sharing matters."""

    def __init__(self, robot: str = "short", views: int = 600):
        self.robot = robot
        self.views = views

    def contents(self):
        return {f"c{c}": [ViewInfo(f"c{c}/{v}") for v in range(self.views)] for c in range(4)}

    def view(self, key):
        category = int(key.category[1:])
        width = 0.02 * (
            category + 1 + np.random.default_rng([category, key.number]).uniform(0, 1.3)
        )
        return View(np.diag([width, 0.001, 0.5 if self.robot == "tall" else 0.001]))


class Extent:
    """A descriptor of the maximum x and z coordinates."""

    kind = "magnitudes"

    def describe(self, cloud):
        return cloud.points[:, [0, 2]].max(axis=0)


class Broadcast:
    """Sends every `every`-th labelled view."""

    def __init__(self, every: int = 1):
        self.every = every
        self.label_count = 0

    def create_messages(self, agent, step):
        self.label_count += bool(step.label)
        if step.label and self.label_count % self.every == 0:
            yield Message((step.observation, step.label))

    def receive_message(self, agent, message):
        agent.teach(*message.payload)


class Chatty(Broadcast):
    """Also asks its neighbours about every question, and takes the first answer."""

    def consult_peers(self, agent, step):
        self.replies = []
        self.asked_at = step.time
        yield Message({"query": step.observation})

    def revise_answer(self, agent, step):
        if self.replies:
            return self.replies[0]
        return step.answer if step.time > self.asked_at + 4 else None

    def receive_message(self, agent, message):
        match message.payload:
            case {"query": observation}:
                yield Message(agent.ask(observation), [message.sender])
            case Answer() as answer:
                self.replies.append(answer)
            case _:
                super().receive_message(agent, message)
