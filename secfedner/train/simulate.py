"""`secfedner.run`: a whole federation on one machine, with every check on."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import asdict, replace
from functools import partial
from itertools import takewhile
from typing import Any

import numpy as np

from secfedner._arguments import optional_path, wrong_type
from secfedner._files import PathLike
from secfedner._progress import Progress
from secfedner.data.document import sentences_of
from secfedner.data.reading import Source
from secfedner.errors import InputError
from secfedner.models.kinds import spec_for
from secfedner.models.local_model import ModelSpec
from secfedner.models.storage import load_model
from secfedner.plan.plan import Plan
from secfedner.plan.resolved import ResolvedPlan
from secfedner.privacy.ledger import Account, Budget
from secfedner.report.pages import write_run_page
from secfedner.report.terminal import display
from secfedner.secagg import Coordinator
from secfedner.train.assets import AssetPaths
from secfedner.train.checkpoint import Checkpointer, reopen_result
from secfedner.train.corpus import DataPaths, digest_of
from secfedner.train.digests import is_digest_of, keyed
from secfedner.train.gains import Federated, Gain, load_gains, save_gains
from secfedner.train.job import (
    ComputeOptions,
    Job,
    RunRequest,
    introduce,
    new_job,
    resumed_job,
)
from secfedner.train.run_folder import Result, RunFolder
from secfedner.train.schedule import Census, Preparation, Schedule, Step, Training
from secfedner.train.server_optimizer import SharedState
from secfedner.train.site import FederatedSite, Reply
from secfedner.train.workers import SitePool, call
from secfedner.vocab.census import word_count
from secfedner.vocab.encoder.encoder import Encoder
from secfedner.vocab.vectors import Vectors

# With recovery, a site sends an offer, an upload, a pledge and a release.
_RECOVERY_STAGES = 4


def run(
    plan: Plan | None = None,
    *,
    train: Source | None = None,
    sites: Sequence[Source] | None = None,
    dev: Source | None = None,
    test: Source | None = None,
    site_tests: Sequence[Source] | None = None,
    site_devs: Sequence[Source] | None = None,
    vectors: PathLike | None = None,
    encoder: PathLike | None = None,
    initial_model: PathLike | None = None,
    public_examples: PathLike | None = None,
    teacher: PathLike | None = None,
    unlabelled: Source | None = None,
    site_unlabelled: Sequence[Source] | None = None,
    dataset: str | None = None,
    epsilon_limit: float | None = None,
    no_dp: bool = False,
    out: PathLike | None = None,
    resume: bool = False,
    workers: int | None = None,
    device: str = "cpu",
    keep_features: bool = False,
    progress: bool = False,
) -> Result:
    """Train a tagger across sites on this machine, as `secfedner run` does.

    Data is a path, a list of paths, or a list of `Document`. With neither `train` nor `sites`, the
    run uses a generated demo corpus.

    Args:
        plan: The settings. By default, all are at their defaults.
        train: Annotated data to split among `plan.clients` sites.
        sites: Each site's own annotated data, in place of `train`.
        dev: Held-out data that is scored during training.
        test: Held-out data that is scored at the end.
        site_tests: Each site's own test data. The result's `gains` then say whether joining helped.
        site_devs: Each site's own dev data, which decides whether its fine-tuned model is kept.
        vectors: A file of public word vectors.
        encoder: A frozen transformer: a folder, or a name on the Hugging Face hub.
        initial_model: A finished model to start from, like `--from`.
        public_examples: Labelled text that anyone may read, which a private run learns from first.
        teacher: A model that labels unlabelled text, as in `secfedner distil`.
        unlabelled: Text for the teacher to label.
        site_unlabelled: Each site's own text for the teacher to label.
        dataset: A name for the data. The ε of all runs under one name is added up.
        epsilon_limit: Refuse any run that would take that total past this limit.
        no_dp: Accept a run with no noise from a private model, or on a data set with private runs.
        out: The run folder. By default, a new one under `runs/`.
        resume: Go on with the run in `out`.
        workers: The number of processes that train. By default, one for each core.
        device: `cpu`, `cuda` or `cuda:N`.
        keep_features: Keep the encoder's cache for later runs. It is as private as the text.
        progress: Show progress on stderr. Otherwise, warnings go through the `warnings` module.
    """
    if not isinstance(plan, Plan | None):
        raise wrong_type("plan", plan, "a Plan (`Plan.load` reads one from a file)")
    held_out: dict[str, Any] = {"site_tests": site_tests, "site_devs": site_devs}
    request = RunRequest(
        plan or Plan(),
        DataPaths(
            train,
            sites,
            dev,
            test,
            unlabelled=unlabelled,
            site_unlabelled=site_unlabelled,
            **held_out,
        ),
        AssetPaths.named(vectors, initial_model, encoder, public_examples, teacher),
        Account(dataset, epsilon_limit, no_dp),
    )
    folder = RunFolder.choose(optional_path("out", out), resume)
    with display() if progress else nullcontext(Progress()) as shown:
        return run_in(
            folder, request, resume, ComputeOptions(workers, device, keep_features), shown
        )


def run_in(
    folder: RunFolder,
    request: RunRequest,
    resume: bool,
    compute: ComputeOptions,
    progress: Progress,
) -> Result:
    """Start or resume a run. Bad input is refused before anything is written."""
    with compute.with_features() as compute:
        return _run_in(folder, request, resume, compute, progress)


def _run_in(
    folder: RunFolder,
    request: RunRequest,
    resume: bool,
    compute: ComputeOptions,
    progress: Progress,
) -> Result:
    identities = None
    if resume and folder.has_run:
        job = resumed_job(folder, request, progress, compute)
    else:
        folder.refuse_if_taken()
        if resume and request.data.is_demo and not request.plan.given:
            raise InputError(
                f"There is no run to resume in {folder.path}. Check --out, or give the run's "
                "whole command again."
            )
        job, identities = new_job(request, progress, compute)
        if job.encoder:
            job.encoder.check(compute.device)
        if resume:
            progress.notice(f"{folder.path} holds no run to resume, so this one starts afresh.")
    with job.budget(job.plan.names) as budget:
        if budget and identities:
            budget.require_room()
        with folder.locked():
            if identities:
                job.set_up(folder, request.data, identities, budget)
            if folder.result_path.exists():
                progress.notice(f"{folder.path} is already finished.")
                result = reopen_result(job, folder)
            else:
                introduce(job, folder, compute, progress)
                job.encode(compute, progress)
                result = simulate(job, folder, budget, compute, progress)
            folder.erase_simulation()
            gains = _gains(job, folder, compute, progress)
    # Notes that may be other than the run's must not be measured for its card.
    write_run_page(folder, job if folder.inputs()["digests"].can_be_checked else None)
    return replace(result, gains=list(map(asdict, gains))) if gains else result


def _gains(job: Job, folder: RunFolder, compute: ComputeOptions, progress: Progress) -> list[Gain]:
    """They are measured again only if the sites' held-out data has changed."""
    sites, (gains, scored_on) = job.corpus.by_site, load_gains(folder.gains_path)
    digest = digest_of([sentences_of(each) for site in sites for each in (site.dev, site.test)])
    if sites and not is_digest_of(scored_on, digest):
        model = load_model(folder.model_path, None, job.encoder, progress)
        federated = Federated(job.plan, *model, folder.initial_weights(), compute, progress)
        save_gains(folder.gains_path, gains := list(map(federated.gain_of, sites)), keyed(digest))
    return gains


def simulate(
    job: Job, folder: RunFolder, budget: Budget | None, compute: ComputeOptions, progress: Progress
) -> Result:
    plan, book = job.plan, Checkpointer(job, folder, budget, progress)
    setups = [
        book.site_setup(name, folder.identity(name), holding, compute.device)
        for name, holding in zip(plan.names, job.corpus.holdings, strict=True)
    ]
    sent_before = book.run.bytes_sent

    def checkpoint(is_over: bool) -> None:
        book.run.bytes_sent = sent_before + federation.bytes_sent
        book.checkpoint(federation.state, spec, is_over)

    with SitePool(setups, compute.processes).running() as sites:
        federation = SimulatedFederation(plan, sites, Coordinator(plan.terms), book.release)
        spec = federation.prepare(job.assets.vectors, job.encoder, progress)
        book.announce_start(spec)
        for step in federation.remaining(book.is_spent):
            # The last round is scored and stored while the workers train. It is on disk before any
            # message of this step is relayed, so a restart never goes back further than one round.
            if isinstance(step, Training):
                dropouts = simulated_dropouts(plan, step)
                present = federation.take(step, dropouts, partial(checkpoint, False))
                book.count_epochs(list(map(plan.names.index, present)))
            else:
                federation.take(step, {}, partial(checkpoint, True))
        book.run.bytes_sent = sent_before + federation.bytes_sent
        return book.finish(federation.state, spec)


class SimulatedFederation:
    """Carries real messages between the sites and a coordinator. The audit drives one too."""

    def __init__(
        self,
        plan: ResolvedPlan,
        sites: SitePool,
        coordinator: Coordinator,
        release: Callable[[str, Reply], bytes | None],
    ) -> None:
        """It opens a key epoch. `release` gives a reply's message, once that may leave."""
        self._plan, self._sites, self._coordinator, self._release = (
            plan,
            sites,
            coordinator,
            release,
        )
        self._schedule = Schedule(plan, is_simulated=True)
        self.bytes_sent = 0
        self.state = SharedState()  # a copy of the sites', after the last exchange
        self._relay(sites.run(call(FederatedSite.open_epoch, plan.names)), {})

    def prepare(
        self, vectors: Vectors | None, encoder: Encoder | None, progress: Progress
    ) -> ModelSpec:
        """Take the steps that come before training, and return the model's spec."""
        for step in takewhile(lambda step: isinstance(step, Preparation), self.remaining()):
            self.take(step, {})
            if isinstance(step, Census):
                progress.notice(
                    f"The census found {word_count(self.state.census):,} words that "
                    f"{step.min_sites} or more sites use."
                )
        key = self._sites.ask(FederatedSite.vocabulary_key, self._plan.names[0])
        return spec_for(self._plan, vectors, key, self.state.census, encoder)

    def remaining(self, is_spent: Callable[[], bool] = lambda: False) -> Iterator[Step]:
        return self._schedule.remaining(self.state, is_spent)

    def take(
        self, step: Step, dropouts: Mapping[str, int], meanwhile: Callable[[], None] | None = None
    ) -> list[str]:
        """Returns the sites that took part. `meanwhile` ends before any message is relayed."""
        absent = [name for name in self._plan.names if dropouts.get(name) == 0]
        present = [name for name in self._plan.names if name not in absent]
        calls = [call(FederatedSite.begin, present, step)]
        if isinstance(step, Training):
            calls.append(call(FederatedSite.sit_out, absent, step))
        replies = self._sites.run(*calls)
        if meanwhile:
            meanwhile()
        self._schedule.open(self._coordinator, step, word_count(self.state.census))
        self._relay(replies, dropouts)
        return present

    def _relay(self, replies: Iterator[tuple[str, Reply]], dropouts: Mapping[str, int]) -> None:
        """Until the coordinator waits for nothing."""
        stage = 0
        while self._coordinator.waiting_for:
            self._deliver(replies, {name for name, first in dropouts.items() if first <= stage})
            recipients: dict[bytes, list[str]] = {}
            for name, message in self._coordinator.close().items():
                recipients.setdefault(message, []).append(name)
            calls = (call(FederatedSite.receive, to, each) for each, to in recipients.items())
            replies = self._sites.run(*calls)
            stage += 1
        self._deliver(replies, set())
        self.state = self._sites.ask(FederatedSite.snapshot, self._plan.names[0])

    def _deliver(self, replies: Iterator[tuple[str, Reply]], silent: set[str]) -> None:
        for name, reply in replies:
            if (message := self._release(name, reply)) and name not in silent:
                self.bytes_sent += len(message)
                self._coordinator.receive(message)
        # A simulated site has no faulty machine, so a bad message is a bug.
        for error in self._coordinator.refusals():
            raise error


def simulated_dropouts(plan: ResolvedPlan, step: Training) -> dict[str, int]:
    """The sites that go silent in this round, each with the first stage that it misses."""
    rng = np.random.default_rng([plan.seed, step.round, 0xD509])
    stages = _RECOVERY_STAGES if plan.terms.masked else 1
    return {
        n: int(rng.integers(stages)) for n in plan.names if rng.random() < plan.simulate_dropout
    }
