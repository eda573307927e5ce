"""A run's data: read, checked against the plan, and dealt to the sites."""

import hashlib
import json
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain

from secfedner._config.rules import Facts
from secfedner._data.demo import generate_demo
from secfedner._data.document import (
    Document,
    Sentence,
    in_context,
    labels_of,
    passages_of,
    sentences_of,
)
from secfedner._data.options import ReadOptions, ReadWarnings
from secfedner._data.partition import by_subject, split, split_subjects, split_units, units_of
from secfedner._data.reading import read_source, retokenise
from secfedner.errors import InputError
from secfedner.federation._label_checks import label_warnings
from secfedner.federation._sources import DataPaths
from secfedner.plan import Plan

DEMO_SITES = 4
_WHOLE = "documents, which stay whole unless you give --encoder-context sentence"
_NO_CONTEXT = (
    "No training file marks documents, so the encoder reads sentences singly here, but whole texts "
    "in `tag`. Mark the documents, or set --encoder-context sentence in the plan."
)


@dataclass(frozen=True)
class Corpus:
    sites: list[list[Sentence]]
    dev: list[Sentence]
    test: list[Sentence]
    synthetic: bool
    # The sentences in each of a site's units of privacy, which lie one after another.
    unit_sizes: list[list[int]]
    shared_subjects: int  # at more than one site
    repeated_documents: int
    held_out_subjects: int  # that are trained on too
    held_out_documents: int  # likewise
    has_documents: bool  # of several sentences
    warnings: list[str]

    @property
    def holdings(self) -> list[tuple[Sequence[Sentence], Sequence[int]]]:
        return list(zip(self.sites, self.unit_sizes, strict=True))

    def facts(self, inferred: tuple[str, ...], dataset: str | None) -> Facts:
        return Facts(
            inferred,
            dataset,
            sum(map(len, self.unit_sizes)) or None,
            self.has_documents,
            self.repeated_documents,
            self.shared_subjects,
            self.held_out_subjects,
            self.held_out_documents,
        )

    def digests(self) -> dict[str, str]:
        """To notice changed data on resuming. They stay in the run folder, beside the keys."""
        parts = {"training": self.sites, "dev": [self.dev], "test": [self.test]}
        units = hashlib.sha256(json.dumps(self.unit_sizes).encode()).hexdigest()
        digests = {name: digest_of(groups) for name, groups in parts.items()}
        return digests | {"training": f"{digests['training']}-{units}"}


def site_names(count: int) -> list[str]:
    """They sort in the sites' order."""
    return [f"site-{number:0{len(str(count))}}" for number in range(1, count + 1)]


def names_for(plan: Plan) -> list[str]:
    """A plan that was made for real sites keeps their names in a simulation."""
    names = sorted(plan.roster or ())
    return names if len(names) == plan.clients else site_names(plan.clients)


def gather_own(sources: DataPaths, plan: Plan, name: str, reading: ReadOptions) -> Corpus:
    """One deployed site's data. `reading` is its operator's, and overrides the plan's."""
    notices, reading = ReadWarnings(), plan._overridden_by(plan._site(name))._overridden_by(reading)
    given = sources.train, sources.dev, sources.test
    train, dev, test = (
        [] if each is None else read_source(each, reading, notices) for each in given
    )
    return _corpus(sources, plan, [name], [train], dev, test, notices)[0]


def gather(sources: DataPaths, plan: Plan) -> tuple[Corpus, Plan]:
    """Read the data, and complete the plan with the sites, the split, the tokeniser and labels."""
    notices = ReadWarnings()
    plan, groups, dev, test = _read(sources, plan, notices)
    if not plan.tokeniser and any(d._cut_by == "fine" for group in groups for d in group):
        plan = plan.replace(tokeniser="fine")
    return _corpus(sources, plan, names_for(plan), groups, dev, test, notices)


def _corpus(
    sources: DataPaths,
    plan: Plan,
    names: list[str],
    groups: list[list[Document]],
    dev: list[Document],
    test: list[Document],
    notices: ReadWarnings,
) -> tuple[Corpus, Plan]:
    *groups, dev, test = (
        retokenise(g, plan.tokeniser or "conll", notices) for g in (*groups, dev, test)
    )
    has_documents = any(d._is_delimited and len(d._sentences) > 1 for g in groups for d in g)
    if plan.encoder_digest and not (has_documents or plan.epsilon or plan.authority):
        plan = plan.replace(encoder_context=plan._given.get("encoder_context", "sentence"))
    if plan.encoder_context == "document":
        *groups, dev, test = (list(map(in_context, group)) for group in (*groups, dev, test))
    sites, unit_sizes = _deal(groups, plan)
    mismatch = [_NO_CONTEXT] * (plan.encoder_context == "document" and not has_documents)
    plan = plan.replace(labels=_labels([s for site in sites for s in site], plan))
    subjects = Counter(name for group in groups for name in {d.subject for d in group} if name)
    texts = {document.text for group in groups for document in group}
    held_out = sentences_of(dev), sentences_of(test)
    by_name = dict(zip(names, sites, strict=True))
    corpus = Corpus(
        sites,
        *held_out,
        sources.is_demo or sources.synthetic,
        unit_sizes,
        sum(count > 1 for count in subjects.values()),
        sum(map(len, groups)) - len(texts),
        len(subjects.keys() & {document.subject for document in (*dev, *test)}),
        len(texts & {document.text for document in (*dev, *test)}),
        has_documents,
        [*notices.warnings(), *mismatch, *label_warnings(by_name, chain(*held_out), plan)],
    )
    return corpus, plan


def inferred_settings(asked: Plan, completed: Plan) -> tuple[str, ...]:
    """The settings that a run takes from the private data."""
    facts = ("labels", "dp_units") if asked._samples_units else ("labels",)
    missing = tuple(name for name in facts if getattr(asked, name) is None)
    return missing + ("tokeniser",) * (completed.tokeniser != asked.tokeniser)


def _read(
    sources: DataPaths, plan: Plan, notices: ReadWarnings
) -> tuple[Plan, list[list[Document]], list[Document], list[Document]]:
    """The plan with its sites, then the training data by source, the dev set and the test set."""
    if plan.sites and sources.sites is None:
        raise InputError("The plan's `sites` are for data that is given with --site. Use that.")
    dev, test = (
        [] if s is None else read_source(s, plan, notices) for s in (sources.dev, sources.test)
    )
    if sources.train is not None:
        plan = plan.replace(clients=plan.clients, split=plan.split or "uniform")
        train = read_source(sources.train, plan, notices)
        return (plan, [train + dev], [], test) if plan.preset else (plan, [train], dev, test)
    if sources.sites is None:
        if dev or test:
            raise InputError("There is held-out data but none to train on. Add --train or --site.")
        plan = plan.replace(clients=plan._given.get("clients", DEMO_SITES))
        demo = generate_demo(plan.clients)
        *groups, dev, test = (
            read_source(g, plan, notices) for g in (*demo.sites, demo.dev, demo.test)
        )
        return plan, groups, dev, test
    if plan.preset and dev:
        raise InputError(
            "--preset paper trains on the dev set too, and with --site no site owns it. "
            "Give it as --test, or leave it out."
        )
    if plan._given.get("clients", len(sources.sites)) != len(sources.sites) or plan.split:
        raise InputError("With --site, each path is one site. Leave out --clients and --split.")
    plan = plan.replace(clients=len(sources.sites))
    names = names_for(plan)
    if unknown := sorted((plan.sites or {}).keys() - set(names)):
        raise InputError(
            f"The plan's `sites` has {unknown[0][:40]!r}. The sites are {names[0]} to {names[-1]}, "
            "in the order of --site."
        )
    pairs = zip(names, sources.sites, strict=True)
    groups = [
        read_source(site, plan._overridden_by(plan._site(name)), notices) for name, site in pairs
    ]
    return plan, groups, dev, test


def _deal(groups: list[list[Document]], plan: Plan) -> tuple[list[list[Sentence]], list[list[int]]]:
    """Each site's sentences, and the sizes of its units."""
    if not plan._samples_units:
        sites = [sentences_of(group) for group in groups]
        if plan.split and plan.subject:
            subjects = units_of(groups[0], "subject")
            sites = split_subjects(subjects, plan.clients, plan.split, plan.seed)
        elif plan.split and any(sentence.follows for sentence in sites[0]):
            # A site may take context only from text that it holds.
            passages = passages_of(sites[0])
            sites = split_subjects(passages, plan.clients, plan.split, plan.seed, _WHOLE)
        elif plan.split:
            sites = split(sites[0], plan.clients, plan.split, plan.seed)
        return sites, [[] for _ in sites]
    kind = plan.dp_unit or ""
    shares = [units_of(group, kind) for group in groups]
    if plan.split and plan.subject:
        owned = [(s, u) for s, each in by_subject(groups[0]).items() for u in units_of(each, kind)]
        owners, units = zip(*owned, strict=True)
        shares = split_units(units, plan.clients, plan.split, plan.seed, owners)
    elif plan.split:
        shares = split_units(shares[0], plan.clients, plan.split, plan.seed)
    sites = [[sentence for unit in units for sentence in unit] for units in shares]
    return sites, [list(map(len, units)) for units in shares]


def _labels(training: list[Sentence], plan: Plan) -> tuple[str, ...]:
    found = labels_of(training)
    if not found:
        raise InputError(
            "The training data has no entities: every tag is O. "
            "See what `secfedner data check` finds, and name --format or --tag-column."
        )
    if plan.labels and (unlisted := set(found) - set(plan.labels)):
        raise InputError(
            f"The training data has labels that the plan does not list: "
            f"{', '.join(sorted(unlisted))}. Add them to `labels`, or rename them with "
            "--label-map, in which O leaves a label out."
        )
    labels = plan.labels or found
    for name, site in (plan.sites or {}).items():
        if unknown := set(site.unannotated or ()) - set(labels):
            raise InputError(
                f"sites.{name}.unannotated has {min(unknown)[:40]!r}, which is not among the "
                f"labels: {', '.join(labels)}. Use a label's name after mapping."
            )
    return labels


def digest_of(groups: list[list[Sentence]]) -> str:
    hasher = hashlib.sha256()
    for group in groups:
        rows = [(s.words, s.spans, *(s.unaided or ()), *[True] * s.follows) for s in group]
        hasher.update(json.dumps(rows).encode())
    return hasher.hexdigest()
