"""Shadows, shading, exposure, materials and rooms, against geometry and optics."""

import numpy as np
import pytest
import trimesh
from helpers.data import make_model
from PIL import Image

from orec_sim import Camera, DirectionalLight, Material, OrecError, PointLight, Simulator
from orec_sim.clouds.geometry.transforms import invert_pose, transform_points
from orec_sim.scenes.objects.materials import apply_material

CAMERA = Camera(width=320, height=240, fx=285)
MATTE_GREY = Material(color=(150, 150, 150), roughness=1)


def create_simulator(lights, ambient=0.0, **options):
    simulator = Simulator("none", CAMERA, noise=False, **options)
    simulator.set_room(table=MATTE_GREY)
    simulator.set_lights(lights, ambient, exposure=1)
    simulator.move_camera((-0.01, 0, 1))
    return simulator


def create_sphere(material=MATTE_GREY):
    return apply_material(make_model(trimesh.creation.icosphere(2, 0.05)), material)


def get_color_at(frame, point):
    camera_point = transform_points(invert_pose(frame.camera_pose), np.array([point], float))
    column, row = np.rint(frame.camera.project(camera_point)[0]).astype(int)
    return frame.color[row, column].astype(int)


@pytest.mark.parametrize(
    ("light", "shadow_x"),
    [
        (DirectionalLight(direction=(1, 0, -1)), 0.15),
        (PointLight(position=(-0.2, 0, 0.45), intensity=0.4), 0.1),
        (PointLight(position=(-0.2, 0, 0.3), intensity=0.4), 0.2),
    ],
)
def test_shadow_lies_on_the_line_from_the_light_through_the_caster(light, shadow_x):
    simulator = create_simulator([light])
    unshadowed = simulator.capture()
    simulator.place(create_sphere(), (0, 0, 0.1), fixed=True)
    frame = simulator.capture()
    assert get_color_at(frame, (shadow_x, 0, 0)).max() == 0
    for point in ((-shadow_x, 0, 0), (shadow_x, 0.15, 0)):
        assert get_color_at(frame, point).min() > 50
        np.testing.assert_array_equal(get_color_at(frame, point), get_color_at(unshadowed, point))


def test_faceted_sphere_follows_lamberts_law():
    simulator = create_simulator([DirectionalLight(direction=(0, 0, -1))])
    sphere = simulator.place(create_sphere())
    simulator.move_camera((-0.01, 0, 0.5))
    view = simulator.capture().view(sphere)
    normals = view.points - [0, 0, 0.05]
    cosines = normals[:, 2] / np.linalg.norm(normals, axis=1)
    errors = (view.colors[:, 0] - 150 * np.sqrt(cosines.clip(0)))[cosines > 0.4]
    assert np.abs(errors).max() < 8
    assert errors.std() < 1.5


def test_lights_add_and_point_lights_follow_the_inverse_square_law():
    def measure_linear_color(lights):
        return get_color_at(create_simulator(lights).capture(), (0, 0, 0)) ** 2

    red = PointLight(position=(0, 0, 2), color=(255, 0, 0), intensity=4)
    green = PointLight(position=(0, 0, 4), color=(0, 255, 0), intensity=4)
    blue = DirectionalLight(color=(0, 0, 255))
    total = measure_linear_color([red, green, blue])
    assert total / total[0] == pytest.approx([1, 0.25, 1], rel=0.03)
    assert not measure_linear_color([]).any()


def test_highlight_lies_at_the_mirror_angle():
    simulator = create_simulator([PointLight(position=(0.4, 0, 1))])
    simulator.set_room(table=Material(color=(60, 60, 60), roughness=0.4))
    cloud = simulator.capture().cloud
    is_brightest = cloud.colors[:, 0] == cloud.colors[:, 0].max()
    assert cloud.points[is_brightest].mean(axis=0) == pytest.approx([0.195, 0, 0], abs=0.02)


def test_auto_exposure_keeps_varied_rooms_legible():
    simulator = Simulator("none", CAMERA.resized(80, 60), noise=False)
    means = []
    for seed in range(12):
        simulator.reset(seed)
        color = simulator.capture().color
        assert (color > 250).mean() < 0.02
        means.append(color.mean())
    assert 50 < min(means) < max(means) < 190
    assert np.std(means) > 10
    simulator.set_lights([DirectionalLight(intensity=20)], ambient=10)
    assert simulator.capture().color.mean() == pytest.approx(means[-1], rel=0.35)


def test_auto_exposure_adapts_to_the_shade_of_a_shelf():
    simulator = Simulator("none", CAMERA, table=0, noise=False)
    simulator.add_furniture("shelf", material=MATTE_GREY)
    simulator.set_lights([DirectionalLight()], ambient=0.4)
    assert simulator.capture((-0.4, 0, 0.65), (0, 0, 0.6)).color.mean() == pytest.approx(100, abs=3)


@pytest.mark.parametrize("camera", ["kinect", "d435"])
def test_view_of_a_crop_has_the_colours_of_its_whole_image(camera):
    simulator = Simulator("none", camera)
    for seed, category in enumerate(("mug", "wine_glass", "hammer", "teapot")):
        simulator.reset(seed)
        target = simulator.place(category)
        frame = simulator.capture(around=target)
        partially_shaded = frame.view(target).colors
        assert frame.color.any()
        np.testing.assert_array_equal(frame.view(target).colors, partially_shaded)


def test_texture_file_lies_upright_on_the_table_at_its_size(tmp_path):
    quadrants = np.array([[[200, 0, 0], [0, 200, 0]], [[0, 0, 200], [0, 0, 0]]], np.uint8)
    Image.fromarray(quadrants.repeat(16, axis=0).repeat(16, axis=1)).save(tmp_path / "cloth.png")
    simulator = create_simulator([], ambient=1)
    simulator.set_room(table=Material(texture=tmp_path / "cloth.png", texture_size=0.4))
    frame = simulator.capture()
    points = (-0.1, 0.1, 0), (0.1, 0.1, 0), (-0.1, -0.1, 0), (0.3, 0.1, 0)
    assert [get_color_at(frame, point).argmax() for point in points] == [0, 1, 2, 0]


def test_glass_shows_what_is_behind_it():
    simulator = create_simulator([], ambient=1)
    simulator.set_room(table=Material(color=(200, 0, 0), roughness=1))
    simulator.place(create_sphere(Material(color=(230, 230, 230), transparency=0.8)))
    red, green, _ = get_color_at(simulator.capture(), (0, 0, 0.1))
    assert red > 180
    assert green < 110


def test_walls_hide_nothing_from_a_distant_camera():
    simulator = Simulator("none", Camera(width=80, height=60, fx=900), noise=False)
    simulator.place("cereal_box")
    for eye in ((7, 0, 1), (0, 7, 1), (-7, 0, 1), (0, -7, 1)):
        assert simulator.capture(eye).visible_share(1) == 1


@pytest.mark.parametrize(
    ("create", "message"),
    [
        (lambda: DirectionalLight(direction=(0, 0, 0)), "direction must not"),
        (lambda: PointLight(position=(0, 1)), "position must be three numbers"),
        (lambda: PointLight(intensity=float("nan")), "intensity must be"),
        (lambda: Material(color=(0, 0, 300)), "color must be"),
        (lambda: Material(color=(0.8, 0.1, 0.1)), "from 0 to 255"),
        (lambda: Material(color=(1, 0, 0)), "from 0 to 255"),
        (lambda: Material(roughness=2), "roughness must be"),
        (lambda: Material(texture="wod"), "wood"),
        (lambda: Material(texture="missing.png"), "missing.png"),
        (lambda: Material(texture=__file__), "cannot read a texture"),
        (lambda: create_simulator([PointLight()] * 17), "16 lights at most"),
        (lambda: create_simulator("sun"), "lights must be"),
    ],
)
def test_invalid_light_or_material_is_refused(create, message):
    with pytest.raises(OrecError, match=message):
        create()
