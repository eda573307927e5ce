"""Column files, as CoNLL's: a line for each word, and a blank line after each sentence."""

import re
import unicodedata
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import groupby, islice, pairwise
from operator import itemgetter
from pathlib import Path
from types import MappingProxyType
from typing import NamedTuple

from secfedner.data.builder import DocumentBuilder, Provenance
from secfedner.data.document import Sentence, Tokenised
from secfedner.data.tags import BARE, RARE_BARE, TAG_HEADINGS, is_tag_in_file, several_tag_columns
from secfedner.data.text import SENTENCE_WORDS, check_sentence, lines
from secfedner.errors import InputError

# CoNLL-U numbers a contraction 1-2, and a word that is left unsaid 1.1.
INDEX = re.compile(r"[0-9]{1,9}([-.][0-9]{1,9})?")
# CoNLL-2003 tags phrases in the same scheme as entities.
_PHRASES = {"NP", "VP", "PP", "ADJP", "ADVP", "SBAR", "PRT", "CONJP", "INTJ", "LST", "UCP"}
_PHRASES |= {"NC", "VC", "PC"}
# CoNLL-U has ten columns. The last may hold a tag among its features, and more may follow.
_MISC, _FEATURE = 9, re.compile(r"(?:^|\|)(?:ner|ne|name)=([^|]+)", re.IGNORECASE)
DOCUMENT_MARKER = "-DOCSTART-"
SUBJECT_ID = re.compile(r"[\w.:/@+-]+")
_ID_RULE = "with only letters, digits and . : / @ + - _ in the id."
_NAMES_SUBJECT = re.compile(r"subject\s*[=:]", re.IGNORECASE)
_COMMENTED_FIELD = re.compile(r"#([^=:]{1,80})[=:](.*)")
# A shorter text says too little about its columns: "1 2 3" may be its words.
_TELLING_ROWS = 4
_FILLERS = (DOCUMENT_MARKER, "-X-", "O", "_", "-")
_SAMPLE_ROWS, _TITLE_LINES = 20_000, 10
# Its export begins with one marker, however many tasks follow.
_LABEL_STUDIO = re.compile(r"\ufeff?\s*-DOCSTART-\s+-X-\s+O\s+\S+\s+-X-\s+_\s")


class ColumnLayout(NamedTuple):
    """How many columns a file has, and which hold the words and the tags."""

    width: int
    word: int
    tag: int
    has_index: bool
    bare: Mapping[str, str] = MappingProxyType({})  # the tag for each label of the IO scheme

    def plain(self, cells: list[str]) -> list[str]:
        """The row, with bare tags and CoNLL-U's ways of writing a tag made plain."""
        if self.bare and len(cells) == self.width and cells[self.tag] in self.bare:
            return [*cells[: self.tag], self.bare[cells[self.tag]], *cells[self.tag + 1 :]]
        if not self.has_index or len(cells) <= _MISC:
            return cells
        feature, extra = _FEATURE.search(cells[_MISC]), cells[_MISC + 1 :]
        misc = feature[1] if feature else "O" if re.search("=|^_$", cells[_MISC]) else cells[_MISC]
        return [*cells[:_MISC], misc, *("O" if cell == "_" else cell for cell in extra)]


def layout_of(sample: Sequence[list[str]], path: Path, builder: DocumentBuilder) -> ColumnLayout:
    """Rows that do not fit the others are left for the reader to refuse, by their line."""
    widths = Counter(len(row) for row in sample if len(row) > 1)
    width = widths.most_common(1)[0][0] if widths else 2
    rows = [row for row in sample if len(row) == width]
    has_index = width > 2 and _counts_up([row[0] for row in rows])
    if has_index:
        rows = list(map(ColumnLayout(width, 0, 0, has_index).plain, rows))
    asked = builder.options.tag_column
    if asked is None:
        tag = _tag_column(rows, width, has_index, path)
    elif str(asked).isdecimal() and has_index < int(str(asked)[:9]) <= width:
        tag = int(asked) - 1
    else:
        raise InputError(
            f"{path}: there are {width} columns. Give --tag-column the number of the one with "
            "the tags, counting from 1."
        )
    word = next(column for column in range(has_index, width) if column != tag)
    return ColumnLayout(width, word, tag, has_index)


def _counts_up(cells: list[str]) -> bool:
    if not all(map(INDEX.fullmatch, cells)):
        return False
    steps = list(pairwise(int(cell) for cell in cells if cell.isdecimal()))
    return bool(steps) and 2 * sum(b in (0, 1, a + 1) for a, b in steps) > len(steps)


def _tag_column(rows: list[list[str]], width: int, has_index: bool, path: Path) -> int:
    cells = [Counter(map(itemgetter(column), rows)) for column in range(width)]
    tags = [{cell: n for cell, n in each.items() if is_tag_in_file(cell)} for each in cells]
    counts = [sum(each.values()) for each in tags]
    labels = [{tag[2:] for tag in each if tag != "O"} for each in tags]
    is_phrases = [bool(each) and (each <= _PHRASES or {"NP", "VP"} <= each) for each in labels]
    # A word can look like a tag, so the word's usual column is the last resort.
    last, usual = width - 1, [c for c in range(has_index + 1, width) if not is_phrases[c]]
    tagged = [column for column in usual if 2 * counts[column] > len(rows) and labels[column]]
    if not has_index and last in usual and 2 * counts[last] > len(rows):
        if tagged not in ([], [last]):
            raise several_tag_columns(path, [*tagged, last])
        return last
    if len(tagged) > 1:
        raise several_tag_columns(path, tagged)
    if tagged or is_phrases[last]:
        return tagged[0] if tagged else last
    best = max(reversed(usual), key=counts.__getitem__)
    return int(has_index) if counts[best] * 2 < len(rows) == counts[has_index] else best


@dataclass
class _Part:
    """A document, or as much of one as is about one subject."""

    place: str
    subject: str | None
    is_marked: bool = False
    id: str | None = None
    sentences: list[Sentence] = field(default_factory=list)


def read_columns(text: str, path: Path, builder: DocumentBuilder) -> list[Tokenised]:
    text = _without_titles(text, path)
    sample = list(islice(_word_rows(text, path), _SAMPLE_ROWS))
    layout = layout_of(sample, path, builder)
    if layout.width <= _MISC and not any(_has_a_prefix(row, layout) for row in sample):
        rows = (row for row in _word_rows(text, path) if len(row) == layout.width)
        layout = layout._replace(bare=builder.bare_tags(row[layout.tag] for row in rows))
    parts, has_marks, has_pieces = list[_Part](), False, False
    # What the lines since the last sentence have said.
    opened: _Part | None = _Part(str(path), None)
    named, comments, starts = None, dict[str, str](), list[int]()
    for number, item in _sentences_and_notes(text, path, layout, builder):
        if isinstance(item, Sentence):
            if not opened and named not in (None, parts[-1].subject):
                # Such a piece is no whole document, and nor is the one before it.
                opened, has_pieces = _Part(f"{path}, line {number}", named), True
            if opened:
                id = comments.get("newdoc id", "").strip() or None
                parts.append(_Part(opened.place, named or opened.subject, opened.is_marked, id))
            part = parts[-1]
            part.subject = builder.subjects.of_row(part.subject, comments, f"{path}, line {number}")
            part.sentences.append(item)
            if opened or not part.is_marked:
                starts.append(number)
            opened, named, comments = None, None, {}
            continue
        place = f"{path}, line {number}"
        if not item.startswith("#") or item[1:].split()[:1] == ["newdoc"]:
            opened, has_marks = _Part(place, _marked_subject(item, place), is_marked=True), True
        commented = _commented_subject(item, builder.subjects.field, place)
        named = builder.subjects.normalised(commented, place) or named
        if comment := _COMMENTED_FIELD.match(item):
            comments[comment[1].strip()] = comment[2]
    if len(starts) > 1:
        _require_one_layout(text, path, starts, layout, builder)
    for part in parts:
        if has_marks and part.subject and not part.is_marked:
            raise InputError(
                f"{part.place}: a subject's text begins with no marker, but other documents have "
                "one. Begin each with -DOCSTART- or # newdoc."
            )
    builder.count(BARE, path, bool(layout.bare))
    if len(parts) == 1 and _LABEL_STUDIO.match(text):
        builder.count("Label Studio's CoNLL files, which do not mark where a task begins", path)
        has_marks = False
    is_delimited = has_marks and not has_pieces
    return [
        builder.from_sentences(
            part.sentences, Provenance(part.place, part.subject, part.id), is_delimited
        )
        for part in parts
    ]


def _require_one_layout(
    text: str, path: Path, starts: list[int], layout: ColumnLayout, builder: DocumentBuilder
) -> None:
    """Each document must read alone as it does in the file, or others would decide its words.

    `starts` has the first line of each, or of each sentence where documents are not marked.
    """
    words = ((number, line) for number, line in lines(text, path) if _is_a_word(line))
    for at, group in groupby(words, lambda numbered: bisect_right(starts, numbered[0])):
        own_lines = [line for _, line in group]
        rows = list(map(_cells, own_lines))
        if not at or len(rows) < _TELLING_ROWS:
            continue
        own = layout_of(rows, path, builder)
        if (own.width, own.word, own.tag) == (layout.width, layout.word, layout.tag):
            continue
        fitting = [own.plain(row) for row in rows if len(row) == own.width]
        tags = {row[own.tag] for row in fitting}
        has_other_tags = own.tag != layout.tag and tags != {"O"} and all(map(is_tag_in_file, tags))
        # With tabs, extra columns are never taken for a word with spaces.
        has_other_words = own.word != layout.word or (
            own.width > layout.width and "\t" not in own_lines[0]
        )
        if has_other_tags or has_other_words:
            raise InputError(
                f"{path}, line {starts[at - 1]}: the text that begins here has other columns than "
                "the rest of the file. Give every line the same columns, with tabs between them, "
                "or name the --tag-column."
            )


def _word_rows(text: str, path: Path) -> Iterator[list[str]]:
    return (_cells(line) for _, line in lines(text, path) if _is_a_word(line))


def _is_a_word(line: str) -> bool:
    """A #hashtag may be one too, but it is not trusted to show the layout."""
    is_marker = line.lstrip(" ").startswith(DOCUMENT_MARKER)
    return bool(line.strip()) and not line.startswith("#") and not is_marker


def _has_a_prefix(row: list[str], layout: ColumnLayout) -> bool:
    return len(row) == layout.width and row[layout.tag][1:2] == "-"


def _without_titles(text: str, path: Path) -> str:
    """Lines of one cell above a file with tabs are blanked, so that the others keep their numbers.

    A word that has lost its tag must stay an error, so a blank line or headings must follow them.
    """
    top = [line.strip() for _, line in islice(lines(text, path), _TITLE_LINES)]
    first = next((at for at, line in enumerate(top) if "\t" in line), 0)
    above = [line for line in top[:first] if line]
    if not above or any(line.startswith(("#", DOCUMENT_MARKER)) for line in above):
        return text
    has_headings = {cell.lower() for cell in _cells(top[first])} & set(TAG_HEADINGS)
    is_apart = has_headings or not top[first - 1] or all(" " in line for line in above)
    if not is_apart or any(is_tag_in_file(line.split()[-1]) for line in above):
        return text
    return "\n" * first + "\n".join(line for _, line in islice(lines(text, path), first, None))


def _sentences_and_notes(
    text: str, path: Path, layout: ColumnLayout, builder: DocumentBuilder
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
                cells = _mended(cells, line, layout, f"{path}, line {number}", builder)
            may_be_heading = False
            if layout.has_index and not cells[0].isdecimal() and INDEX.fullmatch(cells[0]):
                if cells[layout.tag][:1] in "BSU":
                    what = "Entity tags left out, since they are on a row such as 1-2 or 1.1"
                    builder.count(what, f"{path}, line {number}")
                continue
            first = first if words else number
            words.append(cells[layout.word])
            tags.append(cells[layout.tag])
            if len(words) > SENTENCE_WORDS:
                check_sentence(len(words), f"{path}, line {first}")
        else:
            if words:
                yield first, builder.sentence(words, tags, f"{path}, line {first}")
                words, tags = [], []
            if cells:
                yield number, line.lstrip()


def _cells(line: str) -> list[str]:
    if not line.strip():
        return []
    line = line.rstrip(" \t")
    if "\t" in line:
        return [cell.strip(" ") for cell in line.split("\t")]
    return list(filter(None, line.split(" ")))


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
    cells: list[str], line: str, layout: ColumnLayout, place: str, builder: DocumentBuilder
) -> list[str]:
    """The row, if a word with spaces or a row that is no word explains it. Otherwise an error."""
    extra, word = len(cells) - layout.width, layout.word
    if extra > 0 and "\t" not in line and not any(map(is_tag_in_file, cells[word:][: extra + 1])):
        joined = [*cells[:word], " ".join(cells[word:][: extra + 1]), *cells[word + extra + 1 :]]
        if is_tag_in_file(joined[layout.tag]):
            builder.count("Lines with extra columns, taken as a word with spaces", place)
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
            f"or name another --tag-column or --format. {RARE_BARE}"
        )
    raise InputError(f"{place}: {problem}")


def _commented_subject(comment: str, name: str | None, place: str) -> str | None:
    """A near miss must not hand the text to the subject before."""
    found = name and re.match(rf"#\s*{re.escape(name)}\s*[=:](.*)", comment, re.I | re.DOTALL)
    if not found:
        return None
    subject = unicodedata.normalize("NFC", found[1]).strip()
    if SUBJECT_ID.fullmatch(subject):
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
