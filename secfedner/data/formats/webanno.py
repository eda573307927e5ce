"""WebAnno TSV 3: each sentence's text, then a row for each token, with a column for each feature.

Tokens are found in their sentence's text, so the result does not depend on the file's line ends.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from secfedner.data.alignment import Annotation
from secfedner.data.builder import DocumentBuilder, Provenance
from secfedner.data.choices import UNLABELLED, Layer, short_name
from secfedner.data.delimited import unquoted
from secfedner.data.document import Tokenised
from secfedner.data.offsets import from_unit
from secfedner.data.text import lines
from secfedner.errors import InputError

VERSION = re.compile(r'(?m)(?:^|[\r\ufeff])"?#FORMAT=WebAnno TSV 3')
_TOKEN = re.compile(r"[0-9]{1,9}-[0-9]{1,9}(\.[0-9]{1,9})?\t([0-9]{1,12})-([0-9]{1,12})\t")
_STACKED = re.compile(r"(?:\\.|[^|\\])+")
# A span of several tokens, or one of a stack, has a number.
_VALUE = re.compile(r"((?:\\.|[^\\])*?)(?:\[([0-9]+)\])?")
_ESCAPES = {"t": "\t", "n": "\n", "r": "\r", "f": "\f", "b": "\b"}


class _Token(NamedTuple):
    """A token's row. Its offsets count code points in the whole text."""

    start: int
    end: int
    cells: list[str]
    place: str
    parts: list["_Token"]  # rows such as 2-31.1, for a span that covers part of a token


@dataclass
class _File:
    """What has been parsed of a file."""

    # The layer of each column. Chains and relations have None.
    columns: list[Layer | None] = field(default_factory=list)
    sentences: list[str] = field(default_factory=list)
    tokens: list[_Token] = field(default_factory=list)


def read_webanno(text: str, path: Path, builder: DocumentBuilder) -> Iterator[Tokenised]:
    file = _parse(text, path)
    every = {column: _spans(file.tokens, at) for at, column in enumerate(file.columns) if column}
    spans = {column: found for column, found in every.items() if found}
    used = [column for column, found in spans.items() if any(each.label for each in found)]
    # A layer's own name can be the label too.
    for (kind, _), found in list(spans.items()):
        spans.setdefault(Layer(kind), [span._replace(label=short_name(kind)) for span in found])
        if all(kind != other for other, _ in used):
            used.append(Layer(kind))
    chosen = sorted(builder.layers.among(used, path))
    marks = [each for column in chosen for each in spans[column]]
    for each in marks:
        builder.count(UNLABELLED, each.place, not each.label)
    for kind in {kind for kind, _ in spans} - {kind for kind, _ in chosen}:
        if builder.layers.wants_a_feature_of(kind):
            builder.count(UNLABELLED, path, len(spans[Layer(kind)]))
    labelled = [each for each in marks if each.label]
    provenance = Provenance(str(path), builder.subjects.of_file())
    return builder.from_code_points("\n".join(file.sentences), labelled, provenance)


def _parse(text: str, path: Path) -> _File:
    file, has_begun, is_in_text = _File(), False, False
    # Where the sentence begins in the whole text, how much of it the tokens have covered, and
    # the last whole token's offset in the file, which counts UTF-16 units.
    base = done = offset = 0
    for number, line in lines(text, path):
        place = f"{path}, line {number}"
        head = unquoted(line.rstrip("\t"))
        if not has_begun:
            has_begun = bool(VERSION.match(head))
        elif head.startswith(("#T_SP=", "#T_CH=", "#T_RL=")):
            file.columns += _columns(head)
        elif head.startswith("#Text="):
            if is_in_text:
                file.sentences[-1] += "\n" + _unescaped(head[6:])
            else:
                base, done = base + len(file.sentences[-1]) + 1 if file.sentences else 0, 0
                file.sentences.append(_unescaped(head[6:]))
            is_in_text = True
        elif (row := _TOKEN.match(line)) and file.sentences:
            _, _, word, *cells = line.split("\t")
            if len(cells) < len(file.columns) or any(cells[len(file.columns) :]):
                raise _damaged(place, "the row does not have a column for each feature")
            is_in_text, sentence = False, file.sentences[-1]
            if row[1] and file.tokens:
                whole = file.tokens[-1]
                convert = from_unit(sentence[whole.start - base : whole.end - base], "utf-16")
                start, end = (whole.start + convert(int(row[n]) - offset) for n in (2, 3))
                if not whole.start <= start <= end <= whole.end:
                    raise _damaged(place, "this part lies outside its token")
                whole.parts.append(_Token(start, end, cells, place, []))
                continue
            forms = (_unescaped(form) for form in (word, unquoted(word)))
            word = next((form for form in forms if _follows(sentence, done, form)), "")
            if not word:
                raise _damaged(place, "this token is not the next in its sentence's #Text")
            done, offset = sentence.index(word, done) + len(word), int(row[2])
            file.tokens.append(_Token(base + done - len(word), base + done, cells, place, []))
        elif head.strip() and not head.startswith("#"):
            raise _damaged(place, "this is not a token's row, such as '1-1 0-4 Orla' with tabs")
    if not has_begun:
        raise _damaged(str(path), "it does not begin with #FORMAT=WebAnno TSV 3")
    if file.sentences and any(map(str.isalnum, file.sentences[-1][done:])):
        raise _damaged(str(path), "the last sentence lacks some tokens, so the file is cut short")
    return file


def _columns(declaration: str) -> Iterator[Layer | None]:
    kind, *features = declaration[6:].strip().split("|")
    for before, name in pairwise(["", *(features or [""])]):
        # A link to another span takes two columns: its role, and its target.
        is_link = name.startswith("ROLE_") or before.startswith("ROLE_")
        yield Layer(kind, name) if declaration.startswith("#T_SP=") and not is_link else None


def _follows(sentence: str, done: int, word: str) -> bool:
    at = sentence.find(word, done)
    return at >= 0 and not any(map(str.isalnum, sentence[done:at]))


def _damaged(place: str, problem: str) -> InputError:
    return InputError(
        f"{place}: {problem}. Export the file again, and do not save it from a spreadsheet, which "
        "turns its ids and numbers into dates."
    )


def _unescaped(text: str) -> str:
    return re.sub(r"\\(.)", lambda found: _ESCAPES.get(found[1], found[1]), text)


def _values(token: _Token, column: int) -> list[tuple[str, str | None]]:
    """Each span's label, which is empty for `*`, and its number."""
    cell = unquoted(token.cells[column]).strip()
    found = (_VALUE.fullmatch(each) for each in _STACKED.findall(cell) if each != "_")
    return [("" if each[1] == "*" else _unescaped(each[1]), each[2]) for each in found if each]


def _spans(tokens: list[_Token], column: int) -> list[Annotation]:
    spans: dict[object, Annotation] = {}
    for whole in tokens:
        # A token repeats the spans of its parts, which say more exactly where they lie.
        of_parts = {value for part in whole.parts for value in _values(part, column)}
        for token in (whole, *whole.parts):
            for label, number in _values(token, column):
                if token is whole and (label, number) in of_parts:
                    continue
                key = number or len(spans), label
                own = Annotation([(token.start, token.end)], label, None, token.place)
                ((start, end),) = spans.setdefault(key, own).ranges
                widened = min(start, token.start), max(end, token.end)
                spans[key] = spans[key]._replace(ranges=[widened])
    return list(spans.values())
