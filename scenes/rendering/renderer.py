"""The interface of renderers. They determine what is visible, and share the lighting."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

from orec_sim.clouds.geometry.camera import Camera
from orec_sim.contracts import Array

from .buffers import Drawable, VisibilityBuffers


class Renderer(ABC):
    """Find the nearest surface at each pixel."""

    @abstractmethod
    def compute_visibility(
        self, drawables: Sequence[Drawable], camera_pose: Array, camera: Camera
    ) -> VisibilityBuffers:
        """Draw `drawables` without light.

        Args:
            drawables: The bodies and the parts of the room.
            camera_pose: (4, 4) transform from the optical frame to the world frame.
            camera: A camera without skew or distortion.
        """
