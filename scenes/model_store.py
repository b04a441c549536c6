"""The lookup of models by category or by file, with an LRU cache."""

import os
from collections.abc import Callable, Hashable
from dataclasses import replace
from pathlib import Path

from cachetools import LRUCache

from orec_sim.errors import BadView, OrecError
from orec_sim.utils.names import match_name, normalize_name

from .datasets.mesh_directory import OBJECT_SUFFIXES
from .objects.formats.meshes import MeshLoader
from .objects.model import Library, Model

_CACHE_BYTES = 400 << 20
_BYTES_PER_FACE = 190
_BYTES_PER_MODEL = 20_000


class ModelStore:
    """Load models from `library` or from files, and cache both the models and the failures."""

    def __init__(self, library: Library) -> None:
        self.library = library
        self._cache: LRUCache[Hashable, Model | BadView] = LRUCache(_CACHE_BYTES, _estimate_bytes)

    def is_file(self, source: str | os.PathLike[str]) -> bool:
        """Return whether `source` denotes a file, as opposed to a category."""
        if not isinstance(source, str):
            return True
        return source not in self.library.instances and bool(Path(source).suffix)

    def resolve_category(self, name: str) -> str:
        """Return the category that `name` matches, or raise `OrecError`."""
        categories = self.library.instances
        return name if name in categories else match_name(name, categories, "category")

    def load_instance(self, category: str, instance: int) -> Model:
        """Load a model of the library. `instance` is one-based, as in instance names.

        Raises:
            OrecError: If `instance` is out of range, or the model cannot be loaded.
        """
        names = self.library.instances[category]
        if instance not in range(1, len(names) + 1):
            raise OrecError(
                f"instance is {instance!r}, but {category} has the instances 1 to {len(names)}"
            )

        def load() -> Model:
            model = self.library.load_model(category, instance - 1)
            return replace(model, category=category, name=names[instance - 1])

        return self._get_or_load((category, instance), load)

    def load_file(self, path: Path, options: MeshLoader) -> Model:
        """Load a mesh or URDF file. Its stem becomes the category and the name of the model.

        Raises:
            OrecError: If the file is missing, invalid or of an unsupported type.
        """
        if path.suffix.lower() not in OBJECT_SUFFIXES:
            raise OrecError(
                f"{path}: the suffix is {path.suffix!r}; "
                f"expected one of {', '.join(OBJECT_SUFFIXES)}"
            )
        try:
            modification_time = path.stat().st_mtime_ns
        except OSError as error:
            raise OrecError(f"{path}: {error.strerror}") from None

        def load() -> Model:
            name = normalize_name(path.stem)
            return replace(options.load(path), category=name, name=name, file=str(path))

        return self._get_or_load((path.resolve(), modification_time, options), load)

    def _get_or_load(self, key: Hashable, load: Callable[[], Model]) -> Model:
        entry = self._cache.get(key)
        if entry is None:
            try:
                entry = load()
            except BadView as error:
                entry = error
            self._cache[key] = entry
        if isinstance(entry, BadView):
            raise BadView(str(entry))
        return entry


def _estimate_bytes(entry: Model | BadView) -> int:
    submeshes = entry.submeshes if isinstance(entry, Model) else ()
    size = sum(_BYTES_PER_FACE * len(mesh.faces) + 4 * mesh.texture.nbytes for mesh in submeshes)
    return min(_BYTES_PER_MODEL + size, _CACHE_BYTES)
