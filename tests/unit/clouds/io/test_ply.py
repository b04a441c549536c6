"""Parsing of PLY point clouds and meshes."""

import numpy as np
import pytest
import trimesh
from helpers.data import make_cloud
from helpers.reference_object import COLORS, POINTS, assert_similar_descriptor
from hypothesis import given
from hypothesis import strategies as st

from orec_sim import describe, read_view
from orec_sim.clouds.io.pcd import format_pcd, parse_pcd
from orec_sim.clouds.io.ply import parse_ply


@pytest.mark.parametrize("face_sizes", [[3, 3], [3, 4]])
def test_binary_ply_with_pcl_padding_faces_and_camera_is_parsed(tmp_path, face_sizes):
    fields = [
        ("p", "<f4", 3),
        ("n", "<u4"),
        ("_", "u1", 4),
        ("c", "u1", 3),
        ("m", "<u4"),
        ("", "u1"),
    ]
    rows = np.zeros(len(POINTS), fields)
    rows["p"] = POINTS + 1
    rows["n"] = 4
    rows["c"] = COLORS
    rows["m"] = 1
    padding = "list uint uchar _"
    vertex_properties = [
        "float x",
        "float y",
        "float z",
        padding,
        "uchar r",
        "uchar g",
        "uchar b",
        padding,
    ]
    header = [
        *("ply", "format binary_little_endian 1.0", "element vertex 704"),
        *(f"property {p}" for p in vertex_properties),
        *("element face 2", "property list uchar int vertex_indices", "element camera 1"),
        *(f"property float view_p{axis}" for axis in "xyz"),
    ]
    body = (
        b"".join(bytes([size]) + bytes(4 * size) for size in face_sizes)
        + np.ones(3, "<f4").tobytes()
    )
    (tmp_path / "a.ply").write_bytes(
        "\n".join([*header, "end_header\n"]).encode() + rows.tobytes() + body
    )
    view = read_view("a.ply")
    assert view.sensor_pose[:3, 3].tolist() == [1, 1, 1]
    assert_similar_descriptor(describe(view, "size+pairs+color"))


def format_ply(cloud, encoding):
    properties = [
        *(f"double {axis}" for axis in "xyz"),
        *(f"uchar {channel}" for channel in ("red", "green", "blue")),
    ]
    lines = ["ply", f"format {encoding} 1.0", f"element vertex {len(cloud.points)}"]
    header = "\n".join(
        [*lines, *(f"property {value}" for value in properties), "end_header\n"]
    ).encode()
    byte_order = ">" if "big" in encoding else "<"
    rows = list(zip(cloud.points.astype(f"{byte_order}f8"), cloud.colors, strict=True))
    if encoding == "ascii":
        body = "".join(" ".join(map(str, [*xyz, *rgb])) + "\n" for xyz, rgb in rows)
        return header + body.encode()
    return header + b"".join(xyz.tobytes() + rgb.tobytes() for xyz, rgb in rows)


ENCODINGS = st.sampled_from(["ascii", "binary_little_endian", "binary_big_endian"])


@given(st.integers(0, 10**6), st.integers(1, 20), ENCODINGS)
def test_parse_ply_reads_every_encoding(seed, count, encoding):
    cloud = make_cloud(seed=seed, count=count)
    parsed = parse_ply(format_ply(cloud, encoding))
    np.testing.assert_array_equal(parsed.points, cloud.points)
    np.testing.assert_array_equal(parsed.colors, cloud.colors)


@given(ENCODINGS | st.just("pcd"), st.integers(0, 260), st.integers(0, 12), st.binary(max_size=6))
def test_corrupt_ply_or_pcd_is_parsed_or_raises_value_error(encoding, offset, length, replacement):
    cloud = make_cloud(count=5)
    contents = format_pcd(cloud) if encoding == "pcd" else format_ply(cloud, encoding)
    parse = parse_pcd if encoding == "pcd" else parse_ply
    try:
        shape = parse(contents[:offset] + replacement + contents[offset + length :]).points.shape
    except ValueError:
        return
    assert shape[0] <= 5
    assert shape[1] == 3


@pytest.mark.parametrize("encoding", ["ascii", "binary"])
def test_ply_mesh_is_sampled_uniformly_by_area(encoding):
    mesh = trimesh.creation.box([0.2, 0.1, 0.05])
    mesh.visual.face_colors = np.where(mesh.face_normals[:, 2:] > 0.5, [255, 0, 0], [0, 0, 255])
    mesh.export("box.ply", encoding=encoding)
    view = read_view("box.ply")
    is_on_side = np.isclose(np.abs(view.points), [0.1, 0.05, 0.025])
    assert is_on_side.any(axis=1).all()
    np.testing.assert_allclose(is_on_side.mean(axis=0), np.array([1, 2, 4]) / 7, atol=0.01)
    assert ((view.colors[:, 0] == 255) == np.isclose(view.points[:, 2], 0.025)).mean() > 0.999


@pytest.mark.parametrize("is_text", [False, True])
def test_mixed_polygon_sizes_are_triangulated(is_text):
    vertices = np.array([[0, 0, 1], [1, 0, 1], [1, 1, 1], [0, 1, 1], [2, 0, 1]], "<f4")
    faces = [[0, 1, 2, 3], [1, 4, 2]]
    header = (
        f"ply\nformat {'ascii' if is_text else 'binary_little_endian'} 1.0\nelement vertex 5\n"
        "property float x\nproperty float y\nproperty float z\nelement face 2\n"
        "property list uchar uchar vertex_index\nend_header\n"
    )
    rows = [*vertices.tolist(), *([len(face), *face] for face in faces)]
    text = "\n".join(" ".join(map(str, row)) for row in rows).encode()
    data = header.encode() + (text if is_text else vertices.tobytes() + bytes(rows[5] + rows[6]))
    assert np.mean(parse_ply(data).points[:, 0] > 1) == pytest.approx(1 / 3, abs=0.01)
    with pytest.raises(ValueError, match="truncated"):
        parse_ply(data[:-2])
    with pytest.raises(ValueError, match="vertex 9"):
        parse_ply(data[:-1] + (b"9" if is_text else b"\x09"))


def test_dense_scan_vertices_are_not_resampled(external_data):
    assert len(parse_ply((external_data / "formats/open3d/color.ply").read_bytes()).points) == 3017
    realsense_export = (external_data / "formats/realsense/viewer_export.ply").read_bytes()
    assert not parse_ply(realsense_export).is_surface


def test_ply_table_mesh_is_one_object_with_all_samples():
    top = trimesh.creation.box([1.2, 0.8, 0.02]).apply_translation([0, 0, 0.7])
    leg = trimesh.creation.box([0.01, 0.01, 0.7]).apply_translation([0.5, 0.3, 0.35])
    (top + leg).export("table.ply")
    view = read_view("table.ply")
    assert (view.shows, len(view.points)) == ("object", 4096)
