import shutil
import subprocess
import sys
from pathlib import Path

import msgpack
import pytest
import spacy
from runs import DEMO
from spacy.tokens import Doc

from secfedner import Entity, InputError, Tagger
from secfedner.integrations.spacy import _annotated

FIXTURES = Path(__file__).parents[1] / "fixtures"
NOTES = [document.text for document in DEMO.test[:20]] + ["", " \n"]


def spans_of(spans):
    return [(span.start_char, span.end_char, span.label_) for span in spans]


def with_entities(doc, *words):
    """These words are found, wherever spaCy cuts."""
    places = [(doc.text.index(word), word) for word in words]
    return _annotated(doc, [Entity(a, a + len(w), "ID", w, 0.5) for a, w in places], "secfedner")


def pipeline(**config):
    nlp = spacy.blank("xx")
    nlp.add_pipe("secfedner", config=config)
    return nlp


def found_by(nlp):
    """With `recall`, even a tiny model gives spans, and scores that tell it from another."""
    docs = list(nlp.pipe(NOTES[:2]))
    groups = [doc.spans["secfedner"] for doc in docs]
    assert groups[0]
    return [(spans_of(group), group.attrs["scores"]) for group in groups]


def test_the_entry_point_needs_no_import_and_loads_no_torch():
    check = "assert spacy.blank('en').has_factory('secfedner')"
    check += "; assert 'secfedner.tagger' not in sys.modules"
    subprocess.run([sys.executable, "-c", f"import spacy, sys; {check}"], check=True)


def test_a_saved_pipeline_gives_the_taggers_spans_even_where_tokens_are_whole_lines(
    model, tmp_path
):
    nlp, tagger = spacy.blank("en"), Tagger.load(model)
    nlp.add_pipe("secfedner", config={"model": str(model)})
    nlp.to_disk(tmp_path)
    nlp = spacy.load(tmp_path)
    expected = [[(e.start, e.end, e.label) for e in tagger.tag(text)] for text in NOTES]
    lines = [Doc(nlp.vocab, w := t.splitlines(True), [False] * len(w)) for t in NOTES]
    for docs in (map(nlp, NOTES), nlp.pipe(NOTES, batch_size=7), nlp.pipe(lines)):
        docs = list(docs)
        assert [doc.text for doc in docs] == NOTES and expected[0]
        assert [spans_of(doc.ents) for doc in docs] == expected
        assert [spans_of(doc.spans["secfedner"]) for doc in docs] == expected
    scores = Doc(nlp.vocab).from_bytes(docs[0].to_bytes()).spans["secfedner"].attrs["scores"]
    assert scores == pytest.approx([entity.confidence for entity in tagger.tag(NOTES[0])], abs=1e-4)


def test_splitting_a_token_keeps_other_components_entities_spans_and_sentences():
    nlp = spacy.blank("en")
    nlp.add_pipe("sentencizer")
    doc = nlp("NHC4711x99 is at Kelbury General Hospital. Ask Ada_Norberg today.")
    doc.ents = [doc.char_span(17, 41, "ORG"), doc.char_span(59, 64, "DATE")]
    doc.spans["own"] = [doc.char_span(43, 58, "X"), doc[2:2]]
    before = spans_of(doc.sents)
    doc = with_entities(doc, "4711", "99", "Kelbury", "Norberg")
    assert [(span.text, span.label_) for span in doc.ents] == [
        *(("4711", "ID"), ("99", "ID"), ("Kelbury", "ID"), ("General Hospital", "ORG")),
        *(("Norberg", "ID"), ("today", "DATE")),
    ]
    assert [span.text for span in doc.spans["own"]] == ["Ask Ada_Norberg", ""]
    assert doc[doc.spans["own"][1].start].text == "at"
    assert spans_of(doc.sents) == before and len(before) == 2


def test_splitting_a_token_keeps_the_parse():
    words, heads = ["saw4711", "NHC99", "there", "Left"], [0, 0, 1, 3]
    doc = Doc(spacy.blank("en").vocab, words, heads=heads, deps=["ROOT", "obj", "adv", "ROOT"])
    doc = with_entities(doc, "4711", "99")
    assert [(token.text, token.head.text, token.dep_) for token in doc] == [
        *(("saw", "saw", "ROOT"), ("4711", "saw", "dep"), ("NHC", "saw", "obj")),
        *(("99", "NHC", "dep"), ("there", "NHC", "adv"), ("Left", "Left", "ROOT")),
    ]
    assert len(list(doc.sents)) == 2


def test_an_error_handler_gets_the_bad_document_and_the_others_go_on(model):
    nlp, failed = spacy.blank("en"), []
    nlp.add_pipe("secfedner", config={"model": str(model)})
    texts = [NOTES[0], "x" * 100_001, NOTES[1]]
    with pytest.raises(InputError, match="a word has over"):
        list(nlp.pipe(texts))
    nlp.set_error_handler(lambda name, component, docs, error: failed.extend(docs))
    assert [doc.text for doc in nlp.pipe(texts) if doc.ents] == NOTES[:2]
    assert [doc.text for doc in failed] == texts[1:2]


def test_a_bad_setting_is_refused_when_the_component_is_added(model):
    with pytest.raises(InputError, match="no finished model"):
        spacy.blank("en").add_pipe("secfedner", config={"model": "runs/nowhere"})
    with pytest.raises(InputError, match="recall"):
        spacy.blank("en").add_pipe("secfedner", config={"model": str(model), "recall": 99})


@pytest.mark.parametrize("name", ["v1/census-model", "v2/fine-model", "v9/combined"])
def test_a_saved_pipeline_needs_neither_its_place_nor_the_original_model(
    name, tmp_path, monkeypatch
):
    original = shutil.copytree(FIXTURES / name, tmp_path / "original")
    (original / "redaction.key").write_text("Zyxwvut" * 5)
    monkeypatch.chdir(tmp_path)
    nlp = pipeline(model="original", recall=0.99)
    expected = found_by(nlp)
    shutil.rmtree(original)
    nlp.to_disk("saved")
    monkeypatch.chdir(tmp_path.parent)
    moved = (tmp_path / "saved").rename(tmp_path / "moved")
    loaded = spacy.load(moved)
    assert found_by(loaded) == expected and loaded.pipe_labels == nlp.pipe_labels
    content = loaded.to_bytes()
    assert b"Zyxwvut" not in content and not list(moved.rglob("redaction.key"))
    assert found_by(type(nlp).from_config(nlp.config).from_bytes(content)) == expected


def test_a_saved_pipeline_finds_vectors_that_were_named_from_another_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(FIXTURES / "v1")
    nlp = pipeline(model="finished", vectors="vectors.txt", recall=0.99)
    nlp.to_disk(tmp_path / "first")
    monkeypatch.chdir(tmp_path)
    spacy.load("first").to_disk("second")
    monkeypatch.setenv("SECFEDNER_CACHE", str(tmp_path / "empty"))
    assert found_by(spacy.load("second")) == found_by(nlp)


def test_a_path_serves_where_it_overrides_the_copy_or_where_there_is_none(tmp_path):
    first, second = str(FIXTURES / "v2/fine-model"), str(FIXTURES / "v1/census-model")
    nlp, other = pipeline(model=first, recall=0.99), pipeline(model=second, recall=0.99)
    nlp.to_disk(tmp_path)
    overridden = spacy.load(tmp_path, config={"components.secfedner.model": second})
    assert found_by(overridden) == found_by(other) != found_by(nlp)
    assert found_by(other.from_disk(tmp_path)) == found_by(nlp)
    shutil.rmtree(tmp_path / "secfedner")
    assert found_by(spacy.load(tmp_path)) == found_by(nlp)
    with pytest.raises(InputError, match="no finished model"):
        spacy.load(tmp_path, config={"components.secfedner.model": "runs/nowhere"})


@pytest.mark.parametrize("content", [b"", b"\x01", msgpack.packb({"../model.json": b"{}"})])
def test_bytes_that_hold_no_model_are_refused(content):
    component = pipeline(model=str(FIXTURES / "v2/fine-model")).get_pipe("secfedner")
    with pytest.raises(InputError, match="bytes: the file is damaged"):
        component.from_bytes(content)
