"""The sentences of a text, and their plain form: what is left when its presentation is taken away."""

import re
from collections.abc import Mapping, Sequence

_CLOSERS = "\"'”’»)\\]」』）"
# Latin stops count only before a space. Those of Chinese, Japanese, Indic, Arabic, Ethiopic and others need none.
_STOPS = "。！？｡।॥؟۔።፧։။។"
_END = re.compile(rf"(?<![.!?…])[.!?…]++[{_CLOSERS}]*+(?=\s)|[{_STOPS}]++[{_CLOSERS}]*+|\n")
_ABBREVIATION = re.compile(
    r"(?<![\w'’])(?:Mr|Mrs|Ms|Mx|Dr|Dra|Prof|Sr|Sra|Srta|Jr|St|Mt|Capt|Sgt|Lt|Gen|Rev|Mme|vs|e\.g|i\.e|[A-HJ-Z])\.\Z"
)
_WRAPPED_LINE = re.compile(r"^([^#\n]*\S[^\S\n]*)\n(?=[^\S\n]*+[^\s#>*+•-])", re.MULTILINE)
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


def sentence_spans(text: str, wrapped: bool = True) -> list[tuple[int, int]]:
    """Where each sentence starts and ends. In `wrapped` text, a sentence may go on in the next line."""
    if wrapped:
        text = _WRAPPED_LINE.sub(r"\1 ", text)
    cuts = [0, *(stop.end() for stop in _END.finditer(text) if _ends_sentence(text, stop)), len(text)]
    parts = [(start, text[start:end]) for start, end in zip(cuts, cuts[1:], strict=False)]
    return [(at + len(part) - len(part.lstrip()), at + len(part.rstrip())) for at, part in parts if part.strip()]


def split_sentences(story: Sequence[str] | str) -> list[str]:
    """The sentences of a story, by rule and in any script. A story that is already in several parts stays."""
    if not isinstance(story, str) and len(story) != 1:
        return list(story)
    text = story if isinstance(story, str) else story[0]
    return [text[start:end] for start, end in sentence_spans(text, wrapped=False)]


def prose_sentences(text: Sequence[str] | str) -> list[str]:
    """The sentences of a text, or of each of its parts, such as paragraphs."""
    parts = [text] if isinstance(text, str) else text
    return [part[start:end] for part in parts for start, end in sentence_spans(part)]


_LABELS = "alternative|answer|candidate|choice|completion|continuation|draft|ending|option|output|paragraph|response"
_MARKER = re.compile(
    rf"""[*_]*+(?:
        (?:[-–—+•·▪◦‣→>]|\#{{1,6}}|[(\[]?(?:\d{{1,3}}|[a-h])[.):\]])[*_]*+\s
      | (?:(?:next|possible|suggested|story)\ )?(?:{_LABELS}|sentence|version)
        (?:\ \#?\w{{1,3}})?[*_]*+\ ?(?:[:)]|[.–—-]\s)
    )(?:[*_]++\s)?|\*\s|```\w*\n""",
    re.IGNORECASE | re.VERBOSE,
)
_ENCLOSERS = {'"': '"', "“": "”", "'": "'", "‘": "’", "«": "»", "„": "“", "*": "*", "_": "_", "`": "`"}
_MARKDOWN = re.compile(r"^(?:(?:\#{1,6}|>+|[-+•])\s+)+|[*`]+|~~|(?<![^\W_])_+|_+(?![^\W_])|</?(?:[bipu]|em|strong|br)>")
_LINK = re.compile(r"!?\[([^\[\]]*)\]\([^()\s]*\)")
_TYPOGRAPHY = str.maketrans({"“": '"', "”": '"', "„": '"', "«": '"', "»": '"', "‘": "'", "’": "'", "…": "..."})
_INVISIBLE = re.compile("[\u00ad\u200b\u2060\ufeff]")
_WORD = re.compile(r"[^\W\d_]+")
COMMON_WORDS = frozenset(
    """a about after all an and are as at be been before but by could did do for from had has have he her him his how
    i if in into is it its just last me my no not now of on once one or our out s she so some t than that the their them
    then there they this to today up us was we were what when while who with would yesterday you your""".split()  # noqa: SIM905
)


def _is_enclosed(text: str) -> bool:
    """Not so in `"Go," she said. "Now."`, whose first mark is closed before the end."""
    if len(text) < 3 or _ENCLOSERS.get(text[0]) != text[-1]:
        return False
    inner = re.search(rf"{re.escape(text[0])}|(?<!\w){re.escape(text[-1])}|{re.escape(text[-1])}(?!\w)", text[1:-1])
    if text[0] in "'‘":  # an apostrophe closes nothing
        inner = re.search(r"(?<!\w)['‘]|(?<=[^\w\s])['’]", text[1:-1])
    return inner is None or text[inner.start()].isspace() or not inner.start() or inner[0] != text[-1]


def unwrapped(candidate: str) -> str:
    """The part of a candidate inside its list marker, label, emphasis and enclosing quotation marks."""
    text = candidate.strip()
    for _ in range(12):
        if (marker := _MARKER.match(text)) and text[marker.end() :].strip():
            text = text[marker.end() :].strip()
        elif _is_enclosed(text) or (text.endswith((".", ",")) and _is_enclosed(text[:-1])):
            text = text.rstrip(".,")[1:-1].strip()
        else:
            break
    return text


def plain(sentence: str) -> str:
    """Without Markdown, and in one typography."""
    text = _MARKDOWN.sub("", _LINK.sub(r"\1", _INVISIBLE.sub("", sentence))).translate(_TYPOGRAPHY)
    return re.sub(" ?(?:--+|—) ?| [–-] ", "—", " ".join(text.split()))


def names_of(sentences: Sequence[str]) -> dict[str, str]:
    """The words that always have a capital, under their lower-case forms."""
    found = {word for sentence in sentences for word in _WORD.findall(sentence)}
    names = {word.lower(): word for word in found if word.istitle() and word.lower() not in found}
    return {key: name for key, name in names.items() if key not in COMMON_WORDS}


def with_capitals(sentences: Sequence[str], names: Mapping[str, str]) -> list[str]:
    """A text in lower case, in capitals or in title case gets them on its `names`. Each sentence opens with one."""
    whole = " ".join(sentences)
    if whole.islower() or not any(word[:1].islower() for word in whole.split()):
        known = {**names, "i": "I"}
        sentences = [_WORD.sub(lambda word: known.get(word[0], word[0]), text.lower()) for text in sentences]
    return [re.sub(r"\w", lambda letter: letter[0].upper(), text, count=1) for text in sentences]


def with_stop(sentence: str) -> str:
    return re.sub(r"""(?<=\w)(?=["')]*\Z)""", ".", sentence)
