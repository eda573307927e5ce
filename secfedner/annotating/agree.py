"""`measure_agreement`: score two annotators against each other, and list where they differ."""

import json
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from secfedner._arguments import check_inputs, optional_path
from secfedner._files import PathLike, output_file, refuse_existing
from secfedner._spelling import for_the_caller
from secfedner.annotating.arguments import reading_options
from secfedner.data.builder import DocumentBuilder
from secfedner.data.choices import BY_ANOTHER, EVERYONE
from secfedner.data.document import Entity, Tokenised
from secfedner.data.formats.detection import read_file
from secfedner.data.formats.label_studio import NOT_ANNOTATED
from secfedner.data.formats.writers import entity_fields
from secfedner.data.options import ReadOptions, ReadWarnings, read_options
from secfedner.data.reading import Source, items_of, paths_among, paths_of, read_source
from secfedner.data.subject_reader import SubjectReader
from secfedner.errors import InputError
from secfedner.redact.arguments import names_in

_CONTEXT = 40
_KINDS = ("only_first", "only_second", "edges", "label")
# To read one annotator's work, the reader must leave out the other's.
_EXPECTED = (BY_ANOTHER, NOT_ANNOTATED)


@dataclass(frozen=True, kw_only=True)
class Agreement:
    """What `measure_agreement` found. Its attributes are the keys of `data agree --json`.

    Attributes:
        notes: How many texts both annotated.
        f1: The share of all marks that the other made too, with the same edges and label.
        by_type: For each label, its `f1`, and the entities of the `first`, the `second` and `both`.
        differences: How many places are marked by `only_first` or `only_second`, and how many by
            both, with other `edges` or only another `label`.
        warnings: What was left out, moved or assumed.
    """

    notes: int
    f1: float
    by_type: Mapping[str, Mapping[str, float]]
    differences: Mapping[str, int]
    warnings: Sequence[str] = field(repr=False)


class _Difference(NamedTuple):
    """Marks that overlap, none of which the other annotator made exactly."""

    document: Tokenised
    first: list[Entity]
    second: list[Entity]

    @property
    def kind(self) -> str:
        if not (self.first and self.second):
            return "only_first" if self.first else "only_second"
        first, second = ([(e.start, e.end) for e in own] for own in (self.first, self.second))
        return "label" if first == second else "edges"

    def fields(self) -> dict[str, Any]:
        marks = [*self.first, *self.second]
        start, end = min(mark.start for mark in marks), max(mark.end for mark in marks)
        return {
            "place": self.document.place,
            "id": self.document.id,
            "kind": self.kind,
            "context": self.document.text[max(start - _CONTEXT, 0) : end + _CONTEXT],
            "first": list(map(entity_fields, self.first)),
            "second": list(map(entity_fields, self.second)),
        }


def measure_agreement(
    first: Source,
    second: Source | None = None,
    *,
    annotators: Sequence[str] = (),
    out: PathLike | None = None,
    plan: PathLike | None = None,
    as_site: str | None = None,
    **options: Any,
) -> Agreement:
    """Score two annotators against each other, on the texts that both annotated.

    Args:
        first: One annotator's work, or an export that has the work of both.
        second: The other annotator's work.
        annotators: The two to compare, by their names or numbers in the export, if it has more.
        out: A new JSONL file for the places where they differ. It holds their text.
        plan: A plan's TOML file, to take reading options from.
        as_site: A site in `plan`, whose own reading options apply too.
        **options: Reading options, as for `read`. They override the plan's.
    """
    check_inputs(first=first, second=second, plan=plan)
    target, notices = optional_path("out", out), ReadWarnings()
    if target:
        refuse_existing(target)
    reading = reading_options(plan, as_site, options)
    names = _two_names(first, second, names_in("annotators", annotators), reading)
    ones, others = (
        _by_text(source, read_options(reading, {"annotator": name}), notices)
        for source, name in zip((first, first if second is None else second), names, strict=True)
    )
    pairs = [(one, others[text]) for text, one in ones.items() if text in others]
    if not pairs:
        raise InputError("No text was annotated by both. Give the two some of the same notes.")
    for own, theirs in (ones, others), (others, ones):
        for text, document in own.items():
            what = "Texts left out, since only one of the two annotated them"
            notices.add(what, document.place, text not in theirs)

    counts: dict[str, Counter[str]] = {}
    for one, other in pairs:
        both = set(one.entities) & set(other.entities)
        for who, entities in ("first", one.entities), ("second", other.entities), ("both", both):
            for entity in entities:
                counts.setdefault(entity.label, Counter(first=0, second=0, both=0))[who] += 1
    if not counts:
        raise InputError("Neither marked an entity in the texts that both annotated. Give more.")
    differences = [each for one, other in pairs for each in _differences(one, other)]
    if target:
        with output_file(target, ()) as file:
            for difference in differences:
                # People read this file, so its letters are not escaped.
                line = json.dumps(difference.fields(), ensure_ascii=False)
                file.write(line.encode(errors="backslashreplace") + b"\n")
    kinds = Counter(difference.kind for difference in differences)
    return Agreement(
        notes=len(pairs),
        f1=_f1(sum(counts.values(), Counter())),
        by_type={label: {"f1": _f1(counts[label]), **counts[label]} for label in sorted(counts)},
        differences={kind: kinds[kind] for kind in _KINDS},
        warnings=[for_the_caller(w) for w in notices.warnings() if not w.startswith(_EXPECTED)],
    )


def _two_names(
    first: Source, second: Source | None, given: Sequence[str], reading: ReadOptions
) -> Sequence[str | None]:
    """Whose work to read from each side. Work that is compared with itself would seem perfect."""
    if given and not (len(given) == 2 and len({name.casefold() for name in given}) == 2):
        raise InputError("--annotators must name two different annotators.")
    is_one_source = second is None or (paths_of(first) and paths_of(first) == paths_of(second))
    if not is_one_source:
        return given or (None, None)
    paths = paths_among(items_of(first))
    if given and len(paths) == 1 and paths[0].is_dir():
        return given
    found = list(dict.fromkeys(name for path in paths for name in _annotators_in(path, reading)))
    if len(found) < 2:
        raise InputError(
            "This data does not name two annotators. Give the other's export too. For a folder "
            "that has the work of both, name them with --annotators."
        )
    if len(found) > 2 and not given:
        raise InputError(
            f"This data has several annotators: {', '.join(found[:30])}. Name two of them with "
            "--annotators."
        )
    return given or sorted(found)


def _annotators_in(path: Path, reading: ReadOptions) -> list[str]:
    if path.is_dir():
        return []
    options = read_options(reading, {"annotator": EVERYONE, "subject": "none"})
    builder = DocumentBuilder(options, ReadWarnings(), SubjectReader(options, checks_ids=False))
    list(read_file(path, builder))
    return builder.annotators.offered


def _by_text(source: Source, reading: ReadOptions, notices: ReadWarnings) -> dict[str, Tokenised]:
    documents = read_source(source, reading, notices, checks_ids=False)
    by_text: dict[str, Tokenised] = {}
    for document in documents:
        by_text.setdefault(document.text, document)
    return by_text


def _f1(counts: Counter[str]) -> float:
    return 2 * counts["both"] / (counts["first"] + counts["second"])


def _differences(one: Tokenised, other: Tokenised) -> Iterator[_Difference]:
    firsts, seconds = set(one.entities), set(other.entities)
    difference, end = _Difference(one, [], []), 0
    for entity in sorted(firsts ^ seconds, key=lambda each: (each.start, each.end, each.label)):
        if end and entity.start >= end:
            yield difference
            difference = _Difference(one, [], [])
        (difference.first if entity in firsts else difference.second).append(entity)
        end = max(end, entity.end)
    if end:
        yield difference
