"""Base classes that declare each role's optional members, with their defaults.

A component may subclass one, or define any of the members on a class of its own. The framework
reads them through `with_defaults`, so both forms are treated alike.
"""

import inspect
import typing
from collections.abc import Callable, Mapping, Sequence
from types import MappingProxyType
from typing import Any, ClassVar, cast

from orec_sim.contracts.data_sets import DataFindings, DataSummary
from orec_sim.contracts.messages import Answer, Kind, Observation
from orec_sim.contracts.views import Array, Cloud, Split, View, ViewKey

# These repeat what other methods compute, so they may be wrong once a subclass overrides any.
_BATCH_METHODS = frozenset({"ask_all", "answer_folds", "describe_all"})


class ComponentBase:
    """Declares the optional members of any component."""

    needs_gpu: ClassVar[bool] = False
    """Whether its workers get a fraction of a GPU."""
    is_quick: ClassVar[bool] = False
    """Whether it takes milliseconds a view and never crashes, so a study can begin without Ray."""
    earlier_settings: ClassVar[Mapping[str, Any]] = MappingProxyType({})
    """For each setting added later, the value with which an older memory keeps its behaviour."""

    def prepare(self) -> Mapping[str, Any] | None:
        """Do what is needed once for a study, such as a download, in the driver process.

        Returns:
            Values to record with the study. Those that are settings are passed to every worker's
            instance, and `needs_gpu` overrides the attribute.
        """
        return None

    def inspect_data(self, data: DataSummary) -> DataFindings:
        """Adapt a teacher or a descriptor to the study's views, once, in the driver process."""
        return DataFindings()

    def close(self) -> None:
        """Free its resources. An agent is closed after its run or fold, even one that failed."""


class AgentBase(ComponentBase):
    """Declares the optional members of an agent, which must also define `teach` and `ask`."""

    features: ClassVar[str | None] = None
    """The features to use when the study names none. None means `good`."""
    kinds: ClassVar[Sequence[Kind]] = typing.get_args(Kind)
    """The kinds of features that it accepts. Others are skipped, with a note."""

    def settings_for(self, features: Mapping[str, Kind]) -> Mapping[str, Any]:
        """Check the features before a study starts, and return the settings that they imply.

        Raises:
            UndefinedPair: The agent is to be skipped for these features.
        """
        return {}

    def stored_views(self) -> Mapping[str, int] | None:
        """Return the number of views that it holds of each category, for the measure `aic`.

        With None, the views that it was taught are counted instead.
        """
        return None

    def ask_all(self, observations: Sequence[Observation]) -> list[Answer]:
        """Return what `ask` gives for each observation. Quizzes and `recognize` call this."""
        return [cast(Any, self).ask(observation) for observation in observations]

    def answer_folds(self, folds: Array, ks: Sequence[int]) -> list[list[Answer]] | None:
        """Cross-validate the views that it was taught, in one pass.

        Args:
            folds: (n,) int, the fold of each view, in the order taught.
            ks: The values of its setting `k` to answer for.

        Returns:
            For each k, the answer to every view given only the other folds. With None, a new agent
            is taught for each fold.
        """
        return None


class TeacherBase(ComponentBase):
    """Declares the optional members of a teacher, which must also define `actions` and `grade`."""

    teaches_in_batches: ClassVar[bool] = False
    """Whether to omit the unscored question that precedes each new category."""


class DescriptorBase(ComponentBase):
    """Declares the optional members of a descriptor, which must also have `kind` and `describe`."""

    takes_images: ClassVar[bool] = False
    """Whether it describes the `image` of a view without points. If not, that has no block."""
    counters: dict[str, Any] | None = None
    """Its counts for work.yaml. `shared_seconds` is time saved by another descriptor's results."""

    def describe_all(self, clouds: Sequence[Cloud]) -> Sequence[Array | None]:
        """Return what `describe` gives for each cloud, whatever else is in the batch."""
        return [cast(Any, self).describe(cloud) for cloud in clouds]

    def warm_up(self) -> None:
        """Load whatever the first description would, so that the loading is not timed."""

    def share_gpu(self, run: Callable[..., Any]) -> None:
        """Run its GPU step in one process for each GPU, which serves all the workers beside it.

        Args:
            run: `run(function, *arguments)` calls a module-level function in that process.
        """


class SceneBase(ComponentBase):
    """Declares the optional members of a scene, which must also define `contents` and `view`."""

    neutral_settings: ClassVar[Sequence[str]] = ()
    """Settings that change no view, or only in ways that `fingerprint` and `identity` detect."""
    has_viewpoints: ClassVar[bool] = False
    """Whether it honours `ViewKey.viewpoint`, so that an agent can look again."""
    renders_views: ClassVar[bool] = False
    """Whether it makes as many views as its setting `views` says, so each robot has its own."""
    only_reads_views: ClassVar[bool] = False
    """Whether it only reads stored views, which any worker that sees its files can do."""
    is_portable: ClassVar[bool] = False
    """Whether an instance can be pickled, so that the workers need not build their own."""
    notes: Sequence[str] = ()
    """Sentences on what it left out of the user's files."""
    needs_local_files: bool = False
    """Whether it must run on the driver's node or, if it only reads views, on one with its disk."""
    needs_display: bool = False
    """Whether it opens a window, so that the whole study runs in the driver process."""
    feature_kind: Kind | None = None
    """The kind of its vectors, if its views are precomputed features and not clouds."""

    def view_all(self, keys: Sequence[ViewKey]) -> Sequence[View | None]:
        """Return what `view` gives for each of `keys`, if that is faster for several at once.

        For a key whose result is None, `view` is called.
        """
        return [None] * len(keys)

    def fingerprint(self, key: ViewKey) -> str | None:
        """Return the view's key in the feature cache, which changes whenever the view does.

        Without this method, the files that the scene reads are tracked instead.
        """
        return None

    def identity(self) -> str | None:
        """Return a digest of its files. A study resumes only while that stays the same.

        With None, the names of all views are used.
        """
        return None

    def official_split(self) -> Mapping[str, Split]:
        """Return each category's training and test views, or nothing if there is no such split."""
        return {}

    def features(self, key: ViewKey) -> Array:
        """Return the view's precomputed vector. A scene with a `feature_kind` must define this."""
        raise NotImplementedError("A scene with a feature_kind must define features(key).")

    def whole(self, key: ViewKey) -> View | None:
        """Return the frame that the view is cut from, so that a person can choose its objects."""
        return None

    def serve_files(self, serve: Callable[[Any], Any]) -> None:
        """Make a portable scene's copy for other nodes load its files through the driver's node.

        Args:
            serve: `serve(loader)` returns a proxy whose methods run on the driver's node.
        """


def overrides(component: object, base_class: type[ComponentBase], name: str) -> bool:
    """Return whether a component, or a component class, defines an optional member itself.

    A batch method does not count once a subclass or the instance has replaced any method.
    """
    member = getattr(component, name, None)
    if member is None or getattr(member, "__func__", member) is getattr(base_class, name):
        return False
    if name == "view_all":  # A scene's subclass overrides other methods, which it calls.
        return inspect.getattr_static(component, name, None) is not None
    return name not in _BATCH_METHODS or not _is_superseded(component, name)


def with_defaults[Base: ComponentBase](component: object, base_class: type[Base]) -> Base:
    """Return a proxy of a component, or of a component class, with every optional member."""
    return cast(Base, _DefaultsProxy(component, base_class))


class _DefaultsProxy:
    def __init__(self, component: object, base_class: type[ComponentBase]) -> None:
        self._component = component
        self._base_class = base_class

    def __getattr__(self, name: str) -> Any:
        default = getattr(self._base_class, name)
        if overrides(self._component, self._base_class, name):
            return getattr(self._component, name)
        return default.__get__(self._component) if inspect.isfunction(default) else default


def _is_superseded(component: object, name: str) -> bool:
    """Return whether any method was overridden below the class that defines `name`."""
    if isinstance(component, type):
        lineage: Sequence[object] = component.__mro__
    else:
        lineage = (component, *type(component).__mro__)
    namespaces = [getattr(owner, "__dict__", {}) for owner in lineage]
    depth = next((i for i, namespace in enumerate(namespaces) if name in namespace), None)
    if depth is None:  # A wrapper forwards it with `__getattr__`, past its own methods.
        return True
    inherited_names = {key for namespace in namespaces[depth:] for key in namespace}
    return any(
        callable(member) and key in inherited_names and not key.startswith("__")
        for namespace in namespaces[:depth]
        for key, member in namespace.items()
    )
