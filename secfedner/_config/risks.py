"""What a plan that can run still leaves open. `audit` lists these findings."""

from collections.abc import Iterator

from secfedner._config.rules import Facts, Finding, high, low, medium
from secfedner._config.settings import Draft
from secfedner.secagg._terms import MIN_SUM

# Past the first, a test with 1% false alarms may find most units. Past the second, it may find
# them all with one false alarm in 20,000.
_LARGE_EPSILON, _VOID_EPSILON = 4, 10
# Fewer units than this give no useful model, so a plan that names no count has at least as many.
FEW_UNITS = 1000
FACT_NAMES = {"labels": "the labels", "dp_units": "the count", "tokeniser": "the tokeniser"}
_ADD_DP = "Add --epsilon"


def risks(plan: Draft, facts: Facts) -> Iterator[Finding]:
    if plan.clients == 1:
        yield low(
            "centralised",
            "This run has one site, so nothing is aggregated.",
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
    if facts.has_public_order and not plan.epsilon:
        yield medium(
            "public-order",
            "This run began under a release that orders each site's sentences by the public seed. "
            "Another site can work out where a name that it finds was written.",
            "Start a new federation.",
        )
    yield from _lasting(plan)
    if (target := plan.target) is None:
        yield from _without_privacy(plan)
        yield from _table(plan, facts)
    else:
        yield from large_epsilon(target.epsilon, "ε")
        yield from _parameters(plan, target.delta, facts)
        yield from _units(plan, facts)


def _lasting(plan: Draft) -> Iterator[Finding]:
    if plan.authority and plan.protocol != 2:
        yield Finding(
            "no-forward-secrecy",
            "low" if plan.epsilon else "medium",
            "This plan has version 1 of the protocol. Until it ends, a copy of a site's disk opens "
            "every sum so far, for whoever has kept the log.",
            "Go on in a successor run, with `secfedner coordinator amend`.",
        )
    if not (chain := plan.continues) or not chain.giver:
        return
    if (chain.left or chain.joined) and not plan.epsilon:
        yield medium(
            "roster-change-without-dp",
            "The roster has changed during training. The totals before and after give away the "
            "size of the sites that differ, and the sums give an estimate of their updates.",
            f"{_ADD_DP} in a new federation, or change several sites at a time.",
        )
    if holders := [name for name, has_key in chain.left.items() if has_key]:
        yield Finding(
            "key-at-departed-site",
            "low" if plan.epsilon else "medium",
            f"A site that has left still holds the vocabulary key: {', '.join(holders)}. It opens "
            "no later sum. With a later model's weights, it can test guessed words against them.",
            "Keep later models from it, or amend with --fresh-key, which trains the table anew.",
        )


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


def _unmasked(plan: Draft) -> Iterator[Finding]:
    is_noised = plan.dp_noise == "local"
    yield Finding(
        "no-secure-aggregation",
        "low" if is_noised else "high",
        "Secure aggregation is off, so the coordinator reads each site's update and the model. "
        + ("Only the noise protects them." if is_noised else "Updates can reveal text."),
        "Leave out --no-secure-agg.",
    )
    if not is_noised and plan.clients - plan.max_dropouts < MIN_SUM:
        yield high(
            "too-few-sites",
            f"A sum may hold fewer than {MIN_SUM} sites, so a site can work out another's update.",
            "Add sites, or lower --max-dropouts.",
        )


def _without_privacy(plan: Draft) -> Iterator[Finding]:
    yield low(
        "no-dp",
        "There is no differential privacy, so nothing bounds what the sums and the model reveal "
        "about the text.",
        f"{_ADD_DP}, or give the model only to those who may see the text.",
    )
    if plan.max_dropouts and plan.clients > 1:
        yield medium(
            "dropouts-without-dp",
            "Sums with and without a site differ by about its update. The coordinator chooses who "
            "drops out, so with one site's help it can single out another's.",
            f"{_ADD_DP}, or set --max-dropouts 0.",
        )
    if plan.takes_census:
        yield medium(
            "census-counts",
            "The coordinator learns a keyed hash of every word, with its number of sites. With "
            "the key, from one site or from the model, it can test any guessed word exactly.",
            "Use --vocab hashed, or keep the model and every site's key from it.",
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


def _table(plan: Draft, facts: Facts) -> Iterator[Finding]:
    if (least := plan.least_documents) is None:
        return
    if least == 1 and plan.vocab != "census":
        yield Finding(
            "rare-words-in-table",
            "medium" if facts.has_begun else "high",
            "Even a word that occurs just once leaves its own trace in the model's table of words, "
            "so a single mention of a patient's name can be found there.",
            "Set --min-documents 2 or more" + ", in a new run" * facts.has_begun + ".",
        )
    word = (
        f"A word that is in {least} or more of one site's {facts.counted}"
        if least > 1
        else "A word"
    )
    fixes = [f"{_ADD_DP} with --dp-unit subject", "raise --min-documents"]
    fixes += ["name the patient of each document with --subject"] * (not facts.has_subjects)
    fixes += ["use --vocab public"] * plan.uses_vectors
    yield medium(
        "trained-table-without-dp",
        f"{word} leaves its own trace in the model's table of words. So the sites, and whoever "
        "gets the model, can guess such a name and test whether it was in the text.",
        f"{', or '.join(fixes)}.",
    )
    if least > 1 and facts.counts_sentences:
        yield medium(
            "sentences-counted",
            "Some training text marks no documents, so --min-documents counts its sentences. "
            f"A name that one note has in {least} sentences is not protected.",
            "Mark each note with -DOCSTART-, export one whole note a row, or add --subject.",
        )


def _parameters(plan: Draft, delta: float, facts: Facts) -> Iterator[Finding]:
    units = plan.clients if plan.dp_unit == "site" else facts.units or plan.dp_units
    if delta * (units or FEW_UNITS) >= 1:
        yield high(
            "large-delta",
            f"With {units or FEW_UNITS:,} units{' or more' * (not units)}, δ = {delta!r} "
            "would allow some to be given away whole.",
            f"Set --delta well below {1 / (units or FEW_UNITS):.1g}.",
        )
    elif delta > 1 / FEW_UNITS:
        yield high(
            "large-delta",
            f"With δ = {delta!r}, the bound may fail outright with about that chance.",
            "Set --delta to 1e-05 or less.",
        )
    if "labels" in facts.inferred:
        yield medium(
            "labels-from-data",
            "The labels are taken from the private data, and every party sees them. A label "
            "that one unit alone has would give that unit away.",
            "List `labels` in a --plan file.",
        )
    if others := [name for name in facts.inferred if name != "labels"]:
        # A count with no unit beside it is one of sentences.
        flags = {"dp_units": f"--dp-unit {plan.dp_unit} --dp-units N", "tokeniser": "--tokeniser"}
        yield low(
            "settings-from-data",
            f"The plan takes {' and '.join(FACT_NAMES[name] for name in others)} from the "
            "private data, with no noise.",
            f"Set {' and '.join(flags[name] for name in others)}.",
        )
    if not facts.dataset:
        yield low(
            "unnamed-dataset",
            "Each run on the same data reveals more, so their ε add up. With no --dataset, "
            "nothing keeps count of that total.",
            "Name the data with --dataset, and cap the total with --epsilon-limit.",
        )


def _units(plan: Draft, facts: Facts) -> Iterator[Finding]:
    if plan.dp_unit == "sentence" and plan.subject:
        yield medium(
            "sentence-unit-on-documents",
            "The data names its subjects, but ε covers one sentence, which protects no person. "
            "With --dp-units, or a ledger in another unit, the subject is not the default.",
            "Add --dp-unit subject, and let --dp-units count subjects.",
        )
    elif plan.dp_unit == "sentence" and facts.has_documents is not False:
        premise = (
            "The data has documents, but" if facts.has_documents else "If the data has documents:"
        )
        yield medium(
            "sentence-unit-on-documents",
            f"{premise} ε covers one sentence. It does not protect a whole note, nor a name that "
            "is in many sentences.",
            "Use --dp-unit document, or subject to protect people.",
        )
    if facts.repeated_documents:
        yield medium(
            "repeated-documents",
            f"{facts.repeated_documents:,} of the training documents repeat another. Each "
            "copy counts by itself, so their text has a larger ε than the one shown.",
            "Remove the copies.",
        )
    if plan.dp_unit == "subject" and facts.shared_subjects:
        yield medium(
            "shared-subjects",
            f"More than one site has {facts.shared_subjects:,} of the subject ids. If they "
            "are the same people, each is several units, with a larger ε than the one shown.",
            "Keep each person at one site, or divide --epsilon by their number of sites.",
        )
    if facts.held_out_subjects:
        yield medium(
            "held-out-subjects",
            f"The held-out data has {facts.held_out_subjects:,} of the training data's "
            "subject ids. Scores on it are exact, so they are not protected.",
            "Hold out whole subjects.",
        )
    if facts.held_out_documents:
        yield medium(
            "held-out-documents",
            f"{facts.held_out_documents:,} of the held-out documents are trained on too. Scores on "
            "them are exact, so ε does not cover them.",
            "Take them out of one of the two.",
        )
    if plan.examples_digest:
        yield medium(
            "public-examples",
            "No ε covers the public examples. The other sites, and whoever gets the model, can "
            "learn what is in them.",
            "Check that anyone may read them.",
        )
    if plan.initial_model:
        yield medium(
            "initial-model-under-dp",
            "ε covers this run alone. The result keeps what its initial model had learnt.",
            "Start from a model of public text, or of a private run on the same --dataset.",
        )
    if plan.dp_unit == "site" and plan.split:
        yield medium(
            "simulated-site-unit",
            "The sites are split from --train, so ε is about simulated sites. It promises "
            "nothing about a sentence or a person in those files.",
            "Give each site with --site, or use a smaller --dp-unit.",
        )
