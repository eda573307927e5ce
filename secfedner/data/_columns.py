"""Column files, as CoNLL's: a line for each word, and a blank line after each sentence."""

import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

from secfedner.data._column_layout import INDEX, ColumnLayout, layout_of
from secfedner.data._documents import Document, Sentence
from secfedner.data._intake import Intake
from secfedner.data._limits import SENTENCE_WORDS, check_sentence
from secfedner.data._schemes import TAG_HEADINGS, is_tag_in_file
from secfedner.data._text import lines
from secfedner.errors import InputError

DOCUMENT_MARKER = "-DOCSTART-"
SUBJECT_ID = re.compile(r"[\w.:/@+-]+")
_ID_RULE = "with only letters, digits and . : / @ + - _ in the id."
_NAMES_SUBJECT = re.compile(r"subject\s*[=:]", re.IGNORECASE)
_FILLERS = (DOCUMENT_MARKER, "-X-", "O", "_", "-")
_SPACES = re.compile(r" +")
_SAMPLE_ROWS = 20_000


@dataclass
class _Part:
    place: str
    subject: str | None
    sentences: list[Sentence] = field(default_factory=list)


def read_columns(text: str, path: Path, intake: Intake) -> list[Document]:
    rows = (_cells(line) for _, line in lines(text, path) if not line.startswith("#"))
    sample = (row for row in rows if row and not row[0].startswith(DOCUMENT_MARKER))
    layout = layout_of(list(islice(sample, _SAMPLE_ROWS)), path, intake)
    parts, has_marks, has_pieces = list[_Part](), False, False
    # What the lines since the last sentence have said.
    opened: _Part | None = _Part(str(path), None)
    named = None
    for number, item in _sentences_and_notes(text, path, layout, intake):
        if isinstance(item, Sentence):
            if not opened and named not in (None, parts[-1].subject):
                # Such a piece is no whole document, and nor is the one before it.
                opened, has_pieces = _Part(f"{path}, line {number}", named), True
            if opened:
                parts.append(_Part(opened.place, named or opened.subject))
            parts[-1].sentences.append(item)
            opened = named = None
            continue
        place = f"{path}, line {number}"
        if not item.startswith("#") or item[1:].split()[:1] == ["newdoc"]:
            opened, has_marks = _Part(place, _marked_subject(item, place)), True
        named = _commented_subject(item, intake.reading.subject, place) or named
    is_delimited = has_marks and not has_pieces
    return [intake.from_sentences(p.sentences, p.subject, is_delimited, p.place) for p in parts]


def _sentences_and_notes(
    text: str, path: Path, layout: ColumnLayout, intake: Intake
) -> Iterator[tuple[int, Sentence | str]]:
    """Each sentence, and each line that is a document marker or a comment."""
    words: list[str] = []
    tags: list[str] = []
    first, may_be_heading = 0, True
    for number, line in lines(text + "\n", path):
        cells = layout.plain(_cells(line))
        if line.startswith("#") and _is_comment(line, cells, layout, bool(words)):
            yield number, line
        elif cells and not cells[0].startswith(DOCUMENT_MARKER):
            if len(cells) != layout.width or not is_tag_in_file(cells[layout.tag]):
                if may_be_heading and {cell.lower() for cell in cells} & set(TAG_HEADINGS):
                    continue
                cells = _mended(cells, line, layout, f"{path}, line {number}", intake)
            may_be_heading = False
            if layout.has_index and not cells[0].isdecimal() and INDEX.fullmatch(cells[0]):
                if cells[layout.tag][:1] in "BSU":
                    what = "Entity tags left out, since they are on a row such as 1-2 or 1.1"
                    intake.tally.add(what, f"{path}, line {number}")
                continue
            first = first if words else number
            words.append(cells[layout.word])
            tags.append(cells[layout.tag])
            if len(words) > SENTENCE_WORDS:
                check_sentence(len(words), f"{path}, line {first}")
        else:
            if words:
                yield first, intake.sentence(words, tags, f"{path}, line {first}")
                words, tags = [], []
            if cells:
                yield number, line.lstrip()


def _cells(line: str) -> list[str]:
    if not line.strip():
        return []
    line = line.rstrip(" \t")
    if "\t" in line:
        return [cell.strip(" ") for cell in line.split("\t")]
    return _SPACES.split(line.lstrip(" "))


def _is_comment(line: str, cells: list[str], layout: ColumnLayout, in_sentence: bool) -> bool:
    """A #hashtag has a word's columns. One that has lost its tag must be an error."""
    if layout.has_index or ("\t" not in line and line[1:2] == " " and " = " in line):
        return True
    if len(cells) == layout.width and (is_tag_in_file(cells[layout.tag]) or "\t" in line):
        return False
    if any(cell != "O" and is_tag_in_file(cell) for cell in (cells[-1], *cells[layout.tag :][:1])):
        return False
    return line[1:2] in (" ", "#") or (not in_sentence and (len(cells) > 1 or line == "#"))


def _mended(
    cells: list[str], line: str, layout: ColumnLayout, place: str, intake: Intake
) -> list[str]:
    """The row, if a word with spaces or a row that is no word explains it. Otherwise an error."""
    extra, word = len(cells) - layout.width, layout.word
    if extra > 0 and "\t" not in line and not any(map(is_tag_in_file, cells[word:][: extra + 1])):
        joined = [*cells[:word], " ".join(cells[word:][: extra + 1]), *cells[word + extra + 1 :]]
        if is_tag_in_file(joined[layout.tag]):
            intake.tally.add("Lines with extra columns, taken as a word with spaces", place)
            return joined
    if layout.has_index and not extra and INDEX.fullmatch(cells[0]) and not cells[0].isdecimal():
        return cells
    # Empty cells at a line's end are not counted.
    if "\t" in line and max(word, layout.tag) < len(cells) < layout.width <= line.count("\t") + 1:
        extra = 0
        if is_tag_in_file(cells[layout.tag]):
            return cells
    if len(cells) < 2:
        problem = (
            "there is only one column. Give a word and its tag, with a space or a tab between, "
            "or name another --format."
        )
    elif extra:
        problem = (
            f"there are {len(cells)} columns, but other lines have {layout.width}. Give every "
            "line the same columns, with tabs between them if a word holds a space."
        )
    else:
        column = "the last column" if layout.tag == layout.width - 1 else f"column {layout.tag + 1}"
        problem = (
            f"{column} is not a tag. Write O, or B-, I-, E- or S- and a label, such as B-PER, "
            "or name another --tag-column or --format."
        )
    raise InputError(f"{place}: {problem}")


def _commented_subject(comment: str, name: str | None, place: str) -> str | None:
    """A near miss must not hand the text to the subject before."""
    found = name and re.match(rf"#\s*{re.escape(name)}\s*[=:](.*)", comment, re.I | re.DOTALL)
    if not found:
        return None
    if SUBJECT_ID.fullmatch(subject := unicodedata.normalize("NFC", found[1]).strip()):
        return subject
    raise InputError(f"{place}: the subject is unclear. Write its id and nothing more, {_ID_RULE}")


def _marked_subject(marker: str, place: str) -> str | None:
    """An id that was read loosely could split one person into many units of privacy."""
    if marker.startswith("#") or not _NAMES_SUBJECT.search(marker):
        return None
    fields = [f for f in unicodedata.normalize("NFC", marker).split() if f not in _FILLERS]
    name, _, subject = fields[0].partition("=")
    if len(fields) == 1 and name == "subject" and SUBJECT_ID.fullmatch(subject):
        return subject
    raise InputError(
        f"{place}: the subject is unclear. Write '-DOCSTART- subject=ID' and nothing more, "
        f"{_ID_RULE}"
    )
