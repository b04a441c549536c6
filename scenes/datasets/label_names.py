"""The category names of the numeric labels in .h5 and .npz data sets."""

from collections.abc import Collection
from pathlib import Path

from orec_sim.errors import OrecError

# In the order of ScanObjectNN's labels, which its files do not state.
_SCANOBJECTNN_CATEGORIES = (
    *("bag", "bin", "box", "cabinet", "chair", "desk", "display", "door", "shelf", "table"),
    *("bed", "pillow", "sink", "sofa", "toilet"),
)
_MODELNET40_CATEGORY_COUNT = 40


def get_label_names(
    path: Path, labels: Collection[int], has_other_data_sets: bool
) -> tuple[dict[int, str], list[str]]:
    """Name numeric labels by the shape_names.txt beside `path`, if that file describes them.

    Args:
        path: A file of the data set.
        labels: The distinct numeric labels of all its files.
        has_other_data_sets: Whether its directory has others, to which the names may belong.

    Returns:
        The name of each label, and notes for the user.

    Raises:
        OrecError: The names are this data set's, but a label is out of their range.
    """
    is_scanobjectnn = "objectdataset" in path.name.lower()
    names: Collection[str] = _SCANOBJECTNN_CATEGORIES if is_scanobjectnn else ()
    notes = []
    names_path = path.with_name("shape_names.txt")
    if labels and names_path.is_file():
        listed_names = _read_names(names_path)
        is_modelnet40_list = (
            len(listed_names) == _MODELNET40_CATEGORY_COUNT and listed_names[0] == "airplane"
        )
        if names:
            is_applicable = len(listed_names) == len(names)
        elif len(listed_names) == max(labels) + 1:
            is_applicable = True
        elif is_modelnet40_list:
            is_applicable = path.name.lower().startswith(("ply_data", "modelnet40"))
        else:
            is_applicable = not has_other_data_sets or path.name.lower().startswith("ply_data")
        if is_applicable:
            names = listed_names
        else:
            notes.append(
                f"Ignored {names_path}: its {len(listed_names)} names are not those of the "
                f"{len(labels)} categories of {path.name}."
            )
    if not names:
        return {label: str(label) for label in labels}, notes
    names_by_label = dict(enumerate(names))
    if unnamed_labels := [label for label in labels if label not in names_by_label]:
        raise OrecError(
            f"{path}: it has the label {unnamed_labels[0]}, but {len(names)} names of categories; "
            f"expected labels from 0 to {len(names) - 1}"
        )
    return names_by_label, notes


def _read_names(path: Path) -> list[str]:
    try:
        return [line.strip() for line in path.read_text("utf-8-sig").splitlines() if line.strip()]
    except (OSError, UnicodeError) as error:
        raise OrecError(f"{path}: cannot read the category names as UTF-8 text: {error}") from None
