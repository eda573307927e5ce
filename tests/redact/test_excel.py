"""A workbook follows the rules for tables, and nothing but its visible values survives."""

import datetime as dt
import io
import re
import zipfile
from pathlib import Path

import pytest
from openpyxl import Workbook
from openpyxl.cell.rich_text import CellRichText, TextBlock
from openpyxl.cell.text import InlineFont
from openpyxl.comments import Comment
from openpyxl.styles import Font
from openpyxl.workbook.defined_name import DefinedName
from python_calamine import CalamineWorkbook

from secfedner import InputError, redact_files
from secfedner.redact.containers import excel

pytestmark = [pytest.mark.usefixtures("flags_in_messages"), pytest.mark.filterwarnings("ignore")]
KEY = b"k" * 32
HEADER = ["mrn", "name", "note"]
ROW = [4711, "Ada Norberg", "Norberg has no fever."]
FLAGS = {"text_field": "note", "subject": "mrn", "known": {"name": "PER"}}


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def workbook(*sheets):
    book = Workbook()
    book.remove(book.active)
    for rows in sheets:
        sheet = book.create_sheet()
        for row in rows:
            sheet.append(row)
    return book


def saved(book, *changes):
    """Each change is a pattern in the XML, and what takes its place."""
    book.save(content := io.BytesIO())
    with zipfile.ZipFile(content) as old, zipfile.ZipFile("in.xlsx", "w", 8) as new:
        for name in old.namelist():
            part = old.read(name)
            for pattern, replacement in changes:
                part = re.sub(pattern, replacement, part)
            new.writestr(name, part)


def released(book, *changes, **flags):
    saved(book, *changes)
    Path("out.xlsx").unlink(missing_ok=True)
    result = redact_files("rules", "in.xlsx", "out.xlsx", key=KEY, **flags)
    read = CalamineWorkbook.from_path("out.xlsx")
    sheets = {name: read.get_sheet_by_name(name).to_python() for name in read.sheet_names}
    return sheets, "\n".join(result.warnings)


def all_bytes():
    with zipfile.ZipFile("out.xlsx") as parts:
        return b"".join(map(parts.read, parts.namelist()))


def test_a_workbook_gives_what_the_same_table_gives_as_csv():
    book = workbook([["Extract for Ada Norberg"], [], HEADER, ROW, [], [12, None, "Well."]])
    book.active["A6"].number_format = "000000"
    wrong_size = rb'<dimension ref="[^"]*"', b'<dimension ref="A1:A1"'
    sheets, warnings = released(book, wrong_size, **FLAGS)
    Path("t.csv").write_text("mrn,name,note\n4711,Ada Norberg,Norberg has no fever.\n000012,,Well.")
    redact_files("rules", "t.csv", "out.csv", key=KEY, **FLAGS)
    assert sheets == {
        "Sheet 1": [row.split(",") for row in Path("out.csv").read_text().splitlines()]
    }
    assert sheets["Sheet 1"][1][1:] == ["[PER]", "[PER] has no fever."]
    assert "Title rows that were removed" in warnings


def test_nothing_hidden_survives_and_each_kind_is_counted():
    rows = [[*HEADER, "Halson"], [*ROW, "Halson"], [12, "Bo", "Halson is filtered."]]
    book = workbook(rows, *[[HEADER, [1, "", "Halson"]]] * 2, [["Made by Halson"]])
    sheet = book.active
    sheet.title = book.properties.creator = book.properties.title = "Halson"
    sheet.oddHeader.center.text = sheet["C2"].hyperlink = "Halson"
    sheet["C2"].comment = Comment("Halson", "Halson")
    sheet.row_dimensions[3].hidden = sheet.column_dimensions["D"].hidden = True
    book.defined_names["Halson"] = DefinedName("Halson", attr_text='"Halson"')
    book.worksheets[1].sheet_state, book.worksheets[2].sheet_state = "hidden", "veryHidden"
    sheets, warnings = released(book, **FLAGS)
    assert [len(rows) for rows in sheets.values()] == [2] and sheets["Sheet 1"][0] == HEADER
    assert b"Halson" not in all_bytes() and b"Norberg" not in all_bytes()
    for counted in (
        "Hidden sheets .*: 2",
        "Hidden or filtered rows .*: 1",
        "Hidden columns .*: 1",
        "Sheets that were left out.*: 1 .in in.xlsx, sheet 4",
        "Links, defined names.*: 3",
        "such as comments.*: 4",
    ):
        assert re.search(counted, warnings)
    assert "Halson" not in warnings


def test_a_hidden_column_still_serves_a_flag_that_names_it():
    book = workbook([HEADER, ROW])
    book.active.column_dimensions.group("A", "B", hidden=True)
    assert released(book, **FLAGS, drop=["mrn", "name"])[0]["Sheet 1"][1] == ["[PER] has no fever."]


def test_a_sheet_of_patients_gives_known_values_to_the_sheet_of_notes():
    notes = [["Note", "MRN"], ["Norberg, born 2 March 1950.", "4711"]]
    patients = [["mrn", "name", "dob"], [4711.0, "Ada Norberg", dt.date(1950, 3, 2)]]
    flags = FLAGS | {"known": {"name": "PER", "dob": "DATE"}}
    sheets, _ = released(workbook(notes, patients), **flags)
    (text, pseudonym), patient = sheets["Sheet 1"][1], sheets["Sheet 2"][1]
    assert text == "[PER], born [DATE]." and patient == [pseudonym, "[PER]", "[DATE]"]


def test_a_filtered_patients_name_is_still_known():
    book = workbook([["mrn", "note"], ROW[::2]], [HEADER[:2], ROW[:2]])
    book.worksheets[1].row_dimensions[2].hidden = True
    sheets, _ = released(book, **FLAGS)
    assert sheets["Sheet 1"][1][1] == "[PER] has no fever." and len(sheets["Sheet 2"]) == 1


def test_merged_cells_are_read_as_they_are_seen():
    rows = [["mrn", "Patient", "note"], [None, "name"], ROW, [None, None, "Ada is well."]]
    book = workbook(rows)
    for cells in "A1:A2", "C1:C2", "A3:A4", "E1:XFD1048576":
        book.active.merged_cells.add(cells)
    header, first, second = released(book, **FLAGS)[0]["Sheet 1"]
    assert header == HEADER and second == [first[0], "", "[PER] is well."]


def test_a_title_is_redacted_where_there_is_no_subject():
    book = workbook([["Note", "ada@example.org"], ["id", "note", "x"], [1, 38.5, 2]])
    rows = released(book, text_field="note", drop=["id", "x"])[0]["Sheet 1"]
    assert rows == [["Note [EMAIL]"], ["note"], ["38.5"]]


def test_kept_cells_keep_their_type_and_their_unit_but_no_other_words():
    values = [dt.datetime(2020, 5, 6, 7, 8), dt.date(2020, 5, 7), 0.125, 2.5, 7, True, "007"]
    names = list("abcdefg")
    book = workbook([["note", *names], ["Well.", *values]])
    formats = {"C2": 'yyyy "Halson"', "D2": "0.0%", "E2": '0.0" mg/dl"', "F2": '0 "Halson"'}
    for place, number_format in formats.items():
        book.active[place].number_format = number_format
    book.active["E2"].font = Font(strike=True)
    sheets, warnings = released(book, text_field="note", keep=names)
    assert sheets["Sheet 1"][1][1:] == values and "lost their format" in warnings
    assert b"mg/dl" in all_bytes() and b"0.0%" in all_bytes() and b"<strike" in all_bytes()
    assert b"Halson" not in all_bytes()


def test_a_kept_date_cell_that_gives_back_a_removed_date_is_refused():
    book = workbook([["note", "seen"], ["Seen on 2 March 2021.", dt.datetime(2021, 3, 2, 9, 30)]])
    with pytest.raises(InputError, match="sheet 1, row 2: the kept column seen"):
        released(book, text_field="note", keep="seen")


def test_text_stays_text():
    texts = ["=1+1 is 2", "#N/A", "One_x000D_\ntwo_x000B_"]
    book = workbook([["note", "kept"], *([text, text] for text in texts)])
    book.active["A2"].data_type = book.active["B2"].data_type = "s"
    rows = released(book, text_field="note", keep="kept")[0]["Sheet 1"]
    assert rows[1:] == [[text] * 2 for text in (*texts[:2], "One\r\ntwo\x0b")]
    assert b"<f>" not in all_bytes()


def test_a_formula_gives_its_stored_value_and_is_refused_without_one():
    book, flags = workbook([["note", "dose"], ["Well.", '=LEN("Halson")']]), {"text_field": "note"}
    sheets, warnings = released(book, (rb"<v ?/>|<v></v>", b"<v>6</v>"), keep="dose", **flags)
    assert sheets["Sheet 1"][1] == ["Well.", 6] and b"Halson" not in all_bytes()
    assert "Formulas that were replaced by their values: 1" in warnings
    for changes in (), [(rb"<v ?/>|<v></v>", b"<v>0</v>")]:
        with pytest.raises(InputError, match="row 2: the formula in column B has no stored value"):
            released(book, *changes, keep="dose", **flags)
    assert released(book, drop="dose", **flags)[0]["Sheet 1"][1] == ["Well."]


@pytest.mark.parametrize(
    ("sheets", "message"),
    [
        ([[HEADER, ROW], [[*HEADER, "ward"], [*ROW, "B2"]]], "released unseen: ward"),
        ([[HEADER, [*ROW, "Ada"]]], "released unseen: ''"),
        ([[HEADER, ROW], [["note"], ["Ada left."]]], "sheet 2 has a --text-field, but no column"),
        ([[["mrn", "name", "text"], ROW]], "no column 'note'.*mrn, name, text"),
        ([[ROW[1:], ROW[1:]]], "does not look like a header"),
        ([[]], "no visible sheet has a value"),
        ([[HEADER, [1, "Ada", "Ada is. " * 4000]]], "32,767 characters"),
    ],
)
def test_a_workbook_that_cannot_be_released_as_asked_is_refused(sheets, message):
    with pytest.raises(InputError, match=message) as refused:
        released(workbook(*sheets), **FLAGS)
    assert "Ada" not in str(refused.value) and not Path("out.xlsx").exists()


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.xlsx", b"\xd0\xcf\x11\xe0", "a.xlsx: this workbook is encrypted"),
        ("a.xls", b"\xd0\xcf\x11\xe0", "a.xls: .* Save it as .xlsx"),
        ("a.xlsx", b"name,note\nAda,Well", "a.xlsx: this is not an .xlsx workbook"),
    ],
)
def test_a_file_that_is_no_open_workbook_gets_its_cause(name, content, message):
    Path(name).write_bytes(content)
    with pytest.raises(InputError, match=message):
        redact_files("rules", name, "out.xlsx", **FLAGS)


@pytest.mark.parametrize("limit", ["WORKBOOK_BYTES", "MOST_ELEMENTS", "MOST_CELLS", "MOST_SHEETS"])
def test_a_workbook_past_a_limit_is_refused(monkeypatch, limit):
    monkeypatch.setattr(excel, limit, 1)
    with pytest.raises(InputError, match="held whole, and this one has over"):
        released(workbook([HEADER, ROW], [HEADER]), **FLAGS)


def test_an_xlsm_keeps_the_type_that_its_name_promises():
    workbook([HEADER, ROW]).save("in.xlsm")
    with pytest.raises(InputError, match=r"End its name in \.xlsm"):
        redact_files("rules", "in.xlsm", "out.xlsx", **FLAGS)
    redact_files("rules", "in.xlsm", "out.xlsm", **FLAGS)
    with zipfile.ZipFile("out.xlsm") as parts:
        assert b"macroEnabled" in parts.read("[Content_Types].xml")


def test_an_entity_is_never_expanded():
    entity = rb"\A(?=<worksheet)", b'<!DOCTYPE a [<!ENTITY e "Ada">]>'
    with pytest.raises(InputError, match="damaged"):
        released(workbook([HEADER, ROW]), entity, (b"Ada Norberg", b"&e;"), **FLAGS)


def test_the_look_of_a_part_of_a_cell_changes_no_dose():
    def struck(text):
        return TextBlock(InlineFont(strike=True), text)

    power = TextBlock(InlineFont(vertAlign="superscript"), "9")
    note = CellRichText("Halson takes ", struck("5"), "3 mg. WBC 4 x 10", power, "/L")
    book = workbook([HEADER, [1, CellRichText("Ada ", struck("Halson"), "Norberg"), note]])
    sheets, warnings = released(book, **FLAGS)
    assert sheets["Sheet 1"][1][2] == "[PER] takes 3 mg. WBC 4 x 10^9/L"
    assert "struck out, which was left out: 2" in warnings
    by_row, _ = released(book, text_field="note", known={"name": "PER"}, drop="mrn")
    assert by_row["Sheet 1"][1] == sheets["Sheet 1"][1][1:]


def test_a_number_among_the_notes_keeps_its_unit():
    book = workbook([["note"], [0.07], [2.5], [4]])
    book.active["A2"].number_format, book.active["A3"].number_format = "0%", '0.0 "mg/dl"'
    assert released(book, text_field="note")[0]["Sheet 1"][1:] == [["7%"], ["2.5 mg/dl"], ["4"]]
