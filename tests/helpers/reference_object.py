"""The reference ellipsoid of tests/cases as arrays, and assertions against it."""

import numpy as np
from PIL import Image

from helpers.environment import CASES
from orec_sim import describe, read_view

FRAMES = CASES / "frames"
CAMERA_FILE = CASES / "frames/camera.yaml"
REFERENCE_VIEW = read_view(CASES / "clouds/clean.pcd", raw=True)
POINTS = REFERENCE_VIEW.points.astype(float)
COLORS = REFERENCE_VIEW.colors
DEPTH = np.asarray(Image.open(FRAMES / "masked_depth.png"))
COLOR = np.asarray(Image.open(FRAMES / "masked_color.png"))
MASK = np.asarray(Image.open(FRAMES / "masked_mask.png"))
TABLE_DEPTH = np.asarray(Image.open(FRAMES / "unmasked_depth.png"))


def assert_similar_descriptor(vector, reference=REFERENCE_VIEW):
    """Assert a small L1 distance in each of the size, pairs and color blocks."""
    errors = np.abs(np.ravel(vector) - describe(reference, "size+pairs+color")[0])
    assert (np.add.reduceat(errors, [0, 3, 787]) < [0.02, 0.35, 0.2]).all()


def assert_equals_reference(view, colors=COLORS):
    np.testing.assert_allclose(view.points, POINTS, atol=2e-5)
    np.testing.assert_array_equal(view.colors, colors)


def save_image(path, array):
    path.parent.mkdir(exist_ok=True)
    if path.suffix == ".npy":
        np.save(path, array)
    else:
        Image.fromarray(array).save(path)


IS_OBJECT = (MASK > 0)[..., None]
