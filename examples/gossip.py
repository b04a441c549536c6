"""A sharing policy: tell one random neighbour each correction, and pass on what you are told.

Use it with `orec-sim run --robots 8 --topology ring --sharing examples/gossip.py:Gossip:hops=3`.
"""

import random

import orec_sim


class Gossip:
    def __init__(self, hops: int = 2, seed: int = 0):
        self.hops = hops
        self.rng = random.Random(seed)
        self.neighbors = []

    def create_messages(self, agent, step):
        self.neighbors = step.neighbors
        if step.action == "correct" and self.neighbors:
            payload = (step.observation, step.label, self.hops)
            yield orec_sim.Message(payload, [self.rng.choice(self.neighbors)])

    def receive_message(self, agent, message):
        observation, label, hops = message.payload
        if agent.ask(observation).category != label:
            agent.teach(observation, label)
        others = [index for index in self.neighbors if index != message.sender]
        if hops > 1 and others:
            yield orec_sim.Message((observation, label, hops - 1), [self.rng.choice(others)])


if __name__ == "__main__":
    fleet = {"robots": 4, "topology": "ring", "latency": 1, "views": 12, "orderings": 1}
    results = orec_sim.run(sharing=["none", Gossip], features="size", workers=0, **fleet)
    print(results.summary.groupby("sharing")[["corrections", "bytes_sent"]].mean())
