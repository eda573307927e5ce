"""What becomes of each column, in any kind of table. Nothing is written that was not named."""

import re
import shlex
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from secfedner.data.id_fields import looks_like_an_id
from secfedner.data.subject_reader import subject_id
from secfedner.data.subjects import spelt
from secfedner.redact.containers.walk import Options, Remarks, UsageError
from secfedner.redact.spans import Record

_LISTED = 60
_NAME_CHARACTERS = 60
_USUAL_NAME = re.compile(
    r"(?i)\w_\w|(?-i:[a-z]I[Dd])\b|\b(?:id|mrn|nhc|text[eo]?|not[ae]s?|body|content|report|comments?"
    r"|name|nom|nombre|date|datum|fecha|subject|patient|paciente)\b"
)


class Flags(NamedTuple):
    """What the user calls each way to name a column, so that an error gives the right fix."""

    text: str = "--text-field"
    subject: str = "--subject"
    known: str = "--known"
    keep: str = "--keep"
    drop: str = "--drop"
    no_subject: str = "--subject none"


COMMAND_FLAGS = Flags()


def bare(name: str) -> str:
    """Names match in any letter case."""
    return unicodedata.normalize("NFC", name).strip().casefold()


def kept_or_dropped(options: Options) -> set[str]:
    by_profile = (name for name, fate in options.profile.columns.items() if fate != "pseudonymise")
    return set(map(bare, (*options.keep, *options.drop, *by_profile)))


def named_columns(options: Options) -> set[str]:
    """All that a flag or the profile gives a fate."""
    names = [*options.text_fields, *options.profile.columns, *(name for name, _ in options.known)]
    if options.subject:
        names.append(options.subject)
    return set(map(bare, names)) | kept_or_dropped(options)


def is_header(names: Sequence[str]) -> bool:
    """Whether a CSV's first row is surely not a note, or a name such as "Norberg,Ada"."""
    if any(name.strip()[:1].isdigit() or len(name) > _NAME_CHARACTERS for name in names):
        return False
    is_plain = all(re.fullmatch(r"[a-z][a-z\d]*|", name.strip()) for name in names)
    return is_plain or any(_USUAL_NAME.search(name) for name in names if len(name.split()) < 3)


def _listed(names: Sequence[str], may_be_text: bool) -> str:
    """A table with no header has a note in its first row, and no error may quote that."""
    shown = [
        name
        for name in names[:_LISTED]
        if re.fullmatch(r"[^\W\d][\w.-]{0,39}(?: [\w.-]{1,20}){0,2}", name.strip())
    ]
    if not shown or (may_be_text and not is_header(names)):
        return "Its first row does not look like a header, so it is not shown here."
    return f"Its columns are: {', '.join(shown)}{_more(len(names) - len(shown))}."


def _more(count: int) -> str:
    return f", and {count:,} more" if count else ""


def typed(name: str) -> str:
    """A column's name as it is given to a flag."""
    return shlex.quote(name.strip()[:_NAME_CHARACTERS])


def refuse_unnamed(names: Sequence[str], place: str, flags: Flags = COMMAND_FLAGS) -> None:
    if names:
        shown = " ".join(map(typed, names[:_LISTED])) + _more(len(names[_LISTED:]))
        raise UsageError(
            f"{place} has columns that would be released unseen: {shown}. Give each to "
            f"{flags.drop}, or to {flags.keep} if it identifies nobody. {flags.text} redacts a "
            f"column, and {flags.known} and {flags.subject} replace one."
        )


def refuse_contradictions(options: Options, flags: Flags = COMMAND_FLAGS) -> None:
    """A dropped column may still be the subject, or give known values."""
    texts, dropped = set(map(bare, options.text_fields)), set(map(bare, options.drop))
    by_profile = {bare(name) for name, fate in options.profile.columns.items() if fate != "keep"}
    for name in options.keep:
        for other, taken in (flags.text, texts), (flags.drop, dropped), ("the profile", by_profile):
            if bare(name) in taken:
                raise UsageError(
                    f"{flags.keep} and {other} disagree about the column {typed(name)}. "
                    "Take it out of one."
                )


class Columns:
    """The places of a table's columns, by what becomes of them."""

    def __init__(self, names: Sequence[str], options: Options, remarks: Remarks) -> None:
        self._key, self._remarks = options.key, remarks
        own = list(map(bare, names))

        def places(wanted: Iterable[str]) -> list[int]:
            chosen = set(map(bare, wanted))
            return [index for index, name in enumerate(own) if name in chosen]

        def given(fate: str) -> list[int]:
            return places(name for name, each in options.profile.columns.items() if each == fate)

        self.texts = places(options.text_fields)
        self.subject = places([options.subject] if options.subject else [])
        self._known = [(at, label) for name, label in options.known for at in places([name])]
        self.dropped = {*given("drop"), *places(options.drop)}
        kept = {*given("keep"), *places(options.keep)} - self.dropped - set(self.texts)
        self.kept = {at: names[at] for at in sorted(kept)}
        settled = {*kept, *self.dropped, *self.texts}
        self._pseudonyms = {*given("pseudonymise"), *self.subject} - settled
        self._stand_ins = {at for at, _ in self._known} - settled - self._pseudonyms
        self.rewritten = {*self.texts, *self._pseudonyms, *self._stand_ins}
        self.read = {*self.rewritten, *self.subject, *(at for at, _ in self._known)}
        named = self.rewritten | settled
        self.unnamed = {at: name for at, name in enumerate(names) if at not in named}
        # Released columns, other than the subject's, by which a reader would link shifted dates.
        self.linking: dict[int, str] = {}
        if options.profile.shifts and not options.has_no_subjects:
            released = sorted({*kept, *self._pseudonyms} - set(self.subject))
            self.linking = {at: names[at] for at in released if looks_like_an_id(names[at])}
        remarks.linking |= dict.fromkeys(self.linking.values())
        remarks.columns |= dict.fromkeys(names)
        remarks.kept |= dict.fromkeys(self.kept.values())
        remarks.has_pseudonyms |= bool(self._pseudonyms)

    @staticmethod
    def require(
        names: Sequence[str],
        options: Options,
        place: str,
        may_be_text: bool = False,
        flags: Flags = COMMAND_FLAGS,
    ) -> None:
        """The table must have each column that is read."""
        listed = _listed(names, may_be_text)
        if not options.text_fields:
            raise UsageError(
                f"{place} is a table. Name each column that holds text with --text-field. {listed}"
            )
        if options.source.is_folder and bare(options.subject or "") not in map(bare, names):
            raise UsageError(
                f"{place} is a table, which has its subjects in a column. Redact it apart from the "
                f"folders, and give that column to {flags.subject}. {listed}"
            )
        named = [(flags.text, name) for name in options.text_fields]
        named += [(flags.subject, options.subject)] if options.subject else []
        named += [(flags.known, name) for name, _ in options.known]
        for flag, name in named:
            if bare(name) not in map(bare, names):
                raise UsageError(f"{place} has no column {name!r}, which {flag} names. {listed}")

    def record(self, row: Sequence[Any], place: str) -> Record:
        if not all(isinstance(row[at], str | None) for at in self.texts):
            raise UsageError(
                f"{place}: a --text-field holds something other than text. Name another."
            )
        subjects = (spelt(subject_id(row[at], place)) for at in self.subject)
        record = Record(
            [row[at] or "" for at in self.texts], place, next(filter(None, subjects), None)
        )
        record.known = [(spelt(row[at]), label) for at, label in self._known]
        record.kept = [(name, leaf) for at, name in self.kept.items() for leaf in _leaves(row[at])]
        record.ids = [(name, spelt(row[at])) for at, name in self.linking.items()]
        if self.subject and not record.subject:
            self._remarks.notices.add("Rows with nothing in the field that --subject names", place)
        return record

    def changes(self, row: Sequence[Any], record: Record) -> dict[int, str]:
        """The new value of each field that gets one. An empty field stays empty."""
        new = dict(zip(self.texts, record.redacted(), strict=True))
        known = zip(self._known, record.stand_ins, strict=True)
        new |= {at: stand_in for (at, _), stand_in in known if at in self._stand_ins}
        new |= {at: self._key.pseudonym(spelt(row[at])) for at in self._pseudonyms}
        return {at: value for at, value in new.items() if row[at] is not None and row[at] != ""}


def _leaves(cell: object) -> Iterator[str]:
    """Each value at any depth. A nested key may be a name too."""
    waiting = [cell]
    while waiting:
        value = waiting.pop()
        if isinstance(value, dict):
            waiting.extend(value.items())
        elif isinstance(value, list | tuple):
            waiting.extend(value)
        elif text := spelt(value):
            yield text
