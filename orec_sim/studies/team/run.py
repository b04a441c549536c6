"""One run of a team: a teacher and the agents of several robots, over one ordering."""

import functools
from collections.abc import Collection, Iterable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from typing import Any, cast

from orec_sim.contracts import ViewKey
from orec_sim.contracts.base_classes import AgentBase, with_defaults
from orec_sim.errors import BadView
from orec_sim.protocol.deadlines import wrap_with_timeout
from orec_sim.protocol.lesson import Event, Lesson
from orec_sim.protocol.network.links import Network
from orec_sim.protocol.teaching_record import TeachingRecord
from orec_sim.protocol.team.flooding import Flooding
from orec_sim.protocol.team.team import Team, TeamObservation
from orec_sim.studies.open_ended.ordering import Ordering
from orec_sim.studies.open_ended.run import ActiveRun, OpenEndedResult, Run
from orec_sim.studies.planning.configurations import Configuration
from orec_sim.studies.team.ballots import BallotLog
from orec_sim.workers.job_runner import JobRunner
from orec_sim.workers.observations import DescribedView, ObservationCache


@dataclass(frozen=True)
class TeamConfiguration(Configuration):
    """A configuration that each of `robot_count` robots has."""

    robot_count: int = 1

    @functools.cached_property
    def name(self) -> str:
        """The name of the configuration, with the size of the team."""
        return f"{super().name}_team{self.robot_count}"


class TeamObservationCache:
    """Gives the first `robot_count` views of each arrangement as one `TeamObservation`.

    The views of all `scene_robot_count` robots are fetched together, since arranging the objects
    takes longer than rendering them, and the runs of larger teams then find them in the cache.
    """

    def __init__(self, cache: ObservationCache, robot_count: int, scene_robot_count: int) -> None:
        self._cache = cache
        self._robot_count = robot_count
        self._scene_robot_count = scene_robot_count

    def __contains__(self, key: ViewKey) -> bool:
        return key in self._cache

    def __getitem__(self, key: ViewKey) -> DescribedView | BadView:
        return self.fetch([key])[0]

    def fetch(self, keys: Iterable[ViewKey]) -> list[DescribedView | BadView]:
        """Return each key's views, or the error of the first robot's."""
        stride = self._scene_robot_count
        entries = self._cache.fetch(
            key._replace(viewpoint=-index) for key in keys for index in range(stride)
        )
        starts = range(0, len(entries), stride)
        return [_combine_views(entries[start : start + self._robot_count]) for start in starts]


@dataclass(frozen=True, kw_only=True)
class TeamRun(Run):
    """The job of running one team over one ordering. The lesson sees the team as one agent."""

    network: Network = field(compare=False)
    deadline: float  # simulated seconds for each vote
    scene_robot_count: int

    @property
    def robot_count(self) -> int:
        """The number of robots in the team."""
        return len(self.network.adjacency)

    def get_columns(self) -> dict[str, Any]:
        """Return the summary columns that are known before the run."""
        return super().get_columns() | {"robots": self.robot_count}

    def build_agent(self, runner: JobRunner, cleanup: ExitStack) -> Team:
        """Build an agent for each robot. That of robot 0 has the seed of a robot alone."""
        agents = [
            Run.build_agent(replace(self, robot_index=index or None), runner, cleanup)
            for index in range(self.robot_count)
        ]
        timed_agents = [
            wrap_with_timeout(agent, self.timeout, runner.is_expendable) for agent in agents
        ]
        return _CountingTeam(timed_agents, Flooding(self.network, self.deadline), agents[0])

    def create_ordering(self, runner: JobRunner, observations: ObservationCache) -> Ordering:
        """Create the ordering of a robot alone, whose observations are the team's."""
        cache = TeamObservationCache(observations, self.robot_count, self.scene_robot_count)
        return super().create_ordering(runner, cast(ObservationCache, cache))

    def create_lesson(
        self,
        runner: JobRunner,
        agent: Any,
        ordering: Ordering,
        record: TeachingRecord | None = None,
        pauses_at: Collection[str] = (),
    ) -> Lesson:
        """Create the lesson of the team `agent`. The timeout applies to each robot's agent."""
        untimed_run = replace(self, timeout=None)
        return Run.create_lesson(untimed_run, runner, agent, ordering, record, pauses_at)

    def _complete_lesson(self, active: ActiveRun) -> OpenEndedResult:
        team = cast(Team, active.lesson.agent)
        log = BallotLog()
        while event := active.advance():
            if ballot := team.ballots.pop(active.lesson.last_observation.id, None):
                log.add(cast(Event, event), ballot)
        result = active.finish(bytes_sent=team.flooding.bytes_sent, **log.compute_measures())
        return replace(result, files={**result.files, **log.create_files(self.name)})


class _CountingTeam(Team):
    """A team that reports the stored views of robot 0, whose agent is `first_agent`."""

    def __init__(self, agents: list[Any], flooding: Flooding, first_agent: Any) -> None:
        super().__init__(agents, flooding)
        self._first_agent = first_agent

    def stored_views(self) -> Mapping[str, int]:
        counts = with_defaults(self._first_agent, AgentBase).stored_views()
        return self.taught_counts if counts is None else counts


def _combine_views(entries: list[DescribedView | BadView]) -> DescribedView | BadView:
    if isinstance(entries[0], BadView):
        return entries[0]
    views = [None if isinstance(entry, BadView) else entry.observation for entry in entries]
    return entries[0]._replace(observation=TeamObservation.from_views(views))
