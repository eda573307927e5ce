"""The checks on annotated data, which `data check`, `run`, `compare` and `site join` all make.

They give counts, labels and paths, and none of the text.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

from secfedner.data.document import Tokenised, lookalike_warnings, sentences_of
from secfedner.data.options import ReadWarnings
from secfedner.data.reading import Source, paths_of
from secfedner.data.text import MOST_LABELS

_VERSION = 1
# Shorter sentences, such as headings, recur by nature.
_TELLING_CHARACTERS = 40
# A site that would have this many entities of a type, at the others' rate, lacks them for a reason.
_EXPECTED = 20


class Part(NamedTuple):
    """One site's training data, or one held-out set."""

    name: str
    documents: Sequence[Tokenised]
    key: str = ""  # the site's name in a plan
    unannotated: Sequence[str] = ()

    @property
    def labels(self) -> Counter[str]:
        return Counter(entity.label for each in self.documents for entity in each.entities)


@dataclass(frozen=True, kw_only=True)
class DataCheck:
    """What `check_data` found.

    Attributes:
        totals: The training data's `documents`, `sentences`, `tokens`, `entities` and `subjects`,
            and under `labels` the entities of each type.
        sources: The same counts for each site and each test set, with its `path`.
        warnings: All that deserves a look, the refusals included.
        refusals: Why training would refuse the data. It is empty if training would take it.
    """

    totals: dict[str, Any]
    sources: list[dict[str, Any]]
    warnings: list[str]
    refusals: list[str]

    def as_json(self) -> dict[str, Any]:
        """What `data check --json` prints."""
        return {
            "version": _VERSION,
            **self.totals,
            "warnings": self.warnings,
            "sources": self.sources,
        }


def own_names(sources: Sequence[Source], keys: Sequence[str]) -> list[str]:
    """The shortest part of their paths that tells the sites apart, or else their keys."""
    paths = [Path(own[0]).parts for own in map(paths_of, sources) if own]
    if len(paths) == len(keys):
        deepest = range(1, max(map(len, paths)) + 1)
        levels = ([path[-depth:][0] for path in paths] for depth in deepest)
        tails = ([str(Path(*path[-depth:])) for path in paths] for depth in deepest)
        for names in chain(levels, tails):
            if len(set(names)) == len(names):
                return names
    return list(keys)


def refusals(sites: Sequence[Part]) -> Iterator[str]:
    """Why nothing may be trained on this data."""
    labels = set[str]()
    for site in sites:
        if not site.labels:
            yield (
                f"{site.name} has no entities: every tag is O. It would teach the model that names "
                "are not entities. Leave it out, or see what `secfedner data check` finds in it, "
                "and name --format, --tag-column or --layer."
            )
        if site.documents and all(each.lacks_named_subject for each in site.documents):
            yield (
                f"{site.name} has no document in which --subject finds an id. Check the field's "
                'name. For data that has no ids, give --subject none, or subject = "none" in that '
                "site's table of the plan."
            )
        if len(labels) > MOST_LABELS:
            continue
        for document in site.documents:
            labels.update(entity.label for entity in document.entities)
            if len(labels) > MOST_LABELS:
                yield (
                    f"{document.place}: here the training data passes the limit of {MOST_LABELS} "
                    "labels. Join some with --label-map, or check --tag-column and --layer."
                )
                break


def warnings_for(
    sites: Sequence[Part],
    held_out: Sequence[Part],
    labels: Sequence[str] | None,
    is_generated: bool = False,
) -> list[str]:
    """`labels` are the plan's, if it has any. Generated notes repeat each other by nature."""
    notices, known = ReadWarnings(), {*(labels or ()), *chain(*(site.labels for site in sites))}
    repeats_in([] if is_generated else [*sites, *held_out], notices)
    for part in held_out:
        notices.add("Paths with no entity at all", part.name, not part.labels)
    scored = set(chain(*(part.labels for part in held_out)))
    if unknown := sorted(scored - known):
        notices.say(
            f"The held-out data has labels that no site trains on: {', '.join(unknown)}. They "
            "count as missed. If they are other names for known types, add a label map."
        )
    found = [*_shared_subjects(sites, held_out), *_lacking_types(sites, labels or ())]
    return notices.warnings() + lookalike_warnings(known | scored) + found


def repeats_in(parts: Sequence[Part], notices: ReadWarnings) -> list[dict[str, int]]:
    """Each part's text is looked for in the parts before it."""
    known_documents, known_sentences, counts = set[str](), set[str](), []
    for part in parts:
        name, documents = part.name, part.documents
        # Tools differ in where they put white space.
        texts = ["".join("".join(s.words) for s in d.sentences) for d in documents]
        lines = ["".join(sentence.words) for sentence in sentences_of(documents)]
        lines = [line for line in lines if len(line) >= _TELLING_CHARACTERS]
        repeated = [d for d, text in zip(documents, texts, strict=True) if text in known_documents]
        sentences = sum(line in known_sentences for line in lines)
        for document in repeated:
            notices.add("Documents that are repeated from an earlier path", document.place)
        notices.add("Long sentences that are repeated from an earlier path", name, sentences)
        notices.add("Documents that repeat another in their path", name, len(texts) - len({*texts}))
        known_documents.update(texts)
        known_sentences.update(lines)
        counts.append({"repeated_documents": len(repeated), "repeated_sentences": sentences})
    return counts


def _shared_subjects(sites: Sequence[Part], held_out: Sequence[Part]) -> Iterator[str]:
    def subjects(part: Part) -> set[str]:
        return {document.subject for document in part.documents if document.subject}

    trained = Counter(chain(*map(subjects, sites)))
    if shared := len(trained.keys() & set(chain(*map(subjects, held_out)))):
        yield (
            f"The held-out data has {shared:,} of the training data's subject ids, so its scores "
            "may be too high. Hold out whole subjects."
        )
    if shared := sum(count > 1 for count in trained.values()):
        yield (
            f"{shared:,} of the subject ids are at more than one site. If they are the same "
            "people, each is protected at each site by itself."
        )


def _lacking_types(sites: Sequence[Part], labels: Sequence[str]) -> Iterator[str]:
    """Signs that sites name or annotate types differently, which would quietly cost accuracy."""
    counts = [site.labels for site in sites]
    everyone = sum(counts, Counter[str]())
    for site, own in zip(sites, counts, strict=True):
        if present := sorted(own.keys() & set(site.unannotated)):
            yield (
                f"{site.name} is said not to annotate {', '.join(present)}, but has such entities. "
                "They are trained on. If they are complete, take the type out of `unannotated`."
            )
        rate = own.total() / max(everyone.total() - own.total(), 1)
        expected = {label for label in everyone if everyone[label] * rate >= _EXPECTED}
        if len(sites) == 1 and site.key and own.total() >= _EXPECTED:
            # A deployed site cannot know the others' rates.
            expected = set(labels)
        if lacking := sorted(expected - own.keys() - set(site.unannotated)):
            yield (
                f"{site.name} has no {', '.join(lacking)}, so it teaches that such words are no "
                f"entity. In the plan's [sites.{site.key}], map its own name for the type with "
                "`label_map`, or list the type in `unannotated`."
            )


def check_parts(
    sites: Sequence[Part],
    tests: Sequence[Part],
    labels: Sequence[str] | None,
    notices: ReadWarnings,
    reasons: list[str],
) -> DataCheck:
    """`reasons` are training's refusals."""
    repeats = repeats_in([*sites, *tests], ReadWarnings())
    sources = [
        {"path": part.name, "test": at >= len(sites), **_counts(part.documents), **repeats[at]}
        for at, part in enumerate((*sites, *tests))
    ]
    refused = [f"Training would refuse this. {reason}" for reason in reasons]
    warnings = refused + notices.warnings() + warnings_for(sites, tests, labels)
    totals = _counts([document for site in sites for document in site.documents])
    return DataCheck(totals=totals, warnings=warnings, sources=sources, refusals=reasons)


def _counts(documents: Sequence[Tokenised]) -> dict[str, Any]:
    sentences, labels = sentences_of(documents), Part("", documents).labels
    return {
        "documents": len(documents),
        "sentences": len(sentences),
        "tokens": sum(len(sentence.words) for sentence in sentences),
        "entities": labels.total(),
        "subjects": len({document.subject for document in documents} - {None}),
        "labels": dict(sorted(labels.items())),
    }
