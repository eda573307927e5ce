"""From the plan that was asked for to the one that is run."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from secfedner.data.common_words import common_words_digest
from secfedner.data.tokenise import Tokeniser
from secfedner.plan.plan import Plan
from secfedner.plan.recipes import Case
from secfedner.plan.resolved import ResolvedPlan
from secfedner.plan.rules import check_deployable, refuse, rough
from secfedner.plan.settings import Settings
from secfedner.privacy.accountant import calibrate
from secfedner.secagg import Identity

# The settings that a run's vectors, encoder and initial model fix. None means that there is none.
Pins = Mapping[str, Any]
_SILENCE_SECONDS, _STAGE_SECONDS = 60, 3600


@dataclass(frozen=True)
class DataSummary:
    """All that a plan may take from the data. Where none was read, only the sites are known."""

    sites: int
    is_pooled: bool = False  # one corpus, which is to be split among them
    tokeniser: Tokeniser | None = None
    labels: tuple[str, ...] | None = None
    units: int | None = None
    has_documents: bool | None = None  # of several sentences
    sentences: int | None = None
    words: int | None = None
    locale: str | None = None  # of the text's language, if that is clear
    is_generated: bool = False  # by the starter's own generator, as the demo's notes are


def resolve(
    asked: Plan,
    data: DataSummary,
    pins: Pins,
    roster: Mapping[str, bytes],
    authority: str | None = None,
) -> ResolvedPlan:
    """`roster` has each site's public key. A deployment has a certificate `authority` too."""
    # Some refusals spare a plan with a roster, since its run may have begun.
    plan = complete(asked, data, pins).replace(roster=None, continues=None)
    refuse(plan)
    own: dict[str, Any] = {
        "roster": {name: key.hex() for name, key in roster.items()},
        "authority": authority,
        "tokeniser": plan.tokeniser or "conll",
        "stand_in_kinds": None,
        "common_words_digest": None,
    }
    if plan.has_stand_ins and plan.locale:
        own["stand_in_kinds"] = plan.label_kinds
        own["common_words_digest"] = common_words_digest(plan.locale)
    if authority:
        own["silence_seconds"] = plan.silence_seconds or _SILENCE_SECONDS
        own["stage_seconds"] = plan.stage_seconds or _STAGE_SECONDS
        check_deployable(ResolvedPlan.of(plan, **own))
    # A noise level in a plan file is never trusted, since other settings may have changed.
    if plan.target and plan.sample_rate:
        epsilon, delta = plan.target.epsilon, plan.target.delta
        own["noise_multiplier"] = calibrate(epsilon, delta, plan.sample_rate, plan.rounds)
    return ResolvedPlan.of(plan, **own).checked()


def resolve_simulation(
    plan: Plan, data: DataSummary, pins: Pins
) -> tuple[ResolvedPlan, dict[str, bytes]]:
    """The plan for simulated sites, and a fresh private identity for each."""
    identities = {name: Identity() for name in site_names(plan, data.sites)}
    roster = {name: identity.public_key for name, identity in identities.items()}
    private = {name: identity.export() for name, identity in identities.items()}
    return resolve(plan, data, pins, roster), private


def complete(asked: Plan, data: DataSummary, pins: Pins) -> Plan:
    """The first half of `resolve`. It refuses nothing and needs no data, so `audit` stops here."""
    plan = asked.completed({}).replace(**pins, clients=data.sites)
    found: dict[str, Any] = {"tokeniser": data.tokeniser, "labels": data.labels}
    if data.is_pooled:
        found["split"] = "uniform"
    if plan.encoder_digest and data.has_documents is False and not (plan.epsilon or plan.authority):
        found["encoder_context"] = "sentence"
    # Under differential privacy, one unit must not choose the others' stand-ins.
    locale = None if plan.epsilon else data.locale
    if plan.sampled_unit and data.units:
        found["dp_units"] = max(rough(data.units), 10)
    # Every party sees the plan, so it has these only where they change something.
    if data.words and _count_matters(plan, found | {"locale": locale}, data):
        found["words"] = _rough_words(data)
    with_locale = plan.completed(found | {"locale": locale}).model_dump(exclude_none=True)
    if plan.has_stand_ins or Case(with_locale, None).reads_word_classes:
        found["locale"] = locale
    return plan.completed(found, data.sentences)


def _count_matters(plan: Plan, found: Mapping[str, Any], data: DataSummary) -> bool:
    words = {"words": _rough_words(data)}
    if Case(plan.model_dump(exclude_none=True) | words, None).has_much_text:
        return True
    # The starter knows generated notes already, so a run from it would show nothing on them.
    if plan.epsilon or plan.warm_start == 0 or data.is_generated:
        return False
    return bool(plan.replace(warm_start=None).completed({**found, **words}).warm_start)


def _rough_words(data: DataSummary) -> int:
    return max(rough(data.words or 0), 10)


def inferred_settings(asked: Plan, data: DataSummary, pins: Pins) -> tuple[str, ...]:
    """Those that a run takes from the private data."""
    taken = ["labels"]
    if asked.sampled_unit:
        taken.append("dp_units")
    if data.tokeniser:
        taken.append("tokeniser")
    return tuple(name for name in taken if name not in asked.given and pins.get(name) is None)


def site_names(plan: Settings, count: int) -> list[str]:
    """They sort in the sites' order. A plan that was made for real sites keeps their names."""
    if plan.roster and len(plan.roster) == count:
        return sorted(plan.roster)
    return [f"site-{number:0{len(str(count))}}" for number in range(1, count + 1)]
