"""Group sentences into the units that differential privacy protects."""

from collections.abc import Sequence

from secfedner.data._documents import Document, Sentence, sentences_of
from secfedner.errors import InputError

Unit = tuple[Sentence, ...]


def units_of(documents: Sequence[Document], kind: str) -> list[Unit]:
    """`kind` is sentence, document or subject. Data with no such boundaries is refused."""
    if kind == "sentence":
        return [(sentence,) for sentence in sentences_of(documents)]
    if kind == "document":
        if not all(document._is_delimited for document in documents):
            raise InputError(
                "--dp-unit document needs document boundaries, and a training file has none. "
                "Begin each document with a -DOCSTART- line, give it a row of JSONL, "
                "or use --dp-unit sentence."
            )
        return [document._sentences for document in documents]
    return [tuple(sentences_of(each)) for each in by_subject(documents).values()]


def by_subject(documents: Sequence[Document]) -> dict[str, list[Document]]:
    if nameless := [document for document in documents if not document.subject]:
        raise InputError(
            f"This run needs every document's subject, and {len(nameless)} of {len(documents)} "
            f"have none (first in {nameless[0]._place}). Name the field that holds it with "
            "--subject, or begin each document with a line such as '-DOCSTART- subject=1234'."
        )
    subjects: dict[str, list[Document]] = {}
    for document in documents:
        subjects.setdefault(document.subject or "", []).append(document)
    return subjects
