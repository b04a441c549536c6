"""Fixed schedules of class-incremental learning: a list of training views for each session."""

import re
from collections import defaultdict
from pathlib import Path, PurePosixPath

from orec_sim.contracts.data_sets import DataFindings, DataSummary
from orec_sim.errors import OrecError
from orec_sim.utils.names import (
    compute_category_key,
    compute_natural_sort_key,
    format_list_note,
    is_ignored_entry,
)

# For each session, the numbers of its views by category.
Sessions = tuple[dict[str, tuple[int, ...]], ...]

_MAX_LIST_BYTES = 256 << 20
_NUMERIC_LABEL = re.compile(r"[\s,]+\d+$")  # after a name; the data set's own labels are used


def read_schedule(directory: Path, data: DataSummary) -> DataFindings:
    """Resolve the .txt lists in `directory`, in natural order, to the setting `sessions`.

    A line names one training view by its path or its name, with any suffix.

    Raises:
        OrecError: There is no list, or one is unreadable, is ambiguous or names no training view.
    """
    require_official_split(data)
    files = [
        file
        for file in (directory.iterdir() if directory.is_dir() else ())
        if file.suffix.lower() == ".txt" and not is_ignored_entry(file.name)
    ]
    if not files:
        raise OrecError(f"{directory}: expected a directory with a .txt list for each session")
    views_by_stem = _index_views(data)
    sessions = []
    notes = []
    for file in sorted(files, key=lambda file: compute_natural_sort_key(file.name)):
        session: defaultdict[str, dict[int, None]] = defaultdict(dict)
        absent_names = []
        for name in _read_names(file):
            if view := _find_view(file, name, views_by_stem):
                session[view[0]][view[1]] = None
            else:
                absent_names.append(name.stem)
        if not session:
            raise OrecError(f"{file}: it names no training view of the data")
        sessions.append({category: tuple(numbers) for category, numbers in session.items()})
        heading = f"The training data lack {len(absent_names):,} of the views in {file.name}"
        notes += format_list_note(heading, absent_names)
    return DataFindings(settings={"sessions": tuple(sessions)}, notes=notes)


def require_official_split(data: DataSummary) -> None:
    """Raise `OrecError` unless `data` has fixed training and test views."""
    if not data.split:
        raise OrecError(
            "a schedule or a benchmark needs `data` with train and test directories or files, or "
            "with `test_data`, and the `split` official"
        )


def _index_views(data: DataSummary) -> dict[str, set[tuple[str, int]]]:
    """Return the category and the number of each training view, by its stem and its instance."""
    views_by_stem = defaultdict(set)
    for category, split in data.split.items():
        for number in split.train:
            name, instance = data.contents[category][number]
            for stem in filter(None, (PurePosixPath(name).stem, instance)):
                views_by_stem[stem.casefold()].add((category, number))
    return views_by_stem


def _read_names(file: Path) -> list[PurePosixPath]:
    try:
        if file.stat().st_size > _MAX_LIST_BYTES:
            raise OrecError(f"{file}: it is larger than the limit of 256 MiB")
        lines = map(str.strip, file.read_text("utf-8-sig").splitlines())
    except (OSError, UnicodeError) as error:
        raise OrecError(f"{file}: cannot read it as UTF-8 text: {error}") from None
    return [
        PurePosixPath(_NUMERIC_LABEL.sub("", line).replace("\\", "/"))
        for line in lines
        if line and not line.startswith("#")
    ]


def _find_view(
    file: Path, name: PurePosixPath, views_by_stem: dict[str, set[tuple[str, int]]]
) -> tuple[str, int] | None:
    """Return the view with the stem of `name` and, if `name` has directories, in one of those."""
    directories = set(map(compute_category_key, name.parent.parts))
    matches = views_by_stem.get(name.stem.casefold(), set())
    if directories:
        matches = {view for view in matches if compute_category_key(view[0]) in directories}
    if len(matches) > 1:
        raise OrecError(f"{file}: {name} matches {len(matches)} training views; expected one")
    return next(iter(matches), None)
