"""How kernels are compiled and cached."""

import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numba
from numba.core import event

# Full fastmath would assume that NaN and infinity never occur. Kernels never allocate, so
# reference counting (_nrt), which costs an atomic operation for each array passed, is off.
_OPTIONS = {"nogil": True, "fastmath": {"reassoc", "contract"}, "error_model": "numpy", "_nrt": False}
_DIGEST = zlib.crc32(b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py"))))


def kernel(function: Callable[..., Any]) -> Any:
    """Compile `function` on first use, and keep the result on disk where a folder is writable."""
    # numba checks only the function's own file for changes; the digest covers the callees' files.
    function.__qualname__ += f"_{_DIGEST:08x}"
    compiled = numba.njit(no_cfunc_wrapper=True, **_OPTIONS)(function)
    with suppress(RuntimeError):
        compiled.enable_caching()
    return compiled


def part(function: Callable[..., Any]) -> Any:
    """Compile a piece that only kernels call."""
    return numba.njit(forceinline=True, no_cpython_wrapper=True, no_cfunc_wrapper=True, **_OPTIONS)(function)


class _FirstCompilation(event.Listener):
    def __init__(self, announce: Callable[[], None]) -> None:
        self._pending = [announce]

    def on_start(self, _: object) -> None:
        while self._pending:
            self._pending.pop()()

    def on_end(self, _: object) -> None:
        pass


@contextmanager
def on_compile(announce: Callable[[], None]) -> Iterator[None]:
    """Call `announce` once if a kernel must be compiled, rather than read from the cache, in this block."""
    with event.install_listener("numba:compile", _FirstCompilation(announce)):
        yield
