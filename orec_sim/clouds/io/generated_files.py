"""Output of orec-sim that may lie among a user's files, and must not be read as input."""

import os
from pathlib import Path

from orec_sim.errors import OrecError

RENDER_STAGING_NAME = ".unfinished-render"


def require_finished_render(directory: str | os.PathLike[str]) -> None:
    """Check that `directory` is not the output of a render that is running or was interrupted.

    Raises:
        OrecError: `directory` contains the staging directory of a render.
    """
    if Path(directory, RENDER_STAGING_NAME).exists():
        raise OrecError(
            f"{directory} is an incomplete data set: its render is running or was interrupted. "
            "Run the same render command again to finish it."
        )
