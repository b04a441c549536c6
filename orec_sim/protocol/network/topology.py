"""The graph of a network, from a name such as `random:degree=3` or from an edge list."""

import re
from pathlib import Path

import numpy as np

from orec_sim.contracts import Array
from orec_sim.errors import OrecError
from orec_sim.registry.specs import split_spec
from orec_sim.utils.seeds import create_rng

_DEFAULT_DEGREE = 3
_SWAPS_PER_EDGE = 10
_MAX_FILE_BYTES = 16 << 20
_SOURCE_COLUMNS = {"source", "from"}
_TARGET_COLUMNS = {"target", "to"}


def create_adjacency(topology: str | Path, robot_count: int, seed: int = 0) -> Array:
    """Create the graph of a network, whose links carry messages both ways.

    Args:
        topology: everyone, ring, star (around robot 0), random:degree=N, or an edge list's path.
        robot_count: The number of nodes.
        seed: Seeds a random graph.

    Returns:
        (robot_count, robot_count) bool, symmetric, with a false diagonal.

    Raises:
        OrecError: `topology` is invalid, or does not fit `robot_count`.
    """
    adjacency = np.full((robot_count, robot_count), topology == "everyone")
    for source, target in _list_edges(topology, robot_count, seed):
        adjacency[source, target] = adjacency[target, source] = True
    np.fill_diagonal(adjacency, False)
    return adjacency


def _list_edges(topology: str | Path, robot_count: int, seed: int) -> list[tuple[int, int]]:
    if isinstance(topology, Path):
        return _read_edge_list(topology, robot_count)
    if topology == "everyone":
        return []
    if topology == "ring":
        return _list_chords(robot_count, 1)
    if topology == "star":
        return [(0, index) for index in range(robot_count)]
    name, options = split_spec(topology)
    degree = str(options.pop("degree", _DEFAULT_DEGREE))
    if name != "random" or options or not re.fullmatch(r"[0-9]{1,9}", degree) or int(degree) < 2:
        raise OrecError(
            f"`topology` is {topology!r}; expected everyone, ring, star, random:degree=N with a "
            "whole number N of 2 or more, or the file of an edge list"
        )
    return _sample_edges(robot_count, min(int(degree), robot_count - 1), seed)


def _list_chords(node_count: int, offset: int) -> list[tuple[int, int]]:
    return [(index, (index + offset) % node_count) for index in range(node_count)]


def _sample_edges(node_count: int, degree: int, seed: int) -> list[tuple[int, int]]:
    """Return a connected graph whose nodes have `degree` neighbours.

    It is a ring in random order, whose chords are randomised by swaps that keep every degree. If
    both `node_count` and `degree` are odd, one node has one neighbour fewer.
    """
    rng = create_rng(seed, "topology")
    ring = _list_chords(node_count, 1)
    chords = [
        edge for offset in range(2, degree // 2 + 1) for edge in _list_chords(node_count, offset)
    ]
    if degree % 2:
        chords += _list_chords(node_count, node_count // 2)[: node_count // 2]
    edges = set(map(frozenset, ring + chords))
    for _ in range(_SWAPS_PER_EDGE):
        order = rng.permutation(len(chords)).tolist()
        for first, second in zip(order[::2], order[1::2], strict=False):
            (a, b), (c, d) = chords[first], chords[second]
            swapped = {frozenset((a, c)), frozenset((b, d))}
            if len({a, b, c, d}) == 4 and edges.isdisjoint(swapped):
                edges -= {frozenset((a, b)), frozenset((c, d))}
                edges |= swapped
                chords[first] = (a, c)
                chords[second] = (d, b)
    labels = rng.permutation(node_count).tolist()
    return [(labels[source], labels[target]) for source, target in ring + chords]


def _read_edge_list(path: Path, robot_count: int) -> list[tuple[int, int]]:
    """Read two robot indices from each line. Further columns, such as weights, are ignored."""
    try:
        if (size := path.stat().st_size) > _MAX_FILE_BYTES:
            raise OrecError(f"{path}: an edge list may be 16 MiB at most, not {size:,} bytes")
        text = path.read_text("utf-8-sig", errors="replace")
    except OSError as error:
        raise OrecError(f"{path}: {error.strerror}") from None
    edges: list[tuple[int, int]] = []
    header: list[str] = []
    rows = []
    for line_number, line in enumerate(text.splitlines(), 1):
        fields = _split_line(line)
        if not edges and any(field[:1].isalpha() for field in fields[:2]):
            header = [field.casefold() for field in fields]
        elif fields:
            try:
                edges.append(_parse_edge(fields, header, robot_count))
            except ValueError as error:
                raise OrecError(f"{path}, line {line_number}: {error}") from None
            rows.append(fields)
    if not edges:
        raise OrecError(f"{path}: it has no edges; expected two robot indices on each line")
    is_square = [len(row) for row in rows] == [robot_count] * robot_count
    if is_square and robot_count > 2 and max(map(max, edges)) <= 1:
        raise OrecError(f"{path}: it is an adjacency matrix; expected two robot indices a line")
    return edges


def _split_line(line: str) -> list[str]:
    """Return the fields of a line, without a comment or the attributes that NetworkX writes."""
    line = re.split(r"[#{]", line)[0].replace('"', "").rstrip(",; \t")
    if delimiter := next((delimiter for delimiter in ";," if delimiter in line), None):
        return [field.strip() for field in line.split(delimiter)]
    has_unnamed_column = re.match(r"\t[^\W\d]", line)  # in a header
    return [""] * bool(has_unnamed_column) + line.split()


def _parse_edge(fields: list[str], header: list[str], robot_count: int) -> tuple[int, int]:
    """Return the robots of one line, or raise `ValueError`. `header` is empty if there is none."""
    if header and len(fields) > len(header):
        raise ValueError(f"it has {len(fields)} columns; expected {len(header)}, as in the header")
    first_named = 1 if header and not header[0] else 0  # pandas and R leave an index unnamed
    indices = []
    for offset, names in enumerate((_SOURCE_COLUMNS, _TARGET_COLUMNS)):
        column = next((i for i, name in enumerate(header) if name in names), first_named + offset)
        try:
            index = float(fields[column])
        except ValueError, IndexError:
            raise ValueError(f"expected two robot indices, not {fields!s:.60}") from None
        if not (index.is_integer() and 0 <= index < robot_count):
            raise ValueError(
                f"there is no robot {index:g}; expected an index from 0 to {robot_count - 1}"
            )
        indices.append(int(index))
    return indices[0], indices[1]
