"""The job of a cross-validation: teaching and asking, fold by fold."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from orec_sim.contracts import Answer, Array, Observation, ViewKey
from orec_sim.contracts.base_classes import AgentBase, overrides
from orec_sim.protocol.answers import ask_agent, ask_agent_in_batches, validate_answers
from orec_sim.protocol.deadlines import wrap_with_timeout
from orec_sim.studies.all_views import fetch_all_views
from orec_sim.studies.crossval.folds import (
    TRAINING_ONLY,
    FoldScores,
    score_answers,
    score_unseen_objects,
)
from orec_sim.studies.planning.configurations import Configuration
from orec_sim.utils.seeds import derive_seed
from orec_sim.workers.job_runner import JobRunner

_WARM_UP_VIEWS = 8


class _TimedAnswers(NamedTuple):
    answers: list[Answer]  # one for each view
    seconds: float  # spent answering


@dataclass(frozen=True)
class ClassificationJob:
    """The job of running all folds for configurations that differ at most in k."""

    configurations: Sequence[Configuration]
    keys: Array  # (views, 2): the category's index and the view's number
    folds: Array  # (views,)
    object_folds: Array | None  # (views,) for the accuracy on unseen objects in a split by view
    seed: int
    timeout: float | None  # seconds for each call to the agent

    @property
    def run_names(self) -> list[str]:
        """The runs whose log this job writes."""
        return [configuration.name for configuration in self.configurations]

    def execute(self, runner: JobRunner) -> list[FoldScores]:
        """Classify the test views of every fold, and return the scores of each configuration."""
        categories = list(runner.index.contents)
        keys = [ViewKey(categories[index], number) for index, number in self.keys.tolist()]
        entries = list(
            fetch_all_views(runner.get_observations(self.configurations[0].kinds_by_feature), keys)
        )
        observations = [entry.observation for entry in entries]
        describe_ms = _to_milliseconds(sum(entry.seconds for entry in entries) / len(keys))
        labels = [key.category for key in keys]
        test_indices = np.flatnonzero(self.folds != TRAINING_ONLY).tolist()
        test_names = [runner.index.get_view_info(keys[index]).name for index in test_indices]
        test_labels = [labels[index] for index in test_indices]
        test_folds = self.folds[test_indices].tolist()
        results = []
        for answers, seconds in self._answer_folds(observations, labels, self.folds, runner):
            test_answers = [answers[index] for index in test_indices]
            scores = score_answers(test_names, test_labels, test_folds, test_answers)
            scores.metrics["describe_ms"] = describe_ms
            scores.metrics["classify_ms"] = _to_milliseconds(seconds / len(test_indices))
            results.append(scores)
        if self.object_folds is not None:
            object_answers = self._answer_folds(observations, labels, self.object_folds, runner)
            for scores, (answers, _) in zip(results, object_answers, strict=True):
                scores.metrics.update(score_unseen_objects(labels, self.object_folds, answers))
        return results

    def _answer_folds(
        self, observations: list[Observation], labels: list[str], folds: Array, runner: JobRunner
    ) -> list[_TimedAnswers]:
        """Return the answers of each configuration."""
        return self._answer_in_one_pass(observations, labels, folds) or [
            self._answer_each_fold(configuration, observations, labels, folds, runner)
            for configuration in self.configurations
        ]

    def _answer_in_one_pass(
        self, observations: list[Observation], labels: list[str], folds: Array
    ) -> list[_TimedAnswers]:
        """Answer all folds for every k in one call, or return [] if the agent cannot."""
        component = self.configurations[0].agent
        if not overrides(component.cls, AgentBase, "answer_folds") or TRAINING_ONLY in folds:
            return []
        k_values = [config.agent.get_settings().get("k", 1) for config in self.configurations]
        # A warm-up pass loads the compiled code, which would otherwise count as time to classify.
        warm_up_folds = np.arange(min(len(labels), _WARM_UP_VIEWS)) % 2
        for pass_folds in (warm_up_folds, folds):
            with component.open_instance(derive_seed(self.seed)) as agent:
                for index in range(len(pass_folds)):
                    agent.teach(observations[index], labels[index])
                start_time = time.perf_counter()
                answers_by_k = agent.answer_folds(pass_folds, k_values) or []
                seconds = time.perf_counter() - start_time
        # Each k is charged the whole time: distances dominate it, and each k needs all of them.
        return [
            _TimedAnswers(validate_answers(answers, len(labels), dict.fromkeys(labels)), seconds)
            for answers in answers_by_k
        ]

    def _answer_each_fold(
        self,
        configuration: Configuration,
        observations: list[Observation],
        labels: list[str],
        folds: Array,
        runner: JobRunner,
    ) -> _TimedAnswers:
        """Train and test a new agent for each fold."""
        categories = dict.fromkeys(labels)
        answers = [Answer(None)] * len(labels)
        seconds = 0.0
        for fold in np.unique(folds[folds != TRAINING_ONLY]).tolist():
            with configuration.agent.open_instance(derive_seed(self.seed, fold)) as untimed_agent:
                agent = wrap_with_timeout(untimed_agent, self.timeout, runner.is_expendable)
                for index in np.flatnonzero(folds != fold):
                    agent.teach(observations[index], labels[index])
                indices = np.flatnonzero(folds == fold)
                ask_agent(
                    agent, observations[indices[0]]
                )  # triggers any deferred training, untimed
                start_time = time.perf_counter()
                fold_answers = ask_agent_in_batches(
                    agent, [observations[i] for i in indices], categories
                )
                for index, answer in zip(indices, fold_answers, strict=True):
                    answers[index] = answer
                seconds += time.perf_counter() - start_time
        return _TimedAnswers(answers, seconds)


def _to_milliseconds(seconds: float) -> float:
    return float(f"{1000 * seconds:.3g}")
