"""The grammar of dates: an expression is shifted whole or becomes its label, and a dose stays."""

import datetime
import itertools
import random
import re
from contextlib import suppress
from functools import partial

import pytest
from babel import Locale
from babel.dates import format_date, format_interval
from faker.config import AVAILABLE_LOCALES
from rules_alone import by_rules, shifting

from secfedner import InputError, Profile
from secfedner.data.generated.kinds import known_locale
from secfedner.redact.dates import tokens
from secfedner.redact.dates.calendar import Calendar, DatesOnDemand, calendar_for
from secfedner.redact.dates.shifting import is_whole_years, shift_for
from secfedner.redact.decoding import decoded
from secfedner.redact.key import Key

DAYS = -400
# As databases, statistics packages and web servers write them, in English.
PATTERNS = (
    *("ddMMMyyyy", "ddMMMyy", "dd-MMM-yy", "dd-MMM-yyyy", "dd/MMM/yyyy", "yyyy-MMM-dd", "d MMMM y"),
    *(
        "MMMM d,y",
        "MMM d, y",
        "yyyy-MM-dd",
        "yyyy/MM/dd",
        "yyyy.MM.dd",
        "EEE, dd MMM y",
        "y年M月d日",
    ),
)


def accepted_locales():
    for name in AVAILABLE_LOCALES:
        with suppress(ValueError):
            yield known_locale(name)


def meaning(text, locale):
    """Whatever the case, the padding, and the length of a month's name."""
    text, tables = decoded(text).text.lower().replace("\u200f", ""), Locale.parse(locale).months
    names = {
        name.lower().rstrip("."): number
        for context, width in itertools.product(("format", "stand-alone"), ("wide", "abbreviated"))
        for number, name in tables[context][width].items()
        if not re.search(r"\d", name)
    }
    names |= {"sep": 9} if locale.startswith("en") else {}
    longest_first = "|".join(map(re.escape, sorted(names, key=len, reverse=True)))
    text = re.sub(longest_first or "$^", lambda name: f" {names[name[0]]} ", text)
    return [word.lstrip("0") for word in re.findall(r"\d+|[^\W\d]+", text)]


def outcome(locale, spell, day):
    """The date that `spell` writes is shifted, or labelled, or else the result is wrong."""
    new = by_rules(f"Date: {decoded(spell(day)).text} ;", shifting(locale, DAYS))[6:-2]
    if meaning(new, locale) == meaning(spell(day + datetime.timedelta(DAYS)), locale):
        return "shifted"
    return "labelled" if re.fullmatch(r"\[DATE\]\W*[^\W\d]?\W*", new) else new


def test_a_date_in_any_spelling_and_locale_is_shifted_whole_or_labelled():
    draw, outcomes = random.Random(1), []
    for locale in sorted(set(accepted_locales())):
        day = datetime.date(1945, 1, 1) + datetime.timedelta(draw.randrange(28_000))
        for style in "short", "medium", "long", "full":
            spell = partial(format_date, format=style, locale=locale)
            outcomes.append((locale, outcome(locale, spell, day)))
        spell = partial(format_date, format=draw.choice(PATTERNS), locale="en")
        outcomes.append((spell, outcome("en_GB", spell, day)))
    assert [each for each in outcomes if each[1] not in ("shifted", "labelled")] == []
    assert sum(each[1] == "shifted" for each in outcomes) > 0.95 * len(outcomes)


def interval(day, days, skeleton, locale):
    return format_interval(day, day + datetime.timedelta(days), skeleton, locale=locale)


@pytest.mark.parametrize("locale", ["en_GB", "en_US", "es_ES", "de_DE", "fr_FR", "ja_JP", "pl_PL"])
def test_a_range_keeps_its_length_or_is_labelled(locale):
    draw, outcomes = random.Random(2), []
    for skeleton in ["yMMMd", "yMd", "yMMMEd"] * 8:
        # Babel spells a range otherwise if it crosses the end of a month or a year.
        day = datetime.date(
            draw.randrange(1990, 2020), draw.randrange(3, 10), draw.randrange(8, 19)
        )
        spell = partial(interval, days=draw.choice([1, 4, 9, 40]), skeleton=skeleton, locale=locale)
        outcomes.append(outcome(locale, spell, day))
    assert set(outcomes) <= {"shifted", "labelled"} and outcomes.count("shifted") > 12


@pytest.mark.parametrize(
    ("locale", "old", "new"),
    [
        ("en_GB", "in 14-17 March 2021 she", "in 8-11 February 2020 she"),
        ("en_GB", "from 3 March to 5 April 2021", "from 28 January to 1 March 2020"),
        ("en_GB", "on 2, 9 and 16 May 2021", "on [DATE]"),
        ("en_GB", "on 12, 19 and 26 May 2021", "on 7, 14 and 21 April 2020"),
        ("en_US", "March 14-17, 2021", "February 8-11, 2020"),
        ("en_US", "on 3/14 and 3/20/2021", "on 2/8 and 2/14/2020"),
        ("en_GB", "28 Dec - 3 Jan 2021", "[DATE]"),
        ("de_DE", "vom 13.-15.07.2021", "vom 8.-10.06.2020"),
        ("es_ES", "el 1º de junio de 2021", "el 27 de abril de 2020"),
        ("fr_FR", "le 1er août 2021", "le 27 juin 2020"),
        ("ja_JP", "2021年3月14日(日)に", "2020年2月8日(土)に"),
        ("ja_JP", "令和3年3月14日", "令和[DATE]"),
        ("zh_CN", "生于二〇二一年三月十四日", "生于[DATE]"),
        ("en_GB", "TAC 14MAY2021:10:15:00", "TAC 09APR2020:10:15:00"),
        ("en_GB", "on 20210514", "on 20200409"),
        ("en_GB", "the third of March 2021", "the [DATE]"),
        (
            "en_GB",
            "on 3 March, and in May, and on the 14th.",
            "on 28 January, and in April, and on the [DATE].",
        ),
        ("en_GB", "on 03/14/2021 and 03/04/2021", "on [DATE] and [DATE]"),
        ("en_GB", "On 3 March 20 patients came", "On [DATE] patients came"),
        ("en_GB", "Hb 12, 14 March 2021", "Hb [DATE]"),
        ("en_GB", "she sat 3 March 2021", "she sat 28 January 2020"),
    ],
)
def test_an_expression_moves_whole_or_not_at_all(locale, old, new):
    assert by_rules(old, shifting(locale)) == new


def test_a_models_part_of_a_date_takes_all_of_it_along_even_with_the_net_off():
    profile = Profile(
        locale="en_GB", default="shift", shift_days=[-400, -400], nets={"date": False}
    )
    assert by_rules("CT 14MAY2021", profile, found=[("2021", "DATE", 1.0)]) == "CT 09APR2020"


@pytest.mark.parametrize("birth", ["03/02/1925", "3 Feb 1930", "03/02/31", "03/02/21"])
def test_a_shifted_birth_date_tells_no_age_over_89(birth):
    assert by_rules(f"DOB: {birth}.", shifting()) == "DOB: [DATE]."


def test_no_shift_is_whole_years_and_each_other_is_the_one_that_the_key_always_gave():
    key, redrawn = Key(b"k" * 32), 0
    for subject in map(str, range(2000)):
        days, first = (
            shift_for(subject, key, -1095, -366),
            -1095 + key.number("shift", subject) % 730,
        )
        assert days not in (-366, -730, -731, -1095)
        assert days == first or first in (-366, -730, -731, -1095)
        redrawn += days != first
    assert redrawn


def test_whole_years_are_those_that_leave_some_date_its_day():
    starts = [datetime.date(year, 6, 1) for year in range(1990, 2030)]
    spans = {(day - day.replace(year=day.year - n)).days for day in starts for n in range(1, 4)}
    assert {days for days in range(1, 1200) if is_whole_years(days)} == spans
    with pytest.raises(InputError, match="only whole years"):
        Profile(shift_days=[-366, -365])


@pytest.mark.parametrize(
    ("locale", "text", "right"),
    [
        ("en_GB", "Tues 4 March 2025, seen 14 Mar21", "Mon 29 January 2024, seen 8 Feb20"),
        ("en_GB", "12,13,14 March 2021", "[DATE]"),
        ("en_GB", "on the 9th of the same month", "on the [DATE] of the same month"),
        ("en_GB", "from 15th to 17th, then the 20th.", "from [DATE] to [DATE], then the [DATE]."),
        ("en_GB", "15.3 and 16/3; Seen 12/3", "[DATE]; Seen [DATE]"),
        ("en_GB", "14 Febuary 2021, 14/03/021, Boxing Day", "[DATE], [DATE], [DATE]"),
        ("en_GB", "DoB 140351, d.o.b. 14 03 34", "DoB [DATE], d.o.b. [DATE]"),
        ("en_GB", "Ada (1930-2021), Ivo *1931", "Ada ([DATE]-2021), Ivo *[DATE]"),
        ("en_GB", "On 12/10/15 MG diagnosed", "On [DATE] MG diagnosed"),
        ("en_US", "Admit 3/4, d/c 3/10, since 3/12", "Admit [DATE], d/c [DATE], since [DATE]"),
        ("es_ES", "alta el día 9.", "alta el día [DATE]."),
        ("de_DE", "dann 14.3. Entlassung", "dann [DATE]. Entlassung"),
        ("ja_JP", "22日に再診、1日に3回、同月25日", "[DATE]に再診、1日に3回、同月[DATE]"),
        ("ja_JP", "H30年4月、昭和6年生まれ", "H[DATE]、[DATE]生まれ"),
        ("ja_JP", "3ヶ月、2021年3月14日、14日間", "3ヶ月、2020年2月8日、14日間"),
    ],
)
def test_no_true_part_of_a_date_stays(locale, text, right):
    assert by_rules(text, shifting(locale)) == right


@pytest.mark.parametrize("last", ["14/03/2021", "03/14/2021", "03 - 14 - 21", "3/14"])
def test_dates_on_demand_are_those_of_the_whole_text(last):
    parts = ["Seen on 03/04/2021", "from 3-5 March", "Hb 12.5 in 2019", f"again on {last}"]
    text, calendar = (". " + "It is all well. " * 10).join(parts), calendar_for("en_GB")
    whole = calendar.find(text, takes_parts=True)
    assert whole[0].is_sure == (last in ("14/03/2021", "3/14"))
    for start in range(0, len(text), 7):
        expected = [each for each in whole if each.start < start + 9 and each.end > start]
        assert DatesOnDemand(calendar, text).overlapping(start, start + 9) == expected


def test_the_quick_sign_of_a_day_in_words_passes_each_of_them(monkeypatch):
    days = (
        "First second third fourth TWENTIETH twenty-first twenty second thirtyfirst primero de "
        "dos de dieciséis de treinta y uno de premier erste zweiten dreizehnter einundzwanzigsten"
    )
    monkeypatch.setattr(tokens, "_MAY_BE_A_DAY", "")
    plain = Calendar("es_ES")._tokeniser.tokens(days, 0, len(days))
    monkeypatch.undo()
    assert Calendar("es_ES")._tokeniser.tokens(days, 0, len(days)) == plain
    assert [token.kind for token in plain].count("w") == 17
