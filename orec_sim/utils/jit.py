"""Numba compilation settings shared by every hot loop.

Numba's disk cache detects changes only in the file that defines a kernel, so a kernel must not call
a kernel from another file. Compose such kernels in Python instead.
"""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numba
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys

# Inside a kernel, a scalar may have any bit width, selected with NumPy's scalar types.
Float = Any
Int = Any

# These fastmath flags allow vectorized reductions and preserve NaN and infinity semantics.
_OPTIONS = {
    "fastmath": {"reassoc", "contract", "nsz"},
    "error_model": "numpy",
    "no_cfunc_wrapper": True,
}


class _KernelCache(FunctionCache):
    """Numba's disk cache, without the half second in which it imports all of its compiler.

    Cached machine code needs only Numba's runtime. A compilation imports the rest by itself.
    """

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        """Return the compiled kernel for the signature `sig`, or None if it is not cached."""
        initialize_runtime()
        with self._guard_against_spurious_io_errors():
            return self._load_overload(sig, target_context)


def kernel[F: Callable[..., Any]](function: F) -> F:
    """Compile `function` on its first call, without the GIL, and cache the result on disk."""
    compiled = numba.njit(function, nogil=True, **_OPTIONS)
    with suppress(RuntimeError):  # No cache directory is writable, so each process compiles.
        compiled._cache = _KernelCache(function)
    return compiled


def inline[F: Callable[..., Any]](function: F) -> F:
    """Compile a small helper that is always inlined into the calling kernel."""
    return numba.njit(function, forceinline=True, **_OPTIONS)


def initialize_runtime() -> None:
    """Register the native symbols that kernels link to, unless that is done already."""
    import numba.cpython.hashing  # noqa: F401 (it registers the hash secret)
    from numba.core.registry import cpu_target

    rtsys.initialize(cpu_target.target_context)


def is_disk_cache_empty(compiled_kernel: Any) -> bool:
    """Return whether the kernel has a cache directory that holds no compiled kernel yet."""
    cache_directory = compiled_kernel.stats.cache_path
    return bool(cache_directory) and not any(Path(cache_directory).glob("*.nbi"))
