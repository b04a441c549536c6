"""An agent that prints, and records a scalar."""

import sys

import numpy as np

import orec_sim


class Talkative:
    features = "size"

    def __init__(self, fails_at: int = 0):
        self.fails_at = fails_at
        self.vectors = []
        self.labels = []
        print("created", file=sys.stderr)

    def teach(self, observation, category):
        self.vectors.append(observation.vector)
        self.labels.append(category)
        print("same", end=" ")
        print("line")
        orec_sim.record_scalar("=<b>loss</b>", np.float32(1 / len(self.labels)))
        if len(self.labels) == self.fails_at:
            raise RuntimeError("diverged")

    def ask(self, observation):
        return self.labels[np.abs(np.array(self.vectors) - observation.vector).sum(1).argmin()]
