"""What a user can tell the reader when a file doesn't speak for itself."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from ..errors import DataError
from ..files import StrPath

Columns = str | Sequence[str] | None


@dataclass(frozen=True)
class ReadOptions:
    """Where named splits lie, which columns to read, and whether answers count from 0 or from 1.

    `labels` is a file with an answer a line. Where several DATA are read, give it as `{DATA: file}`.
    """

    data_dir: StrPath | None = None
    story_column: Columns = None
    ending_column: Columns = None
    label_column: str | None = None
    label_base: int | None = None
    labels: StrPath | Mapping[str, StrPath] | None = None
    #: The column of the rows' ids, where the data has one of this name.
    id_column: str | None = None

    def __post_init__(self) -> None:
        if self.label_base not in (None, 0, 1):
            raise DataError(f"--label-base is 0 or 1, not {self.label_base!r}.")


class AnyTable(ReadOptions):
    """For a file that needn't hold stories. Its header, if it has one, is its first row."""
