"""CSV, TSV and JSON Lines, a row at a time. Kept fields stay as they were written."""

import csv
import io
import itertools
import json
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, BinaryIO

from secfedner.data.text import BOM, LINE_CHARACTERS, Note, check_line
from secfedner.errors import InputError
from secfedner.redact.containers.columns import Columns, bare
from secfedner.redact.containers.plain import text_writer
from secfedner.redact.containers.walk import Options, Remarks, UsageError
from secfedner.redact.spans import Record

DELIMITERS = ",;\t|"
_TITLE_LINES = 20
_FORMULA = re.compile(r"\s*(?:[=@]|[+-]\S[^\n]*?[(|!])")
_MARK = re.compile(r"\s*[{:,]\s*")
_NO_TITLE = re.compile(rf'(?i)"?(?:sep=)?[\s"{DELIMITERS}]*')
_LINE_END = re.compile(r"\r\n|\r|\n")


def _lines(pieces: Iterable[str], place: str) -> Iterator[str]:
    """With their ends. Only CR and LF end a line."""
    held = ""
    for piece in pieces:
        *whole, held = list(io.StringIO(held + piece, newline="")) or [""]
        check_line(len(held), place)
        yield from whole
    if held:
        yield held


def walk_csv(
    note: Note, options: Options, remarks: Remarks, out: BinaryIO | None
) -> Iterator[Record]:
    encoding, pieces = note.open(options.encoding)
    lines = _lines(pieces, note.name)
    top = list(itertools.islice(lines, _TITLE_LINES)) or [""]
    mark, top[0] = BOM * top[0].startswith(BOM), top[0].removeprefix(BOM)
    at, delimiter, names = _header(top, options)
    Columns.require(names, options, note.name, may_be_text=True)
    columns, above = Columns(names, options, remarks), top[:at]
    # A spreadsheet may save columns that have neither a heading nor a value.
    remarks.unnamed |= dict.fromkeys(filter(bare, columns.unnamed.values()))
    if options.subject or options.known:
        above = [line for line in above if _NO_TITLE.fullmatch(line)]
        what = "Title lines that were removed, since --subject and --known cannot reach them"
        remarks.notices.add(what, note.name, at - len(above))
    title = Record(["".join(above)], note.name)
    if not all(map(_NO_TITLE.fullmatch, above)):
        yield title
    write = text_writer(out, encoding) if out else lambda _: None
    write(mark + (title.redacted() if title.edits else title.texts)[0])
    ending = match[0] if (match := _LINE_END.search(top[at])) else "\n"
    quotes_all = top[at].count('"') >= 2 * len(names)

    def write_row(cells: Sequence[str]) -> None:
        kept, line = [c for i, c in enumerate(cells) if i not in columns.dropped], io.StringIO()
        # The writer quotes a cell only for the line-end characters that it ends lines with.
        csv.writer(
            line, delimiter=delimiter, quoting=csv.QUOTE_ALL if quotes_all else csv.QUOTE_MINIMAL
        ).writerow(kept)
        write(line.getvalue().removesuffix("\r\n") + ending)

    write_row(names)
    for place, row in _csv_rows(
        itertools.chain(top[at + 1 :], lines), delimiter, note.name, at + 1
    ):
        if any(cell.strip() for cell in row):
            if len(row) != len(names):
                raise InputError(
                    f"{place}: the header has {len(names)} fields, and this row has {len(row)}, so "
                    "text may be in the wrong column. Export it again, with quotes around text."
                )
            remarks.unnamed |= {n: None for i, n in columns.unnamed.items() if row[i].strip()}
            yield (record := columns.record(row, place))
            for index, new in columns.changes(row, record).items() if out else ():
                is_formula = bool(_FORMULA.match(new))
                remarks.notices.add(
                    "Texts that got a leading ' so that no spreadsheet runs them", place, is_formula
                )
                row[index] = "'" * is_formula + new
        if out:
            write_row(row)
    write("")


def _header(top: list[str], options: Options) -> tuple[int, str, list[str]]:
    """Its line, delimiter and names: the first line that has a text field, else the widest."""
    wanted = set(map(bare, options.text_fields))
    csv.field_size_limit(LINE_CHARACTERS)
    splits = [
        max(
            ((at, d, next(csv.reader([line], delimiter=d), [])) for d in DELIMITERS),
            key=lambda split: (not wanted.isdisjoint(map(bare, split[2])), len(split[2])),
        )
        for at, line in enumerate(top)
    ]
    named = (split for split in splits if not wanted.isdisjoint(map(bare, split[2])))
    wide = (
        s for s in splits if sum(map(bool, s[2])) > 1 and not top[s[0]].lower().startswith("sep=")
    )
    return next(named, None) or next(wide, splits[0])


def _csv_rows(
    lines: Iterable[str], delimiter: str, name: str, above: int
) -> Iterator[tuple[str, list[str]]]:
    reader, place = csv.reader(lines, delimiter=delimiter, strict=True), f"{name}, line {above + 1}"
    try:
        for row in reader:
            yield place, row
            place = f"{name}, line {above + reader.line_num + 1}"
    except csv.Error:
        raise InputError(
            f"{place}: a quote is not closed, or stands inside a field without being doubled. "
            "Export the table again."
        ) from None


def walk_jsonl(
    note: Note, options: Options, remarks: Remarks, out: BinaryIO | None
) -> Iterator[Record]:
    encoding, pieces = note.open(options.encoding)
    write = text_writer(out, encoding) if out else lambda _: None
    seen: dict[str, None] = {}
    before: list[str] | None = None
    first_without_text = None
    for number, line in enumerate(_lines(pieces, note.name), start=1):
        place, body = f"{note.name}, line {number}", line.lstrip(f"{BOM} \t").rstrip()
        if not body:
            write(line)
            continue
        names, row, sources = _members(body, place)
        if names != before:
            before, columns = names, Columns(names, options, remarks)
            seen |= dict.fromkeys(names)
            remarks.unnamed |= dict.fromkeys(columns.unnamed.values())
        if not options.text_fields:
            Columns.require(names, options, note.name)
        for at in columns.kept:
            if isinstance(row[at], dict | list):
                # All that is written is checked, and a dict would lose a key that is given twice.
                row[at] = json.loads(sources[at][1], strict=False, object_pairs_hook=list)
        if not columns.texts:
            first_without_text = first_without_text or place
        yield (record := columns.record(row, place))
        if out:
            for at, new in columns.changes(row, record).items():
                sources[at] = (
                    sources[at][0],
                    json.dumps(
                        new,
                        ensure_ascii=body.isascii() or "utf" not in encoding or not _is_whole(new),
                    ),
                )
            kept = (
                name + value
                for at, (name, value) in enumerate(sources)
                if at not in columns.dropped
            )
            write(line.replace(body, f"{{{', '.join(kept)}}}", 1))
    if seen:
        Columns.require(list(seen), options, note.name)
    if first_without_text:
        raise UsageError(
            f"{first_without_text}: this row has no key that --text-field names. If its text is "
            "under another key, give that to --text-field too. If it has none, set the key to null."
        )
    write("")


def _is_whole(text: str) -> bool:
    """JSON can spell half of a character, which no encoding can write."""
    return not re.search("[\ud800-\udfff]", text)


def _members(line: str, place: str) -> tuple[list[str], list[Any], list[tuple[str, str]]]:
    """Each name and value, and how both were written, so that a number like 1.10 stays so."""
    decoder, names, values, sources = json.JSONDecoder(strict=False), [], [], []
    try:
        if not isinstance(decoder.decode(line), dict):
            raise ValueError
    except (ValueError, RecursionError):
        raise InputError(
            f"{place}: this is not one JSON object. Save the table with an object on each line."
        ) from None

    def after_mark(at: int) -> int:
        return mark.end() if (mark := _MARK.match(line, at)) else len(line)

    at = after_mark(0)
    while line[at : at + 1] == '"':
        name, end = decoder.raw_decode(line, at)
        value, after = decoder.raw_decode(line, start := after_mark(end))
        names.append(name)
        values.append(value)
        sources.append((line[at:start], line[start:after]))
        at = after_mark(after)
    return names, values, sources
