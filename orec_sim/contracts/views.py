"""Point clouds, views of objects, and the keys that identify views."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from enum import IntEnum
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
MAX_TEAM_SIZE = 12  # robots in one scene of a study


class ViewKey(NamedTuple):
    """Identifies one view of a scene. Its other viewpoints show the same arrangement."""

    category: str
    number: int  #: its index among the views of its category, from 0
    viewpoint: int = 0  #: a `Viewpoint`, or -k for the camera of robot k of a team


class Viewpoint(IntEnum):
    """Selects a camera position, relative to that of the first view."""

    FIRST = 0
    ABOVE = 1
    LEFT = 2
    RIGHT = 3
    ANYWHERE = 4  #: this and each higher number is a random position


class ViewInfo(NamedTuple):
    """Holds the metadata of a view, which a scene has without rendering or reading it."""

    name: str
    instance: str | None = None  #: the physical object shown


class Split(NamedTuple):
    """Lists the numbers of a category's training views and of its test views."""

    train: Sequence[int]
    test: Sequence[int]


class Picture(NamedTuple):
    """Holds the source image of a cloud, and the projection of its points into that image."""

    projection: Array  # (3, 4), from a homogeneous point to its column and row
    shape: tuple[int, int]  # (height, width)
    color: Array | None  # (height, width, 3) uint8
    # With lens distortion: maps the (n, 2) pixels of `projection` to those of the image.
    distort: Callable[[Array], Array] | None = None


class TeamImages(NamedTuple):
    """Holds the images of a team's robots as they look at one object."""

    overview: Array  # (height, width, 3) uint8, from outside
    camera_pixels: Array  # (robots, 2), the column and row of each robot's camera in `overview`
    close_ups: Sequence[Array]  # (side, side, 3) uint8, from each robot's camera


@dataclass(frozen=True, eq=False)
class Cloud:
    """Holds a point cloud without ground truth. It is the input of a descriptor."""

    points: Array  #: (n, 3) float32, metres, finite
    colors: Array | None = None  #: (n, 3) uint8, RGB
    #: (4, 4), in the coordinates of the points
    sensor_pose: Array = field(default_factory=lambda: np.eye(4))
    #: Without the sensor's position: a (3,) point in the object, from which normals face away.
    inside: Array | None = field(default=None, kw_only=True)
    #: The (3,) unit vector of the vertical, if it is known, such as the normal of a table.
    up: Array | None = field(default=None, kw_only=True)
    #: (height, width, 3) uint8 RGB, only of a view without depth. Such a view has no points.
    image: Array | None = field(default=None, kw_only=True)


@dataclass(frozen=True, eq=False)
class View(Cloud):
    """Holds a point cloud with its metadata and ground truth."""

    name: str = ""  #: such as the path of its file
    instance: str | None = None  #: the physical object that it shows
    object_pose: Array | None = None  #: (4, 4), in the coordinates of the points
    mesh: str | None = field(default=None, kw_only=True)  #: the file of a rendered object
    picture: Picture | None = field(default=None, kw_only=True)  #: its source image
    #: The (3,) offset subtracted from coordinates that were too large for single precision.
    origin: Array = field(default_factory=lambda: np.zeros(3), kw_only=True)
    #: How it was classified when read. A copy made with `dataclasses.replace` is classified again.
    shows: Literal["object", "frame"] | None = field(default=None, init=False)

    def cloud(self) -> Cloud:
        """Return the same points without the metadata and ground truth."""
        return Cloud(
            points=self.points,
            colors=self.colors,
            sensor_pose=self.sensor_pose,
            inside=self.inside,
            up=self.up,
            image=self.image,
        )

    def copy_as(self, shows: Literal["object", "frame"] | None, **changes: Any) -> View:
        """Return a copy that is classified as `shows`, with the fields in `changes` replaced."""
        view = replace(self, **changes)
        object.__setattr__(view, "shows", shows)
        return view
