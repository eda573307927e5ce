"""The formats of biomedical corpora: BioC, in XML or JSON, and PubTator."""

import re
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import accumulate
from pathlib import Path
from typing import Any, NamedTuple

from lxml import etree

from secfedner.data.alignment import Annotation, misfit
from secfedner.data.builder import DocumentBuilder, Provenance, through_a_library
from secfedner.data.choices import is_label_like
from secfedner.data.delimited import unquoted
from secfedner.data.document import Tokenised
from secfedner.data.formats.json_rows import Row
from secfedner.data.offsets import from_unit, require_whole_words, words_cut
from secfedner.data.text import lines
from secfedner.errors import InputError

_PUBTATOR_TITLE = re.compile(
    r'(?:^|[\n\r\ufeff])"?([^\s|,;]{1,100})\|t\|[^\r\n]*\s+"?\1(\|a\||\t\d+\t\d)'
)
_PUBTATOR_TEXT = re.compile(r"([^\s|]+)\|([ta])\|(.*)", re.DOTALL)
_NUMBER = re.compile("[0-9]{1,12}")
# bioc wants every key, and other tools leave out those that are empty.
_EMPTY: dict[str, Any] = {"id": "", "text": "", "infons": {}}
_EMPTY |= {name: [] for name in ("sentences", "annotations", "passages", "locations")}
_UNTYPED = "ENTITY"


class _BioC(NamedTuple):
    """What is read of a BioC document."""

    id: str
    pieces: list[tuple[int, str]]  # each passage or sentence, with its offset
    marks: list[tuple[Annotation, dict[str, str]]]  # each with its infons, and as yet no label
    infons: dict[str, object]  # the document's own, and its passages'
    place: str


class _Abstract(NamedTuple):
    """A PubTator document."""

    id: str
    parts: list[str]  # its title, and its abstract
    marks: list[Annotation]
    place: str


def read_bioc_xml(root: Any, path: Path, builder: DocumentBuilder) -> Iterator[Tokenised]:
    from bioc import biocxml

    with through_a_library(path, "BioC XML"):
        parsed = biocxml.loads(etree.tostring(root, encoding="unicode")).documents
        found = [_found(d, f"{path}, document {n}") for n, d in enumerate(parsed, 1)]
    return _read_bioc(found, path, builder)


def read_bioc_json(
    rows: Sequence[Row], path: Path, builder: DocumentBuilder
) -> Iterator[Tokenised]:
    from bioc.biocjson.decoder import parse_doc

    with through_a_library(path, "BioC JSON"):
        every = (r.fields.get("documents", r.fields.get("PubTator3", [r.fields])) for r in rows)
        parsed = [parse_doc(_filled(document)) for documents in every for document in documents]
        found = [_found(d, f"{path}, document {n}") for n, d in enumerate(parsed, 1)]
    return _read_bioc(found, path, builder)


def _filled(part: dict[str, Any]) -> dict[str, Any]:
    given = _EMPTY | {name: value for name, value in part.items() if value is not None}
    inner = ("passages", "sentences", "annotations")
    return given | {name: list(map(_filled, given[name])) for name in inner} | {"relations": []}


def _found(document: Any, place: str) -> _BioC:
    sentences = [sentence for passage in document.passages for sentence in passage.sentences]
    pieces = [each for p in document.passages for each in ([p] if p.text else p.sentences)]
    marks = [
        (
            Annotation(
                [(int(at.offset), int(at.offset) + int(at.length)) for at in each.locations],
                "",
                each.text.strip() if each.text and len(each.locations) == 1 else None,
                place,
            ),
            {name: str(value) for name, value in each.infons.items() if value},
        )
        for holder in (document, *document.passages, *sentences)
        for each in holder.annotations
    ]
    texts = sorted((int(each.offset), "" + (each.text or "")) for each in pieces)
    holders = (*reversed(document.passages), document)
    infons = {name: value for holder in holders for name, value in holder.infons.items()}
    return _BioC(str(document.id or ""), texts, marks, infons, place)


def _read_bioc(
    documents: Sequence[_BioC], path: Path, builder: DocumentBuilder
) -> Iterator[Tokenised]:
    keys = list(dict.fromkeys(key for d in documents for _, infons in d.marks for key in infons))
    usual = ["type"] if "type" in keys else list(filter(is_label_like, keys))
    key = builder.layers.one_of([*usual, *keys], usual[0] if usual else "")
    if len(usual) > 1 and not builder.layers.asked:
        raise builder.layers.refusal(path, "several infons may hold the label")
    for id, pieces, marks, fields, place in documents:
        others = (name for _, infons in marks if key not in infons for name in infons)
        if not builder.layers.asked and any(map(is_label_like, others)):
            raise builder.layers.refusal(place, "entities have their labels in different infons")
        labelled = [mark._replace(label=infons.get(key, _UNTYPED)) for mark, infons in marks]
        untyped = sum(key not in infons for _, infons in marks)
        builder.count(
            f"Entities with no type, which got the label {_UNTYPED} (see --layer)", place, untyped
        )
        builder.count(
            "Tags left out, since they mark no text", place, sum(not m.ranges for m in labelled)
        )
        text = "\n".join(piece for _, piece in pieces)
        # BioC's specification counts bytes, and most of its corpora count code points.
        units = builder.options.offsets or "code-points", "bytes", "utf-16"
        tried = (_in_joined(pieces, labelled, unit) for unit in units)
        fit = [each for each in tried if not misfit(text, each)]
        if not fit:
            raise InputError(
                f"{place}: an entity's offsets do not fit the text, in code points or in bytes. "
                "Check that the text is unchanged since it was annotated."
            )
        fitting = fit[0] if builder.options.offsets else min(fit, key=partial(words_cut, text))
        require_whole_words(text, fitting, builder.options.offsets)
        named = fields.get(builder.subjects.field or "")
        subject = builder.subjects.of_row(named, fields, place, is_one_persons_file=True)
        yield from builder.from_code_points(text, fitting, Provenance(place, subject, id or None))


def _in_joined(
    pieces: list[tuple[int, str]], marks: list[Annotation], unit: str
) -> list[Annotation]:
    """Offsets in the pieces joined by line breaks, whatever gaps the file has between them."""
    offsets, converts = [at for at, _ in pieces], [from_unit(text, unit) for _, text in pieces]
    bases = list(accumulate((len(text) + 1 for _, text in pieces), initial=0))

    def place(offset: int, is_end: bool) -> int:
        n = bisect_right(offsets, offset - is_end) - 1
        if n < 0:
            return -1
        inside = converts[n](offset - offsets[n])
        return bases[n] + inside if 0 <= inside <= len(pieces[n][1]) else -1

    return [
        m._replace(ranges=[(place(a, False), place(b, b > a)) for a, b in m.ranges]) for m in marks
    ]


def looks_like_pubtator(top: str) -> bool:
    """A title, and then an abstract or an entity with the same id."""
    return _PUBTATOR_TITLE.search(top) is not None


def read_pubtator(text: str, path: Path, builder: DocumentBuilder) -> Iterator[Tokenised]:
    """bioc's reader prints lines that it cannot parse, and drops entities that have no concept."""
    documents: list[_Abstract] = []
    for number, line in lines(text, path):
        place, cells = f"{path}, line {number}", line.rstrip("\t").split("\t")
        if len(cells) == 1:
            line = unquoted(cells[0])
        found = _PUBTATOR_TEXT.fullmatch(line.rstrip("\t"))
        name = found[1] if found else cells[0].strip()
        if found and found[2] == "t":
            documents.append(_Abstract(name, [found[3]], [], place))
        elif not line.strip() or (not documents and len(cells) < 4 and not found):
            continue
        elif not documents or name != documents[-1].id:
            raise InputError(
                f"{place}: this line does not have the id of the title above it. Begin each "
                "document with a line such as 'ID|t|The title'."
            )
        elif found:
            documents[-1].parts.append(found[3])
        elif len(cells) >= 5 and all(map(_NUMBER.fullmatch, cells[1:3])):
            edges = int(cells[1]), int(cells[2])
            documents[-1].marks.append(Annotation([edges], cells[4], cells[3], place))
        elif len(cells) < 4 or not cells[1][:1].isalpha():  # The other lines are relations.
            raise InputError(
                f"{place}: this is not a PubTator entity. Its line has an id, two whole "
                "offsets, its text and its type, with tabs between them."
            )
    subjects = builder.subjects
    for name, parts, marks, place in documents:
        subject = subjects.normalised(name, place) if subjects.field == "id" else subjects.of_file()
        yield from builder.from_text("\n".join(parts), marks, Provenance(place, subject, name))
