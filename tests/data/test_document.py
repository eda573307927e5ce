import json
from dataclasses import replace

import pytest
from annotated import jsonl, read_content
from lxml import html
from samples import bioc_json, table

from secfedner import Document, Entity, read
from secfedner.data.options import ReadOptions, ReadWarnings
from secfedner.data.reading import read_source, retokenise

ROW = {"text": "Ada left", "label": [[0, 3, "PER"]]}
WITH_AN_ID = {
    "row": jsonl(ROW | {"id": 1, "Note ID": "n7"}),
    "meta": jsonl({"text": "Ada", "spans": [], "meta": {"id": "n7"}}),
    "texts": table(["id", "text", "label"], ["n7", "Ada", [[0, 3, "PER"]]]),
    "words": table(["doc_id", "sentence", "word", "tag"], ["n7", 1, "Ada", "B-PER"]),
    "columns": "# newdoc id = n7\nAda B-PER\n",
    "bioc": json.dumps({"documents": [bioc_json()["documents"][0] | {"id": "n7"}]}),
    "pubtator": "n7|t|Ada\nn7\t0\t3\tAda\tPER\n",
    "i2b2": '<a>\n<RECORD ID="n7"><TEXT><X>Ada</X></TEXT></RECORD></a>',
}


@pytest.mark.parametrize("format", WITH_AN_ID)
def test_a_document_has_the_id_that_its_file_gives_it(tmp_path, format):
    assert [document.id for document in read_content(tmp_path, WITH_AN_ID[format])] == ["n7"]


def test_a_file_of_one_document_lends_it_its_name(tmp_path):
    (tmp_path / "a.1.txt").write_text("Ada came")
    (tmp_path / "a.1.ann").write_text("T1\tPER 0 3\tAda\n")
    (tmp_path / "b.jsonl").write_text(jsonl(ROW, ROW | {"text": "Bob left"}))
    assert [document.id for document in read(tmp_path)] == ["a.1", None, None]


def test_the_id_survives_relabelling_and_cutting_and_is_no_part_of_the_content(tmp_path):
    (words,) = read_content(tmp_path, WITH_AN_ID["columns"])
    plain = Document(text=words.text, entities=words.entities, id="other")
    assert plain == words and hash(plain) == hash(words) and repr(plain) == "Document()"
    documents = read_source([words, plain], ReadOptions(label_map={"PER": "P"}), ReadWarnings())
    cut = retokenise(documents, "fine", True, ReadWarnings())
    assert [(each.id, each.entities[0].label) for each in cut] == [("n7", "P"), ("other", "P")]
    with pytest.raises(TypeError, match="`id` must be a string"):
        replace(plain, id=["n7"])


@pytest.mark.parametrize("to", ["jsonl", "conll"])
def test_convert_writes_no_id_since_a_files_name_may_be_a_patients(command, tmp_path, to):
    (tmp_path / "Lindqvist.jsonl").write_text(jsonl(ROW))
    status, out, _ = command("data", "convert", "Lindqvist.jsonl", "--to", to)
    assert status == 0 and "Ada" in out and "Lindqvist" not in out


def test_a_notebook_shows_the_text_with_its_entities_marked_and_no_markup_of_theirs():
    text = "<script>a</script> & Ada <i>Lind"
    places = [(25, 32, "<img src=x>"), (21, 28, "PER")]
    entities = [Entity(start, end, label, text[start:end]) for start, end, label in places]
    shown = html.fromstring(Document(text=text, entities=entities)._repr_html_())
    assert [element.tag for element in shown.iter()] == ["div", "mark", "b", "mark", "b"]
    assert shown.text_content() == "<script>a</script> & Ada <i> PERLind <img src=x>"
