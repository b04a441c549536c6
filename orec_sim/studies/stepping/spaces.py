"""Observations as the vectors of a fixed length that an environment's spaces need."""

import numpy as np
from gymnasium.spaces import Box

from orec_sim.contracts import Array, Observation
from orec_sim.errors import BadView, OrecError
from orec_sim.studies.stepping.lesson import LessonFactory

_MAX_FEATURE = float(np.finfo(np.float32).max)  # Gymnasium warns of infinite bounds


class FeatureEncoder:
    """Concatenates the blocks of an observation, with zeros for each missing one.

    The length of each block is that in the first usable view of `factory`, or else the probe's.
    """

    def __init__(self, factory: LessonFactory) -> None:
        cache = factory.observations
        entries = (cache[key] for key in factory.plan.list_view_keys())
        first = next((entry for entry in entries if not isinstance(entry, BadView)), None)
        if first is None:
            raise OrecError(f"{factory.plan.index.name} has no usable view")
        self._widths = [
            np.asarray(cache.probes[index] if block.values is None else block.values).size
            for index, block in enumerate(first.observation.features.values())
        ]

    def create_space(self) -> Box:
        """Create the space of the results of `encode`."""
        return Box(-_MAX_FEATURE, _MAX_FEATURE, (sum(self._widths),), np.float32)

    def encode(self, observation: Observation | None) -> Array:
        """Return a float32 vector, which is all zeros for None.

        Raises:
            OrecError: A block has another length than in the first view.
        """
        if observation is None:
            return np.zeros(sum(self._widths), np.float32)
        vectors = []
        for (name, (values, _)), width in zip(
            observation.features.items(), self._widths, strict=True
        ):
            if values is not None and values.size != width:
                raise OrecError(
                    f"{name} gave {values.size} values for one view and {width} for another; "
                    "an environment needs features of a fixed length"
                )
            vectors.append(np.zeros(width) if values is None else values.ravel())
        return np.concatenate(vectors, dtype=np.float32)
