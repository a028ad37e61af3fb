"""The check of a stored file's format version. It is here so that a saved model has it too."""

from typing import Any

FORMAT_VERSION = 1


def check_format_version(
    version: Any, what: object, newest: int = FORMAT_VERSION, error: type[ValueError] = ValueError
) -> None:
    if isinstance(version, bool) or not isinstance(version, int | float) or version < 1 or version % 1:
        raise error(f"{what} has no valid format version: found {version!r}.")
    if version > newest:
        raise error(f"{what} has format version {version}, and this release reads up to {newest}. Upgrade hf-diffnet.")
