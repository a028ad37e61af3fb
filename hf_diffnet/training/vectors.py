"""Streaming word vectors in GloVe's text format, and choosing the BiLSTM's vocabulary."""

import bz2
import gzip
import lzma
import zipfile
import zlib
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np
from huggingface_hub import hf_hub_download

from ..errors import DataError
from ..modeling.words_diffnet import PADDING, UNKNOWN_WORD
from ..recipes.keys import BiLSTMRecipe

MAX_LINE_BYTES = 1_000_000
# A training word with no vector gets its own if it occurs this often. The rarer ones train the unknown word's.
MIN_COUNT_WITHOUT_VECTOR = 2
_OPENERS: dict[bytes, Any] = {b"\x1f\x8b": gzip.open, b"BZh": bz2.open, b"\xfd7zXZ": lzma.open}


class Vocabulary(NamedTuple):
    words: list[str]
    vectors: np.ndarray
    trained: int  # how many words, from the first, the training stories use


def locate(vectors: str) -> Path:
    """A local file, or `hub:OWNER/REPOSITORY/FILE`."""
    if not vectors.startswith("hub:"):
        if not Path(vectors).is_file():
            raise DataError(f"The vectors file {vectors} doesn't exist.")
        return Path(vectors)
    parts = vectors.removeprefix("hub:").split("/")
    try:
        return Path(hf_hub_download("/".join(parts[:2]), "/".join(parts[2:])))
    except Exception as error:  # the client raises errors of several unrelated libraries
        raise DataError(
            f"Couldn't download {vectors}: {str(error).splitlines()[0]} "
            "Name a local GloVe file with --set vectors=FILE."
        ) from error


def _open(path: Path, stack: ExitStack) -> IO[bytes]:
    with path.open("rb") as file:
        start = file.read(6)
    if start.startswith(b"PK\x03\x04"):
        archive = stack.enter_context(zipfile.ZipFile(path))
        names = [name for name in archive.namelist() if not name.endswith("/") and not name.startswith("__MACOSX")]
        if len(names) != 1:
            raise DataError(f"{path} holds {len(names)} files ({', '.join(names[:5])}). Unpack the one to use.")
        return stack.enter_context(archive.open(names[0]))
    opener = next((opener for magic, opener in _OPENERS.items() if start.startswith(magic)), open)
    return stack.enter_context(opener(path, "rb"))


def _entries(path: Path) -> Iterator[tuple[int, str, bytes]]:
    """Each line's number, word and unparsed numbers."""
    size = 0
    with ExitStack() as stack:
        file = _open(path, stack)
        for number, raw in enumerate(iter(lambda: file.readline(MAX_LINE_BYTES), b""), start=1):
            if len(raw) == MAX_LINE_BYTES:
                raise DataError(
                    f"{path}, line {number}: longer than {MAX_LINE_BYTES:,} bytes. Is this a GloVe text file?"
                )
            line = raw.removeprefix(b"\xef\xbb\xbf").rstrip().replace(b"\t", b" ")
            spaces = line.count(b" ")
            if not line or (number == 1 and spaces == 1 and line.replace(b" ", b"").isdigit()):  # word2vec's header
                continue
            size = size or spaces
            if spaces < size or not size:
                raise DataError(f"{path}, line {number}: {spaces} numbers after the word, not {size or 'one or more'}.")
            # GloVe 840B has tokens with spaces in them, such as ". . .".
            *word, numbers = line.split(b" ", spaces - size + 1)
            yield number, b" ".join(word).decode("utf-8", errors="replace"), numbers


def read_vectors(path: Path, wanted: set[str], others: int, lowercase: bool) -> dict[str, np.ndarray]:
    """The vectors of the `wanted` words, and of the file's first `others`, which in GloVe are the most frequent."""
    found: dict[str, np.ndarray] = {}
    try:
        for number, word, numbers in _entries(path):
            unusable = " " in word or word in (PADDING, UNKNOWN_WORD) or (lowercase and word != word.lower())
            if unusable or word in found or (word not in wanted and others <= 0):
                continue
            try:
                found[word] = np.array(numbers.split(b" "), dtype=np.float32)
            except ValueError:
                raise DataError(f"{path}, line {number}: {word[:40]!r} isn't followed by numbers alone.") from None
            if not np.isfinite(found[word]).all():
                raise DataError(f"{path}, line {number}: the vector of {word[:40]!r} isn't finite.")
            others -= word not in wanted
    except (OSError, EOFError, zipfile.BadZipFile, zlib.error, lzma.LZMAError) as error:
        raise DataError(f"{path} is damaged or cut short: {error}") from error
    if not wanted & found.keys():
        raise DataError(f"{path} has a vector for no word of the training stories.")
    return found


def build_vocabulary(counts: Counter[str], recipe: BiLSTMRecipe) -> Vocabulary:
    """The training words, then as many of the file's other words as `vocabulary_size` allows."""
    wanted = {*counts, *(word.lower() for word in counts)}
    known = read_vectors(locate(recipe.vectors), wanted, recipe.vocabulary_size, recipe.lowercase)
    spelled: Counter[str] = Counter()
    for word, count in counts.items():
        spelled[word if word in known else word.lower()] += count
    used = sorted(word for word, count in spelled.items() if word in known or count >= MIN_COUNT_WITHOUT_VECTOR)
    trained = list(dict.fromkeys([PADDING, UNKNOWN_WORD, *used]))
    if len(trained) > recipe.vocabulary_size:
        raise DataError(f"The training stories use {len(trained):,} words. Raise vocabulary_size to at least that.")
    words = list(dict.fromkeys([*trained, *known]))[: recipe.vocabulary_size]

    size = len(next(iter(known.values())))
    rng = np.random.default_rng(recipe.seed)
    vectors = np.stack([known[word] if word in known else rng.uniform(-0.05, 0.05, size).astype("f") for word in words])
    vectors[0] = 0
    return Vocabulary(words, vectors, len(trained))
