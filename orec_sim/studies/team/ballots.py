"""The tables of a team's votes and messages, and the measures that follow from them."""

from collections import defaultdict
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

from orec_sim.errors import CorruptResultsError
from orec_sim.protocol.lesson import Event
from orec_sim.protocol.team.flooding import Transmission
from orec_sim.protocol.team.team import Ballot
from orec_sim.results.stored_tables import read_stored_table
from orec_sim.utils.io.csv_files import format_rows

BALLOT_MEASURES = ("own_accuracy", "agreement", "votes")
_TIME_DIGITS = 6


class VoteRow(NamedTuple):
    """One robot's part in one answer. With `step` first, the fields are the columns of votes/."""

    robot: int
    answer: str | None  # its own
    confidence: float | None  # None if it cannot see the object
    votes: int  # that it combined
    decision: str | None


class BallotLog:
    """Accumulates the ballots of one run."""

    def __init__(self) -> None:
        self._vote_rows: list[tuple[Any, ...]] = [("step", *VoteRow._fields)]
        self._message_rows: list[tuple[Any, ...]] = [("step", *Transmission._fields)]
        self._samples = defaultdict[str, list[float]](list)

    def add(self, event: Event, ballot: Ballot) -> None:
        """Record the ballot that preceded `event`."""
        robots = zip(ballot.own_answers, ballot.vote_counts, ballot.decisions, strict=True)
        for index, (answer, vote_count, decision) in enumerate(robots):
            row = VoteRow(
                robot=index,
                answer=answer.category if answer else None,
                confidence=answer.confidence if answer else None,
                votes=vote_count,
                decision=decision.category,
            )
            self._vote_rows.append((event.step, *row))
        for *link, sent_at, arrived_at in ballot.transmissions:
            times = (time and round(time, _TIME_DIGITS) for time in (sent_at, arrived_at))
            self._message_rows.append((event.step, *link, *times))
        if event.given is None and event.known:
            decisions = {decision.category for decision in ballot.decisions}
            self._samples["agreement"].append(len(decisions) == 1)
            self._samples["votes"].append(ballot.vote_counts[0])
        if event.action == "ask":
            self._samples["own_accuracy"] += [
                answer.category == event.category for answer in ballot.own_answers if answer
            ]

    def compute_measures(self) -> dict[str, float]:
        """Return those of `BALLOT_MEASURES` that have a sample."""
        return {name: fmean(samples) for name, samples in self._samples.items()}

    def create_files(self, run_name: str) -> dict[str, str]:
        """Return the contents of the two tables, by their path in the results directory."""
        return {
            f"votes/{run_name}.csv": format_rows(self._vote_rows),
            f"messages/{run_name}.csv": format_rows(self._message_rows),
        }


def read_votes(directory: Path, run_name: str) -> dict[int, list[VoteRow]]:
    """Read a run's votes, by step. Raises `CorruptResultsError` if their table is invalid."""
    file = directory / "votes" / f"{run_name}.csv"
    return _read_rows(file, VoteRow, (int, str, float, int, str))


def read_messages(directory: Path, run_name: str) -> dict[int, list[Transmission]]:
    """Read a run's messages, by step. Raises `CorruptResultsError` if their table is invalid."""
    file = directory / "messages" / f"{run_name}.csv"
    return _read_rows(file, Transmission, (int, int, int, int, float, float))


def _read_rows(file: Path, row_type: Any, parsers: tuple[type, ...]) -> dict[int, list[Any]]:
    names = ("step", *row_type._fields)
    table = read_stored_table(file, names).require_complete()
    rows = defaultdict(list)
    try:
        for step, *cells in zip(*map(table.get_column, names), strict=True):
            values = (
                parse(cell) if cell or parse is int else None
                for parse, cell in zip(parsers, cells, strict=True)
            )
            rows[int(step)].append(row_type(*values))
    except ValueError as error:
        raise CorruptResultsError(file, f"a cell is not a number: {error}") from None
    return rows
