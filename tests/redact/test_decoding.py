"""Markup and escapes inside a text: what is read, and what is written back."""

import re

import lxml.html
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from lxml import etree
from striprtf.striprtf import rtf_to_text

from secfedner.data.rewriting import edited
from secfedner.redact.decoding import decoded, end_of_markup_around

NAME = "Zoë Peñalba"
RICH_EDIT = (
    r"{\rtf1\ansi\ansicpg1252\deff0{\fonttbl{\f0\fnil\fcharset0 Calibri;}}" "\r\n"
    r"{\colortbl ;\red0\green0\blue0;}{\*\generator Riched20 10.0.19041}\viewkind4\uc1\pard\f0 "
)  # fmt: skip
SPELLINGS = [
    "<p>Seen by Zo&euml;&nbsp;Pe&#241;alba today</p>",
    "<div>\n  Seen by <b>Zo</b>ë\n   <i>Pe&#xF1;al</i>ba today\n</div>",
    "Seen by Zo&euml; Pe&ntilde;alba today",
    "&lt;p&gt;Seen by Zo&amp;euml; &lt;b&gt;Pe&amp;ntilde;alba&lt;/b&gt; today&lt;/p&gt;",
    '<paragraph>Seen by <content styleCode="Bold">Zoë</content> Peñalba today</paragraph>',
    "<xml><object>Seen by Zoë Peñalba today</object></xml>",
    "<note><![CDATA[Seen by Zoë Peñalba today]]></note>",
    r"\u003cp\u003eSeen by Zo\u00eb\nPe\u00f1alba today\u003c\/p\u003e",
    RICH_EDIT + r"Seen by Zo\'eb Pe\'f1alba today\par}",
    r"{\rtf1 Seen by Zo\u235\'eb {\b Pe}{\uc2\u241??al" "\r\n" r"ba} today}",
    r"{\rtf1\uc0 Seen by \b Z\b0 o\u235  Pe\u241 alba today}",
    r"{\rtf1\mac Seen by Zo\'91\~Pe\'96al\-ba today}",
    r"{\\rtf1\\ansi Seen by Zo\\'eb Pe\\'f1alba today\\par\r\n}",
    r"{\E\rtf1 Seen by Zo\E\'eb Pe\E\'f1alba today}",
    r"Seen by Zo\'eb Pe\'f1alba today\par",
    r"Seen by Zo\XC3AB\ Pe\XF1\alba today\.br" "\\",
    r"Seen by Zo\xc3\xab Pe\xc3\xb1alba today",
    "Seen by Zo_x00EB_ Peñalba today_x000D_",
    "Seen%20by%20Zo%C3%AB%20Pe%C3%B1alba%20today",
    "Seen by Zo=C3=AB Pe=C3=\r\n=B1al=\r\nba today",
    "Seen by Ｚｏe\u0308\u3000Pen\u0303alba today",
]  # fmt: skip


def released(text, value=None, new="[PER]"):
    """As redaction writes it, once `value` has been found."""
    view = decoded(text)
    ranges = list(view.unreadable)
    if value:
        start, end = view.original(*re.search(re.escape(value), view.text).span())
        assert view.shown(start, end) == value
        ranges = [(a, b) for a, b in ranges if not start <= a < end] + [(start, end)]
    return edited(text, [(a, b, view.written(a, b, new)) for a, b in sorted(ranges)])


@pytest.mark.parametrize("text", SPELLINGS)
def test_a_name_is_read_and_replaced_whole_however_it_is_stored(text):
    assert decoded(text).text.strip() == f"Seen by {NAME} today"
    assert released(text) == text
    assert decoded(released(text, NAME, "Åsa Ek")).text.strip() == "Seen by Åsa Ek today"


@pytest.mark.parametrize(
    "text",
    [
        r"Born 03\02\2021, see C:\notes\tom and \\nas\records",
        "Hb <7 and >5, K <a level of 5>, write to <ada@example.org> or <Ada Norberg>",
        "<Mark> hello\n<Ruby> hi",
        "A&E; U&E normal; BP=80, HR=120, sats 95%20 minutes later, stage <!-- unclosed",
        "Hb 9 <?cause, ferritin >100. Temp <?accurate\nBP 120/80\nsats >94%",
        "pain <time onset=14:00>, K <i dose=5mg>, <dose amount=5 unit=mg/>",
        "Well <!-- allergic to penicillin --> today",
        "10² µg, ½ tablet, Mª, Nº 4, ① first，然后",
    ],
)
def test_what_only_looks_like_markup_is_searched_as_it_stands(text):
    assert decoded(text).is_plain and not decoded(text).unreadable


@pytest.mark.parametrize(
    ("text", "first", "second"),
    [
        ("<span>Bed 12</span><span>03/02/1951</span>", "Bed 1203/02/1951", "Bed 12 03/02/1951"),
        ("<p>Ada\n   Norberg</p>", "Ada Norberg", "Ada\nNorberg"),
        (r"WARD\norberg", r"WARD\norberg", "WARD\norberg"),
        (r"Dry.\nOk\norla", "Dry.\nOk\norla", "Dry.\nOk\\norla"),
        ("x.org/Ada%20Norberg", "x.org/Ada Norberg", "x.org/Ada%20Norberg"),
        (r"{\rtf1 {\deleted Ada}Eva}", "AdaEva", "Ada Eva"),
    ],
)
def test_what_can_be_read_in_two_ways_has_two_readings(text, first, second):
    assert [reading.text.strip() for reading in decoded(text).readings] == [first, second]


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("<b>Nor</b>berg, on the 14<sup>th</sup>", "Norberg, on the 14th"),
        ("<tr><td><p>MRN:</p></td>\n<td><p>48213</p></td></tr><tr><td>B", "MRN:\t48213\n\nB"),
        ("a<br>\nb<div>c</div><div>d</div><p>e</p>", "a\nb\nc\nd\n\ne"),
        ("Name: <b>Ada</b>\nWard: 4<pre>a\nb</pre>", "Name: Ada\nWard: 4\n\na\nb"),
        ("<name><given>Ada</given><family>Ek</family></name>", "Ada\tEk"),
        ('Pulse <input type="text" value="80">', "Pulse\t80"),
        (r"{\rtf1 MRN:\cell 48213\cell\row a\tab b\line c}", "MRN:\t48213\t\n\na\tb\nc"),
        (r"{\rtf1\ansicpg1251 \'c8\'e2\'e0\'ed}", "Иван"),
        (r"{\rtf1{\fonttbl{\f1\fcharset128 MS Mincho;}}\f1\'8eR\'93\'63\plain\'e9}", "山田é"),
        (r"{\rtf1 \u-10174?\u-8265?}", "\U00020bb7"),
        ("０３／０２／１９５１ ٠٣ ﬁt ﾀﾞ", "03/02/1951 03 fit ダ"),
    ],
)
def test_a_text_has_one_reading_where_its_layout_is_clear(text, shown):
    assert [reading.text.strip() for reading in decoded(text).readings] == [shown]


@pytest.mark.parametrize(
    "hidden",
    [
        '<a href="mailto:norberg@x.org" title=Norberg class="norberg">No rash</a>',
        "<p style='font-family:Norberg;color:red' data-id=1951>No <!-- Norberg -->rash</p>",
        '<script>a<b; "Norberg"</script>No rash<img alt="Norberg"><?print Norberg?>',
        '<act><birthTime value="19510302"/>No rash</act><input type=hidden value="Norberg">',
        "&lt;a href=&quot;/norberg&quot;&gt;No rash&lt;/a&gt;",
        r"{\rtf1{\info{\author Norberg}{\creatim\yr1951}}No {\*\bkmkstart Norberg}rash}",
        r'{\rtf1{\field{\*\fldinst{HYPERLINK "mailto:norberg@x.org"}}{\fldrslt No rash}}}',
        r"{\rtf1{\stylesheet{\s1 Norberg letter;}}{\*\revtbl{Norberg;}}\revdttm1951 No rash}",
        r"{\rtf1 No \b{\pict\pngblip 1951abcd}rash{\*\objdata 1951}{\*\x\bin8 }Norberg}}",
        r"{\rtf1 No rash{\*\atnauthor Norberg",
    ],
)
def test_what_a_reader_is_not_shown_is_removed(hidden):
    clean = released(hidden)
    assert "norberg" not in clean.lower() and "1951" not in clean
    assert decoded(clean).text.strip() == "No rash" and not decoded(clean).unreadable


def test_layout_stays_since_a_line_through_a_dose_is_part_of_the_note():
    text = '<p class=MsoNormal style="text-decoration: line-through;font:11.0pt Arial">5 mg</p>'
    assert released(text) == text


FINDING = (
    '<observation classCode="OBS" negationInd="true">{}<code code="2823-3" '
    'codeSystem="2.16.840.1.113883.6.1" displayName="{}"/><effectiveTime{}/>'
    '<value xsi:type="PQ" value="7.2" unit="mmol/L"/><doseQuantity value="2"/></observation>'
)


def test_a_clinical_document_keeps_its_findings_and_loses_its_times_and_ids():
    text = FINDING.format('<id extension="48213"/>', "Ada's potassium", ' value="20210203"')
    assert "7.2 mmol/L" in decoded(text).text
    assert released(text, "Ada") == FINDING.format("<id/>", "[PER]'s potassium", "")


def test_a_number_of_years_in_an_attribute_is_removed_since_it_may_be_a_great_age():
    assert released('<value value="94" unit="a"/>') == '<value unit="a"/>'


def test_a_hospitals_own_code_is_removed_and_its_meaning_stays():
    text = '<code code="4821" codeSystem="1.2.826.7" displayName="Rash"/><user displayName="Ada"/>'
    assert released(text) == '<code displayName="Rash"/><user/>'


def test_a_choice_in_an_rtf_form_is_searched_and_stays():
    text = r"{\rtf1{\field{\*\fldinst FORMDROPDOWN {\*\formfield\ffres0{\*\ffl severe}}}}}"
    assert decoded(text).text.strip() == "severe" and released(text) == text


@pytest.mark.parametrize(
    ("text", "clean"),
    [
        (r"{\rtf1{\fonttbl{\f1 Ada Symbol;}}\f1 m}", r"{\rtf1{\fonttbl{\f1 Symbol;}}\f1 m}"),
        ('<i style="font-family:Ada Symbol">m</i>', '<i style="font-family:Symbol;">m</i>'),
    ],
)
def test_micro_in_a_clone_of_the_font_symbol_does_not_become_milli(text, clean):
    assert released(text) == clean


def test_other_programs_read_the_new_text_as_text():
    new = "O'Å <b> & {\\par}"
    page = released("<p>By <b>Ada <a href='/ada'>Nor</a></b><i>berg</i>.</p>", "Ada Norberg", new)
    assert "ada" not in page and "".join(etree.fromstring(page).itertext()) == f"By {new}."
    field = lxml.html.fromstring(released("<input value='Ada'>", "Ada", new))
    assert field.get("value") == new
    document = released(r"{\rtf1 By {\b\'c5sa Nor}\i\'e9 x.}", "Åsa Noré", new)
    assert rtf_to_text(document) == f"By {new} x."


def test_a_stretch_that_cuts_an_entity_or_a_tag_leaves_it_whole():
    text = "<b>In&eacute;s</b>"
    assert decoded(text).written(1, 8, "X") == "b>X&ea"


PIECES = [
    *("<p>", "</p>", "<b>", "</b>", "<br>", "<a href='x'>", "<!--", "-->", "<td>", "<script>"),
    *("&amp;", "&lt;", "&#233;", "lt;", r"{\rtf1 ", "{", "}", "\\", r"\'e9", r"\'8e", r"\u233"),
    *(r"\par", r"\*", r"\info", r"\bin3", r"\ansicpg932", r"\n", r"\.br", "%20", "=C3", "=\n"),
    *("a", "B", "1", " ", "\n", "\u0301", "ﬁ", "\u2063", "\ud800"),
]


@settings(max_examples=300, deadline=None, derandomize=True)
@given(st.lists(st.sampled_from(PIECES), max_size=14).map("".join))
def test_every_character_that_is_read_has_a_place_in_any_text(text):
    for view in decoded(text).readings:
        places = [view.original(at, at + 1) for at in range(len(view.text))]
        assert places == sorted(places) and all(0 <= a < b <= len(text) for a, b in places)
        assert all(c in view.shown(*place) for c, place in zip(view.text, places, strict=True))
        edges = [edge for each in view.unreadable for edge in each]
        assert edges == sorted(edges)


@pytest.mark.parametrize(
    "markup",
    [
        r"{\rtf1 a {\b b} \} c}",
        r"{\\rtf1 a {\\b b}}",
        "<!-- a b -->",
        "<style>a b</style>",
        '<a title="a b">',
    ],
)
def test_a_text_is_not_cut_inside_markup(markup):
    text = f"Hb <7. {markup} More."
    assert end_of_markup_around(text, 16) == text.index(" More")
    assert end_of_markup_around(text, 5) == 5
