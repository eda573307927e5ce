"""A mail message. A new one is made of its redacted subject and bodies, and of nothing else."""

import email.policy
import re
from collections.abc import Iterator
from email.headerregistry import Address
from email.message import EmailMessage
from typing import Any, BinaryIO

from w3lib.encoding import resolve_encoding

from secfedner.data.rewriting import edited
from secfedner.data.text import Note, decode_text
from secfedner.errors import InputError
from secfedner.redact.containers.mailboxes import names_in_addresses
from secfedner.redact.containers.markup import Page, check_size, is_charset, page_encoding
from secfedner.redact.containers.walk import Options, Remarks
from secfedner.redact.profile import AUTHOR_LABEL
from secfedner.redact.spans import Record

_PEOPLE = ("From", "Sender", "Reply-To", "To", "Cc", "Bcc")
_NAME_AFTER_ADDRESS = re.compile(r"@[\w.-]+>?\s*\(([^()]+)\)")
_NOBODY = "redacted@example.invalid"
NESTING = 100
_LONGEST_LINE = 998
_SIGNATURE = "-- "


class _TooDeepError(Exception):
    """A message has parts inside parts, past the limit."""


class _Part(EmailMessage):
    """Stops the parser, which recurses, before Python's own limit does."""

    depth = 0

    def attach(self, payload: Any) -> None:
        payload.depth = self.depth + 1
        if payload.depth > NESTING:
            raise _TooDeepError
        super().attach(payload)


def walk_mail(
    note: Note, options: Options, remarks: Remarks, out: BinaryIO | None
) -> Iterator[Record]:
    check_size(note.size(), note.name)
    message = _parsed(note)
    try:
        headers = list(_address_headers(message, note, options.encoding))
        people = [(name, each) for name, value in headers for each in _addresses(name, value)]
        subject, parts = str(message.get("Subject", "")), list(_leaves(message))
    except (ValueError, LookupError, AttributeError, TypeError, RecursionError):
        raise _unreadable(note) from None
    bodies = [part for part in parts if _is_body(part)]
    remarks.notices.add("Attachments that were removed", note.name, len(parts) - len(bodies))
    texts = [_decoded(part, note, options) for part in bodies]
    pages = [
        Page(text, note.name, remarks) if part.get_content_subtype() == "html" else None
        for part, text in zip(bodies, texts, strict=True)
    ]
    if message.defects or "\ufffd" in subject + "".join(each.display_name for _, each in people):
        raise _unreadable(note)
    names = [each.display_name for _, each in people]
    names += [name for _, value in headers for name in _NAME_AFTER_ADDRESS.findall(value)]
    record = Record([subject], note.name)
    for page, text in zip(pages, texts, strict=True):
        record.texts += page.texts if page else [text]
    mailboxes = [each.username for _, each in people]
    names += names_in_addresses(mailboxes, "\n".join(record.texts), options.profile.locale)
    record.known = [(name, AUTHOR_LABEL) for name in names]
    yield record
    if not out:
        return
    new, edits = EmailMessage(), iter(record.edits)
    new["Subject"] = " ".join(edited(subject, next(edits)).split())
    shown = [
        (name, Address(stand_in if each.display_name else "", addr_spec=_NOBODY))
        for (name, each), stand_in in zip(people, record.stand_ins, strict=False)
    ]
    for header in dict(shown):
        addresses = [address for name, address in shown if name == header]
        new[header] = addresses[:1] if header == "Sender" else addresses
    has_alternatives = any(part.get_content_subtype() == "alternative" for part in message.walk())
    for number, (page, text) in enumerate(zip(pages, texts, strict=True)):
        body = (
            page.redacted([next(edits) for _ in page.texts]) if page else edited(text, next(edits))
        )
        subtype, cte = "html" if page else "plain", _transfer_encoding(body)
        if not number:
            new.set_content(body, subtype=subtype, cte=cte)
        elif has_alternatives and len(texts) == 2:
            new.add_alternative(body, subtype=subtype, cte=cte)
        else:
            new.add_attachment(body, subtype=subtype, cte=cte, disposition="inline")
    out.write(new.as_bytes())


def _parsed(note: Note) -> Any:
    try:
        with note.binary() as file:
            return email.message_from_binary_file(file, _Part, policy=email.policy.default)
    except _TooDeepError:
        raise InputError(
            f"{note.name}: the message has parts nested over {NESTING} deep, which is the limit. "
            "Save its text as a new message, or as plain text."
        ) from None
    except RecursionError:
        raise _unreadable(note) from None


def _transfer_encoding(body: str) -> str:
    """Lines stay whole where a mail allows it, so that the release can be searched."""
    if any(len(line) > _LONGEST_LINE for line in body.encode().splitlines()):
        return "quoted-printable"
    return "7bit" if body.isascii() else "8bit"


def _address_headers(message: Any, note: Note, encoding: str | None) -> Iterator[tuple[str, str]]:
    """Unfolded and decoded, since the parser leaves raw UTF-8 in a name as bytes."""
    for name, raw in message.raw_items():
        if name.title() in _PEOPLE:
            value = decode_text(raw.encode("ascii", "surrogateescape"), note.name, encoding)
            yield name.title(), " ".join(value.split())


def _addresses(name: str, value: str) -> tuple[Address, ...]:
    # Outlook puts semicolons between people.
    header: Any = email.policy.default.header_factory(name, re.sub(r";(?=.)", ",", value))
    return tuple(header.addresses)


def _leaves(part: Any) -> Iterator[Any]:
    """A message that is attached counts as one attachment."""
    if part.get_content_maintype() != "multipart":
        yield part
    for each in part.iter_parts():
        yield from _leaves(each)


def _is_body(part: Any) -> bool:
    return part.get_content_type() in ("text/plain", "text/html") and not part.is_attachment()


def _decoded(part: Any, note: Note, options: Options) -> str:
    content = part.get_payload(decode=True) or b""
    transfer = str(part.get("Content-Transfer-Encoding", "7bit")).strip().lower()
    if part.defects or transfer not in ("7bit", "8bit", "binary", "base64", "quoted-printable"):
        raise _unreadable(note)
    label = part.get_content_charset()
    if label:
        # As in a mail program, "iso-8859-1" means cp1252.
        declared = resolve_encoding(label) or label
    else:
        declared = page_encoding(content) if part.get_content_subtype() == "html" else None
    encoding = options.encoding or declared
    if encoding and not is_charset(encoding):
        raise _unreadable(note)
    text = decode_text(content, note.name, encoding)
    if part.get_content_subtype() == "plain" and _parameter(part, "format") == "flowed":
        return "".join(_unflowed(text, deletes_space=_parameter(part, "delsp") == "yes"))
    return text


def _parameter(part: Any, name: str) -> str:
    return str(part.get_param(name, "")).lower()


def _unflowed(text: str, *, deletes_space: bool) -> Iterator[str]:
    """RFC 3676: a line that ends in a space goes on in the next, if that is quoted as deeply."""
    open_depth = None
    for line in re.split(r"\r?\n", text.removesuffix("\n").removesuffix("\r")):
        depth = len(line) - len(line.lstrip(">"))
        content = line[depth:].removeprefix(" ")
        if depth != open_depth or content == _SIGNATURE:
            if open_depth is not None:
                yield "\n"
            if depth:
                yield ">" * depth + " "
        if content.endswith(" ") and content != _SIGNATURE:
            open_depth = depth
            yield content[:-1] if deletes_space else content
        else:
            open_depth = None
            yield content + "\n"


def _unreadable(note: Note) -> InputError:
    return InputError(
        f"{note.name}: the message is damaged, or in an unknown encoding. Save it again from a "
        "mail program, or as plain text."
    )
