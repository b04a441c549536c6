"""Resolution of specs such as `good:bins=25` or `my_file:MyAgent` to components."""

import functools
import importlib
import itertools
import math
import sys
import typing
from collections.abc import Mapping, Sequence
from importlib.metadata import EntryPoint
from pathlib import Path
from types import ModuleType
from typing import Any, Literal, Protocol

from orec_sim.contracts.base_classes import AgentBase, with_defaults
from orec_sim.contracts.detection import Detector, Operator
from orec_sim.contracts.navigation import Navigator, Supervisor, World
from orec_sim.contracts.roles import Agent, Descriptor, Scene, Teacher
from orec_sim.contracts.sharing import SharingPolicy
from orec_sim.errors import OrecError
from orec_sim.registry.component import MAX_VARIANTS, Component
from orec_sim.registry.specs import split_features, split_mapping_spec, split_spec
from orec_sim.utils.introspection.module_origins import get_entry_points
from orec_sim.utils.names import fold_name, match_name

Role = Literal[
    "agents",
    "features",
    "scenes",
    "teachers",
    "policies",
    "detectors",
    "operators",
    "navigators",
    "supervisors",
    "worlds",
]
ROLES: tuple[Role, ...] = typing.get_args(Role)
Spec = str | type | Mapping[str, Any] | Component

_CONTRACTS = (
    *(Agent, Descriptor, Scene, Teacher, SharingPolicy),
    *(Detector, Operator, Navigator, Supervisor, World),
)
_NOUNS = {role: role.removesuffix("s") for role in ROLES} | {"policies": "sharing policy"}
_CLASS_NOUNS = _NOUNS | {"features": "descriptor"}


class Family(Protocol):
    """A family maps many names to one class, each with fixed settings.

    Register it in an entry-point group such as `orec_sim.features.families`.
    """

    def list_members(self) -> Mapping[str, str]:
        """Return the members' names, each with a short description for `orec-sim list`."""

    def has_unlisted_member(self, name: str) -> bool:
        """Return whether the lower-case `name` is a member, although it is not listed."""

    def get_member(self, name: str) -> tuple[type, dict[str, Any]]:
        """Return the class, and the fixed settings that `name` stands for."""


def resolve_variants(role: Role, spec: Spec, **defaults: Any) -> list[Component]:
    """Parse `name`, `module:Class` or `file.py:Class`, each with an optional `:key=value,...`.

    Args:
        role: The role whose registered names and contract apply.
        spec: Such text, a mapping with the key `name`, a class or a component.
        **defaults: Study-wide settings, such as `k`. Those that are not None and that the class
            accepts apply unless `spec` sets them.

    Returns:
        One component for each combination of the values that are given as lists.

    Raises:
        OrecError: The name is unknown, the class does not fit `role`, or a setting is invalid.
    """
    component, options = parse_spec(role, spec)
    default_options = {
        key: value
        for key, value in defaults.items()
        if value is not None and component.accepts_setting(key)
    }
    if isinstance(spec, Component):
        return [component.with_options(default_options | dict(spec.options))]
    return component.with_options(default_options).create_variants(options)


def parse_spec(role: Role, spec: Spec) -> tuple[Component, dict[str, Any]]:
    """Return the component that `spec` names, and the settings that it gives, lists unexpanded."""
    if isinstance(spec, Component):
        return spec, {}
    name, mapping_options = split_mapping_spec(spec) if isinstance(spec, Mapping) else (spec, {})
    if isinstance(name, type):
        qualified_name = f"{name.__module__}:{name.__qualname__}"
        return _create_component(role, qualified_name, name), mapping_options
    name, options = split_spec(name)
    return _load_component(role, name), options | mapping_options


def resolve_component(role: Role, spec: Spec, **defaults: Any) -> Component:
    """Resolve `spec` as `resolve_variants` does, but raise `OrecError` if there are several."""
    return _require_single_variant(resolve_variants(role, spec, **defaults), spec)


def resolve_feature_variants(spec: Spec | Sequence[Spec]) -> list[tuple[Component, ...]]:
    """Return each combination of variants of features that are joined by `+` or listed."""
    count_feature_variants(spec)
    choices = [
        resolve_variants("features", feature_spec) for feature_spec in _split_feature_specs(spec)
    ]
    return [tuple(dict.fromkeys(combination)) for combination in itertools.product(*choices)]


def count_feature_variants(spec: Spec | Sequence[Spec]) -> int:
    """Return how many combinations `resolve_feature_variants` would create, without creating any.

    Raises:
        OrecError: The count exceeds `MAX_VARIANTS`.
    """
    parsed = [parse_spec("features", feature_spec) for feature_spec in _split_feature_specs(spec)]
    count = math.prod(component.count_variants(options) for component, options in parsed)
    if count > MAX_VARIANTS:
        raise OrecError(f"features may give {MAX_VARIANTS:,} choices at most, not {count:,}")
    return count


def _split_feature_specs(spec: Spec | Sequence[Spec]) -> list[Spec]:
    specs: Any = spec if isinstance(spec, list | tuple) else [spec]
    return [
        feature_spec
        for item in specs
        for feature_spec in (split_features(item) if isinstance(item, str) else [item])
    ]


def resolve_features(spec: Spec) -> tuple[Component, ...]:
    """Resolve features joined by `+`, and raise `OrecError` if they have several variants."""
    return _require_single_variant(resolve_feature_variants(spec), spec)


def _require_single_variant[T](variants: list[T], spec: Spec) -> T:
    if len(variants) > 1:
        raise OrecError(f"{spec}: a list of values is for comparing them. Give one value here")
    return variants[0]


def get_default_features(agent: Component) -> str:
    """Return the spec of the features that `agent` gets when the study names none."""
    return str(with_defaults(agent.cls, AgentBase).features or "good")


@functools.cache
def list_entry_points(group: str) -> dict[str, EntryPoint]:
    """Return the entry points of the group `orec_sim.<group>`, by name."""
    return {
        entry_point.name: entry_point
        for entry_point in get_entry_points().select(group=f"orec_sim.{group}")
    }


@functools.cache
def load_families(role: Role) -> dict[str, Family]:
    """Return an instance of each family that is registered for `role`, by name."""
    return {
        name: entry_point.load()()
        for name, entry_point in list_entry_points(f"{role}.families").items()
    }


def _load_component(role: Role, name: str) -> Component:
    module, colon, attribute = name.rpartition(":")
    if name.casefold().endswith(".py"):
        raise OrecError(f"{name!r} needs the name of a class in that file, as in {name}:MyClass")
    if not colon:
        return _load_registered_component(role, name)
    try:
        cls = functools.reduce(getattr, attribute.split("."), _import_module(module))
    except (ImportError, AttributeError, OSError, SyntaxError) as error:
        is_known = fold_name(module) in map(fold_name, list_entry_points(role))
        hint = f". Settings are written {module}:key=value" if is_known else ""
        raise OrecError(f"cannot load the {_NOUNS[role]} {name!r}: {error}{hint}") from None
    return _create_component(role, name, cls)


def _load_registered_component(role: Role, name: str) -> Component:
    family_by_member = {
        member: family
        for family in load_families(role).values()
        for member in family.list_members()
    }
    if fold_name(name) not in map(fold_name, (*list_entry_points(role), *family_by_member)):
        for family in load_families(role).values():
            if family.has_unlisted_member(name.lower()):
                family_by_member[name.lower()] = family
    name = match_name(name, (*list_entry_points(role), *family_by_member), _NOUNS[role])
    if name in list_entry_points(role):
        return _create_component(role, name, list_entry_points(role)[name].load())
    cls, fixed = family_by_member[name].get_member(name)
    return Component(name, cls, fixed_settings=tuple(fixed.items()), implied_names=("seed", *fixed))


def _create_component(role: Role, name: str, cls: Any) -> Component:
    """Wrap `cls` in a component, after checking that it has the methods of `role`."""
    contract = _CONTRACTS[ROLES.index(role)]
    methods = [name for name, value in vars(contract).items() if name[0] != "_" and callable(value)]
    if not isinstance(cls, type):
        raise OrecError(
            f"{name!r} is no {_CLASS_NOUNS[role]}: it must be a class, not a {type(cls).__name__}"
        )
    if missing_names := [method for method in methods if not hasattr(cls, method)]:
        signatures = (_format_method(contract, method) for method in missing_names)
        noun = "method" if len(missing_names) == 1 else "methods"
        raise OrecError(
            f"{name!r} is no {_CLASS_NOUNS[role]}: it lacks the {noun} {' and '.join(signatures)}"
        )
    return Component(name, cls)


def _format_method(contract: type, name: str) -> str:
    code = getattr(contract, name).__code__
    return f"{name}({', '.join(code.co_varnames[: code.co_argcount])})"


def _import_module(module: str) -> ModuleType:
    """Import a module by its dotted name, or by the path of its .py file."""
    if not module.endswith(".py"):
        if str(Path.cwd()) not in sys.path:  # a console script, unlike `python -m`, leaves it out
            sys.path.insert(0, str(Path.cwd()))
        return importlib.import_module(module)
    path = Path(module).expanduser().resolve(strict=True)
    if str(path.parent) not in sys.path:
        sys.path.insert(0, str(path.parent))
    loaded = importlib.import_module(path.stem)
    if Path(str(loaded.__file__)).resolve() != path:
        raise ImportError(f"another module is already called {path.stem!r}; rename the file")
    return loaded
