"""An array that grows by rows in amortised constant time."""

import numpy as np

from orec_sim.contracts import Array

_MIN_CAPACITY = 64


class GrowableArray:
    """Stores rows in a buffer with spare capacity. The first row determines their shape.

    Attributes:
        array: A view of the rows in use. Any modification may invalidate an earlier view.
    """

    def __init__(self, dtype: type = np.float32) -> None:
        self._buffer: Array = np.empty(0, dtype)
        self.array: Array = self._buffer

    @classmethod
    def from_array(cls, array: Array) -> GrowableArray:
        """Create one with the rows and the dtype of `array`."""
        rows = cls(array.dtype.type)
        rows.extend(array)
        return rows

    def __len__(self) -> int:
        return len(self.array)

    def append(self, row: Array | float) -> None:
        """Append one row."""
        count = len(self.array)
        if count == len(self._buffer):
            self.reserve(count + 1, *np.shape(row))
        self._buffer[count] = row
        self.array = self._buffer[: count + 1]

    def extend(self, rows: Array) -> None:
        """Append rows. A read-only first matrix, as loaded from a file, is copied only on write."""
        start = len(self)
        end = start + len(rows)
        can_adopt = not rows.flags.writeable and rows.dtype == self._buffer.dtype and rows.ndim > 1
        if start == 0 and can_adopt:
            self._buffer = self.array = rows
        elif len(rows):
            self.reserve(end, *rows.shape[1:])
            self._buffer[start:end] = rows
            self.array = self._buffer[:end]

    def pad_to(self, row_count: int) -> Array:
        """Append rows of zeros until there are `row_count`, and return `array`."""
        if row_count > len(self):
            self.extend(np.zeros((row_count - len(self), *self.array.shape[1:]), self.array.dtype))
        return self.array

    def reserve(self, row_count: int, *row_shape: int) -> None:
        """Ensure capacity for a total of `row_count` rows of `row_shape`."""
        if row_count > len(self._buffer):
            capacity = max(2 * row_count, _MIN_CAPACITY)
            self._buffer = np.empty((capacity, *row_shape), self._buffer.dtype)
            if len(self):
                self._buffer[: len(self)] = self.array
            self.array = self._buffer[: len(self)]

    def delete(self, index: int) -> None:
        """Delete a row, and preserve the order of the others."""
        if not self._buffer.flags.writeable:
            self.reserve(len(self) + 1, *self.array.shape[1:])
        self.array[index:-1] = self.array[index + 1 :]
        self.array = self.array[:-1]
