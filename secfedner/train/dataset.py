"""A run's documents, as they were given: read, checked, and summarised for the plan."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain
from typing import Self

from secfedner.data.checks import Part, own_names, refusals, warnings_for
from secfedner.data.common_words import likely_locale
from secfedner.data.document import Tokenised, iob2, labels_of, sentences_of
from secfedner.data.options import ReadOptions, ReadWarnings, read_options
from secfedner.data.partition import units_of
from secfedner.data.reading import Source, read_source, retokenise
from secfedner.data.tokenise import Tokeniser
from secfedner.errors import InputError
from secfedner.plan.plan import Plan
from secfedner.plan.resolve import DataSummary, Pins, complete, site_names
from secfedner.plan.sections import DataConfig, StandInConfig
from secfedner.plan.settings import Settings
from secfedner.starter.demo import DEMO_LOCALE, DEMO_SITES, generate_demo
from secfedner.train.sources import DataPaths
from secfedner.vocab.stand_ins.blanking import blanked
from secfedner.vocab.stand_ins.rules import Rules

_SAMPLED_SENTENCES = 5000
# Gives the unlabelled text that is not among these documents, with a teacher's entities.
Label = Callable[[Source, ReadOptions, ReadWarnings, list[Tokenised], bool], list[Tokenised]]


@dataclass(frozen=True, kw_only=True)
class Dataset:
    """Documents as they were given: a group for each site, or one group that `is_pooled`."""

    names: list[str]  # the sites' keys in the plan
    shown: list[str]  # and their own names
    groups: list[list[Tokenised]]
    dev: list[Tokenised]
    test: list[Tokenised]
    is_pooled: bool = False
    synthetic: bool = False
    has_begun: bool = False  # the run has, so its data was accepted before
    notices: ReadWarnings
    tokeniser: Tokeniser | None = None
    site_tests: Sequence[list[Tokenised]] = ()
    site_devs: Sequence[list[Tokenised]] = ()
    _blanked: dict[str, list[list[Tokenised]]] = field(default_factory=dict, init=False)

    def tokenised(self, tokeniser: Tokeniser | None, is_viewed: bool) -> Self:
        """With none, it is `fine` if any training text is raw. Otherwise the files' words stay."""
        if not tokeniser and any(d.cut_by == "fine" for group in self.groups for d in group):
            tokeniser = "fine"

        def cut(documents: list[Tokenised], notices: ReadWarnings) -> list[Tokenised]:
            return retokenise(documents, tokeniser or "conll", is_viewed, notices)

        # Nobody can mend the demo's notes.
        notices = ReadWarnings() if self.synthetic else self.notices
        return replace(
            self,
            groups=[cut(group, notices) for group in self.groups],
            dev=cut(self.dev, notices),
            test=cut(self.test, notices),
            site_tests=[cut(each, ReadWarnings()) for each in self.site_tests],
            site_devs=[cut(each, ReadWarnings()) for each in self.site_devs],
            tokeniser=tokeniser,
        )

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

    @cached_property
    def likely_locale(self) -> str | None:
        """Told from the words outside the entities."""
        if self.synthetic:
            return DEMO_LOCALE
        sentences = sentences_of(chain(*self.groups))
        sample = sentences[:: len(sentences) // _SAMPLED_SENTENCES + 1]
        tagged = (zip(s.words, iob2(len(s.words), s.spans), strict=True) for s in sample)
        return likely_locale(word for word, tag in chain(*tagged) if tag == "O")

    def with_blanks(self, config: StandInConfig, unit: str | None) -> list[list[Tokenised]]:
        """The groups, with blanks where the protected words were. It works them out once."""
        rules, key = Rules(config), repr((replace(config, common_words_digest=None), unit))
        if key not in self._blanked:
            self._blanked[key] = [blanked(group, rules, unit) for group in self.groups]
        return self._blanked[key]

    def summary(self, asked: Plan, pins: Pins) -> DataSummary:
        """Where a sentence ends may depend on a name's length, so the counts are of the blanks."""
        summary = self._summary(self.groups, asked.sampled_unit)
        config = DataConfig.of(complete(asked, summary, pins)).stand_ins
        if config is None:
            return summary
        return self._summary(self.with_blanks(config, asked.sampled_unit), asked.sampled_unit)

    def _summary(self, groups: list[list[Tokenised]], sampled_unit: str | None) -> DataSummary:
        units = sum(len(units_of(g, sampled_unit)) for g in groups) if sampled_unit else None
        sentences = sentences_of(chain(*groups))
        return DataSummary(
            sites=len(self.names),
            is_pooled=self.is_pooled,
            tokeniser=self.tokeniser,
            labels=self.labels(),
            units=units,
            has_documents=self.has_documents,
            sentences=len(sentences),
            words=sum(len(sentence.words) for sentence in sentences),
            locale=self.likely_locale,
        )

    def labels(self) -> tuple[str, ...]:
        """Data that no run may start on is refused here."""
        if not self.has_begun:
            for reason in refusals(self.parts({})):
                raise InputError(reason)
        return labels_of(sentences_of(chain(*self.groups)))


class _Reader:
    """Reads one run's sources, and gathers their warnings."""

    def __init__(self, paths: DataPaths, label: Label | None) -> None:
        self.notices = ReadWarnings()
        self._checks_ids, self._label = paths.checks_ids, label

    def annotated(self, source: Source | None, options: ReadOptions) -> list[Tokenised]:
        if source is None:
            return []
        return read_source(source, options, self.notices, checks_ids=self._checks_ids)

    def labelled(
        self, source: Source | None, options: ReadOptions, annotated: list[Tokenised]
    ) -> list[Tokenised]:
        if source is None:
            return []
        if self._label is None:
            raise InputError(
                "Unlabelled text needs a teacher to label it. Name one, or leave the text out."
            )
        return self._label(source, options, self.notices, annotated, self._checks_ids)


def read_dataset(paths: DataPaths, plan: Settings, label: Label | None = None) -> Dataset:
    """Every site's data, for a simulation."""
    by_site = paths.sites or paths.site_unlabelled
    if plan.sites and not by_site:
        raise InputError("The plan's `sites` are for data that is given with --site. Use that.")
    _check_site_sets(paths)
    reader = _Reader(paths, label)

    def options_of(site: str) -> ReadOptions:
        return read_options(plan, plan.site(site))

    def read_each(sources: Sequence[Source] | None) -> list[list[Tokenised]]:
        named = zip(sources or (), names, strict=False)
        return [reader.annotated(source, options_of(name)) for source, name in named]

    dev, test = reader.annotated(paths.dev, plan), reader.annotated(paths.test, plan)
    site_tests: list[list[Tokenised]] = []
    if paths.is_pooled:
        names, pooled = site_names(plan, plan.clients), reader.annotated(paths.train, plan)
        if plan.preset:
            pooled, dev = pooled + dev, []
        groups = [pooled + reader.labelled(paths.unlabelled, plan, pooled + dev + test)]
    elif by_site:
        names = _names_for_sites(plan, len(by_site), bool(dev))
        groups = read_each(paths.sites) or [[] for _ in names]
        for group, source, name in zip(groups, paths.site_unlabelled or (), names, strict=False):
            group += reader.labelled(source, options_of(name), group + dev + test)
    elif dev or test:
        raise InputError("There is held-out data but none to train on. Add --train or --site.")
    else:
        names = site_names(plan, plan.given.get("clients", DEMO_SITES))
        # A plan lists its labels as they are after the map.
        demo = generate_demo(len(names), plan.labels and [*plan.labels, *(plan.label_map or ())])
        groups, dev = read_each(demo.sites), reader.annotated(demo.dev, plan)
        if len(names) == DEMO_SITES and not plan.sites:
            site_tests = read_each(demo.site_tests)
        test = [*chain(*site_tests)] or reader.annotated(demo.test, plan)
    site_tests += read_each(paths.site_tests)
    if not test and paths.pools_tests:
        test = list(chain(*site_tests))
    return Dataset(
        names=names,
        shown=own_names(by_site, names) if by_site else names,
        groups=groups,
        dev=dev,
        test=test,
        is_pooled=paths.is_pooled,
        synthetic=paths.is_demo or paths.synthetic,
        has_begun=not paths.checks_ids,
        notices=reader.notices,
        site_tests=site_tests,
        site_devs=read_each(paths.site_devs),
    )


def _check_site_sets(paths: DataPaths) -> None:
    sets = {"--site-test": paths.site_tests, "--site-dev": paths.site_devs}
    if paths.sites:
        sets["--site-unlabelled"] = paths.site_unlabelled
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
    reader = _Reader(paths, label)
    train = reader.annotated(paths.train, options)
    dev, test = reader.annotated(paths.dev, options), reader.annotated(paths.test, options)
    train += reader.labelled(paths.unlabelled, options, train + dev + test)
    return Dataset(
        names=[name], shown=[name], groups=[train], dev=dev, test=test, notices=reader.notices
    )


def _names_for_sites(plan: Settings, count: int, has_dev: bool) -> list[str]:
    if plan.preset and has_dev:
        raise InputError(
            "--preset paper trains on the dev set too, and with --site no site owns it. "
            "Give it as --test, or leave it out."
        )
    if plan.given.get("clients", count) != count or plan.split:
        raise InputError("With --site, each path is one site. Leave out --clients and --split.")
    names = site_names(plan, count)
    unknown = sorted((plan.sites or {}).keys() - set(names))
    if unknown:
        raise InputError(
            f"The plan's `sites` has {unknown[0][:40]!r}. The sites are {names[0]} to {names[-1]}, "
            "in the order of --site."
        )
    return names
