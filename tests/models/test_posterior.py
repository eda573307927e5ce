"""Confidences, `recall` and the partial loss, against sums over every path."""

import itertools

import numpy as np
import pytest
from networks import TAGSET, WITHOUT_LOC, build, scorer_of

from secfedner.data.tags import spans_from_tags
from secfedner.models import crf
from secfedner.models.bilstm_crf import prediction
from secfedner.models.bilstm_crf.layout import ParameterLayout
from secfedner.models.bilstm_crf.network import Network
from secfedner.models.packing import Packing
from secfedner.models.tagset import Tagset


def every_path(emissions, chain, tagset):
    """The spans of each well-formed path, with its probability."""
    paths = np.array(list(itertools.product(range(len(tagset)), repeat=len(emissions))))
    scores = chain.start[paths[:, 0]] + chain.end[paths[:, -1]]
    scores += emissions[np.arange(len(emissions)), paths].sum(axis=1)
    scores += chain.transitions[paths[:, :-1], paths[:, 1:]].sum(axis=1)
    chances = np.exp(scores - np.logaddexp.reduce(scores))
    pairs = zip(paths, chances, strict=True)
    return [(spans_from_tags([tagset.names[t] for t in path]), p) for path, p in pairs if p]


@pytest.mark.parametrize("prefixes", ["BI", "BIES"])
@pytest.mark.parametrize("recall", [None, 0.6])
def test_a_confidence_is_the_probability_of_exactly_that_entity(prefixes, recall, tmp_path):
    _, features, _ = build([4, 1, 3, 4, 2, 4], "public", tmp_path)
    tagset = Tagset(["LOC", "PER"], prefixes)
    network = Network(ParameterLayout(len(tagset), 6, 3), tagset)
    network.weights[:] = np.random.default_rng(3).normal(0, 0.7, network.layout.size)
    network.layout.split(network.weights)["transitions"] += 2 * tagset.continues
    spans, confidences, *_ = prediction.predict(scorer_of(network), features, recall)
    emissions = np.split(prediction.emissions_of(scorer_of(network), features), features.starts[1:])
    exact = [
        sum(chance for path, chance in every_path(scores, network.chain(), tagset) if span in path)
        for scores, found in zip(emissions, spans, strict=True)
        for span in found
    ]
    assert any(span.end - span.start > 1 for found in spans for span in found)
    assert confidences == pytest.approx(exact, rel=1e-6)


def test_a_higher_recall_covers_all_that_a_lower_one_does(tmp_path):
    network, features, _ = build([60, 30, 9], "hashed", tmp_path)
    network.layout.split(network.weights)["output_bias"][0] += 4

    def covered(recall):
        found = prediction.predict(scorer_of(network), features, recall).spans
        return {
            (n, word) for n, spans in enumerate(found) for a, b, _ in spans for word in range(a, b)
        }

    assert covered(None) == covered(1e-9) < covered(0.95) < covered(0.99) < covered(1 - 1e-9)
    assert len(covered(1 - 1e-9)) == 99


def test_the_partial_loss_sums_the_paths_that_differ_only_in_the_unannotated_type():
    rng = np.random.default_rng(0)
    emissions, moves = rng.normal(size=(4, 9)), rng.normal(size=(9, 9))
    chain = crf.Chain(TAGSET.start, TAGSET.end, TAGSET.transitions + moves)
    gold = np.array([0, 0, TAGSET.names.index("S-PER"), 0], np.int16)
    agreeing = sum(
        chance
        for spans, chance in every_path(emissions, chain, TAGSET)
        if [span for span in spans if span.label != "LOC"] == [(2, 3, "PER")]
    )
    packing = Packing(np.array([4]))
    loss = crf.loss_and_gradients(emissions, gold, chain, packing, agreeing=WITHOUT_LOC.agreeing)[0]
    assert loss == pytest.approx(-np.log(agreeing))


@pytest.mark.parametrize("prefixes", ["BI", "BIES"])
def test_recall_only_adds_entities(prefixes, tmp_path):
    _, features, _ = build([200], "public", tmp_path)
    tagset = Tagset(["LOC", "PER"], prefixes)
    network = Network(ParameterLayout(len(tagset), 6, 3), tagset)
    network.weights[:] = np.random.default_rng(0).normal(0, 0.7, network.layout.size)
    network.layout.split(network.weights)["output_bias"][0] += 1.5
    usual, wide = (
        set(prediction.predict(scorer_of(network), features, r).spans[0]) for r in (None, 0.99)
    )
    assert usual and usual < wide
