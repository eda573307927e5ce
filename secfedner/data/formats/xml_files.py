"""XML, parsed so that no entity is resolved and nothing is fetched, and i2b2's layouts of it."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from lxml import etree

from secfedner.data.alignment import Annotation
from secfedner.data.builder import DocumentBuilder, Provenance
from secfedner.data.document import Tokenised
from secfedner.data.id_fields import document_id
from secfedner.data.nesting import refuse_deep_xml
from secfedner.data.text import decode_text
from secfedner.errors import InputError

_OPENING = re.compile(
    rb"(?:\xef\xbb\xbf|\xff\xfe|\xfe\xff)?\s*<(?:\?xml|!DOCTYPE|[!\w][^<>]*>\s*<)"
)
_VERSION_1_1 = re.compile(rb"(?:\xef\xbb\xbf)?\s*<\?xml\s+version\s*=\s*[\"']1\.1")
# In CDATA, what looks like a reference is text.
_REFERENCE = re.compile(
    rb"<!\[CDATA\[.*?(?:\]\]>|\Z)|&#(?:0*+([0-9]{1,2})|x0*+([0-9A-Fa-f]{1,2}));", re.DOTALL
)
_CONTROLS = set(range(1, 32)) - set(b"\t\n\r")
_RANGES = re.compile(r"[0-9]{1,12}~[0-9]{1,12}(?:,[0-9]{1,12}~[0-9]{1,12})*")
_NOT_LABELS = ("id", "start", "end", "spans", "text", "comment")


def looks_like_xml(content: bytes) -> bool:
    return _OPENING.match(content[:20_000].replace(b"\0", b"")) is not None


def parse_xml(content: bytes, path: Path, builder: DocumentBuilder) -> Any:
    """The root. Other libraries get it only as it is written out again, with no DOCTYPE."""
    encoding = builder.options.encoding
    try:
        parser = etree.XMLParser(
            resolve_entities=False,
            no_network=True,
            load_dtd=False,
            remove_comments=True,
            remove_pis=True,
            encoding=encoding and "utf-8",
        )
        content = decode_text(content, path, encoding).encode() if encoding else content
        if _VERSION_1_1.match(content):
            content = _without_controls(content, path, builder)
        root = etree.fromstring(content.lstrip(), parser)
    except (etree.XMLSyntaxError, UnicodeError) as error:
        refuse_deep_xml(error, path)
        if getattr(error, "code", None) == etree.ErrorTypes.ERR_INVALID_CHAR:
            raise InputError(
                f"{path}, line {getattr(error, 'lineno', 1)}: this has a character that XML 1.0 "
                "forbids, such as a form feed. Export it as XML 1.1 in UTF-8, or put a space there."
            ) from None
        raise InputError(
            f"{path}, line {getattr(error, 'lineno', 1)}: this is not whole XML in the encoding "
            "that it declares, or a text in it is over 10 MB. Export it again, or name its "
            "--encoding."
        ) from None
    declared = root.getroottree().docinfo.internalDTD
    is_undeclared = any("ENTITY" in entry.type_name for entry in parser.error_log)
    if is_undeclared or (declared is not None and declared.entities()):
        raise InputError(
            f"{path}: this XML has entities of its own, which are never resolved. Write the "
            "characters themselves, and remove the DOCTYPE."
        )
    return root


def _without_controls(content: bytes, path: Path, builder: DocumentBuilder) -> bytes:
    """libxml2 knows only XML 1.0. One character stands for each, so that all offsets hold."""

    def replacement(reference: re.Match[bytes]) -> bytes:
        decimal, hexadecimal = reference.groups()
        code = int(decimal) if decimal else int(hexadecimal or b"0", 16)
        if code not in _CONTROLS:
            return reference[0]
        builder.count("Control characters of XML 1.1 that were read as white space", path)
        return b"&#10;" if code in b"\v\f" else b" "

    return _REFERENCE.sub(replacement, content)


def is_i2b2(root: Any) -> bool:
    return root.find("TEXT") is not None or root.find("RECORD/TEXT") is not None


def read_i2b2(root: Any, path: Path, builder: DocumentBuilder) -> Iterator[Tokenised]:
    if not is_i2b2(root):
        raise InputError(f"{path}: i2b2's XML has a TEXT, and this has none. Leave out --format.")
    for record in root.findall("RECORD") or [root]:
        place = str(path) if record is root else f"{path}, line {record.sourceline}"
        texts, tags = record.findall("TEXT"), record.findall("TAGS")
        if len(texts) != 1:
            raise InputError(f"{place}: there is not exactly one TEXT. Give each note its own.")
        provenance = _provenance_of(root, record, place, builder)
        text = "".join(texts[0].itertext())
        if tags and (any(map(len, tags)) or not len(texts[0])):
            marks = [m for each in tags for m in _standoff(each, path, builder)]
            yield from builder.from_text(text, marks, provenance)
        elif len(texts[0]) or record is not root:
            marks = list(_inline(texts[0], 0, path, builder))
            yield from builder.from_code_points(text, marks, provenance)
        else:
            builder.count("Texts left out, since they have no TAGS", place)


def _provenance_of(root: Any, record: Any, place: str, builder: DocumentBuilder) -> Provenance:
    """From an attribute of the record or of the root, or from an element beside TEXT."""
    fields = {child.tag: child.text for child in record if child.tag not in ("TEXT", "TAGS")}
    fields |= dict(root.items()) | dict(record.items())
    named = fields.get(builder.subjects.field)
    subject = builder.subjects.of_row(named, fields, place, is_one_persons_file=True)
    return Provenance(place, subject or builder.subjects.of_file(), document_id(fields))


def _standoff(tags: Any, path: Path, builder: DocumentBuilder) -> Iterator[Annotation]:
    for tag in tags.iterdescendants():
        place = f"{path}, line {tag.sourceline}"
        given = {name.lower(): value.strip() for name, value in tag.items()}
        spans = given.get("spans") or f"{given.get('start', '')}~{given.get('end', '')}"
        if spans in ("~", "-1~-1"):
            builder.count("Tags left out, since they mark no text", place, not len(tag))
        elif _RANGES.fullmatch(spans):
            ranges = [(int(a), int(b)) for a, b in re.findall(r"(\d+)~(\d+)", spans)]
            surface = given.get("text") if len(ranges) == 1 else None
            yield Annotation(ranges, _label(tag, builder), surface or None, place)
        else:
            raise InputError(f"{place}: a tag's start or end is no whole number. Export it again.")


def _inline(element: Any, at: int, path: Path, builder: DocumentBuilder) -> Iterator[Annotation]:
    """The 2006 corpus has its tags inside the text."""
    at += len(element.text or "")
    for tag in element:
        end = at + sum(map(len, tag.itertext()))
        yield Annotation([(at, end)], _label(tag, builder), None, f"{path}, line {tag.sourceline}")
        yield from _inline(tag, at, path, builder)
        at = end + len(tag.tail or "")


def _label(tag: Any, builder: DocumentBuilder) -> str:
    """In `<NAME TYPE="PATIENT">`, the layer `type` gives PATIENT, and `tag` gives NAME."""
    labels = {name.lower(): value for name, value in tag.items() if name.lower() not in _NOT_LABELS}
    name = str(tag.tag).rpartition("}")[2]
    default = "tag" if builder.layers.asked else "type"
    return str(labels.get(builder.layers.one_of([*labels, "tag"], default)) or name)
