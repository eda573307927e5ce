"""The linear CRF: its fast path, its clipping, its features, and the rule for rare words."""

from dataclasses import replace
from itertools import pairwise
from types import SimpleNamespace

import numpy as np
import pytest
from runs import DEMO, LABELS, SITES, write_vectors

from secfedner._progress import Progress
from secfedner.data.document import Sentence, Span, sentences_of, text_of
from secfedner.models.linear.features import hasher_of, tagset_of
from secfedner.models.linear.inputs import Examples, Inputs
from secfedner.models.linear.model import LinearCrf
from secfedner.models.linear.network import LinearNetwork
from secfedner.models.linear.reference import unit_gradient
from secfedner.models.local_model import ModelSpec
from secfedner.plan.sections import TrainingConfig
from secfedner.privacy.noise import clipped
from secfedner.vocab.context import CLASS_TEMPLATES, TEMPLATES, ContextFeatures, ContextHasher
from secfedner.vocab.hashing import WordHasher
from secfedner.vocab.vectors import open_vectors
from secfedner.vocab.word_classes import word_classes_for
from secfedner.vocab.words import Context

SENTENCES = sentences_of(SITES[3])
SIZES = [1, 6, 1, 11, 2, 9]
KEY = bytes(range(32))


@pytest.fixture
def spec(tmp_path):
    vectors = open_vectors(write_vectors(tmp_path / "vectors.txt"), Progress())
    return ModelSpec(LABELS, "hybrid", LinearCrf(4, 300, 3), vectors, KEY, None, "conll")


@pytest.fixture
def classed(spec):
    """As a new run has it."""
    model = replace(spec.model, has_word_classes=True)
    return replace(spec, model=model, word_classes=word_classes_for("en_US"))


def random_weights(spec, spread=0.3):
    return np.random.default_rng(0).normal(0, spread, spec.model.size).astype(np.float32)


def clipper_of(spec, sentences, sizes, weights):
    clipper = spec.model.clipper(spec, sentences, sizes)
    clipper.load(weights)
    return clipper


def rows_of(sentences, key=KEY):
    hasher = ContextHasher(WordHasher(key), word_classes_for("en_US"))
    return ContextFeatures(sentences, hasher).rows(2**31)


def column(sentence, template):
    return rows_of([sentence.split()])[:, [*TEMPLATES].index(template)].tolist()


@pytest.mark.parametrize("unannotated", [(), ("ORG",)])
@pytest.mark.parametrize("norm", [0.5, 1e6])
def test_the_linear_models_clipped_sum_equals_autograds_for_each_unit(classed, unannotated, norm):
    spec = replace(classed, unannotated=unannotated)
    weights, edges = random_weights(spec), np.cumsum([0, *SIZES])
    # With O favoured, some words are settled and some are not.
    spec.model.split(weights)["table"][:, 0] += 0.4
    examples = Examples(SENTENCES, spec)
    expected = sum(
        clipped(unit_gradient(spec.model, tagset_of(spec), weights, examples, range(a, b)), norm)
        for a, b in pairwise(edges)
    )
    found = clipper_of(spec, SENTENCES, SIZES, weights).clipped_sum(np.arange(6), norm)
    assert all(np.abs(part).max() > 0.01 for part in spec.model.split(found).values())
    np.testing.assert_allclose(found, expected, atol=2e-4)


def test_a_linear_units_gradient_has_the_same_bits_whatever_else_the_site_holds(classed):
    weights, edges = random_weights(classed), np.cumsum([0, *SIZES])
    together = clipper_of(classed, SENTENCES, SIZES, weights)
    for unit, (first, after) in enumerate(pairwise(edges)):
        alone = clipper_of(classed, SENTENCES[first:after], [after - first], weights)
        expected = alone.clipped_sum(np.array([0]), 1.0)
        assert expected.any() and np.array_equal(
            together.clipped_sum(np.array([unit]), 1.0), expected
        )


@pytest.mark.parametrize("spread", [1e-30, 0.3, 30, 1e20, 1e38, np.nan])
@pytest.mark.filterwarnings("ignore:overflow")
def test_one_more_unit_moves_the_linear_models_sum_by_at_most_the_clip_norm(classed, spread):
    clipper = clipper_of(classed, SENTENCES, SIZES, random_weights(classed, 1) * np.float32(spread))
    everyone = np.arange(6)
    whole = clipper.clipped_sum(everyone, 0.5)
    moves = [
        np.linalg.norm(whole - clipper.clipped_sum(np.delete(everyone, n), 0.5)) for n in everyone
    ]
    assert np.isfinite(whole).all() and max(moves) <= 0.5
    assert not spread < 1 or min(moves) > 0.499


def test_no_feature_reads_beyond_its_sentence_and_every_one_follows_the_key():
    sentences = [s.words for s in SENTENCES[:30]]
    sentences += [("Ward", ":", "(", "Mill"), ("Lane", "de", "X", "1"), ("/", "2", "/", "2020")]
    assert np.array_equal(rows_of(sentences), np.vstack([rows_of([each]) for each in sentences]))
    assert not (rows_of(sentences) == rows_of(sentences, bytes(32))).any()
    assert rows_of([]).shape == (0, len(TEMPLATES | CLASS_TEMPLATES))


def test_the_patterns_are_found_in_words_that_lost_their_spaces():
    plain = column("x", "pattern")[0]
    for text, matched in {
        "on 3 / 4 / 2021 at 5": [0, 1, 1, 1, 1, 1, 0, 0],
        "to ana . ruiz 7 @ example . org . Then": [0, *[1] * 8, 0, 0],
        "to ana@example.org today": [0, 1, 0],
        "dose 31 / 31 / 2021": [0] * 6,
    }.items():
        assert [row != plain for row in column(text, "pattern")] == matched


def test_a_word_knows_its_field_and_the_head_of_its_name_but_not_a_numbers_value():
    assert column("Ward : 3 b", "field & mark")[3] == column("the ward : x", "field & mark")[3]
    assert column("Ward : 3 b", "field & mark")[3] != column("Room : 3 b", "field & mark")[3]
    paz, other = (column(f"en {word} de la Paz", "name_head")[4] for word in ("Hospital", "Calle"))
    assert paz == column("Hospital Real", "name_head")[1] != other
    assert column("4711", "word") == column("1234", "word") != column("123", "word")


@pytest.mark.parametrize(("least", "documents"), [(1, 1), (2, 1), (2, 2), (3, 2), (3, 3)])
def test_a_rare_word_writes_no_row_of_its_own_nor_of_its_neighbours(least, documents):
    model, classes = LinearCrf(4, 2**20, has_word_classes=True), word_classes_for("en_US")
    spec = ModelSpec(LABELS, "hashed", model, None, KEY, None, "conll", word_classes=classes)

    def note(name):
        return ("Seen", "by", name, "Hospital", ":", "on", "ward")

    names = ["Qwxyzzk"] * documents + [f"Alqz{'bcdefghijklmnp'[n]}on" for n in range(14)]
    # A name repeats within its note, which must not make it common.
    sentences = [
        Sentence(note(name), (Span(2, 3, "PER"),), owner=owner)
        for owner, name in enumerate(names)
        for _ in range(3)
    ]
    config = TrainingConfig(4, 4, 0.001, None, 0.1, 0, least, 0.5)
    trainer = spec.model.trainer(spec, sentences, config, (1,), "cpu")
    moved = spec.model.split(trainer.delta(spec.model.initial_weights(1), 1))["table"].any(axis=1)
    own, other = (rows_of([note(name)]) % 2**20 for name in ("Qwxyzzk", "Vwvwvwv"))
    telling = own[own != other]
    assert len(telling) >= 15 and moved[own[own == other]].all()
    assert moved[telling].all() if documents >= least else not moved[telling].any()


def test_a_rare_numbers_parts_need_a_crowd_too():
    numbers = [[text] for text in ("48213907", "48213111", "77700907", "55500123", "55500123")]
    common = ContextFeatures(numbers, ContextHasher(WordHasher(KEY))).is_common(range(5), 2)
    parts = [[*TEMPLATES].index(name) for name in ("prefix", "stem", "suffix", "ending")]
    assert not common[:3, parts].any() and common[3:, parts].all()


@pytest.mark.parametrize("vector_dimension", [0, 3])
@pytest.mark.parametrize("encoder_dimension", [0, 5])
def test_tagging_gives_the_scores_that_training_sees(spec, vector_dimension, encoder_dimension):
    text = text_of(SENTENCES)
    places = np.arange(sum(map(len, text[0])))
    table = np.random.default_rng(1).normal(size=(7, 5)).astype(np.float16)
    table[0] = 0
    encoder = SimpleNamespace(context=lambda *_: Context(table, places % 7))
    spec = replace(
        spec,
        model=LinearCrf(4, 300, vector_dimension, encoder_dimension),
        vectors=spec.vectors if vector_dimension else None,
        encoder=encoder if encoder_dimension else None,
    )
    network, predictor = LinearNetwork(spec.model, tagset_of(spec)), spec.model.predictor(spec)
    network.weights[:] = random_weights(spec)
    predictor.load(network.weights)
    inputs = Inputs(text, spec, hasher_of(spec))
    expected = network.emissions(inputs.rows, inputs.dense(places))
    np.testing.assert_allclose(predictor.emissions(inputs), expected, atol=2e-5)


def test_it_learns_and_a_higher_recall_only_adds(spec):
    spec = replace(spec, model=LinearCrf(4, 4096, 3))
    config = TrainingConfig(3, 12, 1.5, 0.1, 0.1, 0)
    weights = spec.model.trainer(spec, sentences_of(DEMO.sites[0]), config, (1,), "cpu").delta(
        spec.model.initial_weights(1), 1
    )
    predictor, gold = spec.model.predictor(spec), sentences_of(DEMO.sites[0][:20])
    predictor.load(weights)
    predict = predictor.prepare(([s.words for s in gold], [False] * len(gold)))
    usual, wide = predict(None), predict(0.9999)
    assert np.mean([a == s.spans for a, s in zip(usual.spans, gold, strict=True)]) > 0.9
    assert all(set(a) <= set(b) for a, b in zip(usual.spans, wide.spans, strict=True))
    assert any(wide.doubtful) and all(0 < p <= 1 for p in usual.confidences)


def test_under_dp_no_gradient_goes_to_which_stand_in_was_drawn(classed):
    spec = replace(classed, model=LinearCrf(4, 2**20, has_word_classes=True), vectors=None)
    sentence = Sentence(("Dr", "Quixby", "came", "12"), (Span(1, 2, "PER"),))
    rows, templates = rows_of([sentence.words]) % 2**20, [*TEMPLATES, *CLASS_TEMPLATES]

    def written(drawn, *features):
        weights = np.zeros(spec.model.size, np.float32)
        clipper = clipper_of(spec, [replace(sentence, drawn=drawn)], [1], weights)
        table = spec.model.split(clipper.clipped_sum(np.arange(1), 1.0))["table"]
        return {table[rows[place, templates.index(name)]].any() for place, name in features}

    naming = (1, "word"), (1, "stem"), (0, "word+1"), (2, "word-1 & mark"), (0, "name_tail")
    naming += (0, "next_word"), (0, "next_word & mark"), (2, "last_word & class")
    assert written((), *naming) == {True} and written((1, 3), *naming) == {False}
    assert written((1, 3), (1, "word-1"), (1, "suffix"), (2, "word"), (3, "word")) == {True}
