"""Joint limits as the URDF specification defines them, and the size limits of URDF and xacro."""

from pathlib import Path

import numpy as np
import pybullet_data
import pytest

from orec_sim import OrecError, Simulator
from orec_sim.scenes.objects.formats.meshes import MeshLoader

BOX = '<visual><geometry><box size=".01 .01 .01"/></geometry></visual>'


def format_joint(name, parent, child, joint_type="fixed", extra=""):
    ends = f'<parent link="{parent}"/><child link="{child}"/>'
    return f'<joint name="{name}" type="{joint_type}">{ends}{extra}</joint>'


def write_robot(body, name="robot.urdf"):
    """Write a URDF file that has a single line, and return its path."""
    namespace = 'xmlns:xacro="http://wiki.ros.org/xacro"'
    file = Path(name)
    file.write_text(f'<robot name="r" {namespace}>{body}</robot>')
    return file


def write_chain(joint_count, step=0.005):
    names = [*(f"link_with_a_long_name_{i}" for i in range(joint_count)), "optical"]
    origin = f'<origin xyz="0 0 {step}"/>'
    body = "".join(f'<link name="{name}">{BOX}</link>' for name in names)
    body += "".join(format_joint(i, *names[i : i + 2], extra=origin) for i in range(joint_count))
    return write_robot(body)


def write_head(joint_type, limits):
    extra = f'<origin xyz="0 0 1" rpy="0 0 .3"/><axis xyz="0 0 1"/><limit {limits} effort="1"/>'
    links = '<link name="base"/><link name="optical"/>'
    return write_robot(links + format_joint("pan", "base", "optical", joint_type, extra))


def get_head_pose(simulator):
    poses = simulator.robot.carrier.get_link_poses()
    return np.linalg.inv(poses["base"]) @ poses["optical"]


@pytest.mark.parametrize(
    ("joint_type", "limits", "position", "yaw", "height"),
    [
        ("revolute", 'lower=".5" upper=".5"', 0.5, 0.8, 1),
        ("revolute", 'lower="0" upper="0"', 0, 0.3, 1),
        ("revolute", "", 0, 0.3, 1),
        ("prismatic", 'lower=".2" upper=".2"', 0.2, 0.3, 1.2),
    ],
)
def test_joint_with_equal_limits_is_locked(joint_type, limits, position, yaw, height):
    simulator = Simulator(write_head(joint_type, limits))
    simulator.aim(azimuth=50)
    simulator.move_joints([position])
    assert simulator.joints == {"pan": position}
    pose = get_head_pose(simulator)
    assert (np.arctan2(pose[1, 0], pose[0, 0]), pose[2, 3]) == pytest.approx(
        (yaw, height), abs=1e-5
    )
    with pytest.raises(OrecError, match=f"pan is locked at {position}"):
        simulator.move_joints({"pan": 1})


@pytest.mark.parametrize("limits", ['lower="-1" upper="1"', 'lower="0" upper="0"', ""])
def test_continuous_joint_ignores_limits(limits):
    simulator = Simulator(write_head("continuous", limits))
    simulator.move_joints({"pan": 9})
    assert get_head_pose(simulator)[0, 0] == pytest.approx(np.cos(9.3), abs=1e-5)


def test_arm_reaches_target_with_locked_joint():
    source = Path(pybullet_data.getDataPath(), "kuka_iiwa")
    Path("meshes").symlink_to(source / "meshes")
    head, tail = (source / "model.urdf").read_text().split('<joint name="lbr_iiwa_joint_3"')
    tail = tail.replace('lower="-2.96705972839" upper="2.96705972839"', 'lower=".4" upper=".4"', 1)
    Path("arm.urdf").write_text(f'{head}<joint name="lbr_iiwa_joint_3"{tail}')
    simulator = Simulator("arm.urdf", camera_link="lbr_iiwa_link_7")
    simulator.move_camera((-0.6, 0.1, 0.5))
    assert list(simulator.joints.values())[2] == 0.4
    reference = Simulator("arm", base=simulator.robot.carrier.chain.base[0])
    reference.move_joints(simulator.joints)
    np.testing.assert_allclose(reference.camera_pose[:3, 3], (-0.6, 0.1, 0.5), atol=2e-3)


def test_robot_is_limited_to_127_joints():
    file = write_chain(127)
    assert file.stat().st_size > 3 * 8192
    assert len(Simulator(file).robot.carrier.get_link_poses()) == 128
    with pytest.raises(OrecError, match="has 128 joints, but PyBullet's limit is 127"):
        Simulator(write_chain(128))


def test_joint_limit_does_not_apply_to_objects():
    model = MeshLoader().load(write_chain(300, step=0.001))
    assert np.ptp(model.vertices[:, 2]) == pytest.approx(0.31, abs=1e-5)


@pytest.mark.parametrize(
    ("joints", "cause"),
    [
        ([("a", "b")], "has 2 root links, such as 'a' and 'optical'"),
        ([("a", "b"), ("b", "typo"), ("b", "optical")], "link 'typo', which is not defined"),
        ([("a", "b"), ("optical", "b")], "'b' is the child of the joints '0' and '1'"),
        ([("b", "optical"), ("optical", "b")], "form a loop"),
        ([("a", "b"), ("b", "optical", "revolute")], "revolute joint '1' has no <limit>"),
    ],
)
def test_invalid_kinematic_tree_error_names_cause(joints, cause):
    links = '<link name="a"/><link name="b"/><link name="optical"/>'
    file = write_robot(links + "".join(format_joint(i, *ends) for i, ends in enumerate(joints)))
    with pytest.raises(OrecError, match=cause):
        Simulator(file)


def test_undeclared_xml_prefix_is_accepted():
    file = write_head("revolute", 'lower="-1" upper="1" drake:acceleration="5"')
    assert list(Simulator(file).joints) == ["pan"]


@pytest.mark.parametrize("name", ["duck_vhacd.urdf", "jenga/jenga.urdf"])
def test_pybullet_objects_load_despite_invalid_xml_version(name):
    assert len(MeshLoader().load(Path(pybullet_data.getDataPath(), name)).faces) >= 12


def test_robot_loads_when_only_pybullet_parses_joint_origins():
    simulator = Simulator("husky/husky.urdf", camera_link="top_plate_link")
    assert "front_left_wheel" in simulator.joints


def format_countdown(body, count, argument=""):
    condition = f'<xacro:if value="${{n > 0}}">{body}</xacro:if>'
    macro = f'<xacro:macro name="grow" params="n text:=ab">{condition}</xacro:macro>'
    return f'{macro}<xacro:grow n="{count}" {argument}/>'


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (format_countdown('<xacro:grow n="1"/>', 1), "nest .*deep.*macro 'grow'"),
        (format_countdown('<xacro:grow n="1"/>' * 2, 1), "nest .*deep.*macro 'grow'"),
        ('<xacro:include filename="robot.urdf"/>', r"nest .*deep.*robot\.urdf"),
        (format_countdown('<xacro:grow n="${n-1}"/>' * 10, 30), "50,000 elements.*macro 'grow'"),
        (format_countdown('<xacro:grow n="${n-1}" text="${text}${text}"/>', 60), "value grows"),
        (
            '<xacro:property name="b"><xacro:insert_block name="b"/></xacro:property>'
            '<xacro:insert_block name="b"/>',
            "nest too deeply",
        ),
    ],
    ids=["recursive", "twice", "include", "exponential", "string", "block"],
)
def test_unbounded_xacro_expansion_is_rejected_with_cause(body, cause):
    with pytest.raises(OrecError, match=rf"robot\.urdf: xacro cannot expand it: .*{cause}"):
        Simulator(write_robot(body))


def test_bounded_recursion_works_for_objects_and_robots():
    origin = '<origin xyz="0 0 .002"/>'
    segment = f'<link name="l${{n-1}}">{BOX}</link>'
    segment += format_joint("j${n}", "l${n}", "l${n-1}", extra=origin) + '<xacro:grow n="${n-1}"/>'
    file = write_robot(f'<link name="l100">{BOX}</link>' + format_countdown(segment, 100))
    assert np.ptp(MeshLoader().load(file).vertices[:, 2]) == pytest.approx(0.21, abs=1e-5)
    assert len(Simulator(file, camera_link="l0").robot.carrier.get_link_poses()) == 101
