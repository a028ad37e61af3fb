"""The routes, who may call them, and the form of their refusals."""

import asyncio
import secrets
from collections.abc import Awaitable, Callable
from contextlib import suppress
from hashlib import sha256
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.responses import HTMLResponse, JSONResponse
from jinja2 import ChoiceLoader, PackageLoader
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.types import Receive, Scope, Send

from ..analysis.explanation import explain
from ..analysis.report import TEMPLATES
from ..errors import DiffNetError
from ..systems.base import System
from . import bodies
from .scheduler import Answer, Scheduler

Route = Callable[[str], Awaitable[Any]]

LINGER_SECONDS = 5
# The reports' styles are inline, so only scripts need the nonce.
POLICY = (
    "default-src 'none'; script-src 'nonce-{}'; style-src 'unsafe-inline'; connect-src 'self'; img-src data:; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
)
PAGES = TEMPLATES.overlay(loader=ChoiceLoader([PackageLoader(__package__), PackageLoader("hf_diffnet.analysis")]))


class EarlyRefusal(JSONResponse):
    """Sent at once, but ended after the request's body: closing on a client that still writes would lose the answer."""

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await send({"type": "http.response.start", "status": self.status_code, "headers": self.raw_headers})
        await send({"type": "http.response.body", "body": self.body, "more_body": True})
        with suppress(TimeoutError):
            async with asyncio.timeout(LINGER_SECONDS):
                while (await receive()).get("more_body"):
                    pass
        await send({"type": "http.response.body"})


async def _refusal(request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        message = error.detail
        if error.status_code in (404, 405):
            message += ". The routes are GET / and /health, and POST /predict, /rerank and /explain."
        kind = JSONResponse if getattr(request.state, "was_read", False) else EarlyRefusal
        return kind({"error": message}, error.status_code, error.headers)
    if isinstance(error, DiffNetError):
        return JSONResponse({"error": str(error)}, 422)
    if isinstance(error, ClientDisconnect):
        return Response(status_code=400)
    # uvicorn logs the error and then drops the connection, which the client must not use again.
    return JSONResponse({"error": "The server failed. Its log has the cause."}, 500, {"Connection": "close"})


def _check_token(request: Request, token: str) -> None:
    scheme, _, given = request.headers.get("authorization", "").partition(" ")
    # Digests have one length, so the time taken doesn't give away the token's.
    matches = secrets.compare_digest(*(sha256(text.encode()).digest() for text in (given.strip(), token)))
    if not matches or scheme.lower() != "bearer":
        message = "The token is missing or wrong. Send the header 'Authorization: Bearer TOKEN'."
        raise HTTPException(401, message, {"WWW-Authenticate": "Bearer"})


async def _while_connected(request: Request, work: Awaitable[Any]) -> Any:
    """Cancel `work` if the client leaves, so that the model is spent only on answers that someone waits for."""
    answer, left = asyncio.ensure_future(work), asyncio.ensure_future(request.receive())
    try:
        await asyncio.wait([answer, left], return_when=asyncio.FIRST_COMPLETED)
        if not answer.done():
            raise ClientDisconnect
        return answer.result()
    finally:
        answer.cancel()
        left.cancel()


class Service:
    """`app` is the ASGI application. `max_queue` is the most requests that may be open at once."""

    def __init__(self, system: System, *, min_fit: float, max_queue: int, token: str | None = None) -> None:
        self.scheduler, self.max_queue, self.token = Scheduler(system), max_queue, token
        self.has_fit, self.min_fit = bool(system.fit_line), min_fit
        self.open_requests = 0
        handlers: Any = dict.fromkeys([HTTPException, DiffNetError, ClientDisconnect, Exception], _refusal)
        self.app = FastAPI(openapi_url=None, exception_handlers=handlers)  # its documentation pages load from a CDN
        self.app.add_route("/", self.page)
        self.app.add_route("/health", self.health)
        for route in (self.predict, self.rerank, self.explain):
            self.app.add_route(f"/{route.__name__}", self._admitted(route), ["POST"])

    def _admitted(self, route: Route) -> Callable[[Request], Awaitable[Response]]:
        async def endpoint(request: Request) -> Response:
            if self.token is not None:
                _check_token(request, self.token)
            if self.open_requests >= self.max_queue:
                message = f"The queue is full, at its limit of {self.max_queue:,} open requests. Try again shortly."
                raise HTTPException(429, message, {"Retry-After": "1"})
            self.open_requests += 1
            try:
                text = await bodies.read_text(request)
                return JSONResponse(await _while_connected(request, route(text)))
            finally:
                self.open_requests -= 1

        return endpoint

    async def page(self, _request: Request) -> Response:
        nonce = secrets.token_urlsafe()
        html = PAGES.get_template("ranking.html.jinja").render(
            nonce=nonce, has_fit=self.has_fit, min_fit=self.min_fit, needs_token=self.token is not None
        )
        return HTMLResponse(html, headers={"Content-Security-Policy": POLICY.format(nonce)})

    async def health(self, _request: Request) -> Response:
        limits = {"bytes": bodies.BODY_BYTES, "rows": bodies.ROWS, "endings": bodies.ENDINGS, "queue": self.max_queue}
        return JSONResponse({"status": "ok", "fit": self.has_fit, "queue": self.open_requests, "limits": limits})

    async def predict(self, text: str) -> Answer | list[Answer]:
        rows = bodies.rows_to_predict(text, self.has_fit)
        found = await self.scheduler.predict(rows)
        answers = [prediction.to_dict(row, self.min_fit) for row, prediction in zip(rows, found, strict=True)]
        return answers[0] if len(answers) == 1 and text.startswith("{") else answers

    async def rerank(self, text: str) -> list[Answer]:
        asked, row = bodies.row_to_rerank(text)
        found = None  # a lone text has the whole share, and needs no model unless that has a fit
        if len(row["endings"]) > (0 if self.has_fit else 1):
            (found,) = await self.scheduler.predict([row])
            if any(found.cut):
                asked.refuse_unwanted_cut()
        shares = iter(sorted(found.scores, reverse=True) if found else [1.0] * len(row["endings"]))
        return [
            {"index": one["index"], "score": one["fit"] if self.has_fit else next(shares, 0.0)}
            | ({"text": one["ending"]} if asked.return_text else {})
            | {"cut": one["cut"], "conflict": one["conflict"]}
            for one in self.scheduler.system.ranked(asked.texts, found)
        ]

    async def explain(self, text: str) -> Answer:
        row = bodies.row_to_explain(text)

        def explained(system: System) -> Answer:
            report = explain(system, row)
            found = report.to_dict()
            return found | {"html": report.to_html(), "cut": found["stories"][0]["cut"]}

        return await self.scheduler.run(explained)
