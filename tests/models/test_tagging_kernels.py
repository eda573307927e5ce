"""The C loops of tagging, against their twins in NumPy."""

import copy

import numpy as np
import pytest
from networks import TAGSET, build, scorer_of

from secfedner.models import crf
from secfedner.models.bilstm_crf import recent_gates
from secfedner.models.bilstm_crf.loops import LOOPS, SCORER
from secfedner.models.bilstm_crf.prediction import NetworkPredictor, emissions_of
from secfedner.models.bilstm_crf.scorer import Scorer
from secfedner.models.decoding import IN_NUMPY, decode
from secfedner.models.tagset import Tagset
from secfedner.vocab.words import Features

_kernels = pytest.importorskip(
    "secfedner.models.bilstm_crf._kernels", reason="the C kernels were not built"
)
LENGTHS = np.array([3, 1, 40, 2, 1, 17, 9])


def floats(*shape):
    return np.zeros(shape, np.float32)


def random_crf(tagset, spread=3):
    rng, tags = np.random.default_rng(len(tagset)), len(tagset)
    emissions = rng.normal(0, spread, (LENGTHS.sum(), tags)).astype(np.float32)
    emissions[:, 0] += np.log(tags) * spread / 2
    penalties = tagset.start, tagset.end, tagset.transitions + 3 * tagset.continues
    return emissions, crf.Chain(*(each + rng.normal(size=each.shape) for each in penalties))


def test_tagging_uses_the_kernels_where_they_were_built():
    assert SCORER is not Scorer and not set(LOOPS) & set(IN_NUMPY)


@pytest.mark.parametrize("hidden", [1, 16, 21, 50])
@pytest.mark.parametrize(("mode", "char_filters"), [("public", 0), ("hashed", 5), ("hybrid", 19)])
def test_scores_agree_at_every_size_of_a_block(hidden, mode, char_filters, tmp_path):
    network, features, _ = build([*range(1, 21), 1, 9], mode, tmp_path, char_filters, hidden)
    network.weights *= 0.5
    fast, plain = (emissions_of(scorer_of(network, kind), features) for kind in (SCORER, Scorer))
    np.testing.assert_allclose(fast, plain, atol=2e-5)


def test_a_sentences_scores_do_not_depend_on_what_is_tagged_with_it(tmp_path):
    network, features, sentences = build([*range(1, 15)], "hybrid", tmp_path, hidden=21)
    scorer = scorer_of(network)
    alone = [emissions_of(scorer, Features([s.words], features.vocabulary)) for s in sentences]
    assert np.array_equal(emissions_of(scorer, features), np.concatenate(alone))


@pytest.mark.parametrize("kind", [SCORER, Scorer])
@pytest.mark.parametrize("rows", [1, 7, 1000])
def test_words_that_were_tagged_before_change_no_bit_of_a_score(rows, kind, tmp_path, monkeypatch):
    network, features, sentences = build([*range(1, 9)] * 3, "hybrid", tmp_path, hidden=16)
    monkeypatch.setattr(recent_gates, "_MOST_BYTES", rows * 4 * 8 * 16)
    monkeypatch.setattr(recent_gates, "_WORDS_AT_ONCE", 3)
    scorer = scorer_of(network, kind)
    recent = recent_gates.RecentGates(scorer)
    for words in [*(s.words for s in sentences), ["Jose\u0301", "Jos\xe9", ""]] * 2:
        own = Features([words], features.vocabulary)
        assert np.array_equal(emissions_of(scorer, own, recent), emissions_of(scorer, own))
        assert len(recent._row_of) <= rows
    assert bool(recent._row_of) == (kind is SCORER)
    assert not copy.deepcopy(recent)._row_of


def test_new_weights_leave_nothing_of_the_old_ones(tmp_path):
    network, features, sentences = build([9, 5], "hashed", tmp_path)
    text = [sentence.words for sentence in sentences], [False, False]
    used, fresh = (NetworkPredictor(network.layout, TAGSET, features.vocabulary) for _ in "ab")
    used.load(network.weights)
    before = used.prepare(text)(None)
    assert used.prepare(text)(None) == before
    for each in used, fresh:
        each.load(network.weights * 2)
    assert used.prepare(text)(None) == fresh.prepare(text)(None) != before


@pytest.mark.parametrize("prefixes", ["BI", "BIES"])
@pytest.mark.parametrize("labels", [1, 4, 22, 50])
@pytest.mark.parametrize("spread", [1, 30])
def test_entities_and_probabilities_agree(prefixes, labels, spread):
    tagset = Tagset([f"L{number}" for number in range(labels)], prefixes)
    emissions, chain = random_crf(tagset, spread)
    for recall in (None, 0.6, 0.999):
        fast, plain = (
            decode(emissions, LENGTHS, chain, tagset, recall, loops) for loops in (LOOPS, IN_NUMPY)
        )
        assert any(fast.spans) and (fast.spans, fast.doubtful) == (plain.spans, plain.doubtful)
        assert fast.confidences == pytest.approx(plain.confidences, rel=1e-9)
        assert fast.misses == pytest.approx(plain.misses, abs=1e-9)
    for places in (np.arange(len(emissions)), np.array([3, 5, 43, 72]), np.arange(0)):
        fast, plain = (
            each.marginals(emissions, LENGTHS, chain, places) for each in (LOOPS, IN_NUMPY)
        )
        np.testing.assert_allclose(fast, plain, atol=1e-7)


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
@pytest.mark.parametrize("loops", [LOOPS, IN_NUMPY])
def test_scores_that_are_no_numbers_count_as_misses(value, loops):
    emissions, chain = random_crf(TAGSET)
    emissions[:] = value
    found = decode(emissions, LENGTHS, chain, TAGSET, None, loops)
    in_entities = [sum(end - start for start, end, _ in spans) for spans in found.spans]
    assert np.add(found.misses, in_entities).tolist() == LENGTHS.tolist()


def fitting_arguments():
    lengths, words = np.array([2, 1]), np.zeros(3)
    chain = floats(3, 2), np.zeros(2), np.zeros(2), np.zeros(4), np.ones(4)
    found = words.astype(int), words.copy(), words.copy(), words.astype(bool)
    windows = np.zeros((2, 3), int), np.zeros(1, int), floats(3, 5, 4)
    return {
        "best_responses": [4, *windows, floats(4)],
        "layer": [2, floats(5), floats(2, 48), floats(3, 2), floats(3, 5)],
        "lstm_outputs": [2, lengths, np.arange(3), floats(3, 128), floats(2, 128), floats(3, 4)],
        "crf_tags": [2, lengths, *chain, np.zeros(4, bool), np.zeros(1), *found],
        "crf_marginals": [2, lengths, *chain, np.array([0, 2]), floats(2, 2)],
    }


@pytest.mark.parametrize("name", ["layer", "lstm_outputs", "crf_tags", "crf_marginals"])
def test_an_array_that_is_too_short_is_refused(name):
    kernel, arguments = getattr(_kernels, name), fitting_arguments()[name]
    assert kernel(*arguments) is None
    for place in range(1, len(arguments)):
        with pytest.raises(ValueError, match="do not fit"):
            kernel(*arguments[:place], arguments[place].ravel()[:-1], *arguments[place + 1 :])


@pytest.mark.parametrize(
    ("name", "place", "wrong"),
    [
        ("best_responses", 2, [2]),
        ("lstm_outputs", 1, [1, 2]),
        ("lstm_outputs", 1, [3, 0]),
        ("lstm_outputs", 2, [0, 1, 3]),
        ("lstm_outputs", 2, [0, -1, 2]),
        ("crf_tags", 1, [4, -1]),
        ("crf_tags", 1, [2**62, 2**62]),
        ("crf_marginals", 7, [2, 0]),
        ("crf_marginals", 7, [-1, 0]),
        ("crf_marginals", 7, [0, 3]),
    ],
)
def test_a_length_or_a_place_out_of_range_is_refused(name, place, wrong):
    kernel, arguments = getattr(_kernels, name), fitting_arguments()[name]
    assert kernel(*arguments) is None
    arguments[place] = np.array(wrong)
    with pytest.raises(ValueError, match="do not fit"):
        kernel(*arguments)
