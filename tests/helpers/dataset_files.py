"""Writers of data set files, and measurement of their normalised views."""

import h5py
import numpy as np


def write_h5(path, clouds, labels):
    with h5py.File(path, "w") as file:
        file.update({"data": np.array(clouds), "label": labels})


def measure_width(view):
    return 2 * np.linalg.norm(view.points - view.points.mean(axis=0), axis=1).max()


def create_empty_files(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()
