"""K-fold cross-validation, through the same agents and feature pool as an open-ended study."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import yaml

from orec_sim.contracts import Array, ViewKey
from orec_sim.errors import OrecError
from orec_sim.features.distances import find_rank_equivalent
from orec_sim.metrics.accumulators import AnswerCounts
from orec_sim.results.store import ResultsLayout, ResultsStore
from orec_sim.results.units import InstanceLog
from orec_sim.runtime.executor import Executor
from orec_sim.settings.experiment import CROSSVAL_SETTINGS, Experiment
from orec_sim.studies.all_views import VIEWS_PER_JOB, describe_all_views
from orec_sim.studies.crossval.classify import ClassificationJob
from orec_sim.studies.crossval.folds import TRAINING_ONLY, assign_folds, assign_object_folds
from orec_sim.studies.results import Results
from orec_sim.studies.skeleton import RunOutcomes, RunResult, Study
from orec_sim.utils.progress import ProgressBar
from orec_sim.workers.job_runner import JobFailure

if TYPE_CHECKING:
    import pandas as pd

    from orec_sim.reporting.section import SectionBuilder
    from orec_sim.results.tables import Table


_OPTIONAL_COLUMNS = ("unseen_instance_accuracy", "unseen_class_accuracy", "label")
_COLUMNS = (
    *("run", "agent", "features", "distance", "k"),
    *("instance_accuracy", "class_accuracy", "describe_ms", "classify_ms"),
    *("split", "ranks_like", *_OPTIONAL_COLUMNS, "error"),
)


class CrossValidation(Study):
    """A k-fold cross-validation, in which a run is one configuration over all folds."""

    name = "crossval"
    command = "crossval"
    setting_names = CROSSVAL_SETTINGS
    progress_unit = "configurations"
    layout = ResultsLayout(_COLUMNS, ("confusion", "predictions"), _OPTIONAL_COLUMNS)
    job_classes = (ClassificationJob,)

    def __init__(self, experiment: Experiment) -> None:
        super().__init__(experiment)
        self.plan.require_two_categories()
        self._split = self.plan.split
        self._fold_count = experiment.folds
        if self._split == "official" and experiment.is_changed("folds"):
            raise OrecError(
                f"`folds` is {experiment.folds}, but an official split has no folds. "
                "To pool its views, set `split` to view"
            )
        self._timeout = experiment.timeout
        self._configurations = {config.name: config for config in self.plan.configurations}

    def get_run_columns(self) -> dict[str, dict[str, Any]]:
        """Return the summary columns that are known in advance, by run name."""
        rows = {}
        for name, configuration in self._configurations.items():
            row = configuration.to_row() | {"split": self._split}
            row["ranks_like"] = find_rank_equivalent(row["distance"], list(configuration.kinds))
            rows[name] = row
        return rows

    def open_executor(self, run_names: Sequence[str]) -> AbstractContextManager[Executor]:
        """Open an executor for describing all views and for the runs `run_names`."""
        return self.plan.open_executor(self.plan.index.view_count // VIEWS_PER_JOB + len(run_names))

    def prepare_runs(self, executor: Executor, store: ResultsStore, quiet: bool) -> None:
        """Describe all views, and assign the usable ones to folds."""
        plan = self.plan
        keys, skipped, fingerprints = describe_all_views(plan, executor, quiet)
        store.add_fingerprints(fingerprints)
        store.add_skipped_views(skipped)
        self._folds = self._assign_view_folds(keys)
        views = [plan.index.get_view_info(key) for key in keys]
        InstanceLog(store.path).add({view.name: view.instance or "" for view in views})
        self._object_folds = None
        if self._split == "view":
            labels = [key.category for key in keys]
            instances = [view.instance for view in views]
            self._object_folds = assign_object_folds(labels, instances, self._fold_count, plan.seed)
        category_indices = {category: index for index, category in enumerate(plan.index.contents)}
        self._keys = np.array([(category_indices[key.category], key.number) for key in keys])

    def _assign_view_folds(self, keys: Sequence[ViewKey]) -> Array:
        """Return the fold of each view. An official split has one fold, its test views."""
        plan = self.plan
        if self._split == "official":
            test_keys = {
                ViewKey(category, number)
                for category, split in plan.index.split.items()
                for number in split.test
            }
            folds = np.array([0 if key in test_keys else TRAINING_ONLY for key in keys])
            if len(set(folds.tolist())) < 2:
                raise OrecError(
                    "the official split needs usable views both to teach and to test on, but has "
                    f"{(folds != 0).sum()} training views and {(folds == 0).sum()} test views"
                )
            return folds
        by_instance = self._split == "instance"
        groups = [
            plan.index.get_view_info(key).instance if by_instance else key.number for key in keys
        ]
        labels = [key.category for key in keys]
        folds, notes = assign_folds(labels, groups, self._fold_count, plan.seed, self._split)
        self.plan = plan.replace(notes=(*plan.notes, *notes))
        return folds

    def execute_runs(
        self, run_names: Sequence[str], executor: Executor, progress: ProgressBar
    ) -> Iterator[RunOutcomes]:
        """Execute the runs `run_names`, with one job for configurations that differ only in k."""
        groups = defaultdict(list)
        for name in run_names:
            configuration = self._configurations[name]
            without_k = replace(configuration, agent=configuration.agent.without_options("k"))
            groups[without_k].append(configuration)
        jobs = [
            ClassificationJob(
                configurations=configurations,
                keys=self._keys,
                folds=self._folds,
                object_folds=self._object_folds,
                seed=self.plan.seed,
                timeout=self._timeout,
            )
            for configurations in groups.values()
        ]
        for index, outcome in executor.run_jobs(jobs, progress.refresh_display):
            run_names = jobs[index].run_names
            if isinstance(outcome, JobFailure):
                yield dict.fromkeys(run_names, outcome)
                continue
            for name, scores in zip(run_names, outcome, strict=True):
                files = {f"{kind}/{name}.csv": text for kind, text in scores.tables.items()}
                yield {
                    name: RunResult(measures=scores.metrics, files=files, history=scores.answers)
                }

    def finalize_summary(self, summary: pd.DataFrame, store: ResultsStore) -> pd.DataFrame:
        """Write the best configuration to best.yaml, and return the summary sorted by accuracy."""
        from orec_sim.studies.crossval.section import sort_by_accuracy

        summary = sort_by_accuracy(summary)
        if summary["error"].isna().any():
            best = self._configurations[summary["run"][0]].get_columns()
            omitted = (*best, "folds", "baseline")
            settings = {
                key: value for key, value in self.plan.settings.items() if key not in omitted
            }
            settings |= {key: value for key, value in best.items() if value is not None}
            store.write_file(
                "best.yaml", yaml.safe_dump(settings, sort_keys=False, allow_unicode=True)
            )
        return summary

    @staticmethod
    def get_section_builder() -> SectionBuilder:
        """Return the function that creates this study's section of the report."""
        from orec_sim.studies.crossval.section import create_section

        return create_section

    @staticmethod
    def create_terminal_tables(results: Results) -> list[Table]:
        """Return the ranking table to print."""
        from orec_sim.studies.crossval.section import create_ranking_table
        from orec_sim.studies.stored_results import load_stored_runs

        return [create_ranking_table(load_stored_runs([results.folder]))]

    @staticmethod
    def load_answers(row: Mapping[str, Any]) -> AnswerCounts:
        """Return the answer counts of the run in a summary row."""
        from orec_sim.studies.crossval.section import load_answers

        return load_answers(row)

    @staticmethod
    def load_best_answers(summary: pd.DataFrame) -> list[AnswerCounts]:
        """Return the answer counts of the configurations whose mistakes the report shows."""
        from orec_sim.studies.crossval.section import load_best_answers

        return load_best_answers(summary)
