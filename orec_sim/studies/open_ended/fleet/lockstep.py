"""Running a fleet on several job runners, which exchange messages and clocks between rounds."""

import itertools
import math
import pickle
import tempfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from orec_sim.contracts import Array
from orec_sim.protocol.network.links import Network, Packet
from orec_sim.runtime.executor import Executor
from orec_sim.studies.open_ended.fleet.label_errors import count_hops
from orec_sim.studies.open_ended.fleet.robot_group import GroupConfig, RobotGroup, RoundOutcome
from orec_sim.studies.open_ended.run import OpenEndedResult, Run
from orec_sim.studies.skeleton import RunOutcomes
from orec_sim.workers.job_runner import JobFailure, JobRunner

_MIN_ACTIONS_PER_JOB = 16  # fewer take less time than the exchange after each round
_MAX_BUFFERED_BYTES = 32 << 20  # of results; the rest wait in a temporary file


@dataclass(frozen=True)
class RoundJob:
    """The job of advancing the robots of one job runner until they must wait for others."""

    round_index: int
    config: GroupConfig | None  # None after the first round
    packets: Sequence[Packet]
    next_times: Array  # (robots,) simulated seconds

    def execute(self, runner: JobRunner) -> RoundOutcome | None:
        """Advance the robots. Return None if `runner` lost them in a restart."""
        if self.config:
            runner.persistent_state = RobotGroup(self.config, runner)
        group = runner.persistent_state
        if group and group.round_index == self.round_index:
            return group.run_round(self.packets, self.next_times)
        return None


class ShutdownJob:
    """The job of closing the agents of an aborted fleet."""

    def execute(self, runner: JobRunner) -> None:
        """Close and discard the robots that `runner` holds, if any."""
        group = runner.persistent_state
        runner.persistent_state = None
        if group:
            group.close()


def run_fleet(
    runs: Sequence[Run], network: Network, executor: Executor, on_tick: Callable[[int], None]
) -> Iterator[RunOutcomes]:
    """Run a fleet until every lesson has ended.

    Args:
        runs: The run of each robot, in order of index.
        network: The connections between the robots.
        executor: Runs the rounds in lockstep.
        on_tick: Called regularly with the number of robots that have finished and are
            not yet yielded.

    Yields:
        The outcome of each run, once all have ended. If one job fails, or a job runner loses its
        robots, all runs have that failure, or None.
    """
    wrong_counts: dict[int, int] = {}  # of the labels from its teacher, by finished robot
    with tempfile.SpooledTemporaryFile(_MAX_BUFFERED_BYTES) as buffer:
        for results in _run_rounds(runs, network, executor, lambda: on_tick(len(wrong_counts))):
            if not isinstance(results, dict):
                on_tick(0)
                yield dict.fromkeys((run.name for run in runs), results)
                return
            for index, result in results.items():
                pickle.dump((index, result), buffer)
                wrong_counts[index] = result.measures["wrong_taught"]
        on_tick(0)
        hops = count_hops(network.adjacency, [i for i in wrong_counts if wrong_counts[i]])
        buffer.seek(0)
        for _ in runs:
            index, result = pickle.load(buffer)
            result.measures = {**result.measures, "hops": hops[index]}
            yield {runs[index].name: result}


def _run_rounds(
    runs: Sequence[Run], network: Network, executor: Executor, on_tick: Callable[[], None]
) -> Iterator[dict[int, OpenEndedResult] | JobFailure | None]:
    """Yield results by robot index as lessons end. A failure or None is the last item."""
    is_silent = all(run.configuration.is_silent for run in runs)
    lookahead = math.inf if is_silent else network.latency
    runner_count = min(executor.lockstep_capacity, _count_useful_runners(runs, network, lookahead))
    # With contiguous ranges, most neighbours in a ring share a job runner.
    bounds = [len(runs) * number // runner_count for number in range(runner_count + 1)]
    owners = np.repeat(np.arange(runner_count), np.diff(bounds)).tolist()
    feature_sets = [tuple(run.configuration.kinds_by_feature.items()) for run in runs]
    configs = [
        GroupConfig(runs[start:stop], network, feature_sets, lookahead)
        for start, stop in itertools.pairwise(bounds)
    ]
    next_times = np.array([network.get_join_time(index) for index in range(len(runs))], float)
    in_flight: list[Packet] = []
    for round_index in itertools.count():
        inboxes: list[list[Packet]] = [[] for _ in configs]
        for packet in in_flight:
            inboxes[owners[packet.recipient]].append(packet)
        jobs = [
            RoundJob(round_index, None if round_index else config, inbox, next_times)
            for config, inbox in zip(configs, inboxes, strict=True)
        ]
        outcomes = []
        for outcome in executor.run_jobs_in_lockstep(jobs, on_tick):
            if not isinstance(outcome, RoundOutcome):
                executor.run_jobs_in_lockstep([ShutdownJob()] * runner_count, on_tick)
                yield outcome
                return
            outcomes.append(outcome)
            yield outcome.results
        in_flight = [packet for outcome in outcomes for packet in outcome.packets]
        next_times = np.concatenate([outcome.next_times for outcome in outcomes])
        if np.isinf(next_times).all():
            return


def _count_useful_runners(runs: Sequence[Run], network: Network, lookahead: float) -> int:
    """Return how many job runners would each have enough independent actions in a round.

    An action takes about a simulated second. Even without latency, robots that are not neighbours
    can act in the same round. Features are computed on all workers, whatever the result.
    """
    if runs[0].configuration.shares_agent:
        return 1
    max_degree = int(network.adjacency.sum(axis=0).max())
    action_count = len(runs) * (lookahead + 1 / (1 + max_degree))
    return max(int(min(action_count / _MIN_ACTIONS_PER_JOB, len(runs))), 1)
