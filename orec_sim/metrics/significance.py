"""A paired test with two crossed sources of chance: replicates and clusters of views.

A replicate is one ordering under one seed. A cluster is the views of one physical object. The same
objects recur in every replicate, so more replicates do not reduce the variance due to objects.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from orec_sim.contracts import Array

# Views that are tested and also taught have correlated errors: two mutual nearest neighbours are
# both right or both wrong. This multiplies the variance of a k-NN's accuracy by 1.5 to 1.8.
REUSE_VARIANCE_FACTOR = 1.75
TOLERANCE = 1e-9  # below which a difference is a rounding error
_MIN_P = 1e-9
_BISECTION_STEPS = 30
_MAX_PENDING_ESTIMATES = 16  # whose answers are in memory while runs are averaged
_MAX_RELATIVE_MARGIN = 2.0


class Estimate(NamedTuple):
    """One run's value of a measure, linearised in the answers that it was computed from."""

    value: float
    clusters: Array = np.empty(0, int)  # (n,) the cluster index of each answer
    influences: Array = np.empty(0)  # (n,) each answer's contribution to the error of `value`
    unit: str = ""  # what a cluster is: "object", "view" or "category"
    is_reused: bool = False  # the clusters are also taught, in other folds or replicates


def average_pairs(
    pairs: Iterable[tuple[Estimate, Estimate] | None],
) -> tuple[Estimate, Estimate] | None:
    """Average each side over paired runs, such as the robots of one fleet.

    Returns:
        The two mean estimates, or None if any pair is None or has no value.
    """
    sides: tuple[list[Estimate], list[Estimate]] = ([], [])
    pair_count = 0
    for pair in pairs:
        if pair is None or math.isnan(pair[0].value - pair[1].value):
            return None
        pair_count += 1
        for side, estimate in zip(sides, pair, strict=True):
            side.append(estimate)
            if len(side) > _MAX_PENDING_ESTIMATES:
                side[:] = [_sum_estimates(side)]
    if pair_count == 1:
        return sides[0][0], sides[1][0]
    return _sum_estimates(sides[0], 1 / pair_count), _sum_estimates(sides[1], 1 / pair_count)


def _sum_estimates(estimates: Sequence[Estimate], scale: float = 1.0) -> Estimate:
    """Return `scale` times the sum, with one entry for each cluster that occurs."""
    first = estimates[0]
    value = scale * math.fsum(estimate.value for estimate in estimates)
    if not first.clusters.size:
        return first._replace(value=value)
    clusters = np.concatenate([estimate.clusters for estimate in estimates])
    totals = np.bincount(clusters, np.concatenate([estimate.influences for estimate in estimates]))
    present = np.flatnonzero(np.bincount(clusters))
    return first._replace(value=value, clusters=present, influences=scale * totals[present])


def compute_auroc_influences(scores: Array, is_positive: Array) -> Array:
    """Return each answer's centred placement value, divided by the size of its class."""
    influences = np.empty(len(scores))
    for in_class, sign in ((is_positive, 1), (~is_positive, -1)):
        opposite_scores = np.sort(sign * scores[~in_class])
        lower_count = np.searchsorted(opposite_scores, sign * scores[in_class], "left")
        upper_count = np.searchsorted(opposite_scores, sign * scores[in_class], "right")
        placements = (lower_count + upper_count) / (2 * len(opposite_scores))
        influences[in_class] = (placements - placements.mean()) / len(placements)
    return influences


class ClusterVariance(NamedTuple):
    """The component of a mean difference's variance that is due to the choice of clusters."""

    cluster_count: int = 0
    unit: str = ""
    shared: float = 0.0  # the covariance between replicates, which does not average out
    residual: float = 0.0  # the interaction of cluster and replicate
    degrees_of_freedom: float = 1.0

    @classmethod
    def from_estimates(cls, pairs: Sequence[tuple[Estimate, Estimate]]) -> ClusterVariance:
        """Compute the cluster-robust components from each replicate's two estimates."""
        first = pairs[0][0]
        if not first.clusters.size:
            return cls(unit=first.unit)
        size = 1 + max(estimate.clusters.max(initial=-1) for pair in pairs for estimate in pair)
        totals = np.zeros(size)
        is_present = np.zeros(size, bool)
        cell_sum_of_squares = 0.0
        for estimate, baseline in pairs:
            cells = np.bincount(estimate.clusters, estimate.influences, size)
            cells = cells - np.bincount(baseline.clusters, baseline.influences, size)
            totals += cells
            cell_sum_of_squares += float(cells @ cells)
            is_present[estimate.clusters] = True
            is_present[baseline.clusters] = True
        count = int(is_present.sum())
        if count < 2:
            return cls(cluster_count=count, unit=first.unit)

        squares = (totals / len(pairs)) ** 2
        total = float(squares.sum())
        residual = 0.0
        if len(pairs) > 1:
            residual = max(cell_sum_of_squares / len(pairs) - total, 0) / (len(pairs) - 1)
        shared = max(total - residual, 0) * (REUSE_VARIANCE_FACTOR if first.is_reused else 1)
        # Satterthwaite's formula counts only the clusters on which the two configurations differ.
        effective_count = total**2 / float(squares @ squares) if total > TOLERANCE**2 else count
        return cls(
            cluster_count=count,
            unit=first.unit,
            shared=shared * count / (count - 1),
            residual=residual * count / (count - 1),
            degrees_of_freedom=min(effective_count, count - 1),
        )


@dataclass(frozen=True)
class PairedEffect:
    """The difference between two configurations on the same replicates, and its uncertainty."""

    value: float
    baseline_value: float
    replicate_count: int
    replicate_variance: float  # of the mean difference, from its spread over replicates
    cluster_variance: ClusterVariance
    # For a count that is no sum over answers: the effect on accuracy that must explain it.
    support: PairedEffect | None = None
    support_sign: int = 1  # -1 if a higher accuracy lowers the count

    @classmethod
    def from_estimates(cls, pairs: Sequence[tuple[Estimate, Estimate]]) -> PairedEffect:
        """Build the effect from each replicate's estimates for a configuration and its baseline."""
        values = np.array([(estimate.value, baseline.value) for estimate, baseline in pairs])
        differences = values[:, 0] - values[:, 1]
        return cls(
            value=float(values[:, 0].mean()),
            baseline_value=float(values[:, 1].mean()),
            replicate_count=len(pairs),
            replicate_variance=float(differences.var(ddof=1)) / len(pairs) if len(pairs) > 1 else 0,
            cluster_variance=ClusterVariance.from_estimates(pairs),
        )

    @classmethod
    def from_values(cls, values: ArrayLike, baseline_values: ArrayLike) -> PairedEffect:
        """Build the effect from one value per independent replicate: Student's paired t-test."""
        rows = np.column_stack([values, baseline_values]).astype(float)
        return cls.from_estimates([(Estimate(value), Estimate(other)) for value, other in rows])

    @property
    def difference(self) -> float:
        """The configuration's mean minus the baseline's."""
        difference = self.value - self.baseline_value
        return difference if abs(difference) > TOLERANCE else 0.0

    @property
    def clusters(self) -> ClusterVariance:
        """The clusters that the test allows for."""
        return (self.support or self).cluster_variance

    def compute_margin(self, alpha: float) -> float:
        """Return the half-width of the 1 - `alpha` interval, or infinity for too few units.

        Each variance component has the t quantile of its own degrees of freedom. Pooled degrees of
        freedom would trust two replicates that happen to agree.
        """
        unit_count = self.clusters.cluster_count or self.replicate_count
        # A standard error below one unit's contribution to the difference is not credible.
        if unit_count < 2 or _get_t_quantile(unit_count - 1, alpha) > unit_count:
            return math.inf
        clusters = self.cluster_variance
        cluster_t = _get_t_quantile(clusters.degrees_of_freedom, alpha)
        replicate_t = _get_t_quantile(max(self.replicate_count - 1, 1), alpha)
        unshared = max(replicate_t**2 * self.replicate_variance, cluster_t**2 * clusters.residual)
        margin = math.sqrt(cluster_t**2 * clusters.shared + unshared)
        if self.support is None:
            return margin
        explained = self.support.difference * self.support_sign * math.copysign(1, self.difference)
        relative_margin = (
            self.support.compute_margin(alpha) / explained if explained > 0 else math.inf
        )
        return max(margin, abs(self.difference) * min(relative_margin, _MAX_RELATIVE_MARGIN))

    def compute_p(self, test_count: float = 1) -> float:
        """Return the lowest significance level at which the interval excludes zero.

        Args:
            test_count: The level is divided by this, as in Bonferroni's correction.

        Returns:
            The corrected two-sided p-value, which is at least 1e-9.
        """

        def excludes_zero(p: float) -> bool:
            return self.compute_margin(p / test_count) < abs(self.difference)

        low = _MIN_P
        high = 1.0
        if not excludes_zero(high):
            return high
        if excludes_zero(low):
            return low
        for _ in range(_BISECTION_STEPS):
            middle = math.sqrt(low * high)
            if excludes_zero(middle):
                high = middle
            else:
                low = middle
        return high


def _get_t_quantile(degrees_of_freedom: float, alpha: float) -> float:
    from scipy.special import stdtrit

    return abs(float(stdtrit(degrees_of_freedom, alpha / 2)))
