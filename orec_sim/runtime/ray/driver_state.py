"""Replication of the driver's globals and class attributes in each actor.

An actor imports modules afresh, and so would miss whatever the user's script has changed in them.
The driver takes a snapshot of every binding that the study's components can reach. When an actor
imports a module, it replaces those of its bindings that differ from the snapshot.
"""

import functools
import importlib
import io
import os
import sys
import types
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

import ray
import wrapt
from ray import cloudpickle

from orec_sim.errors import StudyError
from orec_sim.registry.component import Component, analyze_components
from orec_sim.runtime.ray.patches import reduce_function_by_value
from orec_sim.utils.introspection.code_digest import Binding, compute_binding_digest
from orec_sim.utils.introspection.file_reads import FileRead, get_reads, import_reads, track_reads
from orec_sim.utils.introspection.module_origins import (
    is_built_in,
    is_installed,
    is_library,
    is_library_file,
)

_MAX_INLINE_BYTES = 100_000  # a larger value is fetched only by the actors that need it
_ABSENT = object()
_LRU_CACHE_TYPE = type(functools.cache(len))


class _SavedBinding(NamedTuple):
    binding: Binding
    digest: str
    pickle: bytes | ray.ObjectRef | None
    error: str = ""  # why it could not be pickled


class DriverState:
    """A snapshot of the driver's state, as far as `components` can reach it."""

    def __init__(self, components: Sequence[Component]) -> None:
        _register_by_value(components)
        self._directory = Path.cwd()
        self._search_path = [entry for entry in sys.path if not is_library_file(entry)]
        origins = {item.plug_in.origin for item in components if item.plug_in}
        self._reads: list[FileRead] = [
            read for read in get_reads()[0] if read.state.origin in origins
        ]
        self._bindings: defaultdict[str, list[_SavedBinding]] = defaultdict(list)  # by module
        self._errors: list[str] = []
        self._call_count = 0  # of the actor's calls in progress
        for binding, value in analyze_components(components).bindings.items():
            if _is_importable(binding, value):
                self._bindings[binding.module].append(_save_binding(binding, value))

    def install(self) -> None:
        """Apply the snapshot to this process, to each module as soon as it is imported."""
        with suppress(OSError):  # another node need not have the directory
            os.chdir(self._directory)
        sys.path[:0] = [entry for entry in self._search_path if entry not in sys.path]
        import_reads(self._reads)
        for module, bindings in self._bindings.items():
            wrapt.register_post_import_hook(functools.partial(self._restore, bindings), module)

    @contextmanager
    def require_restored(self) -> Iterator[None]:
        """Raise `StudyError` if a module that is imported so far cannot be made the driver's."""
        self._raise_first_error()
        self._call_count += 1
        try:
            yield
        finally:
            self._call_count -= 1
            self._raise_first_error()

    def _raise_first_error(self) -> None:
        if self._errors:
            raise StudyError(self._errors[0])

    def _restore(self, bindings: Sequence[_SavedBinding], module: types.ModuleType) -> None:
        for saved in bindings:
            try:
                with track_reads():
                    _restore_binding(saved, module)
            except Exception as error:  # unpickling runs arbitrary code
                if saved.pickle is not None or not is_built_in(saved.binding.module):
                    self._errors.append(
                        f"{saved.binding} has another value in this program than after a fresh "
                        f"import, and cannot be sent to Ray's workers: {error}. Give it its value "
                        "in its own module, or set `workers` to 0"
                    )
        if self._call_count:  # otherwise Ray is unpickling a call's arguments
            self._raise_first_error()


def _register_by_value(components: Sequence[Component]) -> None:
    """Make cloudpickle serialise the code of plug-ins that are not installed."""
    for name in {base.__module__ for component in components for base in component.cls.__mro__}:
        module = sys.modules.get(name)
        if getattr(module, "__file__", None) and name != "__main__" and not is_installed(name):
            cloudpickle.register_pickle_by_value(module)


def _get_owner(binding: Binding, module: types.ModuleType | None) -> Any:
    return functools.reduce(getattr, filter(None, binding.owner.split(".")), module)


def _is_importable(binding: Binding, value: object) -> bool:
    """Return whether an actor could get `binding` by importing. The rest is pickled by value."""
    if binding.module == "__main__" or binding.module not in sys.modules:
        return False
    if isinstance(value, types.ModuleType) and value.__name__ == str(binding):
        return False  # a submodule, which the import system binds
    if type(value).__module__.startswith("numba.") and is_built_in(binding.module):
        return False  # a built-in kernel, which is slow to pickle
    try:
        return vars(_get_owner(binding, sys.modules[binding.module])).get(binding.name) is value
    except AttributeError, TypeError:
        return False


def _save_binding(binding: Binding, value: object) -> _SavedBinding:
    digest = compute_binding_digest(binding, value)
    buffer = io.BytesIO()
    try:
        _DefinitionPickler(buffer).dump(value)
    except Exception as error:  # which matters only if an actor's value differs
        return _SavedBinding(binding=binding, digest=digest, pickle=None, error=str(error))
    data = buffer.getvalue()
    pickle = ray.put(data) if len(data) > _MAX_INLINE_BYTES else data
    return _SavedBinding(binding=binding, digest=digest, pickle=pickle)


def _restore_binding(saved: _SavedBinding, module: types.ModuleType) -> None:
    binding = saved.binding
    owner = _get_owner(binding, module)
    value = vars(owner).get(binding.name, _ABSENT)
    if value is not _ABSENT and compute_binding_digest(binding, value) == saved.digest:
        return
    if saved.pickle is None:
        raise TypeError(saved.error)
    data = saved.pickle if isinstance(saved.pickle, bytes) else ray.get(saved.pickle)
    setattr(owner, binding.name, cloudpickle.loads(data))


class _DefinitionPickler(cloudpickle.Pickler):
    """Pickles functions by value, since by name they would be the actor's unpatched ones."""

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, types.ModuleType) and sys.modules.get(value.__name__) is value:
            return importlib.import_module, (value.__name__,)
        if type(value) is _LRU_CACHE_TYPE:
            return _create_lru_cache, (value.__wrapped__, value.cache_parameters())
        if not isinstance(value, types.FunctionType) or value.__module__ == __name__:
            return super().reducer_override(value)
        module = value.__globals__.get("__name__") or "__main__"
        if is_library(module) and "__wrapped__" not in vars(value):
            return super().reducer_override(value)
        is_imported = getattr(sys.modules.get(module), "__dict__", None) is value.__globals__
        if not is_imported or module in ("__main__", *cloudpickle.list_registry_pickle_by_value()):
            return reduce_function_by_value(self, value)
        names = ("__defaults__", "__kwdefaults__", "__dict__", "__name__", "__qualname__")
        state = {name: getattr(value, name) for name in names}, value.__closure__ or ()
        return _create_function, (value.__code__, module), state, None, None, _set_function_state


def _create_lru_cache(function: Any, parameters: dict[str, Any]) -> Any:
    return functools.lru_cache(**parameters)(function)


def _create_function(code: types.CodeType, module: str) -> types.FunctionType:
    """Create a function that shares its globals with the actor's own copy of `module`."""
    closure = tuple(types.CellType() for _ in code.co_freevars)
    return types.FunctionType(code, vars(importlib.import_module(module)), closure=closure)


def _set_function_state(
    function: types.FunctionType, state: tuple[dict[str, Any], Sequence[types.CellType]]
) -> None:
    attributes, cells = state
    for name, value in attributes.items():
        setattr(function, name, value)
    for target, source in zip(function.__closure__ or (), cells, strict=True):
        with suppress(ValueError):  # the variable is not yet assigned
            target.cell_contents = source.cell_contents
