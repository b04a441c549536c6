"""The record of what an agent was taught."""

from dataclasses import replace

import numpy as np
from helpers.data import make_cloud

from orec_sim import View
from orec_sim.agents.knn import NearestNeighbours
from orec_sim.features.extractor import FeatureExtractor
from orec_sim.protocol.teaching_record import TeachingRecord
from orec_sim.registry.lookup import resolve_features


def test_a_view_is_repeated_if_only_the_rounding_of_its_features_differs():
    points = make_cloud().points
    red = View(points, np.tile(np.uint8([200, 20, 20]), (len(points), 1)))
    views = [red, replace(red, colors=red.colors[:, ::-1]), replace(red, points=1.001 * points)]
    extractor = FeatureExtractor(resolve_features("size+color"))
    taught, recolored, rescaled = extractor.create_observations(views)
    rounded = taught._replace(
        features={
            name: block._replace(values=block.values * np.float32(1.000001))
            for name, block in taught.features.items()
        }
    )
    record = TeachingRecord()
    record.teach(NearestNeighbours(), taught, "mug")
    assert record.has_view(rounded, "mug")
    assert not record.has_view(rounded, "bowl")
    assert not record.has_view(recolored, "mug")
    assert not record.has_view(rescaled, "mug")
