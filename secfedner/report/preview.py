"""Redaction as HTML: a page of all that is released, beside the originals, and its counts."""

import heapq
import random
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from secfedner.redact.containers.kinds import is_table
from secfedner.redact.containers.mail import walk_mail
from secfedner.redact.containers.walk import Options
from secfedner.redact.files import Input, Redaction
from secfedner.redact.finder import Finder
from secfedner.redact.model import LoadedModel
from secfedner.redact.profile import Profile
from secfedner.redact.raw_notes import is_title
from secfedner.redact.recognisers import Recognisers
from secfedner.redact.spans import Detection, Record, Scan, outside
from secfedner.report.passages import Passage, marks_in, passages_of
from secfedner.report.released_columns import Cell, ReleasedColumns
from secfedner.report.terminal import printable

_EACH = 10
_LISTED_TITLES = 50
_LISTED_FILES = 500
# A word that stays is marked if this `recall` would have removed it.
_SUSPECT_RECALL = 0.99


class FileName(NamedTuple):
    """An input's path, and the path that it has in the release."""

    before: str
    after: str
    is_changed: bool


@dataclass(order=True, repr=False)
class _Sampled:
    """A record in the sample. The one with the lowest rank gives way first."""

    rank: float
    number: int
    given: Input = field(compare=False)
    record: Record = field(compare=False)
    scans: Sequence[Scan] = field(compare=False)


class _Note(NamedTuple):
    """A record as the page shows it: each text's passages, and its other values."""

    place: str
    texts: list[list[Passage]]
    cells: list[Cell]
    is_cut: bool


class _Suspects:
    """Finds the words that a higher `recall` would remove too.

    The model reads only the sample again, which costs little beside the whole job.
    """

    def __init__(self, model: LoadedModel, profile: Profile) -> None:
        self._finder = Finder(model.pipeline, profile, _SUSPECT_RECALL)
        self._recognisers = Recognisers(profile)

    def of(self, record: Record) -> list[list[Detection]]:
        """For each text, those that lie outside its edits."""
        scans = self._finder.find([(text, record.place) for text in record.texts])
        wider = self._recognisers.spans(Record(record.texts, record.place), scans)
        suspects = []
        for text, spans, edits in zip(record.texts, wider, record.edits, strict=True):
            taken = [(start, end) for start, end, _ in edits]
            doubts = (span for span in spans if span.source == "doubt")
            parts = (part for doubt in doubts for part in outside(text, doubt, taken))
            suspects.append([p for p in parts if any(map(str.isalnum, text[p.start : p.end]))])
        return suspects


class Preview:
    """It keeps the most doubtful records, some that are drawn at random, and the tables' titles."""

    def __init__(self, options: Options, model: LoadedModel) -> None:
        self._options = options
        self._model = model
        self._columns = ReleasedColumns(options)
        self._random = random.Random(0)
        self._doubtful: list[_Sampled] = []
        self._drawn: list[_Sampled] = []
        self._titles: list[_Sampled] = []
        self._count = 0
        self._title_count = 0
        self._given: Input

    def begin(self, given: Input) -> None:
        """Call it before the records of each file are added."""
        self._given = given

    def add(
        self, record: Record, scans: Sequence[Scan], spans: Sequence[Sequence[Detection]]
    ) -> None:
        if is_title(self._given, record):
            self._title_count += 1
            if len(self._titles) < _LISTED_TITLES:
                self._titles.append(_Sampled(0, self._title_count, self._given, record, scans))
            return
        self._columns.add(record)
        if not (any(map(str.strip, record.texts)) or record.kept):
            return
        self._count += 1
        doubt = sum(scan.doubt for scan in scans)
        for heap, rank in (self._doubtful, doubt), (self._drawn, self._random.random()):
            sampled = _Sampled(rank, self._count, self._given, record, scans)
            if len(heap) < _EACH:
                heapq.heappush(heap, sampled)
            elif rank > heap[0].rank:
                heapq.heapreplace(heap, sampled)

    def page(self, job: Redaction, names: Sequence[FileName], warnings: Sequence[str]) -> bytes:
        doubtful = sorted(self._doubtful, reverse=True)
        numbers = {each.number for each in doubtful}
        drawn = [each for each in self._drawn if each.number not in numbers]
        suspects = _Suspects(self._model, self._options.profile)
        # The names that stay as they are come first, since only they can give somebody away.
        listed = sorted(names, key=lambda name: name.is_changed)[:_LISTED_FILES]
        return _rendered(
            "preview.html",
            title="Redaction preview",
            warnings=list(map(printable, warnings)),
            is_release=job.is_release,
            recall=_SUSPECT_RECALL,
            count=self._count,
            doubtful=[self._note(each, suspects) for each in doubtful],
            drawn=[self._note(each, suspects) for each in drawn],
            titles=[self._note(each, suspects) for each in self._titles],
            title_count=self._title_count,
            columns=list(self._columns.summary(job.remarks)),
            names=listed,
            name_count=len(names),
            printable=printable,
        )

    def _note(self, sampled: _Sampled, suspects: _Suspects) -> _Note:
        record = sampled.record
        texts = []
        each_text = zip(record.texts, sampled.scans, record.edits, suspects.of(record), strict=True)
        for text, scan, edits, staying in each_text:
            if not text.strip():
                continue
            # What a reviewer left in is no longer in doubt.
            marks = marks_in(text, scan.spans, edits, [] if scan.is_reviewed else staying)
            texts.append(passages_of(text, marks, record.own or (0, len(text))))
        is_cut = any(p.has_more_before or p.has_more_after for own in texts for p in own)
        return _Note(printable(record.place), texts, list(self._cells(sampled)), is_cut)

    def _cells(self, sampled: _Sampled) -> Iterator[Cell]:
        record = sampled.record
        if is_table(sampled.given.walk):
            yield from self._columns.cells(record)
        elif sampled.given.walk is walk_mail:
            for (name, _), stand_in in zip(record.known, record.stand_ins, strict=True):
                if name:
                    yield Cell("Sender or recipient", name, stand_in)


def notebook_tables(
    heading: str, tables: Sequence[Sequence[Sequence[object]]], warnings: Sequence[str]
) -> str:
    """Escaped HTML for a notebook. A table's first row has its headings."""
    return _rendered("notebook.html", heading=heading, tables=tables, warnings=warnings).decode()


def _rendered(name: str, **values: object) -> bytes:
    """A run's pages need SciPy and much else, which redaction without a page should not await."""
    from secfedner.report.pages import rendered

    return rendered(name, **values)
