"""Tell a file's format, and hand it to its reader. A format that is not read is named."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from secfedner._environment import require_extra
from secfedner.data.builder import DocumentBuilder, bytes_of
from secfedner.data.document import Tokenised
from secfedner.data.formats import pubmed, webanno
from secfedner.data.formats.brat import read_brat
from secfedner.data.formats.columns import read_columns
from secfedner.data.formats.frames import FRAME, DataFrame, as_csv, rows_of_frame, rows_of_parquet
from secfedner.data.formats.json_rows import (
    TAG_KEYS,
    WORD_KEYS,
    Row,
    holds_spans,
    is_list_of_texts,
    looks_like_json,
    read_span_rows,
    read_token_rows,
    rows_of,
)
from secfedner.data.formats.label_studio import is_label_studio, read_label_studio
from secfedner.data.formats.tab import is_tab, read_tab
from secfedner.data.formats.tables import read_table, table_by_headings, table_by_position
from secfedner.data.formats.text_tables import rows_of_table
from secfedner.data.formats.xml_files import is_i2b2, looks_like_xml, parse_xml, read_i2b2
from secfedner.data.subject_reader import UnnamedSubjectError
from secfedner.data.tags import is_tag_in_file
from secfedner.data.text import decode_text
from secfedner.errors import InputError

Documents = Iterable[Tokenised]
_SAMPLE = 20_000
# One reader takes all of these.
_WITH_SPANS = {"jsonl", "doccano", "prodigy"}
_AS_BRAT = "Convert it to brat, or to JSONL with `text` and `entities`."
_AS_CSV = "Save the sheet as CSV."
_NO_ENTITIES = "Annotate its text in a tool such as doccano, and give that tool's export."
# By a file's suffix, its first bytes, its XML root or a line of its text: what it is, and the fix.
_UNREAD = [
    (r"suffix \.(xlsx?|ods)$", "a spreadsheet", _AS_CSV),
    (r"suffix \.(docx?|odt|pdf|rtf)$|bytes (%PDF-|\{\\rtf)", "a document", _NO_ENTITIES),
    (r"suffix \.(arrow|feather)$|bytes ARROW1", "an Arrow table", "Save it as Parquet."),
    (
        r"suffix \.(pkl|pickle)$|bytes \x80[\x02-\x05]",
        "a pickle, which could run code",
        "Save its rows as JSONL.",
    ),
    (r"bytes SQLite format", "a database", "Export its annotations, as with `prodigy db-out`."),
    (r"suffix \.(ser|bcas)$|bytes (UIMA|AMIU)\0", "UIMA's binary CAS", "Export UIMA CAS XMI."),
    (r"suffix \.(zip|gz|bz2|xz|7z|tar|tgz)$|bytes (PK\x03|\x1f\x8b)", "an archive", "Unpack it."),
    (r"root (html|HTML)$", "HTML", _NO_ENTITIES),
    (r"root GateDocument$", "GATE's XML", _AS_BRAT),
    (r"root (TEI|teiCorpus)$", "TEI", _AS_BRAT),
    (r"root annotations$", "Knowtator's or eHOST's XML", _AS_BRAT),
    (r"root data$", "XML like Anafora's", _AS_BRAT),
    (r"root ClinicalDocument$", "an HL7 CDA document", _NO_ENTITIES),
    (r"root typeSystemDescription$", "a UIMA type system", "Give the XMI files beside it."),
    (r"root CAS$", "UIMA's XCAS", "Export UIMA CAS XMI."),
    (r"root ", "XML other than i2b2's, UIMA XMI and BioC", _AS_BRAT),
    (r"text \s*# ?(webanno\.|de\.tudarmstadt\.|id=)", "WebAnno TSV 1 or 2", "Export TSV 3."),
    (r'text c=".*" \d+:\d+ \d+:\d+\|\|', "i2b2's concept format of 2010", _AS_BRAT),
    (r"keys .*\bparagraphs\b", "spaCy 2's JSON", "Run `spacy convert` on it."),
    (r"keys .*\bprojects\b", "MedCATtrainer's JSON", _AS_BRAT),
    (r"keys .*\b_referenced_fss\b", "UIMA's older JSON", "Export UIMA CAS JSON 0.4, or XMI."),
]


def read_file(path: Path, builder: DocumentBuilder) -> Documents:
    format, suffix = builder.options.format, path.suffix.lower()
    is_brat = suffix == ".ann" or (suffix == ".txt" and _beside(path, ".ann").is_file())
    if format == "brat" or (is_brat and not format and not _is_lone_column_file(path, builder)):
        return read_brat(_beside(path, ".txt"), _beside(path, ".ann"), builder)
    content = bytes_of(path)
    if format == "parquet" or content[:4] == b"PAR1" == content[-4:] or suffix == ".parquet":
        require_extra("parquet", "pyarrow", f"{path}: Parquet")
        return _read_typed_rows(rows_of_parquet(content, path), path, builder)
    if format == "spacy" or suffix == ".spacy" or content.startswith(b"x\x9c"):
        require_extra("spacy", "spacy", f"{path}: a DocBin")
        from secfedner.data.formats.docbin import read_docbin

        return read_docbin(content, path, builder)
    if not format:
        _refuse_unread(path, f"suffix {suffix}", f"bytes {content[:20].decode('latin-1')}")
    if format == "i2b2" or (format in (None, "uima", "bioc") and looks_like_xml(content)):
        return _read_xml(parse_xml(content, path, builder), path, builder)
    return _read_text(decode_text(content, path, builder.options.encoding), path, builder)


def read_frame(frame: DataFrame, builder: DocumentBuilder) -> Documents:
    return _read_typed_rows(rows_of_frame(frame), FRAME, builder)


def _read_typed_rows(rows: Sequence[Row], path: Path, builder: DocumentBuilder) -> Documents:
    text = as_csv(rows)
    if text is None:
        return _read_rows(rows, path, builder)
    return _read_table(text, path, builder, is_csv=True)


def _refuse_unread(path: Path, *signs: str) -> None:
    for pattern, what, fix in _UNREAD:
        if any(re.match(pattern, sign) for sign in signs):
            raise InputError(f"{path}: this is {what}, a format that is not read. {fix}")


def _beside(path: Path, suffix: str) -> Path:
    if path.suffix.lower() == suffix:
        return path
    upper = path.with_suffix(suffix.upper())
    return upper if path.suffix.isupper() and upper.exists() else path.with_suffix(suffix)


def _is_lone_column_file(path: Path, builder: DocumentBuilder) -> bool:
    """A column file may be named .ann too."""
    return not _beside(path, ".txt").exists() and not re.match(
        r"\ufeff?\s*([TREAMN#][0-9]+\s|\Z)", builder.text_of(path)
    )


def _read_xml(root: Any, path: Path, builder: DocumentBuilder) -> Documents:
    name = root.tag.rpartition("}")[2]
    if name == "XMI":
        from secfedner.data.formats.uima import read_xmi

        return read_xmi(root, path, builder)
    if name == "collection":
        return pubmed.read_bioc_xml(root, path, builder)
    if not is_i2b2(root):
        _refuse_unread(path, f"root {name}")
    return read_i2b2(root, path, builder)


def _read_text(text: str, path: Path, builder: DocumentBuilder) -> Documents:
    format, top = builder.options.format, text[:_SAMPLE]
    if format == "columns":
        return read_columns(text, path, builder)
    if format not in ("csv", "webanno", "pubtator") and looks_like_json(text):
        return _read_rows(rows_of(text, path), path, builder)
    if format == "webanno" or (not format and webanno.VERSION.search(top)):
        return webanno.read_webanno(text, path, builder)
    if format == "pubtator" or (not format and pubmed.looks_like_pubtator(top)):
        return pubmed.read_pubtator(text, path, builder)
    if format not in (None, "csv"):
        rows = rows_of_table(text, path, builder)
        return _read_rows(rows_of(text, path) if rows is None else rows, path, builder)
    return _read_table(text, path, builder, bool(format) or path.suffix.lower() == ".csv")


def _read_table(text: str, path: Path, builder: DocumentBuilder, is_csv: bool) -> Documents:
    """Or a column file, which is a table with no headings."""
    rows = rows_of_table(text, path, builder)
    if rows is not None:
        return _read_rows(rows, path, builder)
    table = table_by_headings(text, path, builder.options)
    by_position = table_by_position(text, path)
    is_json = path.suffix.lower() in (".json", ".jsonl")
    if not table and not builder.options.format and not (is_csv and by_position):
        try:
            return read_columns(text, path, builder)
        except UnnamedSubjectError:
            raise
        except InputError:
            if not (by_position or is_csv or is_json):
                _refuse_if_untagged(text[:_SAMPLE], path)
                raise
    table = table or by_position
    if table:
        return read_table(text, path, table, builder)
    # The reader that the file's name suggests gives the more telling error.
    if not is_csv:
        return _read_rows(rows_of(text, path), path, builder)
    raise InputError(
        f"{path}: there are no headings such as sentence, word and tag, or text and entities. Add "
        "them, or name the columns with --text-field and --tag-column."
    )


def _refuse_if_untagged(top: str, path: Path) -> None:
    _refuse_unread(path, f"text {top[:1000]}")
    rows = [line.split() for line in top.splitlines() if line.strip()]
    is_prose = "\t" not in top and any(len(row) > 4 for row in rows)
    if is_prose and not any(is_tag_in_file(row[-1]) for row in rows):
        raise InputError(
            f"{path}: this is plain text, with no annotations. For brat, put {path.stem}.ann "
            f"beside {path.stem}.txt. To find its entities, use `secfedner tag`."
        )


def _read_rows(rows: Sequence[Row], path: Path, builder: DocumentBuilder) -> Documents:
    if not rows:
        return ()
    format: str | None = builder.options.format
    # Label Studio's CSV and JSON-MIN have rows like doccano's.
    is_flat = format == "label-studio" and not any("data" in row.fields for row in rows)
    if format in (None, "csv", "parquet") or is_flat:
        format = _format_of(rows, path, builder)
        _require_one_format(rows, format, path, builder)
    match format:
        case "label-studio":
            return read_label_studio(rows, builder)
        case "huggingface":
            return read_token_rows(rows, builder)
        case "tab":
            return read_tab(rows, builder)
        case "bioc":
            return pubmed.read_bioc_json(rows, path, builder)
        case "uima":
            from secfedner.data.formats.uima import read_cas_json

            return (each for row in rows for each in read_cas_json(row.fields, path, builder))
    return read_span_rows(rows, str(format), builder)


def _require_one_format(
    rows: Sequence[Row], format: str, path: Path, builder: DocumentBuilder
) -> None:
    """One row of another tool's must not change how all the others are read."""
    for row in rows:
        own = _format_of([row], path, builder)
        keys = row.fields.keys()
        if {own, format} <= _WITH_SPANS:
            is_alike = own != "jsonl" or not keys & {"subject", "sentences"}
        else:
            # Any tool's row looks like ours until it is annotated.
            is_marked = "entities" in keys or any(map(holds_spans, row.fields.values()))
            is_alike = own == "jsonl" and not is_marked
        if own != format and not is_alike:
            raise InputError(
                f"{row.place}: this row is in the format {own}, and others are in {format}. Put "
                "each tool's rows in a file of their own, or name the --format."
            )


def _format_of(rows: Sequence[Row], path: Path, builder: DocumentBuilder) -> str:
    keys = {key for row in rows for key in row.fields}
    if any(map(is_label_studio, rows)):
        return "label-studio"
    options = builder.options
    lists = (rows[0].fields.get(key or "") for key in (*WORD_KEYS, options.text_field))
    has_words = any(map(is_list_of_texts, lists))
    if has_words and keys & {*TAG_KEYS, str(options.tag_column)}:
        return "huggingface"
    if keys & {"spans", "_input_hash"}:
        return "prodigy"
    if keys & {"%FEATURE_STRUCTURES"}:
        return "uima"
    if any(map(is_tab, rows)):
        return "tab"
    if not keys & {"text", "data", options.text_field}:
        if keys & {"documents", "passages", "PubTator3"}:
            return "bioc"
        _refuse_unread(path, f"keys {' '.join(keys)}")
    return "doccano" if keys & {"label", "labels", "relations", "Comments"} else "jsonl"
