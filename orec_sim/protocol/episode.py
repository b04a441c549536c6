"""The loop of one navigation episode, and its metrics."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from orec_sim.contracts.abilities import LearnsSituations, has
from orec_sim.contracts.navigation import (
    Chassis,
    Command,
    Correction,
    Navigator,
    Sighting,
    Supervisor,
    Teaching,
    World,
)
from orec_sim.errors import InvalidAnswerError

_SEPARATOR = "; "  # between the entries of one field


class EpisodeStep(NamedTuple):
    """The state at one time step, and the robot's next command. The fields are CSV columns."""

    x: float  # the true pose, in metres and radians
    y: float
    heading: float
    mishap: str  # such as "violation: signal" or "collision: table"
    alarms: str  # entries of the form "situation left top right bottom"
    recovery: str
    supervisor: str  # an entry for each intervention
    speed: float
    turn: float
    ask: float


class EpisodeMetrics(NamedTuple):
    """The metrics of one episode. The fields are CSV columns."""

    situations: str
    ending: str  # goal, collision, late or stuck
    success: int
    spl: float  # success weighted by path length (Anderson et al.)
    collisions: int
    violations: int
    interventions: int
    false_alarms: int  # among the interventions
    metres: float
    seconds: float  # simulated


def run_episode(
    world: World,
    robot: Navigator,
    seed: int,
    situations: Sequence[str] | None = None,
    supervisor: Supervisor | None = None,
) -> tuple[list[EpisodeStep], dict[str, Any]]:
    """Run one episode.

    Args:
        world: The environment, which is reset first.
        robot: The policy.
        seed: The seed of the episode.
        situations: The situations to stage, or None for the world's choice.
        supervisor: Teaches and corrects a robot that learns situations.

    Returns:
        Every step, and the last `info` of the world.

    Raises:
        InvalidAnswerError: The robot returned an invalid action.
    """
    observation, info = world.reset(seed=seed, options={"situations": situations})
    robot.begin(world.chassis)
    steps = []
    while True:
        command = Command() if info["ending"] else _validate_action(robot.act(observation))
        alarms = [] if info["ending"] else getattr(robot, "alarms", [])
        descriptions = []
        if supervisor and has(robot, LearnsSituations):
            interventions = supervisor.watch(world, info, alarms, command.ask > 0)
            descriptions = [_apply_intervention(robot, entry) for entry in interventions]
        failures = (f"{key}: {info[key]}" for key in ("violation", "collision") if info[key])
        x, y, heading = (round(float(value), 3) for value in info["pose"])
        steps.append(
            EpisodeStep(
                x=x,
                y=y,
                heading=heading,
                mishap=_SEPARATOR.join(failures),
                alarms=_format_alarms(alarms),
                recovery=getattr(robot, "recovery", None) or "",
                supervisor=_SEPARATOR.join(descriptions),
                speed=command.speed,
                turn=command.turn,
                ask=command.ask,
            )
        )
        if info["ending"]:
            return steps, info
        observation, _, _, _, info = world.step(command)


def compute_episode_metrics(
    steps: Sequence[EpisodeStep], info: Mapping[str, Any], chassis: Chassis
) -> EpisodeMetrics:
    """Compute the metrics of an episode from its steps and the last `info` of the world."""
    interventions = [
        entry for step in steps if step.supervisor for entry in step.supervisor.split(_SEPARATOR)
    ]
    efficiency = info["shortest"] / max(info["shortest"], info["travelled"])
    return EpisodeMetrics(
        situations=info["situations"] or "none",
        ending=info["ending"],
        success=int(info["success"]),
        spl=round(info["success"] * efficiency, 4),
        collisions=int(bool(info["collision"])),
        violations=sum("violation" in step.mishap for step in steps),
        interventions=len(interventions),
        false_alarms=sum(entry.startswith("false alarm") for entry in interventions),
        metres=round(info["travelled"], 2),
        seconds=round((len(steps) - 1) * chassis.step_seconds, 1),
    )


def parse_alarms(text: str) -> list[tuple[str, list[int]]]:
    """Parse a step's `alarms` into situations and their (left, top, right, bottom) pixel boxes."""
    entries = [entry.rsplit(" ", 4) for entry in text.split(_SEPARATOR) if entry]
    return [(situation, [*map(int, box)]) for situation, *box in entries]


def _format_alarms(alarms: Sequence[Sighting]) -> str:
    return _SEPARATOR.join(
        " ".join([situation, *(f"{edge:.0f}" for edge in box)]) for situation, box in alarms
    )


def _apply_intervention(robot: LearnsSituations, intervention: Teaching | Correction) -> str:
    """Teach or correct `robot`, and return the entry for the step's field `supervisor`."""
    if isinstance(intervention, Correction):
        robot.correct(intervention.false_alarm)
        return f"false alarm: {intervention.false_alarm.situation}"
    situation, recovery, examples = intervention
    if recovery is None:
        return f"wrong step: {situation}"
    robot.learn(situation, recovery, examples)
    return f"wrong step: {situation}, so {recovery} ({len(examples)} shown)"


def _validate_action(action: Any) -> Command:
    """Round `action` to the precision of the events file, so that a replay is exact."""
    try:
        speed, turn, ask = map(float, action)
        if math.isfinite(speed + turn + ask):
            return Command(speed=round(speed, 3), turn=round(turn, 3), ask=float(ask > 0))
    except TypeError, ValueError:
        pass
    raise InvalidAnswerError(
        f"a robot's action is a speed, a turn and whether to ask, not {action!r}"
    )
