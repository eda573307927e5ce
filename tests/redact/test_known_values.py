"""A known value goes in all its forms, and erases no ordinary word."""

import pytest
from rules_alone import by_rules

from secfedner import Profile

NO_NETS = Profile(nets=dict.fromkeys(("date", "phone", "number", "id"), False))


@pytest.mark.parametrize(
    ("value", "label", "forms"),
    [
        ("Ines Thornbury", "NAME", "Thornburys ithornbury thornburyi inest ithorn drthornbury"),
        ("Jörg Halvik", "NAME", "jörgs Joergs Halviks jhalvik halvikjorg"),
        ("Anna Kowalska", "NAME", "Anny Kowalskiej Kowalską"),
        ("Иван Петров", "NAME", "Петрову Петровым Ивана"),
        ("ada.norberg@example.org", "EMAIL", "Norberg anorberg"),
        ("1948-11-02", "DOB", "02NOV48 021148 110248 19481102 2/11/48 2-Nov-1948 1948年11月2日"),
        ("2 November 1948", "DOB", "1948-11-02 02111948"),
        ("0031877", "MRN", "31877 000031877"),
        ("31877", "MRN", "0031877"),
        ("+44 7700 900461", "TEL", "07700900461 7700900461"),
        ("4 Fuller Lane Leeds LS6 2QT", "ADDRESS", "leeds LS6"),
    ],
)
def test_a_known_value_goes_in_its_other_forms(value, label, forms):
    for form in forms.split():
        assert by_rules(f"by {form}.", NO_NETS, [(value, label)]) == f"by [{label}].", form


def test_a_known_date_goes_without_its_year_and_takes_no_other_date():
    new = by_rules("2nd of November; 3 November 1948", NO_NETS, [("1948-11-02 00:00:00", "DOB")])
    assert new == "[DOB]; 3 November 1948"


@pytest.mark.parametrize(
    ("value", "label", "text"),
    [
        ("Unknown", "NAME", "Unknown cause, allergies unknown"),
        ("N/A", "TEL", "Na 140, n/a"),
        ("0000000", "MRN", "0 0 0 0000000"),
        ("Desconocido", "NAME", "origen desconocido"),
        ("No fixed abode", "ADDRESS", "No fever, no fixed deformity"),
        (
            "Flat 2, 14 High Street, Bath",
            "ADDRESS",
            "Flat affect. High BP. Had a bath. Street drugs.",
        ),
        ("Acute Stroke Unit", "HOSPITAL", "Acute pain after a stroke, one unit"),
        ("Will Long", "NAME", "She will need care for long, and wills it"),
        ("Norberg, Baby Girl", "NAME", "A baby girl was born"),
        ("Ada Norberg (lives next door)", "NAME", "She lives by the door"),
        ("Sam Hall", "NAME", "We shall see"),
        ("1000", "MRN", "paracetamol 1000 mg"),
    ],
)
def test_fillers_and_common_words_erase_nothing(value, label, text):
    assert by_rules(text, NO_NETS, [(value, label)]) == text


def test_a_name_that_is_a_word_goes_with_a_capital_after_a_title_or_whole():
    new = by_rules("Long, mr long, long will", known=[("Will Long", "NAME")])
    assert new == "[NAME], mr [NAME], [NAME]"


def test_a_street_goes_by_its_words_together():
    new = by_rules("at Mill Lane, near Mill", known=[("12 Mill Lane, Kelbury", "ADDRESS")])
    assert new == "at [ADDRESS], near [ADDRESS]"


@pytest.mark.parametrize(
    "value",
    ["Not Asked", "None given", "Patient Declined", "Unable to obtain", "none@example.org"],
)
def test_a_filler_of_several_words_erases_nothing(value):
    text = "Asked for water, given. Declined tea. Unable to obtain blood; none seen."
    assert by_rules(text, NO_NETS, [(value, "NAME")]) == text


def test_a_name_that_begins_like_a_denial_is_no_filler():
    assert by_rules("Young came", NO_NETS, [("No Young Min", "NAME")]) == "[NAME] came"


def test_a_login_drops_the_apostrophe():
    assert by_rules("aoneill, Oneills", NO_NETS, [("Ann O'Neill", "NAME")]) == "[NAME], [NAME]"


def test_a_known_number_goes_before_letters_that_could_be_a_unit():
    assert by_rules("4455667 cc GP", NO_NETS, [("4455667", "MRN")]) == "[MRN] cc GP"
