"""Who could see what under a plan, in plain words. SECURITY.md has the full account."""

from collections.abc import Mapping
from typing import Any

from secfedner.plan.lineage import Lineage, Origin, adds_up, ancestors_of
from secfedner.plan.risks import FACT_NAMES
from secfedner.plan.rules import Facts
from secfedner.plan.settings import Settings
from secfedner.privacy.account import total_in_words
from secfedner.privacy.accountant import statement

_EVERY_PARTY = (
    "simulated every site and the coordinator, so it saw all their text and keys. When a run "
    "finishes, it erases every key but the model's own."
)
_ONE_SITE = (
    "ran one site. Until that site finishes, its folder holds keys that decrypt the sums still to "
    "come."
)
ALL_RUNS = (
    "Each ε is for one run by itself. These runs read the same data, so sharing several of their "
    "models or scores spends more, and a run without differential privacy has no bound at all."
)
ALONE = (
    "The sites that trained alone had no differential privacy. Their models, and their rows and "
    "notes here, are outside every ε."
)
_CACHE = (
    "The encoder, a pretrained language model, counts as public. What it computes from the text "
    "is cached at each site, and is as private as the text."
)
_GATE = (
    "The sites skip any round whose sum is grossly wrong. That check catches no small backdoor "
    "and no wrong labels."
)
_UNPROTECTED = {
    "sentence": "a name or fact that is in more than one sentence",
    "document": "a name or fact that is in more than one document",
    "subject": "a person who has notes at more than one site, or is named in other people's notes, "
    "such as a doctor",
    "site": "which sites took part, and a fact that more than one of them holds",
}


def with_collusion(
    plan: Settings, privacy: Mapping[str, Any] | None, ancestors: Lineage
) -> dict[str, str]:
    sights = {}
    for observer, sight in exposure(plan, privacy, ancestors).items():
        sights[observer] = sight
        if observer == "Other sites":
            sights["Coordinator and a site"] = _colluding(plan, privacy)
    return sights


def exposure(
    plan: Settings, privacy: Mapping[str, Any] | None, ancestors: Lineage
) -> dict[str, str]:
    ancestors = ancestors_of(plan, ancestors)
    if plan.clients > 1:
        sights = _parties(plan, privacy)
    elif ancestors:
        source = "learnt from a teacher" if plan.teacher else "started from weights"
        sights = {"This run": f"had one site, and {source} that other runs trained."}
    else:
        sights = {"Centralised": "one site held all the text."}
    sights["Model holder"] = _holder(plan, privacy, ancestors)
    sights |= {
        f"Ancestor {n}": origin_in_words(origin) for n, origin in enumerate(ancestors, start=1)
    }
    if privacy and (dataset := privacy["dataset"]):
        total = total_in_words(dataset["epsilon"], plan.delta, plan.dp_unit)
        when = ", when this run ended" * (dataset["epsilon"] is not None)
        sights["All runs"] = f"on the data set {dataset['name']}{when}: {total}."
    if privacy:
        sights["Not protected"] = "; ".join(not_protected(plan, privacy, Facts())) + "."
    return sights


def origin_in_words(origin: Origin | None) -> str:
    if origin is None:
        return (
            "unknown: its model does not say at which sites it was trained, or with what privacy."
        )
    sites = f"trained at {origin.sites} site{'s' * (origin.sites > 1)}"
    if origin.epsilon is not None:
        return f"{sites}, with {statement(origin.epsilon, origin.delta, origin.unit)}."
    rare = " Even a name that occurred only once left a trace in its table of words."
    return f"{sites}, with no differential privacy." + rare * (origin.min_documents == 1)


def not_protected(plan: Settings, privacy: Mapping[str, Any] | None, facts: Facts) -> list[str]:
    """What stays open, however well all goes."""
    inherited = ["what the initial model had learnt"] * bool(plan.initial_model)
    inherited += ["what the teacher had learnt"] * bool(plan.teacher)
    inherited += ["the public examples"] * bool(plan.examples_digest)
    if privacy:
        inferred = " and ".join(FACT_NAMES[name] for name in privacy["inferred"])
        public = f"the labels and the count of {plan.dp_unit}s" if plan.dp_units else "the labels"
        return [
            _UNPROTECTED[privacy["unit"]],
            *inherited,
            "held-out data and its scores",
            "how long a site takes to answer",
            f"{public} in the plan" + f" ({inferred}: taken from the data)" * bool(inferred),
        ]
    is_read = plan.uses_vectors or plan.encoder_digest
    names = [f"a name that the model memorises by its spelling{' or its vector' * bool(is_read)}"]
    if plan.vocab == "census":
        names.insert(0, "a name that enough sites use for it to enter the model's vocabulary")
    elif least := plan.least_documents:
        common = f"a name in {least} or more of one site's {facts.counted}"
        common += ", even if all are one patient's" * (not facts.has_subjects)
        names.insert(0, common if least > 1 else "any name in the text, even one that occurs once")
    sentences = "whether a sentence was trained on, which anyone with a copy of it can test"
    return [*names, sentences, *inherited, *["each site's update"] * _is_unmasked(plan)]


def _is_unmasked(plan: Settings) -> bool:
    return plan.clients > 1 and not plan.secure_agg


def _colluding(plan: Settings, privacy: Mapping[str, Any] | None) -> str:
    """What the coordinator and a site learn together."""
    if privacy:
        condition = (
            "however many sites help the coordinator"
            if plan.dp_noise == "local"
            else f"if {_helpers(plan)} the coordinator, and all the others add their noise"
        )
        return (
            f"learn a bounded amount about the other sites' text: {_bound(plan, privacy)}. "
            f"This holds {condition}."
        )
    if not plan.secure_agg:
        return "see each site's update, and can test guessed words, such as names, against it."
    sights = [
        "learn all that a site learns, and can forge sums. The masks still hide each upload, but "
        "they can manipulate the model so that later sums give away text, even one chosen site's."
    ]
    if plan.max_dropouts:
        sights.append("They choose which sites miss a round, and so can work out a site's update.")
    if plan.vocab == "census":
        sights.append("They can test any guessed word, and read how many sites use it.")
    return " ".join(sights)


def _helpers(plan: Settings) -> str:
    return "at most " + (
        "one site helps" if plan.colluders == 1 else f"{plan.colluders} sites help"
    )


def leaving(plan: Settings) -> list[str]:
    """Everything that a site sends."""
    if plan.clients == 1:
        return ["Nothing: there is one site."]
    how = "masked" if plan.secure_agg else "in the clear"
    sent = ["Public keys, signatures, and secrets that are encrypted for the other sites."]
    if plan.epsilon is None:
        sent.append(f"Its number of sentences, {how}.")
        sent.append(f"In each of {plan.rounds:,} rounds, its change to the model, {how}.")
    else:
        change = "its change to the model (limited in size, and with random noise added)"
        sent.append(f"In each of {plan.rounds:,} rounds, {change}, {how}.")
    if plan.starts_warm:
        sent.append(
            f"From the first site only, once: a starting model, {how}. That site trains it on "
            "generated or public text alone."
        )
    if plan.giver:
        sent.append(f"Once, from {plan.giver}, the model and the optimiser's state so far, {how}.")
    if plan.pool_scores:
        sent.append(
            "At the end, how many entities its held-out data has, how many the model found, and "
            f"how many of those were right, {how}."
        )
    if plan.takes_census:
        sent.append(f"Once, a table of keyed hashes of its distinct words, {how}.")
    if plan.max_dropouts and plan.secure_agg:
        sent.append(
            "Pieces of the masks' keys, so that a round can end even if some sites miss it."
        )
    return [*sent, "The time that it takes to answer, which grows with its data."]


def limits(plan: Settings) -> list[str]:
    """What every claim rests on, or leaves out."""
    trusted = [
        f"The masks hold if {_helpers(plan)} the coordinator, and each site has confirmed the "
        "list of sites directly with the others.",
        "A dishonest site can manipulate the model by itself, with no help from the coordinator. "
        "It can spoil it, plant a backdoor (such as always missing one name)"
        + (
            ", or skew it unnoticed."
            if plan.epsilon
            else ", or shape it so that later sums give away more text. It can also overstate how "
            "much text it has, which gives its own update nearly all the weight."
        ),
        *[_GATE] * bool(plan.gate),
        "Any party can stop the run.",
    ]
    return [
        "The protocol and its code have had no outside review.",
        *(trusted if plan.clients > 1 else ()),
        *[_CACHE] * bool(plan.encoder_digest),
        "No setting makes a model anonymous in law by itself.",
    ]


def _bound(plan: Settings, privacy: Mapping[str, Any]) -> str:
    return statement(plan.epsilon_for_all(privacy["epsilon"]), plan.delta, plan.dp_unit)


def this_machine(plan: Settings) -> str:
    return _ONE_SITE if plan.authority else _EVERY_PARTY


def heading(plan: Settings) -> str:
    return "Who could see what" + ", if each site had its own machine" * (not plan.authority)


def _parties(plan: Settings, privacy: Mapping[str, Any] | None) -> dict[str, str]:
    if not privacy:
        return {"Coordinator": _coordinator(plan), "Other sites": _peers(plan)}
    bound = _bound(plan, privacy)
    seen = (
        "the plan, with its labels, but no word, update, site size or model"
        if plan.secure_agg
        else f"each site's update, with its noise, and so the model: {bound}"
    )
    return {
        "Coordinator": f"sees {seen}.",
        "Other sites": "see the model and each round's sum, with its noise. They learn a bounded "
        f"amount: {bound}. {_trust(plan)}",
    }


def _trust(plan: Settings) -> str:
    """A site knows its own share of the noise, so even one that reads alone is a colluder."""
    if plan.dp_noise != "shared":
        return "This holds even if all of them pool what they know."
    few = "no two" if plan.colluders == 1 else f"at most {plan.colluders}"
    return f"This holds if {few} sites pool what they know, and all sites add their noise."


def _coordinator(plan: Settings) -> str:
    if not plan.secure_agg:
        hashes = " It sees each site's keyed word hashes." * (plan.vocab == "census")
        return (
            f"sees each site's update and size, and so the model. Updates can reveal text.{hashes}"
        )
    census = (
        " It learns a keyed hash of each word, and how many sites use that word. If it got the "
        "model's key, it could test any guessed word against those hashes."
    ) * (plan.vocab == "census")
    count = " and a rough count of all words" * bool(plan.words)
    return (
        f"sees the plan, with its labels{count}, but no word, update, site size or model.{census}"
    )


def _peers(plan: Settings) -> str:
    sights = ["see the model, each round's sum and the total number of sentences."]
    if plan.clients - plan.max_dropouts <= 2:
        sights.append(
            "If a sum holds only one or two sites, they can work out another site's size and "
            "update."
        )
    elif plan.max_dropouts:
        sights.append(
            "They learn the size of a site that misses a round, and can work out its update."
        )
    if plan.vocab == "census":
        sights.append(
            "They can test whether a guessed word entered the model's vocabulary, and in which "
            "rounds it was used."
        )
    elif least := plan.least_documents:
        which = (
            f"the notes of {least} or more subjects at one site. If the text names no subjects, "
            "documents are counted, and if it marks no documents, sentences"
            if least > 1
            else "the training text"
        )
        sights.append(f"They can test whether a guessed word, such as a name, is in {which}.")
    return " ".join([*sights, "Sums can reveal text."])


def _holder(plan: Settings, privacy: Mapping[str, Any] | None, ancestors: Lineage) -> str:
    if not privacy:
        text = "the training text" + " of this run and its ancestors" * bool(ancestors)
        guesses = ", and can test guessed words against the model" * plan.trains_a_table
        return f"can learn about {text}{guesses}. There is no differential privacy."
    if not ancestors:
        return f"learns a bounded amount: {_bound(plan, privacy)}."
    rest = (
        "For text that an ancestor read too, their ε add up."
        if adds_up(ancestors, plan.dp_unit)
        else "Nothing is known to bound what it learns about its ancestors' text in the same way."
    )
    return f"learns a bounded amount from this run alone: {_bound(plan, privacy)}. {rest}"
