"""A federation's first plan, and the folder that is made for it."""

from collections.abc import Sequence
from itertools import combinations
from pathlib import Path

from secfedner._files import write_bytes
from secfedner._progress import Progress
from secfedner.data.document import Tokenised
from secfedner.deploy.enrolment.access import AccessList
from secfedner.deploy.enrolment.certificates import Authority, authority_digest, requested_key
from secfedner.deploy.enrolment.coordinator_dir import CoordinatorDir, ServerSettings
from secfedner.deploy.enrolment.invitation import Invitation
from secfedner.deploy.enrolment.site_dir import Card
from secfedner.deploy.nats.configuration import Address, server_configuration
from secfedner.errors import InputError
from secfedner.plan.plan import Plan
from secfedner.plan.replaced import Replaced
from secfedner.plan.resolve import DataSummary, complete, resolve
from secfedner.plan.resolved import ResolvedPlan
from secfedner.plan.risks import risks
from secfedner.plan.rules import Facts
from secfedner.plan.starting import check_start
from secfedner.report.statements.stand_ins import replaced_in_words
from secfedner.secagg._terms import MIN_SUM
from secfedner.starter.labels import OWN_LABELS
from secfedner.train.assets import (
    AssetPaths,
    encoder_pins,
    open_initial_model,
    open_plan_encoder,
    open_plan_vectors,
    vector_pins,
    word_class_pins,
)
from secfedner.train.from_starter import locale_of_starter
from secfedner.train.job import check_sizes
from secfedner.train.warm_start import check_examples, read_examples


def require_enough_cards(count: int) -> None:
    """Before a plan is made, whose own rule would advise a simulation's --no-secure-agg."""
    if count < MIN_SUM:
        raise InputError(
            "A deployment needs three sites or more, since with two, each could work out the "
            f"other's update from their sum. It would have {count}. Add cards."
        )


def found(
    folder: CoordinatorDir,
    asked: Plan,
    cards: Sequence[Card],
    paths: AssetPaths,
    servers: list[Address],
    listen: Address,
    progress: Progress,
) -> ResolvedPlan:
    authority = Authority()
    plan = _propose(asked, cards, paths, authority_digest(authority.certificate), progress)
    check_start(plan, Facts(), asked, {})
    if folder.path.exists() and (not folder.path.is_dir() or any(folder.path.iterdir())):
        raise InputError(f"{folder.path} is not an empty folder. Choose another one with --dir.")
    write_bytes(folder.configuration_path, server_configuration(plan, listen).encode())
    folder.save_settings(ServerSettings(listen))
    access = AccessList(folder)
    access.certify_own(authority, servers)
    certificates = {
        card.name: authority.for_site(card.name, requested_key(card.request)) for card in cards
    }
    access.publish(Invitation(plan, authority.certificate, servers, certificates))
    return plan


def stand_in_notes(plan: ResolvedPlan) -> list[str]:
    """What the coordinator should check before the invitation goes out."""
    # Only the sites hold an initial model, and can read its lineage.
    notes = replaced_in_words(Replaced.of(plan), ())
    if plan.has_stand_ins:
        notes.append(f"The stand-ins and the common words are those of {plan.locale}.")
    if any(finding.id == "real-names" for finding in risks(plan, Facts())):
        notes.append("A site that would train on those needs allow_real_names in its policy.")
    return notes


def _propose(
    asked: Plan, cards: Sequence[Card], paths: AssetPaths, authority: str, progress: Progress
) -> ResolvedPlan:
    """Nothing is left for the data to decide, since no party may see all of it."""
    for first, second in combinations(cards, 2):
        if first.name == second.name or first.public_key == second.public_key:
            shared = "name" if first.name == second.name else "key"
            raise InputError(f"Two cards have the {shared} of {first.name}. Give each site's once.")
    if paths.initial_model:
        asked = _from_starter(asked, paths.initial_model, paths, progress)
    # The coordinator need not hold what an earlier plan has pinned already.
    encoder = open_plan_encoder(asked, paths.encoder, progress) if paths.encoder else None
    pins = encoder_pins(asked, encoder)
    has_pinned_vectors = asked.vectors_digest and asked.vectors_dimension
    if paths.vectors or (asked.uses_vectors and not has_pinned_vectors):
        pins |= vector_pins(open_plan_vectors(asked, paths.vectors_file, progress))
    examples = list[Tokenised]()
    if paths.examples:
        examples, pins["examples_digest"] = read_examples(paths.examples, asked)
    if asked.min_subjects:
        # In the plan, it would seem to be a promise about the other sites.
        progress.notice("The plan leaves out min_subjects: each site's own policy sets that.")
        asked = asked.replace(min_subjects=None)
    roster = {card.name: bytes.fromhex(card.public_key) for card in cards}
    summary = DataSummary(len(cards), tokeniser="fine")
    pins |= word_class_pins(complete(asked, summary, pins))
    plan = resolve(asked, summary, pins, roster, authority)
    check_sizes(plan)
    check_examples(examples, plan.data.labels, ())
    if plan.examples_digest:
        progress.notice(f"{plan.names[0]} trains the warm start, and joins with --public-examples.")
    return plan


def _from_starter(asked: Plan, model: Path, paths: AssetPaths, progress: Progress) -> Plan:
    if locale_of_starter(model) is None:
        raise InputError(
            "A coordinator holds no trained model, so its --from takes only a starter. Name "
            "another model by its weights digest, with --initial-model."
        )
    pins = open_initial_model(asked, paths, progress).pins
    return asked.replace(**pins, labels=asked.labels or OWN_LABELS)
