"""The plans that no command runs, since they would void a guarantee or only seem to give one."""

from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass
from typing import Any, Literal

from secfedner.errors import InputError
from secfedner.plan.fields import LOCAL_TRAINING, PRIVACY_SETTINGS, Continuation
from secfedner.plan.lineage import Lineage
from secfedner.plan.settings import Settings
from secfedner.secagg._terms import MIN_SUM, threshold_problem

Severity = Literal["low", "medium", "high"]
SEVERITIES: tuple[Severity, ...] = ("low", "medium", "high")


@dataclass(frozen=True)
class Finding:
    """A weakness of a plan or of its data, with its severity and a fix.

    Its `id` stays the same in later releases. docs/audit.md lists every one.
    """

    id: str
    severity: Severity
    message: str
    fix: str

    def __str__(self) -> str:
        return f"{self.message} {self.fix}"


def _rated(severity: Severity) -> Callable[[str, str, str], Finding]:
    return lambda id, message, fix: Finding(id, severity, message, fix)


low, medium, high = map(_rated, SEVERITIES)


def rough(count: int) -> int:
    """To two digits, and at best to the nearest ten, so that it is no exact count of the data."""
    return round(count, min(2 - len(str(count)), -1))


@dataclass(frozen=True)
class Facts:
    """What the rules know beyond the plan. None is unknown: they need no data."""

    inferred: tuple[str, ...] = ()  # the settings that are taken from the private data
    dataset: str | None = None
    units: int | None = None
    has_documents: bool | None = None
    repeated_documents: bool = False  # some text is in more than one unit
    shared_subjects: bool = False  # some id is at several sites, or a person may have several
    held_out_subjects: bool = False
    held_out_documents: bool = False
    counts_sentences: bool = False  # some text marks neither its subjects nor its documents
    has_subjects: bool = False  # every document names one
    ancestors: Lineage = ()
    has_begun: bool = False

    def for_storage(self) -> dict[str, Any]:
        return asdict(self) | {"units": self.units and max(rough(self.units), 10)}

    @property
    def counted(self) -> str:
        """What `min_documents` counts, at the site where that is least."""
        if self.has_subjects:
            return "subjects"
        return "sentences" if self.counts_sentences else "documents"


def refusals(plan: Settings) -> list[Finding]:
    # Until the number of sites is given, the data may still decide it.
    return [*_privacy_refusals(plan), *(_site_refusals(plan) if "clients" in plan.given else ())]


def refuse(plan: Settings) -> None:
    if found := refusals(plan):
        raise InputError(str(found[0]))


def data_refusals(plan: Settings, facts: Facts) -> Iterator[Finding]:
    """What in the data would make the plan's ε untrue. No new run starts with one of these."""
    if plan.epsilon is None:
        return
    if facts.shared_subjects and plan.dp_unit in ("subject", "site"):
        cause = "One subject id is at more than one site."
        if facts.has_begun:
            cause = "One person may be at several sites, or have had several subject ids."
        yield high(
            "shared-subjects",
            f"{cause} That person would be several units, with a larger ε than the one shown.",
            "Keep each person's notes at one site, under one id. If the sites only number their "
            "people alike, put each site's name before its ids.",
        )
    if facts.held_out_subjects:
        yield high(
            "held-out-subjects",
            "A subject of the held-out data is trained on too. Scores are exact, so ε would not "
            "hold for that person.",
            "Hold out whole subjects: take each one out of either the training or the held-out "
            "data.",
        )
    if facts.held_out_documents:
        yield high(
            "held-out-documents",
            "A held-out document is trained on too. Scores are exact, so ε would not hold for it.",
            "Take it out of either the training or the held-out data.",
        )


def _privacy_refusals(plan: Settings) -> Iterator[Finding]:
    if plan.epsilon is None:
        if stray := [name for name in PRIVACY_SETTINGS if name in plan.given]:
            yield high(
                "dp-setting-without-dp",
                f"The setting {stray[0]} does nothing without differential privacy.",
                "Switch that on with --epsilon, or leave the setting out.",
            )
        if plan.warm_start and plan.model != "linear":
            yield high(
                "dp-setting-without-dp",
                "Without differential privacy, only the linear model has a warm start.",
                "Use --model linear, or leave out --warm-start.",
            )
        if not plan.roster and (plan.census_min_sites or MIN_SUM) < MIN_SUM:
            yield high(
                "low-census-threshold",
                f"With a census below {MIN_SUM} sites, a site learns exactly which words another "
                "site has.",
                f"Set --census-min-sites {MIN_SUM} or more, or use --vocab hashed.",
            )
        return
    if plan.teacher:
        yield high(
            "teacher-under-dp",
            "A teacher's labels carry what it learnt, perhaps about these very people, so a "
            "student's ε would not bound what the student reveals.",
            "Leave out --epsilon.",
        )
    if plan.vocab == "census":
        yield high(
            "census-under-dp",
            "The census shows which words the sites use, with no noise, so it would void "
            "the ε guarantee.",
            "Use --vocab hashed, or --vocab public if you have vectors for the language.",
        )
    local = [name for name in (*LOCAL_TRAINING, "preset") if name in plan.given]
    if plan.sampled_unit and local:
        reason = (
            "with several local steps, the later ones would see a model that carries only "
            "one site's share of the noise"
            if plan.dp_noise == "shared"
            else "the accounting covers no further local steps"
        )
        yield high(
            "local-steps-under-dp",
            f"With the {plan.dp_unit} as the unit of privacy, a round is exactly one gradient "
            f"step: {reason}.",
            f"Leave out {', '.join(local)}. To change the training, "
            "set --rounds, --sample-rate or global_learning_rate.",
        )
    if plan.sampled_unit and plan.min_documents > 1:
        yield high(
            "counts-across-units",
            f"Counting a word's documents would let one {plan.dp_unit} change the gradient of "
            "another, which would void the ε guarantee.",
            "Leave out --min-documents: the noise covers rare words.",
        )
    if plan.dp_unit == "sentence" and plan.encoder_context == "document":
        yield high(
            "context-across-units",
            "With the document as context, one sentence would change the features of many others.",
            "Use --encoder-context sentence, or a larger --dp-unit.",
        )
    if plan.dp_unit == "site" and (plan.dp_units or plan.sample_rate != 1):
        yield high(
            "sampled-sites",
            "With --dp-unit site, every site takes part in every round.",
            "Leave out --dp-units and --sample-rate.",
        )


def _site_refusals(plan: Settings) -> Iterator[Finding]:
    if plan.dp_noise == "shared" and plan.clients > 1 and not plan.secure_agg:
        yield high(
            "shared-noise-unmasked",
            "Shared noise needs secure aggregation: without masks, the coordinator would see "
            "each update with only a share of the noise.",
            "Leave out --no-secure-agg, or add --dp-noise local.",
        )
    problem = threshold_problem(plan.clients, plan.max_dropouts, plan.colluders)
    if plan.is_masked and problem:
        fix = "Add sites, or lower --max-dropouts or --colluders."
        if plan.clients == 2:
            fix = "Use three sites or more. Only an unprotected baseline, with --no-secure-agg, "
            fix += "can have two."
        message = f"Secure aggregation cannot protect this run: {problem}."
        if plan.clients - plan.max_dropouts < MIN_SUM:
            yield high("too-few-sites", message, fix)
        else:
            yield high("threshold-too-low", message, fix)


def check_deployable(plan: Settings) -> None:
    if not plan.is_masked:
        raise InputError(
            "A deployment always uses secure aggregation, among three sites or more. "
            "Leave out --no-secure-agg, or add sites."
        )
    if plan.split or plan.simulate_dropout:
        raise InputError("Real sites are not simulated. Leave out `split` and `simulate_dropout`.")
    if not plan.labels:
        raise InputError(
            "The sites must agree on the labels beforehand. Give them like --labels PER,LOC,ORG."
        )
    if plan.sampled_unit and not plan.dp_units:
        raise InputError(
            f"Give a public, rough count of all sites' {plan.dp_unit}s, with --dp-units N."
        )
    if plan.continues and not _fits(plan.continues, plan):
        raise InputError("The plan's `continues` is damaged. Ask the coordinator to amend again.")
    named = {label for site in (plan.sites or {}).values() for label in site.unannotated or ()}
    if (plan.sites or {}).keys() - (plan.roster or {}).keys() or named - set(plan.labels):
        raise InputError(
            "The plan's `sites` names a site that has no card, or an unannotated type that is "
            "no label. Use the cards' names, and the plan's labels."
        )


def _fits(chain: Continuation, plan: Settings) -> bool:
    if chain.giver is None:
        return chain.round == 0 and not chain.finished
    start = 0
    for each in chain.finished or ():
        has_same_privacy = bool(each.epsilon) == bool(each.delta) == bool(plan.epsilon)
        if not (has_same_privacy and start < each.end <= len(chain.plans)):
            return False
        start = each.end
    stays = chain.giver in (plan.roster or {}) and chain.giver not in chain.joined
    # Only a later run is handed a model before its first round.
    has_model = bool(chain.own_plans) if chain.round else bool(chain.finished)
    return stays and has_model and chain.round <= plan.rounds
