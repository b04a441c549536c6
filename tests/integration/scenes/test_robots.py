"""Users' robots aim their cameras at the object, for any frame convention of their URDFs."""

import re
import shutil
from pathlib import Path

import numpy as np
import pybullet_data
import pytest
import trimesh
from helpers.environment import CASES

from orec_sim import OrecError, Simulator
from orec_sim.clouds.geometry.transforms import invert_pose, transform_points
from orec_sim.contracts import ViewKey
from orec_sim.scenes.simulated import Tabletop

ROBOTS = CASES / "robots"


def check_camera_poses(urdf, link):
    """Assert that the camera is upright and aimed at the object in four views. Return its poses."""
    scene = Tabletop(robot=str(urdf), camera_link=link, noise=False)
    views = [scene.view(ViewKey("mug", index)) for index in range(4)]
    for view in views:
        x, y, z = transform_points(invert_pose(view.sensor_pose), view.points).mean(axis=0)
        assert 0 < np.hypot(x, y) / z < 0.3
        right, down, _ = view.sensor_pose[2, :3]
        assert abs(right) < 0.1
        assert down < 0.01
    return np.array([view.sensor_pose for view in views])


@pytest.mark.parametrize("degrees", [0, 30, 50, 75, 90])
def test_fixed_camera_supports_any_pitch_in_body_and_optical_frames(tmp_path, degrees):
    text = (ROBOTS / "fixed_50deg_body.urdf").read_text()
    text = text.replace("0.8726646259971648", str(np.radians(degrees)))
    (tmp_path / "both.urdf").write_text(text)
    (tmp_path / "body.urdf").write_text(re.sub(r'<link name="opt".*|<joint name="o".*', "", text))
    optical = check_camera_poses("both.urdf", "opt")
    np.testing.assert_allclose(optical[:, 2, 2], -np.sin(np.radians(degrees)), atol=1e-4)
    for urdf in ("both.urdf", "body.urdf"):
        np.testing.assert_allclose(check_camera_poses(urdf, "cam"), optical, atol=1e-4)


def test_head_tilt_is_independent_of_inertial_frame():
    plain = check_camera_poses(ROBOTS / "tilt_plain.urdf", "opt")
    rotated = check_camera_poses(ROBOTS / "tilt_inertial_turned.urdf", "opt")
    np.testing.assert_allclose(rotated, plain, atol=1e-4)
    assert np.ptp(plain[:, 2, 2]) > 0.05


def test_arm_aims_body_frame_with_rotated_inertial_frame(tmp_path):
    shutil.copytree(Path(pybullet_data.getDataPath(), "kuka_iiwa"), tmp_path / "kuka")
    mass = '<mass value=".1"/><inertia ixx="1" iyy="1" izz="1" ixy="0" ixz="0" iyz="0"/>'
    camera = (
        f'<link name="cam"><inertial><origin xyz=".02 0 0" rpy=".5 1 0"/>{mass}</inertial></link>'
        '<link name="lens"/><joint name="c" type="fixed"><parent link="lbr_iiwa_link_7"/>'
        '<child link="cam"/><origin xyz="0 0 .05" rpy="0 -1.5708 0"/></joint>'
        '<joint name="l" type="fixed"><parent link="cam"/><child link="lens"/>'
        '<origin rpy="-1.5708 0 -1.5708"/></joint></robot>'
    )
    urdf = tmp_path / "kuka/model.urdf"
    urdf.write_text(urdf.read_text().replace("</robot>", camera))
    np.testing.assert_allclose(
        check_camera_poses(urdf, "cam"), check_camera_poses(urdf, "lens"), atol=0.05
    )


def write_vendor_package(root):
    """Write a UR5 in its vendor's layout: xacro with arguments, YAML sizes and COLLADA meshes."""
    for directory in ("urdf", "config/ur5", "meshes"):
        (root / directory).mkdir(parents=True)
    (root / "package.xml").write_text("<package><name>arm_description</name></package>")
    trimesh.creation.cylinder(0.04, 0.08).export(root / "meshes/link.dae")
    (root / "config/ur5/sizes.yaml").write_text(
        "turn: !degrees 360\njoints: [[0 0 .089159, 0 0 0], [0 0 0, 1.570796 0 0], "
        "[-.425 0 0, 0 0 0], [-.39225 0 .10915, 0 0 0], [0 -.09465 0, 1.570796 0 0], "
        "[0 .0823 0, 1.570796 3.141593 3.141593]]"
    )
    start = '<robot name="ur" xmlns:xacro="http://wiki.ros.org/xacro">'
    (root / "urdf/macro.xacro").write_text(
        f'{start}<xacro:macro name="part" params="i"><link name="link${{i+1}}"><visual><geometry>'
        '<mesh filename="package://arm_description/meshes/link.dae"/></geometry></visual></link>'
        '<joint name="joint${i+1}" type="revolute"><parent link="link${i}"/>'
        '<child link="link${i+1}"/>'
        '<origin xyz="${sizes.joints[i][0]}" rpy="${sizes.joints[i][1]}"/>'
        '<axis xyz="0 0 1"/><limit lower="${-sizes.turn}" upper="${sizes.turn}" effort="1" '
        'velocity="1"/></joint></xacro:macro></robot>'
    )
    fixed = '<joint name="to_{1}" type="fixed"><parent link="{0}"/><child link="{1}"/></joint>'
    (root / "urdf/ur.urdf.xacro").write_text(
        f'{start}<xacro:include filename="$(find arm_description)/urdf/macro.xacro"/>'
        '<xacro:property name="file" value="$(find arm_description)/config/$(arg ur_type)"/>'
        '<xacro:property name="sizes" value="${xacro.load_yaml(file + \'/sizes.yaml\')}"/>'
        '<link name="world"/><link name="link0"/><link name="tool0"/>'
        + "".join(f'<xacro:part i="{i}"/>' for i in range(6))
        + f"{fixed.format('world', 'link0')}{fixed.format('link6', 'tool0')}</robot>"
    )
    return root / "urdf/ur.urdf.xacro"


def test_vendor_xacro_package_loads_without_ros(tmp_path):
    file = write_vendor_package(tmp_path / "Arm_Description-main")
    check_camera_poses(f"{file} ur_type:=ur5", None)
    simulator = Simulator(f"{file} ur_type:=ur5", base=(-1, 0, 0))
    simulator.move_joints([0] * 6)
    # The UR5's flange with every joint at zero, by its Denavit–Hartenberg table.
    expected = [-1 - 0.81725, -0.19145, -0.005491]
    np.testing.assert_allclose(simulator.camera_pose[:3, 3], expected, atol=1e-4)
    assert simulator.capture((-1, -2, 1), (-1, 0, 0)).robot_mask.sum() > 1000

    identity = Tabletop(robot=f"{file} ur_type:=ur5").identity()
    sizes = file.parents[1] / "config/ur5/sizes.yaml"
    sizes.write_text(sizes.read_text().replace(".425", ".43"))
    assert Tabletop(robot=f"{file} ur_type:=ur5").identity() != identity
    with pytest.raises(OrecError, match="Undefined substitution argument ur_type"):
        Simulator(file)
    (file.parents[1] / "meshes/link.dae").unlink()
    with pytest.raises(OrecError, match=r"link1.*link\.dae"):
        Simulator(f"{file} ur_type:=ur5")
