"""FHIR comes out valid, with its references, codes and results, and without its people."""

import base64
import datetime
import io
import json
import re
import socket
from decimal import Decimal

import docx
import pytest
from fhir.resources.R4B import get_fhir_model_class
from lxml import etree

from secfedner import InputError, redact_files
from secfedner.redact.containers import fhir

pytestmark = pytest.mark.filterwarnings("ignore:FHIR|Scripts|Parts of Word")
KEY = b"k" * 32
SHIFT = {"locale": "en_GB", "operators": {"DATE": "shift"}}
WORD = "application/vnd.openxmlformats-officedocument.wordprocessingml.document"
LOINC = {"coding": [{"system": "http://loinc.org", "code": "718-7", "display": "Haemoglobin"}]}
UUID = "urn:uuid:0c3151bd-1cbf-4d64-b04d-cd9187a4c6ef"
PATIENT = {
    "resourceType": "Patient",
    "id": "pat-4711",
    "identifier": [{"system": "urn:mrn", "value": "QX7731"}],
    "name": [{"family": "Norberg", "given": ["Adalind"]}],
    "birthDate": "1971-03-14",
    "contact": [{"name": {"family": "Tollefsen"}}],
    "address": [{"line": ["4 Quince Row"], "city": "Kelbury"}],
}
DOCTOR = {
    "resourceType": "Practitioner",
    "id": "dr1",
    "identifier": [{"system": "urn:npi", "value": "77120"}],
    "name": [{"family": "Quillfeather", "given": ["Bao"]}],
}


def attached(content, kind="text/plain"):
    content = content.encode() if isinstance(content, str) else content
    return {"contentType": kind, "data": base64.b64encode(content).decode()}


def note(text="Well.", subject="Patient/pat-4711", attachment=None, **more):
    return {
        "resourceType": "DocumentReference",
        "id": "d1",
        "status": "current",
        "subject": {"reference": subject},
        "content": [{"attachment": attachment or attached(text)}],
        **more,
    }


def result(**more):
    subject = {"reference": "Patient/pat-4711"}
    fixed = {"resourceType": "Observation", "id": "o1", "status": "final", "code": LOINC}
    return fixed | {"subject": subject} | more


def bundle(*entries, kind="collection"):
    entries = [each if "resource" in each else {"resource": each} for each in entries]
    return {"resourceType": "Bundle", "type": kind, "entry": entries}


def text_of(resource):
    return base64.b64decode(resource["content"][0]["attachment"]["data"]).decode()


def valid(line):
    get_fhir_model_class(json.loads(line)["resourceType"]).model_validate_json(line)
    return json.loads(line, parse_float=Decimal)


def with_base64_decoded(text):
    data = re.findall(r'"data":"([^"]*)"', text)
    rest = re.sub(r'"data":"[^"]*"', "", text)
    return rest + "\n".join(base64.b64decode(each).decode(errors="replace") for each in data)


@pytest.fixture
def released(tmp_path):
    """Gives each resource a file of its own, and returns what comes out of them, in order."""

    def release(*resources, **options):
        files = [tmp_path / f"{number}.json" for number in range(len(resources))]
        for file, resource in zip(files, resources, strict=True):
            file.write_text(
                resource if isinstance(resource, str) else json.dumps(resource, indent=1)
            )
        done = redact_files("rules", files, f"{tmp_path}/out/", key=KEY, **options)
        release.warnings = "\n".join(done.warnings)
        return [valid((tmp_path / "out" / file.name).read_text()) for file in files]

    return release


@pytest.mark.parametrize(
    "reference",
    [
        "Patient/pat-4711",
        "https://ehr.example.org/r4/Patient/pat-4711/_history/2",
        "Patient?identifier=urn:mrn|QX7731",
        "Patient?identifier=urn%3Amrn%7CQX7731",
        "Patient?identifier=QX7731",
        UUID,
    ],
)
def test_a_patient_in_a_later_file_is_known_and_still_referred_to(released, reference):
    kin = {
        "resourceType": "RelatedPerson",
        "patient": {"reference": reference},
        "name": [{"text": "Ysolde Varga"}],
    }
    text = "norberg (qx7731) of kelbury came with ysolde and tollefsen."
    letter, people = released(
        note(text, reference), bundle(kin, {"fullUrl": UUID, "resource": PATIENT})
    )
    assert text_of(letter) == "[NAME] ([ID]) of [ADDRESS] came with [NAME] and [NAME]."
    relative, patient = (entry["resource"] for entry in people["entry"])
    assert letter["subject"] == relative["patient"] == {"reference": f"Patient/{patient['id']}"}
    assert patient.keys() == {"resourceType", "id", "_birthDate"}


def test_a_display_is_known_even_in_a_resource_that_is_left_out(released):
    subject = {"reference": "Patient/pat-4711", "display": "Adalind Norberg"}
    letter, visit = released(
        note("norberg saw okonjo.", author=[{"display": "Dr Okonjo"}]),
        {"resourceType": "Encounter", "subject": subject},
    )
    assert text_of(letter) == "[NAME] saw [NAME]."
    assert visit == {"resourceType": "Bundle", "type": "collection"}
    assert "resources that were left out" in released.warnings


def test_references_resolve_in_nested_bundles_and_contained_resources(released):
    letter = note(
        "norberg saw quillfeather.",
        UUID,
        contained=[DOCTOR, {"resourceType": "Organization", "id": "org", "name": "Kelbury"}],
        author=[{"reference": "#dr1"}, {"reference": "#org"}],
        context={"encounter": [{"reference": "Encounter/e1"}]},
    )
    nameless = {name: value for name, value in PATIENT.items() if name != "id"}
    (new,) = released(
        bundle(bundle(letter), {"fullUrl": UUID, "resource": nameless}, kind="transaction")
    )
    inner, patient = new["entry"]
    letter = inner["resource"]["entry"][0]["resource"]
    assert text_of(letter) == "[NAME] saw [NAME]."
    assert patient["fullUrl"].endswith("/" + letter["subject"]["reference"])
    assert patient["request"] == {"method": "PUT", "url": letter["subject"]["reference"]}
    (doctor,) = letter["contained"]
    assert letter["author"][0] == {"reference": f"#{doctor['id']}"}
    assert letter["author"][1].keys() == letter["context"]["encounter"][0].keys() == {"identifier"}


def test_other_patients_practitioners_erase_no_ordinary_word(released):
    names = [("Will", "Long"), ("May", "White"), ("Hope", "Fever"), ("Bao", "Quillfeather")]
    staff = [
        {"resourceType": "Practitioner", "id": f"s{n}", "name": [{"given": [a], "family": b}]}
        for n, (a, b) in enumerate(names)
    ]
    ordinary = "Long history. Fever since May. White cells fell; we hope it will long stay so."
    plain, named, _ = released(
        note(ordinary, "Patient/a1"),
        note("Dr Long, Hope Fever and Quillfeather agree.", "Patient/b2"),
        bundle(*staff),
    )
    assert text_of(plain) == ordinary
    assert text_of(named) == "Dr [NAME], [NAME] and [NAME] agree."


def test_a_laboratory_and_the_parts_of_an_id_are_no_names(released):
    patient = PATIENT | {"id": "visit-4711", "identifier": [{"value": "7bd41ef9"}]}
    given = result(
        subject={"reference": "Patient/visit-4711"},
        performer=[{"display": "Acme Laboratory"}],
        note=[{"authorString": "Vexley", "text": "vexley: laboratory visit, low EF, aspirin bd"}],
    )
    new, _ = released(given, patient)
    assert new["note"] == [{"text": "[NAME]: laboratory visit, low EF, aspirin bd"}]


def test_each_attachment_goes_through_the_container_for_its_type(released):
    document, word = docx.Document(), io.BytesIO()
    document.add_paragraph("Norberg is well.")
    document.save(word)
    forms = [
        attached("Norberg är frisk.".encode("cp1252"), "text/plain; charset=ISO-8859-1"),
        attached("<p>Nor<b>berg</b><!-- Norberg --></p>", "text/html"),
        attached(word.getvalue(), WORD),
    ]
    report = result(resourceType="DiagnosticReport", presentedForm=forms, conclusion="Norberg: ok")
    report, _ = released(report, PATIENT)
    text, page, word = (base64.b64decode(each["data"]) for each in report["presentedForm"])
    assert text.decode() == "[NAME] är frisk."
    assert b"[NAME]" in page and b"berg" not in page
    assert docx.Document(io.BytesIO(word)).paragraphs[0].text == "[NAME] is well."
    assert report["conclusion"] == "[NAME]: ok"


@pytest.mark.parametrize(
    ("attachment", "cause"),
    [
        ({"url": "http://127.0.0.1:9/Norberg.txt"}, "no URL is fetched"),
        ({"contentType": "text/plain", "data": "Norberg!"}, "cannot be read"),
        (attached(b"Norberg \xe4"), "cannot be read"),
        (attached("Norberg", "text/plain; charset=hex"), "cannot be read"),
        (attached("Norberg", "application/dicom"), "cannot be read"),
        (attached("Norberg", WORD), "cannot be read"),
        (attached(json.dumps(PATIENT)), "cannot be read"),
    ],
)
def test_an_attachment_that_is_not_read_leaves_nothing(released, monkeypatch, attachment, cause):
    monkeypatch.setattr(socket, "socket", lambda *_: pytest.fail("A connection was opened."))
    (new,) = released(note(attachment=attachment | {"hash": "aGFzaA==", "size": 7}))
    assert new["content"][0]["attachment"].keys() == {"extension"}
    assert cause in released.warnings


def test_a_composition_keeps_its_sections_as_xhtml(released):
    div = '<div xmlns="http://www.w3.org/1999/xhtml"><p id="berg">Nor<b>berg</b> &lt;5</p></div>'
    narrative = {"status": "generated", "div": div}
    composition = result(
        resourceType="Composition",
        type=LOINC,
        date="2021-03-04",
        title="For Norberg",
        text=narrative,
        section=[{"title": "Plan", "section": [{"text": narrative}]}],
    )
    (new,) = released(bundle(composition, PATIENT, kind="document"))
    composition = new["entry"][0]["resource"]
    div = etree.fromstring(composition["section"][0]["section"][0]["text"]["div"])
    assert div.tag == "{http://www.w3.org/1999/xhtml}div"
    assert "".join(div.itertext()) == "[NAME] <5"
    assert composition["_date"]["extension"][0]["valueCode"] == "masked"
    assert "berg" not in json.dumps(new)


def test_dates_move_as_those_in_the_text_do(released):
    letter = note("Born 1971-03-14. Seen on 2021-07-04.", date="2021-07-04T12:30:00.5+02:00")
    letter, patient = released(letter, PATIENT, profile=SHIFT)
    born, seen = re.findall(r"\d{4}-\d\d-\d\d", text_of(letter))
    assert (patient["birthDate"], letter["date"]) == (born, f"{seen}T10:30:00Z")
    assert born != "1971-03-14"


@pytest.mark.parametrize(
    ("operator", "born", "effective", "issued"),
    [
        ("label", None, None, None),
        ("year", "1971", "2021", None),
        ("keep", "1971-03-14", "2021-07-04", "2021-07-04T12:30:00Z"),
    ],
)
def test_dates_follow_the_profile_and_no_old_age_shows(released, operator, born, effective, issued):
    old = PATIENT | {"id": "old1", "birthDate": f"{datetime.date.today().year - 91}-01-02"}
    patient, old, new = released(
        PATIENT,
        old,
        result(effectiveDateTime="2021-07-04", issued="2021-07-04T12:30:00Z"),
        profile={"locale": "en_GB", "operators": {"DATE": operator}},
    )
    assert patient.get("birthDate") == born and "birthDate" not in old
    assert (new.get("effectiveDateTime"), new.get("issued")) == (effective, issued)


@pytest.mark.parametrize(
    ("code", "value", "stays"),
    [
        ("Age", {"valueQuantity": {"value": 93, "unit": "years"}}, False),
        ("Onset", {"valueQuantity": {"value": 1120, "unit": "months"}}, False),
        ("Age", {"valueInteger": 93}, False),
        ("Age at onset", {"valueString": "93"}, False),
        ("Age", {"valueCodeableConcept": {"text": "93"}}, False),
        ("Age", {"valueInteger": 89}, True),
        ("Gestational age", {"valueQuantity": {"value": 200, "unit": "days"}}, True),
        ("Pulse", {"valueInteger": 93}, True),
        ("Telephone", {"valueInteger": 5550123}, False),
        ("Dose", {"valueQuantity": {"value": 5, "comparator": "ad", "unit": "mg"}}, False),
        ("Dose", {"valueQuantity": {"value": 5, "unit": "Norberg"}}, False),
    ],
)
def test_a_result_stays_whole_or_goes(released, code, value, stays):
    new, _ = released(result(code={"text": code}, **value), PATIENT)
    assert {name: new[name] for name in new if name.startswith("value")} == (value if stays else {})


def test_codes_and_precision_stay_and_nothing_else_does(released):
    local = [{"system": "http://kelbury.example/lab", "code": code} for code in ("HB", "Norberg")]
    ucum = {"system": "http://unitsofmeasure.org", "code": "g/dL", "unit": "g/dL"}
    given = result(
        code={"coding": [*LOINC["coding"], *local, {**LOINC["coding"][0], "code": "Norberg"}]},
        valueQuantity={"value": 7.125, "comparator": "<", **ucum},
        extension=[{"url": "x", "valueString": "Norberg"}],
        meta={"source": "Norberg"},
        _status={"id": "Norberg"},
        Norberg=1,
    )
    new, _ = released(json.dumps(given).replace("7.125", "7.10"), PATIENT)
    assert [each["code"] for each in new["code"]["coding"]] == ["718-7", "HB"]
    assert new["code"]["coding"][0] == LOINC["coding"][0]
    assert str(new["valueQuantity"].pop("value")) == "7.10"
    assert new["valueQuantity"] == {"comparator": "<", **ucum}
    assert not re.search("(?i)norberg|kelbury", json.dumps(new))


def test_a_modified_resource_is_left_out(released):
    report = result(resourceType="DiagnosticReport", result=[{"reference": "Observation/o1"}])
    modified = result(modifierExtension=[{"url": "not", "valueBoolean": True}])
    report, new = released(report, bundle(modified))
    assert "entry" not in new
    assert report["result"][0].keys() == {"identifier"}


def test_a_unit_that_is_the_patients_name_goes_with_its_result(released):
    patient = PATIENT | {"name": [{"family": "Weeks"}]}
    new, _ = released(result(valueQuantity={"value": 38, "unit": "weeks"}), patient)
    assert "valueQuantity" not in new and "codes and results" in released.warnings


def test_a_false_alarm_takes_no_bare_result_and_a_range_goes_with_its_ages(released):
    ranges = [{"low": {"value": 9}, "age": {"high": {"value": 2, "unit": "a"}}}]
    profile = {"words": [{"label": "X", "values": ["120/80"]}]}
    (new,) = released(result(valueString="120/80", referenceRange=ranges), profile=profile)
    assert new["valueString"] == "120/80" and "referenceRange" not in new


def test_two_patients_with_one_id_are_refused(released):
    other = PATIENT | {"name": [{"family": "Varga"}], "birthDate": "1980-01-01"}
    with pytest.raises(InputError, match="would become one"):
        released(bundle(PATIENT), bundle(other))
    married, _ = released(PATIENT | {"name": [{"family": "Varga"}]}, PATIENT)
    assert married["resourceType"] == "Patient"


def test_the_numbers_of_a_visit_and_of_insurance_are_known(released):
    patient = {"reference": "Patient/pat-4711"}
    visit = {"resourceType": "Encounter", "subject": patient, "identifier": [{"value": "V8812"}]}
    cover = {"resourceType": "Coverage", "beneficiary": patient, "subscriberId": "KW551"}
    letter, _ = released(note("At V8812, under KW551."), bundle(visit, cover))
    assert text_of(letter) == "At [ID], under [ID]."


def test_a_mother_is_known_in_her_newborns_notes(released):
    kin = {"resourceType": "RelatedPerson", "id": "r1", "patient": {"reference": "Patient/b1"}}
    mother = PATIENT | {"link": [{"other": {"reference": "RelatedPerson/r1"}, "type": "seealso"}]}
    letter, _ = released(note("Fed by adalind.", "Patient/b1"), bundle(kin, mother))
    assert text_of(letter) == "Fed by [NAME]."


def nested(depth):
    return '{"resourceType":"Bundle","entry":[{"resource":' * depth + "{}" + "}]}" * depth


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (nested(70), "nested over 200"),
        (json.dumps(note("x" * 9000), indent=1), "held whole"),
        (json.dumps(PATIENT)[:-9], "not whole, valid JSON"),
        (json.dumps(PATIENT) + '\n{"name": "Norberg"}', "line 2: this is no FHIR"),
        (
            json.dumps(
                bundle(*({"fullUrl": f"http://{at}/Patient/1", "resource": PATIENT} for at in "ab"))
            ),
            "another server",
        ),
    ],
    ids=["deep", "large", "cut", "mixed", "servers"],
)
def test_bad_input_is_refused_by_its_cause(released, monkeypatch, content, message):
    monkeypatch.setattr(fhir, "RESOURCE_BYTES", 10_000)
    with pytest.raises(InputError, match=message) as refusal:
        released(content)
    assert "Norberg" not in str(refusal.value)


def test_rows_with_a_text_field_are_still_a_table(tmp_path):
    (rows := tmp_path / "rows.jsonl").write_text('{"resourceType": "Note", "note": "Well."}\n')
    redact_files("rules", rows, tmp_path / "out.jsonl", text_field="note", keep="resourceType")
    assert (tmp_path / "out.jsonl").read_text() == rows.read_text()


def identifiers_in(value, name=""):
    if isinstance(value, dict):
        for key, each in value.items():
            is_shown = key == "display" and "reference" in value and name != "custodian"
            yield from re.findall(r"\w{4,}", each) if is_shown else identifiers_in(each, key)
    elif isinstance(value, list):
        for each in value:
            yield from identifiers_in(each, name)
    elif name in ("id", "family", "given", "birthDate", "value", "line", "reference"):
        yield value.rpartition("/")[2].rpartition("|")[2]


@pytest.mark.parametrize("folder", ["hospital/fhir-bulk", "../cases/hospital"])
def test_the_samples_lose_every_name_id_and_birth_date(corpora, tmp_path, folder):
    files = sorted((corpora / folder).glob("*.ndjson"))
    if not files:
        pytest.skip("The corpora have no FHIR samples")
    redact_files("rules", files, f"{tmp_path}/out/", key=KEY, profile=SHIFT)
    before = [json.loads(line) for file in files for line in file.read_text().splitlines()]
    after = "".join(file.read_text() for file in (tmp_path / "out").iterdir())
    assert len([valid(line) for line in after.splitlines()]) == len(before)
    assert after.count('"data"') == json.dumps(before).count('"data"')
    if any(each["resourceType"] == "Patient" for each in before):
        keys = re.findall(r'"resourceType":"(\w+)","id":"(\w+)"', after)
        references = re.findall(r'"reference":"(\w+)/(\w+)"', after)
        assert {kind for kind, _ in references} == {"Patient", "Practitioner"}
        assert set(references) <= set(keys)
    words = with_base64_decoded(after).casefold()
    secrets = {each.casefold() for each in identifiers_in(before)}
    assert secrets
    assert not [each for each in secrets if re.search(rf"\b{re.escape(each)}\b", words)]
