"""The model card, which travels with a model to people who never saw its run."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from secfedner._config.rules import Facts, risks
from secfedner._config.settings import Draft
from secfedner._environment import VERSION
from secfedner._federated.run_folder import Result, RunFolder
from secfedner._files import write_bytes
from secfedner._report.exposure import NO_PERSON, limits, with_collusion
from secfedner._report.rows import percent
from secfedner._report.terminal import printable

_SIMULATED = "Every party of this run was on one machine, with all its text. Were they apart:"
_NOT_CO_SIGNED = (
    "**Not co-signed.** One site exported this model from its own checkpoint, before the run had "
    "ended. The other sites have not confirmed that they hold the same weights."
)
_TAUGHT = (
    " It learnt from text that a teacher labelled, and the teacher's runs are its ancestors below. "
    "**It has no ε**: a teacher's ε does not cover the text that this run read."
)
_CHAINED = (
    " The earlier rounds ran under the earlier plans below, which may have had other sites, and "
    "allowed more dropouts."
)
_USE = [
    "It misses entities, more so on text unlike its training data. Redaction with it meets no "
    "legal standard by itself.",
    "This card is not signed. Compare its digests with those that the sites hold.",
]


def write_card(folder: RunFolder, plan: Draft, result: Result) -> None:
    privacy = result.privacy and {**result.privacy, "dataset": None}
    about = result.rounds, result.model_digest, result
    _write(folder.model_path, plan, privacy, folder.facts(), *about)


def write_exported_card(path: Path, plan: Draft, facts: Facts, rounds: int, digest: str) -> None:
    target, unknown = plan.target, {"inferred": (), "dataset": None}
    _write(path, plan, target and target._asdict() | unknown, facts, rounds, digest, None)


def _write(
    path: Path,
    plan: Draft,
    privacy: Mapping[str, Any] | None,
    facts: Facts,
    rounds: int,
    digest: str,
    result: Result | None,
) -> None:
    sites = f"{plan.clients} sites" if plan.clients > 1 else "one site"
    chain = plan.continues
    sights = with_collusion(plan, privacy, facts.ancestors)
    synthetic = " **Its data was synthetic: it is of no use on real text.**"
    if plan.initial_model:
        synthetic = " **This run's data was synthetic, but the weights carry its ancestors' text.**"
    lines = [
        "# Model card",
        "",
        *[_NOT_CO_SIGNED, ""] * (result is None),
        # Whether the data marks documents is outside ε, so the card says this in any case.
        *[f"**{NO_PERSON}**", ""] * (plan.dp_unit == "sentence"),
        f"A named-entity tagger, trained by secfedner {VERSION} at {sites} in "
        f"{rounds:,} rounds."
        + " It started from an earlier model, whose runs are its ancestors below."
        * bool(plan.initial_model)
        + _TAUGHT * bool(plan.teacher)
        + _CHAINED * bool(chain)
        + synthetic * bool(result and result.synthetic),
        "",
        f"- Labels: {', '.join(map(_code, plan.labels or ()))}",
        f"- Model: {plan.model or 'bilstm'}",
        f"- Vocabulary: {plan.vocab}",
        *[f"- Warm start: {plan.warm_start} generated notes, in {plan.locale}"]
        * bool(plan.warm_start),
        *[f"- Encoder digest: `{plan.encoder_digest}`"] * bool(plan.encoder_digest),
        *[f"- Encoder revision: `{plan.encoder_revision}`"] * bool(plan.encoder_revision),
        *[f"- Teacher's weights digest: `{plan.teacher}`"] * bool(plan.teacher),
        f"- Plan digest: `{plan.digest.hex()}`",
        *(f"- Earlier plan of this run: `{earlier}`" for earlier in (chain.plans if chain else ())),
        f"- Weights digest: `{digest}`",
        *("", "## Privacy", ""),
        *([] if plan.authority else [_SIMULATED, ""]),
        *(f"- **{observer}**: {sight}" for observer, sight in sights.items()),
        *("", "## Scores", ""),
        *(_scores(result) if result else ["An export is not scored. Use `secfedner evaluate`."]),
        *("", "## Limits", ""),
        *(f"- {line}" for line in (*_weaknesses(plan, privacy, facts), *limits(plan), *_USE)),
    ]
    write_bytes(path / "MODEL_CARD.md", "\n".join([*lines, ""]).encode())


def _weaknesses(plan: Draft, privacy: Mapping[str, Any] | None, facts: Facts) -> list[str]:
    """Under DP, from the plan alone: even that a rule on the data has fired is outside ε."""
    found = risks(plan, Facts(tuple(privacy["inferred"])) if privacy else facts)
    adding_up = (
        "ε is for this run alone, and other models of the same data add to it. Text that is "
        "repeated, and a person at several sites, count once for each time."
    )
    return [f.message for f in found if f.severity != "low"] + [adding_up] * bool(privacy)


def _scores(result: Result) -> list[str]:
    """Totals alone: a count for each type would say more about the held-out data."""
    if not result.scored_on:
        return ["There was no held-out data, so nothing was scored."]
    scores = (percent(score or 0) for score in (result.precision, result.recall, result.f1))
    return [
        "Precision {}, recall {} and F1 {}, over whole entities of the {} set.".format(
            *scores, result.scored_on
        ),
        "They are exact, and no ε covers them. If that set is private, remove them before sharing.",
    ]


def _code(text: str) -> str:
    """A code span, in which no character is markup."""
    fence = "`" * (max(map(len, re.findall("`+", text)), default=0) + 1)
    return f"{fence} {printable(text)} {fence}" if "`" in text else f"`{printable(text)}`"
