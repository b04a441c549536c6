"""Group configurations by the task that they faced, and rank them on the same runs."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import NamedTuple

from orec_sim.reporting.analysis.names import SummaryRow

ReplicateKey = tuple[str, int]  # the summary's `pairing` and `ordering`
Replicates = Mapping[
    ReplicateKey, Sequence[SummaryRow]
]  # one row each, or one per robot of a fleet


class ConfigurationRuns(NamedTuple):
    """The runs of one configuration. A replicate has failed if any of its runs has."""

    finished: Replicates
    failed: Replicates

    @classmethod
    def from_rows(cls, rows: Sequence[SummaryRow]) -> ConfigurationRuns:
        """Group rows of a summary by replicate."""
        replicates = defaultdict(list)
        for row in sorted(rows, key=lambda row: row["run"]):
            replicates[get_replicate_key(row)].append(row)
        failed = {
            key: [row for row in members if isinstance(row["error"], str)]
            for key, members in replicates.items()
        }
        return cls(
            finished={key: replicates[key] for key in sorted(replicates) if not failed[key]},
            failed={key: failed[key] for key in sorted(replicates) if failed[key]},
        )

    @property
    def first_row(self) -> SummaryRow:
        """A row that holds the configuration's settings."""
        return next(iter((self.finished or self.failed).values()))[0]

    def compute_mean(self, measure: str, keys: Sequence[ReplicateKey] | None = None) -> float:
        """Return the mean over `keys`, by default all finished replicates, or NaN if unmeasured."""
        replicates = (self.finished[key] for key in (self.finished if keys is None else keys))
        values = [get_number(row, measure) for rows in replicates for row in rows]
        return fmean([value for value in values if not math.isnan(value)] or [math.nan])


class Task(NamedTuple):
    """Configurations with the same teacher, threshold, data, split and number of robots."""

    ranked: list[str]  # the best first
    unranked: list[str]  # with failed runs, a single run, or no value of a deciding measure
    replicates: list[ReplicateKey]  # that all of `ranked` finished

    @property
    def names(self) -> list[str]:
        """Every configuration of the task that finished a run."""
        return self.ranked + self.unranked


def get_replicate_key(row: SummaryRow) -> ReplicateKey:
    """Return the key that is equal for runs that met the same views in the same order."""
    ordering = get_number(row, "ordering")
    return row["pairing"], 0 if math.isnan(ordering) else int(ordering)


def get_number(row: SummaryRow, column: str) -> float:
    """Return a cell as a float, or NaN if it is empty or absent."""
    value = row.get(column)
    return math.nan if value is None else float(value)


def rank_tasks(runs: Mapping[str, ConfigurationRuns], signs: Mapping[str, int]) -> list[Task]:
    """Rank the configurations of each task.

    Args:
        runs: The runs of each configuration.
        signs: The deciding measures in order of priority, with -1 where lower is better.

    Returns:
        The tasks, beginning with those that have several configurations and the most runs.
    """
    groups: dict[str, list[str]] = {}
    first_members: dict[tuple[str, ...], str] = {}
    for name, configuration in runs.items():
        if not configuration.finished:
            continue
        teacher = [str(configuration.first_row.get(column)) for column in ("teacher", "threshold")]
        keys = [
            (*teacher, pairing) for pairing, _ in (*configuration.finished, *configuration.failed)
        ]
        first_member = next((first_members[key] for key in keys if key in first_members), name)
        first_members |= dict.fromkeys(keys, first_member)
        groups.setdefault(first_member, []).append(name)
    tasks = [_rank_task({name: runs[name] for name in names}, signs) for names in groups.values()]

    def get_priority(task: Task) -> tuple[float, ...]:
        run_count = sum(len(runs[name].finished) for name in task.names)
        sort_key = _compute_sort_key(runs[task.names[0]], signs, None)
        return bool(task.ranked), len(task.names) > 1, run_count, *sort_key

    return sorted(tasks, key=get_priority, reverse=True)


def _rank_task(runs: Mapping[str, ConfigurationRuns], signs: Mapping[str, int]) -> Task:
    measured = [
        name
        for name, configuration in runs.items()
        if not any(math.isnan(configuration.compute_mean(measure)) for measure in signs)
    ]
    # A configuration that fails on hard replicates must not win on the easy ones.
    eligible = [name for name in measured if not runs[name].failed] or measured
    repeated = [name for name in eligible if len(runs[name].finished) > 1]
    if len(repeated) > 1:
        eligible = repeated
    key_sets = [set(runs[name].finished) for name in eligible]
    replicates = sorted(set.intersection(*key_sets)) if key_sets else []
    ranked = eligible if replicates else []
    ranked_names = set(ranked)
    unranked = [name for name in runs if name not in ranked_names]
    return Task(
        ranked=sorted(
            ranked, key=lambda name: _compute_sort_key(runs[name], signs, replicates), reverse=True
        ),
        unranked=sorted(
            unranked, key=lambda name: _compute_sort_key(runs[name], signs, None), reverse=True
        ),
        replicates=replicates,
    )


def _compute_sort_key(
    runs: ConfigurationRuns, signs: Mapping[str, int], keys: Sequence[ReplicateKey] | None
) -> tuple[float, ...]:
    means = (sign * runs.compute_mean(measure, keys) for measure, sign in signs.items())
    return tuple(-math.inf if math.isnan(mean) else round(mean, 9) for mean in means)
