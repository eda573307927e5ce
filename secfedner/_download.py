"""Fetch a public file. This is the only code that opens a connection, and only when asked to."""

import hashlib
import http.client
import urllib.error
import urllib.parse
import urllib.request
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from secfedner._files import atomic_file, read_bytes
from secfedner._progress import Progress
from secfedner.errors import InputError, RunError

_PIECE_BYTES = 1 << 20
_SMALL_FILE_BYTES = 2**24
_TIMEOUT_SECONDS = 60
_SCHEMES = ("https", "http")


def download(
    url: str, target: Path, most_bytes: int, progress: Progress, pinned: str | None = None
) -> str:
    """Store the whole file or nothing, and return its SHA-256."""
    hasher = hashlib.sha256()
    pieces = _pieces(url, _host_of(url), most_bytes, progress)
    with atomic_file(target) as file:
        for piece in pieces:
            hasher.update(piece)
            file.write(piece)
        if pinned and hasher.hexdigest() != pinned:
            raise RunError(
                f"{target.name} does not have the pinned SHA-256, so it was not kept. "
                "Try again, or name a mirror with --url."
            )
    return hasher.hexdigest()


def _host_of(url: str) -> str:
    """Errors name the host alone, since the rest of a mirror's address may hold a token."""
    try:
        parts = urllib.parse.urlsplit(url)
        if parts.scheme in _SCHEMES and parts.hostname and parts.port != 0 and not parts.username:
            return parts.hostname
    except ValueError:
        pass
    raise InputError("--url must be like https://host/path, with no user name or password.")


class _NoDowngrade(urllib.request.HTTPRedirectHandler):
    def redirect_request(
        self, req: urllib.request.Request, *rest: Any, **named: Any
    ) -> urllib.request.Request | None:
        request = super().redirect_request(req, *rest, **named)
        if request and request.type not in ("https", req.type):
            raise urllib.error.URLError("it redirects to an address without TLS")
        return request


def _pieces(url: str, host: str, most_bytes: int, progress: Progress) -> Iterator[bytes]:
    def failed(cause: object) -> RunError:
        return RunError(
            f"The download from {host} failed: {cause}. Try again, or name a mirror with --url."
        )

    opener, received = urllib.request.build_opener(_NoDowngrade), 0
    try:
        with opener.open(url, timeout=_TIMEOUT_SECONDS) as response:
            promised = response.length
            while piece := response.read(_PIECE_BYTES):
                received += len(piece)
                if received > most_bytes:
                    raise failed(f"the file is larger than {most_bytes:,} bytes")
                progress.advance("Downloading", received, promised or most_bytes)
                yield piece
    except urllib.error.HTTPError as error:
        error.close()
        raise failed(f"the server answered with status {error.code}") from None
    except urllib.error.URLError as error:
        raise failed(error.reason) from None
    except (OSError, http.client.HTTPException, ValueError) as error:
        raise failed(type(error).__name__) from None
    if promised is None:
        progress.advance("Downloading", most_bytes, most_bytes)
    elif received != promised:
        raise failed(f"it ended after {received:,} of {promised:,} bytes")


def download_files(url: str, digests: Mapping[str, str], folder: Path, progress: Progress) -> None:
    """These small files, each with its SHA-256, from the folder at `url`."""
    base, _, query = url.partition("?")
    for name, digest in digests.items():
        if not (path := folder / name).exists():
            address = f"{base.rstrip('/')}/{name}" + f"?{query}" * bool(query)
            download(address, path, _SMALL_FILE_BYTES, progress, digest)
        elif hashlib.sha256(read_bytes(path)).hexdigest() != digest:
            raise InputError(f"{path} is not the pinned file. Move it, or give another --out.")
