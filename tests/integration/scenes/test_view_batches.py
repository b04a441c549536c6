"""Views that are rendered together equal those that are rendered one by one."""

from dataclasses import replace

import numpy as np
import pytest
from helpers.data import list_view_keys

from orec_sim.contracts import ViewKey
from orec_sim.errors import BadView
from orec_sim.registry.lookup import resolve_component
from orec_sim.scenes.furnished import Shelf
from orec_sim.scenes.simulated import Clutter, Tabletop
from orec_sim.workers.scene_worker import SceneWorker


@pytest.mark.parametrize(
    ("scene_class", "settings", "stride"),
    [
        (Tabletop, {}, 2),
        (Tabletop, {"segmentation": "table", "camera": "d435"}, 17),
        (Clutter, {"others": 8}, 5),
        (Shelf, {}, 13),
    ],
)
def test_batch_equals_single_views(scene_class, settings, stride):
    scene = scene_class(**settings)
    keys = list_view_keys(scene)[::stride]
    for key, view in zip(keys, scene.view_all(keys), strict=True):
        expected = scene.view(key)
        assert (view.name, view.shows) == (expected.name, expected.shows)
        for name in ("points", "colors", "sensor_pose", "object_pose"):
            np.testing.assert_array_equal(getattr(view, name), getattr(expected, name))


class ColorlessSubclass(Tabletop):
    def view(self, key):
        return replace(super().view(key), colors=None)


class ColorlessWrapper:
    def __init__(self):
        self._scene = Tabletop()

    def contents(self):
        return self._scene.contents()

    def view(self, key):
        return replace(self._scene.view(key), colors=None)

    def __getattr__(self, name):
        return getattr(self._scene, name)


class MuglessTabletop(Tabletop):
    def arrange_objects(self, sim, request):
        if request.key.category == "mug":
            raise BadView("no mugs")
        super().arrange_objects(sim, request)


def load_views(scene_class, *categories):
    worker = SceneWorker(resolve_component("scenes", scene_class).prepare_for_study(), seed=0)
    return worker.load_views([ViewKey(category, 0) for category in categories])


@pytest.mark.parametrize("scene_class", [ColorlessSubclass, ColorlessWrapper])
def test_batch_does_not_bypass_replaced_view_method(scene_class):
    assert [view.colors for view in load_views(scene_class, "mug", "apple")] == [None, None]


def test_bad_view_leaves_rest_of_batch_usable():
    apple, mug, bowl = load_views(MuglessTabletop, "apple", "mug", "bowl")
    assert (apple.instance, str(mug), bowl.instance) == ("apple_1", "no mugs", "bowl_1")
