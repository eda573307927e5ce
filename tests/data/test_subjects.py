import json
from pathlib import Path

import pytest
from annotated import jsonl, read_content, with_warnings
from samples import SAMPLES, bioc_json, table

from secfedner import InputError, read
from secfedner.data.id_fields import looks_like_an_id
from secfedner.data.options import ReadOptions, ReadWarnings
from secfedner.data.reading import read_source
from secfedner.data.subjects import folder_subjects, parse_subject
from secfedner.train.unlabelled import read_unlabelled

ROW = {"text": "Ada left", "label": [[0, 3, "PER"]]}
OWN = {"text": "Ada left", "entities": [[0, 3, "PER"]]}
ID = {"patient_id": "4711.0"}
REGION = {"value": {"start": 0, "end": 3, "labels": ["PER"]}}
WITH_AN_ID = {
    "doccano": jsonl(ROW | ID),
    "ours": jsonl(OWN | ID | {"subject": "Your visit"}),
    "prodigy": jsonl({"text": "Ada", "spans": [], "meta": ID}),
    "label studio": json.dumps(
        [{"data": {"text": "Ada"} | ID, "annotations": [{"result": [REGION]}]}]
    ),
    "hugging face": jsonl({"tokens": ["Ada"], "ner_tags": ["B-PER"]} | ID),
    "tab": json.dumps([json.loads(SAMPLES["tab.json"][1])[0] | ID]),
    "words": table(["patient_id", "sentence", "word", "tag"], ["4711.0", 1, "Ada", "B-PER"]),
    "unknown headings": table(["patient_id", "mot", "marque"], ["4711.0", "Ada", "B-PER"]),
    "texts": table(["patient_id", "text", "entities"], ["4711.0", "Ada", [[0, 3, "PER"]]]),
    "comment": "# patient_id = 4711.0\nAda B-PER\n",
    "bioc": json.dumps({"documents": [bioc_json()["documents"][0] | {"infons": ID}]}),
    "bioc xml": SAMPLES["bioc.xml"][1].replace(
        "</id>", '</id><infon key="patient_id">4711.0</infon>'
    ),
    "i2b2": '<a patient_id="4711.0">\n<TEXT><X>Ada</X></TEXT></a>',
    "i2b2 element": "<a>\n<patient_id>4711.0</patient_id><TEXT><X>Ada</X></TEXT></a>",
}
pytestmark = [pytest.mark.filterwarnings("ignore"), pytest.mark.usefixtures("flags_in_messages")]


def subjects_in(documents):
    return [document.subject for document in documents]


def assert_needs_the_flag(path):
    with pytest.raises(InputError, match="Add --subject patient_id, or --subject none") as caught:
        read(path)
    assert "4711" not in str(caught.value).removeprefix(str(path))
    assert subjects_in(read(path, subject="patient_id")) == ["4711"]
    assert subjects_in(read(path, subject="none")) == [None]


@pytest.mark.parametrize("format", WITH_AN_ID)
def test_a_patients_id_is_refused_until_it_is_named(tmp_path, format):
    (path := tmp_path / "notes").write_text(WITH_AN_ID[format], encoding="utf-8")
    assert_needs_the_flag(path)


@pytest.mark.parametrize("row", [ROW, {"word": "Ada", "tag": "B-PER"}])
def test_so_is_one_in_parquet(tmp_path, row):
    pa, pq = pytest.importorskip("pyarrow"), pytest.importorskip("pyarrow.parquet")
    spans = {"label": [{"start": 0, "end": 3, "label": "PER"}]} if "label" in row else {}
    pq.write_table(pa.Table.from_pylist([row | spans | {"patient_id": 4711.0}]), tmp_path / "a")
    assert_needs_the_flag(tmp_path / "a")


@pytest.mark.parametrize("key", ["patient_id", ("._.", "patient_id", None, None)])
def test_so_is_one_in_a_docbin(tmp_path, key):
    spacy = pytest.importorskip("spacy")
    doc = spacy.tokens.Doc(spacy.vocab.Vocab(), ["Ada"], ents=["B-PER"], user_data={key: 4711})
    spacy.tokens.DocBin(docs=[doc], store_user_data=True).to_disk(tmp_path / "a.spacy")
    assert_needs_the_flag(tmp_path / "a.spacy")


def test_so_is_one_in_unlabelled_text(tmp_path):
    (path := tmp_path / "a.jsonl").write_text(jsonl({"text": "Ada"} | ID))
    with pytest.raises(InputError, match="--subject patient_id"):
        read_unlabelled(path, ReadOptions(), ReadWarnings())
    named = read_unlabelled(path, ReadOptions(subject="patient_id"), ReadWarnings())
    assert subjects_in(named) == ["4711"]


def test_the_flag_that_is_offered_reaches_a_nested_id(tmp_path):
    content = jsonl(ROW | {"meta": {"patient": {"id": 7}}})
    with pytest.raises(InputError, match=r"--subject patient\.id,"):
        read_content(tmp_path, content)
    assert subjects_in(read_content(tmp_path, content, subject="patient.id")) == ["7"]


def test_which_names_look_like_a_patients_id():
    ids = "PatientID,MRN,subject_id,person_id,pat_id,NHS number,nhc,paciente,Nº historia,ptid"
    ids += ",id_paciente,Patienten-Nr.,source_patient_id,USUBJID,hospital_number,pat_mrn_id"
    others = "id,doc_id,note_id,row_id,hadm_id,path,patient_age,hospital,hospital_id,annotator"
    others += ",sent_id,_input_hash,_session_id,lead_time,pattern,text"
    assert [name for name in ids.split(",") if not looks_like_an_id(name)] == []
    assert [name for name in others.split(",") if looks_like_an_id(name)] == []


def test_one_patient_is_one_subject_however_the_id_was_saved(tmp_path):
    ids = [4711, 4711.0, "4711", "4711.0", " 4711 ", "04711", "4711.5"]
    content = jsonl(*(ROW | {"text": f"Ada {n}", "p": each} for n, each in enumerate(ids)))
    documents = read_content(tmp_path, content, subject="p")
    assert subjects_in(documents) == ["4711"] * 5 + ["04711", "4711.5"]


@pytest.mark.parametrize(
    "content", [jsonl(OWN | {"subject": "7.0"}), "-DOCSTART- subject=7.0\n\nAda B-PER\n"]
)
def test_our_own_subject_needs_no_flag_and_none_drops_it(tmp_path, content):
    for flag, subject in ((None, "7"), ("patient_id", "7"), ("none", None)):
        documents, said = with_warnings(read_content, tmp_path, content, subject=flag)
        assert (subjects_in(documents), said) == ([subject], "")


def notes(format, *people):
    """One file's content, with a note for each dict of fields."""
    rows = [{"id": f"n{number}"} | fields for number, fields in enumerate(people)]
    keys, values = list(rows[0]), [list(row.values()) for row in rows]
    attributes = [" ".join(f'{key}="{value}"' for key, value in row.items()) for row in rows]
    comments = ["".join(f"# {key} = {value}\n" for key, value in row.items()) for row in rows]
    bioc = bioc_json()["documents"][0]
    return {
        "doccano": jsonl(*(ROW | row for row in rows)),
        "prodigy": jsonl(*({"text": "Ada", "spans": [], "meta": row} for row in rows)),
        "hugging face": jsonl(*({"tokens": ["Ada"], "ner_tags": ["O"]} | row for row in rows)),
        "words": table([*keys, "word", "tag"], *([*own, "Ada", "B-PER"] for own in values)),
        "texts": table([*keys, "text", "label"], *([*own, "Ada", [[0, 3, "P"]]] for own in values)),
        "columns": "".join(f"# newdoc\n{own}Ada B-PER\n\n" for own in comments),
        "bioc": json.dumps({"documents": [bioc | {"infons": row} for row in rows]}),
        "i2b2": "<a>\n{}</a>".format(
            "".join(f"<RECORD {own}><TEXT><X>Ada</X></TEXT></RECORD>" for own in attributes)
        ),
    }[format]


FORMATS = ["doccano", "prodigy", "hugging face", "words", "texts", "columns", "bioc", "i2b2"]
SPLIT = "`patient_id` .* lies under another subject too.* Add --subject patient_id, or .* none"


@pytest.mark.parametrize("format", FORMATS)
def test_a_rows_own_id_cannot_make_two_subjects_of_one_patient(tmp_path, format):
    people = [{"patient_id": p, "mrn": f"m{int(float(p))}"} for p in ("4711", "12", "4711.0")]
    content = notes(format, *people)
    with pytest.raises(InputError, match=SPLIT) as caught:
        read_content(tmp_path, content, subject="id")
    assert "4711" not in str(caught.value).removeprefix(str(tmp_path))
    for flag, subjects in (
        ("patient_id", {"4711", "12"}),
        ("mrn", {"m4711", "m12"}),
        ("none", {None}),
    ):
        assert set(subjects_in(read_content(tmp_path, content, subject=flag))) == subjects


@pytest.mark.parametrize("format", FORMATS)
def test_nor_can_the_folders_of_batches(tmp_path, format):
    for batch, patients in (("january", "12"), ("march", "34")):
        (tmp_path / batch).mkdir()
        (tmp_path / batch / "a").write_text(notes(format, *({"patient_id": p} for p in patients)))
    assert set(subjects_in(read(tmp_path, subject="folder"))) == {"january", "march"}
    (tmp_path / "march/a").write_text(notes(format, {"patient_id": "3"}, {"patient_id": "2"}))
    with pytest.raises(InputError, match=SPLIT):
        read(tmp_path, subject="folder")


def test_nor_can_another_file_or_spelling_hide_it(tmp_path):
    (tmp_path / "a.jsonl").write_text(jsonl(ROW | {"id": 1, "meta": {"Patient ID": 7.0}}))
    (tmp_path / "b.jsonl").write_text(jsonl(ROW | {"id": 2, "patient_id": "7"}))
    both, by_row = sorted(tmp_path.iterdir()), ReadOptions(subject="id")
    for reader in (read_source, read_unlabelled):
        with pytest.raises(InputError, match=SPLIT):
            reader(both, by_row, ReadWarnings())
    begun = read_source(both, by_row, ReadWarnings(), checks_ids=False)
    assert subjects_in(begun) == ["1", "2"]


def test_a_missing_id_is_nobodys(tmp_path):
    rows = [{"patient_id": n, "mrn": mrn} for n, mrn in enumerate(["N/A", "N/A", "", "", None])]
    assert len(read_content(tmp_path, notes("doccano", *rows), subject="patient_id")) == 5


def test_nested_folders_are_refused_until_the_level_is_named(tmp_path):
    for folder in ("Lind/2020", "Lind/2021", "Okoro/2020"):
        (tmp_path / folder).mkdir(parents=True)
        (tmp_path / folder / "a.txt").write_text(f"Ada left in {folder}")
        (tmp_path / folder / "a.ann").write_text("T1\tPER 0 3\tAda\n")
    (tmp_path / "Okoro/2020/b.jsonl").write_text(jsonl(ROW))
    for pattern in ("", "*", "*/*", "*/*/a.ann"):
        given = sorted(tmp_path.glob(pattern)) if pattern else [tmp_path]
        with pytest.raises(InputError, match="--subject folder:1") as caught:
            read_source(given, ReadOptions(subject="folder"), ReadWarnings())
        assert "Lind" not in str(caught.value)
    assert subjects_in(read(tmp_path, subject="folder:1")) == ["Lind", "Lind", "Okoro", "Okoro"]
    assert subjects_in(read(tmp_path, subject="folder:2")) == ["2020", "2021", "2020", "2020"]
    assert subjects_in(read(tmp_path / "Lind", subject="folder:0")) == ["Lind", "Lind"]
    with pytest.raises(InputError, match="4 of 4 files are in no folder at level 3"):
        read(tmp_path, subject="folder:3")


def test_a_file_beside_the_peoples_folders_is_refused():
    files = [(Path("all", below), Path(below)) for below in ("p1/a", "p2/a", "stray")]
    assert list(folder_subjects(files[:2], None).values()) == ["p1", "p2"]
    with pytest.raises(InputError, match="side by side"):
        folder_subjects(files, None)


@pytest.mark.parametrize("given", ["folder:", "folder:-1", "folder:top"])
def test_a_level_must_be_a_number(given):
    with pytest.raises(InputError, match="is not a number"):
        parse_subject(given)


def test_namesakes_are_two_subjects(tmp_path):
    row = {"text": "Ada left.", "label": [[0, 3, "PER"]], "patient_name": "Ada"}
    rows = [json.dumps(row | {"patient_id": number}) for number in (1, 2)]
    (tmp_path / "a.jsonl").write_text("\n".join(rows))
    assert [each.subject for each in read(tmp_path / "a.jsonl", subject="patient_id")] == ["1", "2"]
