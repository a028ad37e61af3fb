"""`hf-diffnet serve`."""

import argparse
import errno
import ipaddress
import os
import re
import signal
import socket
import sys
import warnings

from ..errors import DiffNetError
from .options import add_model_options, load

TOKEN_VARIABLE = "HF_DIFFNET_SERVE_TOKEN"
# How long open requests may go on after SIGTERM.
GRACE_SECONDS = 20


def add_arguments(parser: argparse.ArgumentParser) -> None:
    models = "a folder or a Hub id; several make an ensemble (default: builtin:ranker)"
    parser.add_argument("models", nargs="*", metavar="MODEL", help=models)
    parser.add_argument("--host", default="127.0.0.1", metavar="H", help="where to listen (default: %(default)s)")
    parser.add_argument("--port", type=int, default=8000, metavar="N", help="0 takes a free one (default: %(default)s)")
    names = "a name under which a proxy or a container reaches the server; may be repeated"
    parser.add_argument("--allow-host", action="append", default=[], metavar="NAME", help=names)
    parser.add_argument("--token", help=f"a bearer token that every POST must carry (default: ${TOKEN_VARIABLE})")
    fit = "`none_fits` is true when every ending's fit is under P (default: %(default)s)"
    parser.add_argument("--min-fit", type=float, default=0.5, metavar="P", help=fit)
    queue = "the most requests open at once; more get status 429 (default: %(default)s)"
    parser.add_argument("--max-queue", type=int, default=64, metavar="N", help=queue)
    add_model_options(parser, stored=False)


def _check(arguments: argparse.Namespace, token: str | None) -> None:
    if not 0 <= arguments.port <= 65_535:
        raise DiffNetError(f"--port must be from 0 to 65535, not {arguments.port}.")
    if not 0 <= arguments.min_fit <= 1:
        raise DiffNetError(f"--min-fit must be from 0 to 1, not {arguments.min_fit}.")
    if arguments.max_queue < 1:
        raise DiffNetError(f"--max-queue must be 1 or more, not {arguments.max_queue}.")
    if odd := [
        name for name in arguments.allow_host if not re.fullmatch(r"[\w.-]+|[\da-fA-F]*(:[\da-fA-F]*){2,}", name)
    ]:
        raise DiffNetError(f"--allow-host must be a name or an address, with no scheme or port, not {odd[0]!r}.")
    # An empty one is refused too: an unset shell variable must not leave the server open.
    if token is not None and not re.fullmatch("[!-~]+", token):
        origin = TOKEN_VARIABLE if arguments.token is None else "--token"
        raise DiffNetError(f"{origin} must be one or more printable ASCII characters, without spaces.")


def _listen(host: str, port: int) -> socket.socket:
    try:
        addresses = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)
        family, *_, address = min(addresses, key=lambda found: found[0] != socket.AF_INET)
        listener = socket.create_server(address, family=family)
    except (OSError, UnicodeError) as error:
        if getattr(error, "errno", None) == errno.EADDRINUSE:
            raise DiffNetError(f"Port {port} of {host} is in use. Choose another with --port.") from None
        raise DiffNetError(f"Can't listen on port {port} of {host!r}. Check --host and --port: {error}") from None
    # asyncio sets this only on sockets of its own making. Without it, an answer can wait 40 ms for an acknowledgement.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def run(arguments: argparse.Namespace) -> None:
    token = os.environ.get(TOKEN_VARIABLE) if arguments.token is None else arguments.token
    _check(arguments, token)
    try:
        import fastapi  # noqa: F401
        import uvicorn
    except ImportError:
        raise DiffNetError('serve needs an extra: run pip install ".[serve]" in the folder of hf-diffnet.') from None

    with _listen(arguments.host, arguments.port) as listener:
        from ..serving.service import Service

        host, port = listener.getsockname()[:2]
        loopback = host if ipaddress.ip_address(host).is_loopback else None
        if token is None and not loopback:
            warnings.warn(f"There is no --token, so anyone who can reach {host} can use the model.", stacklevel=1)
        if (system := load(arguments.models, arguments)).stored:
            raise DiffNetError("Stored predictions can't answer new stories. Serve the model that made them.")
        service = Service(system, arguments.min_fit, arguments.max_queue, token, arguments.allow_host, loopback)
        config = uvicorn.Config(service.app, log_level="warning", timeout_graceful_shutdown=GRACE_SECONDS)
        server = uvicorn.Server(config)
        # uvicorn raises the signal again once it has finished. With this handler, that orderly stop has status 0.
        signal.signal(signal.SIGTERM, server.handle_exit)
        print(f"Serving on http://{f'[{host}]' if ':' in host else host}:{port}", file=sys.stderr, flush=True)
        server.run([listener])
