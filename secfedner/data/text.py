"""From bytes to text, within limits that are far above any real data. docs/data.md lists them.

A byte-order mark is kept, since offsets count it. Raw text to tag is read piece by piece.
"""

import codecs
import io
import os
import re
import sys
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import IO, NamedTuple

from secfedner._files import files_in, unreadable, writing
from secfedner.data.options import ReadWarnings
from secfedner.errors import InputError

FILE_BYTES = 2 * 10**9
LINE_CHARACTERS = 50_000_000
WORD_CHARACTERS = 100_000
SENTENCE_WORDS = 50_000
LABEL_CHARACTERS = 200
MOST_LABELS = 200
BOM = "\ufeff"
# UTF-32's mark begins with UTF-16's. These codecs keep the mark.
_MARKED = ("utf-32-le", "utf-32-be", "utf-16-le", "utf-16-be")
_NOT_DECODED = (
    "Save every part of the file as UTF-8. If the whole file is in one other encoding, name its "
    "--encoding: for Western text from Windows or Excel, --encoding cp1252. That holds for "
    "every file of the command, and would misread any in UTF-8, so give those apart."
)
_HAS_NUL = "Save the file as UTF-8, or name its --encoding, such as --encoding utf-16-le."
_LINE = re.compile(r"([^\r\n]*+)(?:\r{0,8}\n|\r|\Z)")
STDIN = Path("-")
LEFT_OUT = "Files left out, since they are of a kind that is not read"
_PIPE_BYTES = 64 << 20
_PIECE_BYTES = 1 << 20
# A tagger cannot read these, and brat's .ann files quote the very names that are to be removed.
NOT_TEXT = re.compile(r"\.(ann|conf|pdf|rtf|docx?|od[ts]|xlsx?|png|jpe?g|gif|tiff?|dcm|zip|gz)")


def check_size(size: int, path: Path) -> None:
    if size > FILE_BYTES:
        raise InputError(
            f"{path}: this holds over {FILE_BYTES // 10**9} GB, which is the limit for one "
            "annotated file. All annotated data is kept in memory, so give a sample of it."
        )


def check_line(length: int, place: object) -> None:
    if length > LINE_CHARACTERS:
        raise InputError(
            f"{place}: a line or a text has over {LINE_CHARACTERS:,} characters. "
            "Split it into several documents."
        )


def check_word(length: int, place: object) -> None:
    if length > WORD_CHARACTERS:
        raise InputError(
            f"{place}: a word has over {WORD_CHARACTERS:,} characters. "
            "Remove what is not text, such as an embedded image."
        )


def check_sentence(length: int, place: object) -> None:
    if length > SENTENCE_WORDS:
        raise InputError(
            f"{place}: a sentence has over {SENTENCE_WORDS:,} words. "
            "Mark where sentences end, with blank lines or sentence ids."
        )


def detect_encoding(start: bytes) -> str:
    """The encoding that a byte-order mark names, or else UTF-8. Nothing is guessed."""
    return next((name for name in _MARKED if start.startswith(BOM.encode(name))), "utf-8")


def decode_stream(pieces: Iterable[bytes], encoding: str, source: object) -> Iterator[str]:
    """Strictly. An error names the line."""
    line, before, cause = 1, "", ""
    try:
        for text in codecs.iterdecode(pieces, encoding):
            # UTF-16 with no mark passes for UTF-8, and no name would be found in it.
            if "\0" in text:
                before, cause = text.partition("\0")[0], f"a NUL character. {_HAS_NUL}"
                break
            line += _line_ends(text)
            yield text
    except UnicodeDecodeError as error:
        before = error.object[: error.start].decode(encoding, "replace")
        cause = f"a byte of another encoding. {_NOT_DECODED}"
    except UnicodeError:
        cause = f"no byte-order mark. {_HAS_NUL}"
    # Out here, the error keeps no link to the codec's, which holds the text.
    if cause:
        raise InputError(
            f"{source}, line {line + _line_ends(before)}: this is not {encoding.upper()} text, "
            f"since it has {cause}"
        )


def _line_ends(text: str) -> int:
    return text.count("\n") or text.count("\r")


def decode_text(content: bytes, source: object, encoding: str | None = None) -> str:
    return "".join(decode_stream([content], encoding or detect_encoding(content), source))


def lines(text: str, source: object) -> Iterator[tuple[int, str]]:
    """Each line with its number, and then an empty one."""
    for number, line in enumerate(_LINE.finditer(text), start=1):
        if line.end() - line.start() > 1000:
            check_line(line.end(1) - line.start(), f"{source}, line {number}")
        # Files that were joined end to end have a mark at the start of each part.
        yield number, line[1].removeprefix(BOM)


def lines_with_ends(pieces: Iterable[str], source: object) -> Iterator[str]:
    """For text that is read piece by piece. Only CR and LF end a line."""
    held = ""
    for piece in pieces:
        *whole, held = list(io.StringIO(held + piece, newline="")) or [""]
        check_line(len(held), source)
        yield from whole
    if held:
        yield held


class Note(NamedTuple):
    """A file or a pipe with raw text to tag or to redact."""

    path: Path
    in_folder: Path | None  # its path below the folder that was given
    copy: IO[bytes] | None = None  # of a pipe, which can be read only once

    @property
    def name(self) -> str:
        return "stdin" if self.path == STDIN else str(self.path)

    def open(self, encoding: str | None) -> tuple[str, Iterator[str]]:
        """The encoding, and the text."""
        if not encoding:
            with self.binary() as file:
                encoding = detect_encoding(file.read(len(codecs.BOM_UTF32)))
        return encoding, decode_stream(self._pieces(), encoding, self.name)

    @contextmanager
    def rereadable(self) -> Iterator["Note"]:
        """A pipe is copied: into memory, or if it is long into a file that has no name."""
        if self.path != STDIN and (self.path.is_file() or not self.path.exists()):
            yield self
            return
        with tempfile.SpooledTemporaryFile(_PIPE_BYTES) as copy:
            with self.binary() as pipe, writing(Path(tempfile.gettempdir())):
                # A short read is the end. Reading on would wait for a second Ctrl-D at a terminal.
                while copy.write(pipe.read(_PIECE_BYTES)) == _PIECE_BYTES:
                    pass
            yield self._replace(copy=copy)

    @contextmanager
    def binary(self) -> Iterator[IO[bytes]]:
        if self.copy:
            self.copy.seek(0)
        if self.copy or self.path == STDIN:
            yield self.copy or sys.stdin.buffer
            return
        try:
            file = self.path.open("rb")
        except OSError as error:
            raise unreadable(self.path, error) from None
        with file:
            yield file

    def size(self) -> int:
        with self.binary() as file:
            return file.seek(0, os.SEEK_END)

    def _pieces(self) -> Iterator[bytes]:
        with self.binary() as file:
            try:
                yield from iter(partial(file.read, _PIECE_BYTES), b"")
            except OSError as error:
                raise unreadable(self.path, error) from None


def notes_in(paths: Sequence[Path], notices: ReadWarnings) -> list[Note]:
    notes = []
    for path in paths:
        if path == STDIN or not path.is_dir():
            notes.append(Note(path, None))
            continue
        count = len(notes)
        for file in files_in(path):
            if file.exists() and not file.is_file():
                notices.add(LEFT_OUT, file)
            else:
                notes.append(Note(file, file.relative_to(path)))
        if len(notes) == count:
            raise InputError(f"{path}: the folder has no files. Check the path.")
    return notes
