"""The recognisers that need only the text itself: the model, and the patterns."""

import re
from collections.abc import Iterator, Sequence

import regex

from secfedner.data.view import View, reading_view
from secfedner.errors import InputError
from secfedner.models.tagging import Guess, Guesses, Pipeline
from secfedner.redact.profile import Profile
from secfedner.redact.spans import Detection, Scan
from secfedner.vocab.patterns import LANGUAGES, REGIONS, PatternRecognisers

# Each text, with its place.
PlacedTexts = Sequence[tuple[str, str]]
BATCH_CHARACTERS = 150_000
_BATCH_TEXTS = 2000
# How much of each line beside a doubtful line end is read again.
_REACH = 120
_LINE_END = re.compile(r"[\n\r]")
_PATTERN_SECONDS = 20


class Patterns:
    """The profile's own patterns, and the built-in nets that it has on."""

    def __init__(self, profile: Profile) -> None:
        self._nets, locale = profile.nets, profile.locale
        scope = ((locale[-2:],), (locale,)) if locale else (REGIONS, LANGUAGES)
        self._built_in = PatternRecognisers(*scope)
        self._own = [(regex.compile(each.regex), each.label) for each in profile.patterns]

    def find(self, text: str, place: str) -> list[Detection]:
        found = list(self._own_matches(text, place))
        labelled = ((at, self._nets.label(net)) for net, at in self._built_in.find(text))
        return found + [Detection(*at, label, "pattern") for at, label in labelled if label]

    def _own_matches(self, text: str, place: str) -> Iterator[Detection]:
        for number, (pattern, label) in enumerate(self._own, start=1):
            try:
                for match in pattern.finditer(text, timeout=_PATTERN_SECONDS):
                    if match[0].strip():
                        yield Detection(*match.span(), label, "pattern")
            except TimeoutError:
                raise InputError(
                    f"{place}: the profile's pattern {number} took over {_PATTERN_SECONDS} s. "
                    "Rewrite it without a repeat inside a repeat."
                ) from None


class Finder:
    """Scans texts with the model and the patterns, as a reader would see them."""

    def __init__(self, pipeline: Pipeline, profile: Profile, recall: float | None) -> None:
        self._pipeline, self._patterns, self._recall = pipeline, Patterns(profile), recall

    def find(self, batch: PlacedTexts) -> list[Scan]:
        views = [reading_view(text) for text, _ in batch]
        rejoined = [[_Pair(view.text, *doubt) for doubt in view.doubts] for view in views]
        readings: list[tuple[str, str]] = []
        for (text, place), view, pairs in zip(batch, views, rejoined, strict=True):
            texts = [view.text, text] if self._reads_twice(text, view) else [view.text]
            readings += [(each, place) for each in (*texts, *(pair.text for pair in pairs))]
        guesses = self._pipeline.guesses(readings, self._recall)
        return [
            self._scan(*given, view, pairs, guesses)
            for given, view, pairs in zip(batch, views, rejoined, strict=True)
        ]

    def _reads_twice(self, text: str, view: View) -> bool:
        """A model that was not trained on the view also reads the text as `tag` does."""
        return not self._pipeline.spec.is_varied and view.text != text

    def _scan(
        self, text: str, place: str, view: View, pairs: list["_Pair"], guesses: Iterator[Guesses]
    ) -> Scan:
        own = next(guesses)
        in_view = [*map(_detection, own.spans), *self._patterns.find(view.text, place)]
        spans = list(map(_detection, next(guesses).spans)) if self._reads_twice(text, view) else []
        for pair in pairs:
            across = [_detection(guess) for guess in next(guesses).spans if not guess.is_doubtful]
            in_view += pair.split_across(across + self._patterns.find(pair.text, place))
        spans += [_in_original(span, view) for span in in_view]
        unsure = sum(1 - guess.confidence for guess in own.spans if not guess.is_doubtful)
        return Scan(spans, own.misses + unsure, self._pipeline.cannot_read_case(text))


def _detection(guess: Guess) -> Detection:
    source = "doubt" if guess.is_doubtful else "model"
    return Detection(guess.start, guess.end, guess.label, source, guess.confidence)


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


def _in_original(span: Detection, view: View) -> Detection:
    start, end = view.original(span.start, span.end)
    return Detection(start, end, span.label, span.source, span.confidence)
