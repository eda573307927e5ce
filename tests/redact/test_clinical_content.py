"""Doses, scores and eponyms stay, or become a label. They never become something plausible."""

import re

import pytest
from rules_alone import by_rules, shifting

from secfedner import Profile, Redactor
from secfedner.redact.measurements import is_measurement

SURROGATES = Profile(locale="en_GB", operators={"PER": "surrogate:name", "ID": "surrogate:id"})


@pytest.mark.parametrize("locale", ["en_GB", "en_US", "fr_FR", "de_DE"])
@pytest.mark.parametrize(
    "text",
    [
        "hydrocortisone 15-10-10 mg, then on 10-5-10mg; Lantus 14/12/16 units",
        "Apgars were 7/9/10. GCS 14/15, pain 7/10, power 4/5, a 2/6 murmur, vision 6/12",
        "BP 141/88 135/82 120/70, sugars 231 198 176 150, platelets 1250000",
        "vitamin D 3000000 IU, heparin 25000 units, urine out 2000 ml, 3/14 nodes",
        "cough for 3/7, since 2/52, review in 6/12, on 1/2 strength feeds",
        "7 out of 10; these 2 may help; dec 20 mg; 3 days ago 2019 ml",
        "no tingling/numbness/weakness/nausea/vomiting/photophobia/rigors/LOC; pT2aN0M0",
        "88 91 612 345 98 97 102 99 87 131 93 12 64 71",
        "temp 99 F, sats 94 on air, weight 96, walked 100 m, pulse in the 90s",
        "Plan: 1000mg. ID 500 mg. Serial 12-lead ECGs. Vitamin B12 1MG. At 0800 1200 1800",
    ],
)
def test_measurements_stay(text, locale):
    assert by_rules(text) == by_rules(text, shifting(locale)) == text


@pytest.mark.parametrize(
    "text", ["Lantus 14/12/16", "still on 10-5-10", "glucose 10/12/14", "adrenaline 1/2000"]
)
def test_what_may_be_either_becomes_its_label(text):
    assert by_rules(text, shifting()) == re.sub(r"\d\S*", "[DATE]", text)


@pytest.mark.parametrize(
    "text",
    [
        "glucose 03/02/21",
        "Hb 3/2/2021",
        "3/2/21 Mg 0.8",
        "BP 14/3/21",
        "12345678 L",
        "alt 612 345 987",
    ],
)
def test_an_identifier_beside_a_clinical_word_is_no_measurement(text):
    assert "[" in by_rules(text)
    assert not is_measurement(text, *re.search(r"\d[\d/ ]*\d", text).span())


def test_a_dose_stays_though_the_model_takes_it_for_a_date(tagger):
    text = "The patient was seen on 10-5-10 mg."
    assert any("10" in entity.text for entity in tagger.tag(text))
    assert "10-5-10 mg" in Redactor(tagger, shifting()).redact(text)


@pytest.mark.parametrize("value", ["7/10", "12", "2000", "12-5"])
def test_a_models_date_is_not_shifted_unless_the_grammar_agrees(value):
    assert (
        by_rules(f"rated {value} now", shifting(), found=[(value, "DATE", 1.0)])
        == "rated [DATE] now"
    )


@pytest.mark.parametrize(
    ("text", "name", "confidence"),
    [
        ("Foley changed", "Foley", 1.0),
        ("started Zorvatil today", "Zorvatil", 1.0),
        ("Quarry Penn drain is dry", "Quarry Penn", 1.0),
        ("met Ada Norberg today", "Ada Norberg", 0.6),
    ],
)
def test_a_name_that_may_be_none_gets_no_surrogate(text, name, confidence):
    new = by_rules(text, SURROGATES, found=[(name, "PER", confidence)])
    assert new == text.replace(name, "[PER]")


@pytest.mark.parametrize(("name", "rest"), [("Foley", "changed"), ("Small", "effusion")])
def test_a_patients_name_gets_a_surrogate_only_where_it_is_a_name(name, rest):
    new = by_rules(f"Mr {name} is well. {name} {rest}.", SURROGATES, known=[(f"Ivo {name}", "PER")])
    assert re.fullmatch(rf"Mr (?!{name})[\w'-]+ is well\. \[PER\] {rest}\.", new)


def test_a_lone_word_gets_the_surrogate_of_the_full_name_that_backs_it():
    found = [("Tova Quill", "PER", 0.99), ("Tova", "PER", 0.7)]
    new = by_rules("Tova came. We met Tova Quill.", SURROGATES, found=found)
    assert re.fullmatch(r"(?!Tova)(\w+) came\. We met \1 [\w'-]+\.", new)


@pytest.mark.parametrize("locale", ["en_GB", "en_US"])
@pytest.mark.parametrize(
    "text",
    [
        "HADS 11/21, PHQ9 12/27, 2/17 lymph nodes, 4/13 positive, titre 1/2048",
        "fluids from 2000 to 1500; total in 1850 out 1920; NT-proBNP in 2000s",
        "feeds at 06-10-14-18-22; vitamin D OR 50000 weekly; plan 10500 daily",
        "it went from 8/10 to 3/10; shorter by 1/2 inch; rates it 7/10: sharp",
        "shocked at 120 J. then 100j; F90 ADHD; bone age 96 mo; HCV 1234567 IU/ml",
    ],
)
def test_scores_volumes_and_schedules_stay(text, locale):
    assert by_rules(text, shifting(locale)) == text


@pytest.mark.parametrize(
    ("text", "right"),
    [
        ("Insulin 12-10-08 IE, Actrapid 10-08-06", "Insulin [DATE] IE, Actrapid [DATE]"),
        ("doses at 06.12.18", "doses at [DATE]"),
        ("on days 1-8-15, so days 1, 8, 15", "on days [DATE], so days 1, 8, 15"),
        ("KW 12/2021, risk 1/1950", "KW [DATE], risk [DATE]"),
        ("3 March 2130 settled", "[DATE] settled"),
        ("In 2010 well. Intake 2010.", "In 2009 well. Intake [DATE]."),
        ("Analítica con GOT 110 y GPT 95 y LDH", "Analítica con GOT 110 y GPT 95 y LDH"),
        ("positivo para S-100 y vimentina", "positivo para S-100 y vimentina"),
        ("A 92 y old man from la Paz", "A 90+ y old man from la Paz"),
        ("A 92 y admitted with a fall", "A [AGE] y admitted with a fall"),
        ("aged ninety two, sats ninety two", "aged 90+, sats ninety two"),
        ("100 years ago", "[AGE] years ago"),
    ],
)
def test_what_may_be_a_value_gets_no_other_value(text, right):
    assert by_rules(text, shifting()) == right


def test_a_short_name_that_is_a_symbol_or_a_unit_gets_no_surrogate():
    known = [("Na Ng", "PER")]
    assert by_rules("Na 135, PSA 4 ng/ml", SURROGATES, known) == "[PER] 135, PSA 4 ng/ml"


def test_a_number_that_only_the_model_takes_for_a_year_is_not_shifted():
    found = [("2010", "DATE", 0.99)]
    assert by_rules("Diuresis de 2010", shifting("es_ES"), found=found) == "Diuresis de [DATE]"


@pytest.mark.parametrize(
    ("text", "right"),
    [
        ("Eva 612 345 678", "Eva [PHONE]"),
        ("HR: 912 34 56 78", "HR: [PHONE]"),
        ("+34 612 345 678 E", "[PHONE] E"),
        ("12345678 U/S done", "[NUMBER] U/S done"),
        ("14 March 2021 platelets 140", "[DATE] platelets 140"),
        ("March 2021 cc: GP", "[DATE] cc: GP"),
    ],
)
def test_a_word_that_only_looks_like_a_measurement_keeps_no_identifier(text, right):
    assert by_rules(text, Profile(locale="es_ES")) == right


def test_a_known_name_that_is_a_score_too_gets_no_surrogate():
    assert by_rules("EVA 7/10", SURROGATES, [("Eva Lind", "PER")]) == "[PER] 7/10"


def test_a_days_doses_with_a_zero_are_a_measurement_without_any_unit():
    assert is_measurement("Actrapid 14-0-10.", 14, 16) and not is_measurement(
        "seen 14-10-10.", 11, 13
    )
