"""A robot's URDF or xacro file: its joints for PyBullet, and its link models for rendering."""

import copy
import re
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

from orec_sim.contracts import Array
from orec_sim.errors import OrecError
from orec_sim.utils.seeds import compute_digest

from ..objects.formats import urdf
from ..objects.formats.dependencies import compute_files_digest
from ..objects.formats.meshes import MeshLoader, load_visuals
from ..objects.formats.two_sided_faces import separate_two_sided_faces
from ..objects.model import Model

MAX_JOINTS = 127  # of one PyBullet body
_FILE_AND_ARGUMENTS = re.compile(r"(.+?\.(?:urdf|xacro))((?:\s+\w+:=\S+)*)\s*", re.IGNORECASE)
_LIMITED_TYPES = ("revolute", "prismatic")


class MimicJoint(NamedTuple):
    """A joint whose position is `multiplier` times that of `source_joint`, plus `offset`."""

    source_joint: str
    multiplier: float
    offset: float


class RobotFile(NamedTuple):
    """A URDF or xacro file, with its xacro arguments."""

    path: Path
    arguments: str = ""  # as in "ur_type:=ur5"

    @classmethod
    def from_spec(cls, spec: str) -> RobotFile | None:
        """Parse a path with optional arguments. It may be relative to PyBullet's data directory.

        Returns:
            None if `spec` does not name a .urdf or .xacro file.

        Raises:
            OrecError: The file does not exist.
        """
        import pybullet_data

        match = _FILE_AND_ARGUMENTS.fullmatch(spec)
        if not match:
            return None
        name, arguments = match.groups()
        for path in (Path(name).expanduser(), Path(pybullet_data.getDataPath(), name)):
            if path.is_file():
                return cls(path=path.resolve(), arguments=arguments.strip())
        raise OrecError(f"{name}: no such file")

    def __str__(self) -> str:
        return f"{self.path} {self.arguments}".rstrip()


class RobotDescription:
    """The links and joints of a robot.

    Raises:
        OrecError: The file is invalid, its links are not one tree, or it has too many joints.
    """

    def __init__(self, file: RobotFile) -> None:
        self.path = file.path
        arguments = dict(word.split(":=", 1) for word in file.arguments.split())
        try:
            self._robot = urdf.read_urdf(file.path, arguments).robot
            self._visuals = urdf.read_link_visuals(self._robot, file.path)
            _validate_tree(self._robot)
        except KeyError as error:
            raise OrecError(f"{file.path}: it is no valid URDF (missing {error})") from None
        except (OSError, ValueError) as error:
            raise OrecError(f"{file.path}: {getattr(error, 'strerror', None) or error}") from None

    def compute_fingerprint(self) -> str:
        """Return a digest of the joints, the robot's file, and its meshes and textures."""
        files = [
            file
            for visuals in self._visuals.values()
            for visual in visuals
            for file in (visual.mesh_file, visual.texture_file)
            if file
        ]
        return compute_digest(
            self.create_kinematic_urdf(), compute_files_digest([self.path, *files])
        )

    def create_kinematic_urdf(self) -> str:
        """Return a URDF of the joints, and of links without geometry or mass.

        Without masses, PyBullet's inertial frames coincide with the link frames.
        """
        robot = ElementTree.Element("robot", name="robot")
        for name in self._visuals:
            ElementTree.SubElement(robot, "link", name=name)
        robot.extend(map(_convert_joint, self._robot.findall("joint")))
        return ElementTree.tostring(robot, "unicode")

    def get_locked_positions(self, scale: float) -> dict[str, float]:
        """Return the position of each joint with equal limits. PyBullet gets these as fixed.

        Args:
            scale: The factor on the robot's size, which applies to prismatic joints.
        """
        return {
            joint.attrib["name"]: position * (scale if joint.get("type") == "prismatic" else 1)
            for joint in self._robot.findall("joint")
            if (position := urdf.get_locked_position(joint)) is not None
        }

    def get_mimic_joints(self) -> dict[str, MimicJoint]:
        """Return the joints that mimic another, by their names."""
        return {
            joint.attrib["name"]: MimicJoint(
                source_joint=mimic.get("joint", ""),
                multiplier=float(mimic.get("multiplier", 1)),
                offset=float(mimic.get("offset", 0)),
            )
            for joint in self._robot.findall("joint")
            if (mimic := joint.find("mimic")) is not None
        }

    def get_link_masses(self) -> dict[str, tuple[float, Array]]:
        """Return the kilograms and the (3,) centre of mass of each link that has a mass.

        Raises:
            OrecError: A mass or its origin is not numeric.
        """
        try:
            return {
                link.attrib["name"]: (kilograms, urdf.parse_origin(inertial)[:3, 3])
                for link in self._robot.findall("link")
                for inertial in link.findall("inertial")
                for mass in inertial.findall("mass")
                if (kilograms := float(mass.get("value", 0))) > 0
            }
        except ValueError as error:
            raise OrecError(f"{self.path}: an <inertial> element is invalid: {error}") from None

    def load_link_models(self, scale: float) -> dict[str, Model]:
        """Load the model of each link that has geometry, with its size multiplied by `scale`.

        Raises:
            OrecError: A mesh is missing or invalid.
        """
        models = {}
        for link, visuals in self._visuals.items():
            try:
                try:
                    submeshes = list(load_visuals(visuals, MeshLoader()))
                except OSError, ValueError:  # a robot is usable without its textures
                    submeshes = list(load_visuals(visuals, MeshLoader(textures=False)))
            except Exception as error:  # mesh parsers raise exceptions of any type
                raise OrecError(f"{self.path}: cannot load the link {link}: {error}") from None
            if submeshes:
                submeshes = [mesh._replace(vertices=mesh.vertices * scale) for mesh in submeshes]
                models[link] = Model(separate_two_sided_faces(submeshes))
        return models


def _convert_joint(joint: ElementTree.Element) -> ElementTree.Element:
    """Return a copy that PyBullet reads as the URDF specification means it.

    PyBullet applies the limits of a continuous joint, and takes equal limits for none.
    """
    joint = copy.deepcopy(joint)
    if urdf.get_locked_position(joint) is not None:
        from scipy.spatial.transform import Rotation

        pose = urdf.compute_joint_pose(joint)
        angles = Rotation.from_matrix(pose[:3, :3]).as_euler("xyz", suppress_warnings=True)
        joint[:] = [element for element in joint if element.tag != "origin"]
        xyz, rpy = (" ".join(map(str, values.tolist())) for values in (pose[:3, 3], angles))
        ElementTree.SubElement(joint, "origin", xyz=xyz, rpy=rpy)
        joint.set("type", "fixed")
    elif joint.get("type") == "continuous":
        joint[:] = [element for element in joint if element.tag != "limit"]
    elif joint.get("type") not in _LIMITED_TYPES:
        joint.set("type", "fixed")
    elif (limit := joint.find("limit")) is not None:
        limit.attrib |= {key: limit.get(key, "0") for key in ("lower", "upper")}
    return joint


def _validate_tree(robot: ElementTree.Element) -> None:
    """Raise `ValueError` unless PyBullet can load the links and joints."""
    joints = robot.findall("joint")
    defined = {link.get("name") for link in robot.findall("link")}
    if not defined:
        raise ValueError("it has no link. Name the file that uses its macros")
    links = urdf.sort_links(robot)
    if undefined := [link for link in links if link not in defined]:
        raise ValueError(f"a joint names the link {undefined[0]!r}, which is not defined")
    roots = [link for link, parent in links.items() if parent is None]
    if len(roots) > 1:
        raise ValueError(
            f"its joints must join all links into one tree, but it has {len(roots)} root links, "
            f"such as {roots[0]!r} and {roots[1]!r}"
        )
    if len(joints) > MAX_JOINTS:
        raise ValueError(
            f"it has {len(joints)} joints, but PyBullet's limit is {MAX_JOINTS}, fixed joints "
            "included. Remove links that the camera does not need"
        )
    names = set()
    for joint in joints:
        name = joint.get("name")
        if name is None or name in names:
            raise ValueError(f"each joint needs its own name, got a missing or repeated {name!r}")
        names.add(name)
        if joint.get("type") in _LIMITED_TYPES and joint.find("limit") is None:
            raise ValueError(f"its {joint.get('type')} joint {name!r} has no <limit>")
        urdf.get_locked_position(joint)  # raises if a limit is no number
