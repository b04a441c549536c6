"""Memory files that hold a detector or a navigating robot, together with its settings."""

import os
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from orec_sim.checkpoints.memory_format import pack_memory, read_memory, resolve_saved_component
from orec_sim.clouds.io.frame_files import read_frames
from orec_sim.contracts.detection import Detector
from orec_sim.errors import OrecError
from orec_sim.registry.component import Component
from orec_sim.registry.lookup import Role, Spec, resolve_component
from orec_sim.utils.io.files import write_atomically


class SavedDetector(NamedTuple):
    """A detector, with the class, settings and seed from which it is rebuilt."""

    component_spec: Component
    cascade: Detector
    seed: int = 0

    @classmethod
    def train_from_directories(
        cls, spec: str, positives_directory: Path, negatives_directory: Path
    ) -> SavedDetector:
        """Train the first stage of a new detector.

        Args:
            spec: The detector's name and settings.
            positives_directory: Images that are cropped to the object.
            negatives_directory: Images without the object.
        """
        component_spec = resolve_component("detectors", spec)
        cascade = component_spec.build()
        examples = []
        for frame in read_frames(positives_directory):
            height, width = frame.color.shape[:2]
            examples.append((frame, np.array([0, 0, width, height], float)))
        cascade.train(examples, [frame.color for frame in read_frames(negatives_directory)])
        return cls(component_spec=component_spec, cascade=cascade)

    @classmethod
    def load(cls, path: Path) -> SavedDetector:
        """Load a detector that `save` or a cascade study wrote."""
        component_spec, cascade, seed = _load_component(path, "detectors", [])
        return cls(component_spec=component_spec, cascade=cascade, seed=seed)

    def save(self, path: Path) -> None:
        """Write the detector to `path` atomically, replacing any file there."""
        packed = pack_memory(self.cascade, self.component_spec, [], self.seed)
        write_atomically(path, packed, durable=True)


def load_robot(path: str | os.PathLike[str], agent: Spec | None = None) -> Any:
    """Load a robot that a navigation study saved.

    Args:
        path: The memory file.
        agent: The robot's class, if it is a plug-in. A file never chooses code to import.

    Raises:
        OrecError: The file cannot be read, or holds no such robot.
    """
    trusted = [resolve_component("navigators", agent)] if agent else []
    _, robot, _ = _load_component(Path(path), "navigators", trusted)
    return robot


def _load_component(path: Path, role: Role, trusted: list[Component]) -> tuple[Component, Any, int]:
    """Return the spec, the restored instance and the seed of the component in `path`."""
    body = read_memory(path)
    try:
        if body["features"]:
            raise ValueError("it holds an agent for `recognize`")
        component_spec = resolve_saved_component(role, body["agent"], trusted)
        instance = component_spec.build(body["seed"])
        instance.restore(body["state"])
    except (KeyError, TypeError, ValueError, OrecError) as error:
        raise OrecError(f"{path} is not a {role.removesuffix('s')}: {error}") from None
    return component_spec, instance, body["seed"]
