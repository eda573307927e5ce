"""`evaluate`: score a model and its redaction, choose a threshold, and write a card."""

import json
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import Any

from secfedner._arguments import (
    WrongTypeError,
    check_inputs,
    check_switches,
    optional_path,
    wrong_type,
)
from secfedner._files import PathLike, output_file, refuse_existing
from secfedner._progress import Progress
from secfedner._spelling import for_the_caller
from secfedner.data.alignment import on_gold_words, unaided_text
from secfedner.data.document import Tokenised, in_context, sentences_of
from secfedner.data.formats.writers import entity_fields
from secfedner.data.options import ReadOptions, ReadWarnings, read_options
from secfedner.data.reading import Source, read_source
from secfedner.errors import InputError
from secfedner.evaluation import refusals
from secfedner.evaluation.overlap import Overlap, find_overlap, result_of, run_of
from secfedner.models.scoring import CountTable, Miss, Scores
from secfedner.models.tagging import check_recall
from secfedner.plan.lineage import starter_of
from secfedner.plan.resolved import ResolvedPlan
from secfedner.redact.arguments import names_in
from secfedner.redact.budget import (
    Outcome,
    choose_threshold,
    method_of,
    outcomes_of,
    subjects_of,
    summary,
)
from secfedner.redact.model import LoadedModel
from secfedner.redact.profile import ProfileLike, as_profile
from secfedner.report.held_out import DEV, HeldOut, uncounted
from secfedner.report.model_card import ModelCard, TrainingRun
from secfedner.report.pages import card_page
from secfedner.report.preview import notebook_tables
from secfedner.report.terminal import Occasional, printable
from secfedner.tagger import Tagger, model_of
from secfedner.vocab.vector_files import VectorsLike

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
    """What `evaluate` measured.

    Attributes:
        scores: Those of the model alone.
        redaction: The figures of the whole redaction, as `evaluate --json` gives them.
        recall: The threshold that was given, or that the leak budget chose.
        misses: Each entity that the model missed, as `.document`, `.place`, `.entity` and `.leaks`.
            They hold the text, so they are never displayed.
        warnings: What the figures do not show.
    """

    scores: Scores
    redaction: Mapping[str, Any]
    recall: float | None
    misses: Sequence[Miss] = field(repr=False)
    warnings: Sequence[str]

    def _repr_html_(self) -> str:
        model = [["The model alone", "Precision", "Recall", "F1"]]
        rows: list[tuple[str, Any]] = [*self.scores.by_type.items(), ("All", self.scores)]
        for label, own in rows:
            model.append([label, f"{own.precision:.1%}", f"{own.recall:.1%}", f"{own.f1:.1%}"])
        whole = [["Redaction, with the safety nets", "Share", "95% interval"]]
        for name, ends in self.redaction["intervals"].items():
            if ends:
                whole.append(
                    [name, f"{self.redaction[name]:.1%}", f"{ends[0]:.1%} to {ends[1]:.1%}"]
                )
        heading = f"Documents: {self.redaction['documents']:,}. With recall={self.recall}."
        return notebook_tables(heading, [model, whole], self.warnings)


def evaluate(
    model: PathLike | Tagger,
    data: Source,
    *,
    profile: ProfileLike = None,
    recall: float | None = None,
    max_leak: float | None = None,
    direct: str | Sequence[str] = (),
    unannotated: str | Sequence[str] = (),
    unseen: bool = False,
    misses: PathLike | None = None,
    card: PathLike | None = None,
    intended_use: str | None = None,
    language: str | None = None,
    vectors: VectorsLike | None = None,
    encoder: PathLike | None = None,
    device: str = "cpu",
    progress: bool = False,
    **reading: Any,
) -> Evaluation:
    """Score a model, and redaction with it, on annotated notes, as `secfedner evaluate` does.

    Args:
        model: A run folder, its model folder, or a `Tagger`.
        data: Notes that the model has not seen: paths, a list of `Document`, or a DataFrame.
        profile: A `Profile`, its settings as a dict, or the path of its file.
        recall: As in `Tagger.tag`.
        max_leak: Choose the lowest `recall` at which, with 95% confidence, at most this share of
            new subjects have a note in which part of an entity is left.
        direct: The labels of direct identifiers, which get figures of their own. `*` is a wildcard.
        unannotated: The labels that nobody marked in these notes.
        unseen: State that no note of these subjects trained or tuned the model. `max_leak` and
            `card` need this where it cannot be checked.
        misses: A new JSONL file for the entities that the model missed. It holds their text.
        card: A new .html or .md file for a model card with these figures.
        intended_use: What the model will be used for, to state on the card.
        language: The notes' language, to state on the card.
        vectors: The model's public vectors, if their file has moved.
        encoder: The model's encoder, if it has moved.
        device: Where an encoder runs: `cpu`, `cuda` or `cuda:N`.
        progress: Show progress and warnings on stderr.
        **reading: The options of `read`, such as `subject` and `label_map`.
    """
    _check_threshold(recall, max_leak)
    misses, card = optional_path("misses", misses), optional_path("card", card)
    _check_outputs(misses, card, has_statements=bool(intended_use or language))
    direct, unannotated = names_in("direct", direct), names_in("unannotated", unannotated)
    check_switches(unseen=unseen, progress=progress)
    check_inputs(data=data)
    for name, statement in (("intended_use", intended_use), ("language", language)):
        if not isinstance(statement, str | None):
            raise wrong_type(name, statement, "a string")
    unknown = sorted(reading.keys() - ReadOptions.model_fields.keys())
    if unknown:
        raise WrongTypeError(f"`evaluate` has no argument `{unknown[0]}`. See help(evaluate).")
    options, rules, notices = read_options(reading), as_profile(profile), ReadWarnings()
    documents = read_source(data, options, notices, checks_ids=bool(max_leak))
    shown = Occasional() if progress else Progress()
    loaded = model_of(model, vectors, encoder, device, shown)
    folder, spec, digest = Path(loaded.paths.model), loaded.spec, loaded.digest
    run = _finished_run(folder, digest)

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
    # A starter has seen no note, and nor have the rules.
    if (max_leak or card) and spec.lineage and not starter_of(spec.lineage):
        overlap = find_overlap(folder, digest, documents, options)
        refusals.refuse_trained_on(overlap)
    if max_leak:
        refusals.refuse_unfit_for_budget(documents, options, overlap, unmarked)
    if not unseen:
        refusals.refuse_unchecked(overlap)

    pipeline, subjects = loaded.pipeline, subjects_of(documents)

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
        scores = _without_types(scores, unannotated, loaded, cut, recall)

    if misses:
        _write_misses(misses, missed)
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
        _write_card(card, content)
        shown.notice(printable(f"Wrote the model card to {card}."))
    if unmarked:
        notices.say(
            f"These notes are not annotated for {', '.join(sorted(unmarked))}, so no figure counts "
            "what is left of those types."
        )
    warnings = list(map(for_the_caller, notices.warnings() + redaction_notices.warnings()))
    warnings += loaded.caveats
    for warning in warnings:
        shown.warn(warning)
    return Evaluation(
        scores=scores, redaction=redaction, recall=recall, misses=missed, warnings=warnings
    )


def _check_threshold(recall: float | None, max_leak: float | None) -> None:
    check_recall(recall)
    if max_leak is not None and not (isinstance(max_leak, float) and 0 < max_leak < 1):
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
    model: LoadedModel,
    documents: Sequence[Tokenised],
    recall: float | None,
) -> Scores:
    """An entity of a type that nobody marked is not wrong. `scores` lacks the counts to undo it."""
    spec = model.spec
    sentences = sentences_of(map(in_context, documents) if spec.reads_documents else documents)
    predictor = spec.model.predictor(spec)
    predictor.load(model.weights)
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


def _write_misses(path: Path, missed: Sequence[Miss]) -> None:
    with output_file(path, []) as file:
        for miss in missed:
            row = {"document": miss.document, "place": miss.place, "leaks": miss.leaks}
            file.write(json.dumps(row | entity_fields(miss.entity)).encode() + b"\n")


def _write_card(path: Path, card: ModelCard) -> None:
    with output_file(path, []) as file:
        is_page = path.suffix.lower() == ".html"
        file.write(card_page(card) if is_page else card.markdown().encode())
