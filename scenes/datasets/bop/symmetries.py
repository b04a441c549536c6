"""Detection of the rotational symmetries that BOP's pose errors (MSSD, MSPD) allow for.

A rotation is a symmetry if it preserves both the shape and the colours of the surface.
"""

import itertools
from typing import Any

import numpy as np

from orec_sim.contracts import Array

_DISTANCE_TOLERANCE = 0.03  # fraction of the diameter
_COLOR_TOLERANCE = 32  # per 8-bit channel
_MAX_COLOR_MISMATCH_FRACTION = 0.012  # of the surface
_NEIGHBOR_COUNT = 8  # a colour may match any of these, which allows for the sample spacing
_SAMPLE_COUNTS = (48, 3000)  # the first rejects most rotations cheaply
_MAX_ORDER = 12  # of a discrete rotation about one axis
_MAX_GROUP_SIZE = 60  # the icosahedral group
_ANGLE_TOLERANCE = np.radians(10)
_CONTINUOUS_TEST_ANGLES = (0.7, 1.9, 2.9)  # radians; they have no common period
_DISTINCT_AXIS_ANGLE = 0.002  # radians
_HALF_TURN_AXIS_COUNT = 90  # candidates in the plane perpendicular to a symmetry axis


def find_symmetries(triangles: Array, colors: Array, diameter: float) -> dict[str, Any]:
    """Find the symmetries of a surface, as entries of `models_info.json`.

    Args:
        triangles: (n, 3, 3) corners, with edges no longer than 2% of `diameter`.
        colors: (n, 3) uint8, the colour of each triangle.
        diameter: The largest distance between two vertices, in the unit of `triangles`.

    Returns:
        `symmetries_continuous` (axis and offset) and `symmetries_discrete` (row-major 4 × 4
        matrices, without the identity). A key is absent if there is no such symmetry.
    """
    surface = _Surface(triangles, colors, _DISTANCE_TOLERANCE * diameter)
    axes = surface.list_candidate_axes()
    continuous_axes = [axis for axis in axes if surface.has_continuous_symmetry(axis)]
    if len(continuous_axes) > 1 and surface.is_sphere():
        rotations = _create_sphere_tilts(continuous_axes[0])
    elif continuous_axes:
        half_turn = _create_rotations(_create_perpendiculars(continuous_axes[0])[0], np.pi)
        rotations = [half_turn] if surface.is_invariant(half_turn) else []
    else:
        rotations = _find_discrete_rotations(surface, axes)
    symmetries: dict[str, Any] = {}
    if continuous_axes:
        symmetries["symmetries_continuous"] = [
            {"axis": _to_list(continuous_axes[0]), "offset": _to_list(surface.centroid)}
        ]
    if rotations:
        transforms = np.tile(np.eye(4), (len(rotations), 1, 1))
        transforms[:, :3, :3] = rotations
        transforms[:, :3, 3] = surface.centroid - np.array(rotations) @ surface.centroid
        symmetries["symmetries_discrete"] = _to_list(transforms.reshape(-1, 16))
    return symmetries


class _Surface:
    """Coloured points of a surface, relative to its centroid, which every symmetry fixes."""

    def __init__(self, triangles: Array, colors: Array, tolerance: float) -> None:
        from scipy.spatial import KDTree

        edges = triangles[:, 1:] - triangles[:, :1]
        self._area_vectors = np.cross(edges[:, 0], edges[:, 1])
        self._areas = np.linalg.norm(self._area_vectors, axis=1)
        centers = triangles.mean(axis=1)
        self.centroid = np.average(centers, axis=0, weights=self._areas)
        self._points = centers - self.centroid
        self._colors = colors.astype(np.int16)
        self._tolerance = tolerance
        self._tree = KDTree(self._points, balanced_tree=False)
        self._samples = np.random.default_rng(0).choice(
            len(centers), _SAMPLE_COUNTS[-1], p=self._areas / self._areas.sum()
        )
        # Extreme points lie on thin protrusions, such as a stem, which sampling by area misses.
        self._extremes = np.r_[self._points.argmin(axis=0), self._points.argmax(axis=0)]

    def list_candidate_axes(self) -> list[Array]:
        """List distinct unit vectors: coordinate axes, principal axes and dominant normals."""
        covariance = (self._points * self._areas[:, None]).T @ self._points
        principal_axes = np.linalg.eigh(covariance)[1].T
        # A cube's principal axes are arbitrary, but its faces' normals are symmetry axes.
        normals = self._area_vectors[self._samples] / self._areas[self._samples, None]
        _, indices, counts = np.unique(
            np.rint(normals * 100).astype(int), axis=0, return_index=True, return_counts=True
        )
        face_normals = normals[indices[counts > len(normals) / 25]]
        axes: list[Array] = []
        for axis in (*np.eye(3)[::-1], *principal_axes, *face_normals):
            if all(abs(axis @ other) < np.cos(_DISTINCT_AXIS_ANGLE) for other in axes):
                axes.append(axis)
        # Of two nearly equal axes, the one nearer to a principal axis is the more exact.
        return sorted(axes, key=lambda axis: -round(np.abs(principal_axes @ axis).max(), 5))

    def is_invariant(self, rotation: Array) -> bool:
        """Return whether a (3, 3) rotation about the centroid preserves shape and colours."""
        for sample_count in _SAMPLE_COUNTS:
            indices = np.r_[self._extremes, self._samples[:sample_count]]
            distances, neighbors = self._tree.query(
                self._points[indices] @ rotation.T,
                k=_NEIGHBOR_COUNT,
                distance_upper_bound=self._tolerance,
            )
            if np.isinf(distances[:, 0]).any():
                return False
            neighbors = np.where(np.isinf(distances), neighbors[:, :1], neighbors)
            differences = np.abs(self._colors[neighbors] - self._colors[indices, None]).max(axis=2)
            mismatch_count = np.count_nonzero(differences.min(axis=1) > _COLOR_TOLERANCE)
            if mismatch_count > _MAX_COLOR_MISMATCH_FRACTION * len(indices) + 3:
                return False
        return True

    def has_continuous_symmetry(self, axis: Array) -> bool:
        """Return whether every rotation about `axis` is a symmetry."""
        return all(
            self.is_invariant(_create_rotations(axis, angle)) for angle in _CONTINUOUS_TEST_ANGLES
        )

    def is_sphere(self) -> bool:
        """Return whether there is a continuous symmetry about perpendicular axes."""
        return all(map(self.has_continuous_symmetry, np.eye(3)))

    def measure_errors(self, rotations: Array) -> Array:
        """Return, for (n, 3, 3) rotations, the mean distance of rotated points to the surface."""
        points = self._points[np.r_[self._extremes, self._samples[:100]]]
        limit = 2 * self._tolerance
        distances, _ = self._tree.query(points @ rotations.mT, distance_upper_bound=limit)
        return np.asarray(distances.clip(max=limit).mean(axis=1))


def _find_discrete_rotations(surface: _Surface, axes: list[Array]) -> list[Array]:
    """Return the (3, 3) rotations of the group that `axes` generate, without the identity."""
    generators = []
    for axis in axes:
        for order in range(_MAX_ORDER, 1, -1):
            angles = 2 * np.pi / order * np.arange(1, order // 2 + 1)
            if all(surface.is_invariant(_create_rotations(axis, angle)) for angle in angles):
                generators.append(_create_rotations(axis, angles[0]))
                if order > 2:  # the principal axes in the perpendicular plane are arbitrary
                    generators += _find_half_turn(surface, axis)
                break
    group = [np.eye(3)]
    for member, generator in ((member, other) for member in group for other in generators):
        product = generator @ member
        cosines = (np.einsum("nij,ij->n", group, product) - 1) / 2
        is_new = cosines.max() < np.cos(_ANGLE_TOLERANCE)
        if is_new and len(group) < _MAX_GROUP_SIZE and surface.is_invariant(product):
            group.append(product)
    return group[1:]


def _find_half_turn(surface: _Surface, axis: Array) -> list[Array]:
    """Find at most one symmetric rotation by 180° about a perpendicular of `axis`."""
    half_turns = _create_rotations(_create_perpendiculars(axis), np.pi)
    best_indices = surface.measure_errors(half_turns).argsort(kind="stable")[:_MAX_ORDER]
    return list(itertools.islice(filter(surface.is_invariant, half_turns[best_indices]), 1))


def _create_sphere_tilts(axis: Array) -> list[Array]:
    """Approximate a sphere's symmetries, since BOP composes no two continuous ones."""
    from scipy.spatial.transform import Rotation
    from trimesh.creation import icosphere

    return [
        Rotation.align_vectors(axis, direction)[0].as_matrix()
        for direction in icosphere(subdivisions=1).vertices.copy()
        if direction @ axis < np.cos(_ANGLE_TOLERANCE)
    ]


def _create_perpendiculars(axis: Array) -> Array:
    """Return (n, 3) unit vectors that are perpendicular to `axis` and span 180°."""
    first = np.cross(axis, np.eye(3)[np.abs(axis).argmin()])
    first /= np.linalg.norm(first)
    angles = np.linspace(0, np.pi, _HALF_TURN_AXIS_COUNT, endpoint=False)[:, None]
    return np.cos(angles) * first + np.sin(angles) * np.cross(axis, first)


def _create_rotations(axes: Array, angle: float) -> Array:
    from scipy.spatial.transform import Rotation

    return np.asarray(Rotation.from_rotvec(axes * angle).as_matrix())


def _to_list(values: Array) -> Any:
    return (values.round(6) + 0.0).tolist()  # adding 0.0 removes negative zeros
