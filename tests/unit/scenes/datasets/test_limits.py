"""Data sets at and beyond their size limits."""

import errno
import io
import zipfile
from pathlib import Path

import h5py
import numpy as np
import pytest

from orec_sim import OrecError, read_view
from orec_sim.scenes.datasets.recorded import Recorded
from orec_sim.utils.names import compute_category_key


def format_npy_header(shape, dtype="<f4"):
    stream = io.BytesIO()
    header = {"descr": dtype, "fortran_order": False, "shape": shape}
    np.lib.format.write_array_header_1_0(stream, header)
    return stream.getvalue()


@pytest.mark.parametrize("suffix", [".h5", ".npz"])
@pytest.mark.parametrize(
    ("row_shape", "label_count", "message"),
    [
        ((400_000_000, 1024, 3), 400_000_000, "400,000,000 views; the limit is 5,000,000"),
        ((4, 1024, 3), 400_000_000, "4 views, but labels has the shape"),
        ((4, 400_000_000, 3), 4, "400,000,000 points; the limit is"),
        ((4, 400_000_000), 4, "the limit is 1 GiB"),
    ],
)
def test_oversized_declared_shapes_are_rejected_before_reading(
    suffix, row_shape, label_count, message
):
    path = Path(f"set{suffix}")
    if suffix == ".h5":
        with h5py.File(path, "w") as file:
            file.create_dataset("data", row_shape, "f4", chunks=True)
            file.create_dataset("labels", (label_count,), "i8", chunks=True)
    else:
        with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
            archive.writestr("data.npy", format_npy_header(row_shape))
            archive.writestr("labels.npy", format_npy_header((label_count,)))
    with pytest.raises(OrecError, match=f"{path}: .*{message}"):
        Recorded(path)


def test_npy_cloud_with_too_many_declared_points_is_rejected():
    Path("cloud.npy").write_bytes(format_npy_header((400_000_000, 3)))
    with pytest.raises(OrecError, match="400,000,000 points; the limit is"):
        read_view("cloud.npy")


def test_full_temporary_directory_is_reported_and_cleaned_up(monkeypatch, tmp_path):
    def fail_to_write(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    np.savez_compressed("set.npz", features=np.eye(4), labels=np.arange(4))
    (tmp_path / "scratch").mkdir()
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path / "scratch"))
    monkeypatch.setattr("shutil.copyfileobj", fail_to_write)
    with pytest.raises(OrecError, match=r"scratch: No space left.*TMPDIR"):
        Recorded(Path("set.npz"))
    assert not list((tmp_path / "scratch").iterdir())


def test_category_name_comparisons_grow_linearly():
    np.savez("set.npz", features=np.arange(6000).reshape(2000, 3), labels=np.arange(2000))
    compute_category_key.cache_clear()
    assert len(Recorded(Path("set.npz")).contents()) == 2000
    calls = compute_category_key.cache_info()
    assert calls.hits + calls.misses < 10 * 2000
