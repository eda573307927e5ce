"""Fetch a public file, with pooch. Nothing is fetched unless the user asks for it."""

import hashlib
import io
import ssl
from collections.abc import Mapping
from pathlib import Path
from typing import Any
from urllib.parse import urljoin, urlsplit

from secfedner._files import read_bytes, sync_file, writing
from secfedner._progress import Progress
from secfedner.errors import InputError, RunError

_SMALL_FILE_BYTES = 2**24


class _Transfer(io.BufferedWriter):
    """The file that pooch writes to. pooch itself has no size limit, and follows any redirect."""

    def __init__(self, path: str, host: str, most_bytes: int, progress: Progress) -> None:
        super().__init__(io.FileIO(path, "w"))
        self._host, self._progress = host, progress
        self._most_bytes = self._expected = most_bytes

    def check(self, response: Any, **_: object) -> None:
        target = urljoin(response.url, response.headers.get("location", ""))
        if urlsplit(target).scheme not in ("https", urlsplit(response.url).scheme):
            raise _failed(self._host, "it redirects to an address without TLS")
        if not response.ok:
            raise _failed(self._host, f"the server answered with status {response.status_code}")
        self._expected = response.raw.length_remaining or self._most_bytes

    def write(self, piece: Any, /) -> int:
        received = self.tell() + len(piece)
        if received > self._most_bytes:
            raise _failed(self._host, f"the file is larger than {self._most_bytes:,} bytes")
        self._progress.advance("Downloading", min(received, self._expected - 1), self._expected)
        return super().write(piece)

    def finish(self) -> None:
        sync_file(self)
        self._progress.advance("Downloading", self._expected, self._expected)


def download(
    url: str, target: Path, most_bytes: int, progress: Progress, pinned: str | None = None
) -> str:
    """Store the whole file or nothing, and return its SHA-256."""
    import pooch
    import requests

    host, authorities = _host_of(url), ssl.get_default_verify_paths()

    def fetch(address: str, temporary: str, _: object) -> None:
        with _Transfer(temporary, host, most_bytes, progress) as file:
            get = pooch.HTTPDownloader(
                chunk_size=2**20,
                hooks={"response": file.check},
                # The system's authorities, which a hospital's mirror or proxy may need.
                verify=authorities.cafile or authorities.capath or True,
            )
            try:
                get(address, file, None)
            except (requests.RequestException, ValueError) as error:
                raise _failed(host, type(error).__name__) from None
            file.finish()

    # It would log the whole address.
    pooch.get_logger().setLevel("WARNING")
    with writing(target):
        try:
            pooch.retrieve(url, pinned, target.name, target.parent, downloader=fetch)
        except ValueError:
            raise _failed(host, f"{target.name} does not have the pinned SHA-256") from None
    return str(pooch.file_hash(target))


def _host_of(url: str) -> str:
    """Errors name the host alone, since the rest of a mirror's address may hold a token."""
    try:
        parts = urlsplit(url)
        is_plain = parts.scheme in ("https", "http") and parts.port != 0 and not parts.username
        if is_plain and parts.hostname:
            return parts.hostname
    except ValueError:
        pass
    raise InputError("--url must be like https://host/path, with no user name or password.")


def _failed(host: str, cause: str) -> RunError:
    return RunError(
        f"The download from {host} failed: {cause}. Try again, or name a mirror with --url."
    )


def download_files(url: str, digests: Mapping[str, str], folder: Path, progress: Progress) -> None:
    """These small files, each with its SHA-256, from the folder at `url`."""
    base, mark, query = url.partition("?")
    for name, digest in digests.items():
        path, address = folder / name, f"{base.rstrip('/')}/{name}{mark}{query}"
        if not path.exists():
            download(address, path, _SMALL_FILE_BYTES, progress, digest)
        elif hashlib.sha256(read_bytes(path)).hexdigest() != digest:
            raise InputError(f"{path} is not the pinned file. Move it, or give another --out.")
