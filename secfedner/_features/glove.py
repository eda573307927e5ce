"""Stanford's GloVe vectors: where they come from, and what `--vectors glove` means."""

import zipfile
from pathlib import Path

from filelock import FileLock

from secfedner._download import download
from secfedner._features.vectors import open_vectors
from secfedner._files import cache_folder, writing
from secfedner._progress import Progress
from secfedner.errors import InputError, RunError

NAME = Path("glove")
GET = "secfedner data get glove"
CREDIT = "GloVe is by Jeffrey Pennington, Richard Socher and Christopher D. Manning (Stanford)."
_URL = "https://downloads.cs.stanford.edu/nlp/data/glove.6B.zip"
_MEMBER = "glove.6B.300d.txt"
_MOST_BYTES = 2**31


def _archive() -> Path:
    return cache_folder() / "downloads" / "glove.6B.zip"


def is_downloaded() -> bool:
    return zipfile.is_zipfile(_archive())


def is_missing(path: Path | None) -> bool:
    """Whether `path` is the name of vectors that are yet to be downloaded."""
    return path == NAME and not NAME.is_file() and not is_downloaded()


def file_for(path: Path | None) -> Path | None:
    """The file that `--vectors` names. One in the working folder that is called glove wins."""
    if is_missing(path):
        raise InputError(f"The GloVe vectors are not here yet. Download them with: {GET}")
    return _archive() / _MEMBER if path == NAME and not NAME.is_file() else path


def get(url: str | None, progress: Progress) -> Path:
    """Download the archive unless it is here, and convert its 300-dimensional table."""
    archive = _archive()
    with writing(archive):
        archive.parent.mkdir(parents=True, exist_ok=True)
        held = FileLock(archive.with_suffix(".lock")).acquire()
    with held:
        if not is_downloaded():
            digest = download(url or _URL, archive, _MOST_BYTES, progress)
            progress.notice(f"Its SHA-256 is {digest}. No checksum is pinned to compare it with.")
        try:
            # This reads the table to its end, and so checks the archive's own CRC.
            open_vectors(archive / _MEMBER, progress)
        except InputError:
            archive.unlink()
            raise RunError(
                f"The download is not a zip archive with a whole {_MEMBER}, so it was removed. "
                "Try again, or name a mirror with --url."
            ) from None
    return archive
