"""What a plan that can run still leaves open."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from secfedner.rules._finding import Facts, Finding
from secfedner.secagg._terms import MIN_SUM

if TYPE_CHECKING:
    from secfedner.plan import Plan

# Past the first, a test with 1% false alarms may find most units. Past the second, it may find
# them all with one false alarm in 20,000.
_LARGE_EPSILON, _VOID_EPSILON = 4, 10
# Fewer units than this give no useful model, so a plan that names no count has at least as many.
FEW_UNITS = 1000
FACT_NAMES = {"labels": "the labels", "dp_units": "the count", "tokeniser": "the tokeniser"}
_ADD_DP = "Add --epsilon"


def risks(plan: "Plan", facts: Facts) -> Iterator[Finding]:
    if plan.clients == 1:
        yield Finding(
            "centralised",
            "low",
            "One site holds all the text, so nothing is aggregated.",
            "If the text has several owners, give each its own --site.",
        )
    elif not plan.secure_agg:
        yield from _unmasked(plan)
    if plan.pool_scores:
        yield Finding(
            "pooled-scores",
            "low" if plan.epsilon is None else "medium",
            "The sites learn the exact totals of their held-out counts. If only two have such "
            "data, or such a type, each learns the other's.",
            "Leave out --pool-scores.",
        )
    if plan.epsilon is None:
        yield from _without_privacy(plan)
    else:
        yield from large_epsilon(plan.epsilon, "ε")
        yield from _parameters(plan, facts)
        yield from _units(plan, facts)


def large_epsilon(epsilon: float, name: str) -> Iterator[Finding]:
    if epsilon > _LARGE_EPSILON:
        yield Finding(
            "large-epsilon",
            "high" if epsilon > _VOID_EPSILON else "medium",
            f"{name} is above {_VOID_EPSILON}, so the bound promises next to nothing."
            if epsilon > _VOID_EPSILON
            else f"{name} is above {_LARGE_EPSILON}, so the bound allows a test with 1% false "
            "alarms to find most of the units that were used.",
            "Lower --epsilon to 3 or less, and cap a data set's total with --epsilon-limit.",
        )


def _unmasked(plan: "Plan") -> Iterator[Finding]:
    is_noised = plan.dp_noise == "local"
    yield Finding(
        "no-secure-aggregation",
        "low" if is_noised else "high",
        "Secure aggregation is off, so the coordinator reads each site's update and the model. "
        + ("Only the noise protects them." if is_noised else "Updates can reveal text."),
        "Leave out --no-secure-agg.",
    )
    if not is_noised and plan.clients - plan.max_dropouts < MIN_SUM:
        yield Finding(
            "too-few-sites",
            "high",
            f"A sum may hold fewer than {MIN_SUM} sites, so a site can work out another's update.",
            "Add sites, or lower --max-dropouts.",
        )


def _without_privacy(plan: "Plan") -> Iterator[Finding]:
    yield Finding(
        "no-dp",
        "low",
        "There is no differential privacy, so nothing bounds what the sums and the model reveal "
        "about the text.",
        f"{_ADD_DP}, or give the model only to those who may see the text.",
    )
    if plan.max_dropouts and plan.clients > 1:
        yield Finding(
            "dropouts-without-dp",
            "medium",
            "Sums with and without a site differ by about its update. The coordinator chooses who "
            "drops out, so with one site's help it can single out another's.",
            f"{_ADD_DP}, or set --max-dropouts 0.",
        )
    if plan._trains_a_table:
        yield Finding(
            "trained-table-without-dp",
            "medium",
            "A word moves its own rows of the trained table. The sites have the key, as does "
            "whoever gets the model, and so they can test whether a guessed name was used.",
            f"{_ADD_DP}, or use --vocab public.",
        )
    if plan._takes_census:
        yield Finding(
            "census-counts",
            "medium",
            "The coordinator learns a keyed hash of every word, with its number of sites. With "
            "the key, from one site or from the model, it can test any guessed word exactly.",
            "Use --vocab public or hashed, or keep the model and every site's key from it.",
        )
    if plan.census_min_sites and plan.census_min_sites < MIN_SUM:
        yield Finding(
            "low-census-threshold",
            "high" if plan.census_min_sites == 1 else "medium",
            "Every word gets a row, so the model and its key confirm any guessed word exactly."
            if plan.census_min_sites == 1
            else "A site learns exactly which of its words are at another site too.",
            f"Set --census-min-sites {MIN_SUM} or more.",
        )


def _parameters(plan: "Plan", facts: Facts) -> Iterator[Finding]:
    units = plan.clients if plan.dp_unit == "site" else facts.units or plan.dp_units
    if (plan.delta or 0) * (units or FEW_UNITS) >= 1:
        yield Finding(
            "large-delta",
            "high",
            f"With {units or FEW_UNITS:,} units{' or more' * (not units)}, δ = {plan.delta!r} "
            "would allow some to be given away whole.",
            f"Set --delta well below {1 / (units or FEW_UNITS):.1g}.",
        )
    elif (plan.delta or 0) > 1 / FEW_UNITS:
        yield Finding(
            "large-delta",
            "high",
            f"With δ = {plan.delta!r}, the bound may fail outright with about that chance.",
            "Set --delta to 1e-05 or less.",
        )
    if "labels" in facts.inferred:
        yield Finding(
            "labels-from-data",
            "medium",
            "The labels are taken from the private data, and every party sees them. A label "
            "that one unit alone has would give that unit away.",
            "List `labels` in a --plan file.",
        )
    if others := [name for name in facts.inferred if name != "labels"]:
        yield Finding(
            "settings-from-data",
            "low",
            f"The plan takes {' and '.join(FACT_NAMES[name] for name in others)} from the "
            "private data, with no noise.",
            f"Set {' and '.join('--' + name.replace('_', '-') for name in others)}.",
        )
    if not facts.dataset:
        yield Finding(
            "unnamed-dataset",
            "low",
            "This run's ε is not added to that of other runs on the same data.",
            "Name the data with --dataset, and cap the total with --epsilon-limit.",
        )


def _units(plan: "Plan", facts: Facts) -> Iterator[Finding]:
    if plan.dp_unit == "sentence" and facts.has_documents is not False:
        premise = (
            "The data has documents, but" if facts.has_documents else "If the data has documents:"
        )
        yield Finding(
            "sentence-unit-on-documents",
            "medium",
            f"{premise} ε covers one sentence. It does not protect a whole note, nor a name that "
            "is in many sentences.",
            "Use --dp-unit document, or subject to protect people.",
        )
    if facts.repeated_documents:
        yield Finding(
            "repeated-documents",
            "medium",
            f"{facts.repeated_documents:,} of the training documents repeat another. Each "
            "copy counts by itself, so their text has a larger ε than the one shown.",
            "Remove the copies.",
        )
    if plan.dp_unit == "subject" and facts.shared_subjects:
        yield Finding(
            "shared-subjects",
            "medium",
            f"More than one site has {facts.shared_subjects:,} of the subject ids. If they "
            "are the same people, each is several units, with a larger ε than the one shown.",
            "Keep each person at one site, or divide --epsilon by their number of sites.",
        )
    if facts.held_out_subjects:
        yield Finding(
            "held-out-subjects",
            "medium",
            f"The held-out data has {facts.held_out_subjects:,} of the training data's "
            "subject ids. Scores on it are exact, so they are not protected.",
            "Hold out whole subjects.",
        )
    if facts.held_out_documents:
        yield Finding(
            "held-out-documents",
            "medium",
            f"{facts.held_out_documents:,} of the held-out documents are trained on too. Scores on "
            "them are exact, so ε does not cover them.",
            "Take them out of one of the two.",
        )
    if plan.initial_model:
        yield Finding(
            "initial-model-under-dp",
            "medium",
            "ε covers this run alone. The result keeps what its initial model had learnt.",
            "Start from a model of public text, or of a private run on the same --dataset.",
        )
    if plan.dp_unit == "site" and plan.split:
        yield Finding(
            "simulated-site-unit",
            "medium",
            "The sites are split from --train, so ε is about simulated sites. It promises "
            "nothing about a sentence or a person in those files.",
            "Give each site with --site, or use a smaller --dp-unit.",
        )
