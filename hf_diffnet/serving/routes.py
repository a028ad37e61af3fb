"""What each POST route answers. A function's docstring is its description in /openapi.json."""

from typing import Any

from fastapi import HTTPException

from ..analysis import explanation
from ..analysis.checking import NEEDS_FIT, Checking
from ..data.options import NoAnswers
from ..errors import DataError
from ..systems.base import row_to_rank
from . import bodies
from .scheduler import Turns

Answer = dict[str, Any]


def predict(text: str, system: Turns, min_fit: float) -> Answer | list[Answer]:
    """Score one row, or a list of rows. Each answer has the keys of `predict --json`."""
    asked = bodies.rows_in(text)
    if len(least := {_min_fit(row.min_fit, system, min_fit) for row in asked}) > 1:
        raise DataError("The rows differ in their 'min_fit'. Give all the same one.")
    rows = bodies.examples(asked, NoAnswers(), bool(system.fit_line))
    answers = [found.to_dict(row, *least) for row, found in zip(rows, system.judge(rows), strict=True)]
    return answers[0] if len(answers) == 1 and text.startswith("{") else answers


def _min_fit(asked: float | None, system: Turns, default: float) -> float:
    if asked is not None and not system.fit_line:
        raise DataError("'min_fit' needs a model that has a fit, and this one only compares texts.")
    return default if asked is None else asked


def _ranked(asked: bodies.Query, system: Turns, score: str, with_text: bool | None) -> list[Answer]:
    least, ranked = _min_fit(asked.min_fit, system, 0), system.rank(asked.query, asked.texts)
    if asked.truncate is False and any(one["cut"] for one in ranked):
        raise HTTPException(413, "The query with a text is longer than the model takes, and 'truncate' is false.")
    # What `rank` didn't judge is a lone text, which has the whole share, or is blank.
    shares = iter(sorted(system.found[0].scores, reverse=True) if system.found else [bool(ranked[0]["ending"].strip())])
    return [
        {"index": one["index"], score: value, "cut": one["cut"], "conflict": one["conflict"]}
        | ({"text": one["ending"]} if with_text else {})
        for one in ranked[: asked.top_n]
        if (value := float(next(shares, 0) if one["fit"] is None else one["fit"])) >= least
    ]


def rerank(text: str, system: Turns, _min_fit: float) -> list[Answer]:
    """Rank texts, best first, each with its `index`, `score`, `cut` and `conflict`."""
    if (asked := bodies.Rerank.read(text)).raw_scores:
        raise DataError("'raw_scores' isn't offered: a score is always a probability. Leave it out, or send false.")
    return _ranked(asked, system, "score", asked.return_text)


def cohere_rerank(text: str, system: Turns, _min_fit: float) -> Answer:
    """Rank documents into `results`, best first, each with its `index`, `relevance_score`, `cut` and `conflict`."""
    asked = bodies.CohereRerank.read(text)
    results = _ranked(asked, system, "relevance_score", asked.return_documents)
    for one in results if asked.return_documents else ():
        one["document"] = {"text": one.pop("text")}
    return {"results": results}


def why(text: str, system: Turns, min_fit: float) -> Answer:
    """Say in a `sentence` why one text fits or doesn't, with `quotes` and the `figures` behind it."""
    asked = bodies.Why.read(text)
    _, row = row_to_rank(asked.query, asked.texts)
    if not all(map(str.strip, asked.texts)) or asked.index >= len(asked.texts):
        raise DataError("No text may be blank, and 'index' must be the position of one, counted from 0.")
    return explanation.reason(system, row, asked.index, min_fit) | {"cut": any(system.found[0].cut)}


def check(text: str, system: Turns, _min_fit: float) -> Answer:
    """Find where a story goes wrong. The answer has the `score` and `findings` of `check --json`, and `cut`."""
    asked = bodies.Check.read(text)
    if not system.fit_line:
        raise DataError(NEEDS_FIT)
    story = Checking(asked.text)
    system.plan(story.rows)
    report = story.report(system.judge)
    cut = any(any(found.cut) for found in system.found)
    return report.to_dict() | {"cut": cut} | ({"html": report.to_html()} if asked.html else {})


def explain(text: str, system: Turns, _min_fit: float) -> Answer:
    """Remove each sentence and word of one row. The answer has the keys of `explain --json`, `html` and `cut`."""
    if len(rows := bodies.examples(bodies.rows_in(text), None, lone_endings=False)) != 1:
        raise DataError(f"{bodies.SOURCE}'s body must be one row.")
    system.plan(explanation.variants(rows[0]))
    report = explanation.explain(system, rows)
    return report.to_dict() | {"html": report.to_html(), "cut": any(system.found[0].cut)}


ROUTES: dict[str, tuple[Any, type[bodies.Body]]] = {
    "/predict": (predict, bodies.Row),
    "/rerank": (rerank, bodies.Rerank),
    "/v1/rerank": (cohere_rerank, bodies.CohereRerank),
    "/v2/rerank": (cohere_rerank, bodies.CohereRerank),
    "/why": (why, bodies.Why),
    "/check": (check, bodies.Check),
    "/explain": (explain, bodies.Row),
}
