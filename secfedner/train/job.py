"""All that a run reads and checks before it trains, for a new run and for a resumed one."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain
from pathlib import Path

from secfedner._environment import usable_cores
from secfedner._progress import Progress
from secfedner.data.alignment import unaided_text
from secfedner.data.document import Sentence, text_of
from secfedner.errors import InputError
from secfedner.models.local_model import check_device
from secfedner.plan.forecast import assets_advice, is_weak
from secfedner.plan.plan import Plan
from secfedner.plan.resolve import Pins, complete, inferred_settings, resolve_simulation
from secfedner.plan.resolved import ResolvedPlan
from secfedner.plan.risks import risks
from secfedner.plan.rules import Facts, refuse
from secfedner.plan.sections import DataConfig, WarmStartConfig
from secfedner.plan.settings import Settings
from secfedner.plan.starting import check_start
from secfedner.privacy.accountant import statement
from secfedner.privacy.ledger import (
    UNBOUNDED,
    Account,
    Budget,
    folder_for,
    held_ledgers,
    record_without_dp,
    require_leave_for_no_dp,
    require_no_limit,
)
from secfedner.privacy.noise import DPConfig, Mechanism
from secfedner.secagg._terms import MAX_LENGTH
from secfedner.train.assets import AssetPaths, Assets, open_assets, reopen_assets
from secfedner.train.corpus import Corpus, DataPaths, partition, read_dataset
from secfedner.train.inheritance import Inheritance
from secfedner.train.run_folder import READING_VERSION, RunFolder
from secfedner.train.schedule import Schedule
from secfedner.train.teacher import Teacher
from secfedner.train.warm_start import check_examples, public_sentences
from secfedner.vocab.encoder.cache import features_folder, passing_cache
from secfedner.vocab.encoder.encoder import Encoder

_WAY_OUT = "or start a new run."


@dataclass(frozen=True)
class ComputeOptions:
    workers: int | None = None
    device: str = "cpu"
    keep_features: bool = False
    features: Path | None = None  # the encoder's cache. Without one, nothing is put on disk.

    def __post_init__(self) -> None:
        if self.workers is not None and (type(self.workers) is not int or self.workers < 1):
            raise InputError("--workers must be a whole number, 1 or more.")
        if self.device != "cpu":
            check_device(self.device)

    @contextmanager
    def with_features(self) -> Iterator["ComputeOptions"]:
        """With a cache for the encoder that goes afterwards, unless it is to be kept."""
        if self.features:
            yield self
        elif self.keep_features:
            yield replace(self, features=features_folder())
        else:
            with passing_cache() as folder:
                yield replace(self, features=folder)

    @property
    def processes(self) -> int:
        """Each process takes its own share of a GPU's memory, so the default there is one."""
        return self.workers or (usable_cores() if self.device == "cpu" else 1)

    @property
    def threads(self) -> int:
        """For an encoder on the CPU."""
        return self.workers or usable_cores()


_USUAL = ComputeOptions()


@dataclass(frozen=True)
class RunRequest:
    """What the user gave."""

    plan: Plan
    data: DataPaths
    assets: AssetPaths = field(default_factory=AssetPaths)
    account: Account = field(default_factory=Account)

    @property
    def inheritance(self) -> Inheritance:
        return Inheritance.of(self.assets.initial_model or self.assets.teacher)

    def inherited(self) -> "RunRequest":
        """With the data set and the subject's field of the private model that it builds on."""
        inheritance, plan = self.inheritance, self.plan
        if inheritance.subject and not plan.subject and not self.data.is_demo:
            plan = plan.replace(subject=inheritance.subject)
        return replace(self, plan=plan, account=inheritance.charged_to(self.account))

    def with_teacher(
        self, last: str | None, compute: ComputeOptions, progress: Progress
    ) -> tuple["RunRequest", Teacher | None]:
        """The teacher that is named now, or else at its `last` place, and the student's request."""
        if not (path := self.assets.teacher or (last and Path(last))):
            return self, None
        moved = self.assets.vectors_file, self.assets.encoder
        teacher = Teacher(path, *moved, compute.threads, compute.device, compute.features, progress)
        return replace(self, assets=replace(self.assets, encoder=None)), teacher


@dataclass(frozen=True)
class Job:
    plan: ResolvedPlan
    corpus: Corpus
    assets: Assets
    account: Account
    inferred: tuple[str, ...] = ()  # the settings that were taken from the private data
    earlier: Facts | None = None  # those in the folder of a run that has begun
    features: Path | None = None  # where the encoder's cache is
    subject_field: str | None = None  # if a deployed site names its own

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
        idle = (
            f"A site has fewer than {least} subjects or documents, so it never writes to the "
            "table, which costs accuracy. If it has more, mark where each note begins."
        )
        return self.corpus.warnings + [idle] * (0 < fewest < least)

    @cached_property
    def encoder(self) -> Encoder | None:
        return Encoder.of(self.plan, self.assets.encoder, self.features)

    @cached_property
    def public(self) -> list[Sentence]:
        """What the warm start reads."""
        return public_sentences(self.plan, self.assets.examples)

    def encode(self, compute: ComputeOptions, progress: Progress, is_first: bool = True) -> None:
        """Fill the encoder's cache, if there is one, with all that these sites will read."""
        if self.encoder:
            held_out = map(unaided_text, (self.corpus.dev, self.corpus.test))
            texts = map(text_of, (*self.corpus.sites, self.public if is_first else ()))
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
        elif dataset := self.account.dataset:
            sites = [*identities] or [*(training_secrets or ())]
            record_without_dp(dataset, self.plan.digest.hex(), sites)
        inputs = {
            "sources": paths.paths(),
            "reading": READING_VERSION,
            "digests": self.corpus.digests(self.plan),
            "vectors": self.assets.vectors and str(self.assets.vectors_path),
            "encoder": self.assets.encoder and self.assets.encoder.name,
            "examples": self.assets.examples_path and str(self.assets.examples_path),
            "teacher": self.assets.teacher_path and str(self.assets.teacher_path),
            "dataset": self.account.dataset,
            "inferred": self.inferred,
            "facts": self.facts.for_storage(),
        }
        folder.set_up(self.plan, inputs, identities, self.assets.initial, training_secrets or {})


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
        # Labelling can take hours, so the plan and the vectors are checked first.
        assets = taught(open_assets(asked, request.assets, progress), teacher)
        dataset = read_dataset(request.data, asked, teacher.label)
    elif asked.teacher:
        raise InputError("This is a student's plan. Give it to `secfedner distil`.")
    else:
        dataset = read_dataset(request.data, asked)
        assets = open_assets(asked, request.assets, progress)
    tokeniser = assets.pins.get("tokeniser", asked.tokeniser)
    if asked.epsilon and not tokeniser:
        dataset.require_one_kind_of_text()
    dataset = dataset.tokenised(tokeniser, _is_viewed(asked))
    summary = dataset.summary(asked.sampled_unit)
    plan, identities = resolve_simulation(asked, summary, assets.pins)
    check_sizes(plan)
    check_examples(assets.examples, plan.data.labels, [*chain(*dataset.groups)])
    inferred = inferred_settings(asked, summary, assets.pins)
    job = Job(
        plan,
        partition(dataset, plan.data),
        assets,
        request.account,
        inferred,
        features=compute.features,
    )
    check_start(plan, job.facts, asked, job.corpus.overlaps.places)
    return job, identities


def _students_plan(asked: Plan, request: RunRequest, teacher: Teacher) -> Plan:
    if not request.data.has_unlabelled:
        raise InputError("A teacher needs text to label. Add --unlabelled or --site-unlabelled.")
    if request.assets.initial_model:
        raise InputError("A student starts from no other model. Leave out --from.")
    if request.data.is_pooled and "clients" not in asked.given:
        asked = asked.replace(clients=1)
    refuse(asked := teacher.for_student(asked))
    check_account(asked, request.account)
    return asked


def taught(assets: Assets, teacher: Teacher | None) -> Assets:
    """A student descends from its teacher."""
    if teacher is None:
        return assets
    return replace(assets, ancestors=teacher.lineage, teacher_path=teacher.path)


def preview(asked: Plan, data: DataPaths, pins: Pins) -> tuple[Plan, Corpus, Facts]:
    """The settings, the corpus and the facts of a new job, with no noise, key or refusal."""
    dataset = read_dataset(data, asked).tokenised(
        pins.get("tokeniser", asked.tokeniser), _is_viewed(asked)
    )
    summary = dataset.summary(asked.sampled_unit)
    plan = complete(asked, summary, pins)
    corpus = partition(dataset, DataConfig.of(plan))
    return plan, corpus, replace(corpus.facts, inferred=inferred_settings(asked, summary, pins))


def _is_viewed(asked: Plan) -> bool:
    return bool(asked.variation)


def resumed_job(
    folder: RunFolder, request: RunRequest, progress: Progress, compute: ComputeOptions = _USUAL
) -> Job:
    if folder.is_one_sites:
        raise InputError(f"{folder.path} is one site's. Go on with the same `secfedner site join`.")
    plan, stored = ResolvedPlan.load(folder.plan_path), folder.inputs()
    request, teacher = request.with_teacher(stored.get("teacher"), compute, progress)
    asked, paths, account = request.plan, request.assets, request.account
    if teacher:
        teacher.require(plan.teacher)
    check_site_tests(request.data, stored["dataset"])
    for name, value in asked.given.items():
        # A new run sets these itself, so their values in a plan file were never used.
        before = getattr(plan, name)
        is_same = value == before or (before is None and not value)
        if not is_same and name not in ("roster", "authority", "noise_multiplier", "encoding"):
            raise InputError(
                f"{folder.path} was started with {name} = {before}, not {value}. "
                f"Leave that setting out, {_WAY_OUT}"
            )
    sources = request.data.or_else(stored["sources"])
    # The digests show whether another encoding gives the same text.
    reading = plan.model_copy(update={"encoding": asked.encoding or plan.encoding})
    dataset = read_dataset(sources, reading, teacher.label if teacher else None)
    if dataset.is_pooled and not plan.data.split:
        raise _other_data(folder, "training")
    corpus = partition(dataset.tokenised(plan.data.tokeniser, bool(plan.data.variation)), plan.data)
    require_same_data(folder, plan, corpus, account.dataset)
    if paths.vectors_file and not plan.vectors_digest and "vocab" not in asked.given:
        raise InputError(f"{folder.path} was started without --vectors. Leave it out, {_WAY_OUT}")
    assets = reopen_assets(plan, paths, folder, progress, is_first=True)
    account = Account(stored["dataset"], account.limit)
    return Job(
        plan, corpus, assets, account, tuple(stored["inferred"]), folder.facts(), compute.features
    )


def require_same_data(
    folder: RunFolder, plan: ResolvedPlan, corpus: Corpus, dataset: str | None
) -> None:
    stored = folder.inputs()
    if dataset and dataset.lower() != (stored["dataset"] or "").lower():
        raise InputError(
            f"{folder.path} was not started with --dataset {dataset}. "
            f"Give the one that it had, {_WAY_OUT}"
        )
    for part, digest in corpus.digests(plan).items():
        if stored["digests"].differs(part, digest):
            raise _other_data(folder, part)


def _other_data(folder: RunFolder, part: str) -> InputError:
    return InputError(
        f"The {part} data differs from what {folder.path} was started with. "
        f"Give the same data, {_WAY_OUT}"
    )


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


def check_site_tests(data: DataPaths, dataset: str | None) -> None:
    if data.site_tests and dataset:
        raise InputError(
            "--site-test trains at each site without differential privacy, which the total of the "
            "--dataset would not show. Leave out one of the two."
        )


def check_account(plan: Settings, account: Account) -> None:
    if plan.epsilon and account.no_dp:
        raise InputError("The plan has an ε, and --no-dp asks for none. Leave out one of the two.")
    if plan.epsilon is None and account.limit:
        raise InputError(
            "--epsilon-limit bounds ε, and a run without differential privacy would spend an "
            "unbounded amount. Add --epsilon."
        )
    if account.limit and not account.dataset:
        raise InputError(
            "--epsilon-limit bounds the total of all runs on a data set. Name it with --dataset."
        )
    if account.dataset and plan.dp_unit == "site" and plan.split:
        raise InputError(
            "Sites that are split from --train differ from run to run, so their ε does not add "
            "up. Give each site with --site, or leave out --dataset."
        )


def introduce(job: Job, folder: RunFolder, compute: ComputeOptions, progress: Progress) -> None:
    plan, corpus = job.plan, job.corpus
    if corpus.synthetic:
        progress.notice("No data was given, so this run uses the synthetic demo corpus.")
    sites = f"{plan.clients} sites" if plan.clients > 1 else "one site"
    masking = f", secure aggregation {'on' if plan.secure_agg else 'OFF'}" * (plan.clients > 1)
    progress.notice(
        f"Training on {sum(map(len, corpus.sites)):,} sentences at {sites}: "
        f"{plan.model} model, {plan.vocab} vocabulary{masking}. Run folder: {folder.path}"
    )
    for warning in job.warnings:
        progress.warn(warning)
    if plan.keeps_start and not corpus.dev:
        progress.warn(
            "With no --dev, nothing checks that fine-tuning helps. With it, the starting model is "
            "kept unless its score rises."
        )
    if not (corpus.dev or corpus.test):
        progress.notice("There is no held-out data, so nothing is scored. Add --dev or --test.")
    if plan.sampled_unit and compute.device != "cpu":
        progress.warn(
            f"Each {plan.dp_unit} is clipped on the CPU, not on {compute.device}: the privacy "
            "guarantee depends on how the arithmetic rounds, and that is checked only there."
        )
    elif plan.model == "linear" and compute.device != "cpu":
        progress.warn(f"The linear model trains on the CPU, not on {compute.device}.")
    if plan.epsilon and job.encoder and compute.device != "cpu":
        progress.warn(f"With --epsilon the encoder runs on the CPU, not on {compute.device}.")
    if job.plan.privacy:
        _introduce_privacy(job, job.plan.privacy, progress)
    elif dataset := job.account.dataset:
        progress.warn(f"With this run, the total ε of the data set {dataset} is {UNBOUNDED}.")
    for finding in risks(plan, job.facts):
        if finding.id == "no-dp":
            # The verdict says so, at the end.
            continue
        # Without ε, a medium finding is a known limit of the mode, and weakens no stated bound.
        is_unexpected = plan.epsilon or finding.id == "sentences-counted"
        if finding.severity == "high" or (finding.severity == "medium" and is_unexpected):
            progress.warn(f"{finding} [{finding.id}]")
        elif finding.severity == "medium":
            progress.notice(f"Note: {finding} [{finding.id}]")


def _introduce_privacy(job: Job, privacy: DPConfig, progress: Progress) -> None:
    plan = job.plan
    units = sum(map(len, job.corpus.unit_sizes)) or plan.clients
    share = "a share of the noise" if plan.noise_sources > 1 else "all the noise for its own data"
    progress.notice(
        f"Differential privacy: {statement(privacy.epsilon, privacy.delta, privacy.unit)} for "
        f"{units:,} {privacy.unit}{'s' * (units > 1)}. Each site adds {share}. Every further run "
        "on the same data reveals more: it spends more ε."
    )
    if plan.dp_units and "dp_units" not in job.inferred and not 0.5 <= plan.dp_units / units <= 2:
        progress.warn(
            f"The plan counts on {plan.dp_units:,} units. Privacy holds, but accuracy may "
            "suffer. Correct --dp-units, or leave it out."
        )
    if is_weak(plan, units):
        progress.warn(
            f"There are only {units:,} units of privacy. Expect the noise to leave a weak model. "
            "More data would help, and `secfedner audit` with these flags says how much."
        )
    if warm := job.plan.warm_up:
        progress.notice(_warm_start_in_words(warm))
    elif plan.model == "linear" and plan.warm_start is None and not plan.initial_model:
        progress.notice(
            "There is no warm start on generated notes, since these labels have unusual names. "
            "It would spend no ε. To get one, map the generated entity types to your labels with "
            "`warm_labels` in a --plan file."
        )
    for line in assets_advice(plan):
        progress.notice(line)


def _warm_start_in_words(config: WarmStartConfig) -> str:
    sources = [f"{config.notes:,} generated notes (--locale {config.locale})"] * bool(config.notes)
    sources += ["the public examples"] * bool(config.examples_digest)
    kinds = {
        label: [k for k, v in config.labels.items() if v == label]
        for label in config.labels.values()
    }
    mapped = "; ".join(f"{', '.join(own)} as {label}" for label, own in kinds.items())
    start = f"Warm start: the model first learns from {' and '.join(sources)}, which spends no ε."
    return start + f" The generated entity types get your labels: {mapped}." * bool(mapped)
