"""False positive rate and power of the report's significance tests, on simulated studies."""

import sys

import numpy as np

from benchmarks.common import REPOSITORY, create_temp_directory
from orec_sim.utils.forking import map_in_forks

# Numba's disk cache stores a kernel's module name, so it must be the name that the tests import.
sys.path.append(str(REPOSITORY / "tests"))

from helpers.simulated_studies import DESIGNS, Design, StudySimulator

_GAP = 0.05
_GAP_STUDY_COUNT = 200
_NULL_STUDY_COUNTS = {2: 1000, 3: 1000, 10: 400, 100: 200}  # by the number of configurations
_NULL_HEADER = ("Design", "Configurations", "False claims")
_HEADER = (*_NULL_HEADER, "Gap found", "Beats every other")


def _measure_cell(name, design, configuration_count, has_gap):
    simulator = StudySimulator(design, create_temp_directory(), seed=configuration_count)
    null_count = _NULL_STUDY_COUNTS[configuration_count]
    claims = [simulator.judge_study(configuration_count).has_claim for _ in range(null_count)]
    row = [name, configuration_count, f"{np.mean(claims):.1%} of {null_count:,}"]
    if has_gap:
        verdicts = [
            simulator.judge_study(configuration_count, _GAP) for _ in range(_GAP_STUDY_COUNT)
        ]
        _, beats_all, is_found = np.mean(verdicts, axis=0)
        row += [f"{is_found:.1%}", f"{beats_all:.1%}"]
    return row


def _measure_designs(designs_by_name, configuration_counts, has_gap=True):
    cells = [
        (name, design, count, has_gap)
        for name, design in designs_by_name.items()
        for count in configuration_counts
    ]
    return map_in_forks(lambda cell: _measure_cell(*cell), cells)


def measure_all_designs():
    """Measure every type of study, with 2 to 100 configurations."""
    yield _HEADER
    yield from _measure_designs(DESIGNS, (2, 10, 100))


def measure_more_orderings():
    """Measure the designs with few orderings again with ten, among 100 configurations."""
    yield _HEADER
    cases = {
        "fleet": DESIGNS["fleet"]._replace(ordering_count=10),
        "sweep of seeds": DESIGNS["sweep of seeds"]._replace(ordering_count=10),
    }
    yield from _measure_designs(cases, (100,))


def measure_independent_errors():
    """Measure agents that share no mistakes, so that pairing their answers gains nothing."""
    yield _HEADER
    independent = Design(
        "crossval", views_per_object=1, shared_object_variance=0, shared_view_variance=0
    )
    cases = {"official split": independent._replace(split="official"), "k-fold": independent}
    yield from _measure_designs(cases, (2, 10, 100))


def measure_hard_cases():
    """Measure few units, large effects of objects or orderings, and real nearest neighbours."""
    yield _NULL_HEADER
    quiz = Design("quiz", split="official")
    large_objects = {"views_per_object": 80, "agent_object_variance": 0.1}
    cases = {
        "2 orderings, large ordering effect": quiz._replace(
            ordering_count=2, agent_replicate_variance=0.01
        ),
        "25 objects of 80 views": Design("crossval", split="official", **large_objects),
        "open-ended, runs break down": Design(
            "questions", accuracy=0.62, agent_object_variance=0.1
        ),
        "k-fold, real 1-NN": Design("crossval", views_per_object=1, uses_nearest_neighbor=True),
    }
    yield from _measure_designs(cases, (2, 3), has_gap=False)


TABLES = {
    "designs": measure_all_designs,
    "more_orderings": measure_more_orderings,
    "independent_errors": measure_independent_errors,
    "hard_cases": measure_hard_cases,
}
