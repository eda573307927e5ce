"""Subjects in a random order that is the same in every call, and who must stay with whom."""

import hashlib
import unicodedata
from collections.abc import Sequence

from secfedner.data.document import Document, Tokenised, bare_text
from secfedner.errors import InputError

TRAIN, DEV, TEST = "train", "dev", "test"
# A text that more subjects have is a stock phrase, and no sign that they are one person.
_MOST_WITH_ONE_TEXT = 3

# The notes that must lie in one part.
Group = list[Tokenised]


def text_digest(text: str) -> str:
    """The same for two savings of one note."""
    bare = bare_text(Document(text=unicodedata.normalize("NFC", text)))
    return hashlib.sha256(bare.encode(errors="surrogatepass")).hexdigest()[:24]


def subject_key(subject: str | None, text: str) -> str:
    """A note with no subject stands for itself, together with its copies."""
    return f"subject {subject}" if subject else f"text {text_digest(text)}"


def lot(key: str) -> float:
    """A number from 0 to 1 that follows from the subject alone, and from no other data or model.

    Never change this: it would move patients between the test and the training part.
    """
    digest = hashlib.sha256(f"secfedner test part {key}".encode(errors="surrogatepass")).digest()
    return int.from_bytes(digest[:6]) / 2**48


def key_of(document: Document) -> str:
    return subject_key(document.subject, document.text)


def count_subjects(documents: Sequence[Document]) -> int:
    return len(set(map(key_of, documents)))


def require_clear_subjects(documents: Sequence[Tokenised]) -> None:
    """Refuse data in which one person's notes could end up apart."""
    for document in documents:
        if not (document.is_delimited or document.subject):
            raise InputError(
                f"{document.place}: this file does not mark where a note begins, so one note "
                "could end up in two parts. Add -DOCSTART- lines, or give a format that has "
                "documents."
            )
    unnamed = [document for document in documents if not document.subject]
    is_partly_named = 0 < len(unnamed) < len(documents)
    if is_partly_named or any(document.lacks_named_subject for document in unnamed):
        raise InputError(
            f"{len(unnamed):,} of {len(documents):,} notes name no subject (first in "
            f"{unnamed[0].place}), so one person could end up in two parts. Check --subject, and "
            "give each note its patient's id. If no two notes are about one person, state that "
            "with --subject none."
        )


def holders_of_own_texts(documents: Sequence[Document]) -> dict[str, set[str]]:
    """The subjects who have each text that is no stock phrase, by its digest."""
    holders: dict[str, set[str]] = {}
    for document in documents:
        holders.setdefault(text_digest(document.text), set()).add(key_of(document))
    return {text: keys for text, keys in holders.items() if len(keys) <= _MOST_WITH_ONE_TEXT}


def groups_of(documents: Sequence[Tokenised]) -> list[Group]:
    """In the order of their lots. Subjects who share a letter may be one person with two ids."""
    keys = list(map(key_of, documents))
    joined = {key: {key} for key in keys}
    for sharing in holders_of_own_texts(documents).values():
        if len(sharing) > 1:
            together = set[str]().union(*(joined[key] for key in sharing))
            joined.update(dict.fromkeys(together, together))
    groups: dict[str, Group] = {}
    for document, key in zip(documents, keys, strict=True):
        # By name, and not by lot, which would give a larger group more chances of a low one.
        groups.setdefault(min(joined[key]), []).append(document)
    return [groups[key] for key in sorted(groups, key=lot)]


def notes_of(groups: Sequence[Group]) -> list[Tokenised]:
    return [document for group in groups for document in group]


def without_texts_of(others: Sequence[Document], documents: Sequence[Tokenised]) -> list[Tokenised]:
    taken = {text_digest(other.text) for other in others}
    return [document for document in documents if text_digest(document.text) not in taken]
