"""Validation, units and batches of input clouds."""

import numpy as np
import pytest
from helpers.data import make_cloud
from helpers.reference_object import COLORS, POINTS, assert_similar_descriptor

from orec_sim import Cloud, OrecError, describe, read_view
from orec_sim.clouds.io.pcd import format_pcd


def test_batch_of_clouds_is_not_read_as_organised_cloud():
    for batch in ([make_cloud(seed=seed).points for seed in range(12)], [POINTS] * 12):
        assert describe(np.array(batch), "size").shape == (12, 3)


@pytest.mark.parametrize("is_centred", [False, True])
@pytest.mark.parametrize(("factor", "hint"), [(100, "`scale`=0.01 "), (1000, "`scale`=0.001 ")])
def test_non_metric_units_are_rejected_until_scale_is_set(factor, hint, is_centred):
    origin = POINTS.mean(axis=0) if is_centred else 0
    points = (POINTS - origin) * factor
    with pytest.raises(OrecError, match=hint):
        read_view(points)
    assert_similar_descriptor(describe(Cloud(points, COLORS), "size+pairs+color", scale=1 / factor))


def test_millimetre_pcd_requires_scale(tmp_path):
    points = make_cloud().points
    (tmp_path / "mm.pcd").write_bytes(format_pcd(Cloud(points * 1000)))
    with pytest.raises(OrecError, match=r"mm.pcd.*millimetres.*`scale`=0.001"):
        read_view("mm.pcd")
    np.testing.assert_allclose(read_view("mm.pcd", scale=0.001).points, points, atol=1e-6)


@pytest.mark.parametrize("points", [np.ones((50, 3)), np.eye(3)[:2], np.full((9, 3), np.nan)])
def test_read_view_rejects_degenerate_cloud(tmp_path, points):
    (tmp_path / "a.pcd").write_bytes(format_pcd(Cloud(points)))
    with pytest.raises(OrecError, match=r"a.pcd.*degenerate"):
        read_view("a.pcd")
