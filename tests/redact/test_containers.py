"""Tables and marked-up files keep their shape, and lose their names."""

import csv
import datetime
import email.policy
import json
import zipfile
from decimal import Decimal
from email.message import EmailMessage
from pathlib import Path

import docx
import lxml.html
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from docx.enum.style import WD_STYLE_TYPE

NOTE = "The patient lives in Kelbury with Ada Norberg."
REDACTED = "The patient lives in [LOC] with [PER]."
ROWS = [
    ["id", "name", "note", "dose"],
    ["p1", "Ada Fever", f'{NOTE}\n\nNo rash, "today".', "1.10"],
    ["p2", "Bao Halson", "No fever today.", "007"],
    ["p1", "", "No fever today.", ""],
]
FLAGS = "--text-field", "note", "--subject", "id", "--known", "name=PATIENT"
WITH_DOSE = *FLAGS, "--keep", "dose"


def write_csv(path, rows=ROWS, encoding="utf-8", **dialect):
    with Path(path).open("w", newline="", encoding=encoding) as file:
        csv.writer(file, **dialect).writerows(rows)


def read_csv(path, encoding="utf-8", **dialect):
    with Path(path).open(newline="", encoding=encoding) as file:
        return list(csv.reader(file, **dialect))


@pytest.fixture
def redact(command, model):
    def call(*arguments, status=0):
        got, _, err = command("redact", model, *arguments)
        assert got == status, err
        assert "Norberg" not in err and "Fever" not in err
        return err

    return call


@pytest.mark.parametrize(
    ("name", "dialect"),
    [
        ("t.csv", {}),
        ("t.tsv", {"delimiter": "\t"}),
        ("t.CSV", {"delimiter": ";", "encoding": "utf-8-sig", "quoting": csv.QUOTE_ALL}),
        ("t.txt", {"delimiter": "\t", "encoding": "utf-16"}),
    ],
)
def test_a_table_keeps_its_rows_and_its_other_columns(redact, name, dialect):
    write_csv(name, **dialect)
    redact(name, *WITH_DOSE, "--out", "clean")
    ids, names, notes, doses = zip(*read_csv("clean", **dialect)[1:], strict=True)
    assert ids[0] == ids[2] != ids[1] and not {"p1", "p2"} & {*ids}
    assert names == ("[PATIENT]", "[PATIENT]", "") and doses == ("1.10", "007", "")
    assert notes[0].startswith("The patient lives in [LOC] with [")
    assert notes[0].endswith('"today".') and "Norberg" not in notes[0]
    assert notes[1:] == ("No fever today.", "No [PATIENT] today.")


def test_an_id_that_was_saved_as_a_decimal_is_the_same_subject(redact):
    rows = [
        ["4711", "Ada Fever", "No rash."],
        ["4711.0", "", "No fever, 4711."],
        ["4711.5", "", ""],
    ]
    write_csv("t.csv", [ROWS[0][:3], *rows])
    redact("t.csv", *FLAGS, "--out", "clean")
    ids, _, notes = zip(*read_csv("clean")[1:], strict=True)
    assert ids[0] == ids[1] != ids[2]
    assert "fever" not in notes[1] and "4711" not in notes[1]


def test_a_title_empty_rows_and_another_case_in_the_header_change_nothing(redact):
    write_csv("t.csv", [[NOTE], [], [" ID", "Note "], [], ["p1", NOTE], ["", ""]])
    redact("t.csv", "--text-field", "note", "--keep", "id", "--out", "clean")
    assert read_csv("clean") == [[REDACTED], [], [" ID", "Note "], [], ["p1", REDACTED], ["", ""]]


def test_a_title_that_known_values_cannot_reach_is_removed(redact):
    write_csv("t.csv", [["Notes of fever"], [], *ROWS])
    assert "Title lines that were removed" in redact("t.csv", *WITH_DOSE, "--out", "clean")
    assert read_csv("clean")[:2] == [[], ROWS[0]]


def test_a_note_that_opens_with_a_name_and_a_comma_is_no_table(redact):
    Path("a.txt").write_text("Norberg,Ada\nNo fever, today.")
    redact("a.txt", "--out", "clean")
    assert "Norberg" not in Path("clean").read_text()


def test_the_profile_drops_keeps_and_pseudonymises_columns_under_the_key(redact):
    write_csv("t.csv")
    Path("p.toml").write_text('columns = {name = "drop", id = "keep", dose = "pseudonymise"}')
    for out, flag in ("first", "--new-key"), ("second", "--key"):
        redact("t.csv", *FLAGS, "--profile", "p.toml", flag, "key", "--out", out)
    header, first, *_ = read_csv("first")
    assert header == ["id", "note", "dose"] and first[0] == "p1" and first[2] not in ("1.10", "")
    assert read_csv("first") == read_csv("second") and Path("key").stat().st_mode & 0o077 == 0


@pytest.mark.parametrize(
    ("content", "flags", "message"),
    [
        (f"id,note\n1,{NOTE}\n", "", "--text-field. Its columns are: id, note."),
        (f"id,note\n1,{NOTE}\n", "--text-field text", "no column 'text'"),
        (f"id,note\n1,{NOTE}\n", "--text-field note --known nom=P", "which --known names"),
        (f"1,{NOTE}\n", "", "does not look like a header"),
        ("Ada,Norberg,is ill and lives alone\n", "", "does not look like a header"),
        ("PatientID,Ward Name,Letter\n", "", "are: PatientID, Ward Name, Letter."),
        ("id,note\n1,Norberg, Ada\n", "--text-field note", "2 fields, and this row has 3"),
        ('id,note\n1,"Norberg\n2,x\n', "--text-field note", "a quote is not closed"),
    ],
)
def test_a_table_that_could_let_text_through_is_refused(redact, content, flags, message):
    Path("t.csv").write_text(content)
    assert message in redact("t.csv", *flags.split(), "--out", "clean", status=2)
    assert not Path("clean").exists()


def test_a_text_that_a_spreadsheet_would_run_stays_text(redact):
    write_csv("t.csv", [["note"], ["=1+1"]])
    redact("t.csv", "--text-field", "note", "--out", "clean")
    assert read_csv("clean")[1][0].startswith("'")


def test_json_lines_keep_their_types_and_lose_names_behind_escapes(redact):
    note = json.dumps(NOTE).replace("Ada ", "\\u0041da\\n")
    rest = '"dose": 1.10, "more": {"a": [1, null]}}'
    Path("t.jsonl").write_text(f'{{"note": {note}, {rest}\n\n{{"note": null}}\n')
    redact("t.jsonl", "--text-field", "note", "--keep", "dose", "more", "--out", "clean")
    assert Path("clean").read_text() == f'{{"note": "{REDACTED}", {rest}\n\n{{"note": null}}\n'


def test_parquet_keeps_its_types_and_drops_free_metadata(redact):
    others = {
        "day": pa.array([datetime.date(2021, 5, 9), None] * 700),
        "dose": pa.array([Decimal("1.10"), None] * 700),
        "time": pa.array([1, 2] * 700, pa.timestamp("ns")),
    }
    notes = pa.array([NOTE, None] * 700).dictionary_encode()
    table = pa.table({"id": range(1400), "note": notes, **others})
    pq.write_table(table.replace_schema_metadata({"by": "Ada Norberg"}), "t.parquet")
    redact("t.parquet", *FLAGS[:4], "--keep", *others, "--out", "clean.parquet")
    new = pq.read_table("clean.parquet")
    assert new.select(list(others)).equals(pa.table(others)) and not new.schema.metadata
    assert new["note"].to_pylist() == [REDACTED, None] * 700 and len(set(new["id"])) == 1400


def test_a_pandas_table_comes_back_with_its_index(redact):
    table = pd.DataFrame({"note": [NOTE], "n": pd.array([None], "Int64")}, pd.Index([9], name="k"))
    table.to_parquet("t.parquet")
    redact("t.parquet", "--text-field", "note", "--keep", "k", "n", "--out", "clean.parquet")
    pd.testing.assert_frame_equal(pd.read_parquet("clean.parquet"), table.assign(note=REDACTED))


def test_evenly_spaced_ids_in_a_pandas_index_are_a_column_like_any_other(redact):
    ids = pd.RangeIndex(4711, 6711, name="id")
    pd.DataFrame({"note": NOTE, "town": pd.Categorical(["Kelbury"] * 2000)}, ids).to_parquet("t")
    flags = "t", "--text-field", "note", "--out", "passed"
    assert "unseen: town id." in redact(*flags, status=2)
    assert "column town holds a value" in redact(*flags, "--keep", "town", "id", status=2)
    redact(*flags, "--keep", "id", "--drop", "town")
    assert list(pd.read_parquet("passed").index) == list(ids)
    redact("t", *FLAGS[:4], "--drop", "town", "--out", "clean")
    assert pd.read_parquet("clean").reset_index()["id"].str.startswith("p").all()
    assert b"4711" not in pq.read_schema("clean").metadata[b"pandas"]


def test_html_loses_what_only_looks_like_a_tag_and_keeps_what_follows_its_end(redact):
    Path("a.html").write_text(
        f"<html><body><p>No <ada@example.org> fever <Norberg></p></body></html><p>{NOTE}</p>"
    )
    redact("a.html", "--out", "clean")
    page = Path("clean").read_text()
    assert REDACTED in page and "ada" not in page and "norberg" not in page.lower()


@pytest.mark.parametrize(
    "header",
    ["Zoë Fever <z@x.org>", "z@x.org (Zoe Fever)", '"A" <a@x.org>; "Zoe Fever" <z@x.org>;'],
)
def test_the_people_of_a_mail_are_sought_however_its_header_is_written(redact, header):
    Path("m.eml").write_text(f"To: {header}\nCc: undisclosed:;\n\nNo fever today.", "utf-8")
    redact("m.eml", "--out", "clean")
    assert "No [NAME] today." in Path("clean").read_text()


def test_html_loses_a_name_in_its_text_its_attributes_and_its_metadata(redact):
    Path("page.html").write_text(
        '<html><head><meta name="author" content="Ada Norberg"><script>"Norberg"</script></head>'
        f'<body><!-- Norberg --><p id="norberg">{NOTE.replace("Norberg", "<b>N&#111;r</b>berg")}'
        '</p><a href="mailto:norberg@example.org">a &lt; b</a><img alt="Norberg"></body></html>'
    )
    assert "that were removed: 5" in redact("page.html", "--out", "clean")
    page = lxml.html.parse("clean")
    assert page.find(".//p").text_content() == REDACTED and page.find(".//a").text == "a < b"
    assert "berg" not in Path("clean").read_text()


def test_mail_loses_names_in_encoded_parts_headers_and_attachments(redact):
    mail = EmailMessage()
    mail["From"], mail["Subject"] = "Zoë Fever <zf@example.org>", "No fever today."
    mail["X-Patient"] = "Norberg"
    mail.set_content(NOTE, cte="base64")
    mail.add_alternative(f"<p>{NOTE}</p>", subtype="html", cte="quoted-printable")
    mail.add_attachment(b"Norberg", "application", "pdf", filename="Norberg.pdf")
    Path("m.eml").write_bytes(mail.as_bytes())
    assert "Attachments that were removed: 1" in redact("m.eml", "--out", "clean")
    new = email.message_from_bytes(Path("clean").read_bytes(), policy=email.policy.default)
    assert new["Subject"] == "No [NAME] today." and "zf@" not in new["From"]
    assert all(REDACTED in new.get_body((kind,)).get_content() for kind in ("plain", "html"))
    assert b"Norberg" not in Path("clean").read_bytes()


def test_a_word_file_opens_with_its_formatting_and_no_name_in_any_part(redact):
    document = docx.Document()
    paragraph = document.add_paragraph(NOTE.removesuffix("berg."))
    paragraph.add_run("berg.").bold = True
    document.add_table(1, 1).cell(0, 0).text = NOTE
    document.sections[0].header.paragraphs[0].text = NOTE
    document.add_comment(paragraph.runs, "Ask Norberg", author="Bao Halson", initials="BH")
    document.core_properties.title = document.core_properties.author = "Ada Norberg"
    paragraph.style = document.styles.add_style("Norberg letterhead", WD_STYLE_TYPE.PARAGRAPH)
    paragraph.style.font.italic = True
    document.save("letter.docx")
    redact("letter.docx", "--out", "clean.docx")
    new = docx.Document("clean.docx")
    texts = new.paragraphs[0], new.tables[0].cell(0, 0), new.sections[0].header.paragraphs[0]
    assert all(each.text.startswith(REDACTED[:27]) for each in texts)
    assert new.paragraphs[0].runs[1].bold and new.paragraphs[0].style.font.italic
    with zipfile.ZipFile("clean.docx") as parts:
        content = b"".join(map(parts.read, parts.namelist()))
    assert not any(name in content for name in (b"berg", b"Halson", b"Kelbury", b'"BH"'))


STRUCTURED = {
    "a.ann": "T1\tPER 0 3\tAda",
    "b.xml": "<name>Ada</name>",
    "c.txt": "BEGIN:VCARD\nFN:Ada",
    "d.xls": "Ada",
    "g.dat": '<!-- export --><patient family="Ada"/>',
    "h.emlx": "Ada",
    "i.bmp": "BM\0\0Ada",
    "e": "GIF89a Ada",
    "f.json": '[\n{"name": "Ada"}\n]',
}


@pytest.mark.parametrize("given", [["notes"], [f"notes/{name}" for name in (*STRUCTURED, "z.txt")]])
def test_other_structured_files_are_left_out_however_they_are_named(redact, given):
    Path("notes").mkdir()
    for name, content in (STRUCTURED | {"z.txt": NOTE}).items():
        Path("notes", name).write_text(content)
    err = redact(*given, "--out", "clean", status=1)
    assert [path.name for path in Path("clean").iterdir()] == ["z.txt"]
    assert all(f"notes/{name}" in err for name in STRUCTURED)
    assert "is left out" in redact("notes/c.txt", status=2)


def test_all_unreadable_files_are_listed_at_once(redact):
    Path("notes").mkdir()
    for name in ("a.docx", "b.parquet", "c.jsonl", "fine.txt"):
        Path("notes", name).write_text(NOTE)
    err = redact("notes", "--out", "clean", status=2)
    assert all(each in err for each in ("3 files cannot be read", "a.docx", "b.parq", "c.jsonl"))


def test_file_names_can_be_pseudonymised_and_a_folder_can_be_a_subject(redact):
    Path("notes/Ada").mkdir(parents=True)
    Path("notes/Ada/a.Norberg").write_text("No fever today.")
    Path("notes/Ada/b.txt").write_text("Signed by Ada Fever.")
    Path("p.toml").write_text('file_names = "pseudonymise"')
    redact("notes", "--profile", "p.toml", "--subject", "folder", "--out", "clean")
    files = {str(path): path.read_text() for path in Path("clean").glob("*/*.txt")}
    assert set(files.values()) == {"No [PER] today.", "Signed by [PER]."}
    assert not any(name in path for path in files for name in ("Ada", "Norberg"))
