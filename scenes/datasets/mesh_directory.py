"""A library of the user's mesh files, with a directory or a single file per category."""

import re
from dataclasses import replace
from pathlib import Path

from orec_sim.clouds.io.files import CLOUD_SUFFIXES
from orec_sim.errors import OrecError
from orec_sim.utils.names import compute_natural_sort_key, normalize_name
from orec_sim.utils.seeds import compute_digest

from ..objects.formats.dependencies import compute_files_digest
from ..objects.formats.meshes import MeshLoader
from ..objects.formats.urdf import list_referenced_files
from ..objects.model import Model
from .directories import CategoryNames, DirectoryTree
from .splits import create_official_split, find_split_directories, get_subset

# Of an object that is stored in several formats, the first of these is used.
OBJECT_SUFFIXES = (".urdf", ".glb", ".gltf", ".dae", ".obj", ".ply", ".off", ".stl")
_PROXY_MESH_PATTERN = re.compile(r"collision|convex|vhacd|coacd|nontextured", re.IGNORECASE)
_PACKAGE_DIRECTORIES = ("urdf", "urdfs", "meshes", "models", "visual", "collision")
_SHAPENET_FILES = ("model_normalized.obj", "model.obj")  # versions 2 and 1
_UNITLESS_SIZE = 0.15  # metres, for ModelNet's and ShapeNet's meshes
_SYNSET_PATTERN = re.compile(r"\d{8}")  # a WordNet offset, which names a category of ShapeNet


class MeshDirectory:
    """The `Library` of the mesh and URDF files below a directory.

    Args:
        root: The directory.
        loader: Loads each file. ModelNet and ShapeNet get defaults for what it leaves unset.

    Attributes:
        instances: The instance names of each category.
        split: Each category's training and test instances, if the directories state a split.
        fingerprint: A digest of the split, the files, and all files that they refer to.
        notes: Messages for the user on what was skipped or rescaled.

    Raises:
        OrecError: `root` is a file or has no objects, or its layout is ambiguous.
    """

    def __init__(self, root: Path, loader: MeshLoader) -> None:
        if root.is_file():
            raise OrecError(f"{root}: `objects` must be a directory. Pass this file's parent")
        self.loader = loader
        self._root = root
        tree = DirectoryTree(root)
        files = [
            tree.get_path((*directory, name))
            for directory, names in tree.files.items()
            for name in names
        ]
        subsets, candidates = _classify_directories(root, _select_object_files(files))
        category_paths = _find_category_paths(root, candidates)
        if not category_paths:
            has_views = any(
                file.suffix.lower() in CLOUD_SUFFIXES or "depth" in file.name for file in files
            )
            advice = ". It holds recorded views: pass it as `data`" if has_views else ""
            raise OrecError(
                f"{root}: found no objects ({', '.join(OBJECT_SUFFIXES)} files){advice}"
            )
        self._files = _group_by_category(category_paths)
        self.instances = {
            category: [f"{category}_{index + 1}" for index in range(len(paths))]
            for category, paths in self._files.items()
        }
        self.split = create_official_split(
            {category: [subsets[file] for file in paths] for category, paths in self._files.items()}
        )
        is_modelnet = self.split and all(
            file.suffix.lower() == ".off" for paths in self._files.values() for file in paths
        )
        is_shapenet = all(
            _SYNSET_PATTERN.fullmatch(category_path.name) and file.name.lower() in _SHAPENET_FILES
            for file, category_path in category_paths.items()
        )
        if is_shapenet:
            self.loader = loader._replace(up=loader.up or "y")
        if (is_modelnet or is_shapenet) and not (loader.scale or loader.size):
            self.loader = self.loader._replace(size=_UNITLESS_SIZE)
            tree.notes.append(
                f"These meshes have no unit, so each is made {_UNITLESS_SIZE} m long. For another "
                "length, pass a scene such as tabletop:size=0.3."
            )
        digests = (
            f"{category} {compute_files_digest(paths)}" for category, paths in self._files.items()
        )
        self.fingerprint = compute_digest(*digests, *map(str, self.split.values()))
        if not (root / "package.xml").exists():
            _note_directories_without_meshes(tree, files)
        self.notes = tree.notes

    def load_model(self, category: str, instance: int) -> Model:
        """Load the model with the zero-based index `instance` in `category`.

        Raises:
            BadView: Its file is invalid.
        """
        file = self._files[category][instance]
        return replace(self.loader.load(file), file=file.relative_to(self._root).as_posix())


def _select_object_files(files: list[Path]) -> list[Path]:
    """Return the files that are objects, in the order of `OBJECT_SUFFIXES`.

    The meshes that a URDF refers to are not, and nor are the collision meshes beside those.
    """
    urdf_files = [file for file in files if file.suffix.lower() == ".urdf"]
    referenced_files = {mesh for file in urdf_files for mesh in list_referenced_files(file)}
    mesh_directories = {
        file.parent for file in referenced_files if file.suffix.lower() in OBJECT_SUFFIXES
    }
    mesh_directories -= {file.parent.resolve() for file in urdf_files}
    object_files = [
        file
        for file in files
        if file.suffix.lower() in OBJECT_SUFFIXES
        and file.resolve() not in referenced_files
        and file.parent.resolve() not in mesh_directories
    ]
    return sorted(object_files, key=lambda file: OBJECT_SUFFIXES.index(file.suffix.lower()))


def _classify_directories(
    root: Path, files: list[Path]
) -> tuple[dict[Path, str], dict[Path, list[Path]]]:
    """Sort the directories above each file into subsets, package layout and the others.

    Returns:
        By file: its subset, and the directories that could name its category, innermost first.
    """
    directories = {
        file: [
            root / directory
            for directory in reversed(file.relative_to(root).parents[:-1])
            if directory.name.lower() not in _PACKAGE_DIRECTORIES
        ]
        for file in files
    }
    names = {file: tuple(path.name for path in paths) for file, paths in directories.items()}
    try:
        splits = find_split_directories(names.values())
    except OrecError as error:
        raise OrecError(f"{root}: {error}") from None
    candidates = {
        file: [path for i, path in enumerate(paths) if names[file][: i + 1] not in splits][::-1]
        for file, paths in directories.items()
    }
    return {file: get_subset(names[file], splits) for file in files}, candidates


def _find_category_paths(root: Path, candidates: dict[Path, list[Path]]) -> dict[Path, Path]:
    """Map each object's file to the directory that names its category, or else to itself.

    That is its innermost candidate. Where each such directory has only one object, as in
    `<category>/<instance>/model.obj`, it is the one above.
    """
    is_synset = _SYNSET_PATTERN.fullmatch(root.name)
    if is_synset and all(file.name in _SHAPENET_FILES for file in candidates):
        return dict.fromkeys(candidates, root)
    level = 1 if _has_instance_directories(candidates) else 0
    return {file: paths[level] if paths else file for file, paths in candidates.items()}


def _has_instance_directories(candidates: dict[Path, list[Path]]) -> bool:
    if not candidates or min(map(len, candidates.values())) < 2:
        return False
    parents = {paths[1].name for paths in candidates.values()}
    if all(map(_SYNSET_PATTERN.fullmatch, parents)):
        return True
    objects = {
        (paths[0], file.stem)
        for file, paths in candidates.items()
        if not _PROXY_MESH_PATTERN.search(file.stem)
    }
    # A single parent is the directory of a download, and no category.
    return len(parents) > 1 and len(objects) == len({directory for directory, _ in objects})


def _group_by_category(category_paths: dict[Path, Path]) -> dict[str, list[Path]]:
    """Return one file per object of each category. Proxy meshes count only if it has no others."""
    category_names = CategoryNames()
    files_by_category: dict[str, dict[Path, Path]] = {}  # then by the path without its suffix
    for file, path in category_paths.items():
        entry_name = path.stem if path == file else path.name
        category = category_names.resolve_name(normalize_name(entry_name), path.parent, entry_name)
        files_by_category.setdefault(category, {}).setdefault(file.with_suffix(""), file)
    groups = {}
    for category in sorted(files_by_category, key=compute_natural_sort_key):
        files = list(files_by_category[category].values())
        files.sort(key=lambda file: compute_natural_sort_key(str(file.with_suffix(""))))
        visual_files = [file for file in files if not _PROXY_MESH_PATTERN.search(file.stem)]
        groups[category] = visual_files or files
    return groups


def _note_directories_without_meshes(tree: DirectoryTree, files: list[Path]) -> None:
    used_names = {"textures", "materials"} | {
        file.relative_to(tree.root).parts[0]
        for file in files
        if file.suffix.lower() in OBJECT_SUFFIXES
    }
    names = (directory[0] for directory in tree.files if len(directory) == 1)
    unused_names = (name for name in names if name not in used_names)
    tree.add_note("Left out directories with no mesh in them", unused_names)
