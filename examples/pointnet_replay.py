"""A PyTorch learner on raw points forgets earlier categories, unless it replays some of them."""

import numpy as np
import torch
from torch import nn

import orec_sim


class PointNet:
    """Trains on each batch of examples as it comes, mixed with up to `replay` stored ones."""

    features = "points"

    def __init__(self, replay: int = 0, seed: int = 0):
        self.capacity = replay
        self.rng = np.random.default_rng(seed)
        self.categories = []
        self.batch = []
        self.replay_buffer = []
        self.example_count = 0
        with torch.random.fork_rng():
            torch.manual_seed(seed)
            self.per_point = nn.Sequential(nn.Linear(3, 32), nn.ReLU(), nn.Linear(32, 64))
            self.head = nn.Sequential(nn.ReLU(), nn.Linear(64, 64), nn.ReLU(), nn.Linear(64, 100))
        weights = [*self.per_point.parameters(), *self.head.parameters()]
        self.optimiser = torch.optim.Adam(weights, lr=0.005)

    def teach(self, observation, category):
        """Add an example to the batch, and train once the batch has ten."""
        if category not in self.categories:
            self.categories.append(category)
        self.batch.append((sample_points(observation), self.categories.index(category)))
        if len(self.batch) == 10:
            for _ in range(8):
                replay_indices = self.rng.permutation(len(self.replay_buffer))[:20]
                self.train_step([*self.batch, *(self.replay_buffer[i] for i in replay_indices)])
            for example in self.batch:
                self.store_example(example)
            self.batch = []

    def ask(self, observation):
        """Return the most probable category, or None before any is taught."""
        if not self.categories:
            return None
        with torch.no_grad():
            probabilities = self.compute_logits(sample_points(observation)[None]).softmax(1)[0]
        return orec_sim.Answer(self.categories[probabilities.argmax()], probabilities.max())

    def compute_logits(self, clouds):
        """Map clouds of shape (batch, points, 3) to logits of shape (batch, categories)."""
        return self.head(self.per_point(clouds).amax(dim=1))[:, : len(self.categories)]

    def train_step(self, examples):
        """Take one gradient step on (cloud, category index) pairs."""
        clouds, labels = zip(*examples, strict=True)
        self.optimiser.zero_grad()
        logits = self.compute_logits(torch.stack(clouds))
        loss = nn.functional.cross_entropy(logits, torch.tensor(labels))
        orec_sim.record_scalar("loss", loss)
        loss.backward()
        self.optimiser.step()

    def store_example(self, example):
        """Apply reservoir sampling, so that every example so far is equally likely to be stored."""
        self.example_count += 1
        if len(self.replay_buffer) < self.capacity:
            self.replay_buffer.append(example)
        elif (index := self.rng.integers(self.example_count)) < self.capacity:
            self.replay_buffer[index] = example


def sample_points(observation):
    """Return 64 points of the cloud, relative to its mean, as a (64, 3) tensor in decimetres."""
    points = observation.features["points"].values[:, :3]
    sample = points[np.linspace(0, len(points) - 1, 64).astype(int)]
    return torch.tensor(10 * (sample - points.mean(axis=0)))


def generate_shapes():
    """Generate stretched spheres and cubes. Any sequence of (cloud, label) is a data set."""
    rng = np.random.default_rng(0)
    stretches = {
        "even": (1, 1, 1),
        "long": (1, 0.3, 0.3),
        "flat": (1, 1, 0.2),
        "tall": (0.3, 0.3, 1),
    }
    pairs = []
    for shape, norm in (("round", 2), ("square", np.inf)):
        for name, stretch in stretches.items():
            for _ in range(100):
                points = rng.normal(size=(256, 3))
                points /= np.linalg.norm(points, norm, axis=1, keepdims=True)
                pairs.append((points * stretch * rng.uniform(0.9, 1.1, 3), f"{name} {shape}"))
    return pairs


if __name__ == "__main__":
    results = orec_sim.run(
        data=generate_shapes(),
        agent={"name": PointNet, "label": "PointNet", "replay": [0, 100]},
        teacher={"name": "incremental", "ways": 2},
        orderings=3,
    )
    print(results.summary.groupby("replay")[["final_accuracy", "forgetting"]].mean().round(2))
    print(f"The report is {results.folder / 'report.html'}")
