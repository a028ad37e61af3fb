"""What a command may change in its whole process, and a library mustn't: settings for speed, and standard output."""

import ctypes
import gc
import os
import platform
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from typing import Any, TextIO, cast

from ..environment import ALLOCATOR_VARIABLES

# How often a waiting thread of torch's looks for work before it sleeps. OpenMP's own 300,000 starve a busy machine.
SPINS = 5000
# The numbers of glibc's M_TRIM_THRESHOLD, M_MMAP_MAX and M_ARENA_MAX, with the values for one heap that never shrinks.
_KEEP_MEMORY = {-1: -1, -4: 0, -8: 1}


def tune_process(trains: bool) -> None:
    """torch reads the variables once, so this comes before it is imported. The user's own settings win."""
    if "OMP_WAIT_POLICY" not in os.environ:
        os.environ.setdefault("GOMP_SPINCOUNT", str(SPINS))
    if os.path.isdir("/sys/kernel/mm/transparent_hugepage"):
        os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")  # a large tensor then costs far fewer page faults
    gc.set_threshold(100_000)  # at Python's 700, the collector walks through all that is imported, again and again
    if trains and platform.libc_ver()[0] == "glibc" and not any(n.startswith(ALLOCATOR_VARIABLES) for n in os.environ):
        for setting in _KEEP_MEMORY.items():  # or each step gives back its gradients' pages, and asks for them again
            ctypes.CDLL(None).mallopt(*setting)


class _Outliving:
    """A stream that writes to nowhere once its reader, such as `head`, has left."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def write(self, text: str) -> int:
        try:
            self._stream.write(text)
            self._stream.flush()
        except BrokenPipeError:
            with open(os.devnull, "wb") as nowhere:
                os.dup2(nowhere.fileno(), self._stream.fileno())
        return len(text)


@contextmanager
def outliving_readers() -> Iterator[None]:
    """For work that must be finished whether or not anyone reads what it prints, such as writing a file."""
    with redirect_stdout(cast(TextIO, _Outliving(sys.stdout))), redirect_stderr(cast(TextIO, _Outliving(sys.stderr))):
        yield
