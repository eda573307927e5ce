"""The work of `secfedner evaluate`."""

import json
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

from secfedner._files import files_of, output_file, refuse_existing
from secfedner._progress import Progress
from secfedner.data.alignment import on_gold_words, unaided_text
from secfedner.data.document import Tokenised, in_context, sentences_of
from secfedner.data.formats.writers import entity_fields
from secfedner.data.options import ReadOptions, ReadWarnings, read_options
from secfedner.data.reading import read_source
from secfedner.errors import InputError
from secfedner.evaluation import refusals
from secfedner.evaluation.overlap import Overlap, find_overlap, result_of, run_of
from secfedner.models.local_model import ModelSpec, Weights, on_device
from secfedner.models.scoring import CountTable, Miss, Scores
from secfedner.models.storage import load_model, weights_digest
from secfedner.models.tagging import Pipeline, check_recall
from secfedner.plan.resolved import ResolvedPlan
from secfedner.redact.budget import Outcome, choose_threshold, outcomes_of, subjects_of, summary
from secfedner.redact.profile import Profile
from secfedner.report.held_out import DEV, HeldOut, method_of, uncounted
from secfedner.report.model_card import ModelCard, TrainingRun
from secfedner.report.pages import card_page
from secfedner.vocab import named_vectors

_STATED_UNSEEN = (
    "Whoever made this card stated that the held-out notes and their subjects are new to the "
    "model. The card does not confirm that: {}."
)
_CHOSE_THRESHOLD = (
    "These notes also chose the threshold, so the figures are hopeful. What they show, with 95% "
    "confidence, is that at most {:g}% of new subjects will have a note that leaks."
)


@dataclass(frozen=True, kw_only=True)
class Evaluation:
    """What `evaluate` measured."""

    scores: Scores  # of the model alone
    redaction: Mapping[str, Any]  # of the whole redaction, with the keys in docs/redacting.md
    recall: float | None  # the threshold that was given, or that the leak budget chose
    warnings: Sequence[str]


def evaluate(
    model: Path,
    notes: Sequence[Path],
    *,
    reading: ReadOptions | Mapping[str, Any] | None = None,
    unannotated: Collection[str] = (),
    profile: Path | None = None,
    recall: float | None = None,
    max_leak: float | None = None,
    direct: Sequence[str] = (),
    unseen: bool = False,
    misses: Path | None = None,
    card: Path | None = None,
    intended_use: str | None = None,
    language: str | None = None,
    vectors: Path | None = None,
    encoder: str | None = None,
    device: str = "cpu",
    progress: Progress | None = None,
) -> Evaluation:
    """Score a model, and redaction with it, on annotated notes that it has not seen.

    `reading` has the options of `secfedner.read`, and `unannotated` the types that nobody marked in
    these notes. The other keywords are the command's flags. `misses` and `card` name new files.
    """
    _check_threshold(recall, max_leak)
    _check_outputs(misses, card, has_statements=bool(intended_use or language))
    options, rules, notices = read_options(reading or {}), Profile.load(profile), ReadWarnings()
    documents = read_source(notes, options, notices, checks_ids=bool(max_leak))
    spec, weights = _load(model, vectors, encoder, device, progress or Progress())
    digest = weights_digest(weights)
    run = _finished_run(model, digest)

    annotated = {entity.label for document in documents for entity in document.entities}
    if not annotated:
        raise InputError(
            "These notes have no annotated entity, so they would measure nothing. Give annotated "
            "notes, and check that --label-map does not drop every type."
        )
    # Notes with none of a type that one of the run's sites never marked may well be that site's.
    at_some_site = _unannotated_at_sites(run)
    unmarked = {*unannotated, *(at_some_site - annotated)}
    direct_labels = refusals.direct_labels(
        direct, known=spec.labels, annotated=annotated, unannotated=unmarked
    )
    # Plain scores are true of any notes. A budget and a card speak of new ones.
    overlap = Overlap(trained=[], tuned=[], gaps=[])
    if max_leak or card:
        overlap = find_overlap(model, digest, documents, options)
        refusals.refuse_trained_on(overlap)
        if max_leak:
            refusals.refuse_unfit_for_budget(documents, options, overlap, unmarked)
        if not unseen:
            refusals.refuse_unchecked(overlap)

    pipeline, subjects = Pipeline(spec, weights), subjects_of(documents)

    @cache
    def redacted(threshold: float | None) -> tuple[list[Outcome], ReadWarnings]:
        own = ReadWarnings()
        return outcomes_of(documents, pipeline, rules, threshold, own, unannotated), own

    def leaks_at(threshold: float) -> list[bool]:
        return [outcome.leaks for outcome in redacted(threshold)[0]]

    if max_leak:
        recall = choose_threshold(leaks_at, subjects, max_leak)
    outcomes, redaction_notices = redacted(recall)
    redaction = summary(outcomes, subjects, direct_labels or None)
    if max_leak:
        redaction |= {"recall": recall, "max_leak": max_leak}
    cut = pipeline.cut(documents, notices)
    scores, missed = pipeline.evaluate_as_cut(cut, recall)
    if unannotated:
        scores = _without_types(scores, unannotated, spec, weights, cut, recall)

    if misses:
        _write_misses(misses, missed, notes)
    if card:
        if len(cut) < len(documents):
            # Cutting leaves out the documents with no word.
            outcomes = outcomes_of(cut, pipeline, rules, recall, ReadWarnings())
        held_out = HeldOut.of(
            name="the evaluation set",
            method=method_of(profile, recall),
            documents=cut,
            evaluation=(scores, missed),
            outcomes=outcomes,
            direct=direct_labels,
            caveats=_caveats(overlap, max_leak) + uncounted([options], unmarked | at_some_site),
        )
        content = ModelCard(
            labels=spec.labels,
            digest=digest,
            run=run,
            held_out=held_out,
            intended_use=intended_use,
            language=language,
            lineage=spec.lineage,
            is_co_signed=spec.is_co_signed,
        )
        _write_card(card, content, notes)
    if unmarked:
        notices.say(
            f"These notes are not annotated for {', '.join(sorted(unmarked))}, so no figure counts "
            "what is left of those types."
        )
    warnings = notices.warnings() + redaction_notices.warnings()
    return Evaluation(scores=scores, redaction=redaction, recall=recall, warnings=warnings)


def _check_threshold(recall: float | None, max_leak: float | None) -> None:
    check_recall(recall)
    if max_leak is not None and not 0 < max_leak < 1:
        raise InputError("--max-leak is a share of the subjects, above 0 and below 1. Try 0.05.")
    if max_leak and recall is not None:
        raise InputError("--max-leak chooses --recall. Give one of them.")


def _check_outputs(misses: Path | None, card: Path | None, has_statements: bool) -> None:
    for path in filter(None, (misses, card)):
        refuse_existing(path)
    if not card:
        if has_statements:
            raise InputError("--intended-use and --language go on a card. Add --card card.html.")
    elif card.suffix.lower() not in (".html", ".md"):
        raise InputError("--card must name a file that ends in .html or .md.")
    elif misses and misses.resolve() == card.resolve():
        raise InputError("Two flags name the same file. Give each its own.")


def _load(
    model: Path, vectors: Path | None, encoder: str | None, device: str, progress: Progress
) -> tuple[ModelSpec, Weights]:
    spec, weights = load_model(model, named_vectors.file_for(vectors), encoder, progress)
    if spec.encoder:
        spec.encoder.progress = progress
    return on_device(spec, device, progress), weights


def _finished_run(model: Path, digest: str) -> TrainingRun | None:
    folder = run_of(model)
    result = folder and result_of(folder, digest)
    if not (folder and result):
        return None
    return TrainingRun.finished(folder, ResolvedPlan.read(folder.plan_path), result)


def _unannotated_at_sites(run: TrainingRun | None) -> set[str]:
    sites = run.plan.sites if run else None
    return {label for site in (sites or {}).values() for label in site.unannotated or ()}


def _without_types(
    scores: Scores,
    types: Collection[str],
    spec: ModelSpec,
    weights: Weights,
    documents: Sequence[Tokenised],
    recall: float | None,
) -> Scores:
    """An entity of a type that nobody marked is not wrong. `scores` lacks the counts to undo it."""
    sentences = sentences_of(map(in_context, documents) if spec.reads_documents else documents)
    predictor = spec.model.predictor(spec)
    predictor.load(weights)
    predicted = on_gold_words(sentences, predictor.prepare(unaided_text(sentences))(recall).spans)
    found = [[span for span in spans if span.label not in types] for spans in predicted]
    labels = [label for label in scores.by_type if label not in types]
    own = CountTable(sentences, found, labels).scores()
    return replace(
        scores, precision=own.precision, recall=own.recall, f1=own.f1, by_type=own.by_type
    )


def _caveats(overlap: Overlap, max_leak: float | None) -> list[str]:
    caveats = []
    if overlap.gaps:
        caveats.append(_STATED_UNSEEN.format("; ".join(overlap.gaps)))
    if overlap.tuned:
        caveats.append(DEV)
    if max_leak:
        caveats.append(_CHOSE_THRESHOLD.format(100 * max_leak))
    return caveats


def _write_misses(path: Path, missed: Sequence[Miss], inputs: Sequence[Path]) -> None:
    with output_file(path, files_of(inputs)) as file:
        for miss in missed:
            row = {"document": miss.document, "place": miss.place, "leaks": miss.leaks}
            file.write(json.dumps(row | entity_fields(miss.entity)).encode() + b"\n")


def _write_card(path: Path, card: ModelCard, inputs: Sequence[Path]) -> None:
    with output_file(path, files_of(inputs)) as file:
        is_page = path.suffix.lower() == ".html"
        file.write(card_page(card) if is_page else card.markdown().encode())
