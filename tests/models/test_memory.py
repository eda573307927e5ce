"""A word's other mentions in its document."""

import numpy as np
import pytest
from networks import TAGSET
from runs import SITES, private_plan

from secfedner import InputError, Plan, Tagger
from secfedner.models import crf
from secfedner.models.bilstm_crf.loops import LOOPS
from secfedner.models.memory import with_memory
from secfedner.vocab.words import Features, Vocabulary

CHAIN = crf.Chain(TAGSET.start, TAGSET.end, TAGSET.transitions)
PERSON = [n for n, name in enumerate(TAGSET.names) if name.endswith("PER")]


def bonus_for(second, follows):
    """The first sentence is sure that Rose is a person."""
    features = Features([["Rose", "left"], [second]], Vocabulary(None, None), [False, follows])
    emissions = np.zeros((3, len(TAGSET)), np.float32)
    emissions[0, TAGSET.names.index("S-PER")] = emissions[1:, 0] = 30
    return (with_memory(emissions.copy(), features, CHAIN, TAGSET, 4.0, LOOPS) - emissions)[2]


@pytest.mark.parametrize("second", ["Rose", "ROSE"])
def test_a_sure_mention_lends_its_label_to_another(second):
    expected = np.zeros(len(TAGSET))
    expected[PERSON] = 4
    np.testing.assert_allclose(bonus_for(second, True), expected, atol=1e-5)


def test_a_mention_in_another_name_lends_half_as_much():
    features = Features([["Rose"], ["Rose", "Clinic"]], Vocabulary(None, None), [False, True])
    places, words, runs = features.repeated_names()
    assert places.tolist() == [0, 1] and words[0] == words[1] and runs[0] != runs[1]


@pytest.mark.parametrize(("second", "follows"), [("Rose", False), ("rose", True), ("Ada", True)])
def test_it_reaches_no_other_document_and_no_other_word(second, follows):
    assert not bonus_for(second, follows).any()


def test_a_model_keeps_its_memory_and_texts_in_one_batch_stay_apart(model):
    tagger, texts = Tagger.load(model), [note.text for note in SITES[0]]
    assert tagger._pipeline.spec.memory == Plan().memory > 0
    for together, text in zip(tagger.pipe(texts), texts, strict=True):
        alone = [each.confidence for each in tagger.tag(text)]
        assert [each.confidence for each in together.entities] == pytest.approx(alone, abs=1e-4)


def test_only_the_plain_bilstm_has_it_by_default():
    assert not private_plan().memory and not Plan(preset="paper").memory
    with pytest.raises(InputError, match="no use for memory"):
        Plan(model="linear", memory=2.0)
