"""Watch a trial run as each observer would, and attack what that observer saw."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from secfedner.auditing.attacks.attribution import Attribution
from secfedner.auditing.attacks.audit_run import AuditRun, UnkeyedSpec
from secfedner.auditing.attacks.detection import AttackFeature, Detection, attack
from secfedner.auditing.attacks.membership import loss_features, spelling_features
from secfedner.auditing.attacks.planting import Canaries, Planting, Role
from secfedner.auditing.attacks.word_recovery import UpdateFeatures, census_features, model_features
from secfedner.models.local_model import ModelSpec
from secfedner.train.rings import Integers

# A site has the model of every round, and tests the spelling in about this many of them.
_MODELS_TESTED = 4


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


class _Parties:
    """What the coordinator, the first site, and the two together make of each round."""

    def __init__(self, run: AuditRun, spec: ModelSpec, planting: Planting) -> None:
        self._run, self._spec, self._keyless = run, spec, UnkeyedSpec(**vars(spec))
        self._names = names = planting.names
        self._insiders = min(run.plan.colluders, run.plan.clients - 1)
        self._upload = UpdateFeatures(self._keyless, names)
        self._peer_sum, self._bare_upload = UpdateFeatures(spec, names), UpdateFeatures(spec, names)
        self._joint_sum = UpdateFeatures(spec, names) if self._insiders > 1 else None
        self.masks, self.attribution = _Masks(), Attribution.of(run, spec, planting)

    def see_round(self) -> None:
        run = self._run
        bare, others = run.upload_without_pad(), run.others_sum(1)
        self._upload.see(run.values(run.upload()))
        self._bare_upload.see(run.values(bare))
        self.masks.see(bare, run.watched_part())
        self._peer_sum.see(others)
        if self.attribution:
            self.attribution.see(others)
        if self._joint_sum:
            self._joint_sum.see(run.others_sum(self._insiders))

    def attack_features(self, of_model: list[AttackFeature]) -> dict[str, list[AttackFeature]]:
        run, names = self._run, self._names
        coordinator = [*self._upload.attack_features(), *census_features(run, self._keyless, names)]
        if not run.plan.secure_agg:
            coordinator += model_features(self._keyless, run.weights(), names)
        peer = [*self._peer_sum.attack_features(), *of_model]
        colluding = [*peer, *self._bare_upload.attack_features()]
        colluding += census_features(run, self._spec, names)
        if self._joint_sum:
            colluding += self._joint_sum.attack_features()
        return {"coordinator": coordinator, "peer": peer, "colluding": colluding}


def watch(run: AuditRun, spec: ModelSpec, planting: Planting, task: str) -> dict[str, Any]:
    """The coordinator is told which site to suspect, which can only help it."""
    plan, spelt = run.plan, planting.spelling
    parties = _Parties(run, spec, planting) if plan.clients > 1 else None
    earlier_spelling, step = [], max(plan.rounds // _MODELS_TESTED, 1)
    for number in run.rounds(task):
        if parties:
            parties.see_round()
        if parties and spelt and number % step == 0 and number < plan.rounds and run.has_stepped:
            earlier_spelling += spelling_features(spec, run.weights(), spelt)
    of_model = model_features(spec, run.learnt(), planting.names)
    by_observer = parties.attack_features(of_model) if parties else {}
    by_observer["model_holder"] = of_model
    # Names in several documents are at any site, and the coordinator watches only the last.
    at_any_site = {who: seen for who, seen in by_observer.items() if who != "coordinator"}
    found: dict[str, Any] = {
        "word_recovery": _recoveries(by_observer, planting, Role("name", 1)),
        "by_documents": {
            str(count): _recoveries(at_any_site, planting, Role("name", count))
            for count in planting.counts("name")[1:]
        },
        "unannotated": {
            str(count): _recoveries(by_observer, planting, Role("word", count))
            for count in planting.counts("word")
        },
        "attribution": parties and parties.attribution and parties.attribution.outcome(),
        "unmasked_share": parties.masks.unmasked_share if parties else None,
    }
    return found | _on_canaries(run, spec, planting.membership, spelt, earlier_spelling)


def _on_canaries(
    run: AuditRun,
    spec: ModelSpec,
    sentences: Canaries | None,
    spelt: Canaries | None,
    earlier_spelling: list[AttackFeature],
) -> dict[str, Any]:
    found: dict[str, Any] = dict.fromkeys(
        ("characters", "characters_by_peer", "canary", "membership")
    )
    if spelt:
        final = spelling_features(spec, run.weights(), spelt)
        found["characters"] = attack(final, spelt.is_member)
        if run.plan.clients > 1:
            found["characters_by_peer"] = attack([*earlier_spelling, *final], spelt.is_member)
    if sentences:
        losses = loss_features(spec, run.weights(), sentences)
        found["canary"], found["membership"] = sentences.unit, attack(losses, sentences.is_member)
    return found


def peers_features(
    run: AuditRun, spec: ModelSpec, names: Sequence[str], task: str
) -> list[AttackFeature]:
    """What `watch` gives a peer, without the work for the other observers."""
    sums = UpdateFeatures(spec, names)
    for _ in run.rounds(task):
        sums.see(run.others_sum(1))
    return [*sums.attack_features(), *model_features(spec, run.learnt(), names)]


def recovery(features: Sequence[AttackFeature], planting: Planting, role: Role) -> Detection:
    """How well an observer with these features tells this role's names from the decoys."""
    places, is_planted = planting.contest(role)
    return attack([feature[places] for feature in features], is_planted)


def _recoveries(
    by_observer: Mapping[str, Sequence[AttackFeature]], planting: Planting, role: Role
) -> dict[str, Detection]:
    return {who: recovery(features, planting, role) for who, features in by_observer.items()}
