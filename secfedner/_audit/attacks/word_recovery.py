"""Word recovery and membership: plant invented names, and look for them in a trial run.

An attack feature is what an observer can work out about guessed names: one number for each.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from secfedner._audit.attacks.attribution import Attribution
from secfedner._audit.attacks.audit_run import AuditRun, UnkeyedSpec
from secfedner._audit.attacks.detection import AttackFeature, Detection, attack
from secfedner._audit.attacks.planting import Planting
from secfedner._data.document import Sentence
from secfedner._features.census import peel
from secfedner._features.hashing import WORD_SLOTS
from secfedner._features.words import Features
from secfedner._federated.updates import Integers
from secfedner._model.bilstm_crf.batch import make_batch
from secfedner._model.bilstm_crf.model import BiLstmCrf
from secfedner._model.bilstm_crf.network import Network, one_thread
from secfedner._model.bilstm_crf.prediction import emissions_of
from secfedner._model.local_model import ModelSpec, Weights
from secfedner.errors import InputError

_TINY = 1e-12


class UpdateFeatures:
    """From one update a round. `spec` has the key that the observer would try."""

    def __init__(self, spec: ModelSpec, names: Sequence[str]) -> None:
        self._layout = _bilstm(spec)
        vocabulary = spec.vocabulary()
        table, vectors = vocabulary.table, vocabulary.vectors
        rows = table.rows(names) if table else np.empty((len(names), 0), np.int64)
        # A name's prefix and suffix may write when the name itself does not.
        own, affixes = rows[:, :WORD_SLOTS], rows[:, WORD_SLOTS : WORD_SLOTS + 2]
        self._rows = [_RowFeatures(part) for part in (own, affixes) if part.size]
        self._vectors = _VectorFeatures(vectors.take(vectors.rows(names))) if vectors else None

    def see(self, update: Integers | None) -> None:
        if update is None:
            return
        parts = self._layout.split(update.astype(np.float32))
        for rows in self._rows:
            rows.see(parts["table"])
        if self._vectors:
            first = self._layout.trained_inputs + self._layout.flags
            self._vectors.see(parts["lstm_input"][:, first : first + self._layout.vector_dimension])

    def attack_features(self) -> list[AttackFeature]:
        return [
            feature
            for part in (*self._rows, self._vectors)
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
        affixes = features.table_rows[features.words, WORD_SLOTS : WORD_SLOTS + 2]
        attack_features += list(
            np.linalg.norm(spec.model.split(weights)["table"][affixes], axis=2).T
        )
    return attack_features


def loss_features(
    spec: ModelSpec, weights: Weights, canaries: Sequence[list[Sentence]]
) -> list[AttackFeature]:
    """Each canary's CRF loss, and how much lower that is than under other names."""
    losses = _losses(spec, weights, canaries, only_spelling=False)
    return [losses[:, 0], losses[:, 1:].mean(axis=1) - losses[:, 0]]


def spelling_features(
    spec: ModelSpec, weights: Weights, canaries: Sequence[list[Sentence]]
) -> list[AttackFeature]:
    """The same gap, when the names differ for the character encoder alone."""
    losses = _losses(spec, weights, canaries, only_spelling=True)
    return [losses[:, 1:].mean(axis=1) - losses[:, 0], (losses[:, 1:] > losses[:, :1]).mean(axis=1)]


def _losses(
    spec: ModelSpec, weights: Weights, canaries: Sequence[list[Sentence]], only_spelling: bool
) -> NDArray[np.float64]:
    network, sentences = _network(spec, weights), [s for each in canaries for s in each]
    features = Features([sentence.words for sentence in sentences], spec.vocabulary())
    starts = features.starts.reshape(len(canaries), -1)
    for twins, firsts in zip(canaries, starts, strict=True) if only_spelling else ():
        place = [a == b for a, b in zip(twins[0].words, twins[1].words, strict=True)].index(False)
        names = features.words[firsts + place]
        for looked_up in (features.table_rows, features.vector_rows, features.flags):
            looked_up[names] = looked_up[names[-1]]
    tags, losses = network.tagset.encode(sentences), []
    with one_thread(), np.errstate(all="ignore"):
        for index in range(len(sentences)):
            batch = make_batch(features, features.starts[[index]], features.lengths[[index]])
            losses.append(network.signals(batch, tags[batch.places], None).loss)
    return np.reshape(losses, starts.shape)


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
    """Except in attribution, each observer is told which site to suspect, which can only help."""
    plan, names = run.plan.settings, planting.names
    keyless = UnkeyedSpec(**vars(spec))
    upload, peer_sum, bare_upload = (UpdateFeatures(b, names) for b in (keyless, spec, spec))
    insiders = min(plan.colluders, plan.clients - 1)
    joint_sum = peer_sum if insiders == 1 else UpdateFeatures(spec, names)
    masks, attribution = _Masks(), Attribution.of(run, spec, planting)
    for _ in run.rounds(task):
        if plan.clients > 1:
            upload.see(run.upload())
            bare_upload.see(bare := run.upload_without_pad())
            masks.see(bare, run.watched_part())
            peer_sum.see(others := run.others_sum(1))
            if attribution:
                attribution.see(others)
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

    def recovery(observer: str, documents: int) -> Detection:
        chosen = planting.contest(documents)
        own = [feature[chosen] for feature in attack_features[observer]]
        return attack(own, planting.documents[chosen] > 0)

    # An encoder reads the spelling too, so with one the character encoder cannot be singled out.
    spells = _bilstm(spec).char_filters and not spec.encoder
    spelling = spelling_features(spec, weights, planting.canaries) if spells else None
    return {
        "word_recovery": {observer: recovery(observer, 1) for observer in attack_features},
        "by_documents": {
            str(count): {
                o: recovery(o, count) for o in ("peer", "model_holder") if o in attack_features
            }
            for count in planting.counts[1:]
        },
        "attribution": attribution and attribution.outcome(),
        "characters": spelling and attack(spelling, planting.is_member),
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
