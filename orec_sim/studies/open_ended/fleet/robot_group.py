"""The robots that one job runner holds, and the order in which they act.

This is conservative discrete-event simulation. A message leaves at an action and takes at least the
latency, so a robot may act at any time before its neighbours' next actions plus the latency. Every
order that respects this gives the same events.

Of the robots that may act, the one with the lowest index does. In a sparse graph the first robots
therefore finish before the last ones are created, and few are in memory at once.
"""

import functools
import heapq
import math
import time
from collections import defaultdict
from collections.abc import Sequence
from contextlib import ExitStack, nullcontext
from typing import NamedTuple

from orec_sim.contracts import Array, ViewKey
from orec_sim.errors import BadView
from orec_sim.protocol.network.links import Endpoint, Network, Packet
from orec_sim.protocol.teaching_record import TeachingRecord
from orec_sim.studies.open_ended.fleet.robot import FeatureSet, Robot, RobotContext
from orec_sim.studies.open_ended.run import OpenEndedResult, Run
from orec_sim.workers.feature_worker import FeatureEntries
from orec_sim.workers.job_runner import JobRunner
from orec_sim.workers.observations import ObservationCache
from orec_sim.workers.run_log import RunLog
from orec_sim.workers.scene_worker import select_variant

_MAX_ROUND_SECONDS = 2.0  # of wall time, after which results and progress are reported
# The views of a large fleet do not fit in memory, so its cache need only hold the prefetched ones.
_MIN_ROBOTS_WITH_SMALL_CACHE = 256
_SMALL_CACHE_BYTES = 48 << 20


class GroupConfig(NamedTuple):
    """What a job runner needs to create its robots."""

    runs: Sequence[Run]  # with consecutive robot indices
    network: Network
    feature_sets: Sequence[FeatureSet]  # of every robot of the fleet
    lookahead: float  # the latency, or infinity if no robot sends anything


class RoundOutcome(NamedTuple):
    """What the robots of one job runner produced in one round."""

    packets: list[Packet]  # for the robots of other job runners
    next_times: Array  # (robots of this job runner,)
    results: dict[int, OpenEndedResult]  # of the lessons that ended, by robot index


class RobotGroup:
    """Advances some robots of a fleet as far as the state of the others allows.

    Attributes:
        round_index: The number of rounds that it has run.
    """

    def __init__(self, config: GroupConfig, runner: JobRunner) -> None:
        self.round_index = 0
        self._config = config
        self._runner = runner
        self._runs = {run.robot_index or 0: run for run in config.runs}  # the unfinished ones
        self._span = slice(min(self._runs), max(self._runs) + 1)
        self._endpoints = {index: Endpoint(config.network, index) for index in self._runs}
        self._robots: dict[int, Robot] = {}
        self._logs: dict[int, RunLog | None] = {}
        self._cleanups: defaultdict[int | None, ExitStack] = defaultdict(ExitStack)
        self._caches: dict[tuple[FeatureSet, int], ObservationCache] = {}

    def run_round(self, packets: Sequence[Packet], next_times: Array) -> RoundOutcome:
        """Deliver `packets`, and advance the robots until all must wait or the time is up.

        Args:
            packets: What the robots of other job runners have sent.
            next_times: (robots,) the time of each robot's next action; infinity after its last.
        """
        self.round_index += 1
        self._next_times = next_times.copy()
        self._outcome = RoundOutcome([], self._next_times[self._span], {})
        self._deadline = time.perf_counter() + _MAX_ROUND_SECONDS
        self._route_packets(packets)
        if self._config.runs[0].configuration.shares_agent:
            self._advance_in_time_order()
        else:
            self._advance_in_index_order()
        if not self._runs:
            self.close()
        return self._outcome

    def close(self) -> None:
        """Close every agent and policy, and free the observations."""
        for log in filter(None, self._logs.values()):  # of unfinished robots
            log.abort_reason = "The fleet was stopped. If it failed, errors/ has the cause."
        self._caches.clear()
        self._robots.clear()
        vars(self).pop("_context", None)
        with ExitStack() as cleanup:
            while self._cleanups:
                cleanup.push(self._cleanups.popitem()[1])

    def _advance_in_index_order(self) -> None:
        next_times = self._next_times
        lookahead = self._config.lookahead
        candidates = sorted(self._runs)  # a heap
        waiting: defaultdict[int, list[int]] = defaultdict(list)  # by the robot that they wait for
        while candidates:
            index = heapq.heappop(candidates)
            neighbors = self._config.network.get_neighbors(index)
            bounds = next_times[neighbors] + lookahead
            horizon = bounds.min(initial=math.inf)
            if next_times[index] < horizon:
                while next_times[index] < horizon:
                    self._advance_robot(index)
                    if time.perf_counter() > self._deadline:
                        return
                for waiting_index in waiting.pop(index, ()):
                    heapq.heappush(candidates, waiting_index)
            if index in self._runs:
                # Waiting for the latest of those that block it avoids most futile wake-ups.
                bounds[bounds > next_times[index]] = -math.inf
                waiting[int(neighbors[bounds.argmax()])].append(index)

    def _advance_in_time_order(self) -> None:
        """Advance robots that share one agent, and so affect each other without any latency."""
        while self._runs:
            self._advance_robot(int(self._next_times.argmin()))
            if time.perf_counter() > self._deadline:
                return

    def _advance_robot(self, index: int) -> None:
        if index not in self._logs:
            run_names = self._runs[index].run_names
            self._logs[index] = self._runner.open_log(run_names, self._cleanups[index])
        log = self._logs[index]
        with log.capture_output() if log else nullcontext():
            self._take_action(index)

    def _take_action(self, index: int) -> None:
        endpoint = self._endpoints[index]
        if index not in self._robots:
            join_time = self._config.network.get_join_time(index)
            self._robots[index] = Robot(
                self._runs[index], endpoint, self._context, self._cleanups[index], join_time
            )
        robot = self._robots[index]
        is_running = robot.advance()
        self._route_packets(endpoint.transmit(until=robot.clock))
        self._next_times[index] = robot.clock if is_running else math.inf
        if not is_running:
            self._outcome.results[index] = robot.finish()
            del self._runs[index], self._robots[index], self._endpoints[index], self._logs[index]
            self._cleanups.pop(index).close()

    def _route_packets(self, packets: Sequence[Packet]) -> None:
        for packet in packets:
            if packet.recipient in self._endpoints:
                self._endpoints[packet.recipient].deliver(packet)
            elif self._next_times[packet.recipient] < math.inf:
                self._outcome.packets.append(packet)

    @functools.cached_property
    def _context(self) -> RobotContext:
        run = self._config.runs[0]
        is_shared = run.configuration.shares_agent
        return RobotContext(
            runner=self._runner,
            feature_sets=self._config.feature_sets,
            get_observations=self._get_observations,
            shared_agent=run.build_agent(self._runner, self._cleanups[None]) if is_shared else None,
            shared_record=TeachingRecord() if is_shared else None,
        )

    def _get_observations(self, features: FeatureSet, variant: int) -> ObservationCache:
        if (features, variant) not in self._caches:
            if variant or len(self._config.feature_sets) >= _MIN_ROBOTS_WITH_SMALL_CACHE:
                pool = _VariantPool(self._runner, variant)
                cache = ObservationCache(pool, dict(features), _SMALL_CACHE_BYTES)
            else:  # the next configuration reuses this one
                cache = self._runner.get_observations(dict(features))
            self._caches[features, variant] = cache
        return self._caches[features, variant]


class _VariantPool:
    """The feature pool, for the views of one variant of the scene."""

    def __init__(self, runner: JobRunner, variant: int) -> None:
        self.get_probes = runner.get_probes
        self.get_overview = runner.get_overview
        self._runner = runner
        self._variant = variant

    def fetch(
        self, keys: Sequence[ViewKey], names: Sequence[str]
    ) -> list[FeatureEntries | BadView]:
        return self._runner.fetch([select_variant(key, self._variant) for key in keys], names)
