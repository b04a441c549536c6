"""Starting studies, and reading what they wrote."""

import sys
from pathlib import Path


def build_command(*arguments):
    """Return the argument list that runs orec-sim in a new process."""
    return [sys.executable, "-m", "orec_sim", *map(str, arguments)]


def get_plug_in_spec(name):
    """Return the spec that names a class of plug_ins.py, with any settings."""
    return f"{Path(__file__).with_name('plug_ins.py')}:{name}"


def read_event_files(results_directory):
    """Return the bytes of each events file, by its name."""
    events_directory = Path(results_directory, "events")
    event_files = {file.name: file.read_bytes() for file in events_directory.glob("*.csv")}
    assert event_files
    return event_files
