"""Generate flags from `Experiment`, so that each setting is declared and validated once."""

import inspect
from collections.abc import Callable, Sequence
from typing import Annotated, Any, get_origin

from cyclopts import Group, Parameter

from orec_sim.settings.experiment import (
    FLEET_SETTINGS,
    LEARNER_SETTINGS,
    MACHINE_SETTINGS,
    SOURCE_SETTINGS,
    SWEEPABLE_SETTINGS,
    TESTING_SETTINGS,
    Experiment,
)

_DEFAULT_GROUP = Group("Study", sort_key=3)
_METAVARS = {
    **dict.fromkeys(("data", "objects", "cache", "out", "crossval_data", "test_data"), "DIR"),
    "tensorboard": "DIR",
    **dict.fromkeys(("views", "k", "orderings", "folds", "seed", "workers", "robots"), "N"),
    **dict.fromkeys(("scale", "test_scale", "threshold", "loss"), "X"),
    **dict.fromkeys(("latency", "timeout", "deadline"), "SECONDS"),
    **dict.fromkeys(("camera", "robot", "topology"), "NAME|FILE"),
    "bandwidth": "BYTES_PER_SECOND",
    "category_map": "MAP",
    "address": "HOST:PORT",
}
_GROUPS = {
    SOURCE_SETTINGS: Group("Views", sort_key=1),
    LEARNER_SETTINGS: Group("Learners", sort_key=2),
    TESTING_SETTINGS: Group("Testing", sort_key=3),
    FLEET_SETTINGS: Group("Fleet", sort_key=4),
    MACHINE_SETTINGS: Group("Machine", sort_key=5),
}


def add_setting_flags[Command: Callable[..., None]](
    setting_names: Sequence[str],
) -> Callable[[Command], Command]:
    """Create a decorator that replaces a command's `**settings` with a flag for each setting.

    The command receives in `settings` only the flags that the user has passed.
    """
    allows_sweeps = "baseline" in setting_names  # only commands that compare studies have one

    def decorate(command: Command) -> Command:
        parameters = list(inspect.signature(command).parameters.values())[:-1]
        parameters += [_create_flag(name, allows_sweeps) for name in setting_names]
        command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        return command

    return decorate


def _create_flag(name: str, allows_sweeps: bool) -> inspect.Parameter:
    field = Experiment.model_fields[name]
    is_sweepable = allows_sweeps and name in SWEEPABLE_SETTINGS
    help_text = " ".join(str(field.description).split())
    if "Default: " not in help_text:
        help_text += f" Default: {'off' if field.default is False else field.default}."
    if is_sweepable:
        help_text += " Repeat it for a sweep, with a study for each value."
    elif allows_sweeps and get_origin(field.annotation) is list:
        help_text += " Repeat it for a sweep, with configurations for each value."
    value_type: Any = str  # values stay text until `Experiment` validates them
    if field.annotation is bool:
        value_type = bool
    elif get_origin(field.annotation) is list or is_sweepable:
        value_type = list[str]
    flag = Parameter(
        name=["-k", "--k"] if name == "k" else None,
        metavar=_METAVARS.get(name, "NAME"),
        help=help_text,
        group=next((group for names, group in _GROUPS.items() if name in names), _DEFAULT_GROUP),
    )
    annotation = Annotated[value_type | None, flag]
    return inspect.Parameter(
        name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation
    )
