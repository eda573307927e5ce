"""Who could see what under a plan, in plain words. SECURITY.md gives the full table."""

from collections.abc import Mapping
from typing import Any

from secfedner._config.rules import FACT_NAMES
from secfedner._config.settings import Draft
from secfedner._privacy.accountant import statement

_EVERY_PARTY = "ran every party: the run folder holds all of their keys."
_ONE_SITE = "ran one site: its folder holds that site's keys, which open the logged sums."
ALL_RUNS = (
    "Each ε is for one run by itself. These runs read the same data, so sharing several of their "
    "models or scores spends more, and a run without differential privacy has no bound at all."
)
ALONE = (
    "The sites that trained alone had no differential privacy. Their models, and their rows and "
    "notes here, are outside every ε."
)
_CACHE = (
    "The encoder counts as public. Its features of the text are cached at each site, and are as "
    "private as the text."
)
_UNPROTECTED = {
    "sentence": "a name or fact that is in many sentences",
    "document": "a name or fact that is in many documents",
    "subject": "a person who is named under many subjects or at many sites",
    "site": "which sites took part, and a fact that many of them hold",
}


def with_collusion(plan: Draft, privacy: Mapping[str, Any] | None) -> dict[str, str]:
    sights = {}
    for observer, sight in exposure(plan, privacy).items():
        sights[observer] = sight
        if observer == "Other sites":
            sights["Coordinator and a site"] = _colluding(plan, privacy)
    return sights


def exposure(plan: Draft, privacy: Mapping[str, Any] | None) -> dict[str, str]:
    if privacy:
        return _under_privacy(plan, privacy)
    if plan.clients == 1:
        return {"Centralised": "one site held all the text.", "Model holder": _holder(plan)}
    return {
        "Coordinator": _coordinator(plan),
        "Other sites": _peers(plan),
        "Model holder": _holder(plan),
    }


def _colluding(plan: Draft, privacy: Mapping[str, Any] | None) -> str:
    """What the coordinator and a site learn together."""
    if privacy:
        bound = _bound(plan, privacy)
        many = "any number" if plan.dp_noise == "local" else f"up to {plan.colluders}"
        return f"learn no more than the bound allows: {bound}, with {many} of the sites."
    if not plan.secure_agg:
        return "see each site's update, and have the key to test guessed words against it."
    sights = [
        "learn all that a site does, and can forge sums. The masks still hide each upload, but a "
        "model that they steer can make later sums give away text, even one site's."
    ]
    if plan.max_dropouts:
        sights.append("They choose who drops out, and so can work out a site's update.")
    if plan.vocab == "census":
        sights.append("They can test any guessed word, and read its number of sites.")
    return " ".join(sights)


def leaving(plan: Draft) -> list[str]:
    """Everything that a site sends."""
    if plan.clients == 1:
        return ["Nothing: there is one site."]
    how = "masked" if plan.secure_agg else "in the clear"
    sent = ["Public keys, signatures, and secrets that are encrypted for the other sites."]
    if plan.epsilon is None:
        sent.append(f"Its number of sentences, {how}.")
        sent.append(f"In each of {plan.rounds:,} rounds, its change to the model, {how}.")
    else:
        sent.append(f"In each of {plan.rounds:,} rounds, a clipped and noised update, {how}.")
    if plan.pool_scores:
        sent.append(f"At the end, its counts of right, found and true held-out entities, {how}.")
    if plan.takes_census:
        sent.append(f"Once, a table of keyed hashes of its distinct words, {how}.")
    if plan.max_dropouts and plan.secure_agg:
        sent.append("Shares of the keys to masks, so that a round can end without some sites.")
    return [*sent, "The time that it takes to answer, which grows with its data."]


def limits(plan: Draft) -> list[str]:
    """What every claim rests on, or leaves out."""
    trusted = [
        f"The masks hold while the sites that side with the coordinator number at most "
        f"{plan.colluders}, and each site has confirmed the list of sites with the others.",
        "A site can spoil the model, and any party can stop the run.",
    ]
    return [
        "The protocol and its code have had no outside review.",
        *(trusted if plan.clients > 1 else ()),
        *[_CACHE] * bool(plan.encoder_digest),
        "No setting makes a model anonymous in law by itself.",
    ]


def _bound(plan: Draft, privacy: Mapping[str, Any]) -> str:
    """A deployed site knows only its own ledger, and another may have spent all of the plan's."""
    planned = plan.epsilon if plan.authority else None
    return statement(max(privacy["epsilon"], planned or 0), plan.delta, plan.dp_unit)


def this_machine(plan: Draft) -> str:
    return _ONE_SITE if plan.authority else _EVERY_PARTY


def heading(plan: Draft) -> str:
    return "Who could see what" + ", were the sites apart" * (not plan.authority)


def _under_privacy(plan: Draft, privacy: Mapping[str, Any]) -> dict[str, str]:
    bound = _bound(plan, privacy)
    if plan.clients == 1:
        sights = {"Centralised": "one site held all the text."}
    else:
        seen = (
            "the plan, with its labels, but no word, update, site size or model"
            if plan.secure_agg
            else f"each site's noised update, and so the model: {bound}"
        )
        trust = (
            f", while the sites that read a sum together, and any that leave their noise out, "
            f"number at most {plan.colluders}"
            if plan.dp_noise == "shared"
            else ", also if all of them collude"
        )
        sights = {
            "Coordinator": f"sees {seen}.",
            "Other sites": f"see the model and each round's noised sum: {bound}{trust}.",
        }
    sights["Model holder"] = f"learns a bounded amount: {bound}."
    if dataset := privacy["dataset"]:
        total = statement(dataset["epsilon"], plan.delta, plan.dp_unit)
        sights["All runs"] = f"on the data set {dataset['name']}, when this run ended: {total}."
    inferred = " and ".join(FACT_NAMES[name] for name in privacy["inferred"])
    facts = "the labels and the count of units" if plan.dp_units else "the labels"
    outside = [
        _UNPROTECTED[privacy["unit"]],
        *["what the initial model had learnt"] * bool(plan.initial_model),
        "held-out data and its scores",
        "the time that a site takes",
        f"{facts} in the plan" + f" ({inferred}: taken from the data)" * bool(inferred),
    ]
    return sights | {"Not protected": "; ".join(outside) + "."}


def _coordinator(plan: Draft) -> str:
    if not plan.secure_agg:
        hashes = " It sees each site's keyed word hashes." * (plan.vocab == "census")
        return (
            f"sees each site's update and size, and so the model. Updates can reveal text.{hashes}"
        )
    census = (
        " It learns keyed word hashes with their site counts. Given the model's key, it could "
        "test any word against them."
    ) * (plan.vocab == "census")
    return f"sees the plan, with its labels, but no word, update, site size or model.{census}"


def _peers(plan: Draft) -> str:
    sights = ["see the model, each round's sum and the total number of sentences"]
    if plan.clients - plan.max_dropouts <= 2:
        sights.append("can work out another site's size and update from a sum of one or two")
    elif plan.max_dropouts:
        sights.append("learn the size of a site that drops out, and can work out its update")
    if plan.vocab == "census":
        sights.append("can test whether a guessed word passed the census, and when it was used")
    elif plan.trains_a_table:
        sights.append("can test a guessed word against the rows that moved")
    return "; ".join(sights) + ". Sums can reveal text."


def _holder(plan: Draft) -> str:
    guesses = ", and can test guessed words with its key" * plan.trains_a_table
    return f"can learn about the training text{guesses}. There is no differential privacy."
