"""Which columns hold the story, the endings and the answer."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from .options import Columns, ReadOptions
from .problems import RowError, quote, quote_all

# Names are compared in the form that `plain` gives them. Each may stand alone, or be a stem with a number.
STORY_NAMES = ("story", "sentences", "context", "ctx", "premise")
STORY_STEMS = ("inputsentence", "sentence", "story", "sent")
STORY_FALLBACKS = ("startphrase", "text", "prompt", "sentence")
ENDING_NAMES = ("endings", "choices", "options", "candidates")
ENDING_STEMS = ("randomfifthsentencequiz", "sentencequiz", "ending", "choice", "option", "candidate")
LABEL_BASES = {"label": 0, "labels": 0, "answerrightending": 1}
LABEL_FALLBACKS = ("answer", "answerkey", "gold", "goldlabel", "correct", "correctanswer", "correctending", "target")
ID_NAMES = ("id", "inputstoryid", "storyid", "idx", "ind")


@dataclass(frozen=True)
class Layout:
    """Column names as the file spells them. A corpus has no `endings`."""

    story: tuple[str, ...]
    endings: tuple[str, ...]
    label: str | None
    label_base: int | None
    id: str | None
    ending_start: str | None  # SWAG's sent2
    question: str | None  # COPA's cause or effect
    fewest_sentences: int


def plain(name: str) -> str:
    return re.sub(r"[\W_]+", "", name.casefold())


class _Header:
    def __init__(self, names: Sequence[str]) -> None:
        self.names = names
        self.spellings: dict[str, list[str]] = {}
        for name in names:
            self.spellings.setdefault(plain(name), []).append(name)

    def get(self, key: str) -> str | None:
        found = self.spellings.get(key, [])
        if len(found) > 1:
            raise RowError(f"the columns {quote_all(found)} have one name. Rename or remove all but one.")
        return found[0] if found else None

    def chosen(self, columns: Columns, option: str) -> tuple[str, ...]:
        found: list[str] = []
        for wanted in [columns] if isinstance(columns, str) else columns or ():
            if name := wanted if self.names.count(wanted) == 1 else plain(wanted) and self.get(plain(wanted)):
                found.append(name)
            elif "," in wanted:
                found += self.chosen(wanted.split(","), option)
            else:
                raise self.lacks(f"there is no column {quote(wanted)} for {option}.")
        return tuple(found)

    def series(self, stem: str) -> tuple[str, ...]:
        """The columns `stem`1, `stem`2, ... or `stem`A, `stem`B, ..., in order."""
        marks = [key[len(stem) :] for key in self.spellings if key.startswith(stem)]
        numbered = sorted((int(mark), mark) for mark in marks if re.fullmatch("[0-9]{1,5}", mark))
        if not numbered and {"a", "b"} <= set(marks):
            numbered = sorted((ord(mark) - ord("a"), mark) for mark in marks if re.fullmatch("[a-r]", mark))
        names = tuple(self.get(stem + mark) or "" for _, mark in numbered)
        first = min(1, numbered[0][0]) if numbered else 0
        if stem != "sent" and [number for number, _ in numbered] != list(range(first, first + len(names))):
            raise RowError(f"a column seems to be missing from {quote_all(names)}.")
        return names

    def only(self, names: Sequence[str], stems: Sequence[str], what: str, option: str) -> tuple[str, ...]:
        found: list[tuple[str, ...]] = [(name,) for key in names if (name := self.get(key))]
        found += [series for stem in stems if (series := self.series(stem))]
        if len(found) > 1:
            rivals = " or in ".join(map(quote_all, found))
            raise RowError(f"the {what} could be in {rivals}. Choose with {option}.")
        return found[0] if found else ()

    def lacks(self, cause: str) -> RowError:
        return RowError(f"{cause} The columns are {quote_all(self.names)}.")


def _story_columns(header: _Header, options: ReadOptions) -> tuple[str, ...]:
    if chosen := header.chosen(options.story_column, "--story-column"):
        return chosen
    if _is_swag(header):
        return (header.get("sent1") or "",)
    story = header.only(STORY_NAMES, STORY_STEMS, "story", "--story-column")
    story = story or header.only(STORY_FALLBACKS, (), "story", "--story-column")
    if not story:
        raise header.lacks("no column holds the story. Call it 'story', or name it with --story-column.")
    if plain(story[0]) == "inputsentence1" and len(story) < 4:
        raise header.lacks(f"the column {quote(story[0].replace('1', str(len(story) + 1)))} is missing.")
    return story


def _is_swag(header: _Header) -> bool:
    return {"sent1", "sent2", "ending0"} <= header.spellings.keys() and "sent3" not in header.spellings


def _ending_columns(header: _Header, options: ReadOptions) -> tuple[str, ...]:
    endings = header.chosen(options.ending_column, "--ending-column")
    endings = endings or header.only(ENDING_NAMES, ENDING_STEMS, "endings", "--ending-column")
    if len(endings) == 1 and plain(endings[0]).endswith("sentencequiz1"):
        raise header.lacks(f"the second ending's column, {quote(endings[0].replace('1', '2'))}, is missing.")
    return endings


def _no_endings(header: _Header, story: Sequence[str]) -> RowError:
    if len(story) == 5 or {plain(name) for name in header.names} == {"id", "story"}:
        return RowError(
            "there are no endings. Whole stories with no wrong endings, as in ROCStories, can be a language model's "
            "corpus (--set corpus=DATA), but training and scoring need two or more endings a row, as in v1.0:val. "
            "If columns hold them, name those with --ending-column."
        )
    return header.lacks(
        "no column holds the endings. Call them 'ending1', 'ending2' and so on, or name them with --ending-column."
    )


def _label_column(header: _Header, options: ReadOptions) -> str | None:
    labels = header.chosen(options.label_column, "--label-column")
    labels = labels or header.only(tuple(LABEL_BASES), (), "answer", "--label-column")
    labels = labels or header.only(LABEL_FALLBACKS, (), "answer", "--label-column")
    if len(labels) > 1:
        raise RowError("--label-column takes one column.")
    return labels[0] if labels else None


def find_layout(names: Sequence[str], options: ReadOptions, *, corpus: bool = False) -> Layout:
    """The layout of a row with these columns. With `corpus`, it needn't have endings."""
    header = _Header(names)
    story, endings = _story_columns(header, options), _ending_columns(header, options)
    if not endings and not corpus:
        raise _no_endings(header, story)
    label = _label_column(header, options)
    if not options.story_column:
        story = tuple(name for name in story if name not in endings) or story
    used = [*story, *endings, *filter(None, [label])]
    if len(set(used)) < len(used):
        raise RowError(f"a column is used twice among {quote_all(used)}.")

    def spare(key: str) -> str | None:
        return name if (name := header.get(key)) not in used else None

    story_keys = [plain(name) for name in story]
    return Layout(
        story=story,
        endings=endings,
        label=label,
        label_base=LABEL_BASES.get(plain(label or "")) if options.label_base is None else options.label_base,
        id=next((name for key in ID_NAMES if (name := header.get(key))), None),
        ending_start=spare("sent2") if _is_swag(header) and story_keys == ["sent1"] else None,
        question=spare("question") if not options.story_column or story_keys == ["premise"] else None,
        fewest_sentences=min(4, len(story)) if story_keys[0] == "inputsentence1" else 1,
    )


def header_score(cells: Sequence[str], options: ReadOptions) -> int:
    """How many of a row's cells are column names that the reader knows or was given."""
    known = {*STORY_NAMES, *STORY_FALLBACKS, *ENDING_NAMES, *LABEL_BASES, *LABEL_FALLBACKS, *ID_NAMES}
    for columns in (options.story_column, options.ending_column, options.label_column):
        for name in [columns] if isinstance(columns, str) else columns or ():
            known.update(filter(None, map(plain, [name, *name.split(",")])))
    stems = (*STORY_STEMS, *ENDING_STEMS)
    keys = {plain(cell) for cell in cells if len(cell) < 200}
    return sum(key in known or re.sub(r"([0-9]+|[a-r])$", "", key) in stems for key in keys)
