"""What a container gets, and what it does."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import BinaryIO

from secfedner.data.options import ReadWarnings
from secfedner.data.subjects import SubjectSource, parse_subject
from secfedner.data.text import Note
from secfedner.errors import InputError
from secfedner.redact.containers.readings import Readings
from secfedner.redact.key import Key
from secfedner.redact.profile import Profile
from secfedner.redact.register import Register
from secfedner.redact.spans import Record


class UsageError(InputError):
    """The file can be read, but not released as asked. So --skip-unreadable does not skip it."""


@dataclass(frozen=True)
class Options:
    """What the user asked of a job."""

    profile: Profile
    key: Key
    encoding: str | None = None
    text_fields: Sequence[str] = ()
    subject: str | None = None
    has_no_subjects: bool = False  # the user has said so, with --subject none
    known: Sequence[tuple[str, str]] = ()  # each field, and its label
    keep: Sequence[str] = ()
    drop: Sequence[str] = ()
    register: Register = field(default_factory=Register, repr=False, compare=False)
    readings: Readings = field(default_factory=Readings, repr=False, compare=False)

    @property
    def source(self) -> SubjectSource:
        return parse_subject(self.subject)


@dataclass
class Remarks:
    """What the user should know of a walk."""

    notices: ReadWarnings = field(default_factory=ReadWarnings)
    # The names of all columns, of those that are kept, and of those whose fate nobody has named.
    columns: dict[str, None] = field(default_factory=dict)
    kept: dict[str, None] = field(default_factory=dict)
    unnamed: dict[str, None] = field(default_factory=dict)
    linking: dict[str, None] = field(default_factory=dict)  # see `Columns.linking`
    has_pseudonyms: bool = False


# With a file to write to, a walk expects each record to have its edits when it is resumed.
Walk = Callable[[Note, Options, Remarks, BinaryIO | None], Iterator[Record]]
