"""The page that shows a release before it is made."""

import csv
from pathlib import Path

import lxml.html
import pytest

from secfedner import Redactor, redact_files
from secfedner.redact.spans import Detection
from secfedner.report.passages import marks_in, passages_of

NOTE = "The patient Ada Norberg lives in Kelbury."
PLAIN = "No fever today."
KEY = b"k" * 32
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


@pytest.fixture
def preview(tagger, tmp_path, monkeypatch):
    """Writes the files, and gives the page and the result."""
    monkeypatch.chdir(tmp_path)

    def make(files, out=None, page="page.html", **options):
        for name, text in files.items():
            Path(name).parent.mkdir(exist_ok=True)
            Path(name).write_text(text, "utf-8")
        given = sorted({Path(name).parts[0] for name in files})
        result = redact_files(tagger, given, out, preview=page, key=KEY, **options)
        return lxml.html.parse(page).getroot(), result

    return make


def rows_in(page):
    return [[" ".join(td.text_content().split()) for td in tr] for tr in page.iter("tr")]


def after(page):
    return [each.text_content() for each in page.xpath("//div[@class='after']/p")]


def test_every_released_cell_is_shown_and_no_dropped_one(preview):
    table = f"id,name,phone,ward,note\n4711,Ada Norberg,01632 960123,Teal,{NOTE}\n"
    options = {"subject": "id", "known": {"name": "PER"}, "keep": "ward", "drop": "phone"}
    page, _ = preview({"t.csv": table}, "out.csv", text_field="note", **options)
    (released,) = csv.DictReader(Path("out.csv").read_text().splitlines())
    rows = rows_in(page)
    assert ["id", "4711", released["id"]] in rows
    assert ["name", "Ada Norberg", released["name"]] in rows
    assert ["ward", "Teal", released["ward"]] in rows
    assert after(page) == [released["note"]]
    assert ["phone", "Left out."] in rows and "960123" not in page.text_content()


def test_a_rare_kept_value_and_the_title_are_shown_whatever_the_sample_holds(preview):
    rows = [f"{'Quillan' if number == 57 else 'Teal'},{PLAIN}\n" for number in range(200)]
    table = f"{NOTE}\nward,note\n{''.join(rows)}"
    page, _ = preview({"t.csv": table}, text_field="note", keep="ward")
    assert [each.text_content() for each in page.find_class("kept")[0]] == [
        "Quillan",
        "Teal (199 times)",
    ]
    assert after(page)[0] == "The patient [PER] lives in [LOC].\n"


def test_file_names_and_warnings_are_those_of_the_release(preview):
    files = {"in/Ada Norberg.txt": NOTE, "in/2.txt": PLAIN, "in/3.dcm": "DICM"}
    page, _ = preview(files, skip_unreadable=True)
    _, result = preview(files, "out", "again.html", skip_unreadable=True)
    names = [row[1] for row in rows_in(page.find_class("names")[0])[1:]]
    assert names[0] == "2.txt" and sorted(names) == sorted(p.name for p in Path("out").iterdir())
    assert len(result.warnings) == 2
    assert [each.text_content() for each in page.find_class("caveat")] == result.warnings


def test_a_mail_is_shown_with_its_subject_and_its_sender(preview):
    mail = f"From: Tove Quillan <tq@example.org>\nSubject: {PLAIN}\n\n{NOTE}\n"
    page, _ = preview({"a.eml": mail})
    assert after(page)[0] == PLAIN and len(after(page)) == 2
    assert ["Sender or recipient", "Tove Quillan"] in [row[:2] for row in rows_in(page)]


def test_doubts_are_marked_apart_whether_they_stay_or_go(preview, tagger, monkeypatch):
    recall = 1 - 1e-15
    monkeypatch.setattr("secfedner.report.preview._SUSPECT_RECALL", recall)
    page, _ = preview({"a.txt": PLAIN})
    assert after(page) == [PLAIN]
    assert "fever" in page.xpath("string(//div[@class='after']//mark[@class='suspect'])")
    page, _ = preview({"a.txt": PLAIN}, page="recall.html", recall=recall)
    assert after(page) == [Redactor(tagger, recall=recall).redact(PLAIN)]
    assert set(page.xpath("//div[@class='after']//mark/@class")) == {"unsure"}


def test_a_span_of_low_confidence_stands_out_and_a_value_that_stays_is_not_called_replaced():
    spans = [
        Detection(0, 5, "PER", "model", 0.6),
        Detection(9, 12, "PER", "model"),
        Detection(14, 16, "AGE", "model"),
    ]
    edits = [(0, 5, "[PER]"), (9, 12, "Eve"), (14, 16, "45")]
    marks = marks_in("Foley by Ada, 45", spans, edits, [])
    assert [(mark.before, mark.kind) for mark in marks] == [("Foley", "unsure"), ("Ada", "sure")]


def test_a_long_note_is_shown_where_it_is_doubtful(preview):
    page, _ = preview({"a.txt": f"{PLAIN} " * 700 + NOTE + f" {PLAIN}" * 100})
    (shown,) = after(page)
    assert "The patient [PER] lives in [LOC]." in shown and len(shown) < 1000


def test_a_word_that_stays_in_doubt_is_shown_before_any_number_of_sure_ones():
    text = "word " * 10_000
    spans = [Detection(at, at + 4, "PER", "model") for at in range(0, 40_000, 100)]
    edits = [(span.start, span.end, "[PER]") for span in spans]
    marks = marks_in(text, spans, edits, [Detection(45_000, 45_004, "PER", "doubt", 0.3)])
    passages = passages_of(text, marks, (0, len(text)))
    assert [piece.start for piece in passages[-1].pieces if piece.span] == [45_000]
    for passage in passages:
        first, last = passage.pieces[0], passage.pieces[-1]
        assert "".join(piece.before for piece in passage.pieces) == text[first.start : last.end]


def test_the_users_text_stays_text_wherever_it_is_shown(preview):
    markup = "<img src=x onerror=alert(1)>"
    table = f"{markup}\nnote,{markup}\n{PLAIN} 1 {markup},{markup}\n"
    files = {f"in/{markup}.csv": table, f"in/{markup}.dcm": "DICM"}
    page, _ = preview(files, text_field="note", keep=markup, skip_unreadable=True)
    assert not page.xpath("//img | //*[@onerror]")
    assert [markup, markup, markup] in rows_in(page)
