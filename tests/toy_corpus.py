"""Clinic notes from a few templates, which a tiny model learns in seconds."""

import itertools
import random
from dataclasses import dataclass

from secfedner.data.document import Sentence, Span, Tokenised, join_sentences

_TRAINING_NOTES, _HELD_OUT_NOTES, _SENTENCES_A_NOTE, _NOTES_A_PATIENT = 400, 50, 6, 2


def _choices(text: str) -> list[str]:
    return [choice.strip() for choice in text.split(",")]


_GIVEN = _choices(
    """Ada, Ahmed, Aiko, Alma, Anders, Anya, Bao, Bela, Bruno, Carmen, Chidi, Clara, Dara, Diego,
    Edith, Elif, Emeka, Eva, Farah, Felix, Freya, Gita, Goran, Hana, Hugo, Ines, Ivan, Jamal, Jonas,
    June, Kaito, Kofi, Lars, Leila, Lucia, Malik, Marta, Mei, Milan, Nadia, Nico, Noor, Olga, Omar,
    Paolo, Priya, Rafael, Rosa, Ruth, Sami, Sofia, Tariq, Tomas, Uma, Vera, Wei, Yara, Yusuf, Zoe"""
)
_ONSETS = _choices("Bar, Cal, Dun, El, Far, Gor, Hal, Is, Jor, Kel, Lan, Mor, Nor, Os, Ros, Vel")
_MIDDLES = ["", *_choices("a, e, i, o, an, en, in, kin, ling, ver")]
_FAMILY_ENDS = _choices("son, sen, ez, ini, ova, berg, man, ski, ton, ley")
_PLACE_ENDS = _choices("bury, mouth, ford, ville, haven, wick, dale, ton, ley")
_INSTITUTIONS = _choices(
    "General Hospital, Clinic, Medical Centre, Pharmacy, Laboratories, Insurance, Health Trust"
)
_MONTHS = _choices(
    """January, February, March, April, May, June, July, August, September, October, November,
    December"""
)
_FILLERS = {
    "DRUG": _choices("Aspirin, Metformin, Warfarin, Ramipril, Insulin, Naproxen, Digoxin, Heparin"),
    "ILL": _choices("chest pain, a dry cough, fever, back pain, Lyme disease, dizziness, a rash"),
    "DOSE": _choices("5 mg, 20 mg, 75 mg, 500 mg, 1000 mg, 2 tablets"),
}
# Capitals are slots, and a bar separates the wordings that sites choose among.
_PHRASES = _choices(
    """PER was admitted|referred|transferred|brought to ORG on DATE .,
    Dr. PER saw|examined|reviewed|assessed the patient at ORG in LOC on DATE .,
    The patient lives|works|stays|studies in|near LOC with PER .,
    PER reports|describes|denies|mentions ILL since DATE .,
    On DATE we started|stopped|raised|changed DRUG to DOSE .,
    ORG sent|faxed|requested|confirmed the results|notes|invoice|scans on DATE .,
    Next|Closest|Main|Emergency contact is PER from|of LOC .,
    Travelled|Moved|Returned|Flew from LOC to LOC before|after DATE .,
    Signed|Dictated|Checked|Approved by PER for|at ORG .,
    Follow-up|Review|Surgery|Discharge is planned|booked|due|set for DATE in LOC .,
    DRUG was given|tried|prescribed|withheld for ILL .,
    Mrs.|Mr.|Ms.|Nurse PER called|wrote|phoned|asked about ILL and DRUG .,
    Born|Registered|Vaccinated|Insured in LOC on DATE .,
    Please copy|inform|notify|contact ORG and PER .,
    No|Mild|Severe|Ongoing ILL today|overnight|recently|now .,
    Employed|Covered|Supplied|Billed by ORG of LOC until|since DATE ."""
)


@dataclass(frozen=True)
class ToyCorpus:
    """Each site's notes, and the held-out ones."""

    sites: list[list[Tokenised]]
    dev: list[Tokenised]
    test: list[Tokenised]
    site_tests = ()


def generate_toy_corpus(sites: int) -> ToyCorpus:
    """No two sites share a family name or a place, and the held-out sets have their own."""
    rng = random.Random(2003)
    stems = ["".join(parts) for parts in itertools.product(_ONSETS, _MIDDLES)]
    names = {
        kind: rng.sample([stem + end for stem in stems for end in ends], len(stems) * len(ends))
        for kind, ends in (("family", _FAMILY_ENDS), ("place", _PLACE_ENDS))
    }
    # A name that can be either kind stays with one owner.
    families = set(names["family"])
    names["place"] = [place for place in names["place"] if place not in families]
    writers = [
        _Writer(rng, names["family"][i :: sites + 2], names["place"][i :: sites + 2], i < sites)
        for i in range(sites + 2)
    ]
    return ToyCorpus(
        [writer.notes(max(_TRAINING_NOTES // sites, 1)) for writer in writers[:sites]],
        writers[-2].notes(_HELD_OUT_NOTES),
        writers[-1].notes(_HELD_OUT_NOTES),
    )


class _Writer:
    """One site's names and, if it `has_habits`, its favourite wordings."""

    def __init__(
        self, rng: random.Random, families: list[str], places: list[str], has_habits: bool
    ) -> None:
        self._rng = rng
        self._families, self._places = families, places
        self._given = self._some(_GIVEN, len(_GIVEN) // 3 if has_habits else len(_GIVEN))
        self._date_styles = self._some(["0", "1", "2", "3"], 2 if has_habits else 4)
        self._phrases = [
            [self._some(word.split("|"), 2 if has_habits else 4) for word in phrase.split()]
            for phrase in self._some(_PHRASES, 12 if has_habits else len(_PHRASES))
        ]

    def notes(self, count: int) -> list[Tokenised]:
        return [
            join_sentences(
                [self._sentence() for _ in range(_SENTENCES_A_NOTE)],
                subject=f"{self._families[0]}-{number // _NOTES_A_PATIENT}",
            )
            for number in range(count)
        ]

    def _some(self, choices: list[str], count: int) -> list[str]:
        return self._rng.sample(choices, min(count, len(choices)))

    def _sentence(self) -> Sentence:
        words: list[str] = []
        spans = []
        for choices in self._rng.choice(self._phrases):
            slot = self._rng.choice(choices)
            entity = self._entity(slot).split()
            if entity:
                spans.append(Span(len(words), len(words) + len(entity), slot))
            words += entity or self._rng.choice(_FILLERS.get(slot, [slot])).split()
        return Sentence(tuple(words), tuple(spans))

    def _entity(self, slot: str) -> str:
        pick = self._rng.choice
        if slot == "PER":
            return f"{pick([*self._given, *[''] * 6])} {pick(self._families)}"
        if slot == "LOC":
            return f"{pick(['', '', '', '', 'North', 'Port', 'Upper'])} {pick(self._places)}"
        if slot == "ORG":
            return f"{pick(self._places + self._families)} {pick(_INSTITUTIONS)}"
        return self._date() if slot == "DATE" else ""

    def _date(self) -> str:
        between = self._rng.randint
        day, month, year = between(1, 28), between(1, 12), between(1950, 2025)
        styles = (
            f"{day} {_MONTHS[month - 1]} {year}",
            f"{_MONTHS[month - 1]} {day} , {year}",
            f"{year}-{month:02}-{day:02}",
            f"{day}/{month}/{year}",
        )
        return styles[int(self._rng.choice(self._date_styles))]
