"""Splitting a story that came as one string."""

import re
from collections.abc import Sequence

_CLOSERS = "\"'”’»)\\]」』）"
# Latin stops count only before a space. Those of Chinese, Japanese, Indic, Arabic, Ethiopic and others need none.
_STOPS = "。！？｡।॥؟۔።፧։။។"
_END = re.compile(rf"(?<![.!?…])[.!?…]++[{_CLOSERS}]*+(?=\s)|[{_STOPS}]++[{_CLOSERS}]*+|\n")
_ABBREVIATION = re.compile(
    r"(?<![\w'’])(?:Mr|Mrs|Ms|Mx|Dr|Dra|Prof|Sr|Sra|Srta|Jr|St|Mt|Capt|Sgt|Lt|Gen|Rev|Mme|vs|e\.g|i\.e|[A-HJ-Z])\.\Z"
)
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
