"""Review in Label Studio: tasks with our spans as predictions, and the corrected export."""

import hashlib
import json
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import IO, Any, BinaryIO
from xml.sax.saxutils import quoteattr

from secfedner._environment import VERSION
from secfedner.data.builder import DocumentBuilder
from secfedner.data.formats.json_rows import rows_of
from secfedner.data.formats.label_studio import label_studio_tasks
from secfedner.data.offsets import in_code_points
from secfedner.data.options import ReadOptions, ReadWarnings
from secfedner.errors import InputError
from secfedner.redact.profile import UNSURE_LABEL, Profile, is_label
from secfedner.redact.spans import Detection, Record, Scan


class Tasks:
    """They wait in a file with no name, beside the output, until they can be put in order."""

    def __init__(self, spool: IO[bytes], profile: Profile) -> None:
        self._spool, self._profile, self._index = spool, profile, list[tuple[float, int]]()
        self.labels = set[str]()

    def add(
        self, record: Record, scans: Sequence[Scan], spans: Sequence[Sequence[Detection]]
    ) -> None:
        for text, own, found in zip(record.texts, scans, spans, strict=True):
            if not text.strip():
                continue
            found = list(map(self._as_shown, found))
            self.labels.update(span.label for span in found)
            # Label Studio sorts by the score too, lowest first.
            prediction = {"model_version": f"secfedner {VERSION}", "score": 1 / (1 + own.doubt)}
            prediction["result"] = [_region(text, *each) for each in enumerate(found)]
            data = {"text": text, "place": record.place}
            if record.subject:
                data["subject"] = record.subject
            self._index.append((-own.doubt, self._spool.tell()))
            self._spool.write(
                json.dumps({"data": data, "predictions": [prediction]}).encode() + b"\n"
            )

    def _as_shown(self, span: Detection) -> Detection:
        """A doubt's label is unreliable, and its operator might put the word back."""
        is_unsafe = span.source == "doubt" and self._profile.operator(span.label) != "label"
        return span._replace(label=UNSURE_LABEL) if is_unsafe else span

    def write(self, file: BinaryIO) -> None:
        file.write(b"[\n")
        comma = b""
        for _, offset in sorted(self._index):
            self._spool.seek(offset)
            file.write(comma + self._spool.readline())
            comma = b","
        file.write(b"]\n")


def _region(text: str, number: int, span: Detection) -> dict[str, Any]:
    value = {"start": span.start, "end": span.end, "text": text[span.start : span.end]}
    return {
        "id": f"span-{number}",
        "from_name": "label",
        "to_name": "text",
        "type": "labels",
        "score": span.confidence,
        "value": value | {"labels": [span.label]},
    }


def labelling_config(labels: Iterable[str]) -> bytes:
    choices = "".join(f"    <Label value={quoteattr(label)}/>\n" for label in sorted(labels))
    return (
        f'<View>\n  <Labels name="label" toName="text">\n{choices}  </Labels>\n'
        '  <Text name="text" value="$text"/>\n</View>\n'
    ).encode()


class Corrections:
    """The reviewed spans of each text. A text is known by its content, so files may move."""

    def __init__(self, path: Path, notices: ReadWarnings) -> None:
        self._path, builder = path, DocumentBuilder(ReadOptions(), notices)
        self._spans: dict[bytes, list[Detection]] = {}
        self._unused: dict[bytes, str] = {}
        for row, text, marks in label_studio_tasks(rows_of(builder.text_of(path), path), builder):
            self._unused[_digest(text)] = row.place
            spans = self._spans.setdefault(_digest(text), [])
            # Unlike training, redaction takes spans that overlap.
            for mark in in_code_points(text, marks, None, notices):
                label = "_".join(mark.label.split())
                if not is_label(label):
                    raise row.wrong("a label is empty, or has a square bracket", "Rename it.")
                spans += [Detection(a, b, label, "review") for a, b in mark.ranges if a < b]
        if not self._spans:
            raise InputError(
                f"{path} has no reviewed task. Submit some in Label Studio, and export JSON."
            )

    def of(self, text: str) -> Scan | None:
        digest = _digest(text)
        self._unused.pop(digest, None)
        return Scan(self._spans[digest], is_reviewed=True) if digest in self._spans else None

    def require_all_used(self) -> None:
        if self._unused:
            raise InputError(
                f"Reviewed tasks whose text is not in the input: {len(self._unused):,} (first in "
                f"{next(iter(self._unused.values()))}). Their corrections would be lost. Give the "
                "same files and --text-field as for --review, unchanged."
            )


def _digest(text: str) -> bytes:
    return hashlib.sha256(text.encode(errors="surrogatepass")).digest()
