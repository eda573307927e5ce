"""Review's tasks, with labels that are fit to train on and a mark of their part."""

import io
import json
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

from secfedner.data.formats.label_studio import SAMPLE_PART
from secfedner.data.generated.kinds import usual_labels
from secfedner.redact.profile import UNREADABLE_LABEL, UNSURE_LABEL, Profile
from secfedner.redact.review_tasks import Tasks, labelling_config
from secfedner.redact.spans import Record, Scan

# The kind of entity that each net finds, by the net's own label.
_KIND_OF_NET = {
    "AGE": "age",
    "CARD": "id",
    "DATE": "date",
    "EMAIL": "email",
    "IBAN": "id",
    "ID": "id",
    "IP": "url",
    "NAME": "person",  # as an e-mail's headers give it
    "NUMBER": "id",
    "PHONE": "phone",
    "POSTCODE": "postcode",
    "URL": "url",
}
# Redaction removes these to be safe. They are no type of entity.
_NO_ENTITIES = (UNSURE_LABEL, UNREADABLE_LABEL, "ENCODED")


def for_annotation(profile: Profile) -> Profile:
    """What is sought stays. Operators go, since they would hide what is kept, or relabel it."""
    return profile.model_copy(update={"operators": {}, "default": "label"})


class TaskList:
    """In the order in which they are added, so that a patient's notes lie side by side."""

    def __init__(self, labels: Sequence[str], profile: Profile) -> None:
        """`labels` are the model's. A net's find gets the model's label for its kind, if any."""
        self._profile = profile
        by_kind = usual_labels(labels)
        self._renamed = {
            net: by_kind[kind]
            for net, kind in _KIND_OF_NET.items()
            if kind in by_kind and net not in labels
        }
        self._tasks: list[dict[str, Any]] = []
        self.labels = set(labels)

    def add(self, record: Record, text: str, scan: Scan, part: str) -> None:
        spans = [
            span._replace(label=self._renamed.get(span.label, span.label))
            for span in scan.spans
            if span.label not in _NO_ENTITIES
        ]
        # Nothing takes the spans' place, so none of them becomes UNSURE.
        one = replace(record, texts=[text], edits=[[(s.start, s.end, "") for s in spans]])
        writer, written = Tasks(io.BytesIO(), self._profile), io.BytesIO()
        writer.add(one, [scan], [spans])
        writer.write(written)
        (task,) = json.loads(written.getvalue())
        task["data"][SAMPLE_PART] = part
        self._tasks.append(task)
        self.labels |= writer.labels

    def content(self) -> bytes:
        return ("[\n" + ",\n".join(map(json.dumps, self._tasks)) + "\n]\n").encode()


def labelling_setup(labels: Iterable[str]) -> bytes:
    """Without review's UNSURE, which a model would learn as a type."""
    lines = labelling_config(labels).splitlines(keepends=True)
    return b"".join(line for line in lines if f'"{UNSURE_LABEL}"'.encode() not in line)
