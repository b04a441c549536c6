"""Builders of observations and trained agents."""

import numpy as np

from orec_sim import Observation
from orec_sim.contracts import Block
from orec_sim.registry.lookup import resolve_component


def make_observation(*blocks, kind="signed"):
    """Return an observation with one block per vector. None is a missing block."""
    return Observation(
        0,
        {
            f"b{index}": Block(None if vector is None else np.float32(vector), kind)
            for index, vector in enumerate(blocks)
        },
    )


def train_agent(spec, *examples):
    """Build the agent of `spec`, and teach it (observation, category) pairs."""
    agent = resolve_component("agents", spec).build()
    for observation, category in examples:
        agent.teach(observation, category)
    return agent
