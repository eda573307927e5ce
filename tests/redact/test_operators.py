"""What takes a span's place."""

import copy
import datetime
import re

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from secfedner import InputError, Redactor
from secfedner.data.options import ReadWarnings
from secfedner.redact.key import Key
from secfedner.redact.operators import Operators
from secfedner.redact.profile import Profile
from secfedner.redact.spans import Detection, Record, Scan

KINDS = ("name", "street", "city", "country", "company", "job", "email", "url", "phone", "id")


def replaced(operator, *values, subject="p1", key=b"k" * 32, source="model", **settings):
    profile = Profile(**{"locale": "en_GB", "default": operator} | settings)
    record = Record(list(values), "a note", subject)
    spans = [[Detection(0, len(value), "PER", source)] for value in values]
    Operators(profile, Key(key), ReadWarnings()).finish(record, list(map(Scan, spans)))
    return record.redacted()


def test_a_name_keeps_its_number_in_any_case_and_by_a_part_that_is_its_own():
    names = "Ada Norberg", "Bao Norberg", "NORBERG, Ada", "Bao", "Norberg"
    assert replaced("number", *names) == [f"[PER {n}]" for n in (1, 2, 1, 2, 3)]


@pytest.mark.parametrize(
    ("locale", "old", "new"),
    [
        ("en_GB", "03/04/2021", "24/03/2021"),
        ("en_US", "03/04/2021", "02/22/2021"),
        ("en_US", "3/4/21", "2/22/21"),
        ("de_DE", "3.4.2021", "24.3.2021"),
        ("en_GB", "2021-01-05", "2020-12-26"),
        ("en_GB", "Monday 1st March 2021", "Friday 19th February 2021"),
        ("en_US", "MAR 3, 2021", "FEB 21, 2021"),
        ("es_ES", "7 de abril de 2021", "28 de marzo de 2021"),
        ("es_ES", "7 de enero de 2.000", "28 de diciembre de 1.999"),
        ("en_GB", "31/02/2021", "[PER]"),
        ("en_GB", "Ada's birthday in May 2021", "[PER]"),
        ("en_GB", "2021", "[PER]"),
    ],
)
def test_a_shift_keeps_the_spelling_and_never_gives_the_date_back(locale, old, new):
    assert replaced("shift", old, locale=locale, shift_days=[-10, -10]) == [new]


@given(st.lists(st.dates(datetime.date(1990, 1, 1), datetime.date(2060, 1, 1)), min_size=2))
def test_a_subjects_dates_all_move_by_the_same_days(dates):
    new = [datetime.date.fromisoformat(replaced("shift", str(date))[0]) for date in dates]
    (days,) = {(after - before).days for before, after in zip(dates, new, strict=True)}
    assert -1095 <= days <= -366


@pytest.mark.parametrize("operator", ["shift", "surrogate:name"])
def test_another_subject_or_key_gets_other_stand_ins(operator):
    value = "2021-05-09" if operator == "shift" else "Ada Norberg"
    assert len({replaced(operator, value, subject=f"p{n}")[0] for n in range(20)}) > 15
    assert len({replaced(operator, value, key=bytes([n]) * 32)[0] for n in range(20, 40)}) > 15


@pytest.mark.parametrize("kind", KINDS)
def test_a_surrogate_is_the_same_each_time_and_never_its_original(kind):
    for number in range(60):
        (first,) = replaced(f"surrogate:{kind}", "Smith 7", subject=f"p{number}")
        assert "smith 7" not in first.lower() and "[" not in first
    assert replaced(f"surrogate:{kind}", "Smith 7", subject="p59") == [first]


def test_a_surrogate_that_draws_its_original_draws_again():
    assert all(replaced("surrogate:id", "7", subject=f"p{n}") != ["7"] for n in range(100))


def test_a_names_parts_agree_wherever_they_stand():
    whole, upper, titled = replaced("surrogate:name", "Ana Olarte", "OLARTE, ANA", "Ms Olarte")
    first, last = whole.split()
    assert (upper, titled) == (f"{last}, {first}".upper(), f"Ms {last}")


def test_coarser_values():
    ages = "45 years", "89", "93 años", "100 days", "ninety-three", "45 Norberg"
    assert replaced("age", *ages) == ["45 years", "89", "90+ años", "[PER]", "90+", "[PER]"]
    assert replaced("year", "4 May 2021", "4 May 1921", "4 May") == ["2021", "[PER]", "[PER]"]


@pytest.mark.parametrize("operator", ["keep", "shift", "age", "year"])
def test_a_doubtful_span_only_ever_becomes_its_label(operator):
    assert replaced(operator, "45", "2021-05-09", source="doubt") == ["[PER]"] * 2


def test_the_profile_and_the_key_reach_a_redactor(redactor, tmp_path):
    profile = 'locale = "en_GB"\noperators = {LOC = "keep", PER = "surrogate:name"}'
    text = "The patient lives in Kelbury with Ada Norberg."
    (key := tmp_path / "key").write_bytes(b"k" * 32 + b"\r\n")
    redacted = redactor(profile).redact(text, "p1")
    assert re.fullmatch(r"The patient lives in Kelbury with (?!Ada)\S+ (?!Norberg)\S+\.", redacted)
    assert redactor(profile, key).redact(text, "p1") == redacted
    assert len({redactor(profile, None).redact(text, "p1") for _ in range(5)}) > 1


def test_a_bad_key_is_refused_and_never_quoted(tagger):
    with pytest.raises(InputError, match="at least 16 random bytes"):
        Redactor(tagger, key=b"short")
    with pytest.raises(InputError, match="names no file") as error:
        Redactor(tagger, key="the secret itself, by mistake")
    assert "mistake" not in str(error.value)


@pytest.mark.parametrize("kind", [object, "string", "category"])
def test_a_pandas_column_keeps_its_index_and_its_gaps(redactor, kind):
    notes = pd.Series(["No fever today.", None, "No fever today."], [7, 5, 3], kind, "note")
    table = pd.DataFrame({"id": [1, 1, 2], "name": [None, "Ada Fever", None]}, notes.index)
    new = redactor().column(notes, table["id"], {"PATIENT": table["name"]})
    assert new.name == "note" and new.isna().tolist() == [False, True, False]
    assert new.dropna().to_dict() == {7: "No [PATIENT] today.", 3: "No fever today."}
    with pytest.raises(InputError, match="the same rows"):
        redactor().column(notes, table["id"].sort_index())


def test_known_values_that_are_given_the_other_way_round_are_still_removed(redactor):
    assert redactor().redact("No fever.", known={"PATIENT": "Ada Fever"}) == "No [PATIENT]."


@pytest.mark.parametrize("name", ["Anita Das", "THANH LE", "Don Herr", "Y. de Olarte", "anita das"])
def test_no_part_of_a_name_survives_in_its_surrogate(name):
    (new,) = replaced("surrogate:name", name)
    assert not {*name.lower().split()} & {*new.lower().split()} and "[" not in new


def test_a_year_of_two_digits_that_may_show_an_old_age_is_not_told():
    assert replaced("year", "03/02/31", "03/02/21", "03/02/2049") == ["[PER]", "2021", "2049"]


def test_a_known_value_is_never_taken_for_its_label(redactor):
    assert redactor().redact("No fever.", known={"FEVER": "Patient"}) == "No [Patient]."
    with pytest.raises(InputError, match="which side of `known`"):
        redactor().redact("No fever.", known={"FEVER": "Town"})


def test_a_copy_of_a_tagger_tags_the_same(tagger):
    text = "The patient lives in Kelbury with Ada Norberg."
    tagger.redact(text)
    assert copy.deepcopy(tagger).tag(text) == tagger.tag(text) != []
