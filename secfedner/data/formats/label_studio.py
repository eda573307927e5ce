"""Label Studio's JSON: tasks, each with its `data` and its `annotations`."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from secfedner.data.alignment import Annotation
from secfedner.data.builder import DocumentBuilder, Provenance
from secfedner.data.document import Tokenised
from secfedner.data.formats.json_rows import Row, annotations_in
from secfedner.data.offsets import in_code_points
from secfedner.data.options import ReadWarnings
from secfedner.errors import InputError

# The key in a task's data by which `data sample` says whether it is for training or for testing.
SAMPLE_PART = "sample_part"
NOT_ANNOTATED = "Tasks left out, since they have no annotation or only cancelled or rejected ones"


class Submission(NamedTuple):
    """One annotation of a task: its fields as they were exported, and the marks in them."""

    row: Row
    text: str
    annotation: dict[str, Any]
    marks: list[Annotation]


def is_label_studio(row: Row) -> bool:
    keys = _as_task(row).fields.keys()
    return "data" in keys and bool(keys & {"annotations", "completions"})


def read_label_studio(rows: Sequence[Row], builder: DocumentBuilder) -> Iterator[Tokenised]:
    for row, text, _, marks in submissions_in(rows, builder):
        others = _marks_of_others(row, text, marks, builder)
        yield from builder.from_text(text, [*marks, *others], _provenance(row, builder))


def _provenance(row: Row, builder: DocumentBuilder) -> Provenance:
    """A task that `data sample` wrote names its subject as our own format does."""
    if row.find(SAMPLE_PART) is None:
        return row.provenance(builder)
    own = Row({**row.fields, "subject": row.find("subject")}, row.place)
    return own.provenance(builder, is_own_format=True)


def _marks_of_others(
    row: Row, text: str, chosen: list[Annotation], builder: DocumentBuilder
) -> list[Annotation]:
    """They are not trained on, but a name that only another annotator saw is still a name."""
    every = [_labelled_regions(row, annotation) for annotation in _annotations_of(row)]
    fitting = [marks for marks in every if marks != chosen and _fits(text, marks, builder)]
    return [m._replace(is_ignored=True) for marks in fitting for m in marks if m not in chosen]


def _annotations_of(row: Row) -> list[dict[str, Any]]:
    return row.objects_in(row.fields, "annotations") or row.objects_in(row.fields, "completions")


def submissions_in(rows: Sequence[Row], builder: DocumentBuilder) -> Iterator[Submission]:
    """The annotations that count. Those of one task are side by side."""
    tasks = []
    for row in map(_as_task, rows):
        for annotation in _chosen_annotations(row, builder):
            marks = _labelled_regions(row, annotation)
            _count_unlabelled(row, annotation, builder)
            keys = _possible_keys(row, annotation, marks, builder)
            tasks.append((row, annotation, marks, keys))
    # A task without entities takes the key that the others' entities point at.
    certain = Counter(keys[0] for _, _, marks, keys in tasks if marks and len(keys) == 1)
    for row, annotation, marks, keys in tasks:
        if builder.options.text_field:
            text = row.find(builder.options.text_field)
        else:
            usual = [key for key in dict.fromkeys((*certain, "text")) if key in keys]
            # Of several, the other tasks would decide.
            likely = usual or keys
            text = row.fields["data"][likely[0]] if len(likely) == 1 else None
        if not isinstance(text, str):
            raise row.wrong("it is unclear where the text is", "Name its key with --text-field.")
        yield Submission(row, text, annotation, marks)


def _as_task(row: Row) -> Row:
    """A target storage holds each annotation by itself, with its task inside."""
    task = row.fields.get("task")
    if "result" in row.fields and isinstance(task, dict):
        return Row({**task, "annotations": [row.fields]}, row.place)
    return row


def _chosen_annotations(row: Row, builder: DocumentBuilder) -> list[dict[str, Any]]:
    """The ground truth if one is marked, or else the last that was accepted, or else the last."""
    live = []
    for annotation in _annotations_of(row):
        verdict = _verdict(row, annotation)
        if annotation.get("was_cancelled") or annotation.get("skipped"):
            count = len(_labelled_regions(row, annotation))
            builder.count("Entities left out with cancelled annotations", row.place, count)
        elif verdict is False:
            builder.count("Annotations left out, since a review rejected them", row.place)
        elif builder.annotators.wants(_annotator(annotation), row.place):
            live.append(annotation)
    if not live:
        builder.count(NOT_ANNOTATED, row.place)
        return []
    live.sort(key=lambda each: standing(row, each))
    *others, chosen = live
    if builder.annotators.takes_all:
        return [chosen, *others]
    count = sum(len(_labelled_regions(row, other)) for other in others)
    builder.count("Entities left out with a task's other annotations", row.place, count)
    return [chosen]


def standing(row: Row, annotation: dict[str, Any]) -> tuple[bool, bool]:
    """The ground truth outranks an accepted annotation, and that outranks any other."""
    return bool(annotation.get("ground_truth")), bool(_verdict(row, annotation))


def _verdict(row: Row, annotation: dict[str, Any]) -> bool | None:
    """Whether the newest review accepted it. None if there is none, or it was mended since."""
    action = annotation.get("last_action")
    if action in ("rejected", "accepted", "fixed_and_accepted"):
        return bool(action != "rejected")
    reviews = sorted(row.objects_in(annotation, "reviews"), key=lambda r: str(r.get("created_at")))
    verdict = reviews[-1].get("accepted") if reviews and action != "updated" else None
    return verdict if isinstance(verdict, bool) else None


def _annotator(annotation: dict[str, Any]) -> str:
    who = annotation.get("completed_by")
    who = who.get("email") or who.get("id") if isinstance(who, dict) else who
    return str(who) if type(who) in (str, int) else ""


def _regions(row: Row, annotation: dict[str, Any]) -> list[dict[str, Any]]:
    """Relations and the choices about a whole text are not regions."""
    values = (result.get("value") for result in row.objects_in(annotation, "result"))
    return [value for value in values if isinstance(value, dict) and {"start", "labels"} & {*value}]


def _labelled_regions(row: Row, annotation: dict[str, Any]) -> list[Annotation]:
    labelled = (region for region in _regions(row, annotation) if region.get("labels"))
    return [mark for region in labelled for mark in annotations_in(row, region)]


def marks_by_region(
    row: Row, annotation: dict[str, Any]
) -> Iterator[tuple[dict[str, Any], Annotation]]:
    """Each mark of an annotation or a draft, after the region that has its `id` and `origin`."""
    for region in row.objects_in(annotation, "result"):
        for mark in _labelled_regions(row, {"result": [region]}):
            yield region, mark


def _count_unlabelled(row: Row, annotation: dict[str, Any], builder: DocumentBuilder) -> None:
    """A note or a choice about an entity is a second region in the same place."""
    places: dict[str, bool] = {}
    for region in _regions(row, annotation):
        place = repr((region.get("start"), region.get("end")))
        places[place] = places.get(place, False) or bool(region.get("labels"))
    what = "Regions left out, since they have no `labels`"
    builder.count(what, row.place, len(places) - sum(places.values()))


def _possible_keys(
    row: Row, annotation: dict[str, Any], marks: list[Annotation], builder: DocumentBuilder
) -> list[str]:
    data = row.fields.get("data")
    if not isinstance(data, dict):
        raise row.wrong("the task has no `data`")
    keys = [key for key, value in data.items() if isinstance(value, str)]
    fitting = [key for key in keys if _fits(data[key], marks, builder)] or keys
    targets = [result.get("to_name") for result in row.objects_in(annotation, "result")]
    return [key for key in fitting if key in targets] or fitting


def _fits(text: str, marks: list[Annotation], builder: DocumentBuilder) -> bool:
    try:
        in_code_points(text, marks, builder.options.offsets, ReadWarnings())
    except InputError:
        return False
    return True
