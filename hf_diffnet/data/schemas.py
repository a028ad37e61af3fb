"""Which columns hold the story, the endings and the answer."""

import re
import warnings
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from .examples import LETTERS
from .options import Columns, NoAnswers, ReadOptions
from .problems import CONVERT, RowError, quote, quote_all

# Names are compared in the form that `plain` gives them. Each may stand alone, or be a stem with a number.
STORY_NAMES = ("story", "sentences", "context", "ctx", "premise")
STORY_STEMS = ("inputsentence", "sentence", "story", "sent")
STORY_FALLBACKS = ("startphrase", "text", "prompt", "sentence")
PASSAGE_NAMES = ("article", "passage")
ENDING_NAMES = ("endings", "choices", "options", "candidates", "targetscores")
ENDING_STEMS = ("randomfifthsentencequiz", "sentencequiz", "ending", "choice", "option", "candidate")
LABEL_BASES = {"label": 0, "labels": 0, "answerrightending": 1}
LABEL_FALLBACKS = ("answer", "answerkey", "gold", "goldlabel", "correct", "correctanswer", "correctending", "target")
ANSWER_NAMES = (*LABEL_BASES, *LABEL_FALLBACKS)
ID_NAMES = ("id", "inputstoryid", "storyid", "idx", "ind")
# The columns that the reader adds to a row for an answer from a file of answers: the one given, or one beside DATA.
FROM_LABEL_FILES = GIVEN_LABELS, LABELS_BESIDE = "--labels", "-labels.lst"


@dataclass(frozen=True)
class Form:
    """How a published data set names its columns, where the names above don't cover it.

    A row has this form if each pattern in `needs` matches one of its columns, and `without` isn't among them.
    """

    needs: tuple[str, ...] = ()
    without: str = ""
    story: str = ""
    question: str = "question"  # ends the story
    ending_start: str = ""  # begins each ending
    right: str = ""  # a pattern for the right ending's column, and then `endings` are the wrong ones
    endings: tuple[str, ...] = ()  # names or stems
    label: str = ""
    label_base: int | None = None
    lettered: bool = False  # the answer "B" is the second ending, even if another one reads "B"
    has_blank: bool = False  # the story may have a _ that each ending fills
    id: str = ""


_RIGHT = "(correct|right|gold|true)(ending|answer)?"
_RIGHTS = "(correct|right|gold|true)(ending|answer)s"
_WRONG = tuple(
    wrong + noun + plural
    for wrong in ("wrong", "incorrect", "false", "distractor")
    for noun in ("", "ending", "answer")
    for plural in ("", "s")
)
_A_WRONG = f"({'|'.join(_WRONG)})([0-9]+|[a-r])?"
_SWAG = Form(("sent1", "sent2", "ending0"), without="sent3", story="sent1", ending_start="sent2")
FORMS = {
    "SWAG": _SWAG,
    "SWAG in full": replace(_SWAG, needs=("sent1", "sent2", "goldending"), right="goldending", endings=("distractor",)),
    "Social IQa": Form(("context", "question", "answera", "answerb"), endings=("answer",), label_base=1),
    "PIQA": Form(("goal", "sol1", "sol2"), story="goal", endings=("sol",), label_base=0),
    "e-CARE": Form(("premise", "askfor", "hypothesis1"), question="askfor", endings=("hypothesis",), id="index"),
    "COPA's XML": Form(
        ("p", "asksfor", "a1", "a2"),
        story="p",
        question="asksfor",
        endings=("a",),
        label="mostplausiblealternative",
        label_base=1,
    ),
    "RACE": Form(("article", "question", "options"), lettered=True),
    "WinoGrande": Form(("sentence", "option1", "option2"), has_blank=True, id="qid"),
    "BIG-bench": Form(("input", "targetscores"), story="input"),
    "MMLU": Form(("question", "subject", "choices", "answer"), label_base=0),
    "TRL": Form(("prompt", "chosen", "rejected"), right="chosen", endings=("rejected",)),
    "a column a letter": Form(("a", "b"), endings=("",), lettered=True),
    "right and wrong": Form((_RIGHT, _A_WRONG), right=_RIGHT, endings=_WRONG),
    "rights and wrongs": Form((_RIGHTS, _A_WRONG), right=_RIGHTS, endings=_WRONG),
    "numbered answers": Form(("answer[1a]", "answer[02b]"), endings=("answer",)),
}
# With no other story, a question is one. Any column but these might be its passage, so leaving it out gets a warning.
QUESTION_NAMES = ("question", "questionstem")
INDEX_NAMES = ("", "unnamed0", "index")  # pandas writes its index under these
QUESTION_EXTRAS = (*INDEX_NAMES, "subject", "questionconcept", "fact1", "humanscore", "clarity", "turkidanonymized")


@dataclass(frozen=True)
class Schema:
    """Column names as the file spells them. A corpus has no `endings`."""

    story: tuple[str, ...]
    endings: tuple[str, ...]
    label: str | None
    label_base: int | None
    id: str | None
    ending_start: str | None  # SWAG's sent2
    question: str | None  # COPA's cause or effect
    has_blank: bool  # WinoGrande's _
    fewest_sentences: int
    right: str | None  # the one of `endings` that always holds the right ending
    keys: Sequence[str]  # answers that name an ending by its place, whatever the endings' texts


def plain(name: str) -> str:
    """A column's name without its case, spaces and punctuation."""
    return re.sub(r"[\W_]+", "", name.casefold())


def _form(keys: Iterable[str]) -> Form:
    keys = set(keys)
    for form in FORMS.values():
        has_all = all(any(re.fullmatch(pattern, key) for key in keys) for pattern in form.needs)
        if has_all and not (form.without and form.without in keys):
            return form
    return Form()


def _listed(columns: Columns) -> Sequence[str]:
    return [columns] if isinstance(columns, str) else columns or ()


class _Header:
    def __init__(self, names: Sequence[str]) -> None:
        self.names = names
        self.spellings: dict[str, list[str]] = {}
        for name in names:
            if name not in FROM_LABEL_FILES:
                self.spellings.setdefault(plain(name), []).append(name)
        self.form = _form(self.spellings)

    def get(self, key: str) -> str | None:
        found = self.spellings.get(key, []) if key else []
        if len(found) > 1:
            raise RowError(f"the columns {quote_all(found)} have one name. Rename or remove all but one.")
        return found[0] if found else None

    def chosen(self, columns: Columns, option: str) -> tuple[str, ...]:
        found: list[str] = []
        for wanted in _listed(columns):
            if name := wanted if self.names.count(wanted) == 1 else plain(wanted) and self.get(plain(wanted)):
                found.append(name)
            elif wanted.isdecimal() and 1 <= int(wanted) <= len(self.names):
                found.append(self.names[int(wanted) - 1])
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

    def lacks(self, cause: str, advice: str = "") -> RowError:
        return RowError(f"{cause} The columns are {quote_all(self.names)}. {advice}".rstrip())


def _story_columns(header: _Header, options: ReadOptions) -> tuple[str, ...]:
    if chosen := header.chosen(options.story_column, "--story-column"):
        return chosen
    if header.form.ending_start:  # or it would pass for the story's second sentence
        return (header.get(header.form.story) or "",)
    story = header.only(STORY_NAMES, STORY_STEMS, "story", "--story-column")
    for names in (STORY_FALLBACKS, [header.form.story], PASSAGE_NAMES, QUESTION_NAMES):
        story = story or header.only(names, (), "story", "--story-column")
    if not story:
        raise header.lacks("no column holds the story. Call it 'story', or name it with --story-column.", CONVERT)
    if plain(story[0]) == "inputsentence1" and len(story) < 4:
        raise header.lacks(f"the column {quote(story[0].replace('1', str(len(story) + 1)))} is missing.")
    return story


def _right_column(header: _Header) -> tuple[str, ...]:
    keys = [key for key in header.spellings if header.form.right and re.fullmatch(header.form.right, key)]
    return header.only(keys, (), "right ending", "--ending-column")


def _ending_columns(header: _Header, options: ReadOptions) -> tuple[str, ...]:
    endings = header.chosen(options.ending_column, "--ending-column")
    endings = endings or header.only(ENDING_NAMES, ENDING_STEMS, "endings", "--ending-column")
    if not endings:
        stems = header.form.endings
        endings = _right_column(header) + header.only(
            stems * bool(header.form.right), stems, "endings", "--ending-column"
        )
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
        "no column holds the endings. Call them 'ending1', 'ending2' and so on, or name them with --ending-column.",
        CONVERT,
    )


def _label_column(header: _Header, options: ReadOptions, endings: Sequence[str]) -> str | None:
    if isinstance(options, NoAnswers):
        return None
    if added := [name for name in header.names if name in FROM_LABEL_FILES]:
        return added[0]
    labels = header.chosen(options.label_column, "--label-column")
    for keys in (tuple(LABEL_BASES), LABEL_FALLBACKS, [header.form.label], ["answers"]):
        others = [key for key in keys if key not in map(plain, endings)]
        labels = labels or header.only(others, (), "answer", "--label-column")
    if len(labels) > 1:
        raise RowError("--label-column takes one column.")
    return labels[0] if labels else None


def _label_base(form: Form, label: str | None, options: ReadOptions) -> int | None:
    by_name = None if label in FROM_LABEL_FILES else LABEL_BASES.get(plain(label or ""))
    # Whoever names the endings may have a file of their own that only looks like the published one.
    bases = (by_name, form.label_base) if options.ending_column else (form.label_base, by_name)
    return next((base for base in (options.label_base, *bases) if base is not None), None)


def find_schema(names: Sequence[str], options: ReadOptions, *, corpus: bool = False) -> Schema:
    """The schema of a row with these columns. With `corpus`, it needn't have endings."""
    header = _Header(names)
    form, endings = header.form, _ending_columns(header, options)
    story = _story_columns(header, options)
    is_question = plain(story[0]) in QUESTION_NAMES and not options.story_column
    if not endings and (is_question or not corpus):
        raise _no_endings(header, story)
    right = next((name for name in endings if form.right and re.fullmatch(form.right, plain(name))), None)
    label = _label_column(header, options, endings)
    if not options.story_column:
        story = tuple(name for name in story if name not in endings) or story
    used = [*story, *endings, *filter(None, [label])]
    if len(set(used)) < len(used):
        raise RowError(f"a column is used twice among {quote_all(used)}.")

    def spare(key: str) -> str | None:
        return name if (name := header.get(key)) not in used else None

    story_keys = [plain(name) for name in story]
    identifier = next((name for name in names if name == options.id_column and name not in used), None)
    identifier = identifier or next((name for key in (*ID_NAMES, form.id) if (name := header.get(key))), None)
    if is_question:
        spared = (*QUESTION_EXTRAS, *ANSWER_NAMES, "answers")
        if others := [name for name in names if name not in (*used, identifier) and plain(name) not in spared]:
            warnings.warn(f"The story is read from {quote(story[0])}, without {quote_all(others)}.", stacklevel=1)
    question = spare(form.question)
    may_be_empty = question and story_keys[0] in PASSAGE_NAMES and len(story) == 1  # the question then stands alone
    return Schema(
        story=story,
        endings=endings,
        label=label,
        label_base=_label_base(form, label, options),
        id=identifier,
        ending_start=spare(form.ending_start) if story_keys == [form.story] else None,
        question=question,
        has_blank=form.has_blank and story_keys == ["sentence"],
        fewest_sentences=min(4, len(story)) if story_keys[0] == "inputsentence1" else 0 if may_be_empty else 1,
        right=None if label else right,
        keys=LETTERS if options.label_base is not None or (form.lettered and plain(label or "") == "answer") else (),
    )


def other_columns(names: Sequence[str], schema: Schema) -> dict[str, str]:
    """The columns that `schema` doesn't read, each with a name under which it can stand beside an example's own."""
    own = ("id", "story", "endings", "label")
    alone = find_schema(own, ReadOptions())
    read = {*schema.story, *schema.endings, schema.label, schema.id, schema.ending_start, schema.question}

    def spare(name: str) -> str:
        with suppress(RowError):
            if find_schema([*own, name], ReadOptions()) == alone:
                return name
        return f"original_{name}"

    return {name: spare(name) for name in names if name not in read}


def _given_names(options: ReadOptions) -> list[str]:
    return [*_listed(options.story_column), *_listed(options.ending_column), *_listed(options.label_column)]


def column_numbers(options: ReadOptions) -> set[str]:
    """The numbers in the options, if these give the story and every other column by its number."""
    given = {part.strip() for name in _given_names(options) for part in name.split(",")}
    return given if options.story_column and all(map(str.isdecimal, given)) else set()


def header_score(cells: Sequence[str], options: ReadOptions) -> int:
    """How many of a row's cells are column names that the reader knows or was given."""
    known = {*STORY_NAMES, *STORY_FALLBACKS, *QUESTION_NAMES, *ENDING_NAMES, *ANSWER_NAMES, *ID_NAMES}
    for name in _given_names(options):
        known.update(filter(None, map(plain, [name, *name.split(",")])))
    stems = (*STORY_STEMS, *ENDING_STEMS)
    keys = {plain(cell) for cell in cells if len(cell) < 200}
    form = _form(keys)
    if len(form.needs) > 2 or form.story:  # two short cells, such as "a" and "b", could well be data
        known.update(form.needs)
    return sum(key in known or re.sub(r"([0-9]+|[a-r])$", "", key) in stems for key in keys)
