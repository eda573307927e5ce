"""`secfedner serve`."""

import ipaddress
import re
import secrets
import signal
import socket
import ssl
from argparse import Namespace
from collections.abc import Callable
from pathlib import Path
from urllib.parse import urlsplit

import uvicorn

from secfedner._environment import usable_cores
from secfedner._files import output_file, read_bytes
from secfedner._progress import Progress
from secfedner.cli.redact import (
    check_workers,
    key_of,
    model_of,
    save_new_key,
    spread_over,
    worker_count,
)
from secfedner.errors import InputError
from secfedner.integrations.service.app import build_app
from secfedner.integrations.service.batching import Batcher
from secfedner.integrations.service.guard import Guard
from secfedner.redact.profile import Profile
from secfedner.report.terminal import Occasional

# Each worker holds a copy of the model and of torch, so a large machine must ask for more.
_USUAL_WORKERS = 4
_CONNECTIONS = 900
_SECONDS_TO_FINISH = 60


def serve(arguments: Namespace) -> None:
    check_workers(arguments)
    progress = Occasional()
    host, family, address = _resolve(arguments.listen)
    is_loopback = ipaddress.ip_address(address[0]).is_loopback
    tls, profile = _tls(arguments), Profile.load(arguments.profile)
    key_file = arguments.key or arguments.new_key
    if not arguments.token_file and not is_loopback:
        raise _needs_token("Other machines can reach this address")
    if not arguments.token_file and (key_file or profile.is_keyed):
        raise _needs_token("Any user of this machine could ask for a subject's shift or surrogates")
    if not (is_loopback or tls or arguments.no_tls):
        raise InputError(
            "Notes and the token would cross the network unencrypted. Add --tls-certificate and "
            "--tls-key, or --no-tls if something else encrypts the connection."
        )
    if arguments.token_file and key_file:
        _check_apart(arguments.token_file, key_file)
    key = key_of(arguments)
    spec, weights = model_of(arguments)
    workers = worker_count(arguments, spec, min(usable_cores(), _USUAL_WORKERS))
    token = arguments.token_file and _token(arguments.token_file, progress)
    for warning in profile.misspellings(spec.labels):
        progress.warn(warning)
    if key.is_fresh and profile.is_keyed:
        progress.warn("There is no --key, so surrogates and shifts will differ after a restart.")
    # The server ends its requests on either signal, and then raises it again.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with (
        _bound(family, address, arguments.listen) as listener,
        spread_over(workers, arguments, spec, weights, profile) as spread,
    ):
        batcher = Batcher(spread, workers, lambda: setattr(server, "should_exit", True))
        app = build_app(batcher, profile, key, bool(token))
        own_names = {host, address[0], "localhost"}
        server: uvicorn.Server = uvicorn.Server(_config(Guard(app, token, own_names), tls))
        save_new_key(key, arguments, progress)
        listener.listen(_CONNECTIONS)
        shown = f"[{host}]" if ":" in host else host
        url = f"http{'s' * bool(tls)}://{shown}:{listener.getsockname()[1]}"
        progress.notice(f"Serving at {url}. The OpenAPI page is {url}/docs. Ctrl-C stops it.")
        server.run([listener])
    if batcher.failure:
        raise batcher.failure


def _needs_token(cause: str) -> InputError:
    return InputError(
        f"{cause}, so the service needs a token. Add --token-file with the name of a new file, and "
        "one is made there."
    )


def _config(app: Callable[..., object], tls: dict[str, Path]) -> uvicorn.Config:
    return uvicorn.Config(
        app,
        interface="asgi3",
        lifespan="off",
        ws="none",
        # A client may put text in the path or the query.
        access_log=False,
        log_level="warning",
        server_header=False,
        limit_concurrency=_CONNECTIONS,
        timeout_graceful_shutdown=_SECONDS_TO_FINISH,
        ssl_certfile=tls.get("certfile"),
        ssl_keyfile=tls.get("keyfile"),
    )


def _resolve(listen: str) -> tuple[str, socket.AddressFamily, tuple[str, int]]:
    try:
        given = urlsplit(listen if "//" in listen else f"//{listen}")
        if given.hostname and given.port is not None:
            found = socket.getaddrinfo(given.hostname, given.port, type=socket.SOCK_STREAM)
            # `localhost` has an address of each kind, and more clients try the older kind.
            family, *_, address = min(found, key=lambda each: each[0] != socket.AF_INET)
            return given.hostname, family, (str(address[0]), given.port)
    except (ValueError, OSError):
        pass
    raise InputError(
        "--listen must be an address of this machine and a port, such as 127.0.0.1:8000, "
        "0.0.0.0:8000 or [::1]:8000."
    )


def _bound(family: socket.AddressFamily, address: tuple[str, int], listen: str) -> socket.socket:
    # asyncio switches off the delay of small packets only where the protocol is named.
    listener = socket.socket(family, socket.SOCK_STREAM, socket.IPPROTO_TCP)
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    try:
        listener.bind(address)
    except OSError as error:
        listener.close()
        raise InputError(
            f"Cannot listen on {listen} ({error.strerror}). Choose another with --listen."
        ) from None
    return listener


def _check_apart(token_file: Path, key: Path) -> None:
    is_copy = token_file.exists() and key.exists()
    is_copy = is_copy and read_bytes(token_file).strip() == read_bytes(key).strip()
    if is_copy or token_file.resolve() == key.resolve():
        raise InputError("Every client gets the token, so it cannot be the key. Give each a file.")


def _token(path: Path, progress: Progress) -> bytes:
    if not path.exists():
        with output_file(path, []) as file:
            file.write(f"{secrets.token_urlsafe(32)}\n".encode())
        progress.notice(f"A new token is in {path}. Give it to the service's clients alone.")
    token = read_bytes(path).removeprefix(b"\xef\xbb\xbf").strip()
    if not re.fullmatch(rb"[!-~]{16,1000}", token):
        raise InputError(
            f"{path}: a token is one line of 16 to 1,000 ASCII characters, with no spaces. Give "
            "--token-file the name of a file that does not exist, and one is made there."
        )
    return token


def _tls(arguments: Namespace) -> dict[str, Path]:
    files = {"certfile": arguments.tls_certificate, "keyfile": arguments.tls_key}
    if not any(files.values()):
        return {}
    try:
        ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(**files, password="")
    except (OSError, TypeError):
        raise InputError(
            "--tls-certificate and --tls-key must name a certificate and its private key, both in "
            "PEM form and with no password."
        ) from None
    return files
