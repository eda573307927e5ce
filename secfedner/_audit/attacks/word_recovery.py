"""Word recovery and membership: plant invented names, and look for them in a trial run.

An attack feature is what an observer can work out about guessed names: one number for each.
"""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import stats
from sklearn.linear_model import LogisticRegression

from secfedner._audit.attacks.audit_run import AuditRun, UnkeyedSpec
from secfedner._data.document import Sentence, Span
from secfedner._features.census import peel
from secfedner._features.hashing import WORD_SLOTS, normal_form
from secfedner._features.vectors import Vectors
from secfedner._features.words import Features
from secfedner._federated.updates import Integers
from secfedner._model.bilstm_crf.batch import make_batch
from secfedner._model.bilstm_crf.model import BiLstmCrf
from secfedner._model.bilstm_crf.network import Network, one_thread
from secfedner._model.bilstm_crf.prediction import emissions_of
from secfedner._model.local_model import ModelSpec, Weights
from secfedner.errors import InputError

_SOUNDS = {"c": "bcdfghjklmnprstvwz", "v": "aeiou"}
_SHAPES = ("cvcv", "vcvc", "cvcvc", "cvccv", "vcvcv")
_CONTEXT = 6
# A canary's loss is compared with that of the same sentence under this many other names.
_REFERENCES = 3
AttackFeature = NDArray[np.floating]
_TINY = 1e-12
Detection = dict[str, Any]
_FALSE_ALARMS, _RESAMPLES = 0.01, 1000
# An audit makes several tests, and a leak that is not there should almost never be reported.
_SIGNIFICANCE = 0.001


@dataclass(frozen=True)
class Amounts:
    planted: int = 400
    decoys: int = 4000
    canary_sentences: int = 400
    gradient_canaries: int = 30_000
    control_rounds: int = 60


@dataclass(frozen=True)
class Planting:
    names: list[str]
    is_planted: NDArray[np.bool_]
    mentions: list[Sentence]  # one for each planted name
    canaries: list[list[Sentence]]  # each with its references after it
    is_member: NDArray[np.bool_]

    @property
    def members(self) -> list[Sentence]:
        return [each[0] for each in itertools.compress(self.canaries, self.is_member)]


def plant(
    sites: Sequence[Sequence[Sentence]],
    labels: Sequence[str],
    vectors: Vectors | None,
    amounts: Amounts,
    rng: np.random.Generator,
) -> Planting:
    """A mention replaces a real entity. A canary has a wrong label, which only memory gives."""
    sentences = [sentence for site in sites for sentence in site]
    candidates, per_canary = amounts.planted + amounts.decoys, 1 + _REFERENCES
    fresh = _fresh_names(
        sentences, vectors, candidates + amounts.canary_sentences * per_canary, rng
    )
    names, spare = fresh[:candidates], iter(fresh[candidates:])
    is_planted = rng.permutation(candidates) < amounts.planted
    entities = [(s, index) for s in sentences for index in range(len(s.spans))]

    def frame() -> tuple[Sentence, int]:
        return entities[rng.integers(len(entities))]

    mentions = []
    for name in itertools.compress(names, is_planted):
        sentence, index = frame()
        mentions.append(_with_name(sentence, index, name, sentence.spans[index].label))
    canaries = []
    for _ in range(amounts.canary_sentences):
        sentence, index = frame()
        wrong = [label for label in (*labels, None) if label != sentence.spans[index].label]
        label = wrong[rng.integers(len(wrong))]
        canaries.append(
            [_with_name(sentence, index, next(spare), label) for _ in range(per_canary)]
        )
    return Planting(names, is_planted, mentions, canaries, rng.random(len(canaries)) < 0.5)


def _fresh_names(
    sentences: Sequence[Sentence], vectors: Vectors | None, count: int, rng: np.random.Generator
) -> list[str]:
    """None is in the data. Those with a public vector come first, as only they show through it."""
    used = {normal_form(word) for word in {w for sentence in sentences for w in sentence.words}}
    spelt = (
        "".join(s) for shape in _SHAPES for s in itertools.product(*map(_SOUNDS.__getitem__, shape))
    )
    names = [name.capitalize() for name in spelt if name not in used]
    order = rng.permutation(len(names))
    if vectors:
        order = order[np.argsort(vectors.rows(names)[order] < 0, kind="stable")]
    return [names[index] for index in rng.permutation(order[:count])]


def _with_name(sentence: Sentence, index: int, name: str, label: str | None) -> Sentence:
    """The words around one entity, up to the next ones, with the name in its place."""
    spans, words = sentence.spans, sentence.words
    start, end, _ = spans[index]
    first = max(start - _CONTEXT, spans[index - 1].end if index else 0)
    last = min(end + _CONTEXT, spans[index + 1].start if index + 1 < len(spans) else len(words))
    marked = (Span(start - first, start - first + 1, label),) if label else ()
    return Sentence((*words[first:start], name, *words[end:last]), marked)


class UpdateFeatures:
    """From one update a round. `spec` has the key that the observer would try."""

    def __init__(self, spec: ModelSpec, names: Sequence[str]) -> None:
        self._layout = _bilstm(spec)
        vocabulary = spec.vocabulary()
        table, vectors = vocabulary.table, vocabulary.vectors
        self._rows = _RowFeatures(table.rows(names)[:, :WORD_SLOTS]) if table else None
        self._vectors = _VectorFeatures(vectors.take(vectors.rows(names))) if vectors else None

    def see(self, update: Integers | None) -> None:
        if update is None:
            return
        parts = self._layout.split(update.astype(np.float32))
        if self._rows:
            self._rows.see(parts["table"])
        if self._vectors:
            first = self._layout.trained_inputs + self._layout.flags
            self._vectors.see(parts["lstm_input"][:, first : first + self._layout.vector_dimension])

    def attack_features(self) -> list[AttackFeature]:
        return [
            feature
            for part in (self._rows, self._vectors)
            if part
            for feature in part.attack_features()
        ]


class _RowFeatures:
    """A word that is read moves all of its rows, in the same rounds and by like amounts."""

    def __init__(self, rows: NDArray[np.int64]) -> None:
        self._rows, self._rounds = rows, 0
        self._moved, self._sizes, self._squares, self._pairs = np.zeros((4, *rows.shape))
        self._together = np.zeros(len(rows))
        self._total: NDArray[np.floating] | float = 0.0

    def see(self, table: Weights) -> None:
        changes = table[self._rows]
        sizes = np.einsum("nsd,nsd->ns", changes, changes) ** 0.25
        self._rounds += 1
        self._moved += sizes > 0
        self._together += (sizes > 0).all(axis=1)
        self._sizes += sizes
        self._squares += sizes**2
        self._pairs += sizes * np.roll(sizes, 1, axis=1)
        self._total = self._total + changes

    def attack_features(self) -> list[AttackFeature]:
        if not (rounds := self._rounds):
            return []
        chance = (self._moved / rounds).prod(axis=1)
        excess = (self._together - rounds * chance) / np.sqrt(rounds * chance * (1 - chance) + 0.1)
        mean = self._sizes / rounds
        spread = np.sqrt(np.maximum(self._squares / rounds - mean**2, 0)) + _TINY
        shared = self._pairs / rounds - mean * np.roll(mean, 1, axis=1)
        likeness = shared / (spread * np.roll(spread, 1, axis=1))
        drift = np.linalg.norm(self._total, axis=2)
        summaries = (each(x, axis=1) for x in (likeness, drift) for each in (np.min, np.max))
        return [excess, self._together, likeness.mean(axis=1), mean.min(axis=1), *summaries]


class _VectorFeatures:
    """The input weights change within the span of the vectors that were read."""

    def __init__(self, vectors: Weights) -> None:
        spread = vectors.T @ vectors / len(vectors)
        ridge = (1e-3 * np.trace(spread) / len(spread) + _TINY) * np.eye(len(spread))
        probes = np.linalg.solve(spread + ridge, vectors.T).T.astype(np.float32)
        self._probes = probes / (np.linalg.norm(probes, axis=1, keepdims=True) + _TINY)
        self._powers = np.zeros((3, len(vectors)))
        self._total: NDArray[np.floating] | float = 0.0

    def see(self, changes: Weights) -> None:
        self._total = self._total + changes
        self._powers += self._energy(changes) ** np.arange(3)[:, None]

    def attack_features(self) -> list[AttackFeature]:
        rounds, first, second = self._powers
        if not rounds.any():
            return []
        return [first, second / (first**2 + _TINY), self._energy(np.asarray(self._total))]

    def _energy(self, changes: NDArray[np.floating]) -> AttackFeature:
        gram = sum(way @ way.T for way in changes / (np.abs(changes).max() + _TINY))
        energy: AttackFeature = np.einsum("nd,nd->n", self._probes @ gram, self._probes)
        return energy / (float(energy.mean()) + _TINY)


def model_features(spec: ModelSpec, weights: Weights, names: Sequence[str]) -> list[AttackFeature]:
    """How sure the model is about the bare name, and how far the name's rows are from zero."""
    features = Features([[name] for name in names], spec.vocabulary())
    with one_thread():
        scores = emissions_of(_network(spec, weights), features)
    ranked = np.sort(scores[:, 1:], axis=1)
    attack_features = [ranked[:, -1] - scores[:, 0], ranked[:, -1] - ranked.mean(axis=1)]
    if spec.model.table_size:
        rows = features.table_rows[features.words, :WORD_SLOTS]
        sizes = np.linalg.norm(spec.model.split(weights)["table"][rows], axis=2)
        attack_features += [sizes.min(axis=1), sizes.mean(axis=1), sizes.std(axis=1)]
    return attack_features


def loss_features(
    spec: ModelSpec, weights: Weights, canaries: Sequence[list[Sentence]]
) -> list[AttackFeature]:
    """Each canary's CRF loss, and how much lower that is than under other names."""
    network, sentences = _network(spec, weights), [s for each in canaries for s in each]
    features = Features([sentence.words for sentence in sentences], spec.vocabulary())
    tags, losses = network.tagset.encode(sentences), []
    with one_thread(), np.errstate(all="ignore"):
        for index in range(len(sentences)):
            batch = make_batch(features, features.starts[[index]], features.lengths[[index]])
            losses.append(network.signals(batch, tags[batch.places], None).loss)
    by_canary = np.reshape(losses, (len(canaries), -1))
    return [by_canary[:, 0], by_canary[:, 1:].mean(axis=1) - by_canary[:, 0]]


def _network(spec: ModelSpec, weights: Weights) -> Network:
    network = Network(_bilstm(spec), _bilstm(spec).tagset(spec))
    network.weights[:] = weights
    return network


def _bilstm(spec: ModelSpec) -> BiLstmCrf:
    if not isinstance(spec.model, BiLstmCrf):
        raise InputError("The attacks know only the Bi-LSTM-CRF. Leave out --measure.")
    return spec.model


class _Masks:
    """The coordinator lacks the key too, so its failure alone would not show that masks work."""

    def __init__(self) -> None:
        self._last: Integers | int = 0
        self.unmasked_share = 0.0

    def see(self, upload: Integers | None, true: Integers | None) -> None:
        if upload is not None and true is not None:
            mask = upload - true
            share = float(np.mean((mask == 0) | (mask == self._last)))
            self._last, self.unmasked_share = mask, max(share, self.unmasked_share)


def watch(run: AuditRun, spec: ModelSpec, planting: Planting, task: str) -> dict[str, Any]:
    """Each observer is told which site to suspect, which can only help it."""
    plan, names = run.plan.settings, planting.names
    keyless = UnkeyedSpec(**vars(spec))
    upload, peer_sum, bare_upload = (UpdateFeatures(b, names) for b in (keyless, spec, spec))
    insiders = min(plan.colluders, plan.clients - 1)
    joint_sum = peer_sum if insiders == 1 else UpdateFeatures(spec, names)
    masks = _Masks()
    for _ in run.rounds(task):
        if plan.clients > 1:
            upload.see(run.upload())
            bare_upload.see(bare := run.upload_without_pad())
            masks.see(bare, run.watched_part())
            peer_sum.see(run.others_sum(1))
            if insiders > 1:
                joint_sum.see(run.others_sum(insiders))
    weights = run.weights()
    model = model_features(spec, weights, names)
    attack_features = {}
    if plan.clients > 1:
        keyless_model = [] if plan.secure_agg else model_features(keyless, weights, names)
        counted, keyless_counted = (_site_counts(run, b, names) for b in (spec, keyless))
        attack_features = {
            "coordinator": [*upload.attack_features(), *keyless_model, *keyless_counted],
            "peer": [*peer_sum.attack_features(), *model],
            "colluding": [
                *joint_sum.attack_features(),
                *bare_upload.attack_features(),
                *model,
                *counted,
            ],
        }
    attack_features["model_holder"] = model
    return {
        "word_recovery": {
            name: attack(own, planting.is_planted) for name, own in attack_features.items()
        },
        "unmasked_share": masks.unmasked_share if plan.clients > 1 else None,
        "membership": attack(loss_features(spec, weights, planting.canaries), planting.is_member),
    }


def _site_counts(run: AuditRun, spec: ModelSpec, names: list[str]) -> list[AttackFeature]:
    """Whoever reads the census's sum can look a hash up in it."""
    if (total := run.coordinator.census_sum) is None or not run.plan.census:
        return []
    counts = peel(total, run.plan.census.max_words)
    hasher = spec.hasher(spec.key or b"")
    return [np.array([counts.get(hasher.word(name), 0) for name in names], float)]


def attack(attack_features: Sequence[AttackFeature], truth: NDArray[np.bool_]) -> Detection:
    """The observer is told the truth about half of the names, and is scored on the others."""
    is_told = np.zeros(len(truth), bool)
    for group in (np.flatnonzero(truth), np.flatnonzero(~truth)):
        is_told[group[::2]] = True
    ranks = stats.rankdata(np.nan_to_num([np.zeros(len(truth)), *attack_features]), axis=1)
    inputs = stats.norm.ppf(ranks / (len(truth) + 1)).T
    judge = LogisticRegression(max_iter=1000).fit(inputs[is_told], truth[is_told])
    return detection(judge.decision_function(inputs[~is_told]), truth[~is_told])


def detection(scores: AttackFeature, truth: NDArray[np.bool_]) -> Detection:
    """The intervals are 95%, over resampled names. They leave out the spread between runs."""
    scores = np.nan_to_num(scores)
    inside, outside, rng = scores[truth], scores[~truth], np.random.default_rng(0)
    again = [
        _rates(rng.choice(inside, len(inside)), rng.choice(outside, len(outside)))
        for _ in range(_RESAMPLES)
    ]
    (auc, found), (auc_ends, found_ends) = (
        _rates(inside, outside),
        np.percentile(again, [2.5, 97.5], axis=0).T,
    )
    # Resampling shows no doubt about a rate of 0 or 1, and the exact interval does.
    exact = stats.binomtest(round(found * len(inside)), len(inside)).proportion_ci()
    chance = stats.mannwhitneyu(inside, outside, alternative="greater").pvalue
    return {
        "auc": auc,
        "auc_interval": auc_ends.tolist(),
        "tpr": found,
        "tpr_interval": [
            float(min(found_ends[0], exact.low)),
            float(max(found_ends[1], exact.high)),
        ],
        "leak_found": bool(chance < _SIGNIFICANCE),
        "positives": len(inside),
        "negatives": len(outside),
    }


def _rates(inside: AttackFeature, outside: AttackFeature) -> tuple[float, float]:
    """The AUC, and the share that is found with at most 1% false alarms."""
    outside = np.sort(outside)
    beaten = sum(np.searchsorted(outside, inside, side).mean() for side in ("left", "right")) / 2
    threshold = outside[-1 - math.floor(_FALSE_ALARMS * len(outside))]
    return float(beaten / len(outside)), float(np.mean(inside > threshold))
