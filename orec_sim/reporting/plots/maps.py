"""Draw a robot's route and its incidents on a top view of a building."""

from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageDraw

from orec_sim.contracts import Array
from orec_sim.contracts.navigation import World
from orec_sim.protocol.episode import EpisodeStep
from orec_sim.utils.fonts import draw_text, measure_text
from orec_sim.utils.io.image_bytes import encode_image

_PATH_COLOR = "#0033CC"
_GOAL_COLOR = "#117733"
_RECOVERY_COLOR = "#EE7733"
_FAILURE_COLOR = "#CC0000"
# Lengths in pixels.
_MAP_SIZE = 500
_FONT_SIZE = 12
_MARKER_RADIUS = 6
_LABEL_PADDING = 3
_LABEL_CLEARANCE = (100, 14)  # in x and y; a label that is closer to another moves down
_MIN_RECOVERY_SPACING = 70  # a recovery is marked again only this far from its last occurrence


def render_route_map(world: World, goal: Array, steps: Sequence[EpisodeStep]) -> bytes:
    """Return a PNG of the route of `steps`, on `world` in its initial state."""
    return encode_image(draw_route(world.from_above(_MAP_SIZE), goal, steps))


def draw_route(
    top_view: tuple[Array, Array], goal: Array, steps: Sequence[EpisodeStep]
) -> Image.Image:
    """Draw the path of `steps` with its start, goal, failures and recoveries.

    Args:
        top_view: The (H, W, 3) uint8 image of the world, and the (2, 3) affine map from world
            coordinates to its pixels.
        goal: The (2,) position of the goal, in metres.
        steps: At least one step of an episode.
    """
    pixels, world_to_pixels = top_view
    image = Image.fromarray(pixels)
    canvas = ImageDraw.Draw(image)
    path = np.array([(step.x, step.y, 1) for step in steps]) @ world_to_pixels.T
    canvas.line([tuple(point) for point in path], fill=_PATH_COLOR, width=3, joint="curve")
    label_centers: list[Array] = []

    def draw_marker(point: Array, text: str, color: str) -> None:
        bounds = (*(point - _MARKER_RADIUS), *(point + _MARKER_RADIUS))
        canvas.ellipse(bounds, fill=color, outline="white", width=2)
        half_width = measure_text(text, size=_FONT_SIZE, bold=True) / 2 + _LABEL_PADDING
        center = np.array([np.clip(point[0], half_width, image.width - half_width), point[1] - 16])
        while any((np.abs(center - other) < _LABEL_CLEARANCE).all() for other in label_centers):
            center[1] += 15
        label_centers.append(center)
        corner = (center[0] - half_width + _LABEL_PADDING, center[1] - 7)
        draw_text(image, corner, text, color=color, size=_FONT_SIZE, bold=True, outline="white")

    draw_marker(path[0], "start", _PATH_COLOR)
    draw_marker(world_to_pixels @ [*goal, 1], "goal", _GOAL_COLOR)
    last_recovery_points: dict[str, Array] = {}
    for step, point in zip(steps, path, strict=True):
        if step.mishap:
            draw_marker(point, step.mishap, _FAILURE_COLOR)
        if step.recovery:
            last_point = last_recovery_points.get(step.recovery, np.inf)
            if np.linalg.norm(point - last_point) > _MIN_RECOVERY_SPACING:
                draw_marker(point, step.recovery, _RECOVERY_COLOR)
            last_recovery_points[step.recovery] = point
    return image
