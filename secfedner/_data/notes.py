"""Raw text to tag: files, the files in folders, and stdin. Each is read piece by piece."""

import itertools
import re
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import BinaryIO, NamedTuple

from secfedner._data.options import ReadWarnings
from secfedner._data.text import GUESSED, decode_stream, detect_encoding
from secfedner._files import files_in, unreadable
from secfedner.errors import InputError

STDIN = Path("-")
_PIECE_BYTES = 1 << 20
# A tagger cannot read these, and brat's .ann files quote the very names that are to be removed.
_NOT_NOTES = re.compile(r"\.(ann|conf|pdf|rtf|docx?|od[ts]|xlsx?|png|jpe?g|gif|tiff?|dcm|zip|gz)")


class Note(NamedTuple):
    path: Path
    in_folder: Path | None  # its path below the folder that was given

    def open(self, encoding: str | None, notices: ReadWarnings) -> tuple[str, Iterator[str]]:
        """The encoding, and the text. A pipe's encoding is told from its first piece."""
        pieces, name = self._bytes(), "stdin" if self.path == STDIN else self.path
        if not encoding:
            can_reread = self.path != STDIN and self.path.is_file()
            head = [] if can_reread else list(itertools.islice(pieces, 1))
            # A piece may end inside a character.
            sample = [piece[:-3] if len(piece) == _PIECE_BYTES else piece for piece in head]
            encoding = detect_encoding(self._bytes() if can_reread else sample)
            pieces = itertools.chain(head, pieces)
            notices.add(GUESSED, name, encoding == "windows-1252")
        return encoding, decode_stream(pieces, encoding, name)

    def check(self, encoding: str | None) -> None:
        """Refuse a file that cannot be read to its end, before any work is done."""
        if self.path != STDIN and (self.path.is_file() or not self.path.exists()):
            for _ in self.open(encoding, ReadWarnings())[1]:
                pass

    def _bytes(self) -> Iterator[bytes]:
        try:
            if self.path == STDIN:
                yield from _pieces(sys.stdin.buffer)
            else:
                with self.path.open("rb") as file:
                    yield from _pieces(file)
        except OSError as error:
            raise unreadable(self.path, error) from None


def _pieces(file: BinaryIO) -> Iterator[bytes]:
    # A short read is the end. Reading on would wait for a second Ctrl-D at a terminal.
    while len(piece := file.read(_PIECE_BYTES)) == _PIECE_BYTES:
        yield piece
    yield piece


def notes_in(paths: Sequence[Path], notices: ReadWarnings) -> list[Note]:
    notes = []
    for path in paths:
        if path == STDIN or not path.is_dir():
            notes.append(Note(path, None))
            continue
        count = len(notes)
        for file in files_in(path):
            if _NOT_NOTES.fullmatch(file.suffix.lower()) or (file.exists() and not file.is_file()):
                notices.add("Files left out, since they are not plain text", file)
            else:
                notes.append(Note(file, file.relative_to(path)))
        if len(notes) == count:
            raise InputError(f"{path}: the folder has no plain text files. Check the path.")
    return notes
