"""Who could learn what under a plan, in plain words."""

from secfedner.plan.lineage import Lineage, Origin, ancestors_of
from secfedner.plan.replaced import Replaced
from secfedner.plan.risks import word_in
from secfedner.plan.rules import Facts
from secfedner.plan.settings import Settings
from secfedner.privacy.account import total_in_words
from secfedner.privacy.accountant import statement
from secfedner.report.statements.bound import Bound, Privacy, spent_by
from secfedner.report.statements.limits import few_colluders, not_protected
from secfedner.report.statements.stand_ins import hides_names, real_names_behind, trained_on

PARTIES = (
    "A site is an organisation that trains on its own notes. In each round it sends an update, its "
    "change to the model. The coordinator is the server that adds the updates into a sum. Masks "
    "are random numbers that hide each update on its way. Updates, sums and models are not text, "
    "but can give some of it away."
)
_EVERY_PARTY = (
    "simulated every site and the coordinator, so it saw all their text and keys. When a run "
    "finishes, it erases every key but the model's own."
)
_ONE_SITE = (
    "ran one site. Until that site finishes, its folder holds keys that decrypt the sums still to "
    "come."
)


def exposure(
    plan: Settings, privacy: Privacy | None, ancestors: Lineage, *, with_collusion: bool = False
) -> dict[str, str]:
    """What each observer learns. Whoever sees the model sees what its ancestors left in it."""
    ancestors = ancestors_of(plan, ancestors)
    bound = Bound.of(spent_by(plan, privacy), ancestors) if privacy else None
    if plan.clients > 1:
        sights = {"Coordinator": _coordinator(plan, bound), "Other sites": _peers(plan, bound)}
        if with_collusion:
            sights["Coordinator and a site"] = _colluding(plan, bound)
    elif ancestors:
        source = "learnt from a teacher" if plan.teacher else "started from weights"
        sights = {"This run": f"had one site, and {source} that other runs trained."}
    else:
        sights = {"Centralised": "one site held all the text."}
    sights["Model holder"] = _holder(plan, privacy, ancestors)
    for number, origin in enumerate(ancestors, start=1):
        sights[f"Ancestor {number}"] = origin_in_words(origin)
    if not privacy:
        return sights
    if dataset := privacy["dataset"]:
        when = "" if dataset["epsilon"] is None else ", when this run ended"
        sights["All runs"] = all_runs(plan, dataset["name"], dataset["epsilon"], when)
    left_open = not_protected(plan, privacy, Facts(ancestors=ancestors))
    sights["Not protected"] = "; ".join(left_open) + "."
    return sights


def all_runs(plan: Settings, dataset: str, total: float | None, when: str) -> str:
    return f"on the data set {dataset}{when}: {total_in_words(total, plan.delta, plan.dp_unit)}."


def origin_in_words(origin: Origin | None) -> str:
    if origin is None:
        return (
            "unknown: its model does not say at which sites it was trained, or with what privacy."
        )
    sites = f"trained at {origin.sites} sites" if origin.sites > 1 else "trained at 1 site"
    text = f"It was trained {trained_on(origin)}."
    if origin.epsilon is not None:
        return f"{sites}, with {statement(origin.epsilon, origin.delta, origin.unit)}. {text}"
    words = f"{sites}, with no differential privacy. {text}"
    if origin.min_documents == 1:
        rare = "word" if origin.stand_ins else "name"
        words += f" Even a {rare} that occurred only once left a trace in its table of words."
    return words


def this_machine(plan: Settings) -> str:
    return _ONE_SITE if plan.authority else _EVERY_PARTY


def heading(plan: Settings) -> str:
    if plan.authority:
        return "Who could see what"
    return "Who could see what, if each site had its own machine"


def _coordinator(plan: Settings, bound: Bound | None) -> str:
    if not plan.secure_agg:
        if bound:
            return f"sees each site's update, with its noise, and so the model: {bound}."
        sight = "sees each site's update and size, and so the model. Updates can reveal text."
        if plan.vocab == "census":
            sight += " It sees each site's keyed word hashes."
        return sight
    count = " and a rough count of all words" if plan.words and not bound else ""
    sight = f"sees the plan, with its labels{count}, but no word, update, site size or model."
    if plan.vocab == "census" and not bound:
        sight += (
            f" It learns a keyed hash of each {word_in(plan)}, and how many sites use that word. "
            "If it got the model's key, it could test any guessed word against those hashes."
        )
    return sight


def _peers(plan: Settings, bound: Bound | None) -> str:
    if bound:
        return (
            "see the model and each round's sum, with its noise. They learn a bounded amount: "
            f"{bound}. {_trust(plan)}"
        )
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
    elif plan.least_documents:
        least = plan.least_documents
        which = (
            f"the notes of {least} or more subjects at one site. If the text names no subjects, "
            "documents are counted, and if it marks no documents, sentences"
            if least > 1
            else "the training text"
        )
        guessed = "word" if plan.has_stand_ins else "word, such as a name,"
        sights.append(f"They can test whether a guessed {guessed} is in {which}.")
        if plan.has_stand_ins and least > 1:
            sights.append("For a common word, one mention is enough.")
    if hides_names(Replaced.of(plan)):
        hidden = "Sums can reveal text, which has stand-ins in place of the protected identifiers."
        return " ".join([*sights, hidden])
    return " ".join([*sights, "Sums can reveal text."])


def _trust(plan: Settings) -> str:
    """A site knows its own share of the noise, so even one that reads alone is a colluder."""
    if plan.dp_noise != "shared":
        return "This holds even if all of them pool what they know."
    few = "no two" if plan.colluders == 1 else f"at most {plan.colluders}"
    return f"This holds if {few} sites pool what they know, and all sites add their noise."


def _colluding(plan: Settings, bound: Bound | None) -> str:
    """What the coordinator and a site learn together."""
    if bound:
        condition = f"if {few_colluders(plan)}, and all the others add their noise"
        if plan.dp_noise == "local":
            condition = "however many sites help the coordinator"
        return (
            f"learn a bounded amount about the other sites' text: {bound}. This holds {condition}."
        )
    if not plan.secure_agg:
        words = "words" if plan.has_stand_ins else "words, such as names,"
        return f"see each site's update, and can test guessed {words} against it."
    sights = [
        "learn all that a site learns, and can forge sums. The masks still hide each upload, but "
        "they can manipulate the model so that later sums give away text, even one chosen site's."
    ]
    if plan.max_dropouts:
        sights.append("They choose which sites miss a round, and so can work out a site's update.")
    if plan.vocab == "census":
        sights.append("They can test any guessed word, and read how many sites use it.")
    return " ".join(sights)


def _holder(plan: Settings, privacy: Privacy | None, ancestors: Lineage) -> str:
    if not privacy:
        whose = " of this run and its ancestors" if ancestors else ""
        guesses = ", and can test guessed words against the model" if plan.trains_a_table else ""
        sight = f"can learn about the training text{whose}{guesses}."
        if hides_names(Replaced.of(plan)) and not real_names_behind(ancestors):
            sight += " That text has stand-ins in place of the protected identifiers."
        return f"{sight} There is no differential privacy."
    run = spent_by(plan, privacy)
    bound = Bound.of(run, ancestors)
    sight = f"learns a bounded amount: {bound}."
    if bound.causes:
        sight += f" This run spent {statement(run.epsilon, run.delta, run.unit)}."
    if not bound.covers_ancestors:
        sight += " Nothing is known to bound what it learns about its ancestors' text."
    return sight
