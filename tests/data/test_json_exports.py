import json

import pytest
from annotated import found, jsonl, read_content, with_warnings, words_of

from secfedner import InputError

pytestmark = [pytest.mark.filterwarnings("error"), pytest.mark.usefixtures("flags_in_messages")]
TEXT, ENTITIES = "Ada left Köln.", [("Ada", "PER"), ("Köln", "LOC")]
TRIPLES = [[0, 3, "PER"], [9, 13, "LOC"]]
SPANS = [{"start": start, "end": end, "label": label} for start, end, label in TRIPLES]


def annotation(spans=SPANS, **more):
    values = [
        {
            "start": s["start"],
            "end": s["end"],
            "labels": [s["label"]],
            "text": TEXT[s["start"] : s["end"]],
        }
        for s in spans
    ]
    others = [
        {"type": "relation", "from_id": "a"},
        {"type": "choices", "value": {"choices": ["x"]}},
    ]
    return {"result": [{"type": "labels", "value": value} for value in values] + others, **more}


ROWS = {
    "jsonl": {"text": TEXT, "entities": SPANS},
    "doccano": {"text": TEXT, "label": TRIPLES},
    "doccano labels": {"text": TEXT, "labels": TRIPLES, "meta": {}},
    "doccano entities": {
        "text": TEXT,
        "label": ["news"],
        "entities": [{"start_offset": a, "end_offset": b, "label": c} for a, b, c in TRIPLES],
    },
    "prodigy": {"text": TEXT, "spans": SPANS, "answer": "accept", "tokens": [{"text": "Ada"}]},
    "label-studio": {
        "data": {"source": "a ward far away", "note": TEXT},
        "annotations": [annotation()],
    },
    "huggingface": {"tokens": ["Ada", "left", "Köln"], "ner_tags": ["B-PER", "O", "B-LOC"]},
}
LAYOUTS = {
    "lines": lambda rows: jsonl(*rows),
    "windows": lambda rows: ("\ufeff" + jsonl(*rows) + "\n").replace("\n", "\r\n"),
    "array": json.dumps,
    "indented": lambda rows: json.dumps(rows, indent=2, ensure_ascii=False).encode("utf-16"),
}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("tool", ROWS)
def test_each_export_is_detected_and_can_be_named(tmp_path, tool, layout):
    content = LAYOUTS[layout]([ROWS[tool] | {"meta": {"patient": n}} for n in (7, 8)])
    documents = read_content(tmp_path, content, "export", subject="patient")
    assert found(documents) == ENTITIES * 2 and [d.subject for d in documents] == ["7", "8"]
    assert read_content(tmp_path, content, format=tool.split()[0], subject="patient") == documents


def test_prodigys_rejected_and_ignored_rows_are_left_out_and_counted(tmp_path):
    rows = [ROWS["prodigy"] | {"answer": answer} for answer in ("reject", "accept", "ignore")]
    content = jsonl(*rows, {"text": "Nothing.", "answer": "accept"})
    documents, said = with_warnings(read_content, tmp_path, content)
    assert len(documents) == 2 and found(documents) == ENTITIES
    assert "rejected or ignored: 2" in said and "with those rows: 4" in said


def test_label_studio_takes_one_annotation_of_a_task_and_counts_the_rest(tmp_path):
    every = [
        [annotation(ground_truth=True), annotation(SPANS[:1])],
        [annotation(), annotation(SPANS[1:]), annotation(was_cancelled=True)],
        [annotation(was_cancelled=True)],
        [],
        [annotation([])],
    ]
    tasks = [{"data": {"p": n, "note": TEXT}, "annotations": own} for n, own in enumerate(every)]
    documents, said = with_warnings(read_content, tmp_path, json.dumps(tasks), subject="p")
    assert [d.text for d in documents] == [TEXT] * 3 and found(documents) == ENTITIES + ENTITIES[1:]
    assert "other annotations: 3" in said and "cancelled annotations: 4" in said
    assert "or rejected ones: 2 (first in" in said and "item 3" in said


def test_integer_tags_need_their_names(tmp_path):
    content = jsonl({"tokens": ["Ada", "left"], "ner_tags": [1, 0]})
    with pytest.raises(InputError, match=r"line 1: the tags are integers.*--tag-names"):
        read_content(tmp_path, content)
    with pytest.raises(InputError, match="not one of the 1 that have names"):
        read_content(tmp_path, content, tag_names=["O"])
    assert found(read_content(tmp_path, content, tag_names=["O", "B-PER"])) == ENTITIES[:1]


def test_a_line_separator_inside_a_text_does_not_end_the_row(tmp_path):
    (document,) = read_content(tmp_path, jsonl({"text": "a\u2028\x85Bo", "label": [[3, 5, "P"]]}))
    assert found([document]) == [("Bo", "P")]


def test_converted_words_that_an_edit_left_behind_are_cut_anew(tmp_path):
    row = {"text": "Ada's cat", "sentences": [["Ada's", "cat"]], "entities": SPANS[:1]}
    documents, said = with_warnings(read_content, tmp_path, jsonl(row))
    assert words_of(documents) == [("Ada", "'", "s", "cat")] and "cut anew: 1" in said


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (jsonl(ROWS["jsonl"]) + '{"text": "Secret', "line 2: this is not whole JSON"),
        ('[\n{"text": "Secret"},\n{"text": Secret}]', "line 3: this is not whole JSON"),
        (jsonl(ROWS["jsonl"], ["Secret"]), "line 2: this is not a JSON object"),
        (jsonl({"text": "Secret", "marks": TRIPLES}), "no row has entities under a known key"),
        (jsonl({"body": "Secret", "label": []}), "--text-field"),
        (jsonl({"text": "Secret", "label": ["Secret"]}), "not a span"),
        (jsonl({"text": "Secret", "label": [[0, 7, "P"]]}), "do not fit the text"),
        (jsonl({"text": "Secret", "label": [[-1, 3, "P"]]}), "do not fit the text"),
        (jsonl({"text": "Secret", "label": [[3, 1, "P"]]}), "do not fit the text"),
        (jsonl({"text": "Secret", "label": [[0.5, 3, "P"]]}), "not a whole number"),
        (jsonl({"text": "Secret", "label": [[0, 3, None]]}), "label is missing"),
        (jsonl({"text": "Secret", "label": [[0, 3, "\x1b[2J"]]}), "control codes"),
        (jsonl({"tokens": ["Secret"], "ner_tags": ["O", "O"]}), "1 tokens but 2 tags"),
        (jsonl({"tokens": ["Secret"], "ner_tags": ["Secret"]}), "not well formed"),
        (jsonl({"data": {"a": "Secret", "b": "x"}, "annotations": [{}]}), "--text-field"),
        (jsonl(ROWS["jsonl"] | {"secfedner_version": 2}), "newer release"),
        ("[]", "no sentences"),
    ],
    ids=lambda value: value[-30:],
)
def test_a_bad_export_is_refused_without_quoting_it(tmp_path, content, message):
    with pytest.raises(InputError, match=message) as caught:
        read_content(tmp_path, content)
    assert "Secret" not in str(caught.value) and caught.value.__context__ is None


def test_different_spans_under_two_keys_must_be_chosen_from(tmp_path):
    content = jsonl({"text": TEXT, "entities": SPANS[:1], "label": TRIPLES[1:]})
    with pytest.raises(InputError, match="`entities`, `label` hold different entities"):
        read_content(tmp_path, content)
    assert found(read_content(tmp_path, content, tag_column="label")) == ENTITIES[1:]
    assert found(read_content(tmp_path, content, tag_column="entities,label")) == ENTITIES
    mixed = jsonl(ROWS["prodigy"], ROWS["doccano"] | {"text": TEXT + " Bye."})
    assert found(read_content(tmp_path, mixed)) == ENTITIES * 2


def test_label_studios_regions_without_labels_are_counted(tmp_path):
    task = {"data": {"text": TEXT}, "annotations": [annotation()]}
    values = [{"labels": [], "start": 4, "end": 8}, {"taxonomy": [], "start": 5, "end": 8}]
    values.append({"choices": ["sure"], "start": 0, "end": 3})
    task["annotations"][0]["result"] += [{"value": value} for value in values]
    documents, said = with_warnings(read_content, tmp_path, jsonl(task))
    assert found(documents) == ENTITIES and "no `labels`: 2" in said


def test_a_row_that_says_it_is_no_document_is_none(tmp_path):
    (document,) = read_content(tmp_path, jsonl(ROWS["doccano"] | {"is_document": False}))
    assert not document.is_delimited
