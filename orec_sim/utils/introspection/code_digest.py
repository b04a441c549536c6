"""Compute digests of the code and the state that a class can reach.

The walk follows live objects: the class's attributes and methods, their defaults and closures, and
every global that they name, through all modules except those of libraries. It therefore treats a
notebook like a file. Comments, layout, docstrings and unreachable code do not count. A library
counts by its version.
"""

import argparse
import functools
import io
import os
import pickle
import sys
import types
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple

import xxhash

from orec_sim.utils.introspection.lazy_imports import find_imports, read_source
from orec_sim.utils.introspection.module_origins import get_package, is_built_in, is_library

_SCALARS = (type(None), bool, int, float, complex, str, bytes, range, type(...))
_CONTAINERS = (tuple, list, dict, set, frozenset, types.MappingProxyType)
_NAMESPACES = (types.SimpleNamespace, argparse.Namespace)
_REFLECTION_NAMES = frozenset(("getattr", "vars", "attrgetter", "__dict__", "eval"))
# The state of these modules changes with every study, and decides no result.
_OPAQUE_MODULES = (__name__, "orec_sim.utils.introspection.file_reads")

# By id. Each container is held, so that its id is not used again.
_empty_containers: dict[int, object] = {}
_runtime_containers: dict[int, object] = {}  # caches and logs, whose contents do not count
# Finished walks that reached only orec-sim's own code, by their roots and `includes_lazy_state`.
_built_in_walks: dict[tuple[tuple[object, ...], bool], _Walker] = {}


class Binding(NamedTuple):
    """Locates a module's global, or a class attribute."""

    module: str
    owner: str  # the qualified name of the class; empty for a global
    name: str

    def __str__(self) -> str:
        return ".".join(filter(None, self))


class CodeAnalysis(NamedTuple):
    """Holds the result of a walk."""

    digest: str
    bindings: dict[Binding, Any]  # the value of each reachable global and class attribute
    strings: set[str]  # the string constants and paths outside orec-sim's own code


def compute_code_digest(root: object) -> str:
    """Return a digest of `root` and of all the code and state that it can reach.

    Modules that are imported inside functions count by their source alone, so the digest is the
    same in processes that have not imported them.
    """
    return analyze_code(root, includes_lazy_state=False).digest


def analyze_code(*roots: object, includes_lazy_state: bool = True) -> CodeAnalysis:
    """Walk everything that `roots` can reach. Their own packages count even if installed.

    A walk from orec-sim's own classes is reused within the process, until one of the globals or
    class attributes that it reached is reassigned. The user's code is walked on every call.

    Args:
        *roots: Classes, functions or values.
        includes_lazy_state: Whether the current globals of the user's modules count where these
            are imported inside functions.

    Returns:
        The analysis. Callers may share its containers, and must not modify them.
    """
    is_cacheable = all(isinstance(root, type) and is_built_in(root.__module__) for root in roots)
    walker = _built_in_walks.get((roots, includes_lazy_state)) if is_cacheable else None
    if walker is None or walker.has_reassigned_binding():
        modules = [root.__module__ for root in roots if isinstance(root, type | types.FunctionType)]
        walker = _Walker({get_package(module) for module in modules} - sys.stdlib_module_names)
        walker.includes_lazy_state = includes_lazy_state
        walker.add(roots)
        walker.add_module_attributes()
        if is_cacheable and not walker.has_reached_user_code:
            _built_in_walks[roots, includes_lazy_state] = walker
    return CodeAnalysis(
        digest=walker.hasher.hexdigest(), bindings=walker.bindings, strings=walker.strings
    )


def compute_binding_digest(binding: Binding, value: object) -> str:
    """Return a digest of `value` alone, without the globals and the classes that it refers to."""
    walker = _Walker({get_package(binding.module)}, is_shallow=True)
    walker.add_binding(binding, value)
    return walker.hasher.hexdigest()


@contextmanager
def ignore_runtime_containers() -> Iterator[None]:
    """Exclude from later digests the empty containers that are filled within this context.

    Those are a plug-in's caches and logs. A container that the user's script fills is a setting.
    """
    empty = [container for container in _empty_containers.values() if not container]
    try:
        yield
    finally:
        _runtime_containers.update({id(container): container for container in empty if container})


class _Walker:
    """Hashes each object that it is given, and everything that the object refers to."""

    def __init__(self, included_packages: set[str], is_shallow: bool = False) -> None:
        self.hasher = xxhash.xxh3_128()
        self.bindings: dict[Binding, Any] = {}
        self.strings: set[str] = set()
        self.includes_lazy_state = False
        self.has_reached_user_code = False
        self._namespaces: dict[Binding, Mapping[str, Any]] = {}  # the live one of each binding
        self._included_packages = {get_package(__name__), *included_packages}
        self._is_shallow = is_shallow
        self._is_in_built_in_code = False
        self._visited: dict[int | str, object] = {}  # holds each, so that no id is used twice
        self._user_modules: dict[str, types.ModuleType] = {}
        self._whole_modules: set[str] = set()  # of which every global counts
        self._user_names: set[str] = set()  # every global and attribute name in the user's code

    def add(self, value: Any) -> None:
        if type(value) in _SCALARS:
            self._add_text(repr(value))
            if type(value) is str and not self._is_in_built_in_code:
                self.strings.add(value)
        elif type(value) in (tuple, frozenset):
            self._add_items(value)
        elif id(value) in self._visited:
            self._add_text("again")
        else:
            self._visited[id(value)] = value
            self._add_object(value)

    def add_binding(self, binding: Binding, value: Any) -> None:
        self.bindings[binding] = value
        previous = self._is_in_built_in_code
        self._is_in_built_in_code = is_built_in(binding.module)
        self.add(value)
        self._is_in_built_in_code = previous

    def has_reassigned_binding(self) -> bool:
        """Return whether a global or a class attribute has been replaced since it was added."""
        return any(
            namespace.get(binding.name) is not self.bindings[binding]
            for binding, namespace in self._namespaces.items()
        )

    def add_module_attributes(self) -> None:
        """Add the globals of the user's modules that any of the user's functions may name.

        A module can be stored in one function, and its attribute read in another.
        """
        binding_count = -1
        while binding_count != len(self.bindings):
            binding_count = len(self.bindings)
            uses_reflection = not _REFLECTION_NAMES.isdisjoint(self._user_names)
            for name, module in list(self._user_modules.items()):
                is_whole = uses_reflection or name in self._whole_modules
                names = vars(module).keys() if is_whole else vars(module).keys() & self._user_names
                added = {key.name for key in self.bindings if key[:2] == (name, "")}
                self._add_globals(vars(module), sorted(names - added))

    def _add_object(self, value: Any) -> None:
        if isinstance(value, types.ModuleType):
            self._add_module(value)
        elif isinstance(value, type):
            self._add_class(value)
        elif isinstance(value, types.FunctionType):
            self._add_function(value)
        elif (inner := _unwrap_callable(value)) is not None:
            self.add(inner)
        elif type(value) in _CONTAINERS:
            self._add_container(value)
        else:
            self._add_instance(value)

    def _add_module(self, module: types.ModuleType) -> None:
        self._add_text(f"{module.__name__} {_get_version(module.__name__)}")
        if self._is_included(module.__name__) and not is_built_in(module.__name__):
            self._user_modules[module.__name__] = module

    def _add_container(self, container: Any) -> None:
        if not container:
            registry = _runtime_containers if self._is_in_built_in_code else _empty_containers
            registry[id(container)] = container
        is_exact = self._is_shallow and not self._is_in_built_in_code
        self._add_items(container if is_exact or id(container) not in _runtime_containers else ())

    def _add_items(self, container: Any) -> None:
        self._add_text("(")
        if isinstance(container, set | frozenset):
            container = sorted(container, key=repr)
        for item in list(container.items() if isinstance(container, Mapping) else container):
            self.add(item)
        self._add_text(")")

    def _add_class(self, cls: type) -> None:
        is_named = self._is_shallow and "<locals>" not in cls.__qualname__
        if is_named or not self._is_included(cls.__module__):
            self._add_text(f"{cls.__qualname__} {_get_version(cls.__module__)}")
            return
        self.add(cls.__bases__)
        for name, member in sorted(vars(cls).items()):
            is_bookkeeping = name.startswith(("__", "_abc_")) and not callable(member)
            if not is_bookkeeping and name != "__annotate_func__":  # which holds the whole class
                self._add_text(name)
                binding = Binding(module=cls.__module__, owner=cls.__qualname__, name=name)
                self._namespaces[binding] = vars(cls)
                self.add_binding(binding, member)

    def _add_function(self, function: types.FunctionType) -> None:
        module = function.__globals__.get("__name__", "")
        closure = list(_get_closure_values(function))
        self.add([vars(function).get(name) for name in ("__wrapped__", "registry")])
        if not self._is_included(module):
            self._add_text(f"{function.__qualname__} {_get_version(function.__module__ or '')}")
            self.add(tuple(value for value in closure if isinstance(value, types.FunctionType)))
            return
        attributes = [item for item in vars(function).items() if not item[0].startswith("__")]
        keyword_defaults = (function.__kwdefaults__ or {}).items()
        self.add((function.__defaults__, *keyword_defaults, *closure, *attributes))
        names: dict[str, None] = {}
        for code in _iterate_code(function.__code__):
            constants = [item for item in code.co_consts if not isinstance(item, types.CodeType)]
            if code is function.__code__ and constants and constants[0] == function.__doc__:
                constants[0] = None
            self.add((code.co_code, code.co_exceptiontable, tuple(constants)))
            self._add_text(" ".join(code.co_names))
            names |= dict.fromkeys(code.co_names)
            if not self._is_shallow:
                for imported in find_imports(code, function.__globals__.get("__package__")):
                    self._add_source(imported)
        if self._is_shallow:
            return
        if not is_built_in(module):
            self._user_names.update(names)
        self._add_globals(function.__globals__, names)
        if "globals" in names and not is_built_in(module):
            self._add_globals(function.__globals__, sorted(function.__globals__))

    def _add_globals(self, namespace: Mapping[str, Any], names: Collection[str]) -> None:
        """Add the values of `names`, and of `module.name` for the modules among them."""
        for name in (name for name in names if name in namespace and not name.startswith("__")):
            value = namespace[name]
            binding = Binding(module=namespace.get("__name__", ""), owner="", name=name)
            if _is_built_in_cache(binding, value):
                continue
            self._namespaces[binding] = namespace
            self.add_binding(binding, value)
            if isinstance(value, types.ModuleType) and self._is_included(value.__name__):
                key = f"{value.__name__} {' '.join(names)}"
                if key not in self._visited:
                    self._visited[key] = value
                    if is_built_in(value.__name__):  # its public names are imported on first use
                        for public_name in set(vars(value).get("__all__", ())).intersection(names):
                            getattr(value, public_name)
                    self._add_globals(vars(value), names)

    def _add_instance(self, value: Any) -> None:
        cls = type(value)
        self.add(cls)
        if isinstance(value, os.PathLike) and not self._is_in_built_in_code:
            self.strings.add(os.fsdecode(value))
        if callable(getattr(cls, "state_dict", None)):  # a network
            settings = [item for item in vars(value).items() if type(item[1]) in _SCALARS]
            self.add((repr(value), *settings, *value.state_dict().items()))
        elif callable(getattr(cls, "detach", None)) and hasattr(value, "shape"):  # a tensor
            self.add((tuple(value.shape), value.detach().cpu().double().numpy().tobytes()))
        elif self._is_included(cls.__module__) or isinstance(value, _CONTAINERS + _NAMESPACES):
            self._add_items(value if isinstance(value, _CONTAINERS) else ())
            self._add_items(_get_attributes(value))
        elif cls.__module__ != "typing":
            buffer = io.BytesIO()
            pickler = _DefinitionPickler(buffer, self._is_included)
            try:
                pickler.dump(value)
                self.hasher.update(buffer.getbuffer())
            except Exception:  # it holds a lock or an open file; that file's name is then tracked
                self.strings.update(pickler.open_files, _find_file_names(value))
            self.add(tuple(pickler.definitions))

    def _add_source(self, module: str) -> None:
        """Add the whole source of a module that is imported inside a function."""
        if module in self._visited or module in _OPAQUE_MODULES:
            return
        self._visited[module] = None
        if (source := read_source(module, self._included_packages)) is None:
            return
        digest, imported = source
        self._add_text(digest)
        if self.includes_lazy_state and module in sys.modules and not is_built_in(module):
            self._user_modules[module] = sys.modules[module]
            self._whole_modules.add(module)
        for other in imported:
            self._add_source(other)

    def _is_included(self, module: str) -> bool:
        is_included = get_package(module) in self._included_packages or not is_library(module)
        # The methods that `namedtuple` generates name a module that does not exist.
        if is_included and not is_built_in(module) and module in sys.modules:
            self.has_reached_user_code = True
        return is_included and module not in _OPAQUE_MODULES

    def _add_text(self, text: str) -> None:
        self.hasher.update(text.encode(errors="backslashreplace") + b"\0")


class _DefinitionPickler(pickle.Pickler):
    """Collects the user's functions and classes in a library's object, such as a pipeline."""

    def __init__(self, file: io.BytesIO, is_included: Callable[[str], bool]) -> None:
        super().__init__(file)
        self.definitions: list[object] = []
        self.open_files: list[str] = []  # that are being read
        self._is_included = is_included

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, io.IOBase) and getattr(value, "mode", "") in ("r", "rb"):
            self.open_files.append(str(getattr(value, "name", "")))
        is_definition = isinstance(value, type | types.FunctionType)
        if is_definition and self._is_included(value.__module__ or "builtins"):
            self.definitions.append(value)
            return str, (value.__qualname__,)
        return NotImplemented


def _is_built_in_cache(binding: Binding, value: object) -> bool:
    """Return whether a global is a cache of orec-sim's own, whose contents differ by process.

    Its constants have upper-case names, so any other private container is such a cache.
    """
    is_private_variable = binding.name.startswith("_") and binding.name.islower()
    return is_built_in(binding.module) and is_private_variable and isinstance(value, Collection)


def _unwrap_callable(value: Any) -> Any:
    """Return the callable behind a property, a method, a partial, a cache or a Numba kernel."""
    if isinstance(value, property):
        return value.fget, value.fset
    if isinstance(value, functools.partial | functools.partialmethod):
        return value.func, value.args, tuple(value.keywords.items())
    if isinstance(value, functools.cached_property):
        return value.func
    if isinstance(value, types.MethodType):
        return value.__func__, value.__self__
    if isinstance(value, classmethod | staticmethod):
        return value.__func__
    return getattr(value, "__dict__", {}).get("__wrapped__") if callable(value) else None


def _find_file_names(handle: object) -> list[str]:
    """Return the text attributes of a library's `handle`, such as an HDF5 file or a session."""
    with suppress(Exception):  # `filename` may be a property of a closed handle
        values = [*getattr(handle, "__dict__", {}).values(), getattr(handle, "filename", None)]
        return [value for value in values if isinstance(value, str)]
    return []


def _get_attributes(instance: object) -> dict[str, Any]:
    slots = {
        name: getattr(instance, name, None)
        for cls in type(instance).__mro__
        if "__slots__" in vars(cls)
        for name, member in vars(cls).items()
        if isinstance(member, types.MemberDescriptorType)
    }
    attributes = slots | dict(getattr(instance, "__dict__", {}))
    return {name: value for name, value in attributes.items() if not name.startswith("__")}


def _get_closure_values(function: types.FunctionType) -> Iterator[Any]:
    for cell in function.__closure__ or ():
        with suppress(ValueError):  # the variable is not yet assigned
            yield cell.cell_contents


def _iterate_code(code: types.CodeType) -> Iterator[types.CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _iterate_code(constant)


def _get_version(module: str) -> str:
    package = sys.modules.get(get_package(module))
    return f"{get_package(module)} {vars(package).get('__version__', '') if package else ''}"
