"""CSV, TSV and JSON Lines, a row at a time. Fields that are not named stay as they are."""

import csv
import io
import itertools
import json
import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, BinaryIO

from secfedner._data.builder import subject_id
from secfedner._data.text import BOM, LINE_CHARACTERS, Note, check_line
from secfedner._deid.containers.plain import text_writer
from secfedner._deid.containers.walk import Options, Remarks
from secfedner._deid.spans import Record, spelt
from secfedner.errors import InputError

DELIMITERS = ",;\t|"
_TITLE_LINES = 20
_LISTED = 60
_FORMULA = re.compile(r"\s*(?:[=@]|[+-]\S[^\n]*?[(|!])")
_USUAL_NAME = re.compile(
    r"(?i)\w_\w|(?-i:[a-z]I[Dd])\b|\b(?:id|mrn|nhc|text[eo]?|not[ae]s?|body|content|report|comments?"
    r"|name|nom|nombre|date|datum|fecha|subject|patient|paciente)\b"
)
_MARK = re.compile(r"\s*[{:,]\s*")
_NO_TITLE = re.compile(rf'(?i)"?(?:sep=)?[\s"{DELIMITERS}]*')
_LINE_END = re.compile(r"\r\n|\r|\n")


def _bare(name: str) -> str:
    return unicodedata.normalize("NFC", name).strip().casefold()


def is_header(names: Sequence[str]) -> bool:
    """Whether a CSV's first row is surely not a note, or a name such as "Norberg,Ada"."""
    if any(name.strip()[:1].isdigit() or len(name) > 60 for name in names):
        return False
    is_plain = all(re.fullmatch(r"[a-z][a-z\d]*|", name.strip()) for name in names)
    return is_plain or any(_USUAL_NAME.search(name) for name in names if not name.split()[2:])


def _listed(names: Sequence[str], may_be_text: bool) -> str:
    """A table with no header has a note in its first row, and no error may quote that."""
    shown = [
        name
        for name in names[:_LISTED]
        if re.fullmatch(r"[^\W\d][\w.-]{0,39}(?: [\w.-]{1,20}){0,2}", name.strip())
    ]
    if not shown or (may_be_text and not is_header(names)):
        return "Its first row does not look like a header, so it is not shown here."
    more = f", and {len(names) - len(shown):,} more" * (len(shown) < len(names))
    return f"Its columns are: {', '.join(shown)}{more}."


class Columns:
    """What becomes of each of a table's columns. Names match in any letter case."""

    def __init__(self, names: Sequence[str], options: Options, remarks: Remarks) -> None:
        self._key, self._remarks = options.key, remarks
        bare = list(map(_bare, names))

        def places(wanted: Iterable[str]) -> list[int]:
            chosen = set(map(_bare, wanted))
            return [index for index, name in enumerate(bare) if name in chosen]

        def given(fate: str) -> list[int]:
            return places(name for name, own in options.profile.columns.items() if own == fate)

        self.texts = places(options.text_fields)
        self.subject = places([options.subject] if options.subject else [])
        self._known = [(at, label) for name, label in options.known for at in places([name])]
        self.dropped = set(given("drop"))
        settled = {*given("keep"), *self.dropped, *self.texts}
        self._pseudonyms = {*given("pseudonymise"), *self.subject} - settled
        self._stand_ins = {at for at, _ in self._known} - settled - self._pseudonyms
        self.rewritten = {*self.texts, *self._pseudonyms, *self._stand_ins}
        self.read = {*self.rewritten, *self.subject, *(at for at, _ in self._known)}
        changed = self.rewritten | self.dropped
        remarks.passed |= dict.fromkeys(name for at, name in enumerate(names) if at not in changed)
        remarks.has_pseudonyms |= bool(self._pseudonyms)
        # Those that nobody has said to keep.
        self.unnamed = {at: name for at, name in enumerate(names) if at not in changed | settled}

    @staticmethod
    def require(
        names: Sequence[str],
        options: Options,
        place: str,
        may_be_text: bool = False,
        flags: tuple[str, str, str] = ("--text-field", "--subject", "--known"),
    ) -> None:
        listed = _listed(names, may_be_text)
        if not options.text_fields:
            raise InputError(
                f"{place} is a table. Name each column that holds text with --text-field. {listed}"
            )
        named = [(flags[0], name) for name in options.text_fields]
        named += [(flags[1], options.subject)] if options.subject else []
        named += [(flags[2], name) for name, _ in options.known]
        # A misspelt name would let its column through.
        named += [
            ("the profile", name)
            for name, fate in options.profile.columns.items()
            if fate != "keep"
        ]
        for flag, name in named:
            if _bare(name) not in map(_bare, names):
                raise InputError(f"{place} has no column {name!r}, which {flag} names. {listed}")

    def record(self, row: Sequence[Any], place: str) -> Record:
        if not all(isinstance(row[at], str | None) for at in self.texts):
            raise InputError(
                f"{place}: a --text-field holds something other than text. Name another."
            )
        subjects = (spelt(subject_id(row[at], place)) for at in self.subject)
        record = Record(
            [row[at] or "" for at in self.texts], place, next(filter(None, subjects), None)
        )
        record.known = [(spelt(row[at]), label) for at, label in self._known]
        if self.subject and not record.subject:
            self._remarks.notices.add("Rows with nothing in the field that --subject names", place)
        return record

    def changes(self, row: Sequence[Any], record: Record) -> dict[int, str]:
        """The new value of each field that gets one. An empty field stays empty."""
        if self.unnamed:
            self._warn_of_copies(row, record)
        new = dict(zip(self.texts, record.redacted(), strict=True))
        known = zip(self._known, record.stand_ins, strict=True)
        new |= {at: stand_in for (at, _), stand_in in known if at in self._stand_ins}
        new |= {at: self._key.pseudonym(spelt(row[at])) for at in self._pseudonyms}
        return {at: value for at, value in new.items() if row[at] is not None and row[at] != ""}

    def _warn_of_copies(self, row: Sequence[Any], record: Record) -> None:
        removed = {
            text[start:end].casefold()
            for text, edits in zip(record.texts, record.edits, strict=True)
            for start, end, _ in edits
            if end - start > 3
        }
        for at, name in self.unnamed.items():
            value = spelt(row[at]).casefold()
            if any(each in value for each in removed):
                what = f"Rows whose column {name} still holds what was removed from the text"
                self._remarks.notices.add(what, record.place)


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
    encoding, pieces = note.open(options.encoding, remarks.notices, to_redact=True)
    lines = _lines(pieces, note.name)
    top = list(itertools.islice(lines, _TITLE_LINES)) or [""]
    mark, top[0] = BOM * top[0].startswith(BOM), top[0].removeprefix(BOM)
    at, delimiter, names = _header(top, options)
    Columns.require(names, options, note.name, may_be_text=True)
    columns, above = Columns(names, options, remarks), top[:at]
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
    wanted = set(map(_bare, options.text_fields))
    csv.field_size_limit(LINE_CHARACTERS)
    splits = [
        max(
            ((at, d, next(csv.reader([line], delimiter=d), [])) for d in DELIMITERS),
            key=lambda split: (not wanted.isdisjoint(map(_bare, split[2])), len(split[2])),
        )
        for at, line in enumerate(top)
    ]
    named = (split for split in splits if not wanted.isdisjoint(map(_bare, split[2])))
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
    encoding, pieces = note.open(options.encoding, remarks.notices, to_redact=True)
    write = text_writer(out, encoding) if out else lambda _: None
    seen: dict[str, None] = {}
    before: list[str] | None = None
    for number, line in enumerate(_lines(pieces, note.name), start=1):
        place, body = f"{note.name}, line {number}", line.lstrip(f"{BOM} \t").rstrip()
        if not body:
            write(line)
            continue
        names, row, sources = _members(body, place)
        if names != before:
            before, columns, seen = (
                names,
                Columns(names, options, remarks),
                seen | dict.fromkeys(names),
            )
        if not options.text_fields:
            Columns.require(names, options, note.name)
        yield (record := columns.record(row, place))
        remarks.notices.add("Rows that have no --text-field", place, not record.texts)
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
