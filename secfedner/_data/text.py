"""From bytes to text, within limits that are far above any real data. docs/data.md lists them.

A byte-order mark is kept, since offsets count it. Raw text to tag is read piece by piece.
"""

import codecs
import itertools
import os
import re
import sys
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import IO, NamedTuple

import chardet

from secfedner._data.options import ReadWarnings
from secfedner._files import files_in, unreadable, writing
from secfedner.errors import InputError

FILE_BYTES = 2 * 10**9
LINE_CHARACTERS = 50_000_000
WORD_CHARACTERS = 100_000
SENTENCE_WORDS = 50_000
LABEL_CHARACTERS = 200
MOST_LABELS = 200
NESTING = 200
BOM = "\ufeff"
GUESSED = "Files that are not UTF-8, and were read as Windows-1252"
_UNICODE = ("utf-8", "utf-16-le", "utf-16-be")
# From chardet's names to ours.
_CODECS = {"ascii": "utf-8", "cp1252": "windows-1252"} | {name: name for name in _UNICODE}
_CONTROLS_TO_SPACES = bytes.maketrans(bytes([*range(32), 127]), b" " * 33)
# Windows-1252 all but never spells a Western letter of UTF-8, nor whole words of letters like é.
_UTF_8_LETTER = re.compile(rb"\xc2[\xa0-\xbf]|\xc3[\x80-\xbf]|\xe2[\x80-\x83][\x80-\xbf]")
_HIGH_BYTES = re.compile(rb"[\x80-\xff]+")
_LINE = re.compile(r"([^\r\n]*+)(?:\r{0,8}\n|\r|\Z)")
STDIN = Path("-")
LEFT_OUT = "Files left out, since they are not plain text"
_PIPE_BYTES = 64 << 20
_PIECE_BYTES, _SAMPLE_PIECES = 1 << 20, 2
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


def detect_encoding(sample: bytes, is_whole: bool = True) -> str:
    """A codec that keeps the byte-order mark. In doubt it is UTF-8, whose decoding then fails."""
    if marked := [name for name in _UNICODE if sample.startswith(BOM.encode(name))]:
        return marked[0]
    # chardet names nothing for a few bytes, or for 8-bit text with many control codes. And it takes
    # a last letter for one that was cut short, unless something follows.
    sample = sample if 0 in sample else sample.translate(_CONTROLS_TO_SPACES) + b" " * is_whole
    sample *= 8 if len(sample) < 16 else 1
    size = len(sample) + 1
    found = chardet.detect(sample, max_bytes=size, include_encodings=_CODECS, compat_names=False)
    return _CODECS.get(found["encoding"] or "", "utf-8")


def decode_stream(pieces: Iterable[bytes], encoding: str, source: object) -> Iterator[str]:
    decoder, line = codecs.getincrementaldecoder(encoding)(), 1
    for piece in itertools.chain(filter(None, pieces), [b""]):
        try:
            text = decoder.decode(piece, final=not piece)
            good = text.partition("\0")[0]
            cause = None if good == text else "a NUL character"
        except UnicodeDecodeError as error:
            good, cause = error.object[: error.start].decode(encoding, "replace"), "a stray byte"
        except UnicodeError:
            good, cause = "", "no byte-order mark, or a form that this codec refuses"
        line += good.count("\n") or good.count("\r")
        if cause:
            raise InputError(
                f"{source}, line {line}: this is not {encoding.upper()} text, since it has "
                f"{cause}. Mend it and save the file as UTF-8, or name its --encoding."
            )
        yield text


def decode_text(content: bytes, source: object, encoding: str | None = None) -> str:
    return "".join(decode_stream([content], encoding or detect_encoding(content), source))


def lines(text: str, source: object) -> Iterator[tuple[int, str]]:
    """Each line with its number, and then an empty one."""
    for number, line in enumerate(_LINE.finditer(text), start=1):
        if line.end() - line.start() > 1000:
            check_line(line.end(1) - line.start(), f"{source}, line {number}")
        # Files that were joined end to end have a mark at the start of each part.
        yield number, line[1].removeprefix(BOM)


class Note(NamedTuple):
    path: Path
    in_folder: Path | None  # its path below the folder that was given
    copy: IO[bytes] | None = None  # of a pipe, which can be read only once

    @property
    def name(self) -> str:
        return "stdin" if self.path == STDIN else str(self.path)

    def open(
        self, encoding: str | None, notices: ReadWarnings, to_redact: bool = False
    ) -> tuple[str, Iterator[str]]:
        """The encoding, and the text."""
        if not encoding:
            # Plain ASCII says nothing about the encoding, however much of it there is.
            telling = itertools.dropwhile(lambda p: p.isascii() and 0 not in p, self._pieces())
            content = b"".join(itertools.islice(telling, _SAMPLE_PIECES))
            encoding = detect_encoding(content, len(content) < _SAMPLE_PIECES * _PIECE_BYTES)
            if to_redact and encoding == "windows-1252" and _is_misread(content):
                encoding = "utf-8"  # which refuses it: names with wrong letters would be left in
            notices.add(GUESSED, self.name, encoding == "windows-1252")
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


def _is_misread(content: bytes) -> bool:
    runs = list(map(len, _HIGH_BYTES.findall(content)))
    return bool(_UTF_8_LETTER.search(content)) or 2 * sum(n for n in runs if n > 3) >= sum(runs)


def notes_in(paths: Sequence[Path], notices: ReadWarnings, any_kind: bool = False) -> list[Note]:
    notes = []
    for path in paths:
        if path == STDIN or not path.is_dir():
            notes.append(Note(path, None))
            continue
        count = len(notes)
        for file in files_in(path):
            is_text = any_kind or not NOT_TEXT.fullmatch(file.suffix.lower())
            if not is_text or (file.exists() and not file.is_file()):
                notices.add(LEFT_OUT, file)
            else:
                notes.append(Note(file, file.relative_to(path)))
        if len(notes) == count:
            raise InputError(f"{path}: the folder has no plain text files. Check the path.")
    return notes
