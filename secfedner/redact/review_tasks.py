"""The tasks that a person reviews in Label Studio, with our spans as their predictions."""

import json
from collections.abc import Iterable, Sequence
from typing import IO, Any, BinaryIO

from secfedner.redact.profile import UNSURE_LABEL, Profile
from secfedner.redact.spans import Detection, Record, Scan

# Never change this. A project prefills only the predictions that have the name which its first
# import had, so the name cannot follow our version.
_PREDICTIONS_NAME = "secfedner"
# An export has only the ids of a task's predictions, so the task's data says how many spans it had.
SPAN_COUNT = "spans_found"
# How a region's id begins. It is all that an export keeps of our own, and its offsets follow.
SURE_ID = "span"
UNSURE_ID = "unsure"


class Tasks:
    """They wait in a file with no name, beside the output, until they can be put in order."""

    def __init__(self, spool: IO[bytes], profile: Profile) -> None:
        self._spool = spool
        self._profile = profile
        self._index: list[tuple[float, int]] = []
        self.labels = set[str]()

    def add(
        self, record: Record, scans: Sequence[Scan], spans: Sequence[Sequence[Detection]]
    ) -> None:
        for text, own, found, edits in zip(record.texts, scans, spans, record.edits, strict=True):
            if not text.strip():
                continue
            prediction = {
                "model_version": _PREDICTIONS_NAME,
                # Label Studio sorts by the score too, lowest first.
                "score": 1 / (1 + own.doubt),
                "result": [
                    self._region(text, span, new)
                    for span, (_, _, new) in zip(found, edits, strict=True)
                ],
            }
            data = {"text": text, "place": record.place, SPAN_COUNT: len(found)}
            if record.subject:
                data["subject"] = record.subject
            self._index.append((-own.doubt, self._spool.tell()))
            self._spool.write(
                json.dumps({"data": data, "predictions": [prediction]}).encode() + b"\n"
            )

    def _region(self, text: str, span: Detection, new: str) -> dict[str, Any]:
        label, kind = span.label, SURE_ID
        if span.is_unsure:
            is_operator_withheld = f"[{label}]" in new and self._profile.operator(label) != "label"
            if is_operator_withheld:
                # It stands out, and a reviewer who gives it another label has settled the doubt.
                label = UNSURE_LABEL
            else:
                kind = UNSURE_ID
        self.labels.add(label)
        return {
            "id": region_id(kind, span.start, span.end),
            "from_name": "label",
            "to_name": "text",
            "type": "labels",
            "score": span.confidence,
            "value": {
                "start": span.start,
                "end": span.end,
                "text": text[span.start : span.end],
                "labels": [label],
            },
        }

    def write(self, file: BinaryIO) -> None:
        file.write(b"[\n")
        comma = b""
        for _, offset in sorted(self._index):
            self._spool.seek(offset)
            file.write(comma + self._spool.readline())
            comma = b","
        file.write(b"]\n")


def region_id(kind: str, start: int, end: int) -> str:
    return f"{kind}-{start}-{end}"


def labelling_config(labels: Iterable[str]) -> bytes:
    """UNSURE is always offered, since a later import into the same project may need it."""
    offered = sorted({*labels, UNSURE_LABEL})
    from xml.sax.saxutils import quoteattr

    choices = "".join(f"    <Label value={quoteattr(label)}/>\n" for label in offered)
    return (
        f'<View>\n  <Labels name="label" toName="text">\n{choices}  </Labels>\n'
        '  <Text name="text" value="$text"/>\n</View>\n'
    ).encode()
