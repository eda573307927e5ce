"""A run's documents, as they were given: read, checked, and summarised for the plan."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any, Self

from secfedner.data.checks import Part, own_names, refusals, warnings_for
from secfedner.data.demo import generate_demo
from secfedner.data.document import (
    Tokenised,
    labels_of,
    sentences_of,
)
from secfedner.data.options import ReadOptions, ReadWarnings, read_options
from secfedner.data.partition import units_of
from secfedner.data.reading import Source, read_source, retokenise
from secfedner.data.tokenise import Tokeniser
from secfedner.errors import InputError
from secfedner.plan.resolve import DataSummary, site_names
from secfedner.plan.sections import DataConfig
from secfedner.plan.settings import Settings
from secfedner.train.sources import DataPaths

DEMO_SITES = 4
# Gives the unlabelled text that is not among these documents, with a teacher's entities.
Label = Callable[[Source, ReadOptions, ReadWarnings, list[Tokenised], bool], list[Tokenised]]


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
