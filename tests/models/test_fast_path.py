import numpy as np
import pytest
from networks import TAGSET, WITHOUT_LOC, build, flat_gradient, scorer_of

from secfedner.data.document import Sentence
from secfedner.data.tags import spans_from_tags
from secfedner.models import crf, decoding
from secfedner.models.bilstm_crf import prediction
from secfedner.models.bilstm_crf.arithmetic import FAST, PORTABLE, one_thread
from secfedner.models.bilstm_crf.batch import Dropout, make_batch
from secfedner.models.bilstm_crf.layout import ParameterLayout
from secfedner.models.bilstm_crf.loops import LOOPS, SCORER
from secfedner.models.bilstm_crf.network import Network
from secfedner.models.bilstm_crf.products import Bfloat16Products
from secfedner.models.bilstm_crf.reference import ReferenceNetwork
from secfedner.models.bilstm_crf.scorer import Scorer
from secfedner.models.packing import Packing, length_batches
from secfedner.models.tagset import Tagset

each_arithmetic = pytest.mark.parametrize("arithmetic", [FAST, PORTABLE], ids=["fast", "portable"])


def spans(path, tagset=TAGSET):
    return spans_from_tags([tagset.names[tag] for tag in path])


def with_arithmetic(network, arithmetic):
    twin = Network(network.layout, network.tagset, arithmetic)
    twin.weights[:] = network.weights
    return twin


@pytest.mark.parametrize("lengths", [[1], [1, 1, 1], [7], [9, 9, 4, 2, 2, 1], [60, 3]])
@pytest.mark.parametrize(
    ("mode", "char_filters", "rate"),
    [
        ("public", 5, 0.5),
        ("public", 0, 0),
        ("hashed", 5, 0.3),
        ("hybrid", 5, 0),
        ("hybrid", 0, 0.5),
    ],
)
@each_arithmetic
def test_loss_and_gradients_equal_the_reference(
    lengths, mode, char_filters, rate, arithmetic, tmp_path
):
    network, features, sentences = build(lengths, mode, tmp_path, char_filters)
    assert_equals_the_reference(with_arithmetic(network, arithmetic), features, sentences, rate)


@pytest.mark.parametrize("hidden", [1, 4, 16, 21])
def test_they_do_at_every_size_of_a_products_blocks(hidden, tmp_path):
    network, features, sentences = build(range(20, 0, -1), "public", tmp_path, 19, hidden)
    network.weights *= 0.5
    assert_equals_the_reference(network, features, sentences, 0)


@pytest.mark.parametrize("lengths", [[1], [32], [60, 9, 9, 3]])
def test_mixed_precision_is_close_to_float32(lengths, tmp_path):
    exact, features, sentences = build(lengths, "hybrid", tmp_path)
    mixed = Network(exact.layout, TAGSET, products=Bfloat16Products())
    mixed.weights[:] = exact.weights
    batch = make_batch(features, features.starts, features.lengths)
    gradients = np.zeros((2, exact.layout.size))
    with one_thread():
        for network, gradient in zip((exact, mixed), gradients, strict=True):
            network.backpropagate(batch, TAGSET.encode(sentences)[batch.places], None)
            network.add_gradient_to(gradient)
    pairs = zip(*(exact.layout.split(gradient).values() for gradient in gradients), strict=True)
    assert all(np.linalg.norm(a - b) <= 0.03 * np.linalg.norm(a) for a, b in pairs)
    assert not np.array_equal(*gradients)


def test_they_do_for_the_papers_bare_network(tmp_path):
    _, features, sentences = build([9, 4, 1], "public", tmp_path)
    tagset = Tagset(["LOC", "PER"], "BI")
    network = Network(ParameterLayout(len(tagset), 6, 3, end_scores=False), tagset)
    network.weights[:] = np.random.default_rng(0).normal(0, 0.5, network.layout.size)
    assert_equals_the_reference(network, features, sentences, 0.5)


@pytest.mark.parametrize("lengths", [[1], [30, 9, 9, 2, 1]])
@each_arithmetic
def test_they_do_with_an_unannotated_type(lengths, arithmetic, tmp_path):
    network, features, sentences = build(lengths, "hybrid", tmp_path, tagset=WITHOUT_LOC)
    assert_equals_the_reference(with_arithmetic(network, arithmetic), features, sentences, 0.3)


@pytest.mark.parametrize("share", [0, 0.5])
def test_they_do_when_only_some_rows_are_written(share, tmp_path):
    network, features, sentences = build([9, 9, 4], "hashed", tmp_path)
    assert_equals_the_reference(network, features, sentences, 0.3, share)


def assert_equals_the_reference(network, features, sentences, rate, written=None):
    layout, before = network.layout, network.weights.copy()
    batch = make_batch(features, features.starts, features.lengths)
    tags = network.tagset.encode(sentences)[batch.places]
    rng = np.random.default_rng(0)
    dropout = Dropout.draw(rate, len(tags), layout.inputs, 2 * layout.hidden, rng) if rate else None
    if written is not None:
        batch.writes = rng.random(batch.table_rows.shape) < written
    reference = ReferenceNetwork(layout, network.tagset, before)
    expected_loss = reference.loss(batch, tags, dropout)
    expected_loss.backward()
    expected = flat_gradient(reference)

    with one_thread():
        loss = network.backpropagate(batch, tags, dropout)
        norm = network.gradient_norm()
        network.descend(1.0)

    assert loss == pytest.approx(expected_loss.item(), rel=1e-4)
    assert norm == pytest.approx(np.linalg.norm(expected), rel=1e-4)
    for name, gradient in layout.split(before - network.weights).items():
        wanted = layout.split(expected)[name]
        np.testing.assert_allclose(gradient, wanted, atol=3e-4, rtol=1e-3, err_msg=name)


@pytest.mark.parametrize(
    ("kind", "loops"), [(SCORER, LOOPS), (Scorer, decoding.IN_NUMPY)], ids=["fast", "numpy"]
)
@pytest.mark.parametrize("run_words", [13, 1000])
def test_decoding_equals_the_reference(kind, loops, run_words, tmp_path, monkeypatch):
    monkeypatch.setattr(prediction, "_RUN_WORDS", run_words)
    monkeypatch.setattr(prediction, "LOOPS", loops)
    network, features, _ = build([30, 12, 12, 5, 1], "hybrid", tmp_path)
    reference = ReferenceNetwork(network.layout, TAGSET, network.weights)
    paths = reference.decode(make_batch(features, features.starts, features.lengths))
    predicted = prediction.predict(scorer_of(network, kind), features).spans
    assert any(predicted)
    assert predicted == [spans(path) for path in paths]


def test_decoding_gives_only_well_formed_paths():
    emissions = np.random.default_rng(0).normal(0, 30, (400, len(TAGSET)))
    chain = crf.Chain(TAGSET.start, TAGSET.end, TAGSET.transitions)
    tags = crf.decode(emissions, chain, Packing(np.array([400])))

    def rewritten(path):
        return TAGSET.encode([Sentence(("w",) * 400, spans(path))]).tolist()

    assert rewritten(tags) == tags.tolist()
    assert rewritten(emissions.argmax(axis=1)) != emissions.argmax(axis=1).tolist()


@pytest.mark.parametrize("prefixes", ["BI", "BIES"])
def test_spans_of_many_sentences_are_those_of_each_by_itself(prefixes):
    tagset = Tagset(["LOC", "PER"], prefixes)
    tags, starts = np.random.default_rng(0).integers(len(tagset), size=900), np.arange(0, 900, 3)
    assert tagset.spans(tags, starts) == [spans(tags[at : at + 3], tagset) for at in starts]


def test_a_long_sentence_read_in_windows_is_tagged_like_one_read_whole(tmp_path, monkeypatch):
    network, features, _ = build([1500, 385, 2], "hashed", tmp_path)
    stretched = prediction.predict(scorer_of(network), features).spans
    monkeypatch.setattr(prediction, "_WINDOW", 10_000)
    assert stretched == prediction.predict(scorer_of(network), features).spans
    assert stretched[0][-1].end > 1400


def test_the_loss_of_a_very_long_sentence_stays_finite():
    emissions = np.random.default_rng(0).normal(0, 20, (5000, len(TAGSET)))
    chain = crf.Chain(TAGSET.start, TAGSET.end, TAGSET.transitions)
    gold = np.zeros(5000, np.int16)
    loss, gradient, _ = crf.loss_and_gradients(emissions, gold, chain, Packing(np.array([5000])))
    assert 0 < loss < np.inf
    np.testing.assert_allclose(gradient.sum(axis=1), 0, atol=1e-9)


def test_dropout_keeps_the_mean():
    dropout = Dropout.draw(0.3, 1000, 100, 50, np.random.default_rng(0))
    assert (dropout.inputs == 0).mean() == pytest.approx(0.3, abs=0.01)
    assert dropout.outputs.mean() == pytest.approx(1, abs=0.02)


def test_very_long_sentences_make_smaller_batches_and_none_is_lost():
    lengths = np.array([30_000] * 5 + [10] * 35)
    batches = length_batches(np.arange(40), lengths, 20, np.random.default_rng(0))
    assert sorted(np.concatenate(batches)) == list(range(40))
    assert max(lengths[batch].sum() for batch in batches) <= 61_000
