"""Furniture, dropping objects again, and scenes that users derive from `SimulatedScene`."""

from pathlib import Path

import numpy as np
import pytest
import trimesh

from orec_sim import OrecError, SimulatedScene, Simulator, ViewKey, Viewpoint
from orec_sim.scenes.furnished import Bin, Shelf
from orec_sim.scenes.simulated import Tabletop
from orec_sim.scenes.simulation.furniture import TABLE_RADIUS


def test_shelf_has_requested_size_and_carries_objects_on_each_board():
    sim = Simulator("none", table=0, hollow=False)
    shelf = sim.add_furniture("shelf", at=(1, 0), turn=90, size=(0.5, 3, 2), compartments=3)
    np.testing.assert_allclose(shelf.bounds, [[-0.5, -0.25, 0], [2.5, 0.25, 2]], atol=1e-6)
    cans = [sim.drop("food_can", (1, 0, level), upright=True) for level in shelf.levels]
    assert sim.settle()
    assert [can.bounds[0, 2] for can in cans] == pytest.approx(shelf.levels, abs=0.004)


@pytest.mark.parametrize("source", ["bin", "tote.stl"])
def test_bin_is_hollow_and_occludes_but_is_no_object(source):
    sim = Simulator("none", noise=False, hollow=False)
    model = sim.add_furniture("bin").model
    trimesh.Trimesh(1000 * model.vertices, model.faces).export("tote.stl")
    sim.reset()
    tote = sim.add_furniture(source, turn=40, size=0.6)
    apple = sim.drop("apple", at=tote)
    sim.settle()
    assert apple.bounds[0, 2] == pytest.approx(0.006, abs=0.004)
    frame = sim.capture((0, 0.1, 0.8))
    assert list(frame.views) == list(sim.objects) == [apple]
    assert set(np.unique(frame.mask)) == {0, apple.id}
    assert sim.capture((-0.7, 0, 0.1), around=apple).visible_share(apple) == 0
    sim.remove(tote)
    assert sim.capture((-0.7, 0, 0.1), around=apple).visible_share(apple) == 1


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"what": "shelv"}, "Did you mean 'shelf'"),
        ({"what": "missing.obj"}, "No such file"),
        ({"what": "bin", "size": (1, 0, 1)}, "expected positive lengths"),
        ({"what": "bin", "compartments": 2}, "only for a shelf"),
        ({"what": "bin", "scale": 2}, "are for files"),
        ({"what": "bin", "material": "wood"}, "must be a Material"),
    ],
)
def test_invalid_furniture_is_rejected(arguments, message):
    sim = Simulator("none")
    with pytest.raises(OrecError, match=message):
        sim.add_furniture(**arguments)
    assert not sim.furniture


def test_dropped_object_that_slides_off_is_dropped_again_but_placed_one_falls():
    trimesh.creation.box((0.3, 0.3, 0.01)).export("ramp.stl")
    sim = Simulator("none", hollow=False)
    heights = []
    for add_ball in (sim.drop, sim.place):
        sim.reset(0)
        sim.place("ramp.stl", (0.36, 0), (0, 45, 0), fixed=True)
        ball = add_ball("ball", (0.4, 0, 0.25), instance=1)
        sim.settle()
        heights.append(ball.bounds[0, 2])
    assert heights == pytest.approx([0, sim.ground.floor_z], abs=0.01)


class ScatteredScene(SimulatedScene):
    hollow = False

    def arrange_objects(self, sim, request):
        sim.place(request.sample_distractor(), (0, 0.6, 0))
        sim.drop(request.target, (0.5, 0))


def test_scene_moves_objects_from_beside_table_onto_it():
    scene = ScatteredScene(robot="none")
    view = scene.view(ViewKey("mug", 0))
    assert view.instance == "mug_1"
    for scene_object in scene.simulator.objects:
        assert scene_object.bounds[0, 2] == pytest.approx(0, abs=0.004)
        assert np.hypot(*scene_object.position[:2]) < TABLE_RADIUS


class CrateScene(SimulatedScene):
    hollow = False

    def arrange_objects(self, sim, request):
        crate = sim.add_furniture("bin", size=(0.5, 0.5, 0.05))
        sim.place(Path("block.stl").resolve(), (0.15, 0.15), fixed=True)
        sim.drop("mug", (-0.15, -0.15))
        sim.drop(request.target, at=crate)


def test_exported_frames_annotate_only_library_objects_of_one_split():
    trimesh.creation.box((0.05, 0.05, 0.05)).export("block.stl")
    scene = CrateScene(robot="none")
    for number in range(4):
        frame = scene.annotated_frame(ViewKey("apple", number))
        assert {annotation.category for annotation in frame.objects} == {"apple", "mug"}
        for annotation in frame.objects:
            is_test_instance = int(annotation.instance.rpartition("_")[2]) % 5 == 2
            assert is_test_instance == (frame.split == "test")


def test_scene_without_target_is_rejected():
    class EmptyScene(SimulatedScene):
        def arrange_objects(self, sim, request):
            pass

    with pytest.raises(OrecError, match=r"Pass request\.target"):
        EmptyScene(robot="none").view(ViewKey("mug", 0))


@pytest.mark.parametrize("scene_class", [Shelf, Bin])
def test_furnished_views_are_reproducible_and_rest_in_furniture(scene_class):
    keys = [ViewKey("hammer", 0), ViewKey("ball", 1), ViewKey("mug", 2, Viewpoint.LEFT)]
    scene = scene_class(robot="none")
    views = {key: scene.view(key) for key in keys}
    for key in reversed(keys):
        np.testing.assert_array_equal(scene.view(key).points, views[key].points)
        [furniture] = scene.simulator.furniture
        low, high = furniture.bounds
        for scene_object in scene.simulator.objects:
            assert (scene_object.position > low).all()
            assert (scene_object.position[:2] < high[:2]).all()


@pytest.mark.parametrize(
    ("settings", "expected_lengths"),
    [({"robot": "none"}, {0, 1.1, 1.6}), ({"robot": "none", "team_size": 2}, {0})],
)
def test_table_shape_varies_alike_in_image_and_physics(settings, expected_lengths):
    sim = Tabletop(noise=False, **settings).simulator
    lengths = set()
    for seed in range(8):
        sim.reset(seed)
        lengths.add(sim.ground.table_length)
        expected_z = 0 if sim.ground.table_length else sim.ground.floor_z
        frame = sim.capture((0.379, 0.48, 1), look_at=(0.38, 0.48, 0))
        assert 1 - frame.depth[240, 320] == pytest.approx(expected_z, abs=0.002)
        can = sim.place("food_can", (0.38, 0.48, 0.01), instance=1)
        sim.settle()
        assert can.bounds[0, 2] == pytest.approx(expected_z, abs=0.004)
    assert lengths == expected_lengths
