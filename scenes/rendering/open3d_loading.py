"""The import of Open3D, with any system libraries that `make install` put in the environment."""

import ctypes
import functools
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

from orec_sim.errors import OrecError


@functools.cache
def load_open3d() -> Any:
    """Preload the bundled system libraries, and return the `open3d` module.

    Raises:
        OrecError: If the import fails.
    """
    pending = set(Path(sys.prefix, "lib", "open3d-libraries").glob("*"))
    for _ in range(len(pending)):  # A library loads only after its dependencies.
        for library in sorted(pending):
            with suppress(OSError):
                ctypes.CDLL(str(library))
                pending.remove(library)
    try:
        import open3d
    except (ImportError, OSError) as error:
        raise OrecError(
            f"Open3D does not load: {error}. To install its system libraries, run this in "
            f"orec-sim's source directory: {sys.executable} .ci/open3d_libraries.py"
        ) from None
    return open3d
