"""The words of a text, in any script, and its form on a terminal."""

import re
import unicodedata

# Controls, the marks that reorder the text after them, and halves of surrogate pairs, which UTF-8 can't hold.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")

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
