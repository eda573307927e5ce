import pytest
from presidio_analyzer import AnalyzerEngine, RecognizerRegistry
from presidio_analyzer.nlp_engine import SpacyNlpEngine
from runs import DEMO
from spacy import blank

from secfedner import InputError, Tagger
from secfedner.presidio import SecfednerRecognizer

NOTES = [document.text for document in DEMO.test[:10]]
TYPES = {"PER": "PERSON", "LOC": "LOCATION", "ORG": "ORGANIZATION", "DATE": "DATE_TIME"}


def engine_with(tagger, **settings):
    nlp = SpacyNlpEngine()
    nlp.nlp = {"en": blank("en")}
    own = SecfednerRecognizer(tagger, language="en", **settings)
    return AnalyzerEngine(RecognizerRegistry([own]), nlp)


def found(engine, text, **settings):
    return sorted((r.start, r.end, r.entity_type) for r in engine.analyze(text, "en", **settings))


@pytest.mark.parametrize("recall", [None, 0.9999])
def test_a_real_engine_gives_the_taggers_spans_under_presidios_names(model, recall):
    engine = engine_with(tagger := Tagger.load(model), recall=recall)
    for text in NOTES:
        expected = [(e.start, e.end, TYPES[e.label]) for e in tagger.tag(text, recall=recall)]
        assert found(engine, text) == expected and expected
        people = found(engine, text, entities=["PERSON"])
        assert people == [each for each in expected if each[2] == "PERSON"]


def test_labels_can_be_renamed_and_a_misspelt_one_is_refused(model):
    engine = engine_with(tagger := Tagger.load(model), labels={"LOC": "PLACE", "ORG": "PLACE"})
    assert sorted(engine.get_supported_entities()) == ["DATE_TIME", "PERSON", "PLACE"]
    assert "PLACE" in {kind for *_, kind in found(engine, " ".join(NOTES))}
    with pytest.raises(InputError, match="DATE, LOC, ORG, PER"):
        engine_with(tagger, labels={"PERSON": "PER"})
    with pytest.raises(TypeError):
        engine_with(model)
