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

from secfedner.data.common_words import common_words, folded
from secfedner.data.document import Sentence
from secfedner.vocab.stand_ins.blanks import BLANK, NO_SLOT, Blank, has_blank, in_form, read_blank
from secfedner.vocab.stand_ins.lists import lists_for

# What local training's randomness follows from: a site's secret, or in a simulation public numbers.
Seed = bytes | tuple[int, ...]

_RANGES = {"day": (1, 28), "month": (1, 12), "year": (1930, 2030), "age": (1, 95)}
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
            text = json.dumps([sentence.words for sentence in group]).encode()
            # Many lines of a form are the same once they have blanks, and should not draw alike.
            seen[text] += 1
            random, drawn = random_for(seed, b"%d %b" % (seen[text], text)), dict[int, str]()
            for index, sentence in enumerate(group, first):
                words = (self.word(w, random, drawn) if has_blank(w) else w for w in sentence.words)
                done[index] = replace(sentence, words=tuple(words))
        return done

    def is_exempt(self, word: str) -> bool:
        """Whether the rare-word rule lets it pass: it is on the public list, and is no name."""
        form = folded(word)
        is_listed = word.isalpha() and form in common_words(self.locale)
        return is_listed and form not in lists_for(self.locale).own_names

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
    if blank.source in _RANGES:
        low, high = _RANGES[blank.source]
        if blank.source == "year" and random.random() < _RECENT_SHARE:
            low = _RECENT
        elif blank.source == "age" and blank.digits > 1:
            low = 10
        high = min(high, 10**blank.digits - 1)
        if low <= high and blank.digits <= len(str(high)):
            return str(random.randint(low, high)).zfill(blank.digits)
    return "".join(random.choices(string.digits, k=blank.digits))
