"""One robot's run: it learns in some buildings, and is then tested, unaided, in others."""

import functools
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

from orec_sim.checkpoints.memory_format import pack_memory
from orec_sim.clouds.geometry.camera import Camera
from orec_sim.contracts.abilities import LearnsSituations, Saveable, has
from orec_sim.contracts.navigation import Navigator, Supervisor, World
from orec_sim.protocol.episode import (
    EpisodeMetrics,
    EpisodeStep,
    compute_episode_metrics,
    run_episode,
)
from orec_sim.registry.component import Component
from orec_sim.registry.lookup import resolve_component
from orec_sim.reporting.plots.maps import render_route_map
from orec_sim.settings.experiment import Experiment
from orec_sim.studies.skeleton import RunResult
from orec_sim.utils.io.csv_files import format_rows
from orec_sim.utils.seeds import derive_seed
from orec_sim.workers.job_runner import JobRunner

TEST_METRICS = ("success", "spl", "collisions", "violations")
EPISODE_COLUMNS = ("episode", "phase", "seed", *EpisodeMetrics._fields)
MAP_COUNT = 3  # route maps are drawn for the first test buildings


class _EpisodeSpec(NamedTuple):
    phase: str  # "learning", "test", or "single" for a building with one situation at most
    seed: int
    situations: list[str] | None = None


@dataclass(frozen=True)
class NavigationRun:
    """The job of training and testing one robot in one series of buildings."""

    configuration_name: str
    robot: Component
    supervisor: Component
    world: Component
    seed: int
    ordering_number: int

    @property
    def name(self) -> str:
        """The name of the run in the summary and in file names."""
        return f"{self.configuration_name}_{self.ordering_number:02}"

    @property
    def run_names(self) -> list[str]:
        """The runs whose log this job writes."""
        return [self.name]

    def execute(self, runner: JobRunner) -> RunResult:
        """Run all episodes. The summary row has the means over the test buildings."""
        seed = derive_seed(self.seed, self.ordering_number)
        world = self.world.build()
        supervisor = self.supervisor.build(seed)
        files: dict[str, str | bytes] = {}
        outcomes_by_phase: defaultdict[str, list[EpisodeMetrics]] = defaultdict(list)
        episode_rows = []
        event_chunks = [format_rows([("episode", *EpisodeStep._fields)])]
        with self.robot.open_instance(seed) as robot:
            for number, episode in enumerate(self._generate_episodes(robot, supervisor, world), 1):
                active_supervisor = supervisor if episode.phase == "learning" else None
                steps, info = run_episode(
                    world, robot, episode.seed, episode.situations, active_supervisor
                )
                outcome = compute_episode_metrics(steps, info, world.chassis)
                outcomes_by_phase[episode.phase].append(outcome)
                episode_rows.append((number, episode.phase, episode.seed, *outcome))
                event_chunks.append(format_rows((number, *step) for step in steps))
                test_count = len(outcomes_by_phase["test"])
                if episode.phase == "test" and test_count <= MAP_COUNT:
                    goal = world.reset(seed=episode.seed)[0]["goal"]
                    files[f"frames/{self.name}_{test_count}.png"] = render_route_map(
                        world, goal, steps
                    )
            if has(robot, Saveable):
                files[f"memories/{self.name}.msgpack"] = pack_memory(robot, self.robot, [], seed)
        files[f"episodes/{self.name}.csv"] = format_rows([EPISODE_COLUMNS, *episode_rows])
        files[f"events/{self.name}.csv"] = "".join(event_chunks)
        metrics: dict[str, Any] = {
            name: round(fmean(getattr(outcome, name) for outcome in outcomes_by_phase["test"]), 4)
            for name in TEST_METRICS
        }
        learning = outcomes_by_phase["learning"]
        metrics["interventions"] = sum(outcome.interventions for outcome in learning)
        return RunResult(measures=metrics, files=files)

    def _generate_episodes(
        self, robot: Navigator, supervisor: Supervisor, world: World
    ) -> Iterator[_EpisodeSpec]:
        """Yield the episodes. All robots with the same ordering number get the same buildings."""
        get_seed = functools.partial(derive_seed, self.seed, self.ordering_number, "building")
        for index in range(supervisor.buildings if has(robot, LearnsSituations) else 0):
            yield _EpisodeSpec("learning", get_seed("learning", index))
        for index in range(supervisor.test_buildings):
            yield _EpisodeSpec("test", get_seed("test", index))
        for index in range(supervisor.single_buildings):
            for situations in ([], *([name] for name in world.situations)):
                yield _EpisodeSpec("single", get_seed("single", index, *situations), situations)


def resolve_world(experiment: Experiment) -> Component:
    """Resolve the world. A camera file is read here, since other nodes may not have it."""
    world = resolve_component("worlds", experiment.scene or "building")
    camera = experiment.camera or dict(world.options).get("camera")
    if isinstance(camera, Path | str):
        calibration = Camera.load(Path(camera).expanduser(), rectified=True)
        return world.with_options({"camera": calibration.to_pinhole()})
    return world
