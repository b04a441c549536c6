"""Define `Component`: a class with validated settings, which any process can instantiate."""

import annotationlib
import functools
import inspect
import itertools
import math
import os
import sys
import typing
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

from orec_sim.contracts.base_classes import ComponentBase, overrides, with_defaults
from orec_sim.errors import OrecError
from orec_sim.registry.specs import format_setting, parse_literal
from orec_sim.utils.introspection.code_digest import CodeAnalysis, analyze_code
from orec_sim.utils.introspection.file_reads import PlugIn, record_named_files, track_reads
from orec_sim.utils.introspection.module_origins import is_built_in
from orec_sim.utils.names import match_name
from orec_sim.utils.seeds import compute_digest

MAX_VARIANTS = 10_000


@dataclass(frozen=True)
class Component:
    """A component pairs a class with its settings.

    It is cheap to send to a worker, which builds its own instance.

    Attributes:
        name: The registered name, or a plug-in's `module:Class`.
        cls: The class to instantiate.
        options: The user's settings that differ from the defaults, as sorted (name, value) pairs.
        fixed_settings: The settings that `name` implies or preparation resolves, as such pairs.
        data_settings: The settings that `inspect_data` found, as such pairs. A memory stores them.
        implied_names: The names of the constructor parameters that a user cannot set.
        code_digest: A digest of the code of `cls`. Preparation computes it, where the source is.
        label: The user's display name for the component.
        plug_in: The identity under which file reads are tracked. Preparation sets it, unless
            `cls` is built in.
    """

    name: str
    cls: type
    options: tuple[tuple[str, Any], ...] = ()
    fixed_settings: tuple[tuple[str, Any], ...] = ()
    implied_names: tuple[str, ...] = ("seed",)
    code_digest: str = ""
    data_settings: tuple[tuple[str, Any], ...] = field(default=(), repr=False)
    label: str = field(default="", compare=False)
    plug_in: PlugIn | None = field(default=None, compare=False)

    def __hash__(self) -> int:
        return hash((self.cls, str(self)))  # an option may be a list, which is unhashable

    def __str__(self) -> str:
        settings = ",".join(f"{key}={format_setting(value)}" for key, value in self.options)
        return f"{self.name}:{settings}" if settings else self.name

    def accepts_setting(self, key: str) -> bool:
        """Return whether the constructor has a parameter named `key`."""
        return key in get_constructor_parameters(self.cls)

    def get_settings(self) -> dict[str, Any]:
        """Return every setting that a user can give, with its default if it was not given."""
        defaults = {
            key: parameter.default
            for key, parameter in get_constructor_parameters(self.cls).items()
            if key not in self.implied_names
        }
        return defaults | dict(self.options)

    def with_options(self, new_options: Mapping[str, Any]) -> Component:
        """Return a copy to which `new_options` are added. Text is converted to the declared type.

        Raises:
            OrecError: An option is unknown, or its value is invalid.
        """
        declared = get_constructor_parameters(self.cls)
        options = dict(self.options)
        for key, value in new_options.items():
            if self._is_extra_keyword(key):
                options[key] = parse_literal(value)
            else:
                name = self._match_setting_name(key)
                options[name] = self._validate_setting(name, value, typed_name=key)
        non_default_options = [
            (key, value)
            for key, value in options.items()
            if key not in declared or value != declared[key].default
        ]
        return replace(self, options=tuple(sorted(non_default_options)))

    def count_variants(self, options: Mapping[str, Any]) -> int:
        """Return the number of variants that `options` give, without creating any.

        Raises:
            OrecError: The count is 0 or exceeds `MAX_VARIANTS`.
        """
        count = math.prod(
            len(value[: MAX_VARIANTS + 1])
            for key, value in options.items()
            if not self._is_label(key) and self._is_swept(key, value)
        )
        if not 0 < count <= MAX_VARIANTS:
            raise OrecError(f"{self.name}: its lists must give from 1 to {MAX_VARIANTS:,} choices")
        return count

    def create_variants(self, options: Mapping[str, Any]) -> list[Component]:
        """Create a component for each combination of the swept `options`.

        An option is swept if its value is a list where the constructor expects a single value.

        Raises:
            OrecError: An option is invalid, or there are no variants or too many.
        """
        self.count_variants(options)
        label = "".join(str(value) for key, value in options.items() if self._is_label(key))
        labelled = replace(self, label=" ".join(label.split()) or self.label)
        choices = {
            key: value if self._is_swept(key, value) else [value]
            for key, value in options.items()
            if not self._is_label(key)
        }
        return [
            labelled.with_options(dict(zip(choices, combination, strict=True)))
            for combination in itertools.product(*choices.values())
        ]

    def without_options(self, *keys: str) -> Component:
        """Return a copy in which the options `keys` have their defaults."""
        options = tuple((key, value) for key, value in self.options if key not in keys)
        return replace(self, options=options)

    def build(self, seed: int = 0) -> Any:
        """Instantiate the class, passing `seed` if it accepts one.

        Raises:
            OrecError: A setting without a default was not given.
        """
        arguments = dict(self.options)
        arguments |= {
            key: value
            for key, value in (*self.fixed_settings, *self.data_settings, ("seed", seed))
            if self.accepts_setting(key)
        }
        for key, parameter in get_constructor_parameters(self.cls).items():
            if parameter.default is parameter.empty and key not in arguments:
                raise OrecError(f"{self.name} needs the setting {key!r}, as in {self.name}:{key}=…")
        plug_in = self.plug_in or _identify_plug_in(self.cls)
        if not plug_in:
            return self.cls(**arguments)
        with track_reads(plug_in):
            record_named_files(plug_in)
            return self.cls(**arguments)

    @contextmanager
    def open_instance(self, seed: int = 0) -> Iterator[Any]:
        """Yield a new instance, and call its `close` method, if it has one, on exit."""
        instance = self.build(seed)
        try:
            yield instance
        finally:
            with_defaults(instance, ComponentBase).close()

    def prepare_for_study(self) -> Component:
        """Return a copy with what is resolved once per study, such as the device and the digest."""
        fixed_settings = dict(self.fixed_settings)
        plug_in = _identify_plug_in(self.cls)
        if overrides(self.cls, ComponentBase, "prepare"):
            with self.open_instance() as instance, track_reads(plug_in):
                fixed_settings |= instance.prepare() or {}
        if plug_in and not plug_in.opens_only:
            strings = analyze_code(self.cls, self.options).strings
            plug_in = plug_in._replace(named_files=tuple(sorted(filter(os.path.isfile, strings))))
        return replace(
            self,
            fixed_settings=tuple(fixed_settings.items()),
            code_digest=analyze_code(self.cls).digest,
            plug_in=plug_in,
        )

    def get_object_options(self) -> list[Any]:
        """Return the option values that their text does not describe, such as functions."""
        plain_types = str | int | float | Path | None
        return [value for _, value in self.options if not isinstance(value, plain_types)]

    @property
    def needs_gpu(self) -> bool:
        """Whether the instance needs a GPU, according to its `prepare` method or else its class."""
        class_needs_gpu = with_defaults(self.cls, ComponentBase).needs_gpu
        return bool(dict(self.fixed_settings).get("needs_gpu", class_needs_gpu))

    def compute_fingerprint(self) -> str:
        """Return a digest of the settings and the code. The component must have been prepared."""
        assert self.code_digest
        option_digests = (analyze_code(value).digest for value in self.get_object_options())
        return compute_digest(
            str(self),
            str(self.fixed_settings + self.data_settings),
            self.code_digest,
            *option_digests,
        )

    def _is_label(self, key: str) -> bool:
        return key.casefold() == "label" and not self.accepts_setting("label")

    def _is_extra_keyword(self, key: str) -> bool:
        """Return whether the constructor receives the option `key` through its `**kwargs`."""
        signature = _get_unevaluated_parameters(self.cls).values()
        has_kwargs = any(parameter.kind is parameter.VAR_KEYWORD for parameter in signature)
        return has_kwargs and not self.accepts_setting(key.casefold())

    def _match_setting_name(self, key: str) -> str:
        names = [
            name for name in get_constructor_parameters(self.cls) if name not in self.implied_names
        ]
        return match_name(key, names, f"{self.name} setting")

    def _is_swept(self, key: str, value: Any) -> bool:
        if not isinstance(value, list | range):
            return False
        if self._is_extra_keyword(key):
            return True
        name = self._match_setting_name(key)
        if _infer_type(get_constructor_parameters(self.cls)[name]) is Any:
            return True
        try:
            self._validate_setting(name, value)
        except OrecError:
            return True
        return False

    def _validate_setting(self, name: str, value: Any, typed_name: str = "") -> Any:
        import pydantic

        setting_type = _infer_type(get_constructor_parameters(self.cls)[name])
        if setting_type is Any:
            return parse_literal(value)
        if setting_type in (list, tuple):
            value = parse_literal(value)
        if isinstance(value, str):
            if typing.get_origin(setting_type) is Literal:
                return match_name(value, typing.get_args(setting_type), f"{self.name} {name}")
            if value.casefold() == "none" and type(None) in typing.get_args(setting_type):
                return None
        try:
            config = pydantic.ConfigDict(allow_inf_nan=False, arbitrary_types_allowed=True)
            value = pydantic.TypeAdapter(setting_type, config=config).validate_python(value)
            return value.expanduser().resolve() if isinstance(value, Path) else value
        except pydantic.ValidationError as error:
            reason = error.errors()[0]["msg"].removeprefix("Value error, ")
            raise OrecError(f"{self.name}: {typed_name or name}={value}: {reason}") from None


def analyze_components(components: Iterable[Component]) -> CodeAnalysis:
    """Walk the code and the state that the classes and settings of `components` can reach."""
    roots = {
        id(root): root
        for component in components
        for root in (component.cls, *component.get_object_options())
    }
    return analyze_code(*roots.values())


def _identify_plug_in(cls: type) -> PlugIn | None:
    if is_built_in(cls.__module__):
        return None
    # Any path that a descriptor or a scene inspects may affect features. An agent is more likely to
    # inspect its own outputs, such as checkpoints.
    opens_only = not hasattr(cls, "describe") and not hasattr(cls, "view")
    source_file = getattr(sys.modules.get(cls.__module__), "__file__", "")
    origin = compute_digest(str(source_file), str(Path.cwd()), opens_only)
    return PlugIn(
        origin=origin, module=cls.__module__, name=cls.__qualname__, opens_only=opens_only
    )


@functools.cache
def get_constructor_parameters(cls: type) -> dict[str, inspect.Parameter]:
    """Return the constructor parameters of `cls` by name, without `*args` and `**kwargs`."""
    try:
        declared = dict(inspect.signature(cls, eval_str=True).parameters)
    except NameError:  # a type is imported for type checkers only, so infer types from defaults
        declared = {
            name: parameter.replace(annotation=parameter.empty)
            for name, parameter in _get_unevaluated_parameters(cls).items()
        }
    return {
        name: parameter
        for name, parameter in declared.items()
        if parameter.kind not in (parameter.VAR_KEYWORD, parameter.VAR_POSITIONAL)
    }


def _infer_type(parameter: inspect.Parameter) -> Any:
    """Return the annotation of `parameter`, or else the type of its default, or else `Any`."""
    if parameter.annotation is not parameter.empty:
        return parameter.annotation
    is_untyped = parameter.default is parameter.empty or parameter.default is None
    return Any if is_untyped or callable(parameter.default) else type(parameter.default)


def _get_unevaluated_parameters(cls: type) -> Mapping[str, inspect.Parameter]:
    return inspect.signature(cls, annotation_format=annotationlib.Format.STRING).parameters
