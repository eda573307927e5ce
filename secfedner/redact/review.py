"""The corrections in a Label Studio export, and the checks that a person really reviewed them."""

import hashlib
import itertools
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from secfedner.data.builder import DocumentBuilder
from secfedner.data.choices import EVERYONE
from secfedner.data.formats.json_rows import Row, rows_of
from secfedner.data.formats.label_studio import (
    Submission,
    marks_by_region,
    standing,
    submissions_in,
)
from secfedner.data.offsets import in_code_points
from secfedner.data.options import ReadOptions, ReadWarnings
from secfedner.errors import InputError
from secfedner.redact.operators import shown_as_it_is
from secfedner.redact.profile import UNSURE_LABEL, Profile, is_label
from secfedner.redact.recognisers import Recognisers, ScanAll, with_scans
from secfedner.redact.review_tasks import SPAN_COUNT, SURE_ID, UNSURE_ID, region_id
from secfedner.redact.spans import Detection, Record, Scan, outside, ranges_of
from secfedner.redact.whole_words import WholeWords

_LISTED = 20
_WIDENED = "Selections that began or ended inside a word, and were widened to whole words"


class Corrections:
    """The reviewed spans of each text. A text is known by its content, so files may move."""

    def __init__(self, path: Path, profile: Profile, notices: ReadWarnings) -> None:
        self._profile = profile
        self._notices = notices
        self._spans: dict[bytes, list[Detection]] = {}
        self._unused: dict[bytes, str] = {}
        # Tasks that were not prefilled: those that had spans to show, and those that may have had.
        self._blind: list[Row] = []
        self._perhaps_blind: dict[bytes, Submission] = {}
        builder = DocumentBuilder(ReadOptions(annotator=EVERYONE), notices)
        rows = rows_of(builder.text_of(path), path)
        _refuse_flat_export(rows, path)
        for _, own in itertools.groupby(submissions_in(rows, builder), lambda s: s.row.place):
            self._add_task(list(own))
        _refuse_drafts(rows)
        _refuse_blind(self._blind)
        if not self._spans:
            raise InputError(
                f"{path} has no reviewed task. Submit some in Label Studio, and export JSON."
            )

    def _add_task(self, submissions: list[Submission]) -> None:
        """Of annotators with equal standing, what any one of them marked is removed."""
        row, text = submissions[0].row, submissions[0].text
        best = max(standing(row, each.annotation) for each in submissions)
        chosen = [each for each in submissions if standing(row, each.annotation) == best]
        digest, words = _digest(text), WholeWords(text)
        self._unused[digest] = row.place
        spans = self._spans.setdefault(digest, [])
        for each in chosen:
            spans += self._marked(each, words)
        if not any(_was_prefilled(row, each.annotation) for each in chosen):
            count = _predicted_spans(row)
            if count is None:
                self._perhaps_blind[digest] = chosen[0]
            elif count:
                self._blind.append(row)

    def _marked(self, submission: Submission, words: WholeWords) -> Iterator[Detection]:
        """Unlike training, redaction takes spans that overlap."""
        row = submission.row
        regions = [region for region, _ in marks_by_region(row, submission.annotation)]
        marks = in_code_points(submission.text, submission.marks, None, self._notices)
        for region, mark in zip(regions, marks, strict=True):
            label = "_".join(mark.label.split())
            if not is_label(label):
                raise row.wrong("a label is empty, or has a square bracket", "Rename it.")
            ((start, end),) = mark.ranges
            if _is_still_unsure(region):
                label = self._safe_label(label, submission.text[start:end])
            # Our own spans may rightly end inside a word, as a date does before "T10:30".
            ours = region_id(SURE_ID, start, end), region_id(UNSURE_ID, start, end)
            if region.get("id") not in ours:
                whole = words.around(start, end)
                self._notices.add(_WIDENED, row.place, whole[0] < start or whole[1] > end)
                start, end = whole
            if start < end:
                yield Detection(start, end, label, "review")

    def _safe_label(self, label: str, value: str) -> str:
        """For an unsure span, whose task may have been written under another profile.

        No operator may put a doubtful word back, or make a plausible value of it.
        """
        operator = self._profile.operator(label)
        if operator in ("label", "number"):
            return label
        if operator != "keep" and shown_as_it_is(value, label, self._profile):
            return label
        return UNSURE_LABEL

    def of(self, text: str) -> Scan | None:
        digest = _digest(text)
        self._unused.pop(digest, None)
        if digest not in self._spans:
            return None
        # Known values and repeats are still sought, if nobody may have been shown them.
        return Scan(self._spans[digest], is_reviewed=digest not in self._perhaps_blind)

    def require_all_used(self) -> None:
        if self._unused:
            raise InputError(
                f"Reviewed tasks whose text is not in the input: {len(self._unused):,} (first in "
                f"{next(iter(self._unused.values()))}). Their corrections would be lost. Give the "
                "same files and --text-field as for --review, unchanged."
            )

    def require_nothing_unseen(self, scan_all: ScanAll) -> None:
        """Where an export does not say whether a task had spans to show, search its text again."""
        tasks = list(self._perhaps_blind.values())
        recognisers = Recognisers(self._profile)
        searched = with_scans((Record([task.text], task.row.place) for task in tasks), scan_all)
        blind = []
        for task, (record, scans) in zip(tasks, searched, strict=True):
            marked = ranges_of(self._spans[_digest(task.text)])
            (found,) = recognisers.spans(record, scans)
            if any(any(outside(task.text, span, marked)) for span in found):
                blind.append(task.row)
        _refuse_blind(blind)


def _digest(text: str) -> bytes:
    return hashlib.sha256(text.encode(errors="surrogatepass")).digest()


def _is_from_a_prediction(region: dict[str, Any]) -> bool:
    has_our_id = str(region.get("id")).startswith((f"{SURE_ID}-", f"{UNSURE_ID}-"))
    return has_our_id or region.get("origin") in ("prediction", "prediction-changed")


def _is_still_unsure(region: dict[str, Any]) -> bool:
    is_untouched = region.get("origin") != "prediction-changed"
    return is_untouched and str(region.get("id")).startswith(f"{UNSURE_ID}-")


def _was_prefilled(row: Row, annotation: dict[str, Any]) -> bool:
    """Whether the annotation began as a copy of the predictions, though all may have been deleted.

    Label Studio always exports `parent_prediction`. So an annotation that lacks the key is a
    program's, which had no editor to hide the predictions from it.
    """
    if "parent_prediction" not in annotation or annotation["parent_prediction"] is not None:
        return True
    # That link is lost when a draft is taken up again, or the project's predictions are deleted.
    regions = row.objects_in(annotation, "result")
    if regions:
        return any(map(_is_from_a_prediction, regions))
    # Only an edit makes a draft, so an empty one lost its regions. `prediction` alone proves
    # nothing, since it is filled in even where prelabelling is switched off.
    return bool(annotation.get("draft_created_at") and annotation.get("prediction"))


def _predicted_spans(row: Row) -> int | None:
    """How many spans the task had to show. None if the export does not say."""
    predictions = row.list_in(row.fields, "predictions")
    if predictions and all(isinstance(each, dict) and "result" in each for each in predictions):
        return sum(len(row.list_in(each, "result")) for each in predictions)
    count = row.find(SPAN_COUNT)
    return count if isinstance(count, int) else None


def _refuse_flat_export(rows: Sequence[Row], path: Path) -> None:
    if any("annotation_id" in row.fields and "data" not in row.fields for row in rows):
        raise InputError(
            f"{path} is a JSON-MIN export, which does not say whether the reviewers were shown the "
            "predictions. Export the project again as JSON."
        )


def _refuse_blind(tasks: Sequence[Row]) -> None:
    if tasks:
        raise InputError(
            f"Tasks that were submitted without their predictions: {_listed(tasks)}. Nobody was "
            "shown what the model found in them, so those names would be released. In Label "
            "Studio, delete these tasks' annotations. Under Settings, Annotation, turn on "
            '"Use predictions to prelabel tasks" and choose these predictions. Then review the '
            "tasks and export again."
        )


def _refuse_drafts(rows: Sequence[Row]) -> None:
    tasks = [row for row in rows if _marks_in(row, "drafts") - _marks_in(row, "annotations")]
    if tasks:
        raise InputError(
            f"Tasks with a mark that is only in a draft: {_listed(tasks)}. What was marked would "
            "be released. In Label Studio, submit or update each one, or delete the mark. Then "
            "export again."
        )


def _marks_in(row: Row, key: str) -> set[tuple[int, int]]:
    """The places that a person marked in the task's drafts or annotations."""
    return {
        mark.ranges[0]
        for each in row.list_in(row.fields, key)
        if isinstance(each, dict) and not each.get("was_cancelled")
        for region, mark in marks_by_region(row, each)
        if region.get("origin") == "manual"
    }


def _listed(tasks: Sequence[Row]) -> str:
    """Their number, and the ids by which Label Studio lists them."""
    ids = [row.fields.get("id") for row in tasks[:_LISTED]]
    listed = ", ".join(str(each) for each in ids if isinstance(each, int))
    if not listed:
        return f"{len(tasks):,} (first in {tasks[0].place})"
    if len(tasks) > _LISTED:
        listed += ", and more"
    return f"{len(tasks):,} (first in {tasks[0].place}; task ids: {listed})"
