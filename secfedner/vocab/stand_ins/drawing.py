"""Draw stand-ins for blanks. A draw knows only its blank, and so cannot avoid the real word."""

import hmac
import json
import string
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import accumulate, pairwise
from random import Random

import regex

from secfedner.data.common_words import common_words, folded
from secfedner.data.document import Sentence
from secfedner.vocab.stand_ins.blanks import BLANK, NO_SLOT, Blank, has_blank, in_form, read_blank
from secfedner.vocab.stand_ins.lists import lists_for

# What local training's randomness follows from: a site's secret, or in a simulation public numbers.
Seed = bytes | tuple[int, ...]

_LETTERS = regex.compile(r"[\p{L}\p{M}]+")
_HIGHEST = {"day": 28, "month": 12, "age": 95}
_FIRST_YEAR, _LAST_YEAR = 1930, 2030
# Most years in a note are recent ones.
_RECENT, _RECENT_SHARE = 1995, 0.8


@dataclass(frozen=True)
class StandIns:
    """Fills blanks from one locale's lists."""

    locale: str

    def word(self, word: str, random: Random, drawn: dict[int, str] | None = None) -> str:
        """The word with its blanks filled. `drawn` keeps each slot's stand-in for its repeats."""
        slots = {} if drawn is None else drawn
        parts = _parts(word)
        return "".join(p if isinstance(p, str) else self._fill(p, random, slots) for p in parts)

    def filled(
        self, sentences: Sequence[Sentence], sizes: Sequence[int], seed: Seed
    ) -> list[Sentence]:
        """In groups of these sizes, such as units of privacy. No group changes another's draws."""
        done, seen = list(sentences), Counter[bytes]()
        for first, after in pairwise(accumulate(sizes, initial=0)):
            group = sentences[first:after]
            if not any(has_blank(word) for sentence in group for word in sentence.words):
                continue
            # Many lines of a form are the same once they have blanks, and should not draw alike.
            # Only groups that are the same in all that is trained on may share a count: taking
            # one of them out then leaves the same draws but one, as differential privacy needs.
            text = json.dumps([(each.words, each.spans, each.follows) for each in group]).encode()
            seen[text] += 1
            random, drawn = random_for(seed, b"%d %b" % (seen[text], text)), dict[int, str]()
            for index, sentence in enumerate(group, first):
                words = list(sentence.words)
                places = tuple(place for place, word in enumerate(words) if has_blank(word))
                for place in places:
                    words[place] = self.word(words[place], random, drawn)
                done[index] = replace(sentence, words=tuple(words), drawn=places)
        return done

    def is_exempt(self, word: str) -> bool:
        """Whether the rare-word rule lets it pass: it is on the public list, and is no name."""
        form = folded(word)
        is_listed = form in common_words(self.locale) and _LETTERS.fullmatch(word) is not None
        return is_listed and form not in lists_for(self.locale).people

    def _fill(self, blank: Blank, random: Random, drawn: dict[int, str]) -> str:
        if blank.form == "digits":
            return _number(blank, random)
        if blank.slot == NO_SLOT or blank.slot not in drawn:
            is_acronym = (blank.source, blank.form) == ("organisation", "XX")
            source = "acronym" if is_acronym else blank.source
            drawn[blank.slot] = getattr(lists_for(self.locale), source)(random)
        return in_form(drawn[blank.slot], blank.form)


def random_for(seed: Seed, purpose: bytes) -> Random:
    key = seed if isinstance(seed, bytes) else repr(seed).encode()
    return Random(hmac.digest(key, b"stand-ins " + purpose, "sha256"))


@lru_cache(2**14)
def _parts(word: str) -> list[str | Blank]:
    parts, done = list[str | Blank](), 0
    for match in BLANK.finditer(word):
        parts += [word[done : match.start()], read_blank(match[0])]
        done = match.end()
    return [part for part in (*parts, word[done:]) if part]


def _number(blank: Blank, random: Random) -> str:
    """One with more digits than its range has is drawn digit by digit."""
    digits = blank.digits
    if blank.source == "year" and digits in (2, 4):
        first = _RECENT if random.random() < _RECENT_SHARE else _FIRST_YEAR
        return str(random.randint(first, _LAST_YEAR))[-digits:]
    if blank.source in _HIGHEST and digits <= 2:
        lowest = 10 if (blank.source, digits) == ("age", 2) else 1
        highest = min(_HIGHEST[blank.source], 10**digits - 1)
        return str(random.randint(lowest, highest)).zfill(digits)
    return "".join(random.choices(string.digits, k=digits))
