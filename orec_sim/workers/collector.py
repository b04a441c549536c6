"""The collector, which aggregates the running statistics of the runs in progress.

Results do not depend on it: each run computes its final metrics itself. After a restart, the
statistics of a run cover the events since the restart.
"""

from collections import defaultdict
from itertools import islice

from orec_sim.metrics.accumulators import MetricAccumulator


class Collector:
    """Merges the metrics that job runners send, run by run."""

    def __init__(self) -> None:
        self._metrics_by_run: defaultdict[str, MetricAccumulator] = defaultdict(MetricAccumulator)

    def record_metrics(self, run_name: str, first_step: int, metrics: MetricAccumulator) -> None:
        """Merge the metrics of consecutive events of a run, and ignore a duplicate delivery.

        The sender accumulates the events, since one collector could not process them all.

        Args:
            run_name: The name of the run.
            first_step: The step of the first event. Step 1 resets a run that was started again.
            metrics: The accumulator of those events.
        """
        if first_step == 1:
            self._metrics_by_run[run_name] = MetricAccumulator()
        if first_step > self._metrics_by_run[run_name].last_step:
            self._metrics_by_run[run_name].extend(metrics)

    def get_progress(self, count: int) -> list[tuple[int, float]]:
        """Return the number of categories and the accuracy of the `count` latest runs."""
        return [
            (
                metrics.known_count,
                metrics.correct_counts.total() / max(metrics.question_counts.total(), 1),
            )
            for metrics in islice(reversed(self._metrics_by_run.values()), count)
        ]

    def remove_run(self, run_name: str) -> None:
        """Discard the statistics of a run that has ended, if there are any."""
        self._metrics_by_run.pop(run_name, None)
