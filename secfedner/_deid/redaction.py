"""Redact files. All but the entities stays as it was, byte for byte."""

import codecs
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from secfedner._data.options import ReadWarnings
from secfedner._data.text import STDIN, Note
from secfedner._files import atomic_file, output_files
from secfedner._inference.tagger import Pipeline
from secfedner._progress import Progress
from secfedner.errors import InputError


def targets_for(notes: Sequence[Note], given: Sequence[Path], out: Path) -> list[Path]:
    """One file goes to `out` itself, unless that is a folder. Anything else goes below it."""
    if len(notes) == 1 and not notes[0].in_folder and not out.is_dir():
        return [out]
    if any(note.path == STDIN for note in notes):
        raise InputError("Text from stdin has no name. Give it by itself, and a file as --out.")
    targets = [out / (note.in_folder or note.path.name) for note in notes]
    folders = {folder.resolve() for folder in {target.parent for target in targets}}
    for path in filter(Path.is_dir, given):
        if any(folder.is_relative_to(path.resolve()) for folder in folders):
            raise InputError(
                f"--out leads into {path}, where redacted notes would mix with the originals. "
                "Name a folder outside it."
            )
    clashes = [path for path, count in Counter(targets).items() if count > 1]
    if clashes := clashes or sorted({p for path in targets for p in path.parents} & {*targets}):
        raise InputError(f"Two inputs would both become {clashes[0]}. Redact them apart.")
    return targets


@dataclass
class FileRedactor:
    tagger: Pipeline
    recall: float | None
    encoding: str | None
    notices: ReadWarnings
    replaced: int = 0

    def into_files(
        self, notes: Sequence[Note], targets: Sequence[Path], out: Path, progress: Progress
    ) -> None:
        done, total = 0, sum(note.path.stat().st_size for note in notes if note.path != STDIN)

        def advance(size: int) -> None:
            nonlocal done
            done += size
            if total and size:
                progress.advance("Redacting", min(done, total), total)

        with output_files(targets, out.parent if out in targets else out) as staged:
            for note, target in zip(notes, targets, strict=True):
                with atomic_file(staged(target)) as file:
                    self.into(file, note, advance)

    def into(
        self, file: BinaryIO, note: Note, on_read: Callable[[int], None] = lambda _: None
    ) -> None:
        encoding, pieces = note.open(self.encoding, self.notices, to_redact=True)
        # Only a label can hold what the encoding lacks. Some encodings have a state, or a mark.
        encoder = codecs.getincrementalencoder(encoding)("replace")
        for chunk in self.tagger.chunks(pieces, self.recall, note.path):
            file.write(encoder.encode(chunk.redacted()))
            self.replaced += len(chunk.entities)
            on_read(len(chunk.text.encode(encoding, "replace")))
        file.write(encoder.encode("", final=True))
