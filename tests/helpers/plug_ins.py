"""Agents, descriptors, scenes and teachers that tests load as user plug-ins."""

import os
import time
from pathlib import Path

import numpy as np

from orec_sim import Answer, View
from orec_sim.contracts import Action, Grade, ViewInfo


class Counting:
    """A scene in which the width of a cloud encodes its category."""

    def __init__(self, categories=3, views=500):
        self.categories = categories
        self.views = views

    def contents(self):
        names = [f"c{c}" for c in range(self.categories)]
        return {name: [ViewInfo(f"{name}/{v}") for v in range(self.views)] for name in names}

    def view(self, key):
        return View(np.diag([(int(key.category[1:]) + 1) / 100, 0.001, 0.001]))


class Width:
    """A descriptor whose one value is the maximum x coordinate."""

    kind = "magnitudes"

    def describe(self, cloud):
        return [cloud.points[:, 0].max()]


class Scripted:
    """An agent that decodes `Width`, and answers right (r) or wrong (w) as `script` specifies."""

    def __init__(self, script="r"):
        self.script = script
        self.question_count = 0
        self.taught_categories = set()

    def teach(self, observation, category):
        self.taught_categories.add(category)

    def ask(self, observation):
        true_category = f"c{round(100 * float(observation.vector[0])) - 1}"
        if true_category not in self.taught_categories:
            return None
        self.question_count += 1
        outcome = self.script[min(self.question_count, len(self.script)) - 1]
        return true_category if outcome == "r" else None


class Nearest:
    """A minimal nearest-neighbour agent, with the L1 distance."""

    features = "size"

    def __init__(self):
        self.views = []

    def teach(self, observation, category):
        self.views.append((observation.vector, category))

    def ask(self, observation):
        _, category = min(self.views, key=lambda view: np.abs(view[0] - observation.vector).sum())
        return Answer(category)

    def state(self):
        return {"views": self.views}

    def restore(self, state):
        self.views = list(state["views"])


class Raises(Nearest):
    def ask(self, observation):
        return 1 / 0


class Hangs(Nearest):
    def ask(self, observation):
        time.sleep(3600)


class Dies(Nearest):
    def ask(self, observation):
        os._exit(1)


class Waits(Nearest):
    """From its third instance on, creates the file `waiting` and blocks while `hold` exists."""

    def __init__(self, folder="."):
        super().__init__()
        Path(folder, f"run-{os.getpid()}-{time.time_ns()}").touch()
        while len(list(Path(folder).glob("run-*"))) > 2 and Path(folder, "hold").exists():
            Path(folder, "waiting").touch()
            time.sleep(0.05)


class NeedsGpu(Nearest):
    needs_gpu = True

    def teach(self, observation, category):
        assert os.environ["CUDA_VISIBLE_DEVICES"] == "0"
        super().teach(observation, category)


class SeesRawData(Nearest):
    features = "points+images:resolution=32"

    def teach(self, observation, category):
        points, images = (block.values for block in observation.features.values())
        assert (points.shape[1], images.shape) == (6, (4, 32, 32, 3))
        self.views.append(category)

    def ask(self, observation):
        return self.views[-1]


class LearnsFromQuestions(Nearest):
    def ask(self, observation):
        answer = super().ask(observation)
        if len(self.views) > 1:
            self.views.pop(0)
        return answer


class Unseeded(Nearest):
    def ask(self, observation):
        return super().ask(observation)._replace(confidence=np.random.default_rng().random())


class Forgetful(Nearest):
    def state(self):
        return {"views": self.views[:1]}


class OnceThrough:
    """A teacher that shows every category once, then asks about each once."""

    def actions(self, syllabus):
        for kind in ("teach", "ask"):
            for category in syllabus.categories:
                yield Action(kind, syllabus.draw(category)[0], category)
        return "done"

    def grade(self, question, answer):
        return Grade(float(answer.category == question.category))


class Climbing(Counting):
    """A scene whose category and view names are path traversals."""

    def contents(self):
        return {"../../x": [ViewInfo("../../../y")]}

    def view(self, key):
        return View(np.eye(3))


def get_process_info():
    """Return the process ID, and whether GPU 0 is assigned to the process."""
    return [os.getpid(), os.environ["CUDA_VISIBLE_DEVICES"] == "0"]


class SharesGpu:
    """A descriptor that asserts that its GPU work runs in another process."""

    kind = "signed"
    needs_gpu = True

    def share_gpu(self, run):
        self.run = run

    def describe(self, cloud):
        pid, has_gpu = self.run(get_process_info)
        assert has_gpu
        assert pid != os.getpid()
        return [pid, 1]
