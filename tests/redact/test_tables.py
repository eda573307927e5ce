"""No cell of a released CSV file is run by a spreadsheet."""

import csv
import io

import pytest

from secfedner.data.text import Note
from secfedner.redact.containers.tables import walk_csv
from secfedner.redact.containers.walk import Options, Remarks
from secfedner.redact.key import Key
from secfedner.redact.profile import Profile

FORMULAS = ["=1+1", "@SUM(1)", "+A1", "+ SUM(1;2)", "-2+3", "\t=1", "＝1", "- no fever", "-1+\nA1"]
VALUES = ["-2", "-0.5", "-1,5", "+3", "-1.2e-3", "-12%", "-", "+++", "+/-", "1-2", "a=b", ""]


def released(folder, rows):
    with (folder / "t.csv").open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows(rows)
    options = Options(Profile(), Key(), text_fields=["note"], keep=["change", "=A1"])
    out, remarks = io.BytesIO(), Remarks()
    for record in walk_csv(Note(folder / "t.csv", None), options, remarks, out):
        record.edits = [[] for _ in record.texts]
    written = list(csv.reader(io.StringIO(out.getvalue().decode(), newline="")))
    return written, remarks.notices.warnings()


@pytest.mark.parametrize("formula", FORMULAS)
def test_a_formula_is_guarded_in_the_title_the_header_and_every_column(tmp_path, formula):
    rows, (warning,) = released(tmp_path, [["Export", formula], ["note", "=A1"], [formula] * 2])
    assert rows == [["Export", f"'{formula}"], ["note", "'=A1"], [f"'{formula}"] * 2]
    assert ": 4 (" in warning


def test_numbers_and_grades_stay_as_they_are(tmp_path):
    rows = [["note", "change"], *([value, value] for value in VALUES)]
    assert released(tmp_path, rows) == (rows, [])
