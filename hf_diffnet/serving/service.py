"""The application: who may call it, how many at once, and the form of its refusals."""

import asyncio
import re
import secrets
from collections.abc import Awaitable, Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from hashlib import sha256
from typing import Annotated, Any

from fastapi import Depends, FastAPI, Request, Response
from fastapi.responses import HTMLResponse, JSONResponse
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer
from jinja2 import ChoiceLoader, PackageLoader
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.types import Receive, Scope, Send

from .. import __version__
from ..analysis.report import TEMPLATES
from ..data import limits
from ..data.parsing import IN_MEMORY
from ..errors import DiffNetError
from ..systems.base import System
from . import bodies, scheduler
from .routes import ROUTES
from .scheduler import Lane, Turns

Bearer = Annotated[HTTPAuthorizationCredentials | None, Depends(HTTPBearer(auto_error=False))]

LINGER_SECONDS = 5
# The reports' styles are inline, so only scripts need the nonce.
POLICY = (
    "default-src 'none'; script-src 'nonce-{}'; style-src 'unsafe-inline'; connect-src 'self'; img-src data:; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
)
PAGES = TEMPLATES.overlay(loader=ChoiceLoader([PackageLoader(__package__), PackageLoader("hf_diffnet.analysis")]))
# As text-embeddings-inference names them. Any other refusal is "Validation".
ERROR_TYPES = {429: "Overloaded", 500: "Backend", 503: "Unhealthy"}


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
    if isinstance(error, DiffNetError | ClientDisconnect):
        error = HTTPException(422, str(error).replace(IN_MEMORY, bodies.SOURCE, 1))
    if not isinstance(error, HTTPException):  # uvicorn logs it, and then drops the connection
        error = HTTPException(500, "The server failed. Its log has the cause.", {"Connection": "close"})
    message = error.detail + ". GET /openapi.json lists the routes." * (error.status_code in (404, 405))
    kind = JSONResponse if getattr(request.state, "was_read", False) else EarlyRefusal
    answer = {"error": message, "error_type": ERROR_TYPES.get(error.status_code, "Validation")}
    return kind(answer, error.status_code, error.headers)


async def _while_connected(request: Request, job: Future[Any]) -> Any:
    answer, left = asyncio.wrap_future(job), asyncio.ensure_future(request.receive())
    try:
        await asyncio.wait([answer, left], return_when=asyncio.FIRST_COMPLETED)
        if not answer.done():
            raise ClientDisconnect
        return answer.result()
    finally:
        answer.cancel()
        left.cancel()


class Service:
    """`app` is the ASGI application.

    Args:
        max_queue: The most requests that may be open at once.
        hosts: The names under which it is reached, and whose pages may call it.
        loopback: The loopback address that it listens on, if any. Every other `Host` is then refused.
    """

    def __init__(
        self,
        system: System,
        min_fit: float,
        max_queue: int,
        token: str | None,
        hosts: Sequence[str],
        loopback: str | None,
    ) -> None:
        self.has_fit, self.min_fit, self.max_queue, self.token = bool(system.fit_line), min_fit, max_queue, token
        self.hosts, self.loopback = {host.lower() for host in hosts}, loopback
        self.lanes = Lane(system, 0), Lane(system, scheduler.NICENESS)
        self.threads = ThreadPoolExecutor(max_queue, "request")
        self.open: dict[Turns, str | None] = {}  # each with its X-Request-Id
        self.app = FastAPI(
            title="hf-diffnet",
            version=__version__,
            openapi_url=None,  # which also leaves out the documentation pages, since they load from a CDN
            dependencies=[Depends(self._check_site)],
            exception_handlers=dict.fromkeys([HTTPException, DiffNetError, ClientDisconnect, Exception], _refusal),
        )
        self.app.get("/")(self.page)
        self.app.get("/health")(self.health)
        self.app.get("/info")(self.info)
        self.app.get("/openapi.json", include_in_schema=False)(self.app.openapi)
        for path, (route, body) in ROUTES.items():
            schema = {"required": True, "content": {"application/json": {"schema": body.model_json_schema()}}}
            add = self.app.post(
                path, name=route.__name__, description=route.__doc__, openapi_extra={"requestBody": schema}
            )
            add(self._admitted(route))

    async def _check_site(self, request: Request) -> None:
        """Any web page can post to loopback, and can read the answer if its own name resolves there."""
        host, origin = request.headers.get("host", "").lower(), request.headers.get("origin")
        if self.loopback and _name(host) not in {"localhost", self.loopback, *self.hosts}:
            raise HTTPException(403, f"The Host {host!r} is refused. To allow a name, start with --allow-host.")
        if origin and (site := origin.partition("://")[2]) != host and _name(site) not in self.hosts:
            raise HTTPException(403, f"The Origin {origin!r} is refused. To allow a name, start with --allow-host.")

    def _check_token(self, bearer: HTTPAuthorizationCredentials | None) -> None:
        # Digests have one length, so the time taken doesn't give away the token's.
        texts = (bearer.credentials.strip() if bearer else "", self.token or "")
        if self.token and not secrets.compare_digest(*(sha256(text.encode()).digest() for text in texts)):
            message = "The token is missing or wrong. Send the header 'Authorization: Bearer TOKEN'."
            raise HTTPException(401, message, {"WWW-Authenticate": "Bearer"})

    def _admitted(self, route: Callable[[str, Turns, float], Any]) -> Callable[..., Awaitable[Response]]:
        async def endpoint(request: Request, bearer: Bearer) -> Response:
            self._check_token(bearer)
            if len(self.open) >= self.max_queue:
                message = f"The queue is full, at its limit of {self.max_queue:,} open requests. Try again shortly."
                raise HTTPException(429, message, {"Retry-After": "1"})
            turns, job = Turns(*self.lanes), None
            self.open[turns] = request.headers.get("x-request-id")
            try:
                job = self.threads.submit(route, await bodies.read_text(request), turns, self.min_fit)
                return JSONResponse(await _while_connected(request, job))
            except asyncio.CancelledError:
                request.state.was_read = True  # there is no time to wait for the rest of a body
                raise HTTPException(503, "The server is stopping.") from None
            finally:
                turns.leave()
                if job:  # a request whose client has left stays open until its last slice ends
                    job.add_done_callback(lambda _: self.open.pop(turns))
                else:
                    del self.open[turns]

        return endpoint

    async def page(self) -> HTMLResponse:
        """The page for ranking candidates and checking a story."""
        nonce = secrets.token_urlsafe()
        known = {"has_fit": self.has_fit, "min_fit": self.min_fit, "needs_token": bool(self.token), "limits": limits}
        html = PAGES.get_template("app.html.jinja").render(nonce=nonce, **known)
        return HTMLResponse(html, headers={"Content-Security-Policy": POLICY.format(nonce)})

    async def health(self, request: str | None = None) -> dict[str, Any]:
        """The open requests and the `work` that they have left. `done` is the share done of the one with this id."""
        now = self.open.copy()
        most = {"bytes": bodies.BODY_BYTES, "rows": bodies.ROWS, "endings": scheduler.ENDINGS, "work": scheduler.WORK}
        shares = (one.done / (one.planned or 1) for one, name in now.items() if name == request)
        return {
            "status": "ok",
            "fit": self.has_fit,
            "queue": len(now),
            "work": sum(one.planned - one.done for one in now),
            "limits": most | {"queue": self.max_queue},
        } | ({"done": next(shares, None)} if request else {})

    async def info(self) -> dict[str, Any]:
        """What clients of text-embeddings-inference ask first."""
        return {
            "model_id": "hf-diffnet",
            "model_type": {"reranker": {"id2label": {"0": "fit"}, "label2id": {"fit": 0}}},
            "max_concurrent_requests": self.max_queue,
            "max_client_batch_size": limits.ENDINGS,
            "auto_truncate": True,
            "version": __version__,
        }


def _name(site: str) -> str:
    """Without its port, or the brackets of an IPv6 address."""
    return re.sub(r":\d*$", "", site).strip("[]")
