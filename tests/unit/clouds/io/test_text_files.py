"""Point clouds in delimited text files."""

import numpy as np
import pandas as pd
import pytest
from helpers.data import make_cloud
from helpers.reference_object import COLORS, POINTS, assert_equals_reference

from orec_sim import OrecError, read_view

NORMALS = POINTS / np.linalg.norm(POINTS, axis=1, keepdims=True) * -1
INTENSITY = np.arange(len(POINTS))[:, None] % 200
# File name: (header, table, delimiter, expected colours).
TEXT_CLOUDS = {
    "a.txt": ("", np.hstack([POINTS, COLORS]), " ", COLORS),
    "a.xyz": ("", np.hstack([POINTS, NORMALS]), "\t", None),
    "b.xyz": ("", np.hstack([POINTS, COLORS / 255]), " ", COLORS),
    "c.xyz": ("", np.hstack([POINTS, NORMALS, COLORS]), " ", COLORS),
    "d.xyz": ("", np.hstack([POINTS, COLORS, NORMALS]), " ", COLORS),
    "e.xyz": ("", np.hstack([POINTS, INTENSITY]), " ", None),
    "f.txt": ("", np.hstack([POINTS, COLORS, 0 * INTENSITY + 255]), ", ", COLORS),
    "a.PTS": ("704", np.hstack([POINTS, INTENSITY, COLORS]), " ", COLORS),
    "a.asc": ("//X Y Z R G B", np.hstack([POINTS, COLORS]), " ", COLORS),
    "a.csv": (
        ",blue,green,red,x,y,z",
        np.hstack([INTENSITY, COLORS[:, ::-1], POINTS]),
        ",",
        COLORS,
    ),
}


@pytest.mark.parametrize("name", TEXT_CLOUDS)
def test_text_cloud_column_layout_is_inferred(name):
    header, table, delimiter, colors = TEXT_CLOUDS[name]
    np.savetxt(name, table, "%.6g", delimiter, "\r\n", header, comments="")
    assert_equals_reference(read_view(name), colors)


def test_text_cloud_accepts_decimal_commas_and_rejects_malformed_or_truncated_rows(tmp_path):
    rows = "\n".join(";".join(f"{value:.5f}".replace(".", ",") for value in row) for row in POINTS)
    (tmp_path / "a.csv").write_text(f"x;y;z\n{rows}\n")
    assert_equals_reference(read_view("a.csv"), None)
    (tmp_path / "a.csv").write_text(f"x;y;z\nn/a;0,1;0,7\n{rows}\n")
    with pytest.raises(OrecError, match="malformed"):
        read_view("a.csv")
    np.savetxt("a.pts", POINTS[:300], header="704", comments="")
    with pytest.raises(OrecError, match=r"a.pts.*300 of 704"):
        read_view("a.pts")


@pytest.mark.parametrize("token", ["1.#QNAN", "-1.#IND00", "1.#INF", "-nan(ind)", "NaN", "-inf"])
def test_text_cloud_drops_non_finite_rows_in_every_notation(tmp_path, token):
    rows = "".join(f"{x} {y} {z}\n" for x, y, z in POINTS)
    (tmp_path / "a.xyz").write_text(f"{token} {token} {token}\n{rows}")
    assert_equals_reference(read_view("a.xyz"), None)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"index": False, "header": False},
        {"sep": ";", "decimal": ","},
        {"decimal": ",", "index": False},
        {"sep": "\t", "quoting": 1},
        {"sep": " ", "index": False},
    ],
    ids=str,
)
@pytest.mark.parametrize("column_index", [0, 3, 6])
def test_csv_cloud_ignores_text_column(options, column_index):
    cloud = make_cloud()
    table = pd.DataFrame(cloud.points, columns=list("xyz"))
    table[["red", "green", "blue"]] = cloud.colors
    table.insert(column_index, "label", ["coffee mug, #2", "café", "2024-05-01 12:00", "a;b"] * 100)
    table.to_csv("cloud.csv", **options)
    view = read_view("cloud.csv", raw=True)
    np.testing.assert_array_equal(view.points, cloud.points)
    np.testing.assert_array_equal(view.colors, cloud.colors)
