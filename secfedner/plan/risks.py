"""What a plan that can run still leaves open. `audit` lists these findings.

A weak ε or δ is never high. It is still more than no differential privacy, which the default plan
has, and a plan must not get past `audit` by giving up what protection it has.
"""

from collections.abc import Iterator

from secfedner.plan import fixes
from secfedner.plan.lineage import adds_up, ancestors_of
from secfedner.plan.replaced import listed, weakened
from secfedner.plan.rules import Facts, Finding, high, low, medium
from secfedner.plan.settings import Settings
from secfedner.secagg._terms import MIN_SUM

# Past the first, a test with 1% false alarms may find most units. Past the second, it may find
# them all with one false alarm in 20,000.
LARGE_EPSILON, VOID_EPSILON = 4, 10
# Fewer units than this give no useful model, so a plan that names no count has at least as many.
FEW_UNITS = 1000
LARGE_DELTA = 1 / FEW_UNITS
FACT_NAMES = {"labels": "the labels", "dp_units": "the count", "tokeniser": "the tokeniser"}


def risks(plan: Settings, facts: Facts) -> Iterator[Finding]:
    if plan.clients == 1:
        yield low(
            "centralised",
            "This run has one site, so nothing is aggregated.",
            "If the text has several owners, give each its own --site.",
        )
    elif not plan.secure_agg:
        yield from _unmasked(plan, facts)
    if plan.pool_scores:
        yield Finding(
            "pooled-scores",
            "low" if plan.epsilon is None else "medium",
            "The sites learn the exact totals of their held-out counts. If only two have such "
            "data, or such a type, each learns the other's.",
            fixes.train(without=["--pool-scores"]),
        )
    yield from _lasting(plan)
    yield from _real_names(plan)
    target = plan.target
    if target is None:
        yield from _without_privacy(plan)
        yield from _table(plan, facts)
    else:
        yield from large_epsilon(target.epsilon, "ε", fixes.train(using=[fixes.SMALL_EPSILON]))
        yield from _large_delta(plan, target.delta, facts)
        yield from _from_the_data(plan, facts)
        yield from _units(plan, facts)


def _real_names(plan: Settings) -> Iterator[Finding]:
    if has_bound(plan):
        return
    unbounded = "The other sites, and whoever gets the model, may learn them."
    if plan.clients == 1:
        unbounded = "Whoever gets the model may learn them."
    if not plan.has_stand_ins:
        cause = "Stand-ins are off, so real names are trained on."
    elif labels := weakened(plan):
        cause = f"Real identifiers may be trained on for {listed(labels)}."
    else:
        return
    yield medium("real-names", f"{cause} {unbounded}", fixes.use_stand_ins(plan))


def _lasting(plan: Settings) -> Iterator[Finding]:
    chain = plan.continues
    if not chain or not chain.giver:
        return
    if (chain.left or chain.joined) and not plan.epsilon:
        yield medium(
            "roster-change-without-dp",
            "The roster has changed during training. The totals before and after give away the "
            "size of the sites that differ, and the sums give an estimate of their updates.",
            fixes.add_privacy(plan),
        )
    if holders := [name for name, has_key in chain.left.items() if has_key]:
        yield Finding(
            "key-at-departed-site",
            "low" if plan.epsilon else "medium",
            f"A site that has left still holds the vocabulary key: {', '.join(holders)}. It opens "
            "no later sum. With a later model's weights, it can test guessed words against them.",
            "Keep later models from it, or amend with --fresh-key, which trains the table anew.",
        )


def is_grave(finding: Finding, plan: Settings) -> bool:
    """Whether it is high, or says that the plan's own bound promises next to nothing."""
    if finding.id == "large-epsilon":
        return (plan.epsilon or 0) > VOID_EPSILON
    return finding.severity == "high" or finding.id == "large-delta"


def has_bound(plan: Settings) -> bool:
    """Whether it has differential privacy, with an ε and a δ that promise something.

    No data is asked, so every party gets the same answer.
    """
    return not _is_void(plan, Facts())


def _is_void(plan: Settings, facts: Facts) -> bool:
    target = plan.target
    if target is None:
        return True
    return target.epsilon > VOID_EPSILON or any(_large_delta(plan, target.delta, facts))


def large_epsilon(epsilon: float, name: str, fix: str) -> Iterator[Finding]:
    if epsilon > VOID_EPSILON:
        message = f"{name} is above {VOID_EPSILON}, so the bound promises next to nothing."
        yield medium("large-epsilon", message, fix)
    elif epsilon > LARGE_EPSILON:
        message = (
            f"{name} is above {LARGE_EPSILON}, so the bound allows a test with 1% false alarms to "
            "find most of the units that were used."
        )
        yield medium("large-epsilon", message, fix)


def _unmasked(plan: Settings, facts: Facts) -> Iterator[Finding]:
    is_noised = plan.dp_noise == "local" and not _is_void(plan, facts)
    yield Finding(
        "no-secure-aggregation",
        "low" if is_noised else "high",
        "Secure aggregation is off, so the coordinator reads each site's update and the model. "
        + ("Only the noise protects them." if is_noised else "Updates can reveal text."),
        fixes.add_masks(plan),
    )
    if not is_noised and plan.clients - plan.max_dropouts < MIN_SUM:
        yield high(
            "too-few-sites",
            f"A sum may hold fewer than {MIN_SUM} sites, so a site can work out another's update.",
            fixes.add_masks(plan),
        )


def _without_privacy(plan: Settings) -> Iterator[Finding]:
    yield medium(
        "no-dp",
        "There is no differential privacy, so nothing bounds what the sums and the model reveal "
        "about the text.",
        fixes.add_privacy(plan),
    )
    if plan.max_dropouts and plan.clients > 1:
        yield medium(
            "dropouts-without-dp",
            "Sums with and without a site differ by about its update. The coordinator chooses who "
            "drops out, so with one site's help it can single out another's.",
            fixes.train(without=["--max-dropouts", "--simulate-dropout"]),
        )
    if plan.takes_census:
        yield medium(
            "census-counts",
            f"The coordinator learns a keyed hash of every {word_in(plan)}, with its number of "
            "sites. With the key, from one site or from the model, it can test any guessed word "
            "exactly.",
            fixes.train(without=fixes.census_flags(plan)),
        )
    # A new plan is refused for this. A stored one goes on.
    if plan.roster and plan.census_min_sites and plan.census_min_sites < MIN_SUM:
        yield Finding(
            "low-census-threshold",
            "high" if plan.census_min_sites == 1 else "medium",
            "Every word gets a row, so the model and its key confirm any guessed word exactly."
            if plan.census_min_sites == 1
            else "A site learns exactly which of its words are at another site too.",
            fixes.train(without=fixes.census_flags(plan)),
        )


def word_in(plan: Settings) -> str:
    """What a site's words are, to whoever learns one."""
    return "word that stand-ins leave as written" if plan.has_stand_ins else "word"


def _table(plan: Settings, facts: Facts) -> Iterator[Finding]:
    least = plan.least_documents
    if least is None:
        return
    name = "a name that nobody annotated" if plan.has_stand_ins else "a patient's name"
    if least == 1 and plan.vocab != "census":
        yield Finding(
            "rare-words-in-table",
            "medium" if facts.has_begun else "high",
            "Even a word that occurs just once leaves its own trace in the model's table of words, "
            f"so a single mention of {name} can be found there.",
            "Make a new plan, without --min-documents."
            if plan.roster
            else fixes.train(without=["--min-documents"]),
        )
    word = "A word"
    if least > 1:
        word += f" that is in {least} or more of one site's {facts.counted}"
        if plan.has_stand_ins:
            word += ", or on the public list of common words,"
    guess = "such a name and test whether it was in the text."
    if plan.has_stand_ins:
        guess = "such a word and test whether it was in the text that stand-ins leave as written."
    yield medium(
        "trained-table-without-dp",
        f"{word} leaves its own trace in the model's table of words. So the sites, and whoever "
        f"gets the model, can guess {guess}",
        fixes.add_privacy(plan),
    )
    if least > 1 and facts.counts_sentences:
        yield medium(
            "sentences-counted",
            "Some training text marks no documents, so --min-documents counts its sentences. "
            f"If one note has {name} in {least} sentences, that name is not protected.",
            "Mark each note with -DOCSTART-, export one whole note a row, or add --subject.",
        )


def _large_delta(plan: Settings, delta: float, facts: Facts) -> Iterator[Finding]:
    units = plan.clients if plan.dp_unit == "site" else facts.units or plan.dp_units
    fix = fixes.lower_delta(units or FEW_UNITS)
    if delta * (units or FEW_UNITS) >= 1:
        count = f"{units:,} units" if units else f"{FEW_UNITS:,} units or more"
        message = f"With {count}, δ = {delta!r} would allow some to be given away whole."
        yield medium("large-delta", message, fix)
    elif delta > LARGE_DELTA:
        message = f"With δ = {delta!r}, the bound may fail outright with about that chance."
        yield medium("large-delta", message, fix)


def _from_the_data(plan: Settings, facts: Facts) -> Iterator[Finding]:
    if "labels" in facts.inferred:
        yield medium(
            "labels-from-data",
            "The labels are taken from the private data, and every party sees them. A label "
            "that one unit alone has would give that unit away.",
            fixes.train(using=["--labels LIST"]),
        )
    if others := [name for name in facts.inferred if name != "labels"]:
        flags = {"dp_units": "--dp-units N", "tokeniser": "--tokeniser KIND"}
        yield low(
            "settings-from-data",
            f"The plan takes {' and '.join(FACT_NAMES[name] for name in others)} from the "
            "private data, with no noise.",
            fixes.train(using=[flags[name] for name in others]),
        )
    # Simulated sites differ from run to run, so no ledger adds their ε up.
    if not facts.dataset and not (plan.dp_unit == "site" and plan.split):
        yield low(
            "unnamed-dataset",
            "Each run on the same data reveals more, so their ε add up. With no --dataset, "
            "nothing keeps count of that total.",
            fixes.train(using=["--dataset NAME"]),
        )


def _units(plan: Settings, facts: Facts) -> Iterator[Finding]:
    if plan.dp_unit == "sentence":
        yield medium(
            "sentence-unit-on-documents",
            "ε covers one sentence, which protects no person: a name is usually in many.",
            fixes.protect_subjects(plan),
        )
    elif plan.dp_unit == "document":
        yield medium(
            "document-unit",
            "ε covers one document, which protects no person who is in several.",
            fixes.protect_subjects(plan),
        )
    if facts.repeated_documents:
        yield medium(
            "repeated-documents",
            "A training document repeats one in another unit. Each copy counts by itself, so that "
            "text has a larger ε than the one shown.",
            "Remove the copies.",
        )
    if plan.examples_digest:
        yield medium(
            "public-examples",
            "No ε covers the public examples. The other sites, and whoever gets the model, can "
            "learn what is in them.",
            "Unless anyone may read them, train without --public-examples.",
        )
    if plan.initial_model and not adds_up(ancestors_of(plan, facts.ancestors), plan.dp_unit):
        yield medium(
            "initial-model-under-dp",
            "ε covers this run alone. The result keeps what its initial model had learnt.",
            "Unless its text is public or had an ε for this unit, train without --from.",
        )
    if plan.dp_unit == "site" and plan.split:
        yield medium(
            "simulated-site-unit",
            "The sites are split from --train, so ε is about simulated sites. It promises "
            "nothing about a sentence or a person in those files.",
            fixes.protect_subjects(plan),
        )
