"""Expansion of xacro files without ROS, within limits of depth and size."""

import sys
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple, NoReturn

from orec_sim.utils.patching import patch_attribute

MAX_DEPTH = 130  # of macro calls and includes; a recursive macro may build the longest robot
MAX_ELEMENTS = 50_000  # that macro calls, blocks and includes instantiate
MAX_VALUE_BYTES = 1 << 20  # of one evaluated attribute or property
MAX_TOTAL_BYTES = 64 << 20  # of all of them together


class Expansion(NamedTuple):
    """The result of expanding a xacro file."""

    text: str
    included_files: list[Path]  # xacro and YAML


def expand_xacro(
    path: Path, arguments: Mapping[str, str], list_package_paths: Callable[[str], Iterator[Path]]
) -> Expansion:
    """Expand a xacro file to URDF.

    Args:
        path: The file.
        arguments: The values of `$(arg NAME)`.
        list_package_paths: Yields the candidates for `$(find NAME)`, the likeliest first.

    Raises:
        ValueError: The file is invalid, or its expansion exceeds a limit.
    """
    import xacro
    from xacro import substitution_args

    def find_package(name: str) -> str:
        for directory in list_package_paths(name):
            if directory.is_dir():
                return str(directory)
        raise ValueError(f"the package {name} is neither near it nor in ROS_PACKAGE_PATH")

    limiter = _Limiter(xacro)
    try:
        # xacro has no options for finding packages without ROS, or for limits.
        with (
            patch_attribute(substitution_args, "_eval_find", find_package),
            patch_attribute(xacro, "eval_all", limiter.evaluate_element),
            patch_attribute(xacro, "eval_text", limiter.evaluate_text),
        ):
            document = xacro.process_file(str(path), mappings=dict(arguments), verbosity=0)
        return Expansion(text=document.toxml(), included_files=[*map(Path, xacro.all_includes)])
    except Exception as error:  # it evaluates the file's expressions
        raise ValueError(f"xacro cannot expand it: {limiter.describe_error(error, path)}") from None


class _Limiter:
    """Wraps the two functions through which xacro evaluates everything."""

    def __init__(self, xacro: Any) -> None:
        self._xacro = xacro
        self._eval_all = xacro.eval_all
        self._eval_text = xacro.eval_text
        self._element_count = 0
        self._byte_count = 0
        self._violation = ""

    def evaluate_element(self, node: Any, macros: Any, symbols: Any) -> None:
        """Call `xacro.eval_all`, within `MAX_DEPTH` and `MAX_ELEMENTS`."""
        if len(self._xacro.macrostack) + len(self._xacro.filestack) > MAX_DEPTH:
            self._raise_violation(f"macro calls and includes nest more than {MAX_DEPTH} deep")
        if node.parentNode is None or node.parentNode is node.ownerDocument:  # a new copy
            self._element_count += 1 + len(node.getElementsByTagName("*"))
            if self._element_count > MAX_ELEMENTS:
                self._raise_violation(
                    f"it expands to more than the limit of {MAX_ELEMENTS:,} elements"
                )
        self._eval_all(node, macros, symbols)

    def evaluate_text(self, text: str, symbols: Any) -> Any:
        """Call `xacro.eval_text`, within `MAX_VALUE_BYTES` and `MAX_TOTAL_BYTES`."""
        value = self._eval_text(text, symbols)
        size = sys.getsizeof(value)
        self._byte_count += size
        if size > MAX_VALUE_BYTES:
            self._raise_violation(
                f"a value grows to {size:,} bytes, expected at most {MAX_VALUE_BYTES:,}"
            )
        if self._byte_count > MAX_TOTAL_BYTES:
            self._raise_violation(
                f"its values exceed the limit of {MAX_TOTAL_BYTES:,} bytes in total"
            )
        return value

    def describe_error(self, error: Exception, path: Path) -> str:
        """Return the message for an `error` that xacro raised while expanding `path`."""
        cause: Any = error
        while getattr(cause, "exc", None):  # xacro wraps the errors of nested expressions
            cause = cause.exc
        is_recursion = isinstance(cause, RecursionError)
        if not self._violation and not is_recursion:
            return (
                f"{' '.join(str(error).split())}. Any arguments go after a robot's name, as in "
                f'"{path.name} ur_type:=ur5"'
            )
        if macros := self._xacro.macrostack:
            location = f"the macro {macros[-1].body.getAttribute('name')!r}"
        else:
            location = Path(self._xacro.filestack[-1]).name
        violation = self._violation or "its definitions nest too deeply"
        return f"{violation}, in {location}. Check for recursion that does not end"

    def _raise_violation(self, violation: str) -> NoReturn:
        self._violation = violation
        raise ValueError(violation)
