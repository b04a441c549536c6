"""Adding recovery advice to errors about corrupt files in a results directory."""

import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from orec_sim.errors import CorruptResultsError, OrecError
from orec_sim.results.record import is_from_this_version, read_record
from orec_sim.studies.kind_registry import StoredKind, find_stored_kind


@contextmanager
def advise_on_corruption(kind: type[StoredKind] | None = None) -> Iterator[None]:
    """Raise a `CorruptResultsError` of the block as an `OrecError` that says how to recover.

    Args:
        kind: The kind of the study. By default it is looked up from experiment.yaml.
    """
    try:
        yield
    except CorruptResultsError as error:
        raise OrecError(f"{error}. {_get_advice(error.file, kind)}") from None


def _get_advice(file: Path, kind: type[StoredKind] | None) -> str:
    if file.name in ("experiment.yaml", "fingerprints.csv", "steps.csv"):
        return "Restore it from a copy, or run the study anew with another `out`."
    directory = file.parent if file.name == "summary.csv" else file.parent.parent
    record = read_record(directory)
    kind = kind or find_stored_kind(record["provenance"]["study"])
    if not kind.can_repeat:
        return "Restore it from a copy."
    # A whole shell command, to be pasted, so it keeps its flag for Python callers too.
    quoted = shlex.quote(str(directory))
    command = f"orec-sim {kind.command} {quoted}"
    if not is_from_this_version(record):
        return f"Restore it from a copy, or run the study anew: {command}"
    return (
        f"Restore it from a copy, or move it out of the directory and run: {command} --out {quoted}"
    )
