"""Training and test data from sources with different units."""

import numpy as np
import pytest
from helpers.data import SHAPES, make_cloud
from helpers.dataset_files import measure_width, write_h5

from orec_sim import Experiment, ViewKey, read_view
from orec_sim.studies.planning.sources import open_scene

pytestmark = pytest.mark.usefixtures("blank_plots")


def open_both_sources(**settings):
    source = open_scene(Experiment(**settings), is_labelled=True)
    split = source.index.split["ball"]
    return source.load_views([ViewKey("ball", split.train[0]), ViewKey("ball", split.test[0])])


@pytest.mark.parametrize("roles", [("data", "test_data"), ("test_data", "data")])
def test_h5_and_metric_sources_share_one_scale(data, roles):
    clouds = [make_cloud(radii, seed=9000).points for radii in SHAPES.values()]
    write_h5("metric.h5", clouds, np.array(list(SHAPES), "S"))
    views = open_both_sources(**dict(zip(roles, [data, "metric.h5"], strict=True)))
    expected = read_view(clouds[0])
    np.testing.assert_array_equal(views[roles[1] == "test_data"].points, expected.points)
    np.testing.assert_array_equal(views[roles[1] == "test_data"].sensor_pose, expected.sensor_pose)

    centred = [cloud - cloud.mean(axis=0) for cloud in clouds]
    write_h5(
        "unit.h5", [cloud / np.abs(cloud).max() for cloud in centred], np.array(list(SHAPES), "S")
    )
    views = open_both_sources(**dict(zip(roles, [data, "unit.h5"], strict=True)))
    assert list(map(measure_width, views)) == pytest.approx([0.2, 0.2])
