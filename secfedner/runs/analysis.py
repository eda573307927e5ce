"""The figures that a run's report needs beyond its result."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

from pydantic import TypeAdapter

from secfedner._files import stored_json, write_json
from secfedner.data.document import Sentence
from secfedner.models.scoring import Intervals
from secfedner.plan.rules import rough

_VERSION = 1


@dataclass(frozen=True)
class LabelCounts:
    """One label's entities. Two are the same entity if their words are."""

    mentions: list[int]  # at each site
    unique: list[int]  # at each site and at no other
    shared_by: list[int]  # at exactly 1, 2, 3... sites

    def rounded(self) -> "LabelCounts":
        return LabelCounts(
            mentions=list(map(rough, self.mentions)),
            unique=list(map(rough, self.unique)),
            shared_by=list(map(rough, self.shared_by)),
        )


@dataclass(frozen=True)
class Analysis:
    """The figures that a report needs beyond the result."""

    overall: Intervals | None
    by_type: dict[str, Intervals]
    split: dict[str, LabelCounts] | None

    def save(self, path: Path) -> None:
        write_json(path, {"version": _VERSION, **asdict(self)})

    @classmethod
    def load(cls, path: Path) -> "Analysis":
        with stored_json(path, _VERSION, "Delete it, and --resume will make it again.") as stored:
            return TypeAdapter(cls).validate_python(stored)


def count_entities(
    sites: Sequence[Sequence[Sentence]], labels: Sequence[str]
) -> dict[str, LabelCounts]:
    found = [
        Counter((label, s.words[start:end]) for s in site for start, end, label in s.spans)
        for site in sites
    ]
    holders = Counter(entity for site in found for entity in site)
    zeros = [0] * len(sites)
    counts = {label: LabelCounts(zeros.copy(), zeros.copy(), zeros.copy()) for label in labels}
    for index, site in enumerate(found):
        for (label, words), mentions in site.items():
            counts[label].mentions[index] += mentions
            if holders[label, words] == 1:
                counts[label].unique[index] += 1
    for (label, _), count in holders.items():
        counts[label].shared_by[count - 1] += 1
    return counts
