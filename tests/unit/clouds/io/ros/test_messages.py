"""Conversion of PointCloud2 and live image messages to clouds."""

import numpy as np
import pytest
from helpers.ros_bags import make_camera_info, make_color, make_depth, make_message

from orec_sim import OrecError, describe, read_view
from orec_sim.clouds.io.ros.messages import cloud_from_message

COLORS = np.uint8([[255, 0, 0], [130, 7, 255], [0, 0, 1], [0, 0, 0], [191, 200, 9], [1, 2, 3]])
PACKED = COLORS @ np.uint32([1 << 16, 1 << 8, 1])
OPAQUE = PACKED | np.uint32(255 << 24)  # as a float, some are signalling NaN
DATATYPES = {"u1": 2, "i4": 5, "u4": 6, "f4": 7, "f8": 8}


@pytest.mark.parametrize("byte_order", "<>")
@pytest.mark.parametrize(
    "color_fields",
    [
        {"rgb": PACKED.view("f4")},
        {"rgb": OPAQUE.view("f4")},
        {"rgba": OPAQUE},
        {"RGB": OPAQUE.view("i4")},
        {"bgra": OPAQUE},
        {"rgb": PACKED.astype("f4")},
        {"rgb": PACKED.astype("f8")},
        {"rgb": PACKED.view("f4").astype("f8")},
        {"rgba": OPAQUE.view("u1").reshape(-1, 4)},
        {"rgb": COLORS},
        {"bgr": COLORS[:, ::-1]},
        {"rgb": np.float32(COLORS / 255)},
        dict(zip("rgb", COLORS.T, strict=True)),
        dict(zip(("red", "green", "blue"), np.float32(COLORS.T / 255), strict=True)),
    ],
)
def test_point_cloud_colors_are_decoded_from_every_field_layout(color_fields, byte_order):
    points = np.float32(np.arange(18).reshape(6, 3))
    columns = dict(zip("xyz", points.T, strict=True)) | color_fields
    layout = [(n, c.dtype.newbyteorder(byte_order), c.shape[1:]) for n, c in columns.items()]
    records = np.zeros(6, layout)
    fields = []
    for name, column in columns.items():
        records[name] = column
        fields.append(
            make_message(
                "sensor_msgs/PointField",
                name=name,
                offset=records.dtype.fields[name][1],
                datatype=DATATYPES[column.dtype.str[1:]],
                count=column[0].size,
            )
        )
    rows = np.pad(records.view(np.uint8).reshape(2, -1), ((0, 0), (0, 5)))
    message = make_message(
        "sensor_msgs/PointCloud2",
        stamp=1,
        height=2,
        width=3,
        fields=fields,
        is_bigendian=byte_order == ">",
        point_step=records.itemsize,
        row_step=rows.shape[1],
        data=rows.ravel(),
        is_dense=True,
    )
    cloud = cloud_from_message(message)
    np.testing.assert_array_equal(cloud.points, points)
    np.testing.assert_array_equal(cloud.colors, COLORS)


def test_read_view_accepts_image_messages():
    camera_info = make_camera_info(400)
    view = read_view((make_depth(), make_color((9, 8, 7))), camera=camera_info)
    assert np.ptp(view.points[:, 0]) == pytest.approx(63 / 400)
    assert (view.colors == (9, 8, 7)).all()
    assert describe([make_depth(), make_depth()], "size", camera=camera_info).shape == (2, 3)
    with pytest.raises(OrecError, match="'optical' and the colour image 'color'"):
        read_view((make_depth(), make_color(0, frame_id="color")), camera=camera_info)
