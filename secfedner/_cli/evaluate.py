"""`secfedner evaluate`."""

import json
from argparse import Namespace
from collections.abc import Sequence
from dataclasses import asdict
from fnmatch import fnmatchcase
from functools import cache
from pathlib import Path
from typing import Any

from secfedner._cli.common import read_options_of, say
from secfedner._cli.redact import model_of
from secfedner._config.resolve import ResolvedPlan
from secfedner._config.settings import Draft
from secfedner._data.document import Document, Tokenised, count_shared
from secfedner._data.formats.writers import entity_fields
from secfedner._data.options import ReadWarnings, SiteSettings
from secfedner._data.reading import read_source
from secfedner._data.unlabelled import read_unlabelled
from secfedner._deid.budget import (
    THRESHOLDS,
    Outcome,
    choose_threshold,
    most_leaking,
    outcomes_of,
    subjects_of,
    summary,
)
from secfedner._deid.profile import Profile
from secfedner._federated.corpus import DataPaths, partition, read_dataset, read_own_dataset
from secfedner._federated.run_folder import RunFolder, load_result
from secfedner._files import files_of, output_file, refuse_existing
from secfedner._inference.pipeline import Pipeline
from secfedner._model.storage import weights_digest
from secfedner._progress import Progress
from secfedner._report.held_out import DEV, HeldOut, method_of, unchecked, uncounted
from secfedner._report.model_card import Card, Run
from secfedner._report.pages import card_page
from secfedner._report.summary import print_evaluation, print_redaction
from secfedner._report.terminal import display, printable, warn_of
from secfedner.errors import InputError


def evaluate(arguments: Namespace) -> None:
    _check_outputs(arguments)
    budget, recall = arguments.max_leak, arguments.recall
    if budget is not None and not 0 < budget < 1:
        raise InputError("--max-leak is a share of the notes, above 0 and below 1. Try 0.05.")
    if budget and recall is not None:
        raise InputError("--max-leak chooses --recall. Give one of them.")
    notices, profile = ReadWarnings(), Profile.load(arguments.profile)
    documents = read_source(arguments.paths, read_options_of(arguments), notices)
    spec, weights = model_of(arguments)
    pipeline, subjects = Pipeline(spec, weights), subjects_of(documents)
    digest = weights_digest(weights)
    run = arguments.card and _finished_run(arguments.model, digest)
    caveats = _card_caveats(arguments, documents, run) if arguments.card else []
    labels = {*pipeline.spec.labels, *(e.label for d in documents for e in d.entities)}
    direct = arguments.direct and _matching(arguments.direct, labels)

    @cache
    def scored(threshold: float | None) -> tuple[list[Outcome], ReadWarnings]:
        own = ReadWarnings()
        return outcomes_of(documents, pipeline, profile, threshold, own), own

    def leaks_at(threshold: float) -> list[bool]:
        return [outcome.leaks for outcome in scored(threshold)[0]]

    if budget:
        with display() as progress:
            _check_held_out(arguments.model, documents, progress)
            recall = choose_threshold(leaks_at, subjects, budget)
            # The bound counts a refusal as no leak, so where refusals are likely it flatters.
            if (most := most_leaking(leaks_at(THRESHOLDS[-1]), subjects)) > budget:
                progress.warn(
                    "These notes may have met the budget by luck, and new ones may then leak more. "
                    f"They show only that the most aggressive threshold leaks at most {most:.1%}, "
                    "with 95% confidence. Annotate more notes, or raise --max-leak."
                )
    cut = pipeline.cut(documents, notices)
    scores, misses = pipeline.evaluate_as_cut(cut, recall)
    outcomes, redaction_notices = scored(recall)
    redaction = summary(outcomes, subjects, direct)
    redaction |= {"recall": recall, "max_leak": budget} if budget else {}
    if budget and round(share := 1 - redaction["documents_clean"], 12) > budget:
        with display() as progress:
            progress.warn(
                f"{share:.1%} of all these notes leak, which is over the budget. The budget counts "
                "each subject once, and the subjects that leak have more notes than the others."
            )
    if arguments.misses:
        with output_file(arguments.misses, files_of(arguments.paths)) as file:
            for miss in misses:
                row = {"document": miss.document, "place": miss.place, "leaks": miss.leaks}
                file.write(json.dumps(row | entity_fields(miss.entity)).encode() + b"\n")
    if arguments.card:
        # Cutting leaves out the documents with no word.
        own = (
            outcomes
            if len(cut) == len(documents)
            else outcomes_of(cut, pipeline, profile, recall, ReadWarnings())
        )
        method = method_of(arguments.profile, recall)
        name = "the evaluation set"
        held_out = HeldOut.of(name, method, cut, (scores, misses), own, direct or (), caveats)
        stated = arguments.intended_use, arguments.language, spec.lineage, spec.is_co_signed
        _write_card(arguments, Card(spec.labels, digest, run, held_out, *stated))
    warn_of(notices)
    warn_of(redaction_notices)
    if arguments.json:
        print(json.dumps(asdict(scores) | {"redaction": redaction}))
    else:
        print_evaluation(scores)
        print_redaction(redaction)


def _check_outputs(arguments: Namespace) -> None:
    for path in filter(None, (arguments.misses, arguments.card)):
        refuse_existing(path)
    if not arguments.card:
        if arguments.intended_use or arguments.language:
            raise InputError("--intended-use and --language go on a card. Add --card card.html.")
    elif arguments.card.suffix.lower() not in (".html", ".md"):
        raise InputError("--card must name a file that ends in .html or .md.")
    elif arguments.misses and arguments.misses.resolve() == arguments.card.resolve():
        raise InputError("Two flags name the same file. Give each its own.")


def _card_caveats(
    arguments: Namespace, documents: Sequence[Tokenised], run: Run | None
) -> list[str]:
    if not any(document.entities for document in documents):
        raise InputError("These notes have no annotated entity, so a card would measure nothing.")
    train, dev, is_all = _seen_by(arguments.model)
    if trained := count_shared(documents, train):
        raise InputError(
            f"The model was trained on {trained:,} of these notes, or on their subjects, so the "
            "card would flatter it. Give notes of subjects that it has never seen."
        )
    sites = [*((run and run.plan.sites) or {}).values()]
    lacking = [SiteSettings(unannotated=site.unannotated) for site in sites]
    return [
        *unchecked(documents, train, is_all and bool(run)),
        *[DEV] * bool(count_shared(documents, dev)),
        *["These notes also chose the threshold, so the figures are hopeful."]
        * bool(arguments.max_leak),
        *uncounted([read_options_of(arguments), *lacking]),
    ]


def _finished_run(model: Path, digest: str) -> Run | None:
    """A site's export lies in a run's folder too, with other weights."""
    if (folder := _run_of(model)) and folder.result_path.is_file():
        result = load_result(folder.result_path)
        if result.model_digest == digest:
            return Run.finished(folder, Draft.load(folder.plan_path), result)
    return None


def _write_card(arguments: Namespace, card: Card) -> None:
    with output_file(arguments.card, files_of(arguments.paths)) as file:
        is_page = arguments.card.suffix.lower() == ".html"
        file.write(card_page(card) if is_page else card.markdown().encode())
    say(f"Wrote the model card to {printable(str(arguments.card))}.")


def _run_of(model: Path) -> RunFolder | None:
    folders = (RunFolder(path) for path in (model, model.absolute().parent))
    return next((each for each in folders if each.plan_path.is_file()), None)


def _matching(patterns: list[str], labels: set[str]) -> set[str]:
    matches = {
        p: {label for label in labels if label == p or fnmatchcase(label, p)} for p in patterns
    }
    if unknown := [pattern for pattern, found in matches.items() if not found]:
        raise InputError(
            f"--direct has {unknown[0]!r}, which is no label. "
            f"The labels are: {', '.join(sorted(labels))}."
        )
    return set().union(*matches.values())


def _check_held_out(model: Path, documents: Sequence[Tokenised], progress: Progress) -> None:
    """A model knows its own notes too well, so a budget from them would be a false promise."""
    if not all(document.is_delimited for document in documents):
        raise InputError(
            "A leak budget is about whole notes, and these files do not mark where one begins. "
            "Add -DOCSTART- lines, or give a format that has documents."
        )
    if not all(document.subject for document in documents):
        progress.warn(
            "Each note with no subject counts as another person. If a patient has several notes, "
            "give --subject."
        )
    train, dev, is_all = _seen_by(model)
    if trained := count_shared(documents, train):
        raise InputError(
            f"The model was trained on {trained:,} of these notes, or on their subjects, so the "
            "budget would not hold. Give notes of subjects that it has never seen."
        )
    if tuned := count_shared(documents, dev):
        progress.warn(
            f"{tuned:,} of these notes were the run's --dev data. If its scores guided any "
            "setting, the budget does not hold."
        )
    if any(each.subject for each in documents) and not all(each.subject for each in train):
        progress.warn(
            "The run's training notes were not all given a --subject, so it cannot be checked that "
            "these subjects are new to the model. The budget holds only if they are."
        )
    if not is_all:
        progress.warn(
            "Not all of the model's training data can be read from here as it was. The budget "
            "holds only if it has none of these notes, and none of their subjects."
        )


def _seen_by(model: Path) -> tuple[list[Document], list[Tokenised], bool]:
    """The run's training and dev data, read again, and whether the model saw nothing else."""
    if not (folder := _run_of(model)):
        return [], [], False
    try:
        plan, stored = ResolvedPlan.load(folder.plan_path), folder.inputs()
        seen = {k: v for k, v in stored["sources"].items() if k in ("train", "sites", "dev")}
        paths, taught = DataPaths().or_else(seen, stored["reading"]), _taught(plan, stored)
        if plan.settings.teacher and paths.is_demo:
            return taught, [], False
        data = (
            read_own_dataset(paths, "", plan.settings)
            if folder.is_one_sites
            else read_dataset(paths, plan.settings)
        )
        is_all = not (folder.is_one_sites or plan.settings.initial_model or plan.settings.teacher)
        if is_all:
            # The files may have been edited since the run.
            cut = data.tokenised(plan.data.tokeniser, bool(plan.data.variation))
            digest = partition(cut, plan.data).digests(plan.settings)["training"]
            is_all = digest == stored["digests"].get("training")
    except InputError:
        return [], [], False
    return [*taught, *(document for group in data.groups for document in group)], data.dev, is_all


def _taught(plan: ResolvedPlan, stored: dict[str, Any]) -> list[Document]:
    """What a student read with its teacher's labels, and what that teacher was trained on."""
    sources = stored["sources"].get("site_unlabelled") or [stored["sources"].get("unlabelled")]
    texts = [
        document
        for source in filter(None, sources)
        for document in read_unlabelled(source, plan.settings, ReadWarnings())
    ]
    return texts + (_seen_by(Path(stored["teacher"]))[0] if stored["teacher"] else [])
