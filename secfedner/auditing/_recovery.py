"""Word recovery and membership, from what each observer receives in one rehearsal."""

from typing import Any

import numpy as np

from secfedner._features.census import peel
from secfedner._model.local_model import ModelSpec
from secfedner.auditing._clues import Clue, UpdateClues, loss_clues, model_clues
from secfedner.auditing._planting import Planting
from secfedner.auditing._rehearsal import Rehearsal
from secfedner.auditing._rigged import UnkeyedBlueprint
from secfedner.auditing._scoring import attack
from secfedner.federation._quantise import Integers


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


def watch(run: Rehearsal, spec: ModelSpec, planting: Planting, task: str) -> dict[str, Any]:
    """Each observer is told which site to suspect, which can only help it."""
    plan, names = run.plan, planting.names
    keyless = UnkeyedBlueprint(**vars(spec))
    upload, peer_sum, bare_upload = (UpdateClues(b, names) for b in (keyless, spec, spec))
    insiders = min(plan.colluders, plan.clients - 1)
    joint_sum = peer_sum if insiders == 1 else UpdateClues(spec, names)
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
    model = model_clues(spec, weights, names)
    clues = {}
    if plan.clients > 1:
        keyless_model = [] if plan.secure_agg else model_clues(keyless, weights, names)
        counted, keyless_counted = (_site_counts(run, b, names) for b in (spec, keyless))
        clues = {
            "coordinator": [*upload.clues(), *keyless_model, *keyless_counted],
            "peer": [*peer_sum.clues(), *model],
            "colluding": [*joint_sum.clues(), *bare_upload.clues(), *model, *counted],
        }
    clues["model_holder"] = model
    return {
        "word_recovery": {name: attack(own, planting.is_planted) for name, own in clues.items()},
        "unmasked_share": masks.unmasked_share if plan.clients > 1 else None,
        "membership": attack(loss_clues(spec, weights, planting.canaries), planting.is_member),
    }


def _site_counts(run: Rehearsal, spec: ModelSpec, names: list[str]) -> list[Clue]:
    """Whoever reads the census's sum can look a hash up in it."""
    if (total := run.coordinator.census_sum) is None:
        return []
    counts = peel(total, run.plan.census_max_words or 0)
    hasher = spec._hasher(spec.key or b"")
    return [np.array([counts.get(hasher.word(name), 0) for name in names], float)]
