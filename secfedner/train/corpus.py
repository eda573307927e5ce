"""A run's data: read, summarised for the plan, and then partitioned among the sites."""

import hashlib
import json
import os
from collections.abc import Callable, Iterable, Mapping, Sequence, Sized
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any, Self

from secfedner.data.checks import Part, own_names, refusals, warnings_for
from secfedner.data.demo import generate_demo
from secfedner.data.document import (
    Sentence,
    Tokenised,
    in_context,
    labels_of,
    passages_of,
    sentences_of,
    with_owners,
)
from secfedner.data.options import ReadOptions, ReadWarnings, read_options
from secfedner.data.partition import by_subject, split, split_subjects, split_units, units_of
from secfedner.data.reading import Source, paths_of, read_source, retokenise
from secfedner.data.tokenise import Tokeniser
from secfedner.data.variation import varied_once
from secfedner.errors import InputError
from secfedner.plan.resolve import DataSummary, site_names
from secfedner.plan.rules import Facts
from secfedner.plan.sections import DataConfig
from secfedner.plan.settings import Settings
from secfedner.train.overlaps import Overlaps, find_overlaps

DEMO_SITES = 4
_FOR_EACH_SITE = ("sites", "site_tests", "site_devs", "site_unlabelled")
_WHOLE = "documents, which stay whole unless you give --encoder-context sentence"
_NO_CONTEXT = (
    "No training file marks documents, so the encoder reads sentences singly here, but whole texts "
    "in `tag`. Mark the documents, or set --encoder-context sentence in the plan."
)

# A site's sentences, and the sizes of its units of privacy.
Holding = tuple[Sequence[Sentence], Sequence[int]]
# Gives the unlabelled text that is not among these documents, with a teacher's entities.
Label = Callable[[Source, ReadOptions, ReadWarnings, list[Tokenised], bool], list[Tokenised]]


@dataclass(frozen=True)
class DataPaths:
    """Where the data is. With no text to train on, it is the demo corpus."""

    train: Source | None = None
    sites: Sequence[Source] | None = None
    dev: Source | None = None
    test: Source | None = None
    synthetic: bool = False  # the data is given, but comes from the demo corpus
    # Each site's own held-out data, in the order of `sites`.
    site_tests: Sequence[Source] | None = None
    site_devs: Sequence[Source] | None = None
    pools_tests: bool = True  # whether, with no `test`, the sites' own make one together
    checks_ids: bool = True  # a run that has begun goes on with the subjects that it has
    # For a teacher to label, beside `train` or beside `sites`, or in their place.
    unlabelled: Source | None = None
    site_unlabelled: Sequence[Source] | None = None

    def __post_init__(self) -> None:
        if self.train is not None and self.sites is not None:
            raise InputError("Give --train to split one corpus, or --site for each site, not both.")
        if self.is_pooled and (self.sites is not None or self.site_unlabelled is not None):
            raise InputError(
                "--unlabelled goes with --train, and --site-unlabelled with --site. Give one kind."
            )
        for name in _FOR_EACH_SITE:
            each = getattr(self, name)
            if isinstance(each, str | os.PathLike) or not (
                each is None or (isinstance(each, Sized) and len(each))
            ):
                raise InputError(f"Give `{name}` as a list, with one site's data in each item.")

    @property
    def is_demo(self) -> bool:
        return not self.is_pooled and self.sites is None and self.site_unlabelled is None

    @property
    def is_pooled(self) -> bool:
        return self.train is not None or self.unlabelled is not None

    @property
    def has_unlabelled(self) -> bool:
        return self.unlabelled is not None or self.site_unlabelled is not None

    def paths(self) -> dict[str, Any]:
        """The sources that `--resume` can find again by itself."""
        found: dict[str, Any] = {
            name: paths_of(source)
            for name in ("train", "dev", "test", "unlabelled")
            if (source := getattr(self, name)) is not None
        }
        for name in (name for name in _FOR_EACH_SITE if getattr(self, name) is not None):
            each = list(map(paths_of, getattr(self, name)))
            found[name] = each if all(each) else None
        return found

    def or_else(self, paths: dict[str, Any]) -> "DataPaths":
        """These sources, with the gaps filled from the paths that the run started with."""
        given = {name: source for name, source in vars(self).items() if source is not None}
        unneeded = () if self.is_demo else ("train", "sites")
        merged = {name: path for name, path in paths.items() if name not in unneeded} | given
        if missing := [name for name, source in merged.items() if source is None]:
            raise InputError(f"This run was given `{missing[0]}` as documents. Give them again.")
        return replace(DataPaths(**merged), checks_ids=False, pools_tests="site_tests" in paths)


@dataclass(frozen=True)
class Dataset:
    """Documents as they were given: a group for each site, or one group that `is_pooled`."""

    names: list[str]  # the sites' keys in the plan
    shown: list[str]  # and their own names
    groups: list[list[Tokenised]]
    dev: list[Tokenised]
    test: list[Tokenised]
    is_pooled: bool
    synthetic: bool
    notices: ReadWarnings
    tokeniser: Tokeniser | None = None
    site_tests: Sequence[list[Tokenised]] = ()
    site_devs: Sequence[list[Tokenised]] = ()

    def tokenised(self, tokeniser: Tokeniser | None, is_viewed: bool) -> Self:
        """With none, it is `fine` if any training text is raw. Otherwise the files' words stay."""
        if not tokeniser and any(d.cut_by == "fine" for group in self.groups for d in group):
            tokeniser = "fine"

        def cut(groups: Iterable[list[Tokenised]], notices: ReadWarnings) -> list[list[Tokenised]]:
            return [retokenise(each, tokeniser or "conll", is_viewed, notices) for each in groups]

        *groups, dev, test = cut((*self.groups, self.dev, self.test), self.notices)
        tests, devs = (cut(each, ReadWarnings()) for each in (self.site_tests, self.site_devs))
        own: dict[str, Any] = {"site_tests": tests, "site_devs": devs, "tokeniser": tokeniser}
        return replace(self, groups=groups, dev=dev, test=test, **own)

    def by_site(self) -> list["Dataset"]:
        """Each site by itself, if they have held-out data of their own."""
        devs = self.site_devs or [[] for _ in self.site_tests]
        alone = replace(self, site_tests=(), site_devs=())
        return [
            replace(alone, names=[name], shown=[shown], groups=[group], dev=dev, test=test)
            for name, shown, group, dev, test in zip(
                self.names, self.shown, self.groups, devs, self.site_tests, strict=False
            )
        ]

    def parts(self, unannotated: Mapping[str, Sequence[str]]) -> list[Part]:
        if self.is_pooled:
            return [Part("The training data", self.groups[0])]
        every = zip(self.shown, self.groups, self.names, strict=True)
        return [Part(shown, group, key, unannotated.get(key, ())) for shown, group, key in every]

    def warnings(self, config: DataConfig) -> list[str]:
        is_pooled = self.test == list(chain(*self.site_tests))
        held_out = [
            Part("the dev set", self.dev),
            Part("the test set", [] if is_pooled else self.test),
        ]
        for flag, groups in (("--site-dev", self.site_devs), ("--site-test", self.site_tests)):
            held_out += (
                Part(f"the {flag} of {n}", g) for n, g in zip(self.shown, groups, strict=False)
            )
        given = [part for part in held_out if part.documents]
        found = warnings_for(self.parts(config.unannotated), given, config.labels, self.synthetic)
        return self.notices.warnings() + found

    def require_one_kind_of_text(self) -> None:
        """Under differential privacy, one unit must not choose how the others are cut."""
        if len({d.cut_by is None for group in self.groups for d in group}) > 1:
            raise InputError(
                "Some training documents are raw text, and some are split into words. One subject "
                "could then decide how all are read. Name the --tokeniser: fine or conll."
            )

    @property
    def has_documents(self) -> bool:
        return any(d.is_delimited and len(d.sentences) > 1 for group in self.groups for d in group)

    def summary(self, sampled_unit: str | None) -> DataSummary:
        units = sum(len(units_of(g, sampled_unit)) for g in self.groups) if sampled_unit else None
        return DataSummary(
            len(self.names),
            self.is_pooled,
            self.tokeniser,
            self.labels(),
            units,
            self.has_documents,
            len(sentences := sentences_of(chain(*self.groups))),
            sum(len(sentence.words) for sentence in sentences),
        )

    def labels(self) -> tuple[str, ...]:
        """Data that must not be trained on is refused here."""
        for reason in refusals(self.parts({})):
            raise InputError(reason)
        return labels_of(sentences_of(chain(*self.groups)))


@dataclass(frozen=True)
class Corpus:
    sites: list[list[Sentence]]
    dev: list[Sentence]
    test: list[Sentence]
    synthetic: bool
    # The sentences in each of a site's units of privacy, which lie one after another.
    unit_sizes: list[list[int]]
    facts: Facts
    warnings: list[str]
    shown: dict[str, str]  # each site's own name, by its key
    by_site: Sequence[Dataset]
    scored: list[Tokenised]  # the documents of `test`, or else of `dev`
    trained: list[Tokenised]
    overlaps: Overlaps

    @property
    def holdings(self) -> list[Holding]:
        return list(zip(self.sites, self.unit_sizes, strict=True))

    def digests(self, plan: Settings) -> dict[str, str]:
        """To notice changed data on resuming. They stay in the run folder, beside the keys."""
        parts = {"training": self.sites, "dev": [self.dev], "test": [self.test]}
        owners = [[sentence.owner for sentence in site] for site in self.sites]
        grouping = owners if plan.counts_documents else self.unit_sizes
        units = hashlib.sha256(json.dumps(grouping).encode()).hexdigest()
        digests = {name: digest_of(groups) for name, groups in parts.items()}
        return digests | {"training": f"{digests['training']}-{units}"}


def _no_teacher(*_: object) -> list[Tokenised]:
    raise InputError(
        "Unlabelled text needs a teacher to label it. Name one, or leave the text out."
    )


def read_dataset(paths: DataPaths, plan: Settings, label: Label | None = None) -> Dataset:
    """Every site's data, for a simulation."""
    by_site = paths.sites or paths.site_unlabelled
    if plan.sites and not by_site:
        raise InputError("The plan's `sites` are for data that is given with --site. Use that.")
    _check_site_sets(paths)
    notices = ReadWarnings()

    def read(source: Source | None, site: str | None = None) -> list[Tokenised]:
        options = read_options(plan, plan.site(site)) if site else plan
        return (
            []
            if source is None
            else read_source(source, options, notices, checks_ids=paths.checks_ids)
        )

    dev, test = read(paths.dev), read(paths.test)
    if paths.is_pooled:
        names, groups = site_names(plan, plan.clients), [read(paths.train)]
        if plan.preset:
            groups, dev = [groups[0] + dev], []
        if paths.unlabelled is not None:
            groups[0] += (label or _no_teacher)(
                paths.unlabelled, plan, notices, groups[0] + dev + test, paths.checks_ids
            )
    elif by_site:
        names = _names_for_sites(plan, len(by_site), bool(dev))
        groups = list(map(read, paths.sites, names)) if paths.sites else [[] for _ in names]
        for group, source, name in zip(groups, paths.site_unlabelled or (), names, strict=False):
            options = read_options(plan, plan.site(name))
            group += (label or _no_teacher)(
                source, options, notices, group + dev + test, paths.checks_ids
            )
    elif dev or test:
        raise InputError("There is held-out data but none to train on. Add --train or --site.")
    else:
        names = site_names(plan, plan.given.get("clients", DEMO_SITES))
        demo = generate_demo(len(names))
        *groups, dev, test = map(read, (*demo.sites, demo.dev, demo.test))
    tests, devs = (
        list(map(read, each or (), names)) for each in (paths.site_tests, paths.site_devs)
    )
    test = test or list(chain(*tests if paths.pools_tests else ()))
    shown = own_names(by_site, names) if by_site else names
    kind = paths.is_pooled, paths.is_demo or paths.synthetic
    return Dataset(names, shown, groups, dev, test, *kind, notices, None, tests, devs)


def _check_site_sets(paths: DataPaths) -> None:
    sets = {"--site-test": paths.site_tests, "--site-dev": paths.site_devs}
    sets |= {"--site-unlabelled": paths.site_unlabelled} if paths.sites else {}
    for flag, each in sets.items():
        if each and len(each) != len(paths.sites or ()):
            raise InputError(
                f"{flag} needs one path for each --site, in the same order. There are "
                f"{len(each)} of the one, and {len(paths.sites or ())} of the other."
            )
    if paths.site_tests and paths.has_unlabelled:
        raise InputError("--site-test is not for a student. Score it with `secfedner evaluate`.")
    if paths.site_devs and not paths.site_tests:
        raise InputError("--site-dev serves only --site-test. Add that, or use --dev.")


def read_own_dataset(
    paths: DataPaths, name: str, options: ReadOptions, label: Label | None = None
) -> Dataset:
    """One deployed site's data."""
    notices, given = ReadWarnings(), (paths.train, paths.dev, paths.test)
    train, dev, test = (
        [] if each is None else read_source(each, options, notices, checks_ids=paths.checks_ids)
        for each in given
    )
    if paths.unlabelled is not None:
        train += (label or _no_teacher)(
            paths.unlabelled, options, notices, train + dev + test, paths.checks_ids
        )
    return Dataset([name], [name], [train], dev, test, False, False, notices)


def _names_for_sites(plan: Settings, count: int, has_dev: bool) -> list[str]:
    if plan.preset and has_dev:
        raise InputError(
            "--preset paper trains on the dev set too, and with --site no site owns it. "
            "Give it as --test, or leave it out."
        )
    if plan.given.get("clients", count) != count or plan.split:
        raise InputError("With --site, each path is one site. Leave out --clients and --split.")
    names = site_names(plan, count)
    if unknown := sorted((plan.sites or {}).keys() - set(names)):
        raise InputError(
            f"The plan's `sites` has {unknown[0][:40]!r}. The sites are {names[0]} to {names[-1]}, "
            "in the order of --site."
        )
    return names


def partition(data: Dataset, config: DataConfig) -> Corpus:
    """The data must be `tokenised` for this configuration."""
    _check_labels(data.labels(), config)
    groups, dev, test = list(map(with_owners, data.groups)), data.dev, data.test
    if has_context := config.encoder_context == "document":
        *groups, dev, test = (list(map(in_context, group)) for group in (*groups, dev, test))
    elif config.memory:
        dev, test = (list(map(in_context, group)) for group in (dev, test))
    sites, unit_sizes = _split(groups, config)
    held_out = [*dev, *test, *chain(*data.site_devs, *data.site_tests)]
    overlaps = find_overlaps(groups, held_out, config.sampled_unit)
    warnings = data.warnings(config) + [_NO_CONTEXT] * (has_context and not data.has_documents)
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
        overlaps=overlaps,
    )


def _counts_sentences(documents: list[Tokenised]) -> bool:
    """Rows that mostly have one sentence may well be the sentences of a note."""
    unnamed = [document for document in documents if not document.subject]
    are_rows = 2 * sum(len(document.sentences) <= 1 for document in unnamed) > len(unnamed)
    return are_rows or not all(document.is_delimited for document in unnamed)


def _split(
    groups: list[list[Tokenised]], config: DataConfig
) -> tuple[list[list[Sentence]], list[list[int]]]:
    """Each site's sentences, and the sizes of its units."""
    if not (kind := config.sampled_unit):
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
    if unlisted := set(found) - set(config.labels):
        raise InputError(
            f"The training data has labels that the plan does not list: "
            f"{', '.join(sorted(unlisted))}. Rename them with --label-map, in which O leaves a "
            "label out. Or list them too with --labels: in a deployment, the coordinator does that."
        )
    for name, unannotated in config.unannotated.items():
        if unknown := set(unannotated) - set(config.labels):
            raise InputError(
                f"sites.{name}.unannotated has {min(unknown)[:40]!r}, which is not among the "
                f"labels: {', '.join(config.labels)}. Use a label's name after mapping."
            )


def digest_of(groups: list[list[Sentence]]) -> str:
    hasher = hashlib.sha256()
    for group in groups:
        rows = [(s.words, s.spans, *(s.unaided or ()), *[True] * s.follows) for s in group]
        hasher.update(json.dumps(rows).encode())
    return hasher.hexdigest()
