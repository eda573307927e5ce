"""Find again, in annotated notes, the test part that `sample_data` set aside."""

import contextlib
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from secfedner._files import files_of
from secfedner.annotating.subjects import (
    TEST,
    TRAIN,
    Group,
    groups_of,
    holders_of_own_texts,
    key_of,
    text_digest,
)
from secfedner.data.document import Document, Tokenised
from secfedner.data.formats.label_studio import SAMPLE_PART
from secfedner.data.options import ReadOptions, ReadWarnings, read_options
from secfedner.data.reading import Item, Source, items_of, paths_among, read_source
from secfedner.errors import InputError


class SampledNote(NamedTuple):
    """A note that was sampled, and the part that it was sampled for. `text` is a digest."""

    place: str
    text: str
    part: str


def sampled_notes(source: Source, reading: ReadOptions) -> list[SampledNote]:
    """The readers keep one field of a row, as its subject.

    So the part is read as one, which finds it in any kind of export.
    """
    as_parts, notes = read_options(reading, {"subject": SAMPLE_PART}), []
    for item in _items_with_fields(source):
        # The file has been read once already, so an error says that it lacks the field.
        with contextlib.suppress(InputError):
            for each in read_source([item], as_parts, ReadWarnings(), checks_ids=False):
                if each.subject in (TRAIN, TEST):
                    notes.append(SampledNote(each.place, text_digest(each.text), each.subject))
    return notes


def _items_with_fields(source: Source) -> Iterator[Item]:
    for item in items_of(source):
        if not isinstance(item, Document):
            paths = paths_among([item])
            yield from files_of(paths) if paths else [item]


def as_set_aside(
    documents: Sequence[Tokenised], sampled: Sequence[SampledNote]
) -> tuple[list[Tokenised], list[Group]]:
    """The test part, with any other notes of its subjects, and the groups of the rest."""
    holders = holders_of_own_texts(documents)
    by_place = {(each.place, text_digest(each.text)): key_of(each) for each in documents}
    parts: dict[str, str] = {}
    for note in sampled:
        own = by_place.get((note.place, note.text))
        # A note that is no longer in its place was merged with a copy.
        for key in [own] if own else holders.get(note.text, ()):
            if parts.setdefault(key, note.part) != note.part:
                raise InputError(
                    f"{note.place}: this subject was sampled both for training and for testing. "
                    "Remove it from one of the two, and give `secfedner data sample` the same "
                    "--subject each time."
                )
    test = [each for each in documents if parts.get(key_of(each)) == TEST]
    return test, groups_of([each for each in documents if parts.get(key_of(each)) != TEST])
