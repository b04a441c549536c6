"""The links of a URDF file: their poses, their visuals, and the files that they use."""

import functools
import itertools
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree
from xml.parsers import expat

import numpy as np

from orec_sim.contracts import Array

from ..modelling import rotation_from_degrees
from .xacro_files import expand_xacro

_MANIFEST_SEARCH_DEPTH = 3  # ancestors of a URDF whose subdirectories are searched for packages


class Visual(NamedTuple):
    """One geometry element of a link, with its pose and its material."""

    shape: str  # mesh, box, cylinder, capsule or sphere
    attributes: dict[str, str]
    pose: Array  # (4, 4)
    color: Array | None  # RGB from 0 to 1
    texture_file: Path | None
    mesh_file: Path | None


class UrdfFile(NamedTuple):
    """A parsed URDF, with any xacro macros expanded."""

    robot: ElementTree.Element
    included_files: list[Path]


def read_urdf(path: Path, arguments: Mapping[str, str] | None = None) -> UrdfFile:
    """Parse a URDF or xacro file. `arguments` are xacro's.

    Raises:
        ValueError: The file is not XML, or xacro cannot expand it.
    """
    # PyBullet's files have the XML version 0.0, a comment before it, or a trailing null byte.
    data = re.sub(rb"<\?xml\s+version=.[01]\.0.\s*\?>|(?<=[>\n])\0\Z", b"", path.read_bytes())
    text: str | bytes = data
    included_files: list[Path] = []
    if b"xacro:" in re.sub(rb"(?s)<!--.*?(?:-->|\Z)", b"", data) or path.suffix == ".xacro":
        list_paths = functools.partial(_list_package_directories, path)
        text, included_files = expand_xacro(path, arguments or {}, list_paths)
    # As in ROS's parser, there are no namespaces, so a prefix such as `drake:` may be undeclared.
    builder = ElementTree.TreeBuilder()
    parser = expat.ParserCreate()
    parser.StartElementHandler = builder.start
    parser.EndElementHandler = builder.end
    parser.CharacterDataHandler = builder.data
    try:
        parser.Parse(text, True)
    except expat.ExpatError as error:
        raise ValueError(f"it is no valid URDF ({error})") from None
    return UrdfFile(robot=builder.close(), included_files=included_files)


def sort_links(robot: ElementTree.Element) -> dict[str, tuple[str, ElementTree.Element] | None]:
    """Map each link, parents first, to its parent link and its joint, or to None if it is a root.

    A link that only a joint names is included.

    Raises:
        ValueError: A link has two parents, or joints form a loop.
    """
    children: dict[str, list[tuple[str, ElementTree.Element]]] = {
        link.get("name", ""): [] for link in robot.findall("link")
    }
    parent_joints: dict[str, str] = {}
    for joint in robot.findall("joint"):
        name = joint.get("name", "")
        parent, child = (
            _get_child_attribute(joint, tag, "link") or "" for tag in ("parent", "child")
        )
        if child in parent_joints:
            raise ValueError(
                f"its link {child!r} is the child of the joints {parent_joints[child]!r} and "
                f"{name!r}, expected one"
            )
        parent_joints[child] = name
        children.setdefault(parent, []).append((child, joint))
        children.setdefault(child, [])
    queue = [link for link in children if link not in parent_joints]
    links: dict[str, tuple[str, ElementTree.Element] | None] = dict.fromkeys(queue)
    for link in queue:
        for child, joint in children[link]:
            links[child] = (link, joint)
            queue.append(child)
    if unreachable := [link for link in children if link not in links]:
        raise ValueError(f"its joints form a loop at or above the link {unreachable[0]!r}")
    return links


def get_locked_position(joint: ElementTree.Element) -> float | None:
    """Return the only position of a joint whose limits are equal, or None for any other joint.

    An absent `lower` or `upper` is 0, as the URDF specification says.
    """
    limit = joint.find("limit")
    if limit is None or joint.get("type") not in ("revolute", "prismatic"):
        return None
    try:
        lower, upper = (float(limit.get(key, 0)) for key in ("lower", "upper"))
    except ValueError as error:
        raise ValueError(f"its joint {joint.get('name')!r} has an invalid limit: {error}") from None
    return lower if lower == upper else None


def compute_joint_pose(joint: ElementTree.Element) -> Array:
    """Compute the (4, 4) pose of a joint's child in its parent, at zero or where it is locked."""
    position = get_locked_position(joint)
    if not position:
        return parse_origin(joint)
    from scipy.spatial.transform import Rotation

    axis = parse_floats(_get_child_attribute(joint, "axis", "xyz") or "1 0 0")
    length = np.linalg.norm(axis)
    if not length:
        raise ValueError(f"its joint {joint.get('name')!r} has the axis 0 0 0")
    motion = np.eye(4)
    if joint.get("type") == "prismatic":
        motion[:3, 3] = position * axis / length
    else:
        motion[:3, :3] = Rotation.from_rotvec(position * axis / length).as_matrix()
    return parse_origin(joint) @ motion


def read_visuals(path: Path) -> Iterator[Visual]:
    """Yield the visuals of all links, in the root link's coordinates, with every joint at rest."""
    robot = read_urdf(path).robot
    poses: dict[str, Array] = {}
    for name, parent in sort_links(robot).items():
        poses[name] = poses[parent[0]] @ compute_joint_pose(parent[1]) if parent else np.eye(4)
    for name, link_visuals in read_link_visuals(robot, path).items():
        yield from (visual._replace(pose=poses[name] @ visual.pose) for visual in link_visuals)


def read_link_visuals(robot: ElementTree.Element, path: Path) -> dict[str, list[Visual]]:
    """Return each link's visuals in its local coordinates, by its name. `path` is the URDF's.

    Raises:
        ValueError: Two links have the same name.
    """
    materials = {
        material.get("name"): material for material in robot.iter("material") if len(material)
    }
    visuals_by_link = {}
    for link in robot.findall("link"):
        name = link.get("name", "")
        if name in visuals_by_link:
            raise ValueError(f"it has two links named {name!r}")
        visuals_by_link[name] = list(_parse_visuals(link, materials, path))
    return visuals_by_link


def _parse_visuals(
    link: ElementTree.Element, materials: Mapping[str | None, ElementTree.Element], path: Path
) -> Iterator[Visual]:
    for visual in link.findall("visual") or link.findall("collision"):
        material = visual.find("material")
        if material is not None and not len(material):
            material = materials.get(material.get("name"))
        rgba = _get_child_attribute(material, "color", "rgba")
        image = _get_child_attribute(material, "texture", "filename")
        for shape in visual.findall("geometry/*"):
            is_mesh = shape.tag == "mesh"
            yield Visual(
                shape=shape.tag,
                attributes=shape.attrib,
                color=parse_floats(rgba)[:3] if rgba else None,
                texture_file=_resolve_filename(path, image) if image else None,
                mesh_file=_resolve_filename(path, shape.attrib["filename"]) if is_mesh else None,
                pose=parse_origin(visual),
            )


def list_referenced_files(path: Path) -> list[Path]:
    """List the visual and collision meshes, the textures and the xacro includes of a URDF.

    An invalid file gives none. It is reported when it is loaded.
    """
    try:
        robot, included_files = read_urdf(path)
    except ValueError:
        return []
    elements = [element for element in robot.iter() if element.tag in ("mesh", "texture")]
    files = [_resolve_filename(path, element.get("filename", "")) for element in elements]
    return files + included_files


def _resolve_filename(urdf_path: Path, filename: str) -> Path:
    """Resolve a relative path, `package://`, `model://` or `$(find ...)`. It may not exist."""
    uri = re.sub(r"(file://)?\$\(find (\S+)\)", r"package://\2", filename.replace("\\", "/"))
    scheme, _, location = uri.rpartition("://")
    local_path = urdf_path.parent / location
    package_paths = (
        _list_package_files(urdf_path, location) if scheme in ("package", "model") else ()
    )
    candidates = itertools.chain([local_path], package_paths)
    return next(filter(Path.is_file, candidates), local_path).resolve()


def _list_package_files(urdf_path: Path, location: str) -> Iterator[Path]:
    """Yield the candidates for `<package>/<relative path>`, the likeliest first."""
    package, _, relative_path = location.partition("/")
    package_directories = _list_package_directories(urdf_path, package)
    directories = itertools.chain(package_directories, urdf_path.resolve().parents)
    return (directory / relative_path for directory in directories)


def _list_package_directories(urdf_path: Path, package: str) -> Iterator[Path]:
    """Yield the candidates for a ROS package: near the URDF, and then on ROS's search paths."""
    ancestors = list(urdf_path.resolve().parents)
    yield from (ancestor / package for ancestor in ancestors)
    yield from _find_packages_by_manifest(package, ancestors[:_MANIFEST_SEARCH_DEPTH])
    for variable, subdirectory in (("ROS_PACKAGE_PATH", ""), ("AMENT_PREFIX_PATH", "share")):
        prefixes = filter(None, os.environ.get(variable, "").split(os.pathsep))
        yield from (Path(prefix, subdirectory, package) for prefix in prefixes)


def _find_packages_by_manifest(package: str, directories: list[Path]) -> Iterator[Path]:
    """Find a package by its package.xml. A download's directory may be named as in shapes-main."""
    for directory in directories:
        for manifest in (directory / "package.xml", *sorted(directory.glob("*/package.xml"))):
            with suppress(OSError, ElementTree.ParseError):
                if ElementTree.parse(manifest).findtext("name", "").strip() == package:
                    yield manifest.parent


def parse_floats(text: str) -> Array:
    """Parse numbers that are separated by white space, as (n,) float64."""
    return np.array(text.split(), float)


def _get_child_attribute(element: ElementTree.Element | None, tag: str, name: str) -> str | None:
    child = None if element is None else element.find(tag)
    return None if child is None else child.get(name)


def parse_origin(element: ElementTree.Element) -> Array:
    """Return the (4, 4) pose that the <origin> child of `element` states."""
    roll_pitch_yaw = parse_floats(_get_child_attribute(element, "origin", "rpy") or "0 0 0")
    pose = np.eye(4)
    pose[:3, :3] = rotation_from_degrees(np.degrees(roll_pitch_yaw))
    pose[:3, 3] = parse_floats(_get_child_attribute(element, "origin", "xyz") or "0 0 0")
    return pose
