"""Studies of synthetic agents whose true accuracy is known, evaluated by the report's code.

An answer is correct where a standard normal score is below a threshold. The score is a sum of
independent effects, so every source of variance that a significance test must model is present.
"""

import json
import zlib
from collections import Counter
from operator import itemgetter
from typing import NamedTuple

import numba
import numpy as np
import pandas as pd
from scipy.special import ndtri

from orec_sim.metrics.accumulators import AnswerCounts, RunHistory
from orec_sim.metrics.answer_log import AnswerLog, QuizAnswers
from orec_sim.metrics.continual import QuizProgress
from orec_sim.reporting.analysis.comparisons import StudyComparison
from orec_sim.results.units import InstanceLog
from orec_sim.studies.crossval.criteria import Predictions, create_criteria
from orec_sim.studies.open_ended.criteria import choose_criteria

CATEGORY_COUNT = 25
VIEW_COUNT = 2000
THRESHOLD = 0.67
_NO_ANSWERS = AnswerCounts(Counter(), Counter())
_EMPTY = np.empty(0, int)


class Design(NamedTuple):
    """A type of study, and the variance of each effect on the score. The remainder is noise."""

    protocol: str  # "questions", "quiz" or "crossval"
    split: str = "view"
    views_per_object: int = 5
    seed_count: int = 1
    ordering_count: int = 5
    robot_count: int = 1
    accuracy: float = 0.8
    shared_object_variance: float = 0.3  # difficulty for every agent
    shared_view_variance: float = 0.4
    agent_object_variance: float = 0.03  # specific to an agent, constant across replicates
    agent_view_variance: float = 0.15
    agent_replicate_variance: float = 0.0005
    uses_nearest_neighbor: bool = False  # real 1-NN classifiers instead of scores


DESIGNS = {
    "open-ended": Design("questions", ordering_count=10),
    "official split, incremental": Design("quiz", split="official"),
    "official split, crossval": Design("crossval", split="official"),
    "k-fold": Design("crossval", views_per_object=1),
    "by instance": Design("crossval", split="instance"),
    "fleet": Design("questions", robot_count=2),
    "sweep of seeds": Design("quiz", split="instance", seed_count=2, ordering_count=3),
}


class Verdict(NamedTuple):
    """The report's conclusions on one study. Only configuration "0" can have a true lead."""

    has_claim: bool  # in the finding or in the table
    beats_all: bool
    is_detected: bool  # ranks first, significantly above another or above the others' mean


class _Rows(list):
    """The rows of one configuration. A DataFrame would take longer to build than to test."""

    def to_dict(self, _):
        return self


class StudySimulator:
    """Simulates studies of one design in `directory`."""

    def __init__(self, design, directory, seed):
        self._design = design
        self._directory = directory
        self._rng = np.random.default_rng(seed)
        self._objects = np.arange(VIEW_COUNT) // design.views_per_object
        self._categories = np.arange(VIEW_COUNT) * CATEGORY_COUNT // VIEW_COUNT
        views = [(f"v{index}", f"c{category}") for index, category in enumerate(self._categories)]
        self._packed_views = zlib.compress(json.dumps(views).encode())
        instances = zip(views, self._objects, strict=True)
        InstanceLog(directory).add({view: f"o{instance}" for (view, _), instance in instances})

    def judge_study(self, configuration_count, gap=0.0):
        """Simulate a study in which the first configuration's true accuracy is `gap` higher."""
        runs = self.simulate_runs(configuration_count, gap)
        if self._design.protocol == "crossval":
            criteria = create_criteria(itemgetter("history"))[:1]
            study = StudyComparison(runs, criteria, min_replicates=1)
        else:
            criteria = choose_criteria(pd.DataFrame(runs["0"][:1]), itemgetter("history")).criteria
            study = StudyComparison(runs, criteria)
        measure = study.deciding_criteria[-1].name
        leads = [c.differences[measure] for c in study.comparisons if c.baseline == "0"]
        wins = [lead.is_significant and lead.high < 0 for lead in leads]
        beats_all = bool(wins) and all(wins)
        differences = [d for c in study.comparisons for d in c.differences.values()]
        if not beats_all and (lead := study.compare_with_mean(study.tasks[0])):
            differences.append(lead)
            wins.append(lead.is_significant and study.ranking[0] == "0")
        assert all(d.is_significant == (d.low > 0 or d.high < 0) for d in differences)
        return Verdict(
            has_claim=any(difference.is_significant for difference in differences),
            beats_all=beats_all,
            is_detected=any(wins),
        )

    def simulate_runs(self, configuration_count, gap):
        """Return each configuration's rows of the summary, with each run's answers."""
        design = self._design
        shared = self._draw_effects(design.shared_object_variance, design.shared_view_variance)
        ordering_count = 1 if design.protocol == "crossval" else design.ordering_count
        replicates = [
            (seed, ordering, self._draw_view_order())
            for seed in range(design.seed_count)
            for ordering in range(ordering_count)
        ]
        noise_variance = 1 - sum(v for k, v in design._asdict().items() if k.endswith("_variance"))
        runs = {}
        for index in range(configuration_count):
            persistent = self._draw_effects(
                design.agent_object_variance, design.agent_view_variance
            )
            threshold = ndtri(design.accuracy + gap * (index == 0)) - shared - persistent
            rows = runs[str(index)] = _Rows()
            for seed, ordering, view_order in replicates:
                # A cross-validation's claim is for its one seed, so it has no effect of the seed.
                replicate_effect = self._rng.normal() * design.agent_replicate_variance**0.5
                noise = self._rng.standard_normal(VIEW_COUNT) * noise_variance**0.5
                if len(replicates) == 1:
                    replicate_effect = 0.0
                is_correct = noise < threshold - replicate_effect
                for robot in range(design.robot_count):
                    measures = self._measure_run(
                        is_correct, view_order[:, robot :: design.robot_count]
                    )
                    run = f"{index}_{seed}_{ordering}_{robot}"
                    identity = {"run": run, "pairing": str(seed), "ordering": ordering}
                    context = {"folder": self._directory, "split": design.split, "error": None}
                    rows.append(identity | context | measures)
        return runs

    def _draw_effects(self, object_variance, view_variance):
        object_effects = self._rng.normal(size=self._objects[-1] + 1) * object_variance**0.5
        return (
            object_effects[self._objects] + self._rng.normal(size=VIEW_COUNT) * view_variance**0.5
        )

    def _draw_view_order(self):
        """Return (categories, views) in a random order. A quiz keeps objects whole."""
        unit_size = self._design.views_per_object if self._design.protocol == "quiz" else 1
        units = np.arange(VIEW_COUNT // unit_size).reshape(CATEGORY_COUNT, -1)
        units = self._rng.permuted(self._rng.permutation(units), axis=1)
        return (units[..., None] * unit_size + np.arange(unit_size)).reshape(CATEGORY_COUNT, -1)

    def _measure_run(self, is_correct, view_order):
        design = self._design
        if design.protocol == "questions":
            return self._ask_questions(is_correct, view_order)
        if design.protocol == "quiz":
            test_count = view_order.shape[1] // (1 if design.split == "official" else 4)
            return self._run_quiz(is_correct, view_order[:, :test_count])
        if design.uses_nearest_neighbor:
            is_correct = self._classify_by_nearest_neighbor()
        predictions = Predictions(
            is_correct=is_correct,
            category_indices=self._categories,
            clusters=self._objects,
            unit="object",
        )
        return {"class_accuracy": is_correct.mean(), "history": predictions}

    def _classify_by_nearest_neighbor(self):
        """Cross-validate 1-NN over 10 folds, on a new draw of equally informative features."""
        means = np.random.default_rng(0).normal(size=(CATEGORY_COUNT, 8)) * 1.5
        features = (means[self._categories] + self._rng.normal(size=(VIEW_COUNT, 8))).astype("f4")
        distances = (features**2).sum(axis=1) - 2 * features @ features.T
        for fold in range(10):
            distances[fold::10, fold::10] = np.inf
        return self._categories[distances.argmin(axis=1)] == self._categories

    def _run_quiz(self, is_correct, views):
        answers = is_correct[views.ravel()]
        quiz = QuizAnswers(
            known_count=CATEGORY_COUNT,
            view_indices=views.ravel(),
            category_indices=np.repeat(np.arange(CATEGORY_COUNT), views.shape[1]),
            is_correct=answers,
            scores=np.empty(0),
        )
        correct_count = np.count_nonzero(answers)
        progress = QuizProgress(
            *map(np.array, ([CATEGORY_COUNT], [[len(answers)]], [[correct_count]]))
        )
        history = self._create_history(_EMPTY, _EMPTY, _EMPTY, [quiz], progress)
        return {
            "final_accuracy": correct_count / len(answers),
            "qci": 0,
            "nlc": CATEGORY_COUNT,
            "history": history,
        }

    def _ask_questions(self, is_correct, view_order):
        views, known_counts = _choose_questions(is_correct, view_order)
        answers = is_correct[views]
        correct_count = np.count_nonzero(answers)
        measures = {"qci": len(views), "nlc": known_counts[-1], "gca": correct_count / len(views)}
        if self._design.robot_count > 1:
            measures["robots"] = self._design.robot_count
            measures["corrections"] = len(views) - correct_count
        return measures | {"history": self._create_history(views, known_counts, answers, [], None)}

    def _create_history(self, views, known_counts, is_correct, quizzes, progress):
        log = AnswerLog(
            packed_views=self._packed_views,
            question_view_indices=views,
            known_at_corrections=known_counts[is_correct == 0],
            quizzes=quizzes,
            held_out_quiz=None,
        )
        return RunHistory(
            accuracies=_EMPTY,
            known_counts=known_counts,
            context_known_counts=known_counts,
            is_correct=is_correct,
            category_count=CATEGORY_COUNT,
            answers=_NO_ANSWERS,
            stored_counts={},
            progress=progress,
            open_set=None,
            log=log,
        )


@numba.njit(cache=True)
def _choose_questions(is_correct, view_order):
    """Follow the simulated teacher's rules. Returns each question's view and category count."""
    views = np.empty(view_order.size, np.int64)
    known_counts = np.empty(view_order.size, np.int64)
    used_counts = np.full(CATEGORY_COUNT, 3)
    count = 0
    for category_count in range(2, CATEGORY_COUNT + 1):
        window = 3 * category_count
        correct_count = 0
        has_passed = False
        for question_index in range(window + 100):
            category = question_index % category_count
            if has_passed or used_counts[category] == view_order.shape[1]:
                break
            views[count] = view_order[category, used_counts[category]]
            known_counts[count] = category_count
            used_counts[category] += 1
            correct_count += is_correct[views[count]]
            if question_index >= window:
                correct_count -= is_correct[views[count - window]]
            count += 1
            required_count = THRESHOLD * min(question_index + 1, window)
            has_passed = question_index >= category_count - 1 and correct_count > required_count
        if not has_passed:
            break
    return views[:count], known_counts[:count]
