"""The files that a URDF or a mesh uses: other meshes, materials, buffers and textures."""

import json
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from urllib.parse import unquote

import xxhash

from .urdf import list_referenced_files
from .wavefront import split_texture_options

_MAX_MODEL_DEPTH = 2  # of a mesh's directory below its model's, as in meshes/visual/
_GLTF_URI = rb'"uri"\s*:\s*("(?!data:)[^"]+")'
_REFERENCE_PATTERNS = {
    ".obj": rb"mtllib[ \t]+(.+)",
    ".mtl": rb"(?i)map_kd[ \t]+(.+)",
    ".dae": rb"<init_from>([^<]+\.\w+)\s*</init_from>",
    ".gltf": _GLTF_URI,
    ".glb": _GLTF_URI,
    ".ply": rb"(?i)comment TextureFile (.+)",
}


def resolve_reference(mesh_directory: Path, name: str) -> Path:
    """Find the file that a mesh in `mesh_directory` calls `name`.

    If that path does not exist, its last component is looked for in any letter case: beside the
    mesh, and then where Gazebo models and other packages keep their textures. Files made on
    Windows have absolute paths and the wrong case.

    Returns:
        The file or, if there is none, the path as stated.
    """
    name = name.strip().replace("\\", "/")
    for path in (mesh_directory / name, mesh_directory / unquote(name).removeprefix("file://")):
        if path.is_file():
            return path
    for directory in _list_search_directories(mesh_directory):
        for file in sorted(directory.iterdir()):
            if file.name.casefold() == path.name.casefold():
                return file
    return path


def _list_search_directories(mesh_directory: Path) -> Iterator[Path]:
    yield mesh_directory
    absolute = mesh_directory.resolve()
    for parent in (absolute, *absolute.parents[:_MAX_MODEL_DEPTH]):
        for pattern in ("materials/textures/", "textures/"):
            yield from sorted(parent.glob(pattern, case_sensitive=False))
        if (parent / "model.config").exists() or (parent / "package.xml").exists():
            break  # directories above belong to other models


def compute_files_digest(files: Iterable[Path]) -> str:
    """Return a digest of the names and contents of `files` and of all their dependencies."""
    hasher = xxhash.xxh3_128()
    queue = list(files)
    visited = set(queue)
    for file in queue:
        hasher.update(file.name.encode(errors="replace"))
        with suppress(OSError):  # a missing file is reported when it is loaded
            data = file.read_bytes()
            hasher.update(data)
            dependencies = dict.fromkeys(_list_dependencies(file, data))
            queue += [path for path in dependencies if path not in visited]
            visited.update(dependencies)
    return hasher.hexdigest()


def _list_dependencies(file: Path, data: bytes) -> list[Path]:
    suffix = file.suffix.lower()
    if suffix == ".urdf":
        return list_referenced_files(file)
    names = re.findall(_REFERENCE_PATTERNS[suffix], data) if suffix in _REFERENCE_PATTERNS else []
    if suffix == ".mtl":
        names = [split_texture_options(name)[1] for name in names]
    elif suffix in (".gltf", ".glb"):
        with suppress(ValueError):  # invalid JSON is reported when the mesh is loaded
            names = [json.loads(name).encode() for name in names]
    return [resolve_reference(file.parent, name.decode(errors="replace")) for name in names]
