"""The errors of teams of one, two and three robots."""

from unittest import mock

import orec_sim
from benchmarks.common import create_temp_directory
from orec_sim.protocol.team.team import Team

_SEED = 0  # The voting rule was chosen on seed 1.


def _run_teams(**settings):
    results = orec_sim.run(
        "team", seed=_SEED, orderings=1, out=create_temp_directory(), quiet=True, **settings
    )
    return results.summary.to_dict("records")


def measure_errors():
    """Run the first ordering of the `team` experiment, and again with votes that teach nobody."""
    yield (
        *("Robots", "Questions", "Errors", "gca", "Error ratio"),
        *("Accuracy before the vote", "Views stored by robot 0", "Bytes sent"),
    )
    rows = {str(row["robots"]): row for row in _run_teams(workers=0)}
    with mock.patch.object(Team, "_teach_outvoted_robots"):
        [rows["3, outvoted robots learn nothing"]] = _run_teams(robots=3, workers=0)
    for name, row in rows.items():
        yield (
            name,
            row["qci"],
            row["corrections"],
            f"{row['gca']:.3f}",
            f"{(1 - row['gca']) / (1 - rows['1']['gca']):.2f}",
            f"{row['own_accuracy']:.3f}",
            round(row["aic"] * row["nlc"]),
            f"{row['bytes_sent']:,}",
        )


TABLES = {"errors": measure_errors}
