"""Which container reads a file. Its name and its first bytes both count, since either may lie."""

import pkgutil
import re
from functools import partial
from typing import NamedTuple

from secfedner._environment import require_extra
from secfedner.data.delimited import splits
from secfedner.data.formats.json_rows import looks_like_json
from secfedner.data.text import BOM, NOT_TEXT, Note, detect_encoding
from secfedner.redact.containers.columns import is_header
from secfedner.redact.containers.docx import walk_docx
from secfedner.redact.containers.fhir import is_fhir, walk_resources
from secfedner.redact.containers.json_rows import walk_json, walk_jsonl
from secfedner.redact.containers.mail import walk_mail
from secfedner.redact.containers.markup import walk_html
from secfedner.redact.containers.plain import walk_text
from secfedner.redact.containers.tables import walk_csv
from secfedner.redact.containers.walk import Options, Walk


class LateContainer(NamedTuple):
    """A container that is imported only when one of its files comes."""

    walk: str
    suffixes: tuple[str, ...]
    start: bytes  # a pattern for the file's first bytes
    what: str
    extra: str | None = None
    library: str = ""


_HEAD_BYTES = 1 << 16
_LATE = (
    LateContainer(
        "parquet:walk_parquet", (".parquet",), rb"PAR1\x15", "A Parquet file", "parquet", "pyarrow"
    ),
    LateContainer(
        "excel:walk_workbook", (".xlsx", ".xlsm"), rb"(?!)", "A workbook", "excel", "openpyxl"
    ),
    LateContainer("pdf:walk_pdf", (".pdf",), rb"%PDF-", "A PDF", "pdf", "pypdfium2"),
    LateContainer(
        "scans:walk_scan",
        (".png", ".jpg", ".jpeg", ".tif", ".tiff"),
        rb"\x89PNG|\xff\xd8\xff|II\*\0|MM\0\*",
        "A scan",
        "pdf",
        "PIL",
    ),
    LateContainer("rtf:walk_rtf", (".rtf",), rb"(?:\xef\xbb\xbf)?\s*\{\\rtf", "RTF"),
    LateContainer(
        "hl7:walk_hl7",
        (".hl7",),
        rb"(?:\xef\xbb\xbf)?\s*(?:MSH|FHS|BHS)([^\w\s])[^\w\s]{3,5}?\1",
        "An HL7 message",
        "hl7",
        "hl7",
    ),
)
_TABLES = ("walk_csv", "walk_json", "walk_jsonl", "walk_parquet", "walk_workbook")
_BY_SUFFIX: dict[str, Walk] = {
    **dict.fromkeys((".csv", ".tsv", ".tab", ".psv"), walk_csv),
    **dict.fromkeys((".jsonl", ".ndjson"), walk_jsonl),
    **dict.fromkeys((".html", ".htm", ".xhtml"), walk_html),
    ".eml": walk_mail,
    ".docx": walk_docx,
}
SUFFIXES = (*_BY_SUFFIX, *(s for each in _LATE for s in each.suffixes), ".json", ".txt", ".md")
READ_FORMATS = (
    "plain text, CSV, TSV, JSON rows, Parquet, Excel workbooks (.xlsx), HTML, mail, DOCX, RTF, "
    "PDF, scans (PNG, JPEG, TIFF), HL7 v2 and FHIR in JSON"
)
OTHER_SPREADSHEETS = (".xls", ".xlsb", ".ods")
# What a user can do about a file that no container reads, by its suffix.
ADVICE = {
    **dict.fromkeys(OTHER_SPREADSHEETS, "this kind of spreadsheet is not read. Save it as .xlsx"),
    ".json": "if it holds rows, name the key of their text with --text-field",
}
_STRUCTURED = re.compile(
    r"\.(xm[il]|hl7|cda|fhir|msg|mbox|mht(ml)?|vcf|ics|ya?ml|toml|sql|conllu?|tex|svg|pptx?|xlsb"
    r"|emlx|pst|key|pem|bmp|webp|hei[cf]|7z|tar|tgz|rar|bz2|xz|zst|mp[34]|m4a|wav|mov|avi|db|sqlite)"
)
_BINARY = (
    b"%PDF",
    b"PK\3\4",
    b"\xd0\xcf\x11\xe0",
    b"\x89PNG",
    b"\xff\xd8\xff",
    b"GIF8",
    b"\x1f\x8b",
)
# "<p 0.05" opens a plain note, all of which a parser would take for one tag.
_HTML = re.compile(
    r"(?is)\s*(<\?xml[^>]*>\s*)?(<!--.*?-->\s*)?"
    r"<(!doctype html|html[\s>]|(body|p|div|table|h[1-6])(\s*>|\s+[a-z][\w:-]*\s*=[^<>]*>))"
)
# A note may open with a word in bold. It is read as any text with markup in it.
_INLINE_HTML = re.compile(r"(?i)\s*<(?:a|b|i|u|em|strong|span|font|br|ul|ol|pre)[\s/>]")
_OTHER_MARKUP = re.compile(
    r"\s*(?:<\?xml|<!--|<!DOCTYPE|<[A-Za-z][\w:.-]*(?:\s[^<>]*)?>(?s:.*?)</|\{\\rtf"
    r"|(?:MSH|FHS|BHS)\|\^|BEGIN:V|\d+ *\r?\n(?:Return-Path|Received|Delivered-To|From): "
    r"|T\d+\t\S+ \d+ \d+|From \S+ .*\d\d:\d\d.*\r?\n[\w-]+: )"
)
_MAIL = re.compile(
    r"(?im)\A(?:[\w-]+:.*\r?\n(?:[ \t].*\r?\n)*+)*?(?:MIME-Version|Content-Transfer-Encoding):"
)
_JSON_OBJECT = re.compile(rb'(?:\xef\xbb\xbf)?\s*\{\s*"')
_HEADING = re.compile(r"[^\W\d][\w.-]{0,39}")


def walk_for_attachment(note: Note, options: Options) -> Walk | None:
    """Nobody could name a table's columns, and a resource or a message has its own patient."""
    walk = walk_for(note, options)
    if walk is None or walk is walk_fhir or is_table(walk) or walk.__name__ == "walk_hl7":
        return None
    return walk


walk_fhir: Walk = partial(walk_resources, walk_for=walk_for_attachment)


def is_table(walk: Walk) -> bool:
    return getattr(walk, "__name__", None) in _TABLES


def becomes_text(walk: Walk) -> bool:
    return getattr(walk, "__name__", None) in ("walk_pdf", "walk_scan", "walk_rtf")


def walk_for(note: Note, options: Options) -> Walk | None:
    """None for a structured file that no container reads."""
    suffix = note.path.suffix.lower()
    with note.binary() as file:
        head = file.read(_HEAD_BYTES)
    by_start = (each for each in _LATE if re.match(each.start, head))
    by_name = (each for each in _LATE if suffix in each.suffixes)
    if late := next(by_start, None) or next(by_name, None):
        return _imported(late)
    if suffix == ".docx":
        return walk_docx
    if _JSON_OBJECT.match(head) and is_fhir(note, options):
        return walk_fhir
    if head.startswith(_BINARY) or NOT_TEXT.fullmatch(suffix) or _STRUCTURED.fullmatch(suffix):
        return None
    if suffix in _BY_SUFFIX:
        return _BY_SUFFIX[suffix]
    encoding = options.encoding or detect_encoding(head)
    return _by_content(head.decode(encoding, "replace").removeprefix(BOM), suffix, options)


def has_coded_fields(walk: Walk) -> bool:
    """Whether the names of codes and units stand among its texts."""
    return walk is walk_fhir or getattr(walk, "__name__", None) == "walk_hl7"


def _imported(container: LateContainer) -> Walk:
    if container.extra:
        require_extra(container.extra, container.library, container.what)
    walk: Walk = pkgutil.resolve_name(f"{__package__}.{container.walk}")
    return walk


def _by_content(head: str, suffix: str, options: Options) -> Walk | None:
    if looks_like_json(head) or suffix == ".json":
        # A row on each line, and not one value over many lines.
        if re.match(r'\s*\{ *"[^\r\n]*(\}\s*[\r\n]|\Z)', head):
            return walk_jsonl
        return walk_json if _has_a_text_key(head, options) else None
    if _HTML.match(head):
        return walk_html
    if _OTHER_MARKUP.match(head) and not _INLINE_HTML.match(head):
        return None
    if _MAIL.match(head):
        return walk_mail
    return walk_csv if _has_a_header(head, options) else walk_text


def _has_a_text_key(head: str, options: Options) -> bool:
    """Other JSON, such as a program's settings, is no table."""
    keys = {key for name in options.text_fields for key in (name, name.partition(".")[0])}
    return any(re.search(rf'(?i)"{re.escape(key)}"\s*:', head) for key in keys)


def _has_a_header(head: str, options: Options) -> bool:
    first, *rest = head.splitlines()[:3] or [""]
    wanted = {name.casefold() for name in options.text_fields}
    for _, delimiter, names in splits(first, 1):
        if wanted & {name.strip().casefold() for name in names}:
            return True
        fit = [line.count(delimiter) >= len(names) - 1 for line in rest] or [False]
        is_regular = fit == [True, True] or (fit[0] and is_header(names))
        if len(names) > 1 and all(map(_HEADING.fullmatch, names)) and is_regular:
            return True
    return False
