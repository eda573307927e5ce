"""Signs that sites name or annotate the types differently, which would quietly cost accuracy."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence

from secfedner._data.document import Sentence, labels_of
from secfedner._data.tags import lookalike_warnings
from secfedner.plan import Plan

# A site that would have this many entities of a type, at the others' rate, lacks them for a reason.
_EXPECTED = 20


def label_warnings(
    sites: Mapping[str, Sequence[Sentence]], held_out: Iterable[Sentence], plan: Plan
) -> Iterator[str]:
    yield from lookalike_warnings(plan.labels or ())
    if unknown := sorted(set(labels_of(held_out)) - set(plan.labels or ())):
        yield (
            f"The held-out data has labels that no site trains on: {', '.join(unknown)}. They "
            "count as missed. If they are other names for known types, add a label map."
        )
    counts = {
        name: Counter(span.label for sentence in sentences for span in sentence.spans)
        for name, sentences in ({} if plan.split else sites).items()
    }
    everyone = sum(counts.values(), Counter[str]())
    for name, own in counts.items():
        declared = set(plan._site(name).unannotated or ())
        if present := sorted(declared & own.keys()):
            yield (
                f"{name} is said not to annotate {', '.join(present)}, but has such entities. "
                "They are trained on. If they are complete, take the type out of `unannotated`."
            )
        rate = own.total() / max(everyone.total() - own.total(), 1)
        absent = everyone.keys() - own.keys() - declared
        if lacking := sorted(label for label in absent if everyone[label] * rate >= _EXPECTED):
            yield (
                f"{name} has no {', '.join(lacking)}, so it teaches that such words are no entity. "
                f"In the plan's [sites.{name}], map its own name for the type with `label_map`, or "
                "list the type in `unannotated`."
            )
