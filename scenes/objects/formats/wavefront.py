"""Rewriting of valid OBJ and MTL statements that trimesh would misread."""

import re

import numpy as np

from orec_sim.contracts import Array

_TRANSFORM_KEY = "uv_transform"  # trimesh keeps an unknown statement in `material.kwargs`
_OPTION = re.compile(rb"\s*-([a-z]+)((?:\s+(?:[-+]?[\d.]+(?:e[-+]?\d+)?|on|off|[rgbmlz])(?=\s))+)")
_TEXTURED_FACE = re.compile(rb"^f\s+\d+/\d", re.MULTILINE)
_UNTEXTURED_FACE = re.compile(rb"^f\s+\d+(?://|\s).*", re.MULTILINE)


def split_texture_options(argument: bytes) -> tuple[dict[bytes, list[bytes]], bytes]:
    """Split the argument of `map_Kd`, such as `-s 2 2 1 a.png`, into options and a file name."""
    options = {}
    while match := _OPTION.match(argument):
        options[match[1]] = match[2].split()
        argument = argument[match.end() :]
    return options, argument.strip()


def normalize_mtl(data: bytes) -> bytes:
    """Expand one-number colours to RGB, and move the options of `map_Kd` to a statement."""

    def rewrite_texture(match: re.Match[bytes]) -> bytes:
        options, name = split_texture_options(match[1])
        scale = [*options.get(b"s", []), b"1", b"1"][:2]
        offset = [*options.get(b"o", []), b"0", b"0"][:2]
        return b" ".join([_TRANSFORM_KEY.encode(), *scale, *offset]) + b"\nmap_Kd " + name

    data = data.removeprefix(b"\xef\xbb\xbf")  # a byte order mark would hide the first `newmtl`
    data = re.sub(rb"(?im)^[ \t]*(K[ads])[ \t]+(\S+)[ \t\r]*$", rb"\1 \2 \2 \2", data)
    return re.sub(rb"(?im)^[ \t]*map_Kd([ \t].+)", rewrite_texture, data)


def apply_texture_options(uv: Array, statements: dict[str, list[str]]) -> Array:
    """Apply the `-s` and `-o` options that `normalize_mtl` moved, to (..., 2) coordinates."""
    scale, offset = np.array(statements.get(_TRANSFORM_KEY, (1, 1, 0, 0)), float).reshape(2, 2)
    return uv * scale + offset


def normalize_obj(data: bytes) -> bytes:
    """Give the coordinates (0, 0) to faces that lack them where their material has other faces.

    Otherwise trimesh drops the texture coordinates of all faces of that material.
    """
    if not (_TEXTURED_FACE.search(data) and _UNTEXTURED_FACE.search(data)):
        return data
    groups = re.split(rb"(?m)^(?=usemtl\s)", data)
    names = [group.partition(b"\n")[0].strip() for group in groups]
    textured_names = {
        name for name, group in zip(names, groups, strict=True) if _TEXTURED_FACE.search(group)
    }
    added_index = len(re.findall(rb"(?m)^vt\s", data)) + 1

    def add_coordinates(match: re.Match[bytes]) -> bytes:
        return re.sub(rb"(\d+)(?:/(/\d+))?", rb"\1/%d\2" % added_index, match[0])

    rewritten = (
        _UNTEXTURED_FACE.sub(add_coordinates, group) if name in textured_names else group
        for name, group in zip(names, groups, strict=True)
    )
    return b"".join(rewritten) + b"\nvt 0 0\n"
