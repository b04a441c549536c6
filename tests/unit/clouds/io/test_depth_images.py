"""Depth images with their colour images and masks."""

import numpy as np
import pytest
from helpers.reference_object import (
    CAMERA_FILE,
    COLOR,
    DEPTH,
    IS_OBJECT,
    MASK,
    TABLE_DEPTH,
    assert_equals_reference,
    save_image,
)
from PIL import Image

from orec_sim import OrecError, read_view
from orec_sim.clouds.io.frame_files import read_frame


@pytest.mark.parametrize(
    "names",
    [
        ("01-depth.png", "01-color.png", "01-mask.png"),
        ("Frame.DEPTH.PNG", "frame.Color.png", "FRAME.mask.png"),
        ("depth_7.tif", "rgb_7.bmp", "mask_7.npy"),
        ("depth.npy", "colour.png", "mask.tiff"),
        ("depth/3.png", "rgb/3.png", "masks/3.png"),
        ("a_depth.tiff", "a.png", "a_mask.png"),
    ],
    ids=str,
)
def test_depth_color_and_mask_files_are_matched_by_name(tmp_path, names):
    for name, image in zip(names, (DEPTH, COLOR, MASK), strict=True):
        save_image(tmp_path / name, image if name != "depth_7.tif" else np.float32(image / 1000))
    for name in names[:2]:
        assert_equals_reference(read_view(name, camera=CAMERA_FILE))


def make_palette_image(labels, palette):
    image = Image.fromarray(np.uint8(labels))
    image.putpalette(palette)
    return image


MASKS = {
    "ones": Image.fromarray(MASK // 255),
    "one bit": Image.fromarray(MASK > 0),
    "16 bits": Image.fromarray(MASK.astype(np.uint16) // 255 * 256),
    "dark blue": Image.fromarray(np.uint8(IS_OBJECT * [0, 0, 1])),
    "viridis": Image.fromarray(
        np.uint8(np.where(IS_OBJECT, [253, 231, 37, 255], [68, 1, 84, 255]))
    ),
    "palette": make_palette_image(MASK // 255, [0, 0, 0, 128, 0, 0]),
    "white background palette": make_palette_image(MASK // 255, [255, 255, 255, 0, 0, 0]),
    "inverted palette": make_palette_image(1 - MASK // 255, [255, 255, 255, 0, 0, 0]),
    "grey and alpha": Image.fromarray(np.dstack([0 * MASK, MASK])),
}


@pytest.mark.parametrize("encoding", MASKS)
def test_every_mask_encoding_selects_object_pixels(tmp_path, encoding):
    save_image(tmp_path / "a_depth.png", TABLE_DEPTH)
    MASKS[encoding].save("a_mask.png")
    assert_equals_reference(read_view("a_depth.png", camera=CAMERA_FILE, raw=True), None)


@pytest.mark.parametrize("sentinel", [0, 65535, np.nan, np.inf])
def test_missing_depth_sentinels_are_dropped(sentinel):
    depth = np.where(MASK, DEPTH, sentinel).astype(np.uint16 if sentinel in (0, 65535) else float)
    assert_equals_reference(read_view(depth, camera=CAMERA_FILE, color=COLOR))


@pytest.mark.parametrize("max_value", [65535, 4095])
def test_read_frame_rescales_16_bit_gray_to_8_bits(tmp_path, max_value):
    gray = np.arange(256).reshape(16, 16)
    Image.fromarray(np.uint16(np.rint(gray * max_value / 255))).save("a.png")
    np.testing.assert_array_equal(read_frame(tmp_path / "a.png").color, np.dstack([gray] * 3))


def test_depth_and_color_pair_requires_camera_file(tmp_path):
    Image.fromarray(np.full((24, 32), 5000, np.uint16)).save("a_depth.png")
    Image.new("RGB", (32, 24), (10, 20, 30)).save("a_color.png")
    (tmp_path / "camera.yaml").write_text(
        "width: 32\nheight: 24\nfx: 100\ncx: 0\ndepth_scale: 5000"
    )
    view = read_view("a_depth.png", camera="camera.yaml")
    np.testing.assert_allclose(view.points[-1], [0.31, 0.115, 1], atol=1e-6)
    assert view.colors[0].tolist() == [10, 20, 30]
    with pytest.raises(OrecError, match="`camera`"):
        read_view("a_depth.png")
