"""From a request's body to checked rows, within the server's limits."""

import asyncio
import io
import re
from collections.abc import Mapping, Sequence
from itertools import islice
from typing import Any

from fastapi import HTTPException, Request
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from ..data.examples import Example
from ..data.formats import json_records
from ..data.options import NoAnswers, ReadOptions
from ..data.parsing import IN_MEMORY
from ..data.problems import RowError
from ..data.sources import stream_rows
from ..data.text import word_spans
from ..errors import DataError
from ..modeling.sentences_diffnet import split_sentences
from ..systems.base import row_to_rank

BODY_BYTES = 2_000_000
BODY_SECONDS = 30
ROWS = 256
ENDINGS = 2_000

SOURCE = "The request"
_READING_FLAG = re.compile(r"--(story|ending|label)-(column|base)")


def _within(limit: int, count: int, what: str) -> None:
    if count > limit:
        raise HTTPException(413, f"{SOURCE} has more than the limit of {limit:,} {what}.")


async def read_text(request: Request) -> str:
    _within(BODY_BYTES, int(request.headers.get("content-length", 0)), "bytes")
    body = bytearray()
    try:
        async with asyncio.timeout(BODY_SECONDS):  # or a stalled client would hold its place, and a shutdown, for ever
            async for chunk in request.stream():
                body += chunk
                _within(BODY_BYTES, len(body), "bytes")
        request.state.was_read = True
        return body.decode("utf-8-sig").strip()
    except TimeoutError:
        raise HTTPException(408, f"{SOURCE}'s body took more than the limit of {BODY_SECONDS} seconds.") from None
    except UnicodeDecodeError as error:
        raise HTTPException(400, f"{SOURCE} must be JSON in UTF-8, and byte {error.start + 1:,} isn't.") from None


def _objects(text: str) -> list[Mapping[str, Any]]:
    if not text.startswith(("{", "[")):
        raise HTTPException(400, f"{SOURCE}'s body must be a JSON object, or a list of them.")
    objects = []
    try:
        for place, values in islice(
            json_records(io.StringIO(text, newline=None), SOURCE, ReadOptions(), named_lines=False), ROWS + 1
        ):
            if isinstance(values, RowError):
                raise DataError(f"{SOURCE}, {place}{values}")
            objects.append(values)
    except DataError as error:
        raise HTTPException(400, str(error)) from None
    _within(ROWS, len(objects), "rows")
    return objects


def _only_object(text: str) -> Mapping[str, Any]:
    objects = _objects(text)
    if len(objects) != 1 or text.startswith("["):
        raise DataError(f"{SOURCE}'s body must be one JSON object.")
    return objects[0]


def _rows(objects: Sequence[Any], options: ReadOptions | None, lone_endings: bool) -> list[Example]:
    try:
        rows = list(stream_rows(objects, options, "scoring", lone_endings=lone_endings))
    except DataError as error:
        message = str(error).replace(IN_MEMORY, SOURCE, 1)
        if _READING_FLAG.search(message):
            message += " The server has no such flags: send the keys 'story' and 'endings', and no answer."
        raise DataError(message) from None
    for number, row in enumerate(rows, 1):
        if not row["story"]:  # a system would score it, but a file's row is refused for it
            raise DataError(f"{SOURCE}, row {number}: the story is empty.")
    _within(ENDINGS, sum(len(row["endings"]) for row in rows), "endings")
    return rows


def rows_to_predict(text: str, has_fit: bool) -> list[Example]:
    return _rows(_objects(text), NoAnswers(), lone_endings=has_fit)


def row_to_explain(text: str) -> Example:
    (row,) = _rows([_only_object(text)], None, lone_endings=False)
    removals = len(split_sentences(row["story"])) + sum(len(word_spans(ending)) for ending in row["endings"])
    what = "endings to score: an explanation scores each again for every sentence and word that it removes"
    _within(ENDINGS, removals * len(row["endings"]), what)
    return row


class Rerank(BaseModel):
    """The request of text-embeddings-inference, which ignores other fields too."""

    model_config = ConfigDict(strict=True)

    query: str
    texts: list[str] = Field(fail_fast=True)
    return_text: bool | None = None
    raw_scores: bool | None = None
    truncate: bool | None = None
    truncation_direction: str | None = Field(None, pattern="^([Ll]eft|[Rr]ight)$")

    def refuse_unwanted_cut(self) -> None:
        too_long = "The query with a text is longer than the model takes"
        if self.truncate is False:
            raise HTTPException(413, f"{too_long}, and 'truncate' is false.")
        if self.truncation_direction in ("right", "Right"):
            raise DataError(f"{too_long}, and is cut from its start only: 'truncation_direction' must be 'left'.")


def row_to_rerank(text: str) -> tuple[Rerank, Example]:
    try:
        asked = Rerank.model_validate(_only_object(text))
    except ValidationError as error:
        faults = (f"{'.'.join(map(str, fault['loc']))}: {fault['msg']}." for fault in error.errors())
        raise DataError(f"{SOURCE} needs a 'query' and a list of 'texts'. {' '.join(faults)}") from None
    if asked.raw_scores:
        raise DataError("'raw_scores' isn't offered: a score is always a probability. Leave it out, or send false.")
    if not (asked.query.strip() and asked.texts):
        raise DataError(f"{SOURCE}'s '{'query' if asked.texts else 'texts'}' is empty.")
    try:
        return asked, row_to_rank(asked.query, asked.texts)[1]
    except DataError as error:
        raise DataError(str(error).replace(IN_MEMORY, SOURCE, 1)) from None
