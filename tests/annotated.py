"""Write annotated files, and look at what reading them gives."""

import json
import warnings

from secfedner import read
from secfedner.data.document import sentences_of


def read_content(folder, content, name="data.conll", **options):
    path = folder / name
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return read(path, **options)


def jsonl(*rows):
    return "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows)


def with_warnings(call, *arguments, **options):
    """The result, and all warnings as one text."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        result = call(*arguments, **options)
    return result, "\n".join(str(warning.message) for warning in caught)


def found(documents):
    for document in documents:
        assert all(document.text[e.start : e.end] == e.text for e in document.entities)
    return [(entity.text, entity.label) for d in documents for entity in d.entities]


def words_of(documents):
    return [sentence.words for sentence in sentences_of(documents)]
