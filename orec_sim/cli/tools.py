"""Define the commands that need no study."""

import inspect
import json
import logging
import textwrap
import typing
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from orec_sim.errors import BadView, OrecError

if TYPE_CHECKING:
    from orec_sim.registry.lookup import Role

logger = logging.getLogger(__name__)


def describe(
    *files: str,
    features: str = "good",
    scale: float | None = None,
    camera: Path | None = None,
    raw: bool = False,
    skip_bad: bool = False,
    images: Path | None = None,
) -> None:
    """Print a JSON line per file: file, points, vector.

    For example:
        orec-sim describe mug.pcd --features vfh

    Args:
        files: Clouds or depth images. Of a whole frame, the central object is described.
        features: Descriptors, such as vfh, good:bins=25 or esf+color. `orec-sim list` shows them
            all. Default: good.
        scale: Metres per unit of the files: 0.001 for millimetres. Default: 1, but whole shapes
            without a unit are resized.
        camera: A file that describes the camera of depth images. Default: none.
        raw: Use each cloud unchanged, without segmenting or cleaning it. Default: off.
        skip_bad: Skip files that cannot be used, and list them. Default: off.
        images: A directory in which to save the images that a network sees. Default: none.
    """
    from orec_sim.cli.drawings import exclude_drawings, open_drawings
    from orec_sim.clouds.reading import ViewReader
    from orec_sim.contracts.abilities import SeesImages, has
    from orec_sim.features.extractor import FeatureExtractor
    from orec_sim.registry.lookup import resolve_features

    extractor = FeatureExtractor(resolve_features(features))
    networks = {
        name: descriptor
        for name, descriptor in extractor.descriptors.items()
        if has(descriptor, SeesImages)
    }
    if images and not networks:
        raise OrecError(
            f"--images is for features that are networks, such as mobileNetV2, not {features}"
        )
    reader = ViewReader(scale, camera, raw)
    inputs = exclude_drawings(files)
    views = read_files(inputs, lambda file: [(file, reader.read_object(file))], skip_bad)
    with open_drawings(images) as drawings:
        for file_number, (file, view) in enumerate(views, 1):
            if drawings:
                for name, network in networks.items():
                    stem = f"{file_number}-{Path(file).stem}-{name.partition(':')[0]}"
                    for image_name, image in network.inputs(view).items():
                        drawings.save(image, f"{stem}-{image_name}")
            # Nine significant digits round-trip every float32 exactly. Most bins are empty.
            values = extractor.compute_vectors([view])[0].tolist()
            vector = ", ".join([f"{value:.9g}" if value else "0" for value in values])
            fields = f'"file": {json.dumps(file)}, "points": {len(view.points)}'
            print(f'{{{fields}, "vector": [{vector}]}}')


def fetch(*networks: str) -> None:
    """Download networks' weights ahead of time, as for nodes without internet.

    For example:
        orec-sim fetch mobileNetV2 dinov2

    Args:
        networks: Names such as mobileNetV2 or dinov2.
    """
    from orec_sim.features.deep.engines import get_network_cache_directory
    from orec_sim.features.deep.loading import get_download_directory
    from orec_sim.features.deep.networks import get_network
    from orec_sim.registry.lookup import resolve_features

    if not networks:
        raise OrecError("name at least one network")
    directories = [get_network_cache_directory()]
    for feature in (feature for name in networks for feature in resolve_features(name)):
        print(
            feature,
            *(f"{key}={value}" for key, value in feature.prepare_for_study().fixed_settings[1:]),
        )
        settings = feature.get_settings()
        if settings.get("network") and not settings.get("weights"):
            directories.append(get_download_directory(get_network(settings["network"])))
    listing = "".join(f"\n  {directory}" for directory in dict.fromkeys(directories))
    logger.info(f"Copy these to each node. One without a GPU needs only the first:{listing}")


def read_files[T](
    files: Sequence[str], read_file: Callable[[str], Iterable[T]], skip_bad: bool
) -> Iterator[T]:
    """Yield the items that `read_file` gives for each of `files`.

    Raises:
        BadView: A file cannot be used, and `skip_bad` is false.
        OrecError: `files` is empty, or every file was skipped.
    """
    if not files:
        raise OrecError("name at least one file")
    usable_count = 0
    for file in files:
        try:
            yield from read_file(file)
        except BadView as error:
            if len(files) == 1 and not skip_bad:
                raise
            if not skip_bad:
                raise error.to_study_error() from None
            logger.warning(f"Skipped {error}")
        else:
            usable_count += 1
    if not usable_count:
        raise OrecError("none of the files can be used")


def list_() -> None:
    """Show every named component and experiment, with its settings.

    For example:
        orec-sim list
    """
    from rich.table import Table

    from orec_sim.features.distances import DISTANCES
    from orec_sim.registry.lookup import ROLES, list_entry_points, load_families, resolve_component
    from orec_sim.settings.files import list_built_in_experiments
    from orec_sim.utils.progress import create_plain_console

    sections: dict[str, list[tuple[str, str]]] = {}
    for role in ROLES:
        sections[role] = []
        for name in list_entry_points(role):
            summary = _get_docstring_summary(resolve_component(role, name).cls)
            sections[role].append((name, f"{summary}\n{_format_defaults(role, name)}".strip()))
        for title, family in load_families(role).items():
            members = family.list_members()
            defaults = _format_defaults(role, next(iter(members)))
            footer = f"{_get_docstring_summary(family)} Each has the settings\n{defaults}"
            sections[f"{title}, as {role}"] = [*members.items(), ("", footer)]
    sections["catalogues"] = list(_list_catalogues())
    sections["distances"] = [(distance.name, distance.formula) for distance in DISTANCES.values()]
    sections["experiments"] = [
        (name, file.read_text("utf-8").partition("\n")[0].lstrip("# "))
        for name, file in list_built_in_experiments().items()
    ]
    console = create_plain_console(stderr=False)
    for title, rows in sections.items():
        table = Table(
            title=title.capitalize(),
            title_justify="left",
            title_style="bold",
            box=None,
            show_header=False,
        )
        table.add_column(style="cyan", min_width=16)
        for row in rows:
            table.add_row(*row)
        with console.capture() as captured:
            console.print(table)
        print("\n".join(line.rstrip() for line in captured.get().splitlines()), end="\n\n")


def _get_docstring_summary(documented: object) -> str:
    return (documented.__doc__ or "").strip().partition("\n")[0]


def _format_defaults(role: Role, name: str) -> str:
    from orec_sim.registry.lookup import resolve_component

    return " ".join(
        f"{key}={value}"
        for key, value in resolve_component(role, name).get_settings().items()
        if value is not inspect.Parameter.empty
    )


def _list_catalogues() -> Iterator[tuple[str, str]]:
    """Yield the name of each built-in catalogue, with its categories as wrapped text."""
    from orec_sim.registry.component import get_constructor_parameters
    from orec_sim.registry.lookup import resolve_component

    tabletop = resolve_component("scenes", "tabletop")
    for name in typing.get_args(get_constructor_parameters(tabletop.cls)["catalogue"].annotation):
        categories = tabletop.with_options({"catalogue": name}).build().contents()
        yield name, textwrap.fill(", ".join(categories), width=80)


def cache(*, clear: bool = False, cache: Path | None = None) -> None:
    """Show the feature cache's size, or clear it.

    For example:
        orec-sim cache --clear

    Args:
        clear: Delete every cached feature. Default: off.
        cache: The cache's directory. Default: OREC_SIM_CACHE, or your user cache directory.
    """
    from orec_sim.features.cache import MAX_CACHE_BYTES, get_default_cache_directory, shrink_cache

    directory = cache or get_default_cache_directory()
    used_bytes, freed_bytes = shrink_cache(directory, 0 if clear else MAX_CACHE_BYTES)
    print(
        f"{directory}: {used_bytes / 2**20:,.1f} MiB of {MAX_CACHE_BYTES // 2**20:,} in use, "
        f"{freed_bytes / 2**20:,.1f} freed"
    )
