"""The text of letters, scans, messages and tables, for the commands that do not redact it."""

import re
from collections.abc import Iterator
from dataclasses import replace

from secfedner.data.id_fields import looks_like_an_id
from secfedner.data.options import ReadWarnings
from secfedner.data.text import Note
from secfedner.errors import InputError
from secfedner.redact.containers.json_rows import walk_jsonl
from secfedner.redact.containers.kinds import (
    ADVICE,
    OTHER_SPREADSHEETS,
    has_coded_fields,
    is_table,
    walk_fhir,
    walk_for,
)
from secfedner.redact.containers.mail import walk_mail
from secfedner.redact.containers.markup import walk_html
from secfedner.redact.containers.plain import walk_text
from secfedner.redact.containers.tables import walk_csv
from secfedner.redact.containers.walk import Options, Remarks, UsageError, Walk
from secfedner.redact.files import Input
from secfedner.redact.key import Key
from secfedner.redact.profile import Profile
from secfedner.redact.spans import Record

_MARKUP_SUFFIXES = (".html", ".htm", ".xhtml", ".eml")
# In HL7 and FHIR, a shorter text is nearly always a unit, a title or the name of a code.
NOTE_WORDS = 8
_NO_NOTES = f"Fields of HL7 or FHIR that were left out, since they have under {NOTE_WORDS} words"
_UNREADABLE = "Files left out, since they cannot be read"
_EXPLAINED = 20
_ATTACHMENT = re.compile(r", attachment \d+\Z")
_ABOUT_READING = re.compile(r"(?i)left out|\b(?:attachments|pages|struck)\b")


class ReadingNotices(ReadWarnings):
    """Passes on what a container says of text that it could not read, and nothing else.

    "Dates that were masked" would be untrue of an output that is not redacted.
    """

    def __init__(self, shown: ReadWarnings) -> None:
        super().__init__()
        self._shown = shown

    def add(self, what: str, place: object, count: int = 1) -> None:
        if _ABOUT_READING.search(what):
            self._shown.add(what, place, count)


class RawNotes:
    """`admit` every file, and then ask for their `records`.

    A note's patient may be described in another file, so none is read before all are admitted.
    """

    def __init__(
        self,
        notices: ReadWarnings,
        *,
        locale: str | None,
        encoding: str | None,
        text_fields: tuple[str, ...],
        subject: str | None,
    ) -> None:
        """`locale` gives the language of scans, and `subject` is a table's column."""
        self._notices = notices
        self._options = Options(Profile(locale=locale), Key(), encoding, text_fields, subject)
        self._id_columns: dict[Note, list[str]] = {}
        self.left_out = set[Note]()

    def admit(self, note: Note) -> Input | None:
        """Read it to its end. None for a file that is left out, or that is for the caller to read.

        Only a file in a folder is left out, and it is then in `left_out`.
        """
        remarks = Remarks()
        try:
            walk = self._walk_for(note)
            if walk is None:
                return None
            for _ in walk(note, self._options, remarks, None):
                pass
        except InputError as error:
            is_mistyped = isinstance(error, UsageError) and bool(self._options.text_fields)
            if is_mistyped or not note.in_folder:
                raise
            self.left_out.add(note)
            self._notices.add(_UNREADABLE, note.name)
            if len(self.left_out) <= _EXPLAINED:
                self._notices.say(str(error))
            return None
        self._id_columns[note] = list(filter(looks_like_an_id, remarks.columns))
        return Input(note, walk)

    def is_fhir(self, note: Note) -> bool:
        return walk_for(note, self._options) is walk_fhir

    def _walk_for(self, note: Note) -> Walk | None:
        """Offsets into a text file must stay those of the file, whatever its text looks like."""
        walk = walk_for(note, self._options)
        suffix = note.path.suffix.lower()
        if walk is None and suffix in OTHER_SPREADSHEETS:
            raise InputError(f"{note.name}: {ADVICE[suffix]}.")
        if walk in (walk_html, walk_mail):
            return walk if suffix in _MARKUP_SUFFIXES else None
        if walk in (walk_csv, walk_jsonl):
            return walk if self._options.text_fields else None
        return None if walk is walk_text else walk

    def records(self, given: Input) -> Iterator[Record]:
        """A row's `kept` has the values of those columns that look like a patient's id."""
        if self._options.register.is_open:
            self._options.register.close()
        options = replace(self._options, keep=self._id_columns[given.note])
        for record in given.records(options, Remarks(ReadingNotices(self._notices))):
            if record.own:
                # The parts of a long text overlap.
                record = replace(record, texts=[record.texts[0][slice(*record.own)]], own=None)
            if not is_title(given, record):
                yield record


def is_title(given: Input, record: Record) -> bool:
    """A row's place has its line or number, and a title's is the file alone."""
    return is_table(given.walk) and record.place == given.note.name


def notes_of(given: Input, record: Record, notices: ReadWarnings) -> list[str]:
    """Those of its texts that are worth annotating, or learning from."""
    texts = [text for text in record.texts if text.strip()]
    if not has_coded_fields(given.walk) or _ATTACHMENT.search(record.place):
        return texts
    notes = [text for text in texts if len(text.split()) >= NOTE_WORDS]
    notices.add(_NO_NOTES, record.place, len(texts) - len(notes))
    return notes
