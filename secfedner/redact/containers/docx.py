"""A Word file: its body, tables, headers, footers, notes, comments and list labels.

What a reader sees is kept and searched. Only markup that is known to hold no typed text comes out
with it, and all that goes is counted.
"""

from collections import Counter
from collections.abc import Iterator
from typing import BinaryIO

from secfedner.data.text import Note
from secfedner.redact.containers.walk import Options, Remarks
from secfedner.redact.containers.word.authors import people_among
from secfedner.redact.containers.word.cleaning import clean, rename_styles
from secfedner.redact.containers.word.content import bring_into_text
from secfedner.redact.containers.word.package import read_package, write_package
from secfedner.redact.containers.word.texts import WordTexts
from secfedner.redact.profile import AUTHOR_LABEL
from secfedner.redact.spans import Record

_OTHER_PARTS = "Parts of Word files that were removed, such as properties, settings and media"


def walk_docx(
    note: Note, options: Options, remarks: Remarks, out: BinaryIO | None
) -> Iterator[Record]:
    package = read_package(note)
    removed = Counter({_OTHER_PARTS: package.other_parts})
    roots = [part.root for part in package.parts]
    rename_styles(roots, removed)
    for root in roots:
        bring_into_text(root, removed)
        clean(root, removed)
    document = WordTexts(package.parts)
    known = [(name, AUTHOR_LABEL) for name in people_among(package.authors)]
    record = Record(document.texts, note.name, known=known)
    yield record
    if out:
        document.edit(record.edits, removed)
        write_package(package.parts, out)
    for what, count in removed.items():
        remarks.notices.add(what, note.name, count)
