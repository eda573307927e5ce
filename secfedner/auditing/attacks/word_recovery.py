"""Word recovery: what an observer can work out about guessed names, from what it receives.

An attack feature has one number for each name.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from secfedner.auditing.attacks.audit_run import AuditRun
from secfedner.auditing.attacks.detection import AttackFeature
from secfedner.auditing.attacks.probes import Probe, probes_for
from secfedner.models.local_model import ModelSpec, Weights
from secfedner.train.rings import Integers
from secfedner.vocab.census import peel

_TINY = 1e-12


class UpdateFeatures:
    """From one update a round. `spec` has the key that the observer would try."""

    def __init__(self, spec: ModelSpec, names: Sequence[str]) -> None:
        self._parts = [_PartFeatures(probe, names) for probe in probes_for(spec)]

    def see(self, update: Integers | None) -> None:
        if update is None:
            return
        changes = update.astype(np.float32)
        for part in self._parts:
            part.see(changes)

    def attack_features(self) -> list[AttackFeature]:
        return [feature for part in self._parts for feature in part.attack_features()]


class _PartFeatures:
    """Those of one part of a model. Only the combined model has two."""

    def __init__(self, probe: Probe, names: Sequence[str]) -> None:
        self._probe, vectors = probe, probe.vectors(names)
        self._rows = [_RowFeatures(part) for part in probe.rows(names) if part.size]
        self._vectors = _VectorFeatures(vectors) if vectors.size else None

    def see(self, changes: Weights) -> None:
        parts = self._probe.split(changes)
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
    attack_features = []
    for probe in probes_for(spec):
        scores = probe.emissions(weights, names)
        ranked = np.sort(scores[:, 1:], axis=1)
        attack_features += [ranked[:, -1] - scores[:, 0], ranked[:, -1] - ranked.mean(axis=1)]
        if spec.model.table_size:
            table = probe.split(weights)["table"]
            own, affixes, context = (np.linalg.norm(table[r], axis=2) for r in probe.rows(names))
            attack_features += [own.min(axis=1), own.mean(axis=1), own.std(axis=1)]
            attack_features += [*affixes.T, *context.T]
    return attack_features


def census_features(run: AuditRun, spec: ModelSpec, names: Sequence[str]) -> list[AttackFeature]:
    """Whoever reads the census's sum can look a hash up in it."""
    total = run.coordinator.census_sum
    if total is None or not run.plan.census:
        return []
    counts = peel(total, run.plan.census.max_words)
    hasher = spec.hasher(spec.key or b"")
    return [np.array([counts.get(hasher.word(name), 0) for name in names], float)]
