"""A run's data as sentences, partitioned among the sites and into units of privacy."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from typing import NamedTuple

from secfedner.data.document import (
    Sentence,
    Tokenised,
    in_context,
    passages_of,
    sentences_of,
    with_owners,
)
from secfedner.data.partition import by_subject, split, split_subjects, split_units, units_of
from secfedner.data.variation import varied_once
from secfedner.errors import InputError
from secfedner.plan.rules import Facts
from secfedner.plan.sections import DataConfig
from secfedner.plan.settings import Settings
from secfedner.train.dataset import Dataset
from secfedner.train.language import other_language
from secfedner.train.overlaps import Overlaps, find_overlaps
from secfedner.vocab.stand_ins.drawing import Seed, StandIns
from secfedner.vocab.stand_ins.sources import sources_for

_WHOLE = "documents, which stay whole unless you give --encoder-context sentence"
_NO_CONTEXT = (
    "No training file marks documents, so the encoder reads sentences singly here, but whole texts "
    "in `tag`. Mark the documents, or set --encoder-context sentence in the plan."
)


class Holding(NamedTuple):
    """A site's sentences, and the sizes of its units of privacy, which lie one after another.

    With stand-ins, the sentences have blanks where the protected words were.
    """

    sentences: Sequence[Sentence]
    unit_sizes: Sequence[int] = ()

    def as_read(self, config: DataConfig, seed: Seed) -> Sequence[Sentence]:
        """What a clipper or an encoder reads is fixed, so its blanks are filled here, and once."""
        if not (config.stand_ins and config.is_varied_once):
            return self.sentences
        sizes = self.unit_sizes or list(map(len, passages_of(self.sentences)))
        return StandIns(config.stand_ins.locale).filled(self.sentences, sizes, seed)


@dataclass(frozen=True)
class Corpus:
    """What the sites train on and are scored on, with what is known about it."""

    sites: list[list[Sentence]]  # with blanks, if the plan has stand-ins
    dev: list[Sentence]
    test: list[Sentence]
    synthetic: bool
    unit_sizes: list[list[int]]
    facts: Facts
    warnings: list[str]
    shown: dict[str, str]  # each site's own name, by its key
    by_site: Sequence[Dataset]
    scored: list[Tokenised]  # the documents of `test`, or else of `dev`
    trained: list[Tokenised]  # as they were read
    groups: list[list[Tokenised]]  # the same, as the data set groups them
    subjects: list[int]  # or else documents: how many each group of the data set has
    overlaps: Overlaps
    other_language: str | None  # what to say, if the text is plainly not in the plan's

    def require_plans_language(self) -> None:
        if self.other_language:
            raise InputError(self.other_language)

    @property
    def holdings(self) -> list[Holding]:
        return list(map(Holding, self.sites, self.unit_sizes))

    def digests(self, plan: Settings) -> dict[str, str]:
        """To notice changed data on resuming. They stay in the run folder, beside the keys."""
        # Blanks would hide a changed name, and where they fall may change with a library.
        sites = [sentences_of(self.trained)] if plan.has_stand_ins else self.sites
        parts = {"training": sites, "dev": [self.dev], "test": [self.test]}
        owners = [[sentence.owner for sentence in site] for site in sites]
        grouping: object = owners if plan.counts_documents else self.unit_sizes
        if plan.has_stand_ins:
            grouping = [owners, self.subjects]
        units = hashlib.sha256(json.dumps(grouping).encode()).hexdigest()
        digests = {name: digest_of(groups) for name, groups in parts.items()}
        return digests | {"training": f"{digests['training']}-{units}"}


def partition(data: Dataset, config: DataConfig) -> Corpus:
    """The data must be `tokenised` for this configuration."""
    _check_labels(data.labels(), config)
    groups, dev, test = [_owned(group, config) for group in data.groups], data.dev, data.test
    has_context = config.encoder_context == "document"
    if has_context or config.memory:
        dev, test = list(map(in_context, dev)), list(map(in_context, test))
    safe = groups
    if config.stand_ins:
        # Before all else, so that no split, count or variation depends on a name's spelling.
        with_blanks = data.with_blanks(config.stand_ins, config.sampled_unit)
        safe = [_owned(group, config) for group in with_blanks]
        # It fills the cache, so that no worker has to.
        sources_for(config.stand_ins.locale)
    sites, unit_sizes = _split(safe, config)
    held_out = [*dev, *test, *chain(*data.site_devs, *data.site_tests)]
    overlaps = find_overlaps(groups, held_out, config.sampled_unit)
    warnings = data.warnings(config)
    mismatch = other_language(data, config.locale) if config.locale else None
    if mismatch:
        # For a run that may not be refused for it.
        warnings.append(mismatch)
    if has_context and not data.has_documents:
        warnings.append(_NO_CONTEXT)
    facts = Facts(
        units=sum(map(len, unit_sizes)) or None,
        has_documents=data.has_documents,
        counts_sentences=any(map(_counts_sentences, groups)),
        has_subjects=all(document.subject for group in groups for document in group),
        repeated_documents=overlaps.repeated_document is not None,
        shared_subjects=overlaps.shared_subject is not None,
        held_out_subjects=overlaps.held_out_subject is not None,
        held_out_documents=overlaps.held_out_document is not None,
    )
    if config.variation and config.is_varied_once:
        sites = [
            varied_once(site, sizes or list(map(len, passages_of(site))), config.variation)
            for site, sizes in zip(sites, unit_sizes, strict=True)
        ]
    return Corpus(
        sites=sites,
        dev=sentences_of(dev),
        test=sentences_of(test),
        synthetic=data.synthetic,
        unit_sizes=unit_sizes,
        facts=facts,
        warnings=warnings,
        shown=dict(zip(data.names, data.shown, strict=True)),
        by_site=data.by_site(),
        scored=test or dev,
        trained=[*chain(*groups)],
        groups=groups,
        subjects=[len({sentence.owner for sentence in sentences_of(group)}) for group in groups],
        overlaps=overlaps,
        other_language=mismatch,
    )


def _owned(documents: list[Tokenised], config: DataConfig) -> list[Tokenised]:
    owned = with_owners(documents)
    return list(map(in_context, owned)) if config.encoder_context == "document" else owned


def _counts_sentences(documents: list[Tokenised]) -> bool:
    """Rows that mostly have one sentence may well be the sentences of a note."""
    unnamed = [document for document in documents if not document.subject]
    are_rows = 2 * sum(len(document.sentences) <= 1 for document in unnamed) > len(unnamed)
    return are_rows or not all(document.is_delimited for document in unnamed)


def _split(
    groups: list[list[Tokenised]], config: DataConfig
) -> tuple[list[list[Sentence]], list[list[int]]]:
    """Each site's sentences, and the sizes of its units."""
    kind = config.sampled_unit
    if not kind:
        sites = [sentences_of(group) for group in groups]
        if config.split and config.subject:
            subjects = units_of(groups[0], "subject")
            sites = split_subjects(subjects, config.clients, config.split, config.seed)
        elif config.split and any(sentence.follows for sentence in sites[0]):
            # A site may take context only from text that it holds.
            passages = passages_of(sites[0])
            sites = split_subjects(passages, config.clients, config.split, config.seed, _WHOLE)
        elif config.split:
            sites = split(sites[0], config.clients, config.split, config.seed)
        return sites, [[] for _ in sites]
    shares = [units_of(group, kind) for group in groups]
    if config.split and config.subject:
        owned = [(s, u) for s, each in by_subject(groups[0]).items() for u in units_of(each, kind)]
        owners, units = zip(*owned, strict=True)
        shares = split_units(units, config.clients, config.split, config.seed, owners)
    elif config.split:
        shares = split_units(shares[0], config.clients, config.split, config.seed)
    sites = [[sentence for unit in units for sentence in unit] for units in shares]
    return sites, [list(map(len, units)) for units in shares]


def _check_labels(found: tuple[str, ...], config: DataConfig) -> None:
    unlisted = set(found) - set(config.labels)
    if unlisted:
        raise InputError(
            f"The training data has labels that the plan does not list: "
            f"{', '.join(sorted(unlisted))}. Rename them with --label-map, in which O leaves a "
            "label out. Or list them too with --labels: in a deployment, the coordinator does that."
        )
    for name, unannotated in config.unannotated.items():
        unknown = set(unannotated) - set(config.labels)
        if unknown:
            raise InputError(
                f"sites.{name}.unannotated has {min(unknown)[:40]!r}, which is not among the "
                f"labels: {', '.join(config.labels)}. Use a label's name after mapping."
            )


def digest_of(groups: list[list[Sentence]]) -> str:
    hasher = hashlib.sha256()
    for group in groups:
        hasher.update(json.dumps(list(map(_row_of, group))).encode())
    return hasher.hexdigest()


def _row_of(sentence: Sentence) -> list[object]:
    row: list[object] = [sentence.words, sentence.spans, *(sentence.unaided or ())]
    if sentence.follows:
        row.append(True)
    return row
