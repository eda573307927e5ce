from functools import partial

import numpy as np
import pytest
import torch
from networks import TAGSET, WITHOUT_LOC, build, flat_gradient
from opacus import GradSampleModule
from opacus.layers import DPLSTM
from torch import nn
from torchcrf import CRF

from secfedner.data.document import Sentence
from secfedner.models import crf
from secfedner.models.bilstm_crf import clipping, lstm
from secfedner.models.bilstm_crf import clipping as isolation
from secfedner.models.bilstm_crf.arithmetic import EVEN, PORTABLE_EVEN, one_thread
from secfedner.models.bilstm_crf.batch import make_batch
from secfedner.models.bilstm_crf.clipping import UnitClipper
from secfedner.models.bilstm_crf.ghost_clipping import sentence_norms
from secfedner.models.bilstm_crf.reference import ReferenceNetwork
from secfedner.privacy.noise import clipped
from secfedner.vocab.words import Features

MODELS = [("public", 0), ("public", 5), ("hashed", 5), ("hybrid", 5), ("hybrid", 0)]
each_tagset = pytest.mark.parametrize("tagset", [TAGSET, WITHOUT_LOC], ids=["whole", "partial"])


def clipper_for(network, units, vocabulary, batched=True):
    sentences = [sentence for unit in units for sentence in unit]
    clipper = UnitClipper(
        network.layout, network.tagset, sentences, list(map(len, units)), vocabulary
    )
    # Layers this narrow could make the probe turn off the very path that is under test.
    if batched:
        clipper.least_rows = 4
    clipper.network.weights[:] = network.weights
    return clipper


def autograd_gradient(network, vocabulary, unit):
    """One backward pass of the reference network for each sentence."""
    reference = ReferenceNetwork(network.layout, network.tagset, network.weights)
    for sentence in unit:
        features = Features([sentence.words], vocabulary)
        batch = make_batch(features, features.starts, features.lengths)
        reference.loss(batch, TAGSET.encode([sentence]), None).backward()
    return flat_gradient(reference).astype(np.float64)


@pytest.mark.parametrize("lengths", [[1], [1, 1], [9, 9, 4, 2, 2, 1], [60, 47, 30, 24, 3]])
@pytest.mark.parametrize(("mode", "char_filters"), MODELS)
@each_tagset
def test_each_norm_bounds_that_of_a_backward_pass_closely(
    lengths, mode, char_filters, tagset, tmp_path
):
    network, features, sentences = build(lengths, mode, tmp_path, char_filters, tagset=tagset)
    batch = make_batch(features, features.starts, features.lengths)
    with one_thread():
        signals = network.signals(batch, TAGSET.encode(sentences)[batch.places], None)
        norms = sentence_norms(network, signals)
    exact = [
        np.linalg.norm(autograd_gradient(network, features.vocabulary, [s])) for s in sentences
    ]
    assert np.all(norms / exact > 1 - 1e-4) and np.all(norms / exact < 1.005)


@pytest.mark.parametrize("norm", [0.01, 8.0, 1e5])
@pytest.mark.parametrize(("mode", "char_filters"), MODELS)
@each_tagset
def test_the_clipped_sum_equals_one_backward_pass_for_each_unit(
    mode, char_filters, norm, tagset, tmp_path
):
    lengths = [3, 1, 12, 7, 7, 2, 270, 5, 4, 1, 9]
    network, features, sentences = build(lengths, mode, tmp_path, char_filters, tagset=tagset)
    units = [*([sentence] for sentence in sentences[:7]), sentences[7:10], sentences[10:]]
    chosen = np.array([0, 1, 2, 4, 5, 6, 7])
    total = clipper_for(network, units, features.vocabulary).clipped_sum(chosen, norm)
    gradients = [autograd_gradient(network, features.vocabulary, units[i]) for i in chosen]
    expected = sum(g * min(norm / np.linalg.norm(g), 1) for g in gradients)
    for name, wanted in network.layout.split(expected).items():
        error = np.linalg.norm(network.layout.split(total)[name] - wanted)
        assert error <= 0.01 * np.linalg.norm(wanted), name


@pytest.mark.filterwarnings("ignore:Full backward hook")
def test_the_clipped_lstm_and_output_gradients_equal_those_of_opacus(tmp_path):
    """Opacus is right for unpacked sentences of one length, with the CRF outside its hooks."""
    network, features, sentences = build([6] * 5, "public", tmp_path, 0)
    reference = ReferenceNetwork(network.layout, TAGSET, network.weights)
    lstm = DPLSTM(network.layout.inputs, 6, bidirectional=True, batch_first=True)
    lstm.load_state_dict(reference.lstm.state_dict())
    layers = GradSampleModule(nn.ModuleList([lstm, reference.output]), loss_reduction="sum")
    crf = CRF(len(TAGSET), batch_first=True)
    crf.load_state_dict(reference._constrained())
    batch = make_batch(features, features.starts, features.lengths)
    inputs = torch.from_numpy(np.hstack([batch.flags, batch.vectors])).view(6, 5, -1)
    tags = torch.from_numpy(TAGSET.encode(sentences)).long().view(5, 6)
    emissions = reference.output(lstm(inputs.transpose(0, 1).requires_grad_())[0])
    (-crf(emissions, tags, torch.ones(5, 6, dtype=torch.bool))).backward()
    assert all(parameter.grad_sample is not None for parameter in layers.parameters())

    theirs = {
        "lstm_input": [lstm.weight_ih_l0, lstm.weight_ih_l0_reverse],
        "lstm_recurrent": [lstm.weight_hh_l0, lstm.weight_hh_l0_reverse],
        "output": [reference.output.weight],
    }
    gradients = [autograd_gradient(network, features.vocabulary, [s]) for s in sentences]
    factors = torch.tensor([0.5 / np.linalg.norm(g) for g in gradients], dtype=torch.float32)
    clipper = clipper_for(network, [[s] for s in sentences], features.vocabulary)
    ours = network.layout.split(clipper.clipped_sum(np.arange(5), 0.5))
    for name, parameters in theirs.items():
        wanted = np.stack([torch.einsum("s,sij->ji", factors, p.grad_sample) for p in parameters])
        assert np.linalg.norm(ours[name] - wanted) < 0.005 * np.linalg.norm(wanted), name


def test_a_unit_with_no_finite_gradient_counts_as_zero_and_spoils_no_other(tmp_path):
    network, features, sentences = build([5, 5, 4, 3, 2, 2, 1, 1], "public", tmp_path)
    # Only the bytes of 東京 read this row.
    network.layout.split(network.weights)["byte_embedding"]["東".encode()[0]] = np.nan
    sound = [index for index, s in enumerate(sentences) if "東京" not in s.words]
    assert 0 < len(sound) < len(sentences)
    units = [*([sentence] for sentence in sentences), sentences]
    clipper = clipper_for(network, units, features.vocabulary)
    total = clipper.clipped_sum(np.arange(len(units)), 1.0)
    assert np.linalg.norm(total) > 0.5
    np.testing.assert_allclose(total, clipper.clipped_sum(np.array(sound), 1.0), atol=1e-6)


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf, 1e200])
def test_a_vector_with_no_finite_norm_is_clipped_to_zero(value):
    assert clipped(np.array([1.0, value]), 1.0).tolist() == [0, 0]


def largest_move_under_chaos(tmp_path, hidden, tagset=TAGSET):
    """Large recurrent weights blow a change in the last bit up into another gradient."""
    lengths = [60, 58, 58, 55, 50, 50, 47, 41, 40, 33, 9, 1]
    network, features, sentences = build(lengths, "hybrid", tmp_path, 16, hidden, tagset)
    network.layout.split(network.weights)["lstm_recurrent"][:] *= 60 / hidden**0.5
    clipper = clipper_for(network, [[s] for s in sentences], features.vocabulary, batched=False)
    everyone = np.arange(len(lengths))
    total = clipper.clipped_sum(everyone, 1.0)
    others = (clipper.clipped_sum(np.delete(everyone, gone), 1.0) for gone in everyone)
    return max(np.linalg.norm(total - rest) for rest in others)


@pytest.mark.parametrize("hidden", [20, 32, 50])
@each_tagset
def test_a_chaotic_model_does_not_let_one_sentence_change_the_others(hidden, tagset, tmp_path):
    assert 0.9 < largest_move_under_chaos(tmp_path, hidden, tagset) <= 1


def test_nor_does_it_without_the_c_kernels(tmp_path, monkeypatch):
    for module in (clipping, isolation):
        monkeypatch.setattr(module, "EVEN", PORTABLE_EVEN)
    monkeypatch.setattr(clipping, "least_safe_rows", isolation.least_safe_rows.__wrapped__)
    assert 0.9 < largest_move_under_chaos(tmp_path, 32) <= 1


def test_a_machine_whose_rounding_depends_on_the_batch_takes_sentences_singly(
    tmp_path, monkeypatch
):
    def uneven_sigmoid(values):
        values.sigmoid_().mul_(1 - 2**-22 * (values.shape[1] % 2))

    for module in (clipping, isolation):
        monkeypatch.setattr(
            module,
            "EVEN",
            EVEN._replace(lstm_forward=partial(lstm.forward, sigmoid=uneven_sigmoid)),
        )
    monkeypatch.setattr(clipping, "least_safe_rows", isolation.least_safe_rows.__wrapped__)
    assert 0.9 < largest_move_under_chaos(tmp_path, 32) <= 1
    monkeypatch.setattr(clipping, "least_safe_rows", lambda _: 4)
    assert largest_move_under_chaos(tmp_path, 32) > 1.2


def test_a_model_that_blows_up_the_crfs_rounding_does_not_either(tmp_path, monkeypatch):
    """The gold path is certain, so the gradient is rounding alone, and huge weights enlarge it."""
    lengths = sorted(np.random.default_rng(0).integers(3, 30, 120).tolist(), reverse=True)
    network, features, sentences = build(lengths, "hashed", tmp_path, 0, 32)
    parts = network.layout.split(network.weights)
    parts["output"][:, 1:] = parts["table"][:] = 0
    parts["transitions"][1:, 0] = parts["end"][1:] = -300
    parts["lstm_input"][:, : network.layout.table_inputs] *= 1e17
    units, everyone = [[Sentence(s.words, ())] for s in sentences], np.arange(len(lengths))

    def largest_move(batched):
        clipper = clipper_for(network, units, features.vocabulary, batched)
        total = clipper.clipped_sum(everyone, 1.0)
        others = (clipper.clipped_sum(np.delete(everyone, gone), 1.0) for gone in range(6))
        return max(np.linalg.norm(total - rest) for rest in others)

    def uneven_product(left, right, out=None):
        return np.matmul(left * (1 + 2**-52 * (len(left) % 2)), right, out=out)

    assert 0.9 < largest_move(batched=False) <= 1
    for module in (clipping, isolation):
        monkeypatch.setattr(
            module, "EVEN", EVEN._replace(crf_passes=partial(crf.passes, product=uneven_product))
        )
    assert isolation.least_safe_rows.__wrapped__(network.layout) is None
    monkeypatch.setattr(clipping, "least_safe_rows", lambda _: 4)
    assert largest_move(batched=True) > 1.2


def test_the_transitions_norms_are_the_same_when_taken_in_pieces(tmp_path, monkeypatch):
    network, features, sentences = build([9, 9, 4, 2, 2, 1, 1], "public", tmp_path)
    clipper = clipper_for(network, [[s] for s in sentences], features.vocabulary)
    whole = clipper.clipped_sum(np.arange(7), 0.1)
    monkeypatch.setattr(
        "secfedner.models.bilstm_crf.ghost_clipping._TRANSITIONS_AT_ONCE", 3 * len(TAGSET) ** 2
    )
    np.testing.assert_allclose(clipper.clipped_sum(np.arange(7), 0.1), whole, atol=1e-8)
