"""Tags and their labels: from IOB1, IOB2, IOBES or BILOU to spans, and back."""

import re
import unicodedata
from collections.abc import Iterable, Sequence

from secfedner._data.document import Span

TAG_HEADINGS = ("ner", "ner_tag", "ner_tags", "tag", "tags", "label", "labels", "iob", "bio")
_TAG = re.compile(r"O|[BIESLU]-\S+")


def is_tag(text: str) -> bool:
    return _TAG.fullmatch(text) is not None and text.isprintable()


def is_tag_in_file(text: str) -> bool:
    """There a label may hold spaces, but not a second tag."""
    if text == "O" or is_tag(text):
        return True
    first, *rest = text.split(" ")
    return is_tag(first) and text.isprintable() and not any(map(is_tag, rest))


def spans_from_tags(tags: Sequence[str]) -> tuple[Span, ...]:
    """One rule reads every scheme: a tag that cannot continue the open entity starts one."""
    spans: list[Span] = []
    open_label = None
    for index, tag in enumerate(tags):
        prefix, label = tag[0], tag[2:]
        if prefix in "IEL" and label == open_label:
            spans[-1] = spans[-1]._replace(end=index + 1)
        elif prefix != "O":
            spans.append(Span(index, index + 1, label))
        open_label = label if prefix in "BI" else None
    return tuple(spans)


def iob2(length: int, spans: Iterable[Span]) -> list[str]:
    tags = ["O"] * length
    for start, end, label in spans:
        tags[start:end] = [f"B-{label}"] + [f"I-{label}"] * (end - start - 1)
    return tags


def lookalike_warnings(labels: Iterable[str]) -> list[str]:
    """For labels that differ only in case, width or punctuation."""
    groups: dict[str, list[str]] = {}
    for label in sorted(labels):
        bare = re.sub(r"[\W_]", "", unicodedata.normalize("NFKC", label).casefold())
        groups.setdefault(bare or label, []).append(label)
    return [
        f"The labels {' and '.join(group)} are different types. To join them, add a label map."
        for group in groups.values()
        if len(group) > 1
    ]
