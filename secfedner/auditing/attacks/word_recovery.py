"""Word recovery and membership: plant invented names, and look for them in a trial run.

An attack feature is what an observer can work out about guessed names: one number for each.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from secfedner.auditing.attacks.attribution import Attribution
from secfedner.auditing.attacks.audit_run import AuditRun, UnkeyedSpec
from secfedner.auditing.attacks.detection import AttackFeature, Detection, attack
from secfedner.auditing.attacks.planting import Canaries, Planting
from secfedner.auditing.attacks.probes import BiLstmProbe, probe_for
from secfedner.models.bilstm_crf.model import BiLstmCrf
from secfedner.models.local_model import ModelSpec, Weights
from secfedner.train.updates import Integers
from secfedner.vocab.census import peel

_TINY = 1e-12


class UpdateFeatures:
    """From one update a round. `spec` has the key that the observer would try."""

    def __init__(self, spec: ModelSpec, names: Sequence[str]) -> None:
        self._model, self._probe = spec.model, probe_for(spec)
        self._rows = [_RowFeatures(part) for part in self._probe.rows(names) if part.size]
        self._vectors = _VectorFeatures(self._probe.vectors(names)) if spec.vectors else None

    def see(self, update: Integers | None) -> None:
        if update is None:
            return
        parts = self._model.split(update.astype(np.float32))
        for rows in self._rows:
            rows.see(parts["table"])
        if self._vectors:
            self._vectors.see(self._probe.vector_weights(parts))

    def attack_features(self) -> list[AttackFeature]:
        features = [feature for rows in self._rows for feature in rows.attack_features()]
        if self._vectors:
            features += self._vectors.attack_features()
        return features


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
        rounds = self._rounds
        if not rounds:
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
    probe = probe_for(spec)
    scores = probe.emissions(weights, names)
    ranked = np.sort(scores[:, 1:], axis=1)
    attack_features = [ranked[:, -1] - scores[:, 0], ranked[:, -1] - ranked.mean(axis=1)]
    if spec.model.table_size:
        table = spec.model.split(weights)["table"]
        own, affixes, context = (np.linalg.norm(table[rows], axis=2) for rows in probe.rows(names))
        attack_features += [own.min(axis=1), own.mean(axis=1), own.std(axis=1)]
        attack_features += [*affixes.T, *context.T]
    return attack_features


def loss_features(spec: ModelSpec, weights: Weights, canaries: Canaries) -> list[AttackFeature]:
    """Each canary's CRF loss, and how much lower that is than under other names."""
    sentences = [sentence for twins in canaries for unit in twins for sentence in unit]
    by_sentence = probe_for(spec).losses(weights, sentences)
    losses = np.reshape(by_sentence, (len(canaries), len(canaries[0]), -1)).sum(axis=2)
    return [losses[:, 0], losses[:, 1:].mean(axis=1) - losses[:, 0]]


def spelling_features(spec: ModelSpec, weights: Weights, canaries: Canaries) -> list[AttackFeature]:
    """The same gap, when the names differ for the character encoder alone."""
    losses = BiLstmProbe(spec).spelling_losses(weights, [[u[0] for u in each] for each in canaries])
    return [losses[:, 1:].mean(axis=1) - losses[:, 0], (losses[:, 1:] > losses[:, :1]).mean(axis=1)]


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
    plan, names = run.plan, planting.names
    keyless = UnkeyedSpec(**vars(spec))
    upload, peer_sum, bare_upload = (UpdateFeatures(b, names) for b in (keyless, spec, spec))
    insiders = min(plan.colluders, plan.clients - 1)
    joint_sum = peer_sum if insiders == 1 else UpdateFeatures(spec, names)
    masks, attribution = _Masks(), Attribution.of(run, spec, planting)
    for _ in run.rounds(task):
        if plan.clients > 1:
            upload.see(run.upload())
            bare, others = run.upload_without_pad(), run.others_sum(1)
            bare_upload.see(bare)
            masks.see(bare, run.watched_part())
            peer_sum.see(others)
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
    spells = isinstance(spec.model, BiLstmCrf) and spec.model.char_filters and not spec.encoder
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
        "canary": planting.unit,
        "unmasked_share": masks.unmasked_share if plan.clients > 1 else None,
        "membership": attack(loss_features(spec, weights, planting.canaries), planting.is_member),
    }


def _site_counts(run: AuditRun, spec: ModelSpec, names: list[str]) -> list[AttackFeature]:
    """Whoever reads the census's sum can look a hash up in it."""
    total = run.coordinator.census_sum
    if total is None or not run.plan.census:
        return []
    counts = peel(total, run.plan.census.max_words)
    hasher = spec.hasher(spec.key or b"")
    return [np.array([counts.get(hasher.word(name), 0) for name in names], float)]
