"""People and texts that are in two places at once, which an ε must take account of."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from secfedner.data.document import Tokenised, bare_text


@dataclass(frozen=True)
class Overlaps:
    """For each kind of overlap, the place of its first document. None if there is no such."""

    shared_subject: str | None
    held_out_subject: str | None
    held_out_document: str | None
    repeated_document: str | None

    @property
    def places(self) -> dict[str, str]:
        """By the id of the finding."""
        every = {
            "shared-subjects": self.shared_subject,
            "held-out-subjects": self.held_out_subject,
            "held-out-documents": self.held_out_document,
        }
        return {name: place for name, place in every.items() if place}


def find_overlaps(
    sites: Sequence[Sequence[Tokenised]], held_out: Sequence[Tokenised], unit: str | None
) -> Overlaps:
    site_of_subject: dict[str, int] = {}
    unit_of_text: dict[str, object] = {}
    shared, repeated = [], []
    for site, documents in enumerate(sites):
        for number, document in enumerate(documents):
            if document.subject and site_of_subject.setdefault(document.subject, site) != site:
                shared.append(document)
            # Copies among one subject's notes are within that subject's ε.
            own_unit = site, document.subject if unit == "subject" else number
            text = bare_text(document)
            if text and unit_of_text.setdefault(text, own_unit) != own_unit:
                repeated.append(document)
    return Overlaps(
        shared_subject=_first_place(shared),
        held_out_subject=_first_place(d for d in held_out if d.subject in site_of_subject),
        held_out_document=_first_place(d for d in held_out if bare_text(d) in unit_of_text),
        repeated_document=_first_place(repeated),
    )


def _first_place(documents: Iterable[Tokenised]) -> str | None:
    return next((document.place or "the documents given" for document in documents), None)
