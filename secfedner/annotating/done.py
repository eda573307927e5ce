"""The patients and texts that earlier tasks and exports hold."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from secfedner._files import files_of
from secfedner.annotating.subjects import TEST, text_digest
from secfedner.data.builder import bytes_of
from secfedner.data.formats.json_rows import Row, looks_like_json, rows_of
from secfedner.data.formats.label_studio import SAMPLE_PART
from secfedner.data.subject_reader import subject_id
from secfedner.data.text import decode_text
from secfedner.errors import InputError


@dataclass(frozen=True, repr=False)
class Done:
    """Texts are known by their digests. All that was not set aside counts as training data."""

    subjects: set[str] = field(default_factory=set)
    test_texts: set[str] = field(default_factory=set)
    training_texts: set[str] = field(default_factory=set)


def read_done(paths: Sequence[Path], text_fields: Sequence[str], subject: str | None) -> Done:
    """A task with no annotation counts too: it waits in a project, and would be there twice."""
    done = Done()
    for row in (row for path in files_of(paths) for row in _rows_in(path)):
        texts = (row.find(name) for name in ("text", *text_fields))
        text = next((each for each in texts if isinstance(each, str)), None)
        if text is None:
            raise row.wrong(
                "there is no text here",
                "Give --done a JSON export of Label Studio, or what `secfedner data convert --to "
                "jsonl` makes of other annotated notes.",
            )
        own = done.test_texts if row.find(SAMPLE_PART) == TEST else done.training_texts
        own.add(text_digest(text))
        named = row.find("subject")
        if named is None and subject:
            # In an export, an `id` beside the data is the task's own.
            data = row.fields.get("data")
            named = (Row(data, row.place) if isinstance(data, dict) else row).find(subject)
        who = subject_id(named, row.place)
        if who:
            done.subjects.add(who)
    return done


def _rows_in(path: Path) -> list[Row]:
    content = decode_text(bytes_of(path), path, None)
    if not looks_like_json(content):
        raise InputError(
            f"{path}: --done reads JSON, and this is none. Export the project as JSON, or use "
            "`secfedner data convert --to jsonl`."
        )
    return rows_of(content, path)
