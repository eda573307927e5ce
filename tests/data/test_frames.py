"""A DataFrame is read like the same rows in a file."""

import subprocess
import sys

import pandas as pd
import pytest
from annotated import found, jsonl, read_content, with_warnings

from secfedner import InputError, read
from secfedner.data.options import ReadOptions, ReadWarnings
from secfedner.data.reading import paths_of, read_source
from secfedner.train.unlabelled import read_unlabelled

pytestmark = pytest.mark.usefixtures("flags_in_messages")

SPANS = [
    {"id": 1, "text": "Zoë 😀 left Rome", "label": [[0, 3, "PER"], [11, 15, "LOC"]], "mrn": 4711},
    {"id": 2, "text": "Nobody came", "label": [], "mrn": 12},
    {"id": 3, "text": "Not yet annotated", "label": None, "mrn": None},
    {"id": 4, "text": "Zoë is back", "label": [[0, 3, "PER"]], "mrn": 4711},
]
TOKENS = [{"tokens": ["Zoë", "left"], "ner_tags": [1, 0], "mrn": 4711}]
WORDS = [
    {"doc": doc, "sentence": 1, "word": word, "tag": tag, "mrn": 4711}
    for doc, word, tag in (("a", "Zoë", "B-PER"), ("a", '"', "O"), ("b", "left,", "O"))
]


@pytest.mark.parametrize(
    ("rows", "options"), [(SPANS, {}), (TOKENS, {"tag_names": ["O", "B-PER"]}), (WORDS, {})]
)
def test_documents_warnings_and_refusals_are_those_of_the_file(tmp_path, rows, options):
    frame, path = pd.DataFrame(rows), tmp_path / "rows"
    path.write_text(frame.to_csv(index=False) if rows is WORDS else jsonl(*rows))
    (documents, said), (expected, said_of_file) = (
        with_warnings(read, each, subject="mrn", **options) for each in (frame, path)
    )
    assert documents == expected and found(documents)[0] == ("Zoë", "PER")
    assert documents[0].subject == "4711" and said.split(":")[0] == said_of_file.split(":")[0]
    with pytest.raises(InputError, match=r"^DataFrame, .* Add --subject mrn"):
        read(frame, **options)


@pytest.mark.filterwarnings("ignore")
def test_an_index_with_a_name_is_a_column():
    frame = pd.DataFrame(SPANS).set_index("mrn")
    assert [document.id for document in read(frame, subject="mrn")] == ["1", "2", "4"]
    with pytest.raises(InputError, match=r"row 4: .* under another subject"):
        read(frame, subject="id")


@pytest.mark.filterwarnings("ignore")
def test_cells_may_hold_arrays_tuples_entities_or_their_printed_forms(tmp_path):
    expected = read_content(tmp_path, jsonl(SPANS[0]), subject="none")
    text, entities = expected[0].text, expected[0].entities
    triples = [(entity.start, entity.end, entity.label) for entity in entities]
    for cell in (triples, entities, pd.Series(triples).to_numpy(), repr(triples)):
        assert read(pd.DataFrame([{"text": text, "entities": cell}])) == expected


@pytest.mark.parametrize(
    ("frame", "message"),
    [
        (pd.DataFrame(), "the table has no sentences"),
        (pd.DataFrame({"a": ["Secret"], "b": [1]}), "there are no headings such as"),
        (pd.DataFrame([["Secret", "x"]], columns=["text", "text"]), "a name of its own"),
        (pd.DataFrame({"text": [b"Secret\xff"], "label": [[]]}), "a name of its own"),
        (pd.Series(["Secret"]), "a pandas DataFrame"),
    ],
)
def test_a_frame_that_holds_no_annotations_is_refused(frame, message):
    with pytest.raises(InputError, match=message) as caught:
        read(frame)
    assert "Secret" not in str(caught.value)


def test_frames_mix_with_files_and_serve_as_unlabelled_text(tmp_path):
    (path := tmp_path / "a").write_text(jsonl(SPANS[0]))
    frame, options = pd.DataFrame(SPANS), ReadOptions(subject="mrn")
    assert len(read_source([path, frame], options, ReadWarnings())) == 3
    assert paths_of([path, frame]) is None
    texts = read_unlabelled(frame[["text", "mrn"]].dropna(), options, ReadWarnings())
    assert [document.subject for document in texts] == ["4711", "12", "4711"]


def test_reading_a_file_does_not_import_pandas(tmp_path):
    (path := tmp_path / "a").write_text("Ada B-PER\n")
    code = "import sys, secfedner; secfedner.read(sys.argv[1]); sys.exit('pandas' in sys.modules)"
    subprocess.run([sys.executable, "-c", code, path], check=True)
