"""HL7 v2 comes out valid, with its codes, results and doses, and without its people."""

import base64
import datetime
import json
import re

import pytest
from hl7apy.consts import VALIDATION_LEVEL
from hl7apy.parser import parse_message, parse_segment

from secfedner import InputError, redact_files
from secfedner.data import text as reading
from secfedner.redact.containers import hl7_reading

pytestmark = pytest.mark.filterwarnings("ignore:HL7|FHIR|`rules`|Scripts|Hidden")
KEY = b"k" * 32
SHIFT = {"locale": "en_GB", "operators": {"DATE": "shift"}}
MSH = "MSH|^~\\&|LAB|KELBURY|||202107041230+0200||ORU^R01^ORU_R01|m7001|P|2.5"
PID = "PID|1||QX7731^^^KGH^MR||Norberg^Adalind||19710314|F|||4 Quince Row^^Kelbury^^90210"
OBR = "OBR|1|A55012||718-7^Haemoglobin^LN||||||||||||77120^Quillfeather^Bao"


def obx(value, kind="TX", unit="", code="N^Note"):
    return f"OBX|1|{kind}|{code}||{value}|{unit}|||||F"


def message(*segments, msh=MSH, pid=PID):
    return "\r".join([msh, pid, OBR, *segments]) + "\r"


def fields(text, at):
    name, number = at.split("-")
    rows = [line.split("|") + [""] * 50 for line in text.split("\r") if line.startswith(name)]
    return [row[int(number) - (name == "MSH")] for row in rows]


@pytest.fixture
def released(tmp_path):
    def release(content, *others, **options):
        given = tmp_path / "given.hl7"
        given.write_bytes(content if isinstance(content, bytes) else content.encode())
        done = redact_files("rules", [given, *others], f"{tmp_path}/out/", key=KEY, **options)
        release.warnings = "\n".join(done.warnings)
        out = tmp_path / "out" / given.name
        new = out.read_bytes().decode()
        out.unlink()
        return new

    return release


@pytest.mark.parametrize("profile", [None, SHIFT])
def test_a_message_stays_strictly_valid_and_loses_its_people(released, profile):
    note = "norberg (qx7731, a55012) of kelbury saw quillfeather with tollefsen."
    given = message("NK1|1|Tollefsen^Ysolde", obx(note), "ZPI|Norberg", obx("7.10", "NM", "g/dL"))
    new = released(given, profile=profile)
    assert parse_message(new, validation_level=VALIDATION_LEVEL.STRICT).validate()
    assert fields(new, "OBX-5") == [
        "[NAME] ([ID], [ID]) of [ADDRESS] saw [NAME] with [NAME].",
        "7.10",
    ]
    assert fields(new, "OBR-4") == ["718-7^Haemoglobin^LN"]
    assert not re.search("(?i)norberg|kelbury|KGH|7731|77120|55012|19710314|20210704|ZPI", new)
    assert "Z-segments, next of kin and insurance: 2" in released.warnings


CLEAN = message(obx("Nörberg is well & at 5 mg."), pid=PID.replace("Norberg", "Nörberg"))
LATIN = CLEAN.replace("|2.5", "|2.5||||||8859/1")


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN.replace("\r", "\n"),
        CLEAN.replace("\r", "\r\n\r\n").rstrip(),
        f"\v{CLEAN}\x1c\r",
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        LATIN.encode("latin-1"),
        LATIN.replace("ö", "\\XF6\\"),
        CLEAN.replace("ö", "\\XC3\\\\XB6\\", 1).replace(" & ", " \\T\\ "),
        CLEAN.replace("Nörberg is", "\\H\\Nör\\N\\berg is"),
        CLEAN.replace("berg is", "\rADD|berg is"),
        CLEAN.translate(str.maketrans("|^~\\", "#*!$")),
        CLEAN.replace("^~\\&", "^~\\&#"),
    ],
    ids=range(12),
)
def test_every_way_of_saving_gives_the_same(released, saved):
    new = released(saved)
    assert fields(new, "OBX-5") == ["[NAME] is well \\T\\ at 5 mg."]
    assert new == released(CLEAN)


def test_text_keeps_its_signs_lines_and_letters(released):
    text = "Größe\\F\\\\S\\\\R\\\\E\\ 1\\.br\\Norberg~~C:\\x"
    new = released(message(obx(text), obx("one\nNorberg\n\nBTS: two")))
    assert fields(new, "OBX-5") == [
        "Größe\\F\\\\S\\\\R\\\\E\\ 1\\.br\\[NAME]~~C:\\E\\x",
        "one\\.br\\[NAME]\\.br\\\\.br\\BTS: two",
    ]
    assert fields(new, "MSH-18") == ["UNICODE UTF-8"]


@pytest.mark.parametrize(
    ("lines", "expected"),
    [
        (["Seen on the 14th of", "March 2020 at last"], ["Seen on the [DATE]", " at last"]),
        (["With Mrs Nor", "berg today"], ["With Mrs [NAME]", " today"]),
        (["Seen: Norberg", "today"], ["Seen: [NAME]", "today"]),
        (["Mail is for vex", "ley@example.org", " and so it goes", "."], None),
    ],
)
def test_a_note_is_read_across_its_segments(released, lines, expected):
    new = released(message(obx(lines[0]), *(f"NTE|1||{line}" for line in lines[1:])))
    expected = expected or ["Mail is for [EMAIL]", "", " and so it goes", "."]
    assert fields(new, "OBX-5") + fields(new, "NTE-3") == expected


@pytest.mark.parametrize(
    ("kind", "value", "unit", "expected"),
    [
        ("NM", "-0.50~12", "10^9/L", None),
        ("NM", "12000000", "{copies}/mL^^UCUM", None),
        ("NM", "90210", "U/L", None),
        ("SN", "<^1^:^128", "", None),
        ("ST", "12.03", "", None),
        ("NM", "20210704", "{yyyymmdd}", "NM|"),
        ("CWE", "27268008^Salmonella^SCT", "", None),
        ("NM", "<4,5", "mg", "ST|<4,5"),
        ("NM", "ask Norberg", "", "ST|ask [NAME]"),
        ("SN", "^Norberg", "", "ST|\\S\\[NAME]"),
        ("NM", "90210", "", "NM|"),
        ("ST", "140371", "", "ST|"),
        ("NM", "5550123", "", "NM|"),
        ("NM", "19710314", "d", "NM|"),
        ("NM", "5", "Norberg", "NM|"),
        ("NM", "93", "a", "NM|"),
        ("CE", "^Told Norberg", "", "CE|^Told [NAME]"),
        ("CE", "Norberg^^SCT^19710314^^SCT", "", "CE|"),
        ("CE", "POS^for Norberg", "", "CE|POS"),
        ("DT", "20200314", "", "DT|"),
        ("TS", "Norberg", "", "TS|"),
        ("RP", "http://ehr.example/Norberg.pdf", "", "ST|"),
        ("ED", "^AP^DICOM^Base64^Tm9yYmVyZw==", "", "ED|"),
        ("ED", "^TEXT^^Base64^Norberg!", "", "ED|"),
        ("Norberg", "Norberg", "", "ST|"),
    ],
)
def test_a_result_stays_as_it_is_or_goes(released, kind, value, unit, expected):
    new = released(message(obx(value, kind, unit)))
    assert "|".join(fields(new, "OBX-2") + fields(new, "OBX-5")) == (expected or f"{kind}|{value}")
    assert fields(new, "OBX-6") == [unit.replace("Norberg", "")]


def test_a_person_in_a_result_is_dropped_and_known(released):
    people = obx("Okonjo^Ada", "XPN"), obx("9 Fen Way^^Vexley", "XAD"), obx("^^^^^^48213", "XTN")
    new = released(message(*people, obx("okonjo, vexley, 48213")))
    assert fields(new, "OBX-5") == ["", "", "", "[NAME], [ADDRESS], [PHONE]"]


def test_no_kept_field_lets_a_known_value_through(released):
    names = [name for name in hl7_reading.allow_list()["segments"] if name not in ("MSH", "PID")]
    values = ["Norberg", "NORBERG^NORBERG^NORBERG&NORBERG", "QX7731", "19710314", "^^^^19710314"]
    new = released(message(*(name + f"|{value}" * 45 for name in names for value in values)))
    assert len(new.split("\r")) > len(names) * len(values)
    assert not re.search("(?i)norberg|7731|19710314", new)


def test_a_false_alarm_takes_no_unit_and_no_short_code(released):
    result = obx("60", "NM", "beats/min", "02585^Pulse")
    new = released(
        message(result), profile={"words": [{"label": "X", "values": ["beats", "02585"]}]}
    )
    assert new.endswith(f"{result}\r")


def test_a_dose_stays_whole_or_goes(released):
    order = "RXE|1&tab^Q6H^D7|0182-1061-05^Aspirin^NDC|0.50|1|{}"
    whole, lost = released(message(order.format("mg"), order.format("Norberg"))).split("\r")[3:5]
    assert whole == order.format("mg")
    assert lost.endswith('NDC|""||""')


@pytest.mark.parametrize(
    ("data", "subtype"),
    [
        ("^TEXT^^Base64^Tm9yYmVyZyBpcyB3ZWxs", "plain"),
        (f"^text^plain^Hex^{b'Norberg is well'.hex()}", "plain"),
        ("^TEXT^HTML^A^<p>Nor<b>berg</b> is well</p>", "html"),
    ],
)
def test_an_attachment_goes_through_its_container(released, data, subtype):
    (value,) = fields(released(message(obx(data, "ED"))), "OBX-5")
    kind, _, content = value.rpartition("^")
    assert kind == f"^TEXT^{subtype}^Base64"
    assert re.sub(rb"<.*?>", b"", base64.b64decode(content)).strip() == b"[NAME] is well"


def attachments(text):
    values = fields(text, "OBX-5")
    return [base64.b64decode(each.rpartition("^")[2]).decode().strip() for each in values]


def encoded(text):
    return base64.b64encode(text.encode()).decode()


WHOLE = encoded("Mrs Norberg has 25 µg")
RTF = encoded("{\\rtf1 Mrs Norberg}")
TEXT = "^TEXT^^Base64^"


@pytest.mark.parametrize(
    ("pieces", "expected"),
    [
        ([TEXT + WHOLE[:10], TEXT + WHOLE[10:25], WHOLE[25:]], ["Mrs [NAME] has 25 µg", "", ""]),
        ([TEXT + encoded("Mrs Nor"), TEXT + encoded("berg")], ["Mrs [NAME]", ""]),
        ([TEXT + encoded("By NORBERG"), TEXT + encoded("NO PAIN")], ["By [NAME]\nNO PAIN", ""]),
        ([f"^AP^^Base64^{x}" for x in (RTF[:19], RTF[19:], RTF)], ["Mrs [NAME]", "", "Mrs [NAME]"]),
        ([TEXT + encoded("Dose: 5"), TEXT + encoded("10 mg")], ["Dose: 5\n10 mg", ""]),
        (["^TEXT^^A^5 x10^9/L", "^TEXT^^A^no blasts"], ["5 x10^9/L\nno blasts", ""]),
    ],
    ids=range(6),
)
def test_an_attachment_in_pieces_is_read_whole(released, pieces, expected):
    new = released(message(*(obx(piece, "ED") for piece in pieces)))
    assert attachments(new) == expected


def test_base64_in_a_text_field_leaves_nothing(released):
    data = encoded("Seen on the ward today, and doing well with no fever at all. Ada Norberg")
    new = released(message(obx(data[:76]), obx(data[76:])))
    assert fields(new, "OBX-5") == ["[ENCODED]", ""]
    assert attachments(released(message(obx(TEXT + encoded("Norberg"))))) == ["[NAME]"]


def test_a_result_that_a_span_runs_into_does_not_seem_empty(released):
    results = obx("Amber", "ST", code="A"), obx("Hazy", "ST", code="B")
    profile = {"words": [{"label": "X", "values": ["Amber Hazy"]}]}
    assert fields(released(message(*results), profile=profile), "OBX-5") == ["[X]", "[REDACTED]"]


def test_a_word_that_makes_a_login_with_a_name_stays(released):
    new = released(message(obx("Saw Adalind. No fever. adalindno wrote to Norberg A.")))
    assert fields(new, "OBX-5") == ["Saw [NAME]. No fever. [NAME] wrote to [NAME]."]


def test_a_mother_and_her_newborn_are_known_in_each_others_notes(released):
    baby = "PID|2||BB9002||Tollefsen^Ysolde"
    together = [MSH, "NTE|1||norberg", PID, obx("ysolde"), baby, obx("adalind")]
    new = released("\r".join(together))
    assert fields(new, "NTE-3") + fields(new, "OBX-5") == ["[NAME]"] * 3
    new = released(message(obx("ysolde")) + message(obx("adalind"), pid=baby + "|" * 16 + "QX7731"))
    assert fields(new, "OBX-5") == ["[NAME]"] * 2


def test_a_route_stays_with_the_drug_that_was_dispensed(released):
    lines = ["RXE||1^Morphine|2||mg", "RXR|IV", "RXD|1|2^Oxycodone||10|mg", "RXR|PO"]
    assert re.findall("Morphine|IV|Oxycodone|PO", released(message(*lines))) == [
        "Morphine",
        "IV",
        "Oxycodone",
        "PO",
    ]


def test_a_segment_with_no_fields_spoils_no_status(released):
    assert fields(released(message(obx("7.1", "NM"), "NTE")), "OBX-11") == ["F"]


def test_times_keep_their_order_when_only_the_header_has_a_zone(released):
    new = released(message("EVN||202107041200"), profile=SHIFT)
    assert [fields(new, at)[0][8:] for at in ("EVN-2", "MSH-7")] == ["100000+0000", "103000+0000"]


def test_a_batch_streams_and_shares_each_patients_values(released, monkeypatch):
    monkeypatch.setattr(reading, "_PIECE_BYTES", 7)
    monkeypatch.setattr(hl7_reading, "MESSAGE_CHARACTERS", 400)
    other = message(obx("Next to Adalind Norberg."), pid="PID|1||ZZ9001||Varga^Ida")
    first = message(obx("with tollefsen"), pid="PID|1||77^^^X^PI~QX7731^^^^MR")
    # The second has no line end and the third has a mark, as when files are joined.
    body = first + other.rstrip() + "\ufeff" + message("NK1|1|Tollefsen")
    given = f"FHS|^~\\&|KELBURY\rBHS|^~\\&|KELBURY\r{body}BTS|3|Norberg\rFTS|1\r"
    new = released(given.replace("\r", "\r\n"))
    assert new.startswith("FHS|^~\\&|\rBHS|^~\\&|\rMSH") and new.endswith("\rBTS|3\rFTS|1\r")
    assert fields(new, "OBX-5") == ["with [NAME]", "Next to [NAME]."]
    one, two, three = fields(new, "PID-3")
    assert one == three != two


def test_each_patient_in_one_message_has_their_own_shift(released):
    second = "PID|2||ZZ9001||Varga^Ida||19710314"
    new = released(message(second, OBR, obx("varga")), profile=SHIFT)
    assert len({"19710314", *fields(new, "PID-7")}) == 3
    assert fields(new, "MSH-7") == ["00010101"] and fields(new, "OBX-5") == ["[NAME]"]


@pytest.mark.parametrize(
    ("operator", "born", "sent"),
    [
        ("label", "", "00010101"),
        ("year", "1971", "2021"),
        ("keep", "19710314", "202107041230+0200"),
    ],
)
def test_dates_follow_the_profile_and_no_old_age_shows(released, operator, born, sent):
    old = f"PID|1||ZZ9001||Varga||{datetime.date.today().year - 91}0102"
    profile = {"locale": "en_GB", "operators": {"DATE": operator}}
    new = released(message() + message(pid=old), profile=profile)
    assert (fields(new, "PID-7"), fields(new, "MSH-7")) == ([born, ""], [sent, sent])


@pytest.mark.parametrize(
    ("ids", "family", "is_one"),
    [
        ({"id": "QX7731"}, "Norberg", True),
        ({"id": "a17", "identifier": [{"value": "QX7731"}]}, "Norberg", True),
        ({"id": "a17", "identifier": [{"value": "QX7731"}]}, "Varga", False),
    ],
)
def test_a_patient_has_one_pseudonym_and_shift_with_fhir(released, tmp_path, ids, family, is_one):
    patient = {"resourceType": "Patient", "name": [{"family": family}], "birthDate": "1971-03-14"}
    (tmp_path / "patient.json").write_text(json.dumps(patient | ids))
    new = released(message(obx("Seen 2021-07-04.")), tmp_path / "patient.json", profile=SHIFT)
    patient = json.loads((tmp_path / "out" / "patient.json").read_text())
    assert (fields(new, "PID-3") == [patient["id"]]) == is_one
    assert (fields(new, "PID-7") == [patient["birthDate"].replace("-", "")]) == is_one
    seen = re.sub(r"\D", "", *fields(new, "OBX-5"))
    assert fields(new, "MSH-7") == [f"{seen}103000+0000"] and seen != "20210704"


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "no HL7 message"),
        ("Norberg\r" + message(), "outside the HL7 messages"),
        ("MSH|^~\\&|Norberg", "MSH-9"),
        (message().replace("^~\\&", "^^\\&"), "MSH-2"),
        ("MSH|^~\\", "MSH-2"),
        (message(obx("Nörberg")).encode("latin-1"), "not UTF-8"),
        (message(obx("Nörberg"), msh=f"{MSH}||||||Norberg"), "MSH-18"),
        (message(obx("\\M2442\\Norberg")), "changes the charset"),
        (message(obx("Norberg " * 200)), "held whole"),
        (message(obx("^" * 300)), "held whole"),
        (message() + message(pid="PID|1||QX7731^^^X||Varga||19800101"), "another authority"),
        (
            message(pid="PID|1||4711||Norberg||19710314")
            + message(msh=MSH.replace("KELBURY", "X"), pid="PID|1||4711||Varga||19800101"),
            "another authority",
        ),
    ],
    ids=range(12),
)
def test_bad_input_is_refused_by_its_cause(released, monkeypatch, caplog, content, cause):
    monkeypatch.setattr(hl7_reading, "MESSAGE_CHARACTERS", 1000)
    monkeypatch.setattr(hl7_reading, "MESSAGE_SEPARATORS", 200)
    with pytest.raises(InputError, match=cause) as refusal:
        released(content)
    assert "rberg" not in str(refusal.value) + caplog.text


def identifiers_in(text):
    """By the independent parser's types: every name, id, street and birth date."""
    wanted = r"XPN_[123]|XCN_[123]|CX_1|EI_1|XAD_[135]|XTN_[17]|DLN_1"
    for line in text.strip().split("\r")[1:]:
        version = "2.7" if line.startswith(("PRT", "ARV")) else "2.5.1"
        for field in parse_segment(line, version).children:
            if field.name in ("PID_7", "PID_19", "NK1_16", "GT1_8", "IN1_18"):
                yield field.to_er7()[:8]
            for component in field.children:
                if re.fullmatch(wanted, component.name or ""):
                    yield from component.to_er7().split("&")


@pytest.mark.parametrize("folder", ["hospital/hl7", "../cases/hospital"])
def test_the_samples_lose_every_name_id_and_birth_date(corpora, tmp_path, folder):
    files = sorted((corpora / folder).glob("*.hl7"))
    if not files:
        pytest.skip("The corpora have no HL7 samples")
    redact_files("rules", files, f"{tmp_path}/out/", key=KEY, profile=SHIFT)
    after = [file.read_bytes().decode() for file in (tmp_path / "out").iterdir()]
    assert len([parse_message(each) for each in after]) == len(files)
    words = "".join(after)
    words += "".join(base64.b64decode(x).decode() for x in re.findall(r"Base64\^([^|]+)", words))
    before = [file.read_text("utf-8-sig").replace("\n", "\r") for file in files]
    assert len(fields(words, "OBX-1")) == len(fields("\r".join(before), "OBX-1"))
    secrets = {each for text in before for each in identifiers_in(text) if len(each) > 3}
    assert len(secrets) > 5
    assert not [each for each in secrets if re.search(rf"(?i)\b{re.escape(each)}\b", words)]
