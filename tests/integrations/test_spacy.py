import subprocess
import sys

import pytest
import spacy
from runs import DEMO
from spacy.tokens import Doc

from secfedner import Entity, InputError, Tagger
from secfedner.integrations.spacy import Component

NOTES = [document.text for document in DEMO.test[:20]] + ["", " \n"]


def spans_of(spans):
    return [(span.start_char, span.end_char, span.label_) for span in spans]


class Fixed:
    """Finds these words, wherever spaCy cuts."""

    labels = ("ID",)

    def __init__(self, *words):
        self.words = words

    def tag(self, text, recall):
        starts = [text.index(word) for word in self.words]
        return [
            Entity(a, a + len(w), "ID", w, 0.5) for a, w in zip(starts, self.words, strict=True)
        ]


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
    doc = Component("own", Fixed("4711", "99", "Kelbury", "Norberg"), None, "secfedner")(doc)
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
    doc = Component("own", Fixed("4711", "99"), None, "secfedner")(doc)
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
