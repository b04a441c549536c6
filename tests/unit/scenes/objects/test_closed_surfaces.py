"""The outer sides of closed surfaces, and that culling the inner sides changes no image."""

import numpy as np
import pytest
import trimesh
from helpers.data import make_model

from orec_sim import Simulator
from orec_sim.scenes.objects.modelling import create_box_surface


def create_sphere(x=0.0, is_inverted=False):
    mesh = trimesh.creation.icosphere(2, 0.05).apply_translation((x, 0, 0))
    faces = mesh.faces[:, ::-1] if is_inverted else mesh.faces
    return trimesh.Trimesh(mesh.vertices, faces, process=False)


def test_each_component_has_its_own_winding_order():
    mesh = trimesh.util.concatenate([create_sphere(), create_sphere(0.2, is_inverted=True)])
    np.testing.assert_array_equal(make_model(mesh).outer_sides, np.repeat([1, -1], 320))


def test_seams_between_separate_vertices_are_closed():
    mesh = create_sphere()
    mesh.unmerge_vertices()
    assert (make_model(mesh).outer_sides == 1).all()


@pytest.mark.parametrize("defect", ["hole", "flipped face", "two-sided sheet"])
def test_both_sides_are_visible_unless_surface_is_closed_and_consistent(defect):
    sphere = create_sphere()
    faces = {
        "hole": sphere.faces[1:],
        "flipped face": np.vstack([sphere.faces[:1, ::-1], sphere.faces[1:]]),
        "two-sided sheet": np.vstack([sphere.faces[:40], sphere.faces[:40, ::-1]]),
    }[defect]
    assert not make_model(trimesh.Trimesh(sphere.vertices, faces, process=False)).outer_sides.any()


def test_box_is_wound_outwards():
    mesh = trimesh.Trimesh(*create_box_surface(np.array([[1.0, 2, 3]]))[:2])
    assert mesh.is_winding_consistent
    assert mesh.volume == pytest.approx(6)


def test_culling_changes_no_depth_in_catalogue():
    sim = Simulator("none", noise=False)
    for seed, category in enumerate(sim.categories):
        sim.reset(seed)
        target = sim.place(category, turn=sim.random.uniform(0, 360, 3))
        sim.aim(target)
        culled = sim.capture(around=target).depth
        vars(target.model)["outer_sides"] = 0 * target.model.outer_sides
        np.testing.assert_allclose(culled, sim.capture(around=target).depth, atol=5e-4)


def test_camera_inside_closed_surface_sees_its_inner_side():
    sim = Simulator("none", noise=False, table=0)
    room = sim.place(make_model(trimesh.creation.box((2, 2, 2))), (0, 0, 0.1))
    frame = sim.capture((0, 0, 1.1), look_at=(1, 0, 1.1))
    assert (frame.mask == room.id).all()
    np.testing.assert_allclose(frame.depth, 1, atol=1e-3)
