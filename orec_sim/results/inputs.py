"""The files that a study's plug-ins have read, as stored in `inputs/` of its results."""

from collections.abc import Sequence
from pathlib import Path

from orec_sim.utils.introspection.file_states import UNSTABLE, FileState, format_states, read_states
from orec_sim.utils.io.files import write_atomically
from orec_sim.workers.run_files import INPUTS_DIRECTORY


def read_inputs(results_directory: Path) -> list[FileState]:
    """Return the state of each input that any process has recorded in `results_directory`.

    A record that cannot be read counts as an input that has changed.
    """
    states: list[FileState] = []
    for file in _list_records(results_directory):
        try:
            states += read_states(file)
        except OSError, ValueError:
            states.append(FileState(origin="", path=str(file), stamp="", digest=UNSTABLE))
    return list(dict.fromkeys(states))


def save_inputs(results_directory: Path, states: Sequence[FileState]) -> None:
    """Replace the recorded inputs of `results_directory` with `states`."""
    file = results_directory / INPUTS_DIRECTORY / "verified.jsonl"
    obsolete = set(_list_records(results_directory))
    if states:
        write_atomically(file, format_states(states))
        obsolete.discard(file)
    for record in obsolete:
        record.unlink()


def _list_records(results_directory: Path) -> list[Path]:
    return sorted((results_directory / INPUTS_DIRECTORY).glob("*.jsonl"))
