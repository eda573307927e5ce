"""What `data check` reports. It holds counts, labels and paths, and none of the text."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from secfedner._data.document import Document, sentences_of
from secfedner._data.options import ReadOptions, ReadWarnings
from secfedner._data.reading import read_source
from secfedner._data.tags import lookalike_warnings

_VERSION = 1
# Shorter sentences, such as headings, recur by nature.
_TELLING_CHARACTERS = 40


def check_data(
    paths: Sequence[Path], tests: Sequence[Path], options: ReadOptions
) -> dict[str, Any]:
    """The totals leave out `tests`. Each path's text is looked for in the paths before it."""
    notices, sources, counted = ReadWarnings(), [], list[Document]()
    known_documents, known_sentences = set[str](), set[str]()
    for number, path in enumerate((*paths, *tests)):
        documents = read_source([path], options, notices)
        # Tools differ in where they put white space.
        texts = ["".join("".join(s.words) for s in d._sentences) for d in documents]
        lines = ["".join(sentence.words) for sentence in sentences_of(documents)]
        lines = [line for line in lines if len(line) >= _TELLING_CHARACTERS]
        repeated = [d for d, text in zip(documents, texts, strict=True) if text in known_documents]
        sentences = sum(line in known_sentences for line in lines)
        for document in repeated:
            notices.add("Documents that are repeated from an earlier path", document._place)
        notices.add("Long sentences that are repeated from an earlier path", path, sentences)
        notices.add("Documents that repeat another in their path", path, len(texts) - len({*texts}))
        known_documents.update(texts)
        known_sentences.update(lines)
        is_test = number >= len(paths)
        counted += [] if is_test else documents
        repeats = {"repeated_documents": len(repeated), "repeated_sentences": sentences}
        sources.append({"path": str(path), "test": is_test, **_counts(documents), **repeats})
    totals = _counts(counted)
    empty = [source["path"] for source in sources if not source["entities"]]
    notices.add("Paths with no entity at all", empty and empty[0], len(empty))
    labels = {label for source in sources for label in source["labels"]}
    warnings = notices.warnings() + lookalike_warnings(labels)
    return {"version": _VERSION, **totals, "warnings": warnings, "sources": sources}


def _counts(documents: Sequence[Document]) -> dict[str, Any]:
    sentences = sentences_of(documents)
    labels = Counter(entity.label for document in documents for entity in document.entities)
    return {
        "documents": len(documents),
        "sentences": len(sentences),
        "tokens": sum(len(sentence.words) for sentence in sentences),
        "entities": labels.total(),
        "subjects": len({document.subject for document in documents} - {None}),
        "labels": dict(sorted(labels.items())),
    }
