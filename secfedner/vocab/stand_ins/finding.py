"""Find the protected words of some documents: in annotated spans, in their repeats, by pattern."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cache

from babel.languages import get_official_languages

from secfedner.data.document import Entity, Tokenised
from secfedner.data.tokenise import Offsets, split_sentences
from secfedner.data.view import View, reading_view
from secfedner.vocab.patterns import REGIONS, PatternRecognisers
from secfedner.vocab.stand_ins.blanks import AS_LATIN, has_blank
from secfedner.vocab.stand_ins.full_names import FullNames
from secfedner.vocab.stand_ins.repeats import Repeats
from secfedner.vocab.stand_ins.rules import Rules
from secfedner.vocab.stand_ins.search import Mention, Piece, Search

# The kind for each pattern. Dates are left to the annotation, since many are doses or scores.
_NETS = {"email": "email", "url": "url", "phone": "phone"}
_NETS |= dict.fromkeys(("ip", "iban", "card", "id", "number"), "id")
# Once the annotated numbers are random, a real one stands out, and the model learns it by heart as
# no identifier. So a long number goes too, with the groups of digits beside it.
_GROUPS_OF_DIGITS, _LONG_NUMBER = re.compile(r"\d++(?:[ -]\d++)*+"), re.compile(r"\d{5,}")


def annotated_mentions(
    documents: Sequence[Tokenised], rules: Rules, unit: str | None
) -> list[list[Mention]]:
    """For each document, its protected spans and their repeats.

    Repeats are sought in all of a subject's documents, and full names in every document. Under
    differential privacy only repeats are, within the `unit`, so that no unit changes another.
    """
    full_names = FullNames([] if rules.is_private else documents, rules)
    scopes = defaultdict[str | int, list[int]](list)
    for index, document in enumerate(documents):
        subject = None if unit in ("document", "sentence") else document.subject
        scopes[subject or index].append(index)
    found: dict[int, list[Mention]] = {}
    for scope in scopes.values():
        own = [documents[index] for index in scope]
        found.update(zip(scope, _mentions_in_scope(own, full_names, rules, unit), strict=True))
    return [found[index] for index in range(len(documents))]


def _mentions_in_scope(
    documents: Sequence[Tokenised], full_names: FullNames, rules: Rules, unit: str | None
) -> list[list[Mention]]:
    """A common span that holds a protected word, as Taylor Group may, is protected as a whole.

    Otherwise what became of its other words would show whether that name is a common one.
    """
    whole = [set[Entity]() for _ in documents]
    while True:
        searches = [Search(document, rules) for document in documents]
        spans = [search.protect_spans(own) for search, own in zip(searches, whole, strict=True)]
        # First, since a repeat may take one word of a full name, and leave the other alone.
        for search in searches:
            full_names.protect_in(search)
        _protect_repeats(searches, spans, rules, unit)
        more = [search.partly_protected() for search in searches]
        if not any(more):
            return [search.mentions for search in searches]
        whole = list(map(set.union, whole, more))


def _protect_repeats(
    searches: Sequence[Search],
    spans: Sequence[list[tuple[Entity, str]]],
    rules: Rules,
    unit: str | None,
) -> None:
    if unit == "sentence":
        for search, own in zip(searches, spans, strict=True):
            for entity, kind in own:
                Repeats([(entity, kind)], rules).protect_in(search, *search.sentence_around(entity))
        return
    repeats = Repeats([span for own in spans for span in own], rules)
    for search in searches:
        repeats.protect_in(search, 0, len(search.text))


def pattern_mentions(document: Tokenised, rules: Rules, unit: str | None) -> list[Mention]:
    """The addresses, telephone numbers and ids that nobody annotated, in a text with blanks."""
    search, text = Search(document, rules), document.text.translate(AS_LATIN)
    view = reading_view(text) if search.is_raw else View(text)
    for first, after in _stretches(view.text, document, search.is_raw, unit):
        for kind, (start, end) in _matches(view.text[first:after], rules.locale):
            search.protect(*view.original(first + start, first + end), kind)
    left = [Mention(kind, list(filter(_is_real, pieces))) for kind, pieces in search.mentions]
    return [mention for mention in left if mention.pieces]


def _matches(text: str, locale: str) -> Iterator[tuple[str, Offsets]]:
    for net, place in _recognisers(locale).find(text):
        if net in _NETS:
            yield _NETS[net], place
    for groups in _GROUPS_OF_DIGITS.finditer(text):
        if not all(map(has_blank, _LONG_NUMBER.findall(groups[0]))):
            yield "id", groups.span()


def _stretches(text: str, document: Tokenised, is_raw: bool, unit: str | None) -> Iterator[Offsets]:
    """What the patterns read at once. A sentence that may be a unit is read by itself."""
    if not is_raw:
        start = 0
        for line in text.split("\n"):
            yield start, start + len(line)
            start += len(line) + 1
    elif unit == "sentence":
        for words in split_sentences(text, document.cut_by or "fine"):
            yield words[0][0], words[-1][1]
    else:
        yield 0, len(text)


def _is_real(piece: Piece) -> bool:
    return not all(map(has_blank, filter(str.isalnum, piece.text)))


@cache
def _recognisers(locale: str) -> PatternRecognisers:
    """A text's language does not tell its country, so each large one that speaks it is tried."""
    language, _, country = locale.partition("_")
    alike = [each for each in REGIONS if language in get_official_languages(each, de_facto=True)]
    return PatternRecognisers(tuple(dict.fromkeys((country, *alike))), (locale,))
