"""mOSD's frames, and piles that are composed of the real objects in them."""

import cv2
import numpy as np

from benchmarks.common import DATA_DIRECTORY
from benchmarks.segmentation.arrangements import LabelledFrame
from orec_sim import Camera
from orec_sim.clouds.geometry.planes import fit_dominant_plane
from orec_sim.clouds.geometry.transforms import invert_pose, look_at, transform_points
from orec_sim.clouds.io.pcd import parse_pcd, parse_pcd_table

_CAMERA = Camera(fx=525)
_CELL_SIZE = 0.004  # metres, of the height map
_GRID_SIZE = 400


def read_mosd_frames():
    """Return mOSD's frames as `LabelledFrame`s."""
    frames = []
    for file in sorted(DATA_DIRECTORY.glob("table-scenes/mosd_*.pcd")):
        data = file.read_bytes()
        cloud = parse_pcd(data)
        is_valid = np.isfinite(cloud.points).all(axis=1)
        tens = parse_pcd_table(data)[1]["label"].ravel()[is_valid].astype(int) // 10
        object_ids = np.where(tens < 2, 0, tens)  # The table is below 2.
        frames.append(LabelledFrame(cloud.points[is_valid], cloud.colors[is_valid], object_ids))
    return frames


def extract_whole_objects(frames):
    """Return (points, colors) of each object that stands on the table and that nothing occludes.

    The points have z up from the table, and the sensor above the origin, looking along x.
    """
    objects = []
    for points, colors, object_ids in frames:
        plane = fit_dominant_plane(points[object_ids == 0])
        forward = np.array([0, 0, 1]) - plane.normal[2] * plane.normal
        forward /= np.linalg.norm(forward)
        axes = np.array([forward, np.cross(plane.normal, forward), plane.normal])
        coordinates = points @ axes.T + (0, 0, plane.offset)
        pixels = _project(points)
        depths = np.full((_CAMERA.height, _CAMERA.width), np.inf, np.float32)
        for object_id in np.unique(object_ids[object_ids > 0]):
            is_member = object_ids == object_id
            is_other = ~is_member & (object_ids > 0)
            depths[:] = np.inf
            depths[*pixels[:, is_other]] = points[is_other, 2]
            nearest_depths = cv2.erode(depths, np.ones((7, 7)))[*pixels[:, is_member]]
            is_occluded = (nearest_depths < points[is_member, 2]).mean() > 0.005
            if not is_occluded and coordinates[is_member, 2].min() < 0.015:
                objects.append((coordinates[is_member], colors[is_member]))
    return objects


def compose_pile(objects, object_count, rng):
    """Put `object_count` of `objects` beside and on each other, and project them to one frame.

    Each is turned about the sensor's vertical and moved along its bearing, so that nearly the same
    side of it is seen.
    """
    height_map = np.zeros((_GRID_SIZE, _GRID_SIZE))
    placed = []
    for points, colors in (objects[i] for i in rng.integers(len(objects), size=object_count)):
        points = points * (1, rng.choice([-1, 1]), 1)
        candidates = [_move_object(points, height_map, rng) for _ in range(40)]
        if candidates := [candidate for candidate in candidates if candidate]:
            _, points, cells = min(candidates, key=lambda candidate: candidate[0])
            height_map[cells] = np.quantile(points[:, 2], 0.97)
            placed.append((points, colors))
    x, y = np.mgrid[0.2:1.3:0.0016, -0.55:0.55:0.0016].reshape(2, -1)
    table = np.column_stack([x, y, rng.normal(0, 0.001, len(x))])
    layers = [(table, np.full(table.shape, 180, np.uint8)), *placed]
    object_ids = np.arange(len(layers)).repeat([len(points) for points, _ in layers])
    points, colors = map(np.concatenate, zip(*layers, strict=True))
    pose = look_at(np.array([0, 0, 0.6]), np.array([0.6, 0, 0.02]))
    return _render_points(transform_points(invert_pose(pose), points), colors, object_ids)


def _move_object(points, height_map, rng):
    """Return (cost, points, footprint cells) for a random stable position, or None."""
    centre = points[::50, :2].mean(axis=0) @ (1, 1j)
    position = rng.uniform(0.42, 0.85) * np.exp(1j * rng.uniform(-0.42, 0.42))
    rotation = position / centre / abs(position / centre)
    outline = cv2.convexHull(points[::10, :2].astype(np.float32))[:, 0] @ (1, 1j)
    outline = ((outline - centre) * rotation + position) / _CELL_SIZE + 0.5j * _GRID_SIZE
    mask = np.zeros(height_map.shape, np.uint8)
    cv2.fillConvexPoly(mask, np.column_stack([outline.real, outline.imag]).astype(np.int32), 1)
    cells = mask.astype(bool)
    heights = height_map[cells]
    if heights.max() > 0.13 or (heights > heights.max() - 0.005).mean() < 0.7:
        return None
    xy = (points[:, :2] @ (1, 1j) - centre) * rotation + position
    moved = np.column_stack([xy.real, xy.imag, points[:, 2] + heights.max()])
    return abs(position - 0.62) + heights.max(), moved, cells


def _project(points):
    """Return the (2, n) rows and columns of `points`, clipped to the image."""
    pixels = np.rint(points[:, :2] / points[:, 2:] * _CAMERA.fx + (_CAMERA.cx, _CAMERA.cy))
    return pixels.clip(0, (_CAMERA.width - 1, _CAMERA.height - 1)).astype(int).T[::-1]


def _render_points(points, colors, object_ids):
    """Keep the nearest point of each pixel, unless it is seen between those of a nearer surface."""
    order = np.argsort(-points[:, 2])
    indices = np.full((_CAMERA.height, _CAMERA.width), -1)
    indices[*_project(points[order])] = order
    indices = indices[1:-1, 1:-1]
    depths = np.where(indices < 0, 9, points[indices, 2]).astype(np.float32)
    closed_depths = cv2.morphologyEx(depths, cv2.MORPH_OPEN, np.ones((3, 3)))
    kept = indices[(indices >= 0) & (depths < closed_depths + 0.01)]
    return LabelledFrame(points[kept].astype(np.float32), colors[kept], object_ids[kept])
