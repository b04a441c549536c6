"""Define `Experiment`, and the groups of its settings that each kind of study accepts."""

import os
import re
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    PositiveFloat,
    PrivateAttr,
    WrapValidator,
    field_validator,
    model_validator,
)

from orec_sim.clouds.geometry.camera_presets import CameraSource
from orec_sim.errors import OrecError
from orec_sim.registry.specs import to_plain_setting
from orec_sim.settings.files import read_experiment_file
from orec_sim.settings.fleet import (
    MAX_ROBOTS,
    MAX_SIMULATED_SECONDS,
    RobotSettings,
    as_robots,
    as_topology,
    is_mixed_fleet,
)
from orec_sim.settings.values import (
    MAX_RUNS,
    ComponentSpec,
    as_category_map,
    as_data,
    as_list,
    validate_ignoring_case,
    validate_scene,
)
from orec_sim.utils.io.yaml_files import Settings
from orec_sim.utils.names import fold_name, match_name

MAX_SWEEP_STUDIES = 1000  # the number of studies in one sweep

# Each kind of study declares which of these groups it accepts. Commands turn them into flags.
_SIMULATION_ONLY_SETTINGS = ("scene", "objects", "catalogue", "views", "robot", "camera_link")
SIMULATION_SETTINGS = (*_SIMULATION_ONLY_SETTINGS, "camera", "scale")
SOURCE_SETTINGS = ("data", "labels", "raw", "skip_bad", *SIMULATION_SETTINGS)
LEARNER_SETTINGS = ("agent", "features", "distance", "k")
FLEET_SETTINGS = ("robots", "sharing", "topology", "latency", "bandwidth", "loss")
MACHINE_SETTINGS = ("workers", "address", "cache")
OUTPUT_SETTINGS = ("out", "tensorboard")
_TEST_DATA_SETTINGS = ("test_scale", "category_map")
TESTING_SETTINGS = ("split", "test_data", *_TEST_DATA_SETTINGS)
_COMPARISON_SETTINGS = (
    *SOURCE_SETTINGS,
    *LEARNER_SETTINGS,
    *TESTING_SETTINGS,
    "seed",
    "baseline",
    *OUTPUT_SETTINGS,
    "timeout",
    *MACHINE_SETTINGS,
)
CROSSVAL_SETTINGS = (*_COMPARISON_SETTINGS, "folds")
PROTOCOL_SETTINGS = (*_COMPARISON_SETTINGS, "teacher", "threshold", "orderings", *FLEET_SETTINGS)
RENDER_SETTINGS = (*SIMULATION_SETTINGS, "skip_bad", "seed", "out", "workers")
LEARN_SETTINGS = (*SOURCE_SETTINGS, *LEARNER_SETTINGS, "split", "seed", *MACHINE_SETTINGS)
TEACH_SETTINGS = ("data", "raw", *SIMULATION_SETTINGS, *LEARNER_SETTINGS, "seed", "out")


# Several values of one of these give a whole study for each.
SWEEPABLE_SETTINGS = (
    *("seed", "data", "scene", "catalogue", "views", "robot", "labels", "split", "folds"),
    *("robots", "topology", "latency", "bandwidth", "loss", "deadline"),
)


_AsList = BeforeValidator(as_list)
_CaseInsensitive = WrapValidator(validate_ignoring_case)
_Path = Annotated[Path, AfterValidator(lambda path: path.expanduser().resolve())]
_Data = Annotated[Any, AfterValidator(as_data)]  # a Path, a InMemoryData or None


class Experiment(Settings):
    """An experiment holds a study's settings. Several values of one give every combination."""

    model_config = Settings.model_config | {"use_attribute_docstrings": True}

    procedure: Annotated[str, _CaseInsensitive] = "protocol"
    """The kind of study that `run` does: protocol, team, assignment, cascade or navigation."""
    data: _Data = None
    """A recorded data set: a directory of clouds or images for each category, or a .h5 or .npz
    file. Default: none, and the views are simulated.
    """
    test_data: _Data = None
    """A second data set to test on. Its categories are matched with the taught ones by name.
    Default: none.
    """
    test_scale: PositiveFloat | None = None
    """Metres per unit of the test data. Default: the scale of the taught data."""
    category_map: Annotated[dict[str, str] | None, BeforeValidator(as_category_map)] = None
    """Renames the test data's categories: test_name=taught_name,... or a YAML file of them.
    Default: none.
    """
    crossval_data: _Path | None = None
    """The data set that the assignment procedure cross-validates on. Default: the lessons' own."""
    labels: Annotated[Literal["category", "instance"], _CaseInsensitive] = "category"
    """What is taught: category for the data set's categories, or instance for its objects."""
    scale: PositiveFloat | None = None
    """Metres per unit of the clouds or meshes: 0.001 for millimetres. Default: 1, but whole shapes
    without a unit are resized.
    """
    raw: bool = False
    """Use each cloud unchanged: do not segment it, remove outliers or check its sensor's pose."""
    skip_bad: bool = False
    """Skip views that cannot be used, and list them."""
    scene: Annotated[Any, AfterValidator(validate_scene)] = None
    """A simulated scene: tabletop, clutter, turntable, shelf, bin or module:Class. Default:
    tabletop.
    """
    objects: _Path | None = None
    """A directory of your own meshes. Default: none, and the built-in catalogue is used."""
    catalogue: str | None = None
    """The built-in objects: default, or washington for the 51 categories of that data set. Default:
    default.
    """
    views: Annotated[int, Field(ge=1, le=100_000)] | None = None
    """Views per category of a simulated scene, and per robot in a fleet: 1 to 100,000. Default:
    200.
    """
    robot: str | None = None
    """The robot that carries the camera: arm, panda, mobile, none, or a URDF or xacro file.
    Default: arm.
    """
    camera_link: str | None = None
    """The link of your URDF that is the camera. Default: its optical frame, or else
    tool0 or its hand.
    """
    camera: CameraSource | None = None
    """The depth camera: kinect, d435, azure-kinect, or a file of orec-sim, Open3D, ROS or BOP.
    Default: kinect for a simulated scene, and none for recorded views.
    """
    agent: Annotated[list[ComponentSpec], _AsList] = []
    """The learner: default, default-deep, active, knn, wknn, ncm, bayes, slda, ranpac, fecam,
    point-memory, mlp, svm, sklearn or module:Class. Settings follow a colon, as in
    "knn:budget=[50,200],label=Ours". Default: default, or knn if features, a distance or k are
    given.
    """
    features: Annotated[list[ComponentSpec | list[ComponentSpec]], _AsList] = []
    """The descriptor: good, esf, vfh, grsd, pairs, upright, pointnn, color, pattern, size, points,
    images, given, a network such as mobileNetV2 or dinov2, or module:Class. Write good:bins=25 for
    a setting, and esf+color for both. Default: the agent's own, or good.
    """
    distance: Annotated[list[str], _AsList] = []
    """The distance between views: euclidean, manhattan, chiSquared, pearson, neyman, canberra, KL,
    symmetricKL, motyka, cosine, dice, bhattacharyya, gower or sorensen. Default: chiSquared, or
    cosine for signed features.
    """
    k: Annotated[list[Annotated[int, Field(ge=1, le=1000)]], _AsList] = []
    """The number of neighbours that vote: 1 to 1,000. Default: 1, and 5 for wknn."""
    teacher: Annotated[list[ComponentSpec], _AsList] = []
    """The teaching protocol: simulated, incremental, open-set, benchmark, noisy, on-request,
    context-change or module:Class. Default: simulated.
    """
    threshold: Annotated[list[Annotated[float, Field(ge=0, lt=1)]], _AsList] = []
    """The accuracy above which the next category is introduced: from 0 to below 1. Default: 0.67.
    """
    split: Annotated[Literal["official", "view", "instance"] | None, _CaseInsensitive] = None
    """What agents are tested on: official for the data's own test views, view for any views, or
    instance for objects that were never shown. Default: official if the data has such a split, and
    otherwise view.
    """
    orderings: int | str = 10
    """How many category orderings to run, or a slice of them such as 10:20."""
    robots: Annotated[
        Annotated[int, Field(ge=1, le=MAX_ROBOTS)] | list[RobotSettings] | None,
        BeforeValidator(as_robots),
    ] = None
    """Run a fleet of this many robots, each with its own teacher and views. A mixed fleet lists
    them, each as a mapping such as "{agent: knn, robot: panda, joins_at: 60}". In the team study,
    it is the size of a team. Default: no fleet.
    """
    sharing: Annotated[list[ComponentSpec], _AsList] = []
    """The policy by which robots share: none, corrections, everything, surprises, prototypes,
    fedavg, ask-peers, agent or my.py:MyPolicy. Default: everything.
    """
    topology: Annotated[Any, AfterValidator(as_topology)] = "everyone"
    """Which robots are linked: everyone, ring, star, random:degree=3, or an edge list's file."""
    latency: Annotated[float, Field(ge=0.001, le=MAX_SIMULATED_SECONDS)] = 20
    """Simulated seconds that a message takes. An action takes 0.5 to 2. Default: 20, and 0.1 in a
    team.
    """
    bandwidth: PositiveFloat | None = None
    """Bytes per simulated second that each robot can send. The rest is queued. Default: no limit.
    """
    loss: Annotated[float, Field(ge=0, le=1)] = 0
    """The fraction of messages that never arrive: 0 to 1."""
    deadline: Annotated[float, Field(gt=0, le=MAX_SIMULATED_SECONDS)] = 2
    """Simulated seconds that the robots of a team wait for each other's votes."""
    folds: Annotated[int, Field(ge=2, le=1000)] = 10
    """The number of cross-validation folds: 2 to 1,000."""
    seed: int = 0
    """The random seed. The same seed gives the same events."""
    baseline: str | None = None
    """The configuration that the report compares the others with. Default: the best."""
    workers: Annotated[int, Field(ge=0, le=4096)] | Literal["all"] | None = None
    """Cores to use through Ray, or all. 0 runs everything in this process. Default: begin in this
    process, and move to all cores if that will be quicker.
    """
    address: str | None = None
    """HOST:PORT of a Ray cluster to run on, auto to find a running one, or local for none. Default:
    RAY_ADDRESS if that is set, and otherwise local.
    """
    timeout: PositiveFloat | None = None
    """Seconds that an agent may take over one step before its run fails. Default: no limit."""
    cache: _Path | None = None
    """The directory in which features are cached. Default: OREC_SIM_CACHE if that is set, and
    otherwise your user cache directory.
    """
    out: _Path | None = None
    """The directory to write. Name it again to resume or extend a study. Default: for a study, a
    new one under ./results.
    """
    tensorboard: _Path | None = None
    """A directory in which to write the runs' curves for TensorBoard, as they grow. Default: none.
    """

    sweep: dict[str, list[Any]] = {}
    """The values of each sweepable setting that has several. Its field holds the first."""

    #: The settings that were loaded from a study's record, and so were not given by the user.
    _recorded_names: frozenset[str] = PrivateAttr(frozenset())

    def __init__(self, **values: Any) -> None:
        swept_values = dict(values.pop("sweep", {}))
        for key, value in values.items():
            name = match_name(key, Experiment.model_fields, "setting")
            if name not in SWEEPABLE_SETTINGS or value is None:
                continue
            choices = as_list(value)
            if name == "data" and choices and not isinstance(choices[0], str | os.PathLike):
                continue  # a sequence of (cloud, label) is one data set
            if name == "robots" and is_mixed_fleet(choices):
                continue
            if not 0 < len(choices) <= MAX_SWEEP_STUDIES:
                raise OrecError(
                    f"{name}: a list needs from 1 to {MAX_SWEEP_STUDIES:,} values, "
                    f"not {len(choices):,}"
                )
            values[key] = choices[0]
            if len(choices) > 1:
                swept_values[name] = choices
        sweep = {}
        for name, choices in swept_values.items():
            if len(distinct_choices := _validate_choices(name, choices, values)) > 1:
                sweep[name] = distinct_choices
        if sweep:
            values["sweep"] = sweep
        super().__init__(**values)

    @field_validator("orderings")
    @classmethod
    def _check_orderings(cls, value: int | str) -> int | str:
        match = re.fullmatch(r"(?:(\d{1,9}):)?(\d{1,9})", str(value).replace(" ", ""))
        if not match:
            raise ValueError(f"expected a count or a slice such as 10:20, not {value!r}")
        start = int(match[1] or 0)
        stop = int(match[2])
        if not 0 < stop - start <= MAX_RUNS:
            raise ValueError(f"expected from 1 to {MAX_RUNS:,} orderings, not {value!r}")
        return f"{start}:{stop}" if start else stop

    @model_validator(mode="after")
    def _check_combination(self) -> Self:
        for name in _SIMULATION_ONLY_SETTINGS:
            if self.data and getattr(self, name):
                raise ValueError(
                    f"`{name}` is for simulated scenes, and cannot be combined with `data`"
                )
        for name in FLEET_SETTINGS:
            if not self.robots and self.is_changed(name):
                raise ValueError(f"`{name}` is for a fleet: set `robots` to the number of robots")
        for name, _ in (item for entry in self.robot_entries for item in entry.get_rig()):
            if self.data or self.test_data:
                raise ValueError(
                    f"a robot's own `{name}` is for simulated scenes, and cannot be combined with "
                    "`data` or `test_data`"
                )
        for name in _TEST_DATA_SETTINGS:
            if not self.test_data and self.is_changed(name):
                raise ValueError(f"`{name}` is for a second data set: name that with `test_data`")
        if self.test_data and self.split not in (None, "official"):
            raise ValueError(f"`test_data` is the split, so leave out split ({self.split})")
        if self.address not in (None, "local") and self.workers == 0:
            raise ValueError(
                f"`workers`=0 means no Ray, so it cannot be combined with `address`={self.address}"
            )
        for output_path in filter(None, (self.out, self.cache, self.tensorboard)):
            require_outside_inputs(self.input_paths, output_path)
        return self

    @property
    def input_paths(self) -> list[Path]:
        """The paths of the input data sets and meshes."""
        inputs = (self.data, self.crossval_data, self.test_data, self.objects)
        return [source for source in inputs if isinstance(source, Path)]

    @property
    def robot_entries(self) -> list[RobotSettings]:
        """The entries of a mixed fleet. Empty for any other study."""
        return self.robots if isinstance(self.robots, list) else []

    @property
    def robot_count(self) -> int | None:
        """The number of robots, or None outside a fleet."""
        if isinstance(self.robots, list):
            return sum(entry.count for entry in self.robots)
        return self.robots

    @property
    def ordering_indices(self) -> Sequence[int]:
        """The indices of the category orderings to run."""
        return parse_orderings(self.orderings)

    def but(self, **changes: Any) -> Experiment:
        """Return a copy with some settings changed. Naming data drops the scene, and vice versa."""
        dropped_names = set(changes)
        if changes.get("data") is not None:
            dropped_names.update(_SIMULATION_ONLY_SETTINGS)
        if any(map(changes.get, ("scene", "objects", "catalogue"))):
            dropped_names.add("data")
        values = {name: getattr(self, name) for name in self.model_fields_set}
        values["sweep"] = _omit_keys(self.sweep, dropped_names)
        experiment = Experiment(**_omit_keys(values, dropped_names) | changes)
        experiment._recorded_names = self._recorded_names - changes.keys()
        return experiment

    def is_changed(self, name: str) -> bool:
        """Return whether the setting `name` differs from its default."""
        return bool(getattr(self, name) != Experiment.model_fields[name].default)

    def restrict_settings(
        self, accepted_names: Collection[str], command: str, explicit_names: Collection[str] = ()
    ) -> Experiment:
        """Return a copy that has only the settings in `accepted_names`.

        Args:
            accepted_names: The settings to keep.
            command: The command or study that will use the copy, for the error message.
            explicit_names: The settings that were passed as flags or keyword arguments. Only these
                count as given when their value is the default.

        Raises:
            OrecError: The user gave a setting that is not in `accepted_names`.
        """
        given_names = set(filter(self.is_changed, self.model_fields_set - self._recorded_names))
        given_names |= {
            match_name(name, Experiment.model_fields, "setting") for name in explicit_names
        }
        given_names.discard("sweep")
        given_names |= self.sweep.keys() - self._recorded_names
        if rejected_names := sorted(given_names.difference(accepted_names)):
            raise OrecError(
                f"{command} cannot use the setting {', '.join(rejected_names)}. Leave it out."
            )
        values = {name: getattr(self, name) for name in self.model_fields_set} | self.sweep
        return Experiment(**{name: values[name] for name in values if name in accepted_names})

    @classmethod
    def load(cls, name: str | Path) -> Experiment:
        """Load a built-in experiment, a YAML file, or the settings of a results directory."""
        file = read_experiment_file(name)
        values = {key: value for key, value in file.values.items() if value is not None}
        experiment = cls.from_values(values, file.path)
        experiment._recorded_names = frozenset(file.values if file.is_record else ())
        return experiment

    def to_record(self, accepted_names: Collection[str]) -> dict[str, Any]:
        """Return the settings among `accepted_names` that decide the results, as YAML values."""
        omitted_names = {*MACHINE_SETTINGS, *OUTPUT_SETTINGS}
        if not self.robots:
            omitted_names.update(FLEET_SETTINGS)
        if not self.raw:
            omitted_names.add("raw")
        return {
            name: _as_yaml_value(value)
            for name, value in _omit_keys(dict(self) | self.sweep, omitted_names).items()
            if name in accepted_names and value not in (None, [])
        }


def _omit_keys(values: Mapping[str, Any], keys: Collection[str]) -> dict[str, Any]:
    return {key: value for key, value in values.items() if key not in keys}


def _validate_choices(name: str, choices: Sequence[Any], values: Mapping[str, Any]) -> list[Any]:
    """Validate each of the `choices` for the setting `name`, and return the distinct results."""
    other_values = {key: values[key] for key in values if fold_name(key) != fold_name(name)}
    distinct_choices = []
    for choice in choices:
        validated = getattr(Experiment(**other_values, **{name: choice}), name)
        if validated not in distinct_choices:
            distinct_choices.append(validated)
    return distinct_choices


def _as_yaml_value(value: Any) -> Any:
    if isinstance(value, RobotSettings):
        return _as_yaml_value(value.get_changes())
    if isinstance(value, list | tuple | range):
        return [_as_yaml_value(item) for item in value]
    if isinstance(value, dict):
        return {key: _as_yaml_value(item) for key, item in value.items()}
    if isinstance(value, type):
        return f"{value.__module__}:{value.__qualname__}"
    return to_plain_setting(value)


def as_experiment(
    experiment: Experiment | str | Path | None, changes: dict[str, Any]
) -> Experiment:
    """Load `experiment` if it is a name or a path, and apply `changes`. None means the defaults.

    Raises:
        OrecError: `experiment` has another type, or a setting is invalid.
    """
    if not isinstance(experiment, Experiment | str | Path | None):
        raise OrecError(f"expected an Experiment, its name or its file, not {experiment!r}")
    if not isinstance(experiment, Experiment):
        experiment = Experiment.load(experiment) if experiment else Experiment()
    return experiment.but(**changes)


def list_explicit_settings(changes: dict[str, Any]) -> list[str]:
    """Return the names that `changes` sets. None or an empty list leaves a setting unset."""
    return [
        name
        for name, value in changes.items()
        if value is not None and not (isinstance(value, list) and not value)
    ]


def require_outside_inputs(sources: Sequence[Path], output_path: Path) -> None:
    """Raise `OrecError` if `output_path` is inside one of the input paths `sources`."""
    for source in sources:
        if output_path.is_relative_to(source):
            raise OrecError(f"{output_path} is inside {source}, which is never written to")


def parse_orderings(orderings: int | str) -> range:
    """Convert a count, or a slice such as "10:20", to the indices of the orderings."""
    return range(*map(int, str(orderings).split(":")))


def validate_run_count(run_count: int) -> None:
    """Raise `OrecError` if `run_count`, over all studies of a command, exceeds `MAX_RUNS`."""
    if run_count > MAX_RUNS:
        raise OrecError(
            f"a study may have {MAX_RUNS:,} runs at most, and these settings give {run_count:,}"
        )
