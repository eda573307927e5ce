"""A run's data: read, checked against the plan, and dealt to the sites."""

import hashlib
import json
import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from secfedner.data import _demo
from secfedner.data._documents import Document, Sentence, labels_of, sentences_of
from secfedner.data._sources import Source, load, paths_of
from secfedner.data._splits import split, split_units
from secfedner.data._units import units_of
from secfedner.errors import InputError
from secfedner.plan import Plan

DEMO_SITES = 4


@dataclass(frozen=True)
class Sources:
    """Where the data is. With neither `train` nor `sites`, it is the demo corpus."""

    train: Source | None = None
    sites: Sequence[Source] | None = None
    dev: Source | None = None
    test: Source | None = None
    synthetic: bool = False  # the data is given, but comes from the demo corpus

    def __post_init__(self) -> None:
        if self.train is not None and self.sites is not None:
            raise InputError("Give --train to split one corpus, or --site for each site, not both.")
        if self.sites is not None and (isinstance(self.sites, str | os.PathLike) or not self.sites):
            raise InputError("Give `sites` as a list, with one site's data in each item.")

    @property
    def is_demo(self) -> bool:
        return self.train is None and self.sites is None

    def paths(self) -> dict[str, Any]:
        """The sources that `--resume` can find again by itself."""
        found: dict[str, Any] = {
            name: paths_of(source)
            for name in ("train", "dev", "test")
            if (source := getattr(self, name)) is not None
        }
        if self.sites is not None:
            each = [paths_of(site) for site in self.sites]
            found["sites"] = each if all(each) else None
        return found

    def or_else(self, paths: dict[str, Any]) -> "Sources":
        """These sources, with the gaps filled from the paths that the run started with."""
        given = {name: source for name, source in vars(self).items() if source is not None}
        unneeded = () if self.is_demo else ("train", "sites")
        merged = {name: path for name, path in paths.items() if name not in unneeded} | given
        if missing := [name for name, source in merged.items() if source is None]:
            raise InputError(f"This run was given `{missing[0]}` as documents. Give them again.")
        return Sources(**merged)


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

    def digests(self) -> dict[str, str]:
        """To notice changed data on resuming. They stay in the run folder, beside the keys."""
        parts = {"training": self.sites, "dev": [self.dev], "test": [self.test]}
        units = hashlib.sha256(json.dumps(self.unit_sizes).encode()).hexdigest()
        digests = {name: digest_of(groups) for name, groups in parts.items()}
        return digests | {"training": f"{digests['training']}-{units}"}


def site_names(count: int) -> list[str]:
    """They sort in the sites' order."""
    return [f"site-{number:0{len(str(count))}}" for number in range(1, count + 1)]


def gather(sources: Sources, plan: Plan) -> tuple[Corpus, Plan]:
    """Read the data, and complete the plan with the sites, the split and the labels."""
    dev, test = (None if held is None else load(held) for held in (sources.dev, sources.test))
    groups: list[list[Document]]
    if sources.train is not None:
        plan = plan.replace(clients=plan.clients, split=plan.split or "uniform")
        groups = [load(sources.train)]
        if plan.preset and dev:
            groups, dev = [groups[0] + dev], None
    elif sources.sites is not None:
        if plan.preset and dev:
            raise InputError(
                "--preset paper trains on the dev set too, and with --site no site owns it. "
                "Give it as --test, or leave it out."
            )
        if plan._given.get("clients", len(sources.sites)) != len(sources.sites) or plan.split:
            raise InputError("With --site, each path is one site. Leave out --clients and --split.")
        plan = plan.replace(clients=len(sources.sites))
        groups = [load(site) for site in sources.sites]
    else:
        if dev or test:
            raise InputError("There is held-out data but none to train on. Add --train or --site.")
        plan = plan.replace(clients=plan._given.get("clients", DEMO_SITES))
        demo = _demo.generate(plan.clients)
        groups, dev, test = demo.sites, demo.dev, demo.test

    sites, unit_sizes = _deal(groups, plan)
    subjects = Counter(name for group in groups for name in {d.subject for d in group} if name)
    corpus = Corpus(
        sites,
        sentences_of(dev or ()),
        sentences_of(test or ()),
        sources.is_demo or sources.synthetic,
        unit_sizes,
        sum(count > 1 for count in subjects.values()),
        sum(map(len, groups)) - len({document.text for group in groups for document in group}),
        len(subjects.keys() & {document.subject for document in (*(dev or ()), *(test or ()))}),
    )
    return corpus, plan.replace(labels=_labels([s for site in sites for s in site], plan))


def _deal(groups: list[list[Document]], plan: Plan) -> tuple[list[list[Sentence]], list[list[int]]]:
    """Each site's sentences, and the sizes of its units."""
    if not plan._samples_units:
        sites = [sentences_of(group) for group in groups]
        if plan.split:
            sites = split(sites[0], plan.clients, plan.split, plan.seed)
        return sites, [[] for _ in sites]
    shares = [units_of(group, plan.dp_unit or "") for group in groups]
    if plan.split:
        shares = split_units(shares[0], plan.clients, plan.split, plan.seed)
    sites = [[sentence for unit in units for sentence in unit] for units in shares]
    return sites, [list(map(len, units)) for units in shares]


def _labels(training: list[Sentence], plan: Plan) -> tuple[str, ...]:
    found = labels_of(training)
    if not found:
        raise InputError(
            "The training data has no entities: every tag is O. "
            "Check that the entity tags are in the last column."
        )
    if plan.labels and (unlisted := set(found) - set(plan.labels)):
        raise InputError(
            f"The training data has labels that the plan does not list: "
            f"{', '.join(sorted(unlisted))}. Add them to `labels`, or leave that setting out."
        )
    return plan.labels or found


def digest_of(groups: list[list[Sentence]]) -> str:
    hasher = hashlib.sha256()
    for group in groups:
        hasher.update(json.dumps([(s.words, s.spans) for s in group]).encode())
    return hasher.hexdigest()
