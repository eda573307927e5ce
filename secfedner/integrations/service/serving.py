"""Start the service, unless that would expose notes, shifts or the key."""

import ipaddress
import re
import secrets
import socket
import ssl
from asyncio.sslproto import SSLProtocol
from pathlib import Path
from urllib.parse import urlsplit

import uvicorn

from secfedner._environment import usable_cores
from secfedner._files import output_file, read_bytes
from secfedner._progress import Progress
from secfedner.errors import InputError
from secfedner.integrations.service.app import build_app
from secfedner.integrations.service.batching import Batcher
from secfedner.integrations.service.connections import CONNECTIONS, Listener, Protocol
from secfedner.integrations.service.guard import Guard
from secfedner.models.tagging import check_recall
from secfedner.redact.arguments import key_of
from secfedner.redact.fit.checks import StreamCheck
from secfedner.redact.model import LoadedModel
from secfedner.redact.profile import ProfileLike, as_profile
from secfedner.redact.workers import spread_over, worker_count
from secfedner.report.terminal import printable
from secfedner.vocab.vector_files import VectorsLike

# Each worker holds a copy of the model and of torch, so a large machine must ask for more.
_USUAL_WORKERS = 4
_SECONDS_TO_FINISH = 60
# asyncio's own is 256 KiB, which even a connection that sends nothing would take.
_TLS_BUFFER_BYTES = 16_384


def serve(
    model: Path,
    *,
    listen: str,
    token_file: Path | None,
    tls_certificate: Path | None,
    tls_key: Path | None,
    no_tls: bool,
    profile: ProfileLike,
    key: Path | None,
    new_key: Path | None,
    recall: float | None,
    allow_misfit: bool,
    vectors: VectorsLike | None,
    encoder: str | None,
    device: str,
    workers: int | None,
    progress: Progress,
) -> None:
    """Tag and redact over HTTP until a signal comes. The keywords are the command's flags."""
    check_recall(recall)
    host, family, address = _resolve(listen)
    is_loopback = ipaddress.ip_address(address[0]).is_loopback
    has_tls, profile = _check_tls(tls_certificate, tls_key), as_profile(profile)
    key_file = key or new_key
    if not token_file and not is_loopback:
        raise _needs_token("Other machines can reach this address")
    if not token_file and (key_file or profile.is_keyed):
        raise _needs_token("Any user of this machine could ask for a subject's shift or surrogates")
    if not (is_loopback or has_tls or no_tls):
        raise InputError(
            "Notes and the token would cross the network unencrypted. Add --tls-certificate and "
            "--tls-key, or --no-tls if something else encrypts the connection."
        )
    if token_file and key_file:
        _check_apart(token_file, key_file)
    secret = key_of(key, new_key)
    loaded = LoadedModel(model, vectors, encoder, device, progress)
    workers = worker_count(workers, loaded, min(usable_cores(), _USUAL_WORKERS))
    token = _token(token_file, progress) if token_file else None
    for warning in loaded.caveats + profile.misspellings(loaded.spec.labels):
        progress.warn(warning)
    if secret.is_fresh and profile.is_keyed:
        progress.warn("There is no --key, so surrogates and shifts will differ after a restart.")
    with (
        _bound(family, address, listen) as listener,
        spread_over(workers, loaded, profile, recall) as spread,
    ):
        batcher = Batcher(spread, workers, lambda: setattr(server, "should_exit", True))
        fit = None if allow_misfit else StreamCheck(loaded, profile)
        app = build_app(batcher, profile, secret, bool(token), fit=fit, caveats=loaded.caveats)
        guard = Guard(app, token, {host, address[0], "localhost"}, listener)
        server: uvicorn.Server = uvicorn.Server(_config(guard, tls_certificate, tls_key))
        if new_key:
            progress.notice(printable(secret.save(new_key)))
        SSLProtocol.max_size = _TLS_BUFFER_BYTES
        listener.listen(CONNECTIONS)
        shown = f"[{host}]" if ":" in host else host
        url = f"{'https' if has_tls else 'http'}://{shown}:{listener.getsockname()[1]}"
        progress.notice(f"Serving at {url}. The OpenAPI page is {url}/docs. Ctrl-C stops it.")
        server.run([listener])
    if batcher.failure:
        raise batcher.failure


def _needs_token(cause: str) -> InputError:
    return InputError(
        f"{cause}, so the service needs a token. Add --token-file with the name of a new file, and "
        "one is made there."
    )


def _config(app: Guard, certificate: Path | None, key: Path | None) -> uvicorn.Config:
    return uvicorn.Config(
        app,
        interface="asgi3",
        lifespan="off",
        http=Protocol,
        ws="none",
        # uvloop would pass by the listener's `accept`, and so by its limits.
        loop="asyncio",
        # The listener knows a connection by its true address.
        proxy_headers=False,
        # A client may put text in the path or the query.
        access_log=False,
        # Its warnings are about bad requests, with which anyone could fill the log.
        log_level="error",
        server_header=False,
        timeout_graceful_shutdown=_SECONDS_TO_FINISH,
        ssl_certfile=certificate,
        ssl_keyfile=key,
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


def _bound(family: socket.AddressFamily, address: tuple[str, int], listen: str) -> Listener:
    listener = Listener(family)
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


def _check_tls(certificate: Path | None, key: Path | None) -> bool:
    """Whether TLS is asked for."""
    if not (certificate or key):
        return False
    try:
        ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(certificate or "", key, password="")
    except OSError:
        raise InputError(
            "--tls-certificate and --tls-key must name a certificate and its private key, both in "
            "PEM form and with no password."
        ) from None
    return True
