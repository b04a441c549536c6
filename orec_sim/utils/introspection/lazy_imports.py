"""Find the modules that a function imports, and their source, without executing them."""

import ast
import dis
import functools
import importlib.util
import json
import sys
import types
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import xxhash

from orec_sim.utils.introspection.file_reads import track_reads
from orec_sim.utils.introspection.module_origins import get_package, is_built_in, is_library_file
from orec_sim.utils.io.files import write_atomically

_IMPORT_OPCODE = dis.opmap["IMPORT_NAME"]
_CACHE_FORMAT = 1  # to be raised whenever `_parse_source` changes its results


def find_imports(code: types.CodeType, package: str | None) -> Iterator[str]:
    """Yield the name of each module that `code` may import. Relative names start at `package`."""
    if _IMPORT_OPCODE not in code.co_code[::2]:
        return
    instructions = [item for item in dis.get_instructions(code) if item.opname != "EXTENDED_ARG"]
    for level, members, item in zip(instructions, instructions[1:], instructions[2:], strict=False):
        if item.opcode == _IMPORT_OPCODE:
            name = "." * level.argval + item.argval
            yield from _resolve_import(name, members.argval or (), package)


def read_source(module: str, included_packages: Collection[str]) -> tuple[str, list[str]] | None:
    """Parse the source of `module`. Its parent packages are imported, but it is not.

    Returns:
        A digest of its syntax tree, without comments and docstrings, and the modules that it
        imports. None if it has no source, or belongs to a library outside `included_packages`.
    """
    if (file := _find_source_file(module, included_packages)) is None:
        return None
    package = module if file.stem == "__init__" else module.rpartition(".")[0]
    if is_built_in(module):
        return _parse_with_disk_cache(file, file.read_bytes(), package)
    return _parse_source(file.read_bytes(), package)


def _find_source_file(module: str, included_packages: Collection[str]) -> Path | None:
    with suppress(AttributeError, ImportError, ValueError):
        top_level = importlib.util.find_spec(get_package(module))
        is_included = get_package(module) in included_packages or not (
            top_level is None
            or not top_level.has_location
            or is_library_file(str(top_level.origin))
        )
        if is_included and (spec := _find_spec(module)) and str(spec.origin).endswith(".py"):
            return Path(str(spec.origin))
    return None


def _find_spec(module: str) -> Any:
    parent = module.rpartition(".")[0]
    if parent and not getattr(_find_spec(parent), "submodule_search_locations", None):
        return None  # `module` is an attribute of a module that is not a package
    return importlib.util.find_spec(module)


def _resolve_import(name: str, members: Iterable[str], package: str | None) -> list[str]:
    """Return the absolute name of the module, and those of its members, which may be modules."""
    try:
        module = importlib.util.resolve_name(name, package)
    except ImportError:
        return []
    return [module, *(f"{module}.{member}" for member in members)]


@functools.cache
@track_reads()
def _parse_with_disk_cache(file: Path, source: bytes, package: str) -> tuple[str, list[str]]:
    """Return the result of `_parse_source`, which is kept beside the bytecode of `file`."""
    cache_file = Path(importlib.util.cache_from_source(file)).with_suffix(".json")
    key = f"{_CACHE_FORMAT} {sys.hexversion} {package} {xxhash.xxh3_128_hexdigest(source)}"
    with suppress(OSError, LookupError, TypeError, ValueError):
        digest, imported = json.loads(cache_file.read_bytes())[key]
        return digest, imported
    result = _parse_source(source, package)
    with suppress(OSError):
        write_atomically(cache_file, json.dumps({key: result}))
    return result


@functools.cache
def _parse_source(source: bytes, package: str) -> tuple[str, list[str]]:
    try:
        tree = ast.parse(source)
    except SyntaxError:
        return xxhash.xxh3_128_hexdigest(source), []
    imported = []
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            imported += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            name = "." * node.level + (node.module or "")
            imported += _resolve_import(name, (alias.name for alias in node.names), package)
        elif isinstance(body := getattr(node, "body", None), list):
            body[:] = [statement for statement in body if not _is_docstring(statement)]
    return xxhash.xxh3_128_hexdigest(ast.dump(tree).encode()), imported


def _is_docstring(statement: ast.stmt) -> bool:
    return isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant)
