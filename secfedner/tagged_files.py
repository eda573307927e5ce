"""`tag_files`: the entities of each text in some files, as lines of JSON."""

import json
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

from secfedner._files import names_a_folder, output_file
from secfedner.data.formats.writers import entity_fields
from secfedner.data.options import ReadWarnings, read_options
from secfedner.data.subjects import folder_subjects, parse_subject
from secfedner.data.text import LEFT_OUT, NOT_TEXT, STDIN, Note, notes_in
from secfedner.errors import InputError
from secfedner.models.rules import require_labels
from secfedner.models.tagging import CASELESS, check_recall
from secfedner.redact.containers.kinds import READ_FORMATS
from secfedner.redact.files import Input
from secfedner.redact.model import LoadedModel
from secfedner.redact.raw_notes import RawNotes


class _Text(NamedTuple):
    """A whole plain file, or one of the texts in a container."""

    text: str
    place: str
    subject: str | None = None


def tag_files(
    model: LoadedModel,
    files: Sequence[Path],
    out: str | None,
    *,
    encoding: str | None,
    recall: float | None,
    text_fields: Sequence[str],
    subject: str | None,
) -> list[str]:
    """Write a line of JSON for each text, to `out` or stdout. Returns the warnings."""
    if out and names_a_folder(out):
        raise InputError(
            "--out names a folder, but `tag` writes one file of JSON that holds all the text, "
            "names included. To remove them, use `secfedner redact`."
        )
    check_recall(recall)
    require_labels(model.spec)
    read_options({"encoding": encoding})
    notices, source = ReadWarnings(), parse_subject(subject)
    raw = RawNotes(
        notices,
        locale=model.locale,
        encoding=encoding,
        text_fields=tuple(text_fields),
        subject=source.field,
    )
    notes = notes_in(files, notices)
    with ExitStack() as stack:
        target = Path(out) if out else None
        file = stack.enter_context(output_file(target, [note.path for note in notes]))
        read = _admitted([stack.enter_context(note.rereadable()) for note in notes], raw, notices)
        folders = _folders([note for note, _ in read], source.level) if source.is_folder else {}
        for note, given in read:
            for text, place, own in _texts(note, given, raw, encoding):
                notices.add(CASELESS, place, model.pipeline.cannot_read_case(text))
                entities = model.pipeline.tag(text, recall, place)
                row = {"text": text, "entities": list(map(entity_fields, entities))}
                if note.in_folder:
                    row["file"] = str(note.path)
                if given:
                    row["place"] = place
                who = folders.get(note.path, own)
                if who and not source.is_none:
                    row["subject"] = who
                # Escapes keep control codes from the terminal, and a document on one line.
                file.write(json.dumps(row).encode() + b"\n")
                file.flush()
    return notices.warnings() + model.caveats


def _admitted(
    notes: Sequence[Note], raw: RawNotes, notices: ReadWarnings
) -> list[tuple[Note, Input | None]]:
    """Each file that is read, with its container unless it is plain text."""
    read = []
    for note in notes:
        given = raw.admit(note)
        if note in raw.left_out:
            continue
        if not given and note.in_folder and NOT_TEXT.fullmatch(note.path.suffix.lower()):
            notices.add(LEFT_OUT, note.name)
        else:
            read.append((note, given))
    if not read:
        refusal = f"None of the files can be read. `tag` reads {READ_FORMATS}."
        raise InputError("\n".join([refusal, *notices.warnings()]))
    return read


def _folders(notes: Sequence[Note], level: int | None) -> dict[Path, str]:
    if any(note.path == STDIN for note in notes):
        raise InputError("Text from stdin is in no folder. Leave out --subject.")
    return folder_subjects(((note.path, note.in_folder) for note in notes), level)


def _texts(note: Note, given: Input | None, raw: RawNotes, encoding: str | None) -> Iterator[_Text]:
    if given is None:
        yield _Text("".join(note.open(encoding)[1]), note.name)
        return
    for record in raw.records(given):
        for text in filter(str.strip, record.texts):
            yield _Text(text, record.place, record.subject)
