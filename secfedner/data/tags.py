"""The tags that files give their words, in any scheme, and the spans that they spell."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence

from secfedner.data.document import Span, is_tag
from secfedner.errors import InputError

BARE = "Files with bare tags such as PER, in which neighbouring words of one type become one entity"
TAG_HEADINGS = ("ner", "ner_tag", "ner_tags", "tag", "tags", "label", "labels", "iob", "bio")
# What stands between the tags of a word that is in several entities, and WebAnno's numbers.
STACKED = re.compile(r"\||[+;,#/](?=[BIESLU]-)|\[[0-9]+\]")
# A label as the IO scheme writes it. One that looks like a misspelt tag, such as B_PER, is none.
_BARE = re.compile(r"(?![BIESLU][-_:.]|.*[-_][BIESLU]$)[^\W\d_][\w/.|-]{1,199}", re.IGNORECASE)
_MOST_BARE_LABELS = 200
_USUAL_LABELS = ("PER", "PERSON", "NAME", "LOC", "LOCATION", "ORG", "ORGANIZATION", "MISC", "DATE")
MISSING_VALUES = ("nan", "none", "null", "na", "n/a")
RARE_BARE = "A bare tag that occurs once must be named, as in --label-map CITY=CITY."


def is_tag_in_file(text: str) -> bool:
    """There a label may hold spaces, but not a second tag."""
    if text == "O" or is_tag(text.removeprefix("O|")):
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


def spans_from_stacked_tags(tags: Sequence[str]) -> list[Span]:
    """From tags such as `B-LOC|B-ORG`, in any order within a stack. The spans may overlap."""
    spans: list[Span] = []
    open_spans: list[int] = []
    for index, stack in enumerate(tags):
        earlier, open_spans = open_spans, []
        for tag in (tag for tag in STACKED.split(stack) if tag not in ("O", "_", "")):
            prefix, label = (tag[0], tag[2:]) if is_tag_in_file(tag) else (stack[0], tag)
            alike = [at for at in earlier if spans[at].label == label and prefix in "IEL"]
            if alike:
                # The inner of two spans ends first.
                at = alike[0 if prefix == "I" else -1]
                earlier.remove(at)
                spans[at] = spans[at]._replace(end=index + 1)
            else:
                at = len(spans)
                spans.append(Span(index, index + 1, label))
            if prefix in "BI":
                open_spans.append(at)
        open_spans.sort()
    return spans


def bare_tags(cells: Iterable[str], named: Iterable[str]) -> dict[str, str]:
    """If these are in the IO scheme, as O and PER are, the tag that each label stands for.

    A stray word must not become a label, which other sites would see. So a label must recur, or
    be a usual one, or be `named` by the user.
    """
    counts = Counter(cell for cell in cells if cell and cell.lower() not in TAG_HEADINGS)
    labels, known = counts.keys() - {"O"}, {*named, *_USUAL_LABELS}
    # Parts of speech and words have no O, or next to none.
    is_io = 10 * counts["O"] >= counts.total() and len(labels) <= _MOST_BARE_LABELS
    if not (is_io and all(map(_BARE.fullmatch, labels))):
        return {}
    recur = (n for n in labels if counts[n] > 1 and n.lower() not in MISSING_VALUES)
    return {label: f"I-{label}" for label in (*recur, *labels & known)}


def several_tag_columns(place: object, columns: Iterable[int]) -> InputError:
    numbers = " and ".join(str(column + 1) for column in sorted(set(columns)))
    return InputError(f"{place}: columns {numbers} hold tags. Choose with --tag-column.")
