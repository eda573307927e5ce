"""Attribution: which site holds a word that nobody annotated? The first site asks.

A word's rows move in the rounds in which its sentence is read. The attacker works out those rounds
for every sentence of every other site, as the public seed would order them, and takes the best
match. It is given the sites' sizes, which a peer can recover.
"""

from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy import stats

from secfedner.auditing.attacks.audit_run import AuditRun
from secfedner.auditing.attacks.detection import SIGNIFICANCE, Detection
from secfedner.auditing.attacks.planting import Planting
from secfedner.auditing.attacks.probes import Probe, probes_for
from secfedner.models.local_model import ModelSpec
from secfedner.models.packing import pools
from secfedner.plan.sections import TrainingConfig
from secfedner.train.rings import Integers
from secfedner.train.updates import public_seed


class Attribution:
    """One site's attack on the others' sums, round by round."""

    def __init__(
        self,
        run: AuditRun,
        config: TrainingConfig,
        probe: Probe,
        rows: NDArray[np.int64],
        truth: NDArray[np.int64],
    ) -> None:
        self._run, self._config, self._probe = run, config, probe
        self._rows, self._truth = rows, truth
        self._evidence: list[NDArray[np.float32]] = []

    @classmethod
    def of(cls, run: AuditRun, spec: ModelSpec, planting: Planting) -> Self | None:
        """None where there is no table to watch, no order to guess, or only one other site."""
        config, is_traced = run.plan.training, planting.is_traced
        if not (spec.model.table_size and config and is_traced.any()):
            return None
        probe = probes_for(spec)[0]
        rows = probe.rows(planting.names).own[is_traced]
        return cls(run, config, probe, rows, planting.sites[is_traced])

    def see(self, others_sum: Integers | None) -> None:
        moved = np.zeros(len(self._rows), np.float32)
        if others_sum is not None:
            changes = self._probe.split(others_sum.astype(np.float32))["table"][self._rows]
            # A row may be shared with a commoner word, but hardly all of a name's rows.
            moved = np.sqrt(np.linalg.norm(changes, axis=2).min(axis=1))
        self._evidence.append(moved)

    def outcome(self) -> Detection:
        evidence = np.stack(self._evidence, axis=1)
        evidence -= evidence.mean(axis=1, keepdims=True)
        suspects = range(1, len(self._run.sizes))
        best = [(evidence @ self._schedule(site)).max(axis=1) for site in suspects]
        guesses = np.array(suspects)[np.argmax(best, axis=0)]
        chance = 1 / len(suspects)
        right, names = int(np.sum(guesses == self._truth)), len(guesses)
        return {
            "right_share": right / names,
            "interval": list(map(float, stats.binomtest(right, names).proportion_ci())),
            "chance": chance,
            "leak_found": bool(stats.binom.sf(right - 1, names, chance) < SIGNIFICANCE),
            "names": names,
        }

    def _schedule(self, site: int) -> NDArray[np.float32]:
        """Shape (rounds, sentences). Each sentence's rounds make a vector of length one."""
        plan, size = self._run.plan, self._run.sizes[site]
        is_read = np.zeros((len(self._evidence), size), np.float32)
        for number, row in enumerate(is_read, start=1):
            for pool in pools(public_seed(plan, plan.names[site]), size, self._config, number):
                row[pool] = 1
        is_read /= np.sqrt(np.maximum(is_read.sum(axis=0), 1))
        return is_read
