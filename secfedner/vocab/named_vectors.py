"""The vectors that `data get` downloads, and what `--vectors glove` or `fasttext-es` means."""

import re
import zipfile
from pathlib import Path
from typing import NamedTuple

from filelock import FileLock

from secfedner._arguments import wrong_type
from secfedner._download import download
from secfedner._files import cache_folder, writing
from secfedner._progress import Progress
from secfedner.errors import InputError, RunError
from secfedner.vocab.vector_files import VectorFiles, VectorsLike, as_vector_files, mapped
from secfedner.vocab.vectors import Vectors, open_vectors

GLOVE = Path("glove")
_FASTTEXT = re.compile("fasttext-([a-z]{2,3})")
# Cased GloVe is just over 2 GiB.
_MOST_BYTES = 3 * 2**30


class NamedVectors(NamedTuple):
    """Published vectors, and where a download of them is kept."""

    credit: str
    url: str
    member: str = ""  # of a zip archive
    sha256: str | None = None  # of the file at `url`. A mirror may have packed it anew.

    @property
    def archive(self) -> Path:
        return cache_folder() / "downloads" / self.url.rpartition("/")[2]

    @property
    def is_downloaded(self) -> bool:
        return zipfile.is_zipfile(self.archive) if self.member else self.archive.is_file()


_GLOVE = NamedVectors(
    "GloVe is by Jeffrey Pennington, Richard Socher and Christopher D. Manning (Stanford).",
    "https://downloads.cs.stanford.edu/nlp/data/glove.6B.zip",
    "glove.6B.300d.txt",
    "617afb2fe6cbd085c235baf7a465b96f4112bd7f7ccb2b2cbd649fed9cbcf2fb",
)
_CASED_GLOVE = NamedVectors(
    _GLOVE.credit,
    "https://downloads.cs.stanford.edu/nlp/data/glove.840B.300d.zip",
    "glove.840B.300d.txt",
    "c06db255e65095393609f19a4cfca20bf3a71e20cc53e892aafa490347e3849f",
)


def named(name: str) -> NamedVectors | None:
    if language := _FASTTEXT.fullmatch(name):
        return NamedVectors(
            "fastText's vectors are by Grave, Bojanowski, Gupta, Joulin and Mikolov (2018), under "
            "CC BY-SA 3.0.",
            f"https://dl.fbaipublicfiles.com/fasttext/vectors-crawl/cc.{language[1]}.300.vec.gz",
        )
    return {GLOVE.name: _GLOVE, "glove-cased": _CASED_GLOVE}.get(name)


def command_for(name: Path | None) -> str:
    return f"secfedner data get {name}"


def _meant_by(path: Path | None) -> NamedVectors | None:
    """A file of that name in the working folder wins."""
    return named(str(path)) if path and not path.is_file() else None


def is_missing(path: Path | None) -> bool:
    """Whether `path` is the name of vectors that are yet to be downloaded."""
    vectors = _meant_by(path)
    return vectors is not None and not vectors.is_downloaded


def file_for(given: VectorFiles | None) -> VectorFiles | None:
    """The file that `--vectors` names, or the files."""
    return mapped(_file_for, given)


def _file_for(path: Path) -> Path:
    if is_missing(path):
        raise InputError(f"Those vectors are not here yet. Download them with: {command_for(path)}")
    vectors = _meant_by(path)
    return vectors.archive / vectors.member if vectors else path


def load_vectors(path: VectorsLike) -> Vectors:
    """Open public word vectors. The first time, they are converted into the cache.

    Args:
        path: A file in GloVe's or word2vec's text form, plain, gzip or zip. Or the name of vectors
            that were downloaded, such as `"glove"`. Or a list of those, whose tables then go side
            by side. This function downloads nothing.
    """
    files = file_for(as_vector_files(path, "path"))
    if files is None:
        raise wrong_type("path", path, "a path")
    return open_vectors(files, Progress())


def get(vectors: NamedVectors, mirror: str | None, progress: Progress) -> Path:
    """Download the archive unless it is here, and convert its 300-dimensional table."""
    archive, url = vectors.archive, mirror or vectors.url
    with writing(archive):
        archive.parent.mkdir(parents=True, exist_ok=True)
        held = FileLock(archive.with_suffix(".lock")).acquire()
    with held:
        if not vectors.is_downloaded:
            # pooch would keep a damaged file that has no pin.
            with writing(archive):
                archive.unlink(missing_ok=True)
            pinned = vectors.sha256 if url == vectors.url else None
            digest = download(url, archive, _MOST_BYTES, progress, pinned)
            progress.notice(f"Its SHA-256 is {digest}. {_verdict(digest, vectors.sha256)}")
        try:
            # This reads the table to its end, and so checks the archive's own CRC.
            open_vectors(archive / vectors.member, progress)
        except InputError:
            archive.unlink()
            what = f"a zip archive with a whole {vectors.member}" if vectors.member else "vectors"
            raise RunError(
                f"The download is not {what}, so it was removed. Try again, or name a mirror "
                "with --url."
            ) from None
    return archive


def _verdict(digest: str, pinned: str | None) -> str:
    if not pinned:
        return "No checksum is pinned to compare it with."
    return (
        "That is the pinned one." if digest == pinned else "The publisher's own file has another."
    )
