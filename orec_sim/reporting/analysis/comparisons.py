"""Compare a study's configurations, with one limit on the family-wise error rate.

The limit is divided between tasks and between measures by Bonferroni's inequality. Within a task,
every pair of configurations counts, so a winner or a baseline may be chosen after seeing the data.
A count that needs the support of an accuracy is tested after it, and so uses none of the limit.
"""

import functools
import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

from orec_sim.errors import OrecError, create_unknown_name_error
from orec_sim.metrics.significance import Estimate, PairedEffect, average_pairs
from orec_sim.reporting.analysis.names import (
    RunsByConfiguration,
    SummaryRow,
    format_configuration_name,
)
from orec_sim.reporting.analysis.tasks import (
    ConfigurationRuns,
    ReplicateKey,
    Task,
    get_number,
    rank_tasks,
)
from orec_sim.utils.names import fold_name

ALPHA = 0.05
_SECONDARY_WEIGHT = 0.1
# A task with this many ranked configurations also tests its winner against the mean of the others.
_MIN_MEAN_TEST_COUNT = 5
_MEAN_TEST_FRACTION = 0.2  # of such a task's significance level

# From the rows of two paired runs to their estimates, or None if they cannot be compared.
PairEstimator = Callable[[SummaryRow, SummaryRow], tuple[Estimate, Estimate] | None]


class Criterion(NamedTuple):
    """A measure on which configurations are compared."""

    name: str  # its column in the summary
    phrase: str  # a predicate with one format field, such as "reached {:.1f} categories"
    value_format: str
    digits: int = 3  # of a difference
    is_deciding: bool = True  # it ranks the configurations, after any deciding criteria before it
    lower_is_better: bool = False
    max_difference: float = math.inf
    estimate_pair: PairEstimator | None = None  # by default, the column's value in each run
    estimate_support: PairEstimator | None = None  # see `PairedEffect.support`

    @property
    def sign(self) -> int:
        """The factor that makes a better value a higher one."""
        return -1 if self.lower_is_better else 1

    @property
    def weight(self) -> float:
        """The relative weight in dividing `ALPHA`. A supported criterion reuses its support's."""
        return 1.0 if self.is_deciding or self.estimate_support else _SECONDARY_WEIGHT


class Difference(NamedTuple):
    """A configuration minus its baseline. The interval excludes zero exactly if p < `ALPHA`."""

    effect: PairedEffect
    low: float
    high: float
    p: float

    @property
    def is_significant(self) -> bool:
        """Whether the difference is unlikely to be chance."""
        return self.p < ALPHA

    @property
    def is_testable(self) -> bool:
        """Whether there were enough independent units to bound the difference."""
        return math.isfinite(self.low) or math.isfinite(self.high)


class Comparison(NamedTuple):
    """The differences between two configurations, on the replicates that both finished."""

    name: str
    baseline: str
    replicates: list[ReplicateKey]
    differences: dict[str, Difference]  # by criterion name


class StudyComparison:
    """The ranking of a study's configurations, and the corrected test of any pair of them.

    Args:
        runs: The summary's rows for each configuration, failed runs included.
        criteria: The measures to compare. The deciding ones rank, in this order.
        baseline: The name of the configuration to compare with, by default each task's winner.
        replicate_noun: What the report calls a replicate.
        min_replicates: With fewer in common, no difference is tested.
        references: Further configurations, which are not ranked. Each configuration of `runs` may
            be compared with one of them, which was chosen before the runs.
    """

    def __init__(
        self,
        runs: RunsByConfiguration,
        criteria: Sequence[Criterion],
        baseline: str | None = None,
        replicate_noun: str = "ordering",
        min_replicates: int = 2,
        references: RunsByConfiguration | None = None,
    ) -> None:
        self.runs = _group_by_replicate(runs)
        self.criteria = criteria
        self.deciding_criteria = [criterion for criterion in criteria if criterion.is_deciding]
        self.replicate_noun = replicate_noun
        signs = {criterion.name: criterion.sign for criterion in self.deciding_criteria}
        self.tasks = rank_tasks(self.runs, signs)
        self._references = _group_by_replicate(references or {})
        self.runs |= self._references
        self.ranking = [name for task in self.tasks for name in task.names]
        self._task_by_name = {name: task for task in self.tasks for name in task.names}
        self._ranked_names = {name for task in self.tasks for name in task.ranked}
        self._baseline = baseline if baseline in self._task_by_name else None
        self._min_replicates = min_replicates
        self._get_effect = functools.cache(self._compute_effect)
        self._get_estimated_effect = functools.cache(self._estimate_effect)
        self._get_winner_bound = functools.cache(self._compute_winner_bound)

    @functools.cached_property
    def comparisons(self) -> list[Comparison]:
        """Each configuration against the baseline, or else against its task's winner."""
        comparisons = []
        for task in self.tasks:
            for name in task.names:
                baseline = task.names[0]
                if self._baseline and self._find_common_replicates(name, self._baseline):
                    baseline = self._baseline
                if name != baseline:
                    comparisons.append(self.compare(name, baseline))
        return [comparison for comparison in comparisons if comparison.differences]

    def compare(self, name: str, baseline: str) -> Comparison:
        """Test one configuration against another of its task, the baseline or a reference."""
        differences = {}
        for criterion in self.criteria:
            if effect := self._get_effect(name, baseline, criterion):
                differences[criterion.name] = self._test_with_correction(
                    name, baseline, criterion, effect
                )
        return Comparison(
            name=name,
            baseline=baseline,
            replicates=self._find_common_replicates(name, baseline),
            differences=differences,
        )

    def compare_with_mean(self, task: Task) -> Difference | None:
        """Test the winner against the mean of the other ranked configurations of `task`.

        This is corrected for the number of possible winners instead of pairs, and the mean varies
        little. It therefore finds a lead that many equal rivals hide from the pairwise tests.

        Returns:
            The difference in the last deciding criterion. None if `task` has too few configurations
            or replicates, or if the winner is not ahead in that criterion.
        """
        if len(task.ranked) < _MIN_MEAN_TEST_COUNT or len(task.replicates) < self._min_replicates:
            return None
        criterion = self.deciding_criteria[-1]
        estimate_pair = criterion.estimate_pair or _get_column_estimator(criterion.name)
        winner, *rivals = task.ranked
        replicates = []
        for key in task.replicates:
            row_pairs = [
                rows
                for rival in rivals
                for rows in zip(
                    self.runs[winner].finished[key], self.runs[rival].finished[key], strict=False
                )
            ]
            pooled = average_pairs(itertools.starmap(estimate_pair, row_pairs))
            if pooled is None:
                return None
            replicates.append(pooled)
        effect = PairedEffect.from_estimates(replicates)
        if criterion.sign * effect.difference <= 0:
            return None
        # Only a lead is ever claimed, which uses half of a two-sided test's level.
        test_count = len(task.ranked) / (2 * _MEAN_TEST_FRACTION)
        factor = self._get_correction_factor(criterion) * test_count
        return _clip_interval(_test_effect(effect, factor), criterion)

    def _find_common_replicates(self, name: str, baseline: str) -> list[ReplicateKey]:
        task = self._task_by_name[name]
        if task is self._task_by_name.get(baseline) and {name, baseline} <= self._ranked_names:
            return task.replicates
        return [key for key in self.runs[name].finished if key in self.runs[baseline].finished]

    def _compute_effect(
        self, name: str, baseline: str, criterion: Criterion
    ) -> PairedEffect | None:
        estimate_pair = criterion.estimate_pair or _get_column_estimator(criterion.name)
        effect = self._get_estimated_effect(name, baseline, estimate_pair)
        if effect and criterion.estimate_support:
            support = self._get_estimated_effect(name, baseline, criterion.estimate_support)
            return replace(effect, support=support, support_sign=criterion.sign)
        return effect

    def _estimate_effect(
        self, name: str, baseline: str, estimate_pair: PairEstimator
    ) -> PairedEffect | None:
        """Return None unless every common replicate has the measure, so that none is selected."""
        replicates = []
        for key in self._find_common_replicates(name, baseline):
            # The robots of a fleet affect each other, so a whole fleet is one replicate.
            rows = self.runs[name].finished[key]
            row_pairs = list(zip(rows, self.runs[baseline].finished[key], strict=False))
            pooled = average_pairs(itertools.starmap(estimate_pair, row_pairs))
            if pooled is None:
                return None
            replicates.append(pooled)
        return PairedEffect.from_estimates(replicates) if replicates else None

    def _test_with_correction(
        self, name: str, baseline: str, criterion: Criterion, effect: PairedEffect
    ) -> Difference:
        if effect.replicate_count < self._min_replicates:
            return Difference(effect=effect, low=-math.inf, high=math.inf, p=1.0)
        task = self._task_by_name[name]
        factor = self._get_correction_factor(criterion) * self._count_tests(task, baseline)
        difference = _test_effect(effect, factor)
        if task is self._task_by_name.get(baseline) and task.names[0] in (name, baseline):
            winner_p, min_lead = self._get_winner_bound(task.names[0], criterion)
            difference = difference._replace(p=min(difference.p, winner_p))
            if winner_p < ALPHA and effect.difference > 0:
                difference = difference._replace(low=max(difference.low, min_lead))
            elif winner_p < ALPHA:
                difference = difference._replace(high=min(difference.high, -min_lead))
        return _clip_interval(difference, criterion)

    def _count_tests(self, task: Task, baseline: str) -> float:
        """Return the divisor of a family's level for a member of `task` against `baseline`."""
        if baseline in self._references:
            return len(self.ranking)
        if task is not self._task_by_name[baseline]:
            return self._cross_task_pair_count
        reserved_fraction = _MEAN_TEST_FRACTION if len(task.ranked) >= _MIN_MEAN_TEST_COUNT else 0
        return math.comb(len(task.names), 2) / (1 - reserved_fraction)

    def _compute_winner_bound(self, winner: str, criterion: Criterion) -> tuple[float, float]:
        """Return the p-value that `winner` beats all of its task, and a lower bound on its lead.

        This is rank verification: where every two-sided test of the winner against another
        configuration rejects, the claim needs no correction for the number of configurations.
        """
        factor = self._get_correction_factor(criterion)
        p = 0.0
        min_lead = math.inf
        for rival in self._task_by_name[winner].names[1:]:
            effect = self._get_effect(rival, winner, criterion)
            if not effect or effect.replicate_count < self._min_replicates:
                return 1.0, 0.0
            lead = -criterion.sign * effect.difference
            if lead <= 0:
                return 1.0, 0.0
            if not p or effect.compute_margin(p / factor) >= lead:
                p = max(p, effect.compute_p(factor))
            min_lead = min(min_lead, lead - effect.compute_margin(ALPHA / factor))
        return p, min_lead

    def _get_correction_factor(self, criterion: Criterion) -> float:
        return self._family_count * max(self._total_weight / criterion.weight, 1)

    @functools.cached_property
    def _family_count(self) -> int:
        contested_count = sum(len(task.names) > 1 for task in self.tasks)
        return contested_count + bool(self._cross_task_pair_count) + bool(self._references)

    @functools.cached_property
    def _cross_task_pair_count(self) -> int:
        """Count all pairs of configurations if the baseline is compared beyond its own task."""
        baseline = self._baseline
        if not baseline:
            return 0
        paired = [name for name in self.ranking if self._find_common_replicates(name, baseline)]
        is_crossing = any(
            self._task_by_name[name] is not self._task_by_name[baseline] for name in paired
        )
        return math.comb(len(paired), 2) if is_crossing else 0

    @functools.cached_property
    def _total_weight(self) -> float:
        """Sum the criteria's weights, except of those on which no two paired runs differ."""
        total = 0.0
        for criterion in self.criteria:
            if not criterion.estimate_support and self._has_variation(criterion.name):
                total += criterion.weight
        return total

    def _has_variation(self, measure: str) -> bool:
        first_values: dict[tuple[ReplicateKey, int], float] = {}
        for configuration in self.runs.values():
            for key, rows in configuration.finished.items():
                for robot_index, row in enumerate(rows):
                    value = get_number(row, measure)
                    if math.isnan(value):
                        continue
                    if first_values.setdefault((key, robot_index), value) != value:
                        return True
        return False


def _group_by_replicate(runs: RunsByConfiguration) -> dict[str, ConfigurationRuns]:
    return {
        name: ConfigurationRuns.from_rows(table.to_dict("records")) for name, table in runs.items()
    }


@functools.cache
def _get_column_estimator(column: str) -> PairEstimator:
    def read_values(row: SummaryRow, baseline_row: SummaryRow) -> tuple[Estimate, Estimate]:
        return Estimate(get_number(row, column)), Estimate(get_number(baseline_row, column))

    return read_values


def _test_effect(effect: PairedEffect, test_count: float) -> Difference:
    margin = effect.compute_margin(ALPHA / test_count)
    return Difference(
        effect=effect,
        low=effect.difference - margin,
        high=effect.difference + margin,
        p=effect.compute_p(test_count),
    )


def _clip_interval(difference: Difference, criterion: Criterion) -> Difference:
    if not difference.is_testable:
        return difference
    return difference._replace(
        low=max(difference.low, -criterion.max_difference),
        high=min(difference.high, criterion.max_difference),
    )


def find_baseline(runs: RunsByConfiguration, requested: str) -> str:
    """Find a configuration by its name in the report, full name, label, agent, features or sharing.

    Raises:
        OrecError: If `requested` matches no configuration, or several.
    """
    columns = ("label", "agent", "features", "sharing")
    first_rows = {name: table.iloc[0].to_dict() for name, table in runs.items()}
    aliases = {
        name: (name, format_configuration_name(row), *(row.get(column) for column in columns))
        for name, row in first_rows.items()
    }
    for index in range(2 + len(columns)):
        matches = [
            name for name in aliases if fold_name(str(aliases[name][index])) == fold_name(requested)
        ]
        if len(matches) > 1:
            raise OrecError(
                f"the baseline {requested!r} fits several configurations. "
                f"Choose one of: {'; '.join(matches)}"
            )
        if matches:
            return matches[0]
    raise create_unknown_name_error("baseline", requested, runs)
