"""Reading and preprocessing of real sensor data."""

import shutil

import numpy as np
import pytest
from PIL import Image

import orec_sim
from orec_sim import OrecError, read_view
from orec_sim.clouds.io.pcd import parse_pcd, parse_pcd_table
from orec_sim.clouds.preprocessing.segmentation import label_objects


def test_outlier_removal_gives_plausible_depth_extent_for_real_apples(external_data):
    for file in external_data.glob("washington/crops/apple/*/*_depthcrop.png"):
        raw = read_view(file, raw=True).points
        clean = read_view(file, raw=False).points
        assert np.ptp(clean[:, 2]) < 0.06
        assert len(clean) > 0.92 * len(raw)


@pytest.mark.parametrize(
    ("file", "point_count", "mean_color"),
    [
        ("formats/pcl/bun0.pcd", 397, None),
        ("formats/pcl/bunny.pcd", 397, None),
        ("formats/pcl/car6.pcd", 10031, None),
        ("formats/pcl/colored_cloud.pcd", 1000, (141, 139, 137)),
        ("formats/pcl/milk_color.pcd", 13704, (91, 93, 95)),
        ("formats/pypcd4/ascii.pcd", 213, (137, 157, 177)),
        ("formats/pypcd4/binary.pcd", 213, (137, 157, 177)),
        ("formats/pypcd4/ascii_multi_count.pcd", 8, None),
        ("formats/pypcd4/binary_compressed_organized.pcd", 8, None),
        ("formats/open3d/color.ply", 3017, (102, 66, 56)),
        ("formats/open3d/test_sample_ascii.ply", 7, None),
        ("washington/pcd/ball_1_1_1.pcd", 949, (94, 75, 76)),
        ("restaurant-samples/Bottle_Object7.pcd", 6679, (130, 118, 133)),
        ("table-scenes/table_scene_mug_stereo_textured.pcd", 209280, (169, 170, 116)),
    ],
)
def test_external_files_give_expected_point_count_and_mean_color(
    external_data, file, point_count, mean_color
):
    view = read_view(external_data / file, raw=True)
    assert len(view.points) == point_count
    assert (None if view.colors is None else tuple(view.colors.mean(axis=0).round())) == mean_color


@pytest.mark.parametrize(
    ("file", "cause"),
    [
        ("pypcd4/ascii_empty.pcd", "is empty"),
        ("pypcd4/ascii_invalid_header.pcd", "header"),
        ("pypcd4/ascii_with_empty_points.pcd", "no points"),
        ("pcl/brisk_descriptors_gt.pcd", "no x, y and z"),
    ],
)
def test_invalid_external_file_error_names_file_and_cause(external_data, file, cause):
    with pytest.raises(OrecError, match=f"{file}.*{cause}"):
        read_view(external_data / "formats" / file)


@pytest.mark.parametrize(
    "file", ["pypcd4/ascii.pcd", "pypcd4/binary.pcd", "pcl/car6.pcd", "open3d/color.ply"]
)
def test_read_view_rejects_truncated_file(external_data, tmp_path, file):
    contents = (external_data / "formats" / file).read_bytes()
    truncated = tmp_path / file.partition("/")[2]
    truncated.write_bytes(contents[: len(contents) // 3])
    with pytest.raises(OrecError, match="truncated"):
        read_view(truncated)


@pytest.mark.parametrize("file", ["pypcd4/ascii.pcd", "open3d/test_sample_ascii.ply"])
def test_text_formats_accept_bom_crlf_and_trailing_whitespace(external_data, tmp_path, file):
    original = external_data / "formats" / file
    changed = tmp_path / f"é b{original.suffix.upper()}"
    changed.write_bytes(
        b"\xef\xbb\xbf" + original.read_bytes().replace(b"\n", b" \r\n") + b"\r\n\r\n"
    )
    np.testing.assert_array_equal(read_view(changed).points, read_view(original).points)


def test_washington_crops_match_published_back_projection(external_data, tmp_path):
    stem = external_data / "washington/crops/ball/ball_1/ball_1_1_100"
    depth = np.asarray(Image.open(f"{stem}_depthcrop.png"))
    rows, columns = np.nonzero((depth > 0) & (np.asarray(Image.open(f"{stem}_maskcrop.png")) > 0))
    left, top = map(int, stem.with_name(f"{stem.name}_loc.txt").read_text().split(","))
    z = depth[rows, columns] / 1000
    expected = np.column_stack(
        [(columns + left - 320) * z / 570.3, (rows + top - 240) * z / 570.3, z]
    )
    for file in stem.parent.glob(f"{stem.name}_*"):
        shutil.copy(file, tmp_path / (file.stem + file.suffix.upper()))
    np.testing.assert_allclose(read_view(f"{stem}_crop.png", raw=True).points, expected, atol=1e-6)
    copy = read_view(f"{stem.name}_depthcrop.PNG", raw=True)
    np.testing.assert_allclose(copy.points, expected, atol=1e-6)

    (tmp_path / f"{stem.name}_loc.TXT").unlink()
    with pytest.raises(OrecError, match=r"_loc.txt is missing"):
        read_view(f"{stem.name}_depthcrop.PNG")


@pytest.mark.parametrize("frame", ["mosd_learn0", "mosd_learn34", "mosd_learn40"])
def test_real_table_scenes_are_segmented(external_data, frame):
    data = (external_data / f"table-scenes/{frame}.pcd").read_bytes()
    points = parse_pcd(data).points
    valid = np.isfinite(points).all(axis=1)
    true_labels = parse_pcd_table(data)[1]["label"][valid] // 10
    predicted_labels = label_objects(points[valid], np.eye(4))
    object_labels = np.unique(true_labels[true_labels >= 2])
    assert predicted_labels.max() + 1 == len(object_labels)
    predicted_masks = [predicted_labels == label for label in range(predicted_labels.max() + 1)]
    for true_mask in (true_labels == label for label in object_labels):
        ious = [(true_mask & mask).sum() / (true_mask | mask).sum() for mask in predicted_masks]
        assert max(ious) >= 0.85


def test_real_objects_with_outliers_are_not_classified_as_frames(external_data):
    for pattern, expected in (
        ("washington/crops/*/*/*_depthcrop.png", "object"),
        ("kitchen/*/*.pcd", "object"),
        ("table-scenes/*.pcd", "frame"),
    ):
        assert {orec_sim.read_view(file).shows for file in external_data.glob(pattern)} == {
            expected
        }
