"""Collision-free configurations and paths of an arm. A path is (N, joint count) waypoints."""

import itertools
import math
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence

import numpy as np

from orec_sim.contracts import Array

from ..simulation.bodies import SceneObject
from .collisions import CollisionChecker
from .contact_world import ContactWorld
from .driven_arm import DrivenArm

_TRANSIT_CLEARANCES = (0.01, 0.002, -0.002)  # metres; the first that both ends have is kept
_LINE_STEP = 0.015  # metres between waypoints
_MAX_LINE_JOINT_STEP = 0.3  # radians between waypoints; more is a singularity
_EDGE_STEP = 0.03  # radians between collision tests
_TREE_STEP = 0.6  # radians
_MAX_TREE_ITERATIONS = 150
_RANDOM_SEED_COUNT = 24
_SEED_COUNT = 2
_TARGETS_PER_BATCH = 12
_LIMIT_ZONE = 0.5  # radians from a joint limit, within which a configuration has a cost
_JOINT_HEIGHT_WEIGHT = 8  # per metre, relative to 1 per radian of travel
_LIMIT_WEIGHT = 2


class MotionPlanner(CollisionChecker):
    """Plans from the arm's current configuration, and counts the causes of rejections."""

    def __init__(self, world: ContactWorld, arm: DrivenArm, payload: SceneObject | None) -> None:
        super().__init__(world, arm, payload)
        self._start = arm.get_configuration()
        self._kinematics = arm.kinematics
        self._has_free_roll = arm.tool.gripper is None
        self._blocker_counts = Counter[str]()
        self._rng = np.random.default_rng(0)

    def describe_obstruction(self, position: Array) -> str:
        """Say why no motion to the (3,) `position` was found."""
        if self._blocker_counts:
            names = [name for name, _ in self._blocker_counts.most_common(2)]
            return f"every motion that was tried is blocked, mostly by {' and '.join(names)}"
        base = self._arm.arm.chain.base[0]
        return (
            f"{position.round(2).tolist()} is out of reach, {np.linalg.norm(position - base):.2f} "
            f"m from the arm's `base` at {base.round(2).tolist()}"
        )

    def solve_poses(self, targets: Sequence[Array]) -> Iterator[tuple[int, Array]]:
        """Yield the index of each reachable (4, 4) tool pose in order, with a configuration.

        A pose may be yielded with several configurations, the best first. For a gripper, they
        include those in which the fingers are swapped.
        """
        if not len(targets):
            return
        seeds = self._find_seeds(targets[0][:3, 3])
        flips = [np.eye(4)] if self._has_free_roll else [np.eye(4), np.diag([-1, -1, 1, 1])]
        for indices in itertools.batched(range(len(targets)), _TARGETS_PER_BATCH, strict=False):
            problems = list(itertools.product(indices, flips, seeds))
            configurations, errors = self._kinematics.solve(
                np.array([targets[index] @ flip for index, flip, _ in problems]),
                np.array([seed for *_, seed in problems]),
                has_free_roll=self._has_free_roll,
            )
            target_indices = [index for index, *_ in problems]
            for row in np.lexsort((self._compute_costs(configurations), np.array(target_indices))):
                if errors[row] < 1:
                    yield target_indices[row], configurations[row]

    def is_clear(self, path: Array, clearance: float, ignored: Collection[int] = ()) -> bool:
        """Return whether `find_collision` finds nothing at any waypoint of `path`."""
        for configuration in path:
            if name := self.find_collision(configuration, clearance, ignored):
                self._blocker_counts[name] += 1
                return False
        return True

    def plan_line(
        self,
        start: Array,
        offsets: Sequence[Array],
        clearance: float,
        ignored: Collection[int] = (),
    ) -> Array | None:
        """Plan straight translations of the tool, or return None if they are not feasible.

        Args:
            start: The first configuration, which is not tested for collisions.
            offsets: The (3,) translations in metres, one after the other.
            clearance: As in `find_collision`.
            ignored: As in `find_collision`.
        """
        path = start[None]
        for offset in offsets:
            count = max(math.ceil(np.linalg.norm(offset) / _LINE_STEP), 1)
            seeds = path[-1:].repeat(count, axis=0)
            targets = self._kinematics.compute_tool_poses(seeds)
            targets[:, :3, 3] += np.linspace(0, offset, count + 1)[1:]
            configurations, errors = self._kinematics.solve(
                targets, seeds, has_free_roll=self._has_free_roll, is_local=True
            )
            path = np.concatenate([path, configurations])
            if errors.max() > 1 or np.abs(np.diff(path, axis=0)).max() > _MAX_LINE_JOINT_STEP:
                return None
        return path if self.is_clear(path[1:], clearance, ignored) else None

    def plan_first_line(
        self, start: Array, options: Iterable[Sequence[Array]], ignored: Collection[int] = ()
    ) -> Array | None:
        """Return the first path that `plan_line` finds for any `offsets` among `options`."""
        paths = (self.plan_line(start, offsets, 0, ignored) for offsets in options)
        return next((path for path in paths if path is not None), None)

    def plan_transit(self, goal: Array) -> Array | None:
        """Plan straight joint motions to the configuration `goal`, or return None."""
        for clearance in _TRANSIT_CLEARANCES:
            if not self.find_collision(self._start, clearance) and self.is_clear(
                goal[None], clearance
            ):
                break
        else:
            if not self.is_clear(goal[None], clearance):
                return None
        if self._is_edge_clear(self._start, goal, clearance):
            return np.array([self._start, goal])
        waypoints = self._connect_trees(goal, clearance)
        if waypoints is None:
            return None
        path = [waypoints.pop(0)]
        while waypoints:  # Go straight to the last waypoint that can be reached so.
            index = len(waypoints) - 1
            while index and not self._is_edge_clear(path[-1], waypoints[index], clearance):
                index -= 1
            path.append(waypoints[index])
            del waypoints[: index + 1]
        return np.array(path)

    def _connect_trees(self, goal: Array, clearance: float) -> list[Array] | None:
        """Search by RRT-Connect. Each tree is stored as the path from its root to each node."""
        trees = ([[self._start]], [[goal]])
        for iteration in range(_MAX_TREE_ITERATIONS):
            grown, other = trees[:: -1 if iteration % 2 else 1]
            sample = self._rng.uniform(*self._kinematics.sample_bounds)
            if self._extend_tree(grown, sample, clearance):
                while self._extend_tree(other, grown[-1][-1], clearance):
                    if other[-1][-1] is grown[-1][-1]:
                        return trees[0][-1] + trees[1][-1][-2::-1]
        return None

    def _extend_tree(self, tree: list[list[Array]], target: Array, clearance: float) -> bool:
        distances = np.linalg.norm(np.array([path[-1] for path in tree]) - target, axis=1)
        nearest = tree[distances.argmin()]
        if distances.min() > _TREE_STEP:
            target = nearest[-1] + (target - nearest[-1]) * _TREE_STEP / distances.min()
        is_clear = self._is_edge_clear(nearest[-1], target, clearance)
        if is_clear:
            tree.append([*nearest, target])
        return is_clear

    def _is_edge_clear(self, start: Array, end: Array, clearance: float) -> bool:
        count = math.ceil(np.abs(end - start).max() / _EDGE_STEP)
        samples = np.linspace(start, end, count + 1)[1:]
        # A random order finds a collision sooner.
        return self.is_clear(self._rng.permutation(samples), clearance)

    def _find_seeds(self, position: Array) -> Array:
        """Return good configurations that point the tool down at the (3,) `position`, or nearly."""
        size = (_RANDOM_SEED_COUNT, len(self._start))
        seeds = np.vstack([self._start, self._rng.uniform(*self._kinematics.sample_bounds, size)])
        target = np.diag([1.0, -1, -1, 1])
        target[:3, 3] = position
        configurations, errors = self._kinematics.solve(
            np.tile(target, (len(seeds), 1, 1)), seeds, has_free_roll=True
        )
        costs = self._compute_costs(configurations) + np.log(np.maximum(errors, 1))
        return configurations[costs.argsort()[:_SEED_COUNT]]

    def _compute_costs(self, configurations: Array) -> Array:
        """Penalise long travel, joints near their limits, and low elbows."""
        kinematics = self._kinematics
        margins = np.minimum(
            configurations - kinematics.lower_limits, kinematics.upper_limits - configurations
        )
        return (
            np.linalg.norm(configurations - self._start, axis=1)
            + _LIMIT_WEIGHT * ((1 - margins / _LIMIT_ZONE).clip(0) ** 2).sum(axis=1)
            - _JOINT_HEIGHT_WEIGHT * kinematics.compute_joint_heights(configurations).mean(axis=1)
        )
