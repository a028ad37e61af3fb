"""`dtype="int8"`: a quantised export that is made once and kept."""

import hashlib
import logging
import os
from collections.abc import Callable
from contextlib import suppress
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..errors import ModelError
from ..files import cache_folder, write_json
from ..modeling.files_diffnet import stored_kind
from ..storage.folder import claim, new_model, read_adapter, read_json
from .exported import ExportedSystem

if TYPE_CHECKING:
    from .diffnet import DiffNetSystem

logger = logging.getLogger(__name__)

SEAL = "seal.json"
LIBRARIES = ("torch", "transformers", "tokenizers", "onnx", "onnxruntime")


def _state(folder: Path, pattern: str = "[!.]*") -> dict[str, list[int]]:
    """Each file's size and time of change. Hashing the weights would take longer than the answer does."""
    files = {file.name: file.stat() for file in folder.glob(pattern) if file.is_file() and file.name != SEAL}
    return {name: [status.st_size, status.st_mtime_ns] for name, status in files.items()}


def _version(library: str) -> str | None:
    with suppress(PackageNotFoundError):  # such as onnxruntime-gpu, which has another name
        return version(library)
    return None


class CachedExport:
    """The one export of a model's folder. When the model or a version changes, it is replaced."""

    def __init__(self, source: Path) -> None:
        package = Path(__file__).parents[1]
        name = hashlib.sha256(os.fsencode(source.resolve())).hexdigest()[:16]
        self.folder = cache_folder() / "exports" / f"{name}-int8"
        self.key: dict[str, Any] = {
            "model": _state(source),
            "encoder": stored_kind(source) == "adapter" and _state(Path(read_adapter(source)["encoder"])),
            "code": _state(package / "modeling", "*.py") | _state(package / "systems", "export*.py"),
            "versions": {library: _version(library) for library in LIBRARIES},
        }

    def _seal(self) -> dict[str, Any]:
        return self.key | {"files": _state(self.folder)}

    def open(self) -> ExportedSystem | None:
        """None if there is none, or it is stale or damaged."""
        with suppress(Exception):  # ONNX Runtime and tokenizers share no narrower class
            return ExportedSystem(self.folder) if read_json(self.folder / SEAL) == self._seal() else None
        return None

    def make(self, original: Callable[[], "DiffNetSystem"], name: object) -> ExportedSystem:
        from filelock import FileLock

        from .exporting import write_export

        try:
            self.folder.mkdir(parents=True, exist_ok=True)
            with FileLock(self.folder / ".making"), claim(self.folder):
                if made_meanwhile := self.open():
                    return made_meanwhile
                system = original()
                logger.warning(f"Exporting {name} to {self.folder}, once.")
                with new_model(self.folder, "onnx") as staging:
                    write_export(system, staging, int8=True)
                write_json(self.folder / SEAL, self._seal())
                return ExportedSystem(self.folder)
        except OSError as error:
            raise ModelError(f"Couldn't keep an export of {name} in {self.folder}: {error}") from error
