"""Where stand-ins come from, and how training meets them."""

from collections import Counter
from dataclasses import replace
from random import Random

import numpy as np
import pytest
from runs import DEMO, job_for, small_plan

from secfedner import InputError, Plan
from secfedner.data.common_words import likely_locale
from secfedner.data.document import Sentence, Span
from secfedner.train.job import preview
from secfedner.train.sources import DataPaths
from secfedner.vocab.stand_ins.blanks import LISTS, RANGES, Blank, form_of, has_blank, read_blank
from secfedner.vocab.stand_ins.drawing import StandIns
from secfedner.vocab.stand_ins.pool import Pool
from secfedner.vocab.stand_ins.rules import Rules

ENGLISH = StandIns("en_US")
SURNAME = Blank("surname", "Xx", 7).text()


def test_a_blank_reads_back_and_follows_a_change_of_case():
    blank = Blank("town", "Xx", 123_456)
    assert read_blank(blank.text()) == blank
    assert read_blank(blank.text().upper()) == blank._replace(form="XX")
    assert read_blank(blank.text().lower()) == blank._replace(form="xx")


# Latin with accents, names that Faker builds, another script, and a language that wordfreq lacks.
@pytest.mark.parametrize("locale", ["en_US", "pl_PL", "zh_CN", "ka_GE"])
def test_every_list_gives_words_and_every_range_its_digits(locale):
    draws, random = StandIns(locale), Random(1)
    for source in LISTS:
        words = {draws.word(Blank(source, "Xx").text(), random) for _ in range(50)}
        assert len(words) > 1 and not any(has_blank(word) or " " in word for word in words)
    for source in RANGES:
        for digits in (1, 2, 4, 9):
            number = draws.word(Blank(source, "digits", digits=digits).text(), random)
            assert number.isdecimal() and len(number) == digits


def test_names_are_wide_and_have_the_blanks_form():
    random = Random(1)
    assert len({ENGLISH.word(SURNAME, random) for _ in range(2000)}) > 1500
    for form in ("XX", "xx", "X"):
        blank = Blank("given", form).text()
        assert {form_of(ENGLISH.word(blank, random)) for _ in range(200)} == {form}


def test_a_groups_draws_follow_from_the_secret_and_from_no_other_group():
    first, second = Sentence((SURNAME, "is", SURNAME), ()), Sentence((SURNAME, "left"), ())
    both = ENGLISH.filled([first, second], [1, 1], b"secret")
    assert both[0].words[0] == both[0].words[2] != both[1].words[0]
    assert ENGLISH.filled([second], [1], b"secret") == both[1:]
    assert ENGLISH.filled([second], [1], b"another") != both[1:]
    assert len(set(ENGLISH.filled([second] * 3, [1] * 3, b"secret"))) == 3


def test_taking_one_unit_out_leaves_every_other_units_draws():
    """Differential privacy rests on this. The units have the same words, and two labels."""
    units = [Sentence(("Signed", SURNAME), (Span(1, 2, label),)) for label in "AB" * 20]
    every, fewer = (Counter(ENGLISH.filled(u, [1] * len(u), (1, 0))) for u in (units, units[1:]))
    assert (every - fewer).total() == 1 and not fewer - every


def test_each_step_draws_afresh_and_a_sentences_repeats_agree():
    other = Blank("surname", "Xx", 8).text()
    sentences = [Sentence((SURNAME, "saw", other, "and", SURNAME), ())] * 100
    pool, rng = Pool(sentences, [1.0] * 100, ENGLISH, b"secret"), np.random.default_rng(1)
    places = np.flatnonzero(pool.is_blank)[:3]
    steps = [[pool.words[index] for index in pool.draw(places, rng)] for _ in range(30)]
    assert all(first == last for first, _, last in steps)
    assert len({name for names in steps for name in names}) > 50


def test_common_words_are_exempt_from_the_rare_word_rule_but_names_are_not():
    assert ENGLISH.is_exempt("Fever") and ENGLISH.is_exempt("the")
    assert not any(
        map(ENGLISH.is_exempt, ["Smith", "Sharma", "Mohammed", "alkaptonuria", "1950", "fever2"])
    )


def test_the_locale_is_told_from_the_text_unless_one_unit_would_decide_it():
    spanish = "El paciente ingresa en la unidad por un dolor que no cede con el reposo . "
    assert likely_locale(spanish.split() * 20) == "es_ES" and likely_locale(spanish.split()) is None
    notes = [replace(note, text=f"{note.text}\n{spanish * 30}") for note in DEMO.dev[:30]]
    data = DataPaths(notes)
    assert preview(small_plan(clients=3, locale=None), data, {})[0].locale == "es_ES"
    with pytest.raises(InputError, match="the text must not choose them, so give them with"):
        preview(Plan(clients=3, epsilon=1.0, dp_unit="document"), data, {})


def test_a_site_refuses_another_list_of_common_words():
    config = job_for(small_plan(clients=3), DataPaths(DEMO.dev[:30])).plan.data.stand_ins
    assert Rules(config).is_common("Germany")
    with pytest.raises(InputError, match="not the one that the plan names"):
        Rules(replace(config, common_words_digest="0" * 64))
