"""Every locale that Faker and Babel share is accepted, and works."""

import re
import warnings
from typing import get_args

import babel
import phonenumbers
import pytest
from faker.config import AVAILABLE_LOCALES

from secfedner import InputError
from secfedner.data.generated.kinds import known_locale
from secfedner.redact.key import Key
from secfedner.redact.originals import letters_of
from secfedner.redact.profile import Profile, SurrogateKind
from secfedner.redact.spans import Detection, Record, Scan
from secfedner.redact.surrogates import Surrogates
from secfedner.starter.notes import generate_notes

KINDS = get_args(SurrogateKind)
FAKERS_ALONE = {"ar_AA", "en_BD", "en_TH", "es_CA", "ng_NG"}


def test_every_shared_locale_gives_every_kind_of_surrogate():
    texts = ["Q. Zyxwv 王小明 สมชาย محمد", *["Zyxwv 4711"] * (len(KINDS) - 1)]
    scans = [Scan([Detection(0, len(t), k, "model")]) for t, k in zip(texts, KINDS, strict=True)]
    for name in sorted(set(AVAILABLE_LOCALES) - FAKERS_ALONE):
        with warnings.catch_warnings():
            warnings.simplefilter("error")
            profile = Profile(locale=name, operators={k: f"surrogate:{k}" for k in KINDS})
            surrogates = Surrogates(profile, profile.locale, Key(b"k" * 32))
            surrogates.begin(Record(texts, "a note"), scans, "p1")
        new = {kind: surrogates.of(text, kind) for text, kind in zip(texts, KINDS, strict=True)}
        assert all(each and "zyxwv" not in letters_of(each) for each in new.values()), name
        assert re.search(r"@example\.(com|org|net)$", new["email"]), name
        region = profile.locale[-2:]
        assert babel.Locale.parse(profile.locale).territory == region
        assert region in phonenumbers.SUPPORTED_REGIONS
        assert known_locale(profile.locale) == profile.locale


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("zh-Hans-CN", "zh_CN"),
        ("zh-Hant", "zh_TW"),
        ("no_NO", "nb_NO"),
        ("nb", "nb_NO"),
        ("tl_PH", "tl_PH"),
        ("DE", "de_DE"),
        ("sw", "sw_TZ"),
        (" en-uk ", "en_GB"),
        ("es_ES.UTF-8", "es_ES"),
        ("de_AT@euro", "de_AT"),
    ],
)
def test_a_locale_is_read_as_people_type_it(typed, meant):
    assert Profile(locale=typed).locale == meant


@pytest.mark.parametrize("typed", ["", "English", "xx", "en_XX", "es_CA", "zh_Hant_CN", "../en"])
def test_a_locale_that_one_library_lacks_is_refused(typed):
    with pytest.raises(InputError, match="such as en_GB"):
        Profile(locale=typed)


@pytest.mark.parametrize("name", ["zh_CN", "no_NO", "tl_PH", "tw_GH", "sw"])
def test_notes_are_generated_where_the_libraries_differ_on_a_name(name):
    notes = generate_notes(known_locale(name), {"person": "PER"}, 25, 1)
    assert any(note.entities for note in notes)
