"""The sentences and words of a text, in any script, and its form on a terminal."""

import re
import unicodedata
from collections.abc import Sequence

_CLOSERS = "\"'”’»)\\]」』）"
# Latin stops count only before a space. Those of Chinese, Japanese, Indic, Arabic, Ethiopic and others need none.
_STOPS = "。！？｡।॥؟۔።፧։။។"
_END = re.compile(rf"(?<![.!?…])[.!?…]++[{_CLOSERS}]*+(?=\s)|[{_STOPS}]++[{_CLOSERS}]*+|\n")
_ABBREVIATION = re.compile(
    r"(?<![\w'’])(?:Mr|Mrs|Ms|Mx|Dr|Dra|Prof|Sr|Sra|Srta|Jr|St|Mt|Capt|Sgt|Lt|Gen|Rev|Mme|vs|e\.g|i\.e|[A-HJ-Z])\.\Z"
)
# Controls, the marks that reorder the text after them, and halves of surrogate pairs, which UTF-8 can't hold.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_NEXT = re.compile(r"\s*(\S?)")


def _ends_sentence(text: str, stop: re.Match[str]) -> bool:
    if stop[0][0] not in ".!?…":
        return True
    if _ABBREVIATION.search(text, max(0, stop.end() - 6), stop.end()):
        return False
    following = _NEXT.match(text, stop.end())
    if following and following[1].islower():
        # `"Run!" she said` and `5 p.m. that day` go on, but some stories are typed without any capitals.
        before = text[max(0, stop.start() - 3) : stop.start()]
        plain_stop = len(stop[0]) == 1 or stop[0].rstrip(_CLOSERS) == "."
        return plain_stop and "." not in before and before != "etc"
    return True


def split_sentences(story: Sequence[str] | str) -> list[str]:
    """The sentences of a story, by rule and in any script. A story that is already in several parts stays."""
    if not isinstance(story, str) and len(story) != 1:
        return list(story)
    text = story if isinstance(story, str) else story[0]
    cuts = [0, *(stop.end() for stop in _END.finditer(text) if _ends_sentence(text, stop)), len(text)]
    return [part for start, end in zip(cuts, cuts[1:], strict=False) if (part := text[start:end].strip())]


# Chinese and Japanese put no spaces between words, so there each character counts as one.
UNSPACED = "\u3040-\u30ff\u3400-\u9fff"
# Accents and vowel signs, at which `\w` would cut a word of Hindi or Arabic.
MARKS = "".join(chr(code) for code in range(0x300, 0x2000) if unicodedata.category(chr(code)).startswith("M"))
LETTERS = rf"(?:[^\W{UNSPACED}]|[{MARKS}])+"
WORD = re.compile(rf"[{UNSPACED}]|{LETTERS}(?:'{LETTERS})*")


def word_spans(text: str) -> list[tuple[int, int]]:
    """Where each word starts and ends."""
    return [word.span() for word in WORD.finditer(text.replace("\u2019", "'"))]


def words(text: str) -> list[str]:
    """The words, in lower case."""
    return WORD.findall(text.lower().replace("\u2019", "'"))


def wording(text: str) -> str:
    """A text without its case and spacing, and without its punctuation unless that is all it has."""
    return " ".join(words(text)) or text.strip()


def printable(text: str) -> str:
    """`text` with the characters that could steer a terminal spelt as escapes."""
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], text)
