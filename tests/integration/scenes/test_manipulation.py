"""Arms that push, pick and place objects by contact."""

from pathlib import Path

import av
import numpy as np
import pytest
import trimesh

from orec_sim import ActionError, Camera, OrecError, Simulator
from orec_sim.scenes.manipulation import driven_arm
from orec_sim.scenes.manipulation.kinematics import ArmKinematics

TOOL_ABOVE_CENTER = [-0.61, 0.3, 0, -2.05, 0, 2.35, 0.8]  # the Panda's joints


@pytest.fixture(scope="module")
def panda_simulator():
    return Simulator("panda", hollow=False)


@pytest.fixture
def sim(panda_simulator):
    panda_simulator.reset(0)
    return panda_simulator


def place_box(sim, size=(0.04, 0.05, 0.06), at=(0, 0), **options):
    file = Path("box_{}_{}_{}.stl".format(*size)).absolute()
    trimesh.creation.box(size).export(file)
    return sim.place(file, at, **options)


def write_five_joint_arm():
    """Write an arm that has no masses and a placeholder for each effort, and return its path."""
    lengths = (0.1, 0.1, 0.35, 0.35, 0.06, 0.08)
    names = ("base", "turret", "upper_arm", "forearm", "wrist", "tool0")
    links = [
        f'<link name="{name}"><visual><origin xyz="0 0 {length / 2}"/>'
        f'<geometry><box size=".03 .03 {length}"/></geometry></visual></link>'
        for name, length in zip(names, lengths, strict=True)
    ]
    joints = [
        f'<joint name="joint{i}" type="revolute"><parent link="{names[i]}"/>'
        f'<child link="{names[i + 1]}"/><origin xyz="0 0 {lengths[i]}"/><axis xyz="{axis}"/>'
        '<limit lower="-2.8" upper="2.8" effort="1" velocity="2"/></joint>'
        for i, axis in enumerate(("0 0 1", "0 1 0", "0 1 0", "0 1 0", "0 0 1"))
    ]
    file = Path("arm.urdf")
    file.write_text(f'<robot name="arm">{"".join(links + joints)}</robot>')
    return file


def test_kinematics_match_pybullet_and_invert(sim):
    chain = sim.robot.carrier.chain
    kinematics = ArmKinematics(chain, chain.get_link_pose())
    rng = np.random.default_rng(0)
    configurations = 0.8 * rng.uniform(*kinematics.sample_bounds, (8, 7)) - [0, 0, 0, 0.3, 0, 0, 0]
    poses = kinematics.compute_tool_poses(configurations)
    for configuration, pose in zip(configurations, poses, strict=True):
        chain.set_chain_positions(configuration)
        np.testing.assert_allclose(chain.get_link_pose(), pose, atol=1e-5)
    solutions = kinematics.solve(poses, configurations + 0.1, has_free_roll=False, is_local=True)
    actual = kinematics.compute_tool_poses(solutions.configurations)
    np.testing.assert_allclose(actual, poses, atol=5e-3)


def test_panda_does_not_hide_table_from_its_camera(sim):
    camera = Camera(width=64, height=48, fx=52.5)
    assert sim.capture(camera=camera).robot_mask.mean() < 0.01


def test_picked_object_is_carried_and_placed(sim):
    robot = sim.robot
    box = place_box(sim, at=(0.1, -0.1), turn=30)
    bystander = place_box(sim, at=(-0.1, -0.2))
    bystander_pose = bystander.pose
    camera_pose = robot.camera_pose
    robot.pick_object(box)
    sim.remove(place_box(sim, at=(0.3, 0.2)))
    place_box(sim, at=(0.3, 0.2))  # The contact world is built again around the grip.
    sim.step(1)
    assert robot.held_object is box
    assert box.bounds[0, 2] == pytest.approx(0.1, abs=0.01)
    with pytest.raises(ActionError, match="holds box"):
        robot.pick_object(bystander)
    with pytest.raises(ActionError, match="out of reach"):
        robot.place_object((0.36, -0.25))
    robot.aim(elevation=70, distance=0.5)
    assert np.linalg.norm(box.position - robot.camera_pose[:3, 3]) < 0.1
    robot.place_object((0, 0.15))
    assert robot.held_object is None
    np.testing.assert_allclose(box.position, (0, 0.15, 0.03), atol=0.003)
    np.testing.assert_allclose(robot.camera_pose, camera_pose, atol=0.005)
    assert bystander.pose is bystander_pose


def test_fingers_without_friction_hold_nothing(sim, monkeypatch):
    monkeypatch.setattr(driven_arm, "_PAD_FRICTION", 0.01)
    monkeypatch.setattr("orec_sim.scenes.manipulation.picking._MAX_ATTEMPTS", 1)
    box = place_box(sim)
    with pytest.raises(ActionError, match=r"cannot pick box.*no grasp lifted it"):
        sim.robot.pick_object(box)
    assert sim.robot.held_object is None
    assert box.bounds[0, 2] < 0.002


def test_action_is_reproducible_and_unchanged_by_filming(sim):
    outcomes = []
    for is_filmed in (False, True):
        sim.reset(3)
        box = place_box(sim)
        if is_filmed:
            with sim.record_video("pick.mp4", camera=Camera(width=33, height=25, fx=30)):
                sim.robot.pick_object(box)
        else:
            sim.robot.pick_object(box)
        outcomes.append((box.pose.tolist(), sim.joints, sim.random.random()))
    assert outcomes[0] == outcomes[1]
    with av.open("pick.mp4") as container:
        images = [frame.to_ndarray(format="gray") for frame in container.decode(video=0)]
    assert 40 < len(images) < 200
    assert np.abs(images[0].astype(int) - images[-1]).max() > 30
    sim.move_joints({"panda_finger_joint1": 0.04})
    sim.settle()
    assert sim.robot.held_object is None
    assert box.bounds[0, 2] < 0.002


def test_posed_hand_does_not_pass_through_objects(sim):
    bottle = place_box(sim, size=(0.06, 0.06, 0.25), at=(0.03, -0.02))
    with pytest.raises(OrecError, match="would be inside box"):
        sim.move_camera((0.03, -0.02, 0.2), look_at=(0.1, 0, 0))
    sim.move_joints([-1.2, *TOOL_ABOVE_CENTER[1:]])
    sim.move_joints(TOOL_ABOVE_CENTER)
    sim.settle()
    assert bottle.position[1] > 0.02
    sim.remove(bottle)
    with pytest.raises(ActionError, match="blocked by the table"):
        sim.robot.drive_joints({"panda_joint2": 1.2})


def test_aiming_hand_retreats_from_objects(sim):
    box = place_box(sim, size=(0.1, 0.1, 0.3))
    sim.aim((0, 0, 0.1), elevation=70, distance=0.1)
    initial_position = box.position.copy()
    sim.settle()
    assert np.linalg.norm(sim.capture().camera_pose[:3, 3] - (0, 0, 0.1)) > 0.15
    np.testing.assert_allclose(box.position, initial_position, atol=0.002)


def test_push_stops_at_furniture(sim):
    sim.add_furniture("bin", (0, 0.2), size=(0.3, 0.2, 0.05))
    box = place_box(sim, size=(0.1, 0.12, 0.04))
    with pytest.raises(ActionError, match="from its goal"):
        sim.robot.push_object(box, (0, 1), 0.1)
    assert box.bounds[1, 1] == pytest.approx(0.115, abs=0.015)


@pytest.mark.parametrize("robot", ["arm", "urdf"])
def test_arm_without_gripper_pushes_from_default_base(robot):
    sim = Simulator(write_five_joint_arm() if robot == "urdf" else robot, hollow=False)
    box = place_box(sim, size=(0.08, 0.08, 0.05))
    camera_pose = sim.camera_pose
    sim.robot.push_object(box, direction=(0, 2), distance=0.08)
    np.testing.assert_allclose(box.position, (0, 0.08, 0.025), atol=0.015)
    np.testing.assert_allclose(sim.camera_pose, camera_pose, atol=0.01)
    with pytest.raises(ActionError, match="no gripper"):
        sim.robot.pick_object(box)


def test_impossible_actions_name_their_cause(sim):
    robot = sim.robot
    with pytest.raises(ActionError, match="holds none"):
        robot.place_object((0, 0))
    with pytest.raises(ActionError, match="it is fixed"):
        robot.pick_object(place_box(sim, at=(0, 0.3), fixed=True))
    with pytest.raises(OrecError, match=r"one of sim\.objects, not 'mug'"):
        robot.pick_object("mug")
    box = place_box(sim, at=(0.34, -0.24))
    with pytest.raises(OrecError, match="horizontal and not zero"):
        robot.push_object(box, (0, 0))
    with pytest.raises(ActionError, match="out of reach"):
        robot.pick_object(box)
    tripod_sim = Simulator("none")
    with pytest.raises(ActionError, match="not an arm"):
        tripod_sim.robot.pick_object(place_box(tripod_sim))
