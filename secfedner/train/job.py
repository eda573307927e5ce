"""All that a run reads and checks before it trains, and how a new run gets it."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain
from pathlib import Path

from secfedner._progress import Progress
from secfedner.data.alignment import unaided_text
from secfedner.data.document import Sentence, text_of
from secfedner.errors import InputError
from secfedner.plan.plan import Plan
from secfedner.plan.resolve import (
    DataSummary,
    Pins,
    complete,
    inferred_settings,
    resolve_simulation,
)
from secfedner.plan.resolved import ResolvedPlan
from secfedner.plan.rules import Facts, refuse
from secfedner.plan.sections import DataConfig
from secfedner.plan.starting import check_start
from secfedner.privacy.account import (
    Account,
    record_without_dp,
    require_leave_for_no_dp,
    require_no_limit,
)
from secfedner.privacy.budget import Budget
from secfedner.privacy.ledger import folder_for, held_ledgers
from secfedner.privacy.noise import Mechanism
from secfedner.report.held_out import RunNotes
from secfedner.runs.digests import DataDigests
from secfedner.runs.folder import RunFolder
from secfedner.runs.inputs import Inputs
from secfedner.secagg._terms import MAX_LENGTH
from secfedner.train.assets import Assets, open_assets, word_class_pins
from secfedner.train.compute import ComputeOptions
from secfedner.train.corpus import Corpus, partition
from secfedner.train.dataset import Dataset, read_dataset
from secfedner.train.distil import Teacher
from secfedner.train.from_starter import with_own_labels
from secfedner.train.request import RunRequest, check_account, check_site_tests
from secfedner.train.schedule import Schedule
from secfedner.train.sources import DataPaths
from secfedner.train.updates import public_seed
from secfedner.train.warm_start import check_examples, public_sentences
from secfedner.vocab.encoder.encoder import Encoder
from secfedner.vocab.vector_files import spelt

_USUAL = ComputeOptions()


@dataclass(frozen=True)
class Job:
    """A run that is ready to train: its plan, its data, its public files and its account."""

    plan: ResolvedPlan
    corpus: Corpus
    assets: Assets
    account: Account
    inferred: tuple[str, ...] = ()  # the settings that were taken from the private data
    earlier: Facts | None = None  # those in the folder of a run that has begun
    features: Path | None = None  # where the encoder's cache is
    subject_field: str | None = None  # if a deployed site names its own
    weakened_here: tuple[str, ...] = ()  # the labels that its own label map leaves as written

    @property
    def facts(self) -> Facts:
        return replace(
            self.corpus.facts,
            inferred=self.inferred,
            dataset=self.account.dataset,
            ancestors=self.assets.ancestors,
            has_begun=self.earlier is not None,
        )

    @property
    def warnings(self) -> list[str]:
        least = self.plan.least_documents or 1
        fewest = min(len({sentence.owner for sentence in site}) for site in self.corpus.sites)
        # With stand-ins, common words write to the table at any site.
        if self.plan.has_stand_ins or not 0 < fewest < least:
            return self.corpus.warnings
        idle = (
            f"A site has fewer than {least} subjects or documents, so it never writes to the "
            "table, which costs accuracy. If it has more, mark where each note begins."
        )
        return [*self.corpus.warnings, idle]

    @cached_property
    def encoder(self) -> Encoder | None:
        return Encoder.of(self.plan, self.assets.encoder, self.features)

    @cached_property
    def public(self) -> list[Sentence]:
        """What the warm start reads."""
        return public_sentences(self.plan, self.assets.examples)

    @property
    def notes(self) -> RunNotes:
        """For the model's card."""
        return RunNotes(
            scored=self.corpus.scored,
            is_test_set=bool(self.corpus.test),
            trained=self.corpus.trained,
            vectors_path=self.assets.vectors_path,
            encoder=self.encoder,
        )

    def encode(
        self, folder: RunFolder, names: Sequence[str], compute: ComputeOptions, progress: Progress
    ) -> None:
        """Fill the encoder's cache, if there is one, with all that these sites will read."""
        if not self.encoder:
            return
        read = [
            holding.as_read(self.plan.data, folder.training_secret(n) or public_seed(self.plan, n))
            for n, holding in zip(names, self.corpus.holdings, strict=True)
        ]
        held_out = map(unaided_text, (self.corpus.dev, self.corpus.test))
        texts = map(text_of, (*read, self.public if self.plan.names[0] in names else ()))
        self.encoder.prepare([*texts, *held_out], compute.threads, compute.device, progress)

    @contextmanager
    def budget(self, sites: Sequence[str]) -> Iterator[Budget | None]:
        """That of these sites. None for a plan without differential privacy."""
        check_account(self.plan, self.account)
        if self.plan.privacy is None:
            if not self.earlier:
                require_no_limit(self.account.dataset)
            yield None
            return
        run = self.plan.first_digest
        with held_ledgers(folder_for(self.account.dataset, run)) as ledgers:
            yield Budget(self.plan.privacy, run, sites, self.account, ledgers)

    def set_up(
        self,
        folder: RunFolder,
        paths: DataPaths,
        identities: dict[str, bytes],
        budget: Budget | None,
        training_secrets: dict[str, bytes] | None = None,
    ) -> None:
        """A simulation has every site's identity, and a deployed site its own training secret."""
        folder.refuse_if_taken()
        # The ledgers come first, so that a run which can be resumed is always in them.
        if budget:
            budget.open_new_run(self.plan.continues.round if self.plan.continues else 0)
        elif self.account.dataset:
            sites = list(identities or training_secrets or ())
            record_without_dp(self.account.dataset, self.plan.digest.hex(), sites)
        assets = self.assets
        inputs = Inputs(
            sources=paths.paths(),
            digests=DataDigests(self.corpus.digests(self.plan)),
            vectors=spelt(assets.vectors_path) if assets.vectors else None,
            encoder=assets.encoder.name if assets.encoder else None,
            examples=str(assets.examples_path) if assets.examples_path else None,
            teacher=str(assets.teacher_path) if assets.teacher_path else None,
            dataset=self.account.dataset,
            inferred=self.inferred,
            facts=self.facts,
        )
        folder.set_up(self.plan, inputs, identities, assets.initial, training_secrets or {})


def new_job(
    request: RunRequest, progress: Progress, compute: ComputeOptions = _USUAL
) -> tuple[Job, dict[str, bytes]]:
    """The job, and a fresh private identity for each simulated site."""
    request = request.inherited()
    check_site_tests(request.data, request.account.dataset)
    asked = request.plan
    if asked.epsilon is None:
        require_leave_for_no_dp(request.account)
    request.inheritance.require_noise(asked, request.account)
    request, teacher = request.with_teacher(None, compute, progress)
    if teacher:
        asked = _students_plan(asked, request, teacher)
    elif asked.teacher:
        raise InputError("This is a student's plan. Give it to `secfedner distil`.")
    # Labelling can take hours, so the plan and the vectors are checked first.
    assets = taught(open_assets(asked, request.assets, progress), teacher)
    with request.explaining_subject():
        dataset = read_dataset(request.data, asked, teacher.label if teacher else None)
    tokeniser = assets.pins.get("tokeniser", asked.tokeniser)
    if asked.epsilon and not tokeniser:
        dataset.require_one_kind_of_text()
    dataset = dataset.tokenised(tokeniser, bool(asked.variation))
    with request.explaining_subject():
        asked, summary = _summarised(dataset, asked, assets.pins)
    if assets.is_from_starter and summary.labels:
        summary = replace(summary, labels=with_own_labels(summary.labels, progress))
    pins = {**assets.pins, **word_class_pins(complete(asked, summary, assets.pins))}
    plan, identities = resolve_simulation(asked, summary, pins)
    check_sizes(plan)
    check_examples(assets.examples, plan.data.labels, [*chain(*dataset.groups)])
    with request.explaining_subject():
        corpus = partition(dataset, plan.data)
    inferred = inferred_settings(asked, summary, assets.pins)
    job = Job(plan, corpus, assets, request.account, inferred, features=compute.features)
    check_start(plan, job.facts, asked, job.corpus.overlaps.places)
    return job, identities


def _summarised(dataset: Dataset, asked: Plan, pins: Pins) -> tuple[Plan, DataSummary]:
    """Generated notes are public, so they give the plan their locale under any privacy."""
    if dataset.synthetic and not asked.locale:
        asked = asked.replace(locale=dataset.likely_locale)
    summary = dataset.summary(asked, pins)
    if dataset.synthetic:
        # The demo takes the model that few notes get, which it trains in a minute.
        asked = asked.replace(model=complete(asked, replace(summary, words=1), pins).model)
    return asked, replace(summary, is_generated=dataset.synthetic)


def _students_plan(asked: Plan, request: RunRequest, teacher: Teacher) -> Plan:
    if not request.data.has_unlabelled:
        raise InputError("A teacher needs text to label. Add --unlabelled or --site-unlabelled.")
    if request.assets.initial_model:
        raise InputError("A student starts from no other model. Leave out --from.")
    if request.data.is_pooled and "clients" not in asked.given:
        asked = asked.replace(clients=1)
    asked = teacher.for_student(asked)
    refuse(asked)
    check_account(asked, request.account)
    return asked


def taught(assets: Assets, teacher: Teacher | None) -> Assets:
    """A student descends from its teacher."""
    if teacher is None:
        return assets
    return replace(assets, ancestors=teacher.lineage, teacher_path=teacher.path)


def preview(asked: Plan, data: DataPaths, pins: Pins) -> tuple[Plan, Corpus, Facts]:
    """The settings, the corpus and the facts of a new job, with no noise, key or refusal."""
    tokeniser = pins.get("tokeniser", asked.tokeniser)
    dataset = read_dataset(data, asked).tokenised(tokeniser, bool(asked.variation))
    asked, summary = _summarised(dataset, asked, pins)
    plan = complete(asked, summary, pins)
    corpus = partition(dataset, DataConfig.of(plan))
    return plan, corpus, replace(corpus.facts, inferred=inferred_settings(asked, summary, pins))


def check_sizes(plan: ResolvedPlan) -> None:
    """That the model, and its noise, fit the integers of a secure sum."""
    weights = Schedule(plan).model_size(0)
    if plan.giver and Schedule(plan).handover_length() > MAX_LENGTH:
        raise InputError(
            f"A model of over {MAX_LENGTH // 3:,} weights cannot be handed over. Use "
            "`site export`, and start a new federation with --initial-model."
        )
    if weights >= MAX_LENGTH:
        raise InputError(
            f"The model would have over {MAX_LENGTH:,} weights. Lower table_rows or hidden."
        )
    if plan.privacy:
        Mechanism.of(plan.privacy, weights)
