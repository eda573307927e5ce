"""Documents as JSONL or as CoNLL columns, such that reading gives them back."""

import json
import re
from collections.abc import Iterator, Sequence
from typing import Any

from secfedner.data.document import Entity, Tokenised, iob2
from secfedner.data.formats.columns import DOCUMENT_MARKER, SUBJECT_ID
from secfedner.data.options import ReadWarnings
from secfedner.data.text import check_line
from secfedner.errors import InputError

_BREAKS_A_ROW = re.compile(f"[\t\r\n\0\ud800-\udfff]|^(\ufeff|{DOCUMENT_MARKER})")


def entity_fields(entity: Entity) -> dict[str, Any]:
    fields = {"start": entity.start, "end": entity.end, "label": entity.label, "text": entity.text}
    if entity.confidence is not None:
        fields["confidence"] = round(entity.confidence, 4)
    return fields


def _jsonl(documents: Sequence[Tokenised], notices: ReadWarnings) -> Iterator[str]:
    for document in documents:
        row = {"text": document.text, "entities": list(map(entity_fields, document.entities))}
        extras: dict[str, Any] = {"subject": document.subject} if document.subject else {}
        if not document.cut_by:
            extras["sentences"] = [sentence.words for sentence in document.sentences]
        if not document.is_delimited:
            extras["is_document"] = False
        # Escapes keep control codes from the terminal, and a document on one line.
        line = json.dumps(row | extras)
        check_line(len(line), document.place)
        yield line + "\n"


def _conll(documents: Sequence[Tokenised], notices: ReadWarnings) -> Iterator[str]:
    """IOB2, with a tab between a word and its tag."""
    # A marker would pass off a mere row as a whole document.
    is_marked = any(document.is_delimited or document.subject for document in documents)
    for document in documents:
        place, subject = document.place, document.subject
        if subject and not SUBJECT_ID.fullmatch(subject):
            raise InputError(f"{place}: columns cannot hold this subject's id. Use --to jsonl.")
        if is_marked and not document.is_delimited:
            raise InputError(
                f"{place}: this is not known to be a whole document, which columns cannot say "
                "beside subjects or marked documents. Use --to jsonl."
            )
        if is_marked:
            yield DOCUMENT_MARKER + (f" subject={subject}" if subject else "\tO") + "\n\n"
        if document.cut_by:
            what = "Documents that became words, without their white space (--to jsonl keeps it)"
            notices.add(what, place)
        for sentence in document.sentences:
            if any(map(_BREAKS_A_ROW.search, sentence.words)):
                raise InputError(f"{place}: columns cannot hold one of the words. Use --to jsonl.")
            yield from map(
                "{}\t{}\n".format, sentence.words, iob2(len(sentence.words), sentence.spans)
            )
            yield "\n"


WRITERS = {"jsonl": _jsonl, "conll": _conll}
