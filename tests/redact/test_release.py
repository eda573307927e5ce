"""A release holds only what was looked at: columns, kept values, paths and the key."""

import datetime
import json
import os
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from annotated import jsonl

NOTE = "The patient lives in Kelbury with Ada Norberg."
REDACTED = "The patient lives in [LOC] with [PER]."
PLAIN = "No fever today."
# The model's labels are kept, so that the dates are the net's alone.
SHIFT = 'locale = "en_GB"\ndefault = "keep"\n[operators]\nDAY = "shift"\n[nets]\ndate = "DAY"\n'
TABLE = f"patient_id,name,NHS number,ward,note\n4711,Ada Norberg,943 476 5919,B2,{NOTE}\n"


@pytest.fixture
def redact(command, model):
    """Gives stdout, or for a refusal, stderr. A refusal must write nothing and quote nobody."""

    def call(words, *more, status=0):
        got, out, err = command("redact", model, *words.split(), *more)
        assert got == status, err
        if status == 2:
            assert not out and not Path("clean").exists() and "Norberg" not in err
        return err if status else out

    return call


def write(files):
    for name, content in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(content)


def released():
    files = (path for path in Path("clean").rglob("*") if path.is_file())
    return {str(path.relative_to("clean")): path.read_text() for path in files}


def test_a_table_is_refused_until_each_column_is_named(redact):
    write({"t.csv": TABLE})
    err = redact("t.csv --text-field note", status=2)
    assert "unseen: patient_id name 'NHS number' ward." in err and "--keep" in err
    assert "unseen: ward." in redact(
        "t.csv --text-field note --drop patient_id NAME --drop", "nhs number", status=2
    )
    out = redact("t.csv --text-field note --keep ward --drop patient_id name", "NHS number")
    assert out == f"ward,note\nB2,{REDACTED}\n"


def test_a_profile_names_columns_too_and_may_name_more_than_the_table_has(redact):
    fates = '[columns]\nward = "keep"\nname = "drop"\n"nhs number" = "drop"\nother = "drop"'
    write({"t.csv": TABLE, "p.toml": fates})
    flags = "t.csv --text-field note --profile p.toml"
    assert "unseen: patient_id." in redact(flags, status=2)
    assert redact(f"{flags} --drop patient_id ward") == f"note\n{REDACTED}\n"
    assert "the profile disagree" in redact(f"{flags} --keep name", status=2)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("t.csv --keep ward --drop Ward", "--keep and --drop disagree"),
        ("t.csv --keep ward note", "--keep and --text-field disagree"),
        ("t.csv --keep ward --drop wrad", "no column wrad, which --drop names"),
        ("--keep ward t.csv", "Give the files before them"),
        ("t.csv --skip-unreadable a.txt --out clean", "unseen: ward"),
        ("t.csv a.txt --known ward=WARD --out clean", "a.txt is no table"),
        ("t.csv a.txt --subject ward --out clean", "a.txt is no table"),
        ("t.csv --keep ward --subject folder:1", "has its subjects in a column"),
    ],
)
def test_flags_that_cannot_do_what_they_say_are_refused(redact, flags, message):
    write({"t.csv": f"ward,note\nB2,{NOTE}\n", "a.txt": NOTE})
    assert message in redact(f"--text-field note {flags}", status=2)


def test_a_column_with_no_heading_needs_a_name_only_if_it_has_a_value(redact):
    write({"empty.csv": f"note,,\n{NOTE},,\n", "full.csv": f"note,\n{PLAIN},\n{PLAIN},Norberg\n"})
    assert redact("empty.csv --text-field note") == f"note,,\n{REDACTED},,\n"
    assert "unseen: ''." in redact("full.csv --text-field note", status=2)
    assert redact("full.csv --text-field note --drop", "") == f"note\n{PLAIN}\n{PLAIN}\n"


def test_a_preview_alone_asks_nothing_about_columns(redact):
    write({"t.csv": TABLE})
    redact("t.csv --text-field note --preview page.html")
    assert "5919" not in Path("page.html").read_text()


def test_a_key_that_only_a_late_row_has_must_be_named(redact):
    write({"t.jsonl": jsonl(*[{"text": PLAIN}] * 30, {"text": PLAIN, "by": "Norberg"})})
    assert "unseen: by." in redact("t.jsonl --text-field text", status=2)
    assert redact("t.jsonl --text-field text --drop by").count(f'{{"text": "{PLAIN}"}}') == 31


@pytest.mark.parametrize("flags", ["", "--keep body", "--drop body"])
def test_a_row_that_lacks_the_text_field_is_refused(redact, flags):
    write({"t.jsonl": jsonl({"text": NOTE}, {"body": NOTE})})
    assert "line 2: this row has no key" in redact(f"t.jsonl --text-field text {flags}", status=2)
    assert redact("t.jsonl --text-field text --text-field body").count(REDACTED) == 2


@pytest.mark.parametrize(
    "value",
    [
        '[{"start": 34, "text": "Ada Norberg"}]',
        '{"a": {"NORBERG": 1}}',
        '{"a": "Norberg", "a": 1}',
        '"letters/norberg_ada.pdf"',
        '"N\\u006frberg"',
        '"KELBURY"',
    ],
)
def test_a_kept_key_that_holds_a_removed_value_at_any_depth_is_refused(redact, value):
    write({"t.jsonl": f'{{"text": "{NOTE}", "more": {value}, "dose": 1.10}}\n'})
    err = redact("t.jsonl --text-field text --keep more dose", status=2)
    assert "line 1: the kept column more holds a value that was removed" in err
    assert "column dose" not in err


@pytest.mark.parametrize(
    ("note", "kept", "harmless"),
    [
        ("Phone 07700 900123.", "07700 900123", "Phone"),
        ("Phone 07700 900123.", "+447700900123", "07701 800456"),
        ("Phone 07700-900-123.", "7700900123", "123"),
        ("At 12 Rowan Street, Wexcombe LS1 4AB.", "wexcombe", "Street clinic"),
        ("At 12 Rowan Street, Wexcombe LS1 4AB.", "LS1 4AB", "12"),
        ("At Wexcombe General Hospital.", "Wexcombe", "General"),
    ],
)
def test_a_kept_value_that_is_a_telling_part_of_a_span_is_refused(redact, note, kept, harmless):
    wide = "default = 'keep'\noperators = {X = 'label'}\n"
    wide += "patterns = [{label = 'X', regex = '(Phone|(?<=At ))[^.]+'}]"
    write({"t.csv": f'id,a,b,note\n4711,{kept},{harmless},"{note}"\n', "p.toml": wide})
    for subject in ("--subject id", "--drop id"):
        err = redact(f"t.csv --text-field note --profile p.toml {subject} --keep a b", status=2)
        assert "column a holds a value that was removed" in err and "column b" not in err


@pytest.mark.parametrize("profile", [SHIFT, SHIFT.replace("shift", "label")])
@pytest.mark.parametrize(
    "count",
    [1612310400, 1612348200.5, 1612306800, 1612348200123456789, 44230, 44230.4375, 18661, 22314],
)
def test_a_number_that_counts_a_removed_day_is_refused(redact, count, profile):
    row = {"note": "Seen on 03/02/2021.", "admitted": count, "other": 44290, "bytes": 1712310400}
    write({"t.jsonl": jsonl(row), "p.toml": profile})
    err = redact("t.jsonl --text-field note --profile p.toml --keep admitted other bytes", status=2)
    assert "kept column admitted" in err and err.count("kept column") == 1


def test_a_running_number_may_equal_a_removed_day_by_chance(redact):
    rows = ({"note": "Seen on 03/02/2021.", "row": row} for row in range(44_100, 44_400))
    write({"t.jsonl": jsonl(*rows), "p.toml": SHIFT})
    assert '"row": 44230' in redact("t.jsonl --text-field note --profile p.toml --keep row")


@pytest.mark.parametrize(
    "columns",
    [
        {"year": 2021, "month": 2, "day": 3},
        {"BirthYear": "2021", "birth_month": "February", "birth_day": "03"},
        {"Año": 21, "Mes": 2.0, "Día": 3},
    ],
)
def test_columns_for_the_parts_of_a_date_are_refused(redact, columns):
    harmless = {"study_day": 3, "pack_years": 20, "days": 2}
    write({"t.jsonl": jsonl({"note": "Seen on 03/02/2021."} | columns | harmless), "p.toml": SHIFT})
    write({"other.jsonl": jsonl({"note": "Seen on 04/02/2021."} | columns | harmless)})
    flags = "--text-field note --keep", *columns, *harmless
    err = redact(f"t.jsonl --profile p.toml {' '.join(flags)}", status=2)
    assert err.count("undoes the shift") == 3 and "study_day" not in err
    assert "was removed" in redact(f"t.jsonl {' '.join(flags)}", status=2)
    assert "[DATE]" in redact(f"other.jsonl {' '.join(flags)}")


def test_a_kept_value_is_checked_against_all_notes_of_its_subject_and_no_others(redact):
    rows = f"id,town,note\n1,Kelbury,{PLAIN}\n{{}},,{NOTE}\n"
    write({"same.csv": rows.format("1.0"), "other.csv": rows.format(2)})
    write({"p.toml": "[nets]\nrepeats = false\nknown = false"})
    flags = "--text-field note --subject id --keep town --profile p.toml"
    assert "line 2: the kept column town" in redact(f"same.csv {flags}", status=2)
    assert "Kelbury" in redact(f"other.csv {flags}")


def test_the_profile_can_allow_a_kept_value(redact):
    write({"t.csv": f"name,ward,note\nAda Rowan,Rowan ward,{PLAIN}\n"})
    write({"p.toml": 'allow = {values = ["Rowan ward"]}'})
    flags = "t.csv --text-field note --known name=PER --keep ward"
    assert "[allow]" in redact(flags, status=2)
    assert "[PER],Rowan ward," in redact(f"{flags} --profile p.toml")


def test_a_subjects_id_or_a_known_value_is_not_given_back_by_a_kept_column(redact):
    write({"t.csv": f"id,name,file,note\n4711,Ada Norberg,4711_a.pdf,{PLAIN}\n"})
    write({"seen.csv": "id,note\n4711,No fever. 4711\n"})
    flags = "t.csv --text-field note --subject id --known name=PER"
    assert "kept column file" in redact(f"{flags} --keep file", status=2)
    assert "kept column name" in redact(f"{flags} --keep name --drop file", status=2)
    assert "\n4711,[PER]," in redact(f"{flags} --keep id --drop file")
    assert "kept column id" in redact("seen.csv --text-field note --subject id --keep id", status=2)


@pytest.mark.parametrize("dob", ["1951-02-03", "03FEB1951", 19510203, -596764800000])
def test_a_removed_date_is_not_kept_in_another_spelling(redact, dob):
    write({"t.jsonl": jsonl({"note": "Born on 3 February 1951.", "dob": dob})})
    assert "kept column dob holds a value" in redact(
        "t.jsonl --text-field note --keep dob", status=2
    )


@pytest.mark.parametrize(
    "value",
    [
        "1951-02-03",
        "2021-02-03T10:30:00.123+01:00",
        "02/28/2021",
        "seen 14MAY2021 by GP",
        "14-MAY-21",
        "3 March",
        202102031030,
        1612310400000,
        {"visits": [{"on": "3 Feb 2021"}]},
    ],
    ids=str,
)
def test_a_kept_date_that_would_undo_a_shift_is_refused(redact, value):
    write({"t.jsonl": jsonl({"note": PLAIN, "x": value}), "p.toml": SHIFT})
    assert "undoes the shift" in redact(
        "t.jsonl --text-field note --keep x --profile p.toml", status=2
    )
    assert json.loads(redact("t.jsonl --text-field note --keep x"))["x"] == value


def test_measurements_are_no_dates_but_a_count_of_days_under_a_dates_heading_is(redact):
    values = ["120/80", "12/5", 1850.5, 20.21, 44230, "B2", "May", "5 mg", True, None]
    write({"t.jsonl": jsonl({"note": PLAIN, "x": values}), "p.toml": SHIFT})
    write({"serial.csv": f"VisitDate,note\n44230,{PLAIN}\n"})
    flags = "--text-field note --profile p.toml --keep"
    assert json.loads(redact(f"t.jsonl {flags} x"))["x"] == values
    assert "undoes the shift" in redact(f"serial.csv {flags} visitdate", status=2)


@pytest.mark.parametrize(
    "column",
    [
        pa.array([datetime.date(1951, 2, 3)]),
        pa.array([1612310400123456789], pa.timestamp("ns", "UTC")),
        pa.array([[{"on": datetime.datetime(2021, 2, 3, 10, 30, 0, 5)}]]),
        pa.array(["2021-02-03"]).dictionary_encode(),
    ],
    ids=lambda column: str(column.type),
)
def test_a_typed_date_is_refused_beside_a_shift(redact, column):
    pq.write_table(pa.table({"note": [PLAIN], "x": column}), "t.parquet")
    write({"p.toml": SHIFT})
    flags = "t.parquet --text-field note --profile p.toml --out clean"
    assert "unseen: x." in redact(flags, status=2)
    assert "undoes the shift" in redact(f"{flags} --keep x", status=2)


def test_a_birth_date_column_can_be_shifted_with_the_notes(redact):
    write({"t.csv": "id,dob,note\n4711,1951-02-03,Born on 03/02/1951.\n", "p.toml": SHIFT})
    flags = "t.csv --text-field note --subject id --profile p.toml"
    assert "give it to --known" in redact(f"{flags} --keep dob", status=2)
    _, dob, note = redact(f"{flags} --known dob=DAY").splitlines()[1].split(",")
    assert dob != "1951-02-03" and note == f"Born on {datetime.date.fromisoformat(dob):%d/%m/%Y}."


def test_nested_folders_need_a_level_and_then_each_person_has_one_shift_and_no_name(redact):
    people = {4711: "Norberg", 4712: "Lindqvist", 4713: "Orlock"}
    paths = [f"notes/{n}/{year}/{n}_{name}.txt" for n, name in people.items() for year in (20, 21)]
    write(dict.fromkeys(paths, "Seen on 03/02/2021.") | {"p.toml": SHIFT, "key": "k" * 32})
    flags = "notes --profile p.toml --key key --out clean --subject"
    assert "--subject folder:1" in redact(f"{flags} folder", status=2)
    assert "no folder at level 3" in redact(f"{flags} folder:3", status=2)
    redact(f"{flags} folder:1")
    files = released()
    shifts = {(Path(path).parts[0], text) for path, text in files.items()}
    assert len(files) == 6 and len(shifts) == len(set(files.values())) == 3
    assert len({Path(path).parts[1] for path in files}) == 6
    assert not any(name in path for path in files for name in (*people.values(), "_"))


def test_a_patients_linked_rows_get_shifts_of_their_own_only_on_request(redact):
    write({"t.csv": f"PatientID,note\n7,{PLAIN}\n", "p.toml": SHIFT})
    flags = "t.csv --text-field note --profile p.toml"
    assert "--subject none" in redact(f"{flags} --keep patientid", status=2)
    assert f"7,{PLAIN}" in redact(f"{flags} --keep patientid --subject none")
    assert redact(f"{flags} --drop patientid") == f"note\n{PLAIN}\n"


@pytest.mark.parametrize("fate", ["keep", "pseudonymise"])
def test_a_subject_must_agree_with_a_released_patients_id(redact, fate):
    rows = f"visit,case,part,patient_id,note\n1,a,a,7,{PLAIN}\n2,a,,7.0,{PLAIN}\n3,b,b,,{PLAIN}\n"
    write(
        {"t.csv": f"{rows}4,c,c,,{PLAIN}\n", "p.toml": f'{SHIFT}[columns]\npatient_id = "{fate}"'}
    )
    flags = "t.csv --text-field note --profile p.toml --drop visit case part --subject"
    for subject in ("visit", "part"):
        assert "patient_id looks like a patient's id" in redact(f"{flags} {subject}", status=2)
    for subject in ("case", "patient_id", "none"):
        assert redact(f"{flags} {subject}").count(PLAIN) == 4


def test_subject_none_is_no_column_and_renames_nothing(redact):
    write({"notes/t.csv": f"note\n{NOTE}\n"})
    redact("notes --text-field note --subject none --out clean")
    assert released() == {"t.csv": f"note\n{REDACTED}\n"}


def test_a_name_of_a_file_or_folder_that_may_identify_somebody_becomes_a_pseudonym(redact):
    harmless = ["ward/letter.txt", "note_12.txt", "7.txt"]
    telling = ["norberg/a.txt", "b.Norberg", "9434765919.txt", "2021-02-03.txt", "Bao_Halson.txt"]
    telling.append("Mr Orlock.txt")
    write({f"notes/{name}": PLAIN for name in harmless + telling} | {"notes/c.txt": NOTE})
    redact("notes --out clean")
    names = set(released())
    assert len(names) == 10 and names & {*harmless, *telling} == set(harmless)
    assert not any(part in name.lower() for name in names for part in ("norberg", "halson", "-"))


def test_names_that_the_profile_keeps_may_hold_no_removed_value(redact):
    write({"notes/p1/9434765919.txt": NOTE, "p.toml": 'file_names = "keep"'})
    write({"more/p1/Norberg.txt": NOTE})
    flags = "--subject folder --profile p.toml --out clean"
    assert "Take that line out" in redact(f"more {flags}", status=2)
    redact(f"notes {flags}")
    ((folder, name),) = (Path(path).parts for path in released())
    assert folder != "p1" and name == "9434765919.txt"


def test_the_summary_and_the_spans_hold_no_name_from_a_path(redact):
    write({"notes/Norberg.dcm": "DICM", "notes/scan.dcm": "DICM", "notes/Norberg.docx": "broken"})
    write({"notes/Ada Norberg.html": f"<p>{NOTE}</p><!-- a comment gives a warning -->"})
    out = redact("notes --out clean --json --spans spans --skip-unreadable")
    assert "Norberg" not in out + Path("spans").read_text()
    summary = json.loads(out)
    assert len(summary["left_out"]) == 3 and "notes/scan.dcm" in summary["left_out"]
    assert next(Path("clean").iterdir()).name in summary["warnings"][0]


@pytest.mark.parametrize("make", [lambda path: path.write_text("%PDF"), os.mkfifo])
def test_a_file_that_is_left_out_fails_the_command_unless_that_is_accepted(redact, make):
    write({"notes/a.txt": NOTE})
    make(Path("notes/scan"))
    err = redact("notes --out clean", status=1)
    assert "notes/scan" in err and "--skip-unreadable" in err
    assert released() == {"a.txt": REDACTED}
    redact("notes --out again --skip-unreadable")


def test_a_mistyped_path_is_not_skipped(redact):
    write({"a.txt": NOTE})
    assert "no such file" in redact("a.txt b.txt --out clean --skip-unreadable", status=2)


def test_a_key_is_made_only_on_request_and_never_replaced(redact):
    write({"t.csv": f"id,ward,note\n4711,B2,{PLAIN}\n"})
    flags = "t.csv --text-field note --subject id"
    assert "--new-key" in redact(f"{flags} --keep ward --key key", status=2)
    redact(f"{flags} --new-key key", status=2)
    assert not Path("key").exists()
    first = redact(f"{flags} --keep ward --new-key key")
    assert "give it as --key" in redact(f"{flags} --keep ward --new-key key", status=2)
    assert redact(f"{flags} --keep ward --key key") == first != redact(f"{flags} --keep ward")
    assert Path("key").stat().st_mode & 0o077 == 0
