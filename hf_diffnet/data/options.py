"""What a user can tell the reader when a file doesn't speak for itself."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from ..errors import DataError
from ..files import StrPath

Columns = str | Sequence[str] | None


@dataclass(frozen=True)
class ReadOptions:
    """How to read data whose place or columns the reader can't tell by itself.

    Attributes:
        data_dir: The folder of the named splits, such as `v1.0:test`. The default is `$HF_DIFFNET_DATA`.
        story_column: The story's column, or one for each sentence. Without a header, a column's number from 1.
        ending_column: The column of a list of endings, or one for each ending.
        label_column: The answer's column.
        label_base: The number that means the first ending, 0 or 1.
        labels: A file with an answer a line. Where several DATA are read, give `{DATA: file}`.

    Example:
        >>> options = ReadOptions(story_column="plot", ending_column=["left", "right"], label_base=1)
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


class NoAnswers(ReadOptions):
    """For a caller that needs no answers, as in `NoAnswers(**vars(options))`. None is read, so none can be at fault."""
