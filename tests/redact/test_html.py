"""An HTML file is searched as a browser shows it, and so is HTML inside other text."""

import csv
from pathlib import Path

import lxml.html
import pytest
from striprtf.striprtf import rtf_to_text

from secfedner.models.tagging import Guess
from secfedner.redact.finder import _detections

# The model's labels are kept, so that it cannot hide what the rules miss.
RULES_ALONE = """default = "keep"
operators = {NET = "label", NAME = "label"}
nets = {email = "NET", phone = "NET", date = "NET"}
"""


@pytest.fixture
def release(command, model):
    def call(name, content, *flags, status=0):
        Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
        Path("p.toml").write_text(RULES_ALONE)
        got, _, err = command("redact", model, name, "--profile=p.toml", "--out=clean", *flags)
        assert got == status, err
        return err if status else Path("clean").read_bytes().decode()

    return call


def shown(page):
    return " ".join(lxml.html.fromstring(page).text_content().split())


PAGES = {
    "<p>\n  Born 7\n  August\n  1952, well.\n</p>": "Born [NET], well.",
    "<p>On 21<sup>st</sup> May 2020, well.</p>": "On [NET], well.",
    "<div><span>Bed 14</span><span>27/08/1952</span><i>61 kg</i></div>": "Bed 14[NET]61 kg",
    "<p>To <b>ev</b>a<o:p></o:p>@exam<st1:x>ple</st1:x>.org now.</p>": "To [NET] now.",
    "<p>Type &amp;lt; or &lt;b&gt; on 07/08/1952.</p>": "Type &lt; or <b> on [NET].",
}


@pytest.mark.parametrize("name", ["a.html", "a.txt"])
def test_a_value_is_found_across_wraps_and_inline_elements(release, name):
    page = release(name, "Notes: " + "<p> | </p>".join(PAGES))
    assert shown(page) == "Notes: " + " | ".join(PAGES.values())


@pytest.mark.parametrize(
    ("label", "codec", "text"),
    [
        ("iso-8859-2", "iso8859-2", "Gorączka"),
        ("iso-8859-1", "cp1252", "“Fièvre”"),
        ("iso-2022-jp", "iso2022_jp", "発熱"),
        ("iso-8859-1", "utf-8-sig", "Fièvre"),
    ],
)
def test_a_page_is_read_by_its_mark_or_its_declared_charset(release, label, codec, text):
    page = f'<html><head><meta charset="{label}"></head><body><p>{text}</p></body></html>'
    assert shown(release("a.html", page.encode(codec))) == text


def test_a_line_through_a_dose_and_a_tick_stay(release):
    page = (
        '<p style="text-decoration:line-through;font-family:Ek">5 mg<input type=checkbox checked>'
    )
    clean = lxml.html.fromstring(release("a.html", page))
    assert clean.find(".//p").get("style") == "text-decoration:line-through"
    assert clean.find(".//input").checked


@pytest.mark.parametrize("depth", [2010, 50_000])
def test_deep_nesting_is_refused_with_the_limit(release, depth):
    assert "nested over 2,000 deep" in release("a.html", "<div>" * depth + "x", status=2)


def test_known_names_are_found_in_a_cell_with_markup(release):
    notes = [
        '<p>Saw <a href="/åsa">&Aring;sa</a> today.</p><span>lind</span><span>walks</span>',
        r"{\rtf1{\info{\author Lind}}Saw \'c5sa today.\par L{\b in}d walks}",
        r"Saw \u00c5sa today.\nlind walks",
    ]
    with Path("in.csv").open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([("name", "note"), *(("Åsa Lind", note) for note in notes)])
    clean = release("t.csv", Path("in.csv").read_bytes(), "--text-field=note", "--known=name=NAME")
    page, document, escaped = (row["note"] for row in csv.DictReader(clean.splitlines()))
    assert page == "<p>Saw <a>[NAME]</a> today.</p><span>[NAME]</span><span>walks</span>"
    assert rtf_to_text(document) == "Saw [NAME] today.\n[NAME] walks" and "Lind" not in document
    assert escaped == r"Saw [NAME] today.\n[NAME] walks"


def test_a_file_that_is_read_in_parts_is_not_cut_inside_markup(release, monkeypatch):
    monkeypatch.setattr("secfedner.redact.containers.plain.PART_CHARACTERS", 3000)
    filler = "No rash. " * 500
    text = f"{filler}<br><!-- {filler}Lind --> {{\\rtf1 {filler}07/{{\\b 08}}/1952}} {filler}"
    clean = release("a.txt", text)
    assert clean == f"{filler}<br> {{\\rtf1 {filler}[NET]{{\\b }}}} {filler}"
    monkeypatch.setattr("secfedner.redact.containers.plain.MARKUP_CHARACTERS", 4000)
    Path("clean").unlink()
    assert "over 4,000 characters" in release("b.txt", "A {\\rtf1 " + filler, status=2)


def test_the_hidden_parts_that_a_text_loses_are_counted_in_a_warning(command, model):
    Path("a.txt").write_text('Wound: <img src="a.png" alt="necrotic">')
    _, out, err = command("redact", model, "a.txt")
    assert "<img>" in out and "comments and pictures: 2 " in err


def test_micro_in_a_font_of_symbols_does_not_become_milli(release):
    page = release("a.html", "<p><font face=Symbol>m</font><i style='font:9pt Ada Symbol'>m</i>")
    assert '<font face="Symbol">m</font><i style="font-family:Symbol">m</i>' in page


def test_a_note_that_only_opens_like_a_page_keeps_every_byte(release):
    note = "<p 0.05 in the trial\r\nSats >94%"
    assert release("a.txt", note) == note


def test_a_page_with_broken_attributes_and_no_real_charset_is_read(release):
    page = release("a.html", '<meta charset="hex"><p {a}b title="K&#1;5">On 07/08/1952</p>')
    assert '<p title="K 5">On [NET]</p>' in page


def test_a_name_does_not_swallow_the_next_cell():
    guess = Guess(0, 19, "PER", 1.0, is_doubtful=False)
    first, second = _detections("John Smith\tWarfarin", [guess])
    assert (first.end, first.is_unsure, second.start, second.is_unsure) == (10, False, 11, True)
