"""From a sentence's tags to its spans, in IOB1, IOB2, IOBES or BILOU."""

import re
from collections.abc import Sequence

from secfedner.data._documents import Span

_TAG = re.compile(r"O|[BIESLU]-\S+")


def is_tag(text: str) -> bool:
    return _TAG.fullmatch(text) is not None and text.isprintable()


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
