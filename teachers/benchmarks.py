"""The teacher of published benchmarks, which also compares the data with the official set."""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from orec_sim.contracts.data_sets import DataFindings, DataSummary
from orec_sim.errors import OrecError
from orec_sim.utils.names import compute_category_key

from .incremental import IncrementalTeacher
from .schedules import read_schedule, require_official_split


class _OfficialSet(NamedTuple):
    title: str
    category_count: int
    training_count: int
    test_count: int
    categories: tuple[str, ...] = ()  # if it is a subset of a larger set


_MODELNET40 = _OfficialSet("ModelNet40", category_count=40, training_count=9843, test_count=2468)
_MODELNET10 = _OfficialSet(
    "ModelNet10",
    category_count=10,
    training_count=3991,
    test_count=908,
    categories=(
        *("bathtub", "bed", "chair", "desk", "dresser"),
        *("monitor", "night_stand", "sofa", "table", "toilet"),
    ),
)


@dataclass
class BenchmarkTeacher(IncrementalTeacher):
    """Teaches the training views of a published benchmark, and quizzes on its test views.

    Attributes:
        protocol: The benchmark. The lists of the few-shot one are in `schedule`, by default the
            directory `sessions` of the data.
    """

    protocol: Literal["modelnet40", "modelnet10", "modelnet40-few-shot"] = field(
        default="modelnet40", kw_only=True
    )

    def inspect_data(self, data: DataSummary) -> DataFindings:
        """Resolve the benchmark's sessions, and describe how `data` differs from the official set.

        Raises:
            OrecError: `data` has no official split, or lacks a category of ModelNet10.
        """
        if data.path is None:
            raise OrecError(f"the benchmark {self.protocol} needs `data`: your copy of ModelNet")
        require_official_split(data)
        official = _MODELNET10 if self.protocol == "modelnet10" else _MODELNET40
        names = {compute_category_key(name): name for name in data.split}
        if absent := [c for c in official.categories if compute_category_key(c) not in names]:
            raise OrecError(f"{data.path}: it lacks {', '.join(absent)}, of {official.title}")
        categories = [names[compute_category_key(c)] for c in official.categories] or [*data.split]
        note = _compare_sets(official, data, categories)
        if self.protocol == "modelnet40-few-shot":
            root = data.path if data.path.is_dir() else data.path.parent
            settings, notes = read_schedule(self.schedule or root / "sessions", data)
            return DataFindings(settings=settings, notes=[note, *notes])
        session = {c: tuple(data.split[c].train) for c in categories if data.split[c].train}
        return DataFindings(settings={"sessions": (session,)}, notes=[note])


def _compare_sets(official: _OfficialSet, data: DataSummary, categories: list[str]) -> str:
    template = "{} categories, {:,} training shapes and {:,} test shapes"
    counts = (
        len(categories),
        sum(len(data.split[category].train) for category in categories),
        sum(len(data.split[category].test) for category in categories),
    )
    note = f"The data have {template.format(*counts)}"
    if counts == official[1:4]:
        note += f", as the official {official.title} does."
    else:
        note += f". The official {official.title} has {template.format(*official[1:4])}."
    if official.categories and len(data.split) > len(categories):
        note += " These shapes come from a larger set; the official ones were aligned separately."
    return note
