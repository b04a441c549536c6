"""The public simulator: frames, physics, robots and argument validation."""

import itertools

import numpy as np
import pytest
import trimesh
from helpers.data import make_model
from helpers.environment import CASES

import orec_sim
from orec_sim import Camera, OrecError, Simulator
from orec_sim.clouds.geometry.transforms import invert_pose, look_at, transform_points
from orec_sim.scenes.objects import convex_pieces

CUBE = make_model(trimesh.creation.box([0.06] * 3))


def capture_cluttered_frame(simulator):
    for category, y in zip(("mug", "banana", "hammer", "apple"), (0, 0.03, 0.2, -0.2), strict=True):
        simulator.drop(category, (0, y))
    simulator.settle()
    return simulator.capture()


def test_frame_images_views_and_poses_are_consistent():
    frame = capture_cluttered_frame(Simulator(camera=Camera(smoothing=0)))
    assert frame.color.shape == (480, 640, 3)
    assert frame.depth.shape == frame.infrared.shape == frame.mask.shape == (480, 640)
    assert set(np.unique(frame.mask)) == {0, *frame.poses} == {0, 1, 2, 3, 4}
    assert 0 <= frame.infrared.min() < frame.infrared.max() <= 1
    assert len(frame.cloud.points) == np.count_nonzero(frame.depth)
    for scene_object, view in frame.views.items():
        x, y, z = transform_points(invert_pose(frame.camera_pose), view.points).T
        rows = np.rint(y / z * frame.camera.fy + frame.camera.cy).astype(int)
        columns = np.rint(x / z * frame.camera.fx + frame.camera.cx).astype(int)
        assert (frame.mask[rows, columns] == scene_object.id).all()
        np.testing.assert_allclose(frame.depth[rows, columns], z, atol=1e-5)
        np.testing.assert_array_equal(frame.color[rows, columns], view.colors)
        left, top, right, bottom = frame.box(scene_object)
        assert left <= columns.min() < columns.max() < right
        assert top <= rows.min() < rows.max() < bottom
        local_points = transform_points(invert_pose(frame.poses[scene_object.id]), view.points)
        assert (local_points > scene_object.model.box_corners[0] - 0.008).all()
        assert (local_points < scene_object.model.box_corners[-1] + 0.008).all()
        assert frame.silhouette(scene_object)[frame.mask == scene_object.id].all()


def test_reset_with_seed_reproduces_frame_and_frames_are_snapshots():
    simulator = Simulator()
    first = capture_cluttered_frame(simulator)
    pose = first.poses[1].copy()
    simulator.objects[0].pose = np.eye(4)
    simulator.move_joints([0.3])
    capture_cluttered_frame(simulator)
    simulator.reset(0)
    repeated = capture_cluttered_frame(simulator)
    np.testing.assert_array_equal(first.poses[1], pose)
    for image in ("color", "depth", "infrared", "mask"):
        np.testing.assert_array_equal(getattr(repeated, image), getattr(first, image))
    assert (capture_cluttered_frame(Simulator(seed=1)).mask != first.mask).any()


def test_objects_fall_under_gravity_and_resting_objects_stay_still():
    simulator = Simulator("none")
    falling = simulator.place(CUBE, (0, 0, 1))
    resting = simulator.place(CUBE, (0.2, 0.1), turn=30)
    floating = simulator.place(CUBE, (-0.2, 0, 0.3), fixed=True)
    off_table = simulator.drop(CUBE, (0.6, 0))
    np.testing.assert_allclose(resting.position, [0.2, 0.1, 0.03], atol=1e-6)
    for _ in range(3):
        simulator.step(0.1)
        simulator.remove(simulator.place(CUBE, (0, 0.3)))  # which must not stop the fall
    assert 1 - falling.bounds[0, 2] == pytest.approx(9.81 * 0.3**2 / 2, rel=0.1)
    assert simulator.settle(5)
    np.testing.assert_allclose(resting.position, [0.2, 0.1, 0.03], atol=1e-3)
    heights = [scene_object.bounds[0, 2] for scene_object in (falling, floating, off_table)]
    assert heights == pytest.approx([0, 0.3, simulator.ground.floor_z], abs=1e-3)
    off_table.pose = resting.pose + np.outer([0, 0, 0.1, 0], [0, 0, 0, 1])
    simulator.settle()
    assert off_table.bounds[0, 2] == pytest.approx(0.06, abs=0.004)


@pytest.mark.parametrize(("category", "size"), [("bowl", 0.06), ("mug", 0.03)])
def test_ball_rests_inside_hollow_container_and_on_solid_one(tmp_path, category, size):
    trimesh.creation.icosphere().export("ball.stl")
    for hollow, instance in itertools.product((True, False), (1, 2)):
        simulator = Simulator("none", hollow=hollow)
        container = simulator.place(category, np.eye(4), instance=instance)
        ball = simulator.drop("ball.stl", size=size)
        simulator.settle()
        lowest = ball.bounds[0, 2]
        rim = container.bounds[1, 2]
        if hollow:
            assert 0.001 < lowest < 0.016
        else:
            assert lowest > rim - 0.01
        assert np.abs(container.pose[:3, 3]).max() < 0.005


def test_lemon_rests_in_scanned_bowl_and_convex_decomposition_is_cached(external_data, monkeypatch):
    def drop_lemon_into_bowl():
        simulator = Simulator("none")
        bowl = simulator.place(external_data / "ycb/bowl.urdf")
        lemon = simulator.drop("lemon", bowl)
        simulator.settle()
        assert simulator.capture().view(bowl).mesh.endswith("bowl.urdf")
        return lemon.bounds, bowl.bounds

    lemon, bowl = drop_lemon_into_bowl()
    assert 0 < lemon[0, 2] < 0.02 < bowl[1, 2]
    convex_pieces._open_cache.cache_clear()
    monkeypatch.setattr(convex_pieces, "_run_vhacd", None)
    np.testing.assert_array_equal(drop_lemon_into_bowl()[0], lemon)


@pytest.mark.parametrize("robot", ["arm", "panda", "none"])
def test_move_camera_reaches_exact_pose_or_leaves_state_unchanged(robot):
    simulator = Simulator(robot)
    rng = np.random.default_rng(0)
    for _ in range(8):
        eye = rng.uniform([-0.7, -0.3, 0.3], [-0.55, 0.3, 0.6])
        target = rng.normal(0, 0.05, 3)
        simulator.move_camera(eye, target)
        np.testing.assert_allclose(simulator.capture().camera_pose, look_at(eye, target), atol=2e-3)
    joints = simulator.joints
    pose = simulator.camera_pose
    with pytest.raises(OrecError, match="cannot"):
        simulator.move_camera((2, 0, -3))
    assert simulator.joints == joints
    np.testing.assert_array_equal(simulator.camera_pose, pose)


def test_mobile_robot_reaches_poses_only_at_its_camera_height():
    simulator = Simulator("mobile")
    simulator.aim(azimuth=120)
    target_pose = simulator.camera_pose
    simulator.reset()
    simulator.move_camera(target_pose)
    np.testing.assert_allclose(simulator.camera_pose, target_pose, atol=2e-3)
    with pytest.raises(OrecError, match=r"no nearer than 0\.[23]"):
        simulator.move_camera(target_pose + np.outer([0, 0, 0.3, 0], [0, 0, 0, 1]))


def test_panda_forward_kinematics_match_denavit_hartenberg_parameters():
    simulator = Simulator("panda", base=(-1, 0, 0))
    simulator.move_joints([0, 0, 0, -np.pi / 2, 0, np.pi / 2, 0])
    simulator.move_joints({"Panda_Finger_Joint1": 0.03})
    links = simulator.capture().link_poses
    # From Franka's Denavit–Hartenberg table.
    expected = [-1 + 0.0825 + 0.384 + 0.088, 0, 0.333 + 0.316 + 0.0825 - 0.107]
    np.testing.assert_allclose(links["panda_link8"][:3, 3], expected, atol=1e-4)
    fingers = links["panda_leftfinger"] - links["panda_rightfinger"]
    assert np.linalg.norm(fingers[:3, 3]) == pytest.approx(0.06, abs=1e-4)


def test_arm_occludes_object_equally_in_both_renderers():
    frames = []
    for renderer in ("rays", "pybullet"):
        simulator = Simulator("panda", base=(-0.55, 0, 0), noise=False, renderer=renderer)
        teapot = simulator.place("teapot")
        simulator.move_joints([0, 0.3, 0, -1.7, 0, 2, 0.8])
        frame = simulator.capture((0.1, 0, 1.2), teapot)
        frames.append(frame)
        assert frame.visible_share(teapot) < 0.5
        assert (frame.depth[frame.robot_mask & frame.silhouette(teapot)] < 1).all()
    assert (frames[0].robot_mask != frames[1].robot_mask).sum() < 0.02 * frame.robot_mask.sum()


def test_robot_links_occlude_robot_camera(tmp_path):
    paddle = (
        '<link name="paddle"><visual><geometry><box size=".02 .5 .5"/></geometry></visual></link>'
        '<joint name="lift" type="prismatic"><parent link="cam"/><child link="paddle"/>'
        '<origin xyz=".4 0 0"/><axis xyz="0 0 1"/><limit lower="0" upper="1"/></joint></robot>'
    )
    robot = (CASES / "robots/fixed_50deg_body.urdf").read_text().replace("</robot>", paddle)
    (tmp_path / "robot.urdf").write_text(robot)
    simulator = Simulator("robot.urdf", camera_link="cam")
    mug = simulator.place("mug")
    assert not simulator.capture().views
    simulator.move_joints({"lift": 0.8})
    assert list(simulator.capture().views) == [mug]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda simulator: simulator.place("mugg"), "Did you mean 'mug'"),
        (lambda simulator: simulator.place("mug", instance=0), "instances 1 to 10"),
        (lambda simulator: simulator.place("mug", size=0.1), "for files"),
        (lambda simulator: simulator.place("missing.obj"), "missing.obj: No such file"),
        (lambda simulator: simulator.place("notes.txt"), "one of .urdf"),
        (lambda simulator: simulator.place("mug", (0, np.nan)), r"at is \(x, y\)"),
        (lambda simulator: simulator.place("mug", np.diag([2, 2, 2, 1])), "a rotation and a shift"),
        (
            lambda simulator: simulator.place("mug", np.diag([1, 1, -1, 1])),
            "a rotation and a shift",
        ),
        (lambda simulator: simulator.drop("mug", height=-1), "height must be"),
        (lambda simulator: simulator.step(1e9), "seconds must be"),
        (lambda simulator: simulator.move_joints([0] * 8), "up to 7 angles"),
        (lambda simulator: simulator.move_joints([9]), "goes from -2.967 to 2.967"),
        (lambda simulator: simulator.move_joints({"elbow": 0}), "unknown joint"),
        (lambda simulator: simulator.move_camera((0, 0, 0)), "where it stands"),
        (lambda simulator: simulator.capture().view(3), "not in this frame"),
        (lambda simulator: [simulator.place(CUBE) for _ in range(501)], "500 objects"),
        (lambda _: Simulator("none").move_joints([0]), "no joints"),
        (lambda _: Simulator("none", base=(0, 0, 0)), "has no base"),
    ],
)
def test_invalid_arguments_raise_descriptive_errors(call, message):
    with pytest.raises(OrecError, match=message):
        call(Simulator())


def test_custom_camera_frame_cloud_is_accepted_by_describe(tmp_path):
    (tmp_path / "camera.yaml").write_text("width: 320\nheight: 200\nfx: 300")
    simulator = Simulator(camera="camera.yaml", noise=False)
    mug = simulator.place("mug")
    frame = simulator.capture()
    assert frame.camera == Camera(width=320, height=200, fx=300)
    from_frame = orec_sim.describe(frame.cloud, "size")
    from_view = orec_sim.describe(frame.view(mug), "size")
    np.testing.assert_allclose(from_frame, from_view, atol=0.015)  # the table hides the base


def test_list_command_shows_catalogue_categories(cli):
    output = cli("list").stdout
    assert all(category in output for category in Simulator("none").categories)
