"""Where a dropped object starts, and where it is dropped again if it leaves its support."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from orec_sim.contracts import Array

from ..objects.model import Model
from .bodies import Body, Furniture, SceneObject, compute_placement, sample_orientation
from .furniture import Ground
from .supports import Support, compute_clear_z, find_ceiling_z, find_support

_MAX_REDROPS = 6
# Lengths in metres.
DROP_HEIGHT = 0.006
_MAX_DESCENT = 0.1  # within one piece of furniture; more is a fall, as to a lower board
_JITTER = 0.03


class DropSite(NamedTuple):
    """Where and how an object was released."""

    position: Array  # (3,) its lowest point's z, under the centre of its bounding box
    upright: bool
    pose: Array  # the object's `pose` at that time, which any later motion replaces

    @classmethod
    def from_object(cls, scene_object: SceneObject, upright: bool = False) -> DropSite:
        """Record the current position of `scene_object`."""
        low, high = scene_object.bounds
        position = np.append((low + high)[:2] / 2, low[2])
        return cls(position=position, upright=upright, pose=scene_object.pose)


class Surroundings(NamedTuple):
    """Everything onto which an object can fall."""

    ground: Ground
    furniture: Sequence[Furniture]
    objects: Sequence[SceneObject]

    def find_support(self, position: Array) -> Support:
        """Return the highest static surface vertically under the (3,) `position`."""
        return find_support(position, self.ground, self.furniture)

    def compute_drop_pose(
        self, model: Model, orientation: Array, position: Array, height: float
    ) -> Array:
        """Compute the (4, 4) pose that is `height` metres above everything under the model.

        Args:
            model: The object to drop.
            orientation: Its (4, 4) rotation.
            position: The (3,) point over which to centre it. Furniture above that point, such as a
                higher board, is a ceiling and is ignored together with the objects on it.
            height: The clearance.
        """
        pose = compute_placement(model, orientation, position[0], position[1], height)
        if not self.objects and not self.furniture:
            return pose
        footprint = Body(model=model, pose=pose).hull_vertices[:, :2]
        ceiling_z = find_ceiling_z(position, self.furniture)
        support = self.find_support(position)
        base_z = 0 if self._is_bare_floor(support) and self.ground.table_radius else support.z
        base_z = max(base_z, compute_clear_z(footprint, ceiling_z, self.furniture))
        for other in self.objects:
            low, high = other.bounds
            overlaps = (low[:2] < footprint.max(axis=0)) & (high[:2] > footprint.min(axis=0))
            if overlaps.all() and low[2] < ceiling_z:
                base_z = max(base_z, high[2])
        pose[2, 3] += base_z
        return pose

    def has_object_on_floor(self) -> bool:
        """Return whether any object that can move lies on the bare floor."""
        return any(
            not item.fixed and self._is_bare_floor(self.find_support(item.position))
            for item in self.objects
        )

    def settle(
        self,
        sites: Mapping[SceneObject, DropSite],
        simulate: Callable[[], bool],
        rng: np.random.Generator,
        avoids_floor: bool,
    ) -> bool:
        """Simulate, and drop each object of `sites` again for as long as it leaves its support.

        Args:
            sites: Where each of these objects starts.
            simulate: Runs the physics, and returns whether all objects are at rest.
            rng: Samples the positions and orientations of further drops.
            avoids_floor: Whether an object that starts over the bare floor belongs on the table,
                or on the first piece of furniture if there is no table.

        Returns:
            The last result of `simulate`.
        """
        supports = {item: self.find_support(site.position) for item, site in sites.items()}
        if avoids_floor:
            supports = {item: self._replace_floor(support) for item, support in supports.items()}
        is_at_rest = simulate()
        for attempt in range(1, _MAX_REDROPS + 1):
            fallen = [item for item in sites if self._has_left(item, supports[item])]
            if not fallen:
                break
            for item in fallen:
                fraction = attempt / _MAX_REDROPS
                supports[item] = self._drop_again(item, sites[item], supports[item], fraction, rng)
            is_at_rest = simulate()
        return is_at_rest

    def _is_bare_floor(self, support: Support) -> bool:
        return support.furniture is None and support.z < 0

    def _replace_floor(self, support: Support) -> Support:
        if not self._is_bare_floor(support):
            return support
        if self.ground.table_radius:
            return self.find_support(np.array([0, 0, np.inf]))
        return self.find_support(self.furniture[0].default_site) if self.furniture else support

    def _has_left(self, scene_object: SceneObject, support: Support) -> bool:
        current = self.find_support(scene_object.position)
        return current.furniture is not support.furniture or current.z < support.z - _MAX_DESCENT

    def _drop_again(
        self,
        scene_object: SceneObject,
        site: DropSite,
        support: Support,
        fraction: float,
        rng: np.random.Generator,
    ) -> Support:
        """Release `scene_object` about `fraction` of the way from `site` to `support`'s centre.

        Returns:
            Its new support, which differs if other furniture stands there.
        """
        centre = support.furniture.position[:2] if support.furniture else np.zeros(2)
        xy = site.position[:2] + fraction * (centre - site.position[:2])
        xy += rng.uniform(-_JITTER, _JITTER, 2)
        position = np.append(xy, max(site.position[2], support.z) if support.furniture else np.inf)
        orientation = sample_orientation(scene_object.model, rng, site.upright)
        others = self._replace(objects=[item for item in self.objects if item is not scene_object])
        scene_object.pose = others.compute_drop_pose(
            scene_object.model, orientation, position, DROP_HEIGHT
        )
        new_support = self.find_support(position)
        return new_support if new_support.z > support.z else support
