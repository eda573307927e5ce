"""Label Studio's JSON: tasks, each with its `data` and its `annotations`."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from secfedner._data.alignment import Annotation, in_code_points
from secfedner._data.builder import DocumentBuilder
from secfedner._data.document import Document
from secfedner._data.formats.json_rows import Row
from secfedner._data.formats.jsonl import annotations_in
from secfedner._data.options import ReadWarnings
from secfedner.errors import InputError


def read_label_studio(rows: Sequence[Row], builder: DocumentBuilder) -> Iterator[Document]:
    tasks = []
    for row in rows:
        if (annotation := _chosen_annotation(row, builder)) is not None:
            marks = _labelled_regions(row, annotation)
            _count_unlabelled(row, annotation, builder)
            tasks.append((row, marks, _possible_keys(row, annotation, marks, builder)))
    # A task without entities takes the key that the others' entities point at.
    certain = Counter(keys[0] for _, marks, keys in tasks if marks and len(keys) == 1)
    for row, marks, keys in tasks:
        if name := builder.options.text_field:
            text = row.find(name)
        else:
            likely = [key for key in (*certain, "text") if key in keys][:1] or keys
            text = row.fields["data"][likely[0]] if len(likely) == 1 else None
        if not isinstance(text, str):
            raise row.wrong("it is unclear where the text is", "Name its key with --text-field.")
        yield from builder.from_text(text, marks, row.subject(builder), row.place)


def _chosen_annotation(row: Row, builder: DocumentBuilder) -> dict[str, Any] | None:
    """The ground truth if one is marked, and otherwise the last."""
    every = row.objects_in(row.fields, "annotations") or row.objects_in(row.fields, "completions")
    live = []
    for annotation in every:
        if annotation.get("was_cancelled") or annotation.get("skipped"):
            count = len(_labelled_regions(row, annotation))
            builder.notices.add("Entities left out with cancelled annotations", row.place, count)
        else:
            live.append(annotation)
    if not live:
        what = "Tasks left out, since they have no annotation or only cancelled ones"
        builder.notices.add(what, row.place)
        return None
    *others, chosen = sorted(live, key=lambda annotation: bool(annotation.get("ground_truth")))
    count = sum(len(_labelled_regions(row, other)) for other in others)
    builder.notices.add("Entities left out with a task's other annotations", row.place, count)
    return chosen


def _regions(row: Row, annotation: dict[str, Any]) -> list[dict[str, Any]]:
    """Relations and the choices about a whole text are not regions."""
    values = (result.get("value") for result in row.objects_in(annotation, "result"))
    return [value for value in values if isinstance(value, dict) and {"start", "labels"} & {*value}]


def _labelled_regions(row: Row, annotation: dict[str, Any]) -> list[Annotation]:
    labelled = (region for region in _regions(row, annotation) if region.get("labels"))
    return [mark for region in labelled for mark in annotations_in(row, region)]


def _count_unlabelled(row: Row, annotation: dict[str, Any], builder: DocumentBuilder) -> None:
    """A note or a choice about an entity is a second region in the same place."""
    places: dict[str, bool] = {}
    for region in _regions(row, annotation):
        place = repr((region.get("start"), region.get("end")))
        places[place] = places.get(place, False) or bool(region.get("labels"))
    what = "Regions left out, since they have no `labels`"
    builder.notices.add(what, row.place, len(places) - sum(places.values()))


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
