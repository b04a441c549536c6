"""A wrapper around one PyBullet connection."""

import ctypes
import functools
import os
import sys
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from orec_sim.errors import OrecError


class Contact(NamedTuple):
    """A contact point with another body."""

    other_handle: int
    normal_z: float  # of the unit normal that points away from the other body
    distance: float  # metres; negative for penetration


class BulletClient:
    """Expose PyBullet's constants, and its functions bound to a new connection.

    Raises:
        OrecError: If `gui` is set and there is no display.
    """

    def __init__(self, gui: bool = False) -> None:
        # Without a display, PyBullet's window code terminates the process.
        if gui and sys.platform == "linux" and not os.environ.get("DISPLAY"):
            raise OrecError("`gui` needs a display, but the variable DISPLAY is not set")
        with suppress_native_output():
            import pybullet

            self._id = pybullet.connect(pybullet.GUI if gui else pybullet.DIRECT)
        self._module = pybullet
        self._argument_lists: dict[str, list[Any]] = {}
        self._row_lists: dict[str, list[list[float]]] = {}
        self._finalizer = weakref.finalize(self, _disconnect, pybullet, self._id)

    def close(self) -> None:
        """Disconnect from PyBullet. A second call does nothing."""
        self._finalizer()

    def create_mesh_shape(self, create_shape: Any, **arguments: Any) -> int:
        """Create a mesh shape from arrays, and return its handle.

        Args:
            create_shape: `createCollisionShape` or `createVisualShape` of this client.
            **arguments: Its keyword arguments, which may be NumPy arrays.
        """
        for name, value in arguments.items():
            if isinstance(value, np.ndarray):
                arguments[name] = self._copy_to_reused_list(name, value)
        return int(create_shape(self.GEOM_MESH, **arguments))

    def get_contacts(self, handle: int, **filters: int) -> list[Contact]:
        """Return the contacts of a body. `filters` are passed to `getContactPoints`."""
        return [
            Contact(other_handle=point[2], normal_z=point[7][2], distance=point[8])
            for point in self.getContactPoints(handle, **filters)
        ]

    def _copy_to_reused_list(self, name: str, array: np.ndarray) -> list[Any]:
        """Reuse one list per argument name, since PyBullet leaks each list and row it receives."""
        values = self._argument_lists.setdefault(name, [])
        values[:] = array.tolist()
        if array.ndim > 1:
            rows = self._row_lists.setdefault(name, [])
            rows += ([] for _ in range(len(values) - len(rows)))
            for row, row_values in zip(rows, values, strict=False):
                row[:] = row_values
            values[:] = rows[: len(values)]
        return values

    def __getattr__(self, name: str) -> Any:
        attribute = getattr(self._module, name)
        if callable(attribute) and name != "error":
            attribute = functools.partial(attribute, physicsClientId=self._id)
        setattr(self, name, attribute)
        return attribute


def _disconnect(pybullet: Any, client_id: int) -> None:
    if pybullet.isConnected(client_id):
        pybullet.disconnect(client_id)


@contextmanager
def suppress_native_output() -> Iterator[None]:
    """Discard writes to file descriptors 1 and 2, where PyBullet's C code prints its messages."""
    backups = {descriptor: os.dup(descriptor) for descriptor in (1, 2)}
    try:
        with open(os.devnull, "wb") as null_device:  # noqa: PTH123
            for descriptor in backups:
                os.dup2(null_device.fileno(), descriptor)
        yield
    finally:
        if os.name == "posix":
            ctypes.CDLL(None).fflush(None)
        for descriptor, backup in backups.items():
            os.dup2(backup, descriptor)
            os.close(backup)
