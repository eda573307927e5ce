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
                "Begin each document with a -DOCSTART- line, or use --dp-unit sentence."
            )
        return [document._sentences for document in documents]
    if nameless := sum(not document.subject for document in documents):
        raise InputError(
            f"--dp-unit subject needs every document's subject, and {nameless} of "
            f"{len(documents)} have none. Begin each document with a line such as "
            "'-DOCSTART- subject=1234', or use another unit."
        )
    subjects: dict[str | None, list[Sentence]] = {}
    for document in documents:
        subjects.setdefault(document.subject, []).extend(document._sentences)
    return [tuple(sentences) for sentences in subjects.values()]
