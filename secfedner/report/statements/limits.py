"""What leaves a site, what is not protected, and what every claim rests on."""

from secfedner.plan.lineage import adds_up, ancestors_of
from secfedner.plan.replaced import Replaced, listed
from secfedner.plan.risks import FACT_NAMES, word_in
from secfedner.plan.rules import Facts
from secfedner.plan.settings import Settings
from secfedner.plan.stand_ins import MAY_BE_COMMON
from secfedner.report.statements.bound import Privacy
from secfedner.report.statements.stand_ins import hides_names

FROM_DATA = "What this audit says about the data is exact. No ε covers it, so pass it on with care."
ADDING_UP = (
    "Each other model that is trained on the same data reveals more, and their ε add up. A text "
    "that the training data has several copies of is less protected."
)
EXACT_SCORES = (
    "These figures have no privacy noise, so differential privacy does not cover them. If the "
    "held-out notes are private, remove the figures before this card leaves your organisation."
)
LOCAL_MODELS = (
    "These figures come from training without differential privacy, so no ε covers them. The two "
    "local models were not kept."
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


def not_protected(plan: Settings, privacy: Privacy | None, facts: Facts) -> list[str]:
    """What stays open, however well all goes."""
    inherited = []
    is_counted = privacy and adds_up(ancestors_of(plan, facts.ancestors), plan.dp_unit)
    if plan.initial_model and not is_counted:
        inherited.append("what the initial model had learnt")
    if plan.teacher:
        inherited.append("what the teacher had learnt")
    if plan.examples_digest:
        inherited.append("the public examples")
    if not privacy:
        copies = "whether a sentence was trained on, which anyone with a copy of it can test"
        updates = ["each site's update"] if plan.clients > 1 and not plan.secure_agg else []
        return [*_open_words(plan, facts), *_unreplaced(plan), copies, *inherited, *updates]
    public = f"the labels and the count of {plan.dp_unit}s" if plan.dp_units else "the labels"
    inferred = " and ".join(FACT_NAMES[name] for name in privacy["inferred"])
    beyond_the_unit = _UNPROTECTED[privacy["unit"]]
    if hides_names(Replaced.of(plan)) and privacy["unit"] != "site":
        beyond_the_unit += " (but stand-ins replace a name where it is annotated)"
    return [
        beyond_the_unit,
        *inherited,
        "held-out data and its scores",
        "how long a site takes to answer",
        f"{public} in the plan" + (f" ({inferred}: taken from the data)" if inferred else ""),
    ]


def _open_words(plan: Settings, facts: Facts) -> list[str]:
    name = word_in(plan) if plan.has_stand_ins else "name"
    memorised = f"a {name}, if the model memorises it by its spelling"
    if plan.uses_vectors or plan.encoder_digest:
        memorised += " or its vector"
    if plan.vocab == "census":
        return [f"a {name}, if enough sites use it to put it in the model's vocabulary", memorised]
    if not plan.least_documents:
        return [memorised]
    if plan.least_documents == 1:
        return [f"any {name}, even one that occurs once", memorised]
    common = f"a {name}, if it is in {plan.least_documents} or more of one site's {facts.counted}"
    if not facts.has_subjects:
        common += ", even if all are one patient's"
    if plan.has_stand_ins:
        return [common, "whether some site's text has a given common word, even once", memorised]
    return [common, memorised]


def _unreplaced(plan: Settings) -> list[str]:
    """What stand-ins leave of the identifiers."""
    replaced = Replaced.of(plan)
    if replaced is None:
        return []
    left = ["an identifier that nobody annotated, and the form of one that is replaced"]
    has_places = not plan.labels or set(replaced.kinds.values()) & set(MAY_BE_COMMON)
    if has_places and not replaced.replaces_common:
        left.append("a place or an organisation whose name is made of common words")
    if replaced.weakened:
        left.append(f"real identifiers of {listed(replaced.weakened)}")
    return left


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
    if plan.has_stand_ins:
        labels = listed(label for label, kind in plan.label_kinds.items() if kind != "none")
        spans = f"the spans of {labels}" if plan.labels and labels else "the protected spans"
        sent[-1] += f" It comes from text with stand-ins for {spans}."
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
    said = ["The protocol and its code have had no outside review."]
    if plan.clients > 1:
        harm = (
            "skew it unnoticed."
            if plan.epsilon
            else "shape it so that later sums give away more text. It can also overstate how much "
            "text it has, which gives its own update nearly all the weight."
        )
        said += [
            f"The masks hold if {few_colluders(plan)}, and each site has confirmed the list of "
            "sites directly with the others.",
            "A dishonest site can manipulate the model by itself, with no help from the "
            "coordinator. It can spoil it, plant a backdoor (such as always missing one name), "
            f"or {harm}",
        ]
        if plan.gate:
            said.append(_GATE)
        said.append("Any party can stop the run.")
    if plan.encoder_digest:
        said.append(_CACHE)
    return [*said, "No setting makes a model anonymous in law by itself."]


def few_colluders(plan: Settings) -> str:
    sites = "one site helps" if plan.colluders == 1 else f"{plan.colluders} sites help"
    return f"at most {sites} the coordinator"
