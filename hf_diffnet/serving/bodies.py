"""What each route takes, within the server's limits."""

import asyncio
import io
import re
from collections.abc import Mapping
from typing import Annotated, Any, Self

from fastapi import HTTPException, Request
from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from ..data import limits
from ..data.examples import Example
from ..data.formats import json_records
from ..data.options import ReadOptions
from ..data.problems import RowError
from ..data.sources import stream_rows
from ..errors import DataError

BODY_BYTES, BODY_SECONDS = 2_000_000, 30
ROWS = 256
SOURCE = "The request"


def _filled(text: str) -> str:
    if not text.strip():
        raise ValueError("it is empty")
    return text


def _text_of(document: Any) -> Any:
    return document.get("text") if isinstance(document, dict) else document


Story = Annotated[str, Field(max_length=limits.FIELD_CHARACTERS), AfterValidator(_filled)]
Text = Annotated[str, BeforeValidator(_text_of)]
Texts = Annotated[list[Text], Field(min_length=1, max_length=limits.ENDINGS, fail_fast=True)]
LeastFit = Annotated[float | None, Field(ge=0, le=1)]


def within(limit: int, count: int, what: str) -> None:
    if count > limit:
        raise HTTPException(413, f"{SOURCE} has more than the limit of {limit:,} {what}.")


async def read_text(request: Request) -> str:
    """FastAPI's own reading has no limit of time, refuses in plain text, and comes before the check of the token."""
    within(BODY_BYTES, int(request.headers.get("content-length", 0)), "bytes")
    body = bytearray()
    try:
        async with asyncio.timeout(BODY_SECONDS):
            async for chunk in request.stream():
                body += chunk
                within(BODY_BYTES, len(body), "bytes")
        request.state.was_read = True
        return body.decode("utf-8-sig").strip()
    except TimeoutError:
        raise HTTPException(408, f"{SOURCE}'s body took more than the limit of {BODY_SECONDS} seconds.") from None
    except UnicodeDecodeError as error:
        raise HTTPException(400, f"{SOURCE} must be JSON in UTF-8, and byte {error.start + 1:,} isn't.") from None


class Body(BaseModel):
    model_config = ConfigDict(strict=True)

    @classmethod
    def read(cls, given: str | Mapping[str, Any], place: str = SOURCE) -> Self:
        try:
            return cls.model_validate_json(given) if isinstance(given, str) else cls.model_validate(given)
        except ValidationError as error:
            faults = (f"{'.'.join(map(str, one['loc'])) or 'body'}: {one['msg']}." for one in error.errors())
            status = 400 if error.errors()[0]["type"] == "json_invalid" else 422
            raise HTTPException(status, f"{place}, {' '.join(faults)}") from None


class Row(Body):
    """A `story` and its `endings`, under those names or any others that a data file may use."""

    model_config = ConfigDict(extra="allow")

    min_fit: LeastFit = None


def rows_in(text: str) -> list[Row]:
    """As a data file holds them: one object, a list of them, or JSON Lines."""
    if not text.startswith(("{", "[")):
        raise HTTPException(400, f"{SOURCE}'s body must be a JSON object, or a list of them.")
    rows = list[Row]()
    try:
        for place, values in json_records(io.StringIO(text, newline=None), SOURCE, ReadOptions(), named_lines=False):
            if isinstance(values, RowError):
                raise DataError(f"{SOURCE}, {place}{values}")
            if "top_n" in values:
                raise HTTPException(422, "Only /rerank takes 'top_n'. This route answers for every ending.")
            rows.append(Row.read(values, f"{SOURCE}, {place}"))
            within(ROWS, len(rows), "rows")
    except DataError as error:
        raise HTTPException(400, str(error)) from None
    return rows


def examples(rows: list[Row], options: ReadOptions | None, lone_endings: bool) -> list[Example]:
    try:
        found = list(stream_rows([row.model_extra for row in rows], options, "scoring", lone_endings=lone_endings))
    except DataError as error:
        hint = " The server has no such flags: send the keys 'story' and 'endings', and no answer."
        raise DataError(f"{error}{hint if re.search('--[a-z]+-(column|base)', str(error)) else ''}") from None
    for number, row in enumerate(found, 1):
        if not row["story"]:  # a system would score it, but a file's row is refused for it
            raise DataError(f"{SOURCE}, row {number}: the story is empty.")
    return found


class Query(Body):
    query: Story
    texts: Texts
    top_n: int | None = Field(None, ge=1)
    min_fit: LeastFit = None
    truncate: bool | None = None


class Rerank(Query):
    """The request of text-embeddings-inference, which ignores other fields too."""

    return_text: bool | None = None
    raw_scores: bool | None = None


class CohereRerank(Query):
    """Cohere's request. A document is a text, or an object with a `text`."""

    texts: Texts = Field(alias="documents")
    return_documents: bool | None = None


class Why(Body):
    """A story, its candidates, and the position of the one to give a reason for."""

    query: Story
    texts: Texts
    index: int = Field(ge=0)


class Check(Body):
    """A whole story, as plain text or Markdown."""

    text: Story
    html: bool = False
