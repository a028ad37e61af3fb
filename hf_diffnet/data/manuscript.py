"""A story as people save it, in plain text or Markdown: where its sentences are, and where its scenes start."""

import re
from bisect import bisect
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple, TypedDict

from sentencex import get_sentence_boundaries

from ..errors import DataError
from . import limits

LINE_BREAK = re.compile(r"\r\n?|\n")
_FRONT_MATTER = r"\A\s*(?P<fence>---|\+\+\+)[ \t]*[\r\n]+[\w-]+ ?[:=].*?[\r\n](?:(?P=fence)|\.\.\.)(?=\s|\Z)"
_NOT_STORY = re.compile(rf"{_FRONT_MATTER}|<!--(?:(?!<!--).)*?-->", re.DOTALL)
_NUMBER = r"(?:\d+|[ivxlc]+|one|two|three|four|five|six|seven|eight|nine|ten|eleven|twelve|\w+teen|\w+ty(?:-\w+)?)"
_LABEL = re.compile(
    rf"""(?:(?:chapter|part|book|act|scene)\ {_NUMBER}|prologue|epilogue|interlude)
        (?:\ ?[.:–—-].{{0,80}}|\ (?-i:[A-Z]).{{0,80}})?
      | (?:\d+|(?-i:[IVXLC]+)|the\ end)\.? | (?:copyright\ [©(\d]|©|all\ rights\ reserved|isbn).* | !\[.*\]\(.*\)""",
    re.IGNORECASE | re.VERBOSE,
)
_SMALL_WORDS = frozenset({"a", "an", "and", "at", "by", "for", "from", "in", "of", "on", "or", "the", "to", "with"})
_STOP = re.compile(r"[.!?…,;:—–\"”’'。！？-][*_)\]]*$")
# The library never splits inside quotation marks, so it is shown none that opens.
_OPENING_QUOTE = re.compile(r"""[“‘«]|(?<![^\s(*_])["']""")
_CLOSERS = re.compile(r"[”’'»)*_]*(?: +|$)")
TITLE_WORDS = 12


class Place(TypedDict):
    """A sentence as it is in the text: `text[start:end]`, on the `line` counted from 1."""

    text: str
    start: int
    end: int
    line: int


class Sentence(NamedTuple):
    place: Place
    opens_scene: bool

    @property
    def text(self) -> str:
        """However its lines were wrapped or ended."""
        return " ".join(self.place["text"].split())


def _is_heading(line: str) -> bool:
    """Or a scene break, or a line of a title page."""
    bare = line.strip("*_ ")
    words = re.findall(r"[^\W\d_][\w'’]*", bare)
    if not re.search(r"[^\W_]", bare) or re.match(r"#{1,6}\s", line) or _LABEL.fullmatch(bare):
        return True
    is_title = all(word[0].isupper() or word in _SMALL_WORDS for word in words)
    return is_title and len(words) <= TITLE_WORDS and not _STOP.search(bare)


def _story_alone(text: str) -> tuple[str, list[int]]:
    """The text with spaces in place of all that isn't story, and where those parts were."""
    hidden = _NOT_STORY.sub(lambda found: re.sub(r"[^\r\n]", " ", found[0]), text.replace("\ufeff", " "))
    parts, breaks, start, at_rest = re.split(f"({LINE_BREAK.pattern})", hidden), [], 0, True
    for at in range(0, len(parts), 2):
        line, following = parts[at].strip(), "".join(parts[at + 2 : at + 3]).strip()
        in_sentence = (
            (not at_rest or following[:1].islower()) and line[:1].isalnum() and not following.startswith("by ")
        )
        if line and not in_sentence and _is_heading(line):
            parts[at] = " " * len(parts[at])
            breaks.append(start)
        at_rest = not parts[at].strip() or bool(_STOP.search(line))
        start += sum(map(len, parts[at : at + 2]))
    return "".join(parts), breaks


def _spans(paragraph: str) -> Iterator[tuple[int, int]]:
    shown = _OPENING_QUOTE.sub("*", re.sub(r"\s", " ", paragraph)).replace('"', "”")
    starts = [0]
    for start in (found["start_index"] for found in get_sentence_boundaries("en", shown)[1:]):
        if closers := _CLOSERS.match(shown, start):
            start = closers.end()
        after_speech = re.search("[”’'] *$", shown[max(0, start - 9) : start])  # as in `"No?" he asked`
        if start < len(shown) and not (after_speech and shown[start].islower()):
            starts.append(start)
    for start, end in pairwise([*starts, len(paragraph)]):
        yield start, start + len(paragraph[start:end].rstrip())


def sentences_in(text: str) -> list[Sentence]:
    """The story's sentences, without its headings, scene breaks, comments and front matter."""
    if len(text) > limits.STORY_CHARACTERS:
        raise DataError(
            f"The story has {len(text):,} characters, and the limit is {limits.STORY_CHARACTERS:,}. Split it."
        )
    story, breaks = _story_alone(text)
    sentences, line, before, after_title = list[Sentence](), 1, 0, True
    for paragraph in re.finditer(r"\S[^\r\n]*+(?:(?:\r\n?+|\n)[^\S\r\n]*+\S[^\r\n]*+)*+", story):
        # A few words with no stop may be a heading or a sentence. They are read, and need not follow on.
        maybe_title = len(paragraph[0].split()) <= TITLE_WORDS // 2 and not _STOP.search(paragraph[0].rstrip())
        for start, end in ((paragraph.start() + a, paragraph.start() + b) for a, b in _spans(paragraph[0]) if b > a):
            line += len(LINE_BREAK.findall(text, before, start))
            if end - start > limits.SENTENCE_CHARACTERS:
                raise DataError(f"Line {line} starts a sentence of over {limits.SENTENCE_CHARACTERS:,} characters.")
            opens = after_title or maybe_title or bisect(breaks, before) < bisect(breaks, start)
            sentences.append(Sentence(Place(text=text[start:end], start=start, end=end, line=line), opens))
            before, after_title = start, maybe_title
    return sentences
