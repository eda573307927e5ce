"""Exports that would teach the model that names are not entities."""

import json
import re

import pytest
from annotated import found, jsonl, read_content, with_warnings

from secfedner import InputError, read

pytestmark = pytest.mark.usefixtures("flags_in_messages")

TEXT, ENTITIES = "Ada left Köln.", [("Ada", "PER"), ("Köln", "LOC")]
ADA, KOLN = [0, 3, "PER"], [9, 13, "LOC"]


def test_each_members_copy_of_a_text_is_merged_and_counted(tmp_path):
    for name, marks in {"admin": [], "anna": [ADA], "ben": [ADA, KOLN]}.items():
        (tmp_path / name).write_text(jsonl({"text": TEXT, "label": marks}), "utf-8")
    documents, said = with_warnings(read, tmp_path)
    assert len(documents) == 1 and found(documents) == ENTITIES
    assert "merged into one: 2" in said and "mark different entities" in said


def test_copies_are_never_merged_across_subjects(tmp_path):
    content = jsonl(*({"text": TEXT, "label": [m], "p": p} for m, p in ((ADA, 1), (KOLN, 2))))
    documents = read_content(tmp_path, content, subject="p")
    assert [(d.subject, *found([d])) for d in documents] == list(zip("12", ENTITIES, strict=True))


def test_prodigys_binary_rows_become_one_document(tmp_path):
    spans = [dict(zip(("start", "end", "label"), m, strict=True)) for m in (ADA, KOLN, [4, 8, "X"])]
    answers = "accept", "accept", "reject"
    rows = [{"text": TEXT, "spans": [s], "answer": a} for s, a in zip(spans, answers, strict=True)]
    unanswered = {"text": "Bo", "answer": None}
    documents, said = with_warnings(read_content, tmp_path, jsonl(*rows, unanswered))
    assert len(documents) == 1 and found(documents) == ENTITIES and "not annotated: 1" in said
    with pytest.raises(InputError, match="line 4: other rows have an `answer`"):
        read_content(tmp_path, jsonl(*rows, {"text": "Bo"}))


@pytest.mark.parametrize(("empty", "is_warned"), [(36, True), (10, False)])
def test_a_high_share_of_documents_with_no_entity_is_a_warning(tmp_path, empty, is_warned):
    rows = ({"text": f"{TEXT} {n}", "label": [ADA] * (n >= empty)} for n in range(40))
    said = with_warnings(read_content, tmp_path, jsonl(*rows))[1]
    assert (f"{empty} of 40 documents have no entity" in said) == is_warned


def work(start, end, label, **more):
    return {"result": [{"value": {"start": start, "end": end, "labels": [label]}}], **more}


def test_a_rejected_review_is_left_out(tmp_path):
    every = [work(*ADA, reviews=[{"accepted": True}]), work(*KOLN, reviews=[{"accepted": False}])]
    content = json.dumps([{"data": {"text": TEXT}, "annotations": every}])
    documents, said = with_warnings(read_content, tmp_path, content)
    assert found(documents) == ENTITIES[:1] and "a review rejected them: 1" in said


def test_label_studios_target_storage_is_read(tmp_path):
    content = json.dumps(work(*ADA, task={"data": {"text": TEXT}}))
    assert found(read_content(tmp_path, content)) == ENTITIES[:1]


def test_a_url_is_not_taken_for_the_text(tmp_path):
    data = {"text": "https://127.0.0.1/notes/1.txt", "note": TEXT}
    content = json.dumps([{"data": data, "annotations": [work(*ADA)]}])
    with pytest.raises(InputError, match=r"each text is a URL.*--text-field"):
        read_content(tmp_path, content)
    assert found(read_content(tmp_path, content, text_field="note")) == ENTITIES[:1]


# What stands before the names, and how long the tool took it to be.
PREFIXES = {
    "utf-16": ("😀😀 ", 5),
    "bytes": ("éé ", 5),
    "graphemes": ("e\u0301e\u0301e\u0301 ", 4),
    "graphemes, or lf": ("aa\r\n\r\n\r\n", 5),
    "crlf": ("a\n\n", 5),
    "inclusive": ("", 0),
}


@pytest.mark.parametrize("cause", PREFIXES)
def test_wrong_offsets_are_refused_with_the_flag_that_reads_them(tmp_path, cause):
    (prefix, at), less = PREFIXES[cause], cause == "inclusive"
    marks = [[at + 10, at + 16 - less, "PER"], [at + 27, at + 35 - less, "LOC"]]
    rows = [
        {"text": f"{prefix}Yesterday Secret travelled Kelmouth afterwards {n}", "label": marks}
        for n in range(3)
    ]
    with pytest.raises(InputError, match="the offsets look wrong") as refusal:
        with_warnings(read_content, tmp_path, jsonl(*rows))
    unit = re.search(r"Add --offsets (\S+) to read", str(refusal.value))[1]
    assert unit in cause and "Secret" not in str(refusal.value)
    documents = read_content(tmp_path, jsonl(*rows), offsets=unit)
    assert found(documents) == [("Secret", "PER"), ("Kelmouth", "LOC")] * 3


def test_parts_of_words_can_be_read_on_purpose(tmp_path):
    rows = jsonl(*({"text": f"Harwickklinik {n}", "label": [[0, 7, "LOC"]]} for n in range(4)))
    with pytest.raises(InputError, match="add --offsets code-points"):
        read_content(tmp_path, rows)
    documents = with_warnings(read_content, tmp_path, rows, offsets="code-points")[0]
    assert found(documents) == [("Harwick", "LOC")] * 4


def test_a_script_without_spaces_has_no_inside_of_a_word(tmp_path):
    rows = ({"text": f"他去了北京大学{n}", "label": [[3, 5, "LOC"]]} for n in range(4))
    assert found(read_content(tmp_path, jsonl(*rows))) == [("北京", "LOC")] * 4


def test_stacked_tags_are_overlaps_and_no_new_label(tmp_path):
    content = "Harwick B-LOC|B-ORG\nGeneral I-ORG\nis O\nin O\nKöln B-LOC\n"
    documents, said = with_warnings(read_content, tmp_path, content)
    assert found(documents) == [("Harwick General", "ORG"), ("Köln", "LOC")] and "overlap" in said


def test_label_studios_one_marker_does_not_make_its_tasks_one_document(tmp_path):
    content = "-DOCSTART- -X- O\n" + "Ada -X- _ B-PER\nleft -X- _ O\n\n" * 3
    (document,), said = with_warnings(read_content, tmp_path, content)
    assert not document.is_delimited and "do not mark where a task begins" in said


@pytest.mark.parametrize("content", ["sentence,tag\n1,B-PER\n1,O\n2,O\n", "1,B-PER\n1,O\n2,O\n"])
def test_ids_are_not_taken_for_words(tmp_path, content):
    with pytest.raises(InputError, match=r"no column of words|no headings"):
        read_content(tmp_path, content, "a.csv")
