"""Knowing files by their contents, and writing them so that a half-written one never has its final name."""

import errno
import hashlib
import json
import os
import stat
import sys
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

from .errors import DiffNetError

StrPath = str | os.PathLike[str]
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


def cache_folder() -> Path:
    """Where what can be made again is kept."""
    from huggingface_hub import constants

    return Path(constants.HF_HOME, "hf-diffnet")


def sync(path: Path) -> None:
    """Put a file's bytes on the disk, so that a rename can't outlive them in a power cut."""
    with open(path, "rb+") as file:
        os.fsync(file.fileno())


@contextmanager
def atomic_path(path: StrPath) -> Iterator[Path]:
    """Give a temporary path that replaces `path` if the block ends well, and is removed otherwise.

    A file that is replaced keeps its permissions, and its new content is never open to more people than the old.
    """
    target = Path(path)
    if target.is_dir():
        raise DiffNetError(f"{path} is a folder. Name a file to write.")
    if target.exists() and not target.is_file():  # a pipe or a device, which a rename would destroy
        yield target
        return
    target = target.resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    partial = target.with_name(f".partial-{uuid.uuid4().hex[:8]}-{target.name}")
    old = target.stat() if target.exists() else None
    try:
        if old:
            partial.touch(0o600)
        yield partial
        sync(partial)
        if old:
            with suppress(OSError, AttributeError):  # not every user, file system or platform can give a file away
                os.chown(partial, -1, old.st_gid)
            with suppress(PermissionError):  # some shared drives have no modes
                partial.chmod(stat.S_IMODE(old.st_mode))
        os.replace(partial, target)
    except OSError as error:
        if error.errno in _NO_ROOM and error.filename is None or error.filename == str(partial):
            error.filename = os.fspath(path)  # a failed write names no file, or the temporary one
        raise
    finally:
        partial.unlink(missing_ok=True)


def write_text(path: StrPath, text: str) -> None:
    """Write UTF-8, whole or not at all."""
    with atomic_path(path) as partial:
        partial.write_text(text, encoding="utf-8")


def write_json(path: StrPath, value: Any) -> None:
    """Write indented JSON, whole or not at all."""
    write_text(path, json.dumps(value, indent=2, ensure_ascii=False, allow_nan=False) + "\n")


@lru_cache(maxsize=256)
def _hash_once(path: Path, *_identity: int) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:16]


def file_hash(path: Path) -> str:
    """A short hash of the contents. A large file is read again only if it has changed."""
    status = path.stat()
    # A small file can be rewritten within one tick of the file system's clock.
    hashing = _hash_once if status.st_size > 1 << 20 else _hash_once.__wrapped__
    return hashing(path, status.st_dev, status.st_ino, status.st_size, status.st_ctime_ns, status.st_mtime_ns)


def refuse_overwriting_inputs(outputs: Iterable[StrPath | None], inputs: Iterable[StrPath | None]) -> None:
    """Stop if an output is one of the inputs or another output, under any spelling or link.

    A file that the shell gave as standard input is an input too.
    """
    sources = [os.stat(source) for source in inputs if source is not None and os.path.exists(source)]
    with suppress(AttributeError, OSError, ValueError):  # standard input is closed, or is no real file
        if stat.S_ISREG((given := os.fstat(sys.stdin.fileno())).st_mode):
            sources.append(given)
    seen: set[Path] = set()
    for output in outputs:
        if output is None:
            continue
        target = Path(output).resolve()
        if target in seen:
            raise DiffNetError(f"Two outputs would both be written to {output}. Give each its own name.")
        seen.add(target)
        if target.exists() and any(os.path.samestat(target.stat(), source) for source in sources):
            raise DiffNetError(f"{output} is an input of this command, and would be replaced. Choose another name.")
