"""The recognisers that need only the text itself: the model, and the patterns."""

import re
from collections.abc import Iterator, Sequence
from itertools import islice

from secfedner.data.view import View, reading_view
from secfedner.models.tagging import Guess, Guesses, Pipeline
from secfedner.redact.decoding import Decoded, decoded
from secfedner.redact.measurements import is_measurement
from secfedner.redact.nets.codes import without_dose
from secfedner.redact.nets.patterns import Patterns
from secfedner.redact.profile import Profile
from secfedner.redact.spans import UNSURE, Detection, Scan, in_stored

# Each text, with its place.
PlacedTexts = Sequence[tuple[str, str]]
BATCH_CHARACTERS = 150_000
_BATCH_TEXTS = 2000
# How much of each line beside a doubtful line end is read again.
_REACH = 120
_CELL = re.compile(r"\S(?:[^\t]*\S)?")
_LINE_END = re.compile(r"[\n\r]")


class Finder:
    """Scans texts with the model and the patterns, as a reader would see them."""

    def __init__(self, pipeline: Pipeline, profile: Profile, recall: float | None) -> None:
        self._pipeline, self._patterns, self._recall = pipeline, Patterns(profile), recall

    def find(self, batch: PlacedTexts) -> list[Scan]:
        """The spans are in offsets of the texts as they are stored."""
        readings = [decoded(text).readings for text, _ in batch]
        placed = zip(readings, batch, strict=True)
        found = iter(self._find([(each.text, place) for own, (_, place) in placed for each in own]))
        return [_of_all(own, list(islice(found, len(own)))) for own in readings]

    def _find(self, batch: PlacedTexts) -> list[Scan]:
        views = [reading_view(text) for text, _ in batch]
        rejoined = [[_Pair(view.text, *doubt) for doubt in view.doubts] for view in views]
        readings, in_views = list[tuple[str, str]](), list[tuple[str, str]]()
        for (text, place), view, pairs in zip(batch, views, rejoined, strict=True):
            texts = [view.text, text] if self._reads_twice(text, view) else [view.text]
            readings += [(each, place) for each in (*texts, *(pair.text for pair in pairs))]
            in_views += [(view.text, place), *((pair.text, place) for pair in pairs)]
        guesses = self._pipeline.guesses(readings, self._recall)
        matches = self._patterns.find_in_each(in_views)
        return [
            self._scan(text, view, pairs, guesses, matches)
            for (text, _), view, pairs in zip(batch, views, rejoined, strict=True)
        ]

    def _reads_twice(self, text: str, view: View) -> bool:
        """A model that was not trained on the view also reads the text as `tag` does."""
        return not self._pipeline.spec.is_varied and view.text != text

    def _scan(
        self,
        text: str,
        view: View,
        pairs: list["_Pair"],
        guesses: Iterator[Guesses],
        matches: Iterator[list[Detection]],
    ) -> Scan:
        own = next(guesses)
        in_view = _detections(view.text, own.spans) + next(matches)
        spans = _detections(text, next(guesses).spans) if self._reads_twice(text, view) else []
        for pair in pairs:
            across = _detections(pair.text, [g for g in next(guesses).spans if not g.is_doubtful])
            in_view += pair.split_across(across + next(matches))
        spans += in_stored(in_view, view)
        unsure = sum(1 - guess.confidence for guess in own.spans if not guess.is_doubtful)
        return Scan(spans, own.misses + unsure, self._pipeline.cannot_read_case(text))


def _of_all(readings: list[Decoded], scans: list[Scan]) -> Scan:
    """What any reading of one text has found."""
    spans: list[Detection] = []
    for reading, scan in zip(readings, scans, strict=True):
        spans += scan.spans if reading.is_plain else in_stored(scan.spans, reading)
    return scans[0]._replace(spans=list(dict.fromkeys(spans)), is_bare=readings[0].is_bare)


def _detections(text: str, guesses: Sequence[Guess]) -> list[Detection]:
    """A model may take any digits for a date, but a dose stays."""
    found = []
    for start, end, label, confidence, is_doubtful in guesses:
        # A name may run on into a table's next cell, which must not vanish inside it.
        for match in _CELL.finditer(text, start, end):
            cell = without_dose(text, *match.span())
            if not is_measurement(text, *cell):
                source = "doubt" if is_doubtful else "model"
                found.append(Detection(*cell, label, source, confidence))
            confidence = min(confidence, UNSURE)
    return found


class _Pair:
    """Two lines that were read apart, and may be one line that was wrapped."""

    def __init__(self, text: str, start: int, end: int) -> None:
        self._before = _LINE_END.split(text[max(start - _REACH, 0) : start])[-1]
        self._start, self._end = start, end
        self.text = f"{self._before} {_LINE_END.split(text[end : end + _REACH])[0]}"

    def split_across(self, spans: list[Detection]) -> Iterator[Detection]:
        """The two halves of each span that crosses. The line end stays, in case it is a form's."""
        middle = len(self._before)
        for span in spans:
            if span.start < middle < span.end - 1 and not self.text.startswith(":", span.end):
                yield span._replace(start=self._start - middle + span.start, end=self._start)
                yield span._replace(start=self._end, end=self._end + span.end - middle - 1)


def is_full(characters: int, texts: int) -> bool:
    return characters >= BATCH_CHARACTERS or texts >= _BATCH_TEXTS
