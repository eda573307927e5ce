"""What a container gets, and what it does."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import BinaryIO

from secfedner._data.options import ReadWarnings
from secfedner._data.text import Note
from secfedner._deid.key import Key
from secfedner._deid.profile import Profile
from secfedner._deid.spans import Record


@dataclass(frozen=True)
class Options:
    profile: Profile
    key: Key
    encoding: str | None = None
    text_fields: Sequence[str] = ()
    subject: str | None = None
    known: Sequence[tuple[str, str]] = ()  # each field, and its label


@dataclass
class Remarks:
    """What the user should know of a walk."""

    notices: ReadWarnings = field(default_factory=ReadWarnings)
    passed: dict[str, None] = field(default_factory=dict)  # the columns that were not touched
    has_pseudonyms: bool = False


# With a file to write to, a walk expects each record to have its edits when it is resumed.
Walk = Callable[[Note, Options, Remarks, BinaryIO | None], Iterator[Record]]
