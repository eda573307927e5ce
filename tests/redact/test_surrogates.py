"""Surrogates give nothing away."""

import csv
import io
import re
from pathlib import Path

import phonenumbers
import pytest

from secfedner import Document, Redactor
from secfedner.data.options import ReadWarnings
from secfedner.redact.key import Key
from secfedner.redact.operators import Operators
from secfedner.redact.originals import letters_of
from secfedner.redact.profile import Profile
from secfedner.redact.spans import Detection, Record, Scan

KEY = b"k" * 32
NAMES = {"locale": "en_GB", "operators": {"PER": "surrogate:name"}}


class Notes:
    """Replaces values, each of which is a whole note of one subject."""

    def __init__(self, kind="name", locale="en_GB"):
        profile = Profile(locale=locale, operators={"X": f"surrogate:{kind}"})
        self._operators = Operators(profile, Key(KEY), ReadWarnings())

    def __call__(self, *values, subject="p1", labelled=()):
        labels = [*["X"] * len(values), *["PER"] * len(labelled)]
        records = [Record([text], "a note", subject) for text in (*values, *labelled)]
        found = [
            [Scan([Detection(0, len(record.texts[0]), label, "known")])]
            for record, label in zip(records, labels, strict=True)
        ]
        with self._operators.knowing(records, found):
            for record, scans in zip(records, found, strict=True):
                self._operators.finish(record, scans)
        return [record.redacted()[0] for record in records[: len(values)]]


@pytest.mark.parametrize(
    ("kind", "locale", "old", "parts"),
    [
        ("name", "en_GB", "Jo SMITH-Jones", "smith jones"),
        ("name", "en_GB", "William Johnson", "william john"),
        ("name", "es_ES", "Mar Martin Garcia", "mar garcia"),
        ("name", "de_DE", "Anna Herr Mueller", "anna herr muller"),
        ("name", "ko_KR", "김민준", "김 민 준"),
        ("name", "zh_CN", "王秀英", "王 秀 英"),
        ("street", "en_GB", "Flat 12, Smith Street", "flat smith street"),
        ("city", "en_US", "North Port Smith", "north port smith"),
        ("company", "en_GB", "Smith & Jones Ltd", "smith jones ltd"),
        ("email", "en_GB", "smith.jones@kelbury.test", "smith jones"),
    ],
)
def test_no_surrogate_holds_a_part_of_its_original(kind, locale, old, parts):
    notes = Notes(kind, locale)
    for number in range(60):
        (new,) = notes(old, subject=f"p{number}")
        assert "[" not in new
        assert not [part for part in parts.split() if letters_of(part) in letters_of(new)]


@pytest.mark.parametrize("kind", ["name", "street", "city", "company", "email"])
def test_a_later_name_rules_a_surrogate_out_and_an_unrelated_one_does_not(kind):
    notes = Notes(kind)
    (alone,) = notes("Olarte")
    word = max(re.findall("[A-Za-z]+", alone.partition("@")[0]), key=len)
    assert notes("Olarte", labelled=["Ixchel Quenvarrow"]) == [alone]
    for name in word.upper(), word[:4], f"{word}son":
        (new,) = notes("Olarte", labelled=[name])
        assert word.lower() not in new.lower() and "[" not in new


def test_people_differ_even_where_the_list_is_short_and_in_any_order():
    notes, names = Notes(locale="en_NG"), [f"Quen{a}{b}" for a in "bcdfg" for b in "aeiouy"]
    new = notes(*names)
    assert len(set(new)) == len(names) and notes(*reversed(names)) == new[::-1]


def test_with_no_safe_surrogate_left_a_span_becomes_its_label():
    new = Notes("id")(*(f"{number}" for number in range(10, 100)))
    assert set(new) - {"[X]"} <= {f"0{digit}" for digit in range(10)} and "[X]" in new


def test_initials_show_no_pattern_and_keep_to_their_name():
    notes, repeats = Notes(), 0
    for number in range(100):
        names = "A. A. Olarte", "OLARTE, A.A.", "A. Norberg", "B. Norberg"
        twice, turned, one, other = notes(*names, subject=f"p{number}")
        assert turned.endswith(f"{twice[0]}.{twice[3]}.") and one != other
        assert "A" not in (twice[0], twice[3], one[0])
        repeats += (twice[0] == twice[3]) + (twice[0] == one[0])
    assert 0 < repeats < 20


def test_a_name_is_one_person_with_an_ending_or_without_its_umlaut():
    name, *others = Notes()("Jäger", "JAEGER", "Jager's")
    assert others == [name.upper(), f"{name}'s"]


def test_a_name_in_markup_gets_the_surrogate_that_it_gets_in_plain_text(tagger):
    notes = "Seen: Ren\u00e9e Olarte.", "<p>Seen: Ren&eacute;e Olarte.</p>"
    known = {"Ren\u00e9e Olarte": "PER"}
    plain, marked = (Redactor(tagger, NAMES, KEY).redact(note, "p1", known) for note in notes)
    assert marked == f"<p>{plain}</p>" and "Olarte" not in plain and "[" not in plain


def test_the_parts_of_a_name_with_no_spaces_agree():
    whole, surname = Notes(locale="zh_CN")("王秀英", "王")
    assert whole.startswith(surname) and len(whole) > len(surname) and not surname.isascii()


@pytest.mark.parametrize("locale", ["en_US", "es_ES", "de_DE", "fr_FR", "en_PH"])
def test_a_telephone_number_is_nobodys(locale):
    for new in Notes("phone", locale)(*(f"555 01{number}" for number in range(10, 40))):
        assert not phonenumbers.is_valid_number(phonenumbers.parse(new, locale[3:]))
        assert not phonenumbers.connects_to_emergency_number(new, locale[3:])


def test_a_safe_surrogate_is_what_earlier_releases_gave():
    assert Notes()("Ms Ana Olarte") == ["Ms Wells Williams"]
    assert Notes("street")("1 Kelbury Way") == ["3 Thompson Greens"]
    assert Notes("email")("ana@kelbury.test") == ["ambershaw@example.net"]
    assert Notes("phone")("01632 960123") == ["(0191) 496 0465"]
    assert Notes("id")("AB-1234") == ["WS-7444"]


def test_every_way_in_avoids_a_later_name_alike(command, model, tagger, monkeypatch):
    first = "The patient lives in Kelbury with Ada Norberg."
    surname = Redactor(tagger, NAMES, KEY).redact(first, "p1").rstrip(".").split()[-1]
    notes = [first, f"The patient lives in Kelbury with Ada {surname}.", first]
    documents = [Document(text=text, subject="p1") for text in notes]
    piped = list(Redactor(tagger, NAMES, KEY).pipe(documents))
    assert surname not in "".join(piped) and piped[0] == piped[2] != piped[1]
    monkeypatch.setattr("secfedner.redact.finder.BATCH_CHARACTERS", 10)
    Path("t.csv").write_text("id,note\n" + "".join(f"p1,{note}\n" for note in notes))
    Path("p.toml").write_text('locale = "en_GB"\noperators = {PER = "surrogate:name"}')
    Path("key").write_bytes(KEY)
    flags = ["--text-field", "note", "--subject", "id", "--key", "key", "--profile", "p.toml"]
    rows = csv.DictReader(io.StringIO(command("redact", model, "t.csv", *flags)[1]))
    assert [row["note"] for row in rows] == piped


def test_a_redactor_keeps_a_surrogate_that_it_gave_while_that_is_safe(tagger):
    redactor = Redactor(tagger, NAMES | {"locale": "en_NG"}, KEY)
    names = [f"Quen{letter}a" for letter in "zxwvtsrpnm"]
    given = [redactor.redact(name, "p1", {name: "PER"}) for name in names]
    assert len(set(given)) == len(names)
    assert [redactor.redact(name, "p1") for name in names] == given
