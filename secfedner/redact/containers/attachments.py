"""A file inside an HL7 message or a FHIR resource. It goes through the container for its type."""

import email.message
import io
import re
from collections.abc import Callable, Generator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from w3lib.encoding import resolve_encoding

from secfedner.data.text import Note, decode_text
from secfedner.errors import InputError
from secfedner.redact.containers.docx import walk_docx
from secfedner.redact.containers.mail import walk_mail
from secfedner.redact.containers.markup import is_charset, walk_html
from secfedner.redact.containers.walk import Options, Remarks, UsageError, Walk
from secfedner.redact.spans import Record

Chooser = Callable[[Note, Options], Walk | None]
# PDF, RTF, PNG, JPEG and TIFF.
FILE_START = re.compile(rb"%PDF-|\{\\rtf|\x89PNG|\xff\xd8\xff|II\*\0|MM\0\*")
_WORD = "application/vnd.openxmlformats-officedocument.wordprocessingml.document"
_SUFFIXES = {
    "text/plain": ".txt",
    "text/markdown": ".txt",
    "text/html": ".html",
    "application/xhtml+xml": ".html",
    _WORD: ".docx",
    "application/pdf": ".pdf",
    "application/rtf": ".rtf",
    "text/rtf": ".rtf",
    "image/png": ".png",
    "image/jpeg": ".jpg",
    "image/tiff": ".tiff",
}
# Every other container releases plain text, whatever it has read.
_RELEASED_AS: dict[Walk, str] = {
    walk_html: "text/html",
    walk_mail: "message/rfc822",
    walk_docx: _WORD,
}


class Attachment(NamedTuple):
    """A file's bytes, and its media type, which may name a charset."""

    content: bytes
    media_type: str


def walk_attachment(
    given: Attachment,
    place: str,
    options: Options,
    remarks: Remarks,
    *,
    walk_for: Chooser,
    adopt: Callable[[Record], None],
    is_written: bool,
) -> Generator[Record, None, Attachment | None]:
    """Returns None if it cannot be read. `adopt` gives each record its subject and known values."""
    out, own = io.BytesIO(), Remarks()
    try:
        note, options = _as_a_file(given, options)
    except InputError:
        return None
    # A missing extra is no fault of the file's, so that error reaches the user.
    walk = walk_for(note, options)
    if walk is None:
        return None
    try:
        for record in walk(note, options, own, out if is_written else None):
            record.place = place
            adopt(record)
            yield record
    except UsageError:
        raise
    except InputError:
        return None
    own.notices.pass_on(remarks.notices, place)
    return Attachment(out.getvalue(), _RELEASED_AS.get(walk, "text/plain; charset=utf-8"))


def _as_a_file(given: Attachment, options: Options) -> tuple[Note, Options]:
    header = email.message.Message()
    header["Content-Type"] = " ".join(given.media_type.split())
    suffix = _SUFFIXES.get(header.get_content_type())
    if FILE_START.match(given.content):
        # Senders often give no type, or a wrong one. The first bytes will choose the container.
        suffix = ".pdf"
    label = header.get_content_charset()
    encoding = (resolve_encoding(label) or label) if label else options.encoding
    if suffix is None or (encoding and not is_charset(encoding)):
        raise InputError("The attachment is of an unknown type.")
    content = given.content
    if suffix == ".txt":
        # Plain text is written as it was read, and its new type says UTF-8.
        content, encoding = decode_text(content, "attachment", encoding).encode(), "utf-8"
    note = Note(Path(f"attachment{suffix}"), None, io.BytesIO(content))
    return note, replace(options, encoding=encoding, text_fields=())
