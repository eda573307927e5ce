"""The figures that a run's report needs beyond its result."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

from secfedner._files import (
    stored_json,
    write_json,
)
from secfedner.data.document import Sentence
from secfedner.models.scoring import Intervals
from secfedner.plan.rules import rough

_ANALYSIS_VERSION = 1


@dataclass(frozen=True)
class LabelCounts:
    """One label's entities. Two are the same entity if their words are."""

    mentions: list[int]  # at each site
    unique: list[int]  # at each site and at no other
    shared_by: list[int]  # at exactly 1, 2, 3... sites

    def rounded(self) -> "LabelCounts":
        return LabelCounts(**{name: list(map(rough, row)) for name, row in vars(self).items()})


@dataclass(frozen=True)
class Analysis:
    """The figures that a report needs beyond the result."""

    overall: Intervals | None
    by_type: dict[str, Intervals]
    split: dict[str, LabelCounts] | None

    def save(self, path: Path) -> None:
        write_json(path, {"version": _ANALYSIS_VERSION, **asdict(self)})

    @classmethod
    def load(cls, path: Path) -> "Analysis":
        with stored_json(
            path, _ANALYSIS_VERSION, "Delete it, and --resume will make it again."
        ) as stored:
            overall, split = stored["overall"], stored["split"]
            return cls(
                overall and Intervals(**overall),
                {label: Intervals(**row) for label, row in dict(stored["by_type"]).items()},
                split and {label: LabelCounts(**row) for label, row in dict(split).items()},
            )


def count_entities(
    sites: Sequence[Sequence[Sentence]], labels: Sequence[str]
) -> dict[str, LabelCounts]:
    found = [
        Counter((label, s.words[start:end]) for s in site for start, end, label in s.spans)
        for site in sites
    ]
    holders = Counter(entity for site in found for entity in site)
    counts = {label: LabelCounts(*([0] * len(sites) for _ in range(3))) for label in labels}
    for index, site in enumerate(found):
        for entity, mentions in site.items():
            counts[entity[0]].mentions[index] += mentions
            counts[entity[0]].unique[index] += holders[entity] == 1
    for (label, _), count in holders.items():
        counts[label].shared_by[count - 1] += 1
    return counts
