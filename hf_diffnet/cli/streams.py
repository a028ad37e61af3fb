"""Output that a command can go on without, once its reader, such as `head`, has left."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from typing import Any, TextIO, cast


class _Outliving:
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
