"""The link between a scene and the `ContactWorld` that simulates its arms when they matter."""

import functools
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

import numpy as np

from orec_sim.clouds.geometry.transforms import transform_points
from orec_sim.contracts import Array
from orec_sim.errors import ActionError

from ..robots.arm import Arm
from ..robots.carriers import Carrier
from ..simulation.bodies import SceneObject
from ..simulation.bullet_client import BulletClient
from .collisions import find_overlaps
from .contact_world import ContactWorld, SceneContents, TickCallback
from .controller import ArmController, Grip

_NEAR_DISTANCE = 0.02  # metres between bounding boxes
_MAX_PENETRATION = 0.002  # metres


class ContactSimulation:
    """Keeps a `ContactWorld` equal to a scene, and knows what each arm holds.

    The world is built on demand, and again after any change to the scene that it did not make.

    Args:
        get_contents: Returns the scene's current contents.
        on_tick: As in `ContactWorld`.
    """

    def __init__(
        self,
        get_contents: Callable[[], SceneContents],
        on_tick: TickCallback,
    ) -> None:
        self.get_contents = get_contents
        self._on_tick = on_tick
        self._world: ContactWorld | None = None
        self._grips: dict[Arm, Grip] = {}
        self._link_bounds: dict[Arm, tuple[bytes, Array]] = {}

    @functools.cached_property
    def _client(self) -> BulletClient:
        return BulletClient()

    def reset(self) -> None:
        """Forget the world and the grips."""
        self._world = None
        self._grips = {}

    def close(self) -> None:
        """Disconnect from PyBullet. The next action connects again."""
        self._world = None
        if client := vars(self).pop("_client", None):
            client.close()

    def get_held_object(self, carrier: Carrier) -> SceneObject | None:
        """Return the object that is between the fingers of `carrier`, if any."""
        if not isinstance(carrier, Arm) or carrier not in self._grips:
            return None
        self._update_world()
        grip = self._grips.get(carrier)
        return grip.scene_object if grip else None

    def is_needed(self) -> bool:
        """Return whether an arm holds an object, has set one moving, or could touch one."""
        if self._grips:
            return True
        contents = self.get_contents()
        if self._world and not self._world.is_at_rest and self._world.is_current(contents):
            return True
        objects = [item for item in contents.objects if not item.fixed]
        arms = [carrier for carrier in contents.carriers if isinstance(carrier, Arm)]
        return any(self._list_near_objects(arm, objects, may_fall=True) for arm in arms)

    def advance(self, seconds: float, stop_at_rest: bool) -> bool:
        """Simulate for `seconds`, or until rest if `stop_at_rest`. Return whether all rests."""
        world = self._update_world()
        try:
            world.advance(seconds, stop_at_rest)
        finally:
            self._copy_to_scene(world)
        return world.is_at_rest

    def find_penetrated_object(self, carrier: Carrier) -> SceneObject | None:
        """Return an object or a piece of furniture that an arm is inside of, as it is posed."""
        if not isinstance(carrier, Arm):
            return None
        objects = self._list_near_objects(carrier, self.get_contents().objects, may_fall=False)
        if not objects:
            return None
        world = self._update_world([carrier])
        arm = world.arms[carrier]
        for item in objects:
            points = world.client.getClosestPoints(arm.handle, world.handles[item], 0)
            if any(p[8] < -_MAX_PENETRATION and p[3] in arm.moving_links for p in points):
                return item
        return None

    @contextmanager
    def control_arm(self, carrier: Carrier, action: str) -> Iterator[ArmController]:
        """Drive `carrier` within the context, and then copy the outcome to the scene.

        Args:
            carrier: The robot.
            action: How an `ActionError` names what was attempted, as in "pick mug_1".

        Raises:
            ActionError: If `carrier` is not an arm, or the body of the context raises it.
        """
        if not isinstance(carrier, Arm):
            raise ActionError(f"cannot {action}: the robot is not an arm")
        world = self._update_world([carrier])
        controller = ArmController(world, world.arms[carrier], self._grips.get(carrier))
        try:
            yield controller
        except ActionError as error:
            raise ActionError(f"cannot {action}: {error}") from None
        finally:
            self._grips.pop(carrier, None)
            if controller.grip:
                self._grips[carrier] = controller.grip
            self._copy_to_scene(world)

    def _update_world(self, driven_arms: Sequence[Arm] = ()) -> ContactWorld:
        """Return a current world that drives `driven_arms`, and every arm that holds something."""
        contents = self.get_contents()
        arms = list(dict.fromkeys([*driven_arms, *self._grips]))
        world = self._world
        if world and world.is_current(contents) and world.arms.keys() >= set(arms):
            return world
        velocities = world.get_velocities() if world else {}
        self._world = None  # in case the next line raises, after resetting the client
        world = ContactWorld(self._client, contents, arms, self._on_tick)
        for item in filter(world.handles.__contains__, velocities):
            world.client.resetBaseVelocity(world.handles[item], *velocities[item])
        self._discard_lost_grips(world)
        for arm in self._grips:
            world.arms[arm].squeeze()
        self._world = world
        return world

    def _copy_to_scene(self, world: ContactWorld) -> None:
        world.copy_to_scene()
        self._discard_lost_grips(world)

    def _discard_lost_grips(self, world: ContactWorld) -> None:
        self._grips = {
            arm: grip
            for arm, grip in self._grips.items()
            if world.is_between_fingers(world.arms[arm], grip.scene_object)
        }

    def _list_near_objects(
        self, arm: Arm, objects: Sequence[SceneObject], may_fall: bool
    ) -> list[SceneObject]:
        """List the `objects` near a link, or with `may_fall`, those that could fall past one."""
        objects = [item for item in objects if item.model.collision != "none"]
        if not objects:
            return []
        bounds = _compute_bounds([(item.model.box_corners, item.pose) for item in objects])
        if may_fall:
            bounds[:, 0, 2] = bounds[:, 0, 2].clip(max=0)
        is_near = find_overlaps(bounds, self._get_link_bounds(arm), _NEAR_DISTANCE).any(axis=1)
        return [item for item, flag in zip(objects, is_near, strict=True) if flag]

    def _get_link_bounds(self, arm: Arm) -> Array:
        """Return the (K, 2, 3) boxes of the links. They are cached, as every view needs them."""
        chain = arm.chain
        key = np.array([*chain.get_movable_positions().values(), *chain.base[0]]).tobytes()
        if arm not in self._link_bounds or self._link_bounds[arm][0] != key:
            bodies = arm.get_visible_bodies(arm.get_link_poses(), is_external=True)
            boxes = [(model.box_corners, pose) for model, pose in bodies]
            self._link_bounds[arm] = key, _compute_bounds(boxes)
        return self._link_bounds[arm][1]


def _compute_bounds(boxes: Sequence[tuple[Array, Array]]) -> Array:
    """Return the (K, 2, 3) world-aligned bounds of pairs of (8, 3) corners and a (4, 4) pose."""
    corners = np.array([transform_points(pose, box) for box, pose in boxes])
    return np.stack([corners.min(axis=1), corners.max(axis=1)], axis=1)
