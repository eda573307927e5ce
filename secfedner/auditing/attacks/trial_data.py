"""What the sites hold in a trial run. All of it goes through `partition`, as in a real run."""

from collections.abc import Sequence
from dataclasses import replace

from secfedner.auditing.attacks.planting import Planting
from secfedner.data.document import Tokenised, join_sentences
from secfedner.data.options import ReadWarnings
from secfedner.plan.resolved import ResolvedPlan
from secfedner.plan.sections import DataConfig
from secfedner.train.corpus import Holding, partition
from secfedner.train.dataset import Dataset
from secfedner.train.job import Job


def without_stand_ins(plan: ResolvedPlan) -> ResolvedPlan:
    """Every other setting keeps its value, whatever its default would now be."""
    return ResolvedPlan.of(plan, stand_ins="off", stand_in_kinds=None, common_words_digest=None)


def holdings_of(groups: Sequence[list[Tokenised]], config: DataConfig) -> list[Holding]:
    """From each site's documents, or from one group that the configuration splits."""
    names = [f"site-{number}" for number in range(1, config.clients + 1)]
    dataset = Dataset(
        names=names,
        shown=names,
        groups=list(groups),
        dev=[],
        test=[],
        is_pooled=bool(config.split),
        has_begun=True,
        notices=ReadWarnings(),
    )
    return partition(dataset, config).holdings


def own_holdings(job: Job, config: DataConfig) -> list[Holding]:
    """The job's data, under its own plan or a changed one."""
    if config == job.plan.data:
        return job.corpus.holdings
    return holdings_of(job.corpus.groups, config)


def planted_holdings(job: Job, config: DataConfig, planting: Planting) -> list[Holding]:
    """The planted documents are partitioned apart, since a split would move them to other sites."""
    groups = [
        [join_sentences(unit, f"planted-{site}-{number}") for number, unit in enumerate(units)]
        for site, units in enumerate(planting.added)
    ]
    added = holdings_of(groups, replace(config, split=None))
    return list(map(_joined, own_holdings(job, config), added))


def _joined(own: Holding, added: Holding) -> Holding:
    first = 1 + max((sentence.owner for sentence in own.sentences), default=0)
    others = [replace(sentence, owner=first + sentence.owner) for sentence in added.sentences]
    return Holding([*own.sentences, *others], [*own.unit_sizes, *added.unit_sizes])
