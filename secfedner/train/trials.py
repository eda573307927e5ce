"""The runs of a comparison. Every one is checked before any is trained."""

import itertools
import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

from secfedner._progress import Progress
from secfedner.data.document import Sentence, Tokenised, join_sentences, labels_of, passages_of
from secfedner.errors import InputError
from secfedner.plan.plan import Plan
from secfedner.plan.rules import refuse
from secfedner.plan.settings import Settings
from secfedner.plan.starting import check_start
from secfedner.privacy.account import Account, require_leave_for_no_dp
from secfedner.report.rows import by_reason, describe
from secfedner.runs.digests import keyed
from secfedner.runs.folder import RunFolder
from secfedner.starter.demo import DEMO_SITES, generate_demo
from secfedner.train.assets import AssetPaths, encoder_pins, open_plan_encoder
from secfedner.train.compute import ComputeOptions
from secfedner.train.corpus import Corpus, digest_of
from secfedner.train.floor import check_floor
from secfedner.train.grid import (
    USUAL_EPSILON,
    Axes,
    Cell,
    cells,
    plan_of,
    settings_alone,
    shown_settings,
    used,
    vectors_of,
    with_default_question,
    with_labels,
)
from secfedner.train.grid_request import GridRequest, RunKeys
from secfedner.train.job import preview
from secfedner.train.request import RunRequest, check_account
from secfedner.train.resume import resumed_job
from secfedner.train.sources import DataPaths
from secfedner.vocab import named_vectors
from secfedner.vocab.encoder.files import EncoderFiles
from secfedner.vocab.vector_files import VectorFiles, each_file
from secfedner.vocab.vectors import open_vectors

_FOLDER_NAME_LENGTH = 80
_UNASKED_SPEND = (
    "A comparison spends the ε of a --dataset only if you ask for it. Give --epsilon, or leave out "
    "--dataset."
)


@dataclass(frozen=True)
class Trial:
    """One run of a comparison: a federation, or one of its sites alone."""

    cell: Cell
    shown: Cell
    sources: DataPaths
    keys: RunKeys
    site: str | None = None  # that trains alone
    site_digest: str = ""
    site_name: str = ""  # its own
    alone: list["Trial"] = field(default_factory=list)

    @property
    def plan(self) -> Plan:
        return plan_of(used(self.cell))

    @property
    def vectors(self) -> VectorFiles | None:
        return vectors_of(used(self.cell))

    @property
    def missing_vectors(self) -> list[Path]:
        """The names of those that it needs, and that are yet to be downloaded."""
        return list(filter(named_vectors.is_missing, each_file(self.vectors)))

    def request(self, account: Account) -> RunRequest:
        assets = AssetPaths.named(self.vectors, encoder=self.cell.get("encoder"))
        if self.plan.epsilon:
            account = replace(account, no_dp=False)
        return RunRequest(self.plan, self.sources, assets, account)

    @property
    def name(self) -> str:
        settings = describe(self.shown | {"seed": self.plan.seed})
        return f"{settings} {self.site_name} alone" if self.site else settings

    @property
    def key(self) -> str:
        """It follows from all that was asked of the run, and not from the rest of the grid."""
        return self._key_with(keyed(self.site_digest) if self.site else "")

    def _key_with(self, site_digest: str) -> str:
        settings = used(self.cell) | {"seed": self.plan.seed}
        return self.keys.key(settings, self.sources.synthetic, site_digest)

    def folder_in(self, parent: Path) -> RunFolder:
        found = list(parent.glob(f"*-{self.key}"))
        if self.keys.may_be_plain:
            found += parent.glob(f"*-{self._key_with(self.site_digest)}")
        readable = re.sub(r"[^a-z0-9.]+", "-", self.name.lower())[:_FOLDER_NAME_LENGTH]
        return RunFolder(found[0] if found else parent / f"{readable}-{self.key}")


class Trials:
    """A comparison's `ready` runs, and in `not_run` why each other row cannot be run."""

    def __init__(
        self, request: GridRequest, folder: Path, account: Account, progress: Progress
    ) -> None:
        self.request, self._folder = request, folder
        self.account, self._progress = account, progress
        # Opening an encoder reads all its weights, so cells that share one open it once.
        self._encoders: dict[tuple[object, ...], EncoderFiles | None] = {}
        self._refused: list[tuple[Cell, InputError]] = []
        self.ready: list[Trial] = []
        self.not_run: dict[str, str] = {}

        sources = _sources(request)
        axes = self._axes(has_site_tests=bool(sources.site_tests))
        self._unasked = [name for name in axes if name not in request.axes]
        for cell in cells(axes):
            self._add(Trial(cell, shown_settings(cell, axes), sources, request.keys))
        self._refuse_mistakes()
        self._impossible = by_reason(self.not_run)

    def missing_vectors(self) -> list[str]:
        """The names of those that some runs need, and that are yet to be downloaded."""
        names = (str(name) for trial in self.ready for name in trial.missing_vectors)
        return list(dict.fromkeys(names))

    def require_vectors(self, progress: Progress) -> None:
        """The runs whose vectors are still missing are left out."""
        waiting = [trial for trial in self.ready if trial.missing_vectors]
        self.ready = [trial for trial in self.ready if not trial.missing_vectors]
        for trial in waiting:
            command = named_vectors.command_for(trial.missing_vectors[0])
            if not self.ready:
                raise InputError(
                    f"Every run needs public vectors. Give --vectors, or run: {command}"
                )
            self.not_run[describe(trial.shown)] = (
                f"It needs public vectors. Get them with: {command}"
            )
        for path in {named_vectors.file_for(trial.vectors) for trial in self.ready}:
            if path:
                open_vectors(path, progress)

    def introduce(self, progress: Progress) -> None:
        """The default question always has cells that cannot be run, so those are no warning."""
        is_default = "vocab" in self._unasked
        if is_default:
            progress.notice(
                f"With no list of values, this is the default comparison: {len(self.distinct())} "
                "runs. For fewer, give --stand-ins on, --epsilon none, or a list of your own."
            )
        for name, reason in by_reason(self.not_run).items():
            is_expected = is_default and name in self._impossible
            say = progress.notice if is_expected else progress.warn
            say(f"Not running {name}. {reason}")

    def first_of_each_row(self) -> set[str]:
        """The key of each row's first seed."""
        rows: dict[str, str] = {}
        for trial in self.ready:
            rows.setdefault(describe(trial.shown), trial.key)
        return set(rows.values())

    def distinct(self) -> list[Trial]:
        """In the order in which to run them."""
        every = {each.key: each for trial in self.ready for each in (trial, *trial.alone)}
        if not self.account.dataset:
            return list(every.values())
        # A run without noise needs --no-dp once a private one is in the ledger, so it goes first.
        return sorted(every.values(), key=lambda trial: trial.plan.epsilon is not None)

    def _axes(self, has_site_tests: bool) -> Axes:
        request = self.request
        axes = dict(with_default_question(request.axes, request.alone or has_site_tests))
        if request.dataset and "epsilon" in axes.keys() - request.axes.keys():
            del axes["epsilon"]
            self.not_run[describe({"epsilon": USUAL_EPSILON})] = _UNASKED_SPEND
        return axes

    def _add(self, trial: Trial) -> None:
        try:
            asked = plan_of(trial.cell)
            refuse(asked)
            has_begun = trial.folder_in(self._folder).has_run
            found = None if has_begun else self._preview(asked, trial)
        except InputError as error:
            self._refused.append((trial.cell, error))
            self.not_run[describe(trial.shown)] = str(error)
            return
        # A refusal from here on is about the whole command.
        plan, corpus = found or self._reopen(trial)
        if not corpus.test and not corpus.dev:
            raise InputError("--preset paper trains on the dev set, so it needs --test to score.")
        check_account(plan, trial.request(self.account).account)
        if plan.epsilon is None and not has_begun:
            require_leave_for_no_dp(self.account)
        # With their own held-out data, the sites train alone as part of each run.
        if self.request.alone and plan.clients > 1 and not trial.sources.site_tests:
            for lone in self._alone(trial, corpus, plan):
                if lone.folder_in(self._folder).has_run:
                    self._reopen(lone)
                trial.alone.append(lone)
        self.ready.append(trial)

    def _preview(self, asked: Plan, trial: Trial) -> tuple[Settings, Corpus]:
        name = trial.cell.get("encoder")
        encoder = name, asked.encoder_digest, asked.encoder_layers, asked.encoder_revision
        if encoder not in self._encoders:
            self._encoders[encoder] = open_plan_encoder(asked, name, self._progress)
        pins = encoder_pins(asked, self._encoders[encoder])
        plan, corpus, facts = preview(asked, trial.sources, pins)
        refuse(plan)
        check_floor(plan, corpus)
        corpus.require_plans_language()
        check_start(plan, facts, asked.as_from_file(self.request.from_file), corpus.overlaps.places)
        return plan, corpus

    def _reopen(self, trial: Trial) -> tuple[Settings, Corpus]:
        """A run that has begun has its own plan, whatever the defaults are."""
        folder, request = trial.folder_in(self._folder), trial.request(self.account)
        job = resumed_job(folder, request, Progress(), ComputeOptions())
        return job.plan, job.corpus

    def _refuse_mistakes(self) -> None:
        """Some values only clash with others. One that is given now, and fits nowhere, is wrong."""
        for cell, refusal in self._refused:
            if not self.ready:
                raise refusal
            for name in cell.keys() - {*self.request.from_earlier, *self._unasked}:
                if not any((name, cell[name]) in trial.cell.items() for trial in self.ready):
                    raise refusal

    def _alone(self, joined: Trial, corpus: Corpus, plan: Settings) -> Iterator[Trial]:
        """Each site gets the sentences that it had in the federation, and the same held-out set."""
        cell = settings_alone(joined.cell)
        shown = {name: cell[name] for name in joined.shown if name in cell.keys() - {"clients"}}
        shown |= {name: joined.shown[name] for name in shown.keys() & {"vectors", "encoder"}}
        scored = _as_cut(corpus.test or corpus.dev, plan, by_document=bool(plan.memory))
        held_out = [replace(each, subject=None) for each in scored]
        # A preset trains on the dev set.
        is_test = corpus.test or plan.preset
        for (key, name), sentences in zip(corpus.shown.items(), corpus.sites, strict=True):
            if not any(sentence.spans for sentence in sentences):
                row = f"{describe(joined.shown)} {name} alone".strip()
                self.not_run[row] = "The site has no entities."
                continue
            sources = DataPaths(
                sites=[_as_cut(sentences, plan)],
                dev=None if is_test else held_out,
                test=held_out if is_test else None,
                synthetic=corpus.synthetic,
            )
            own = with_labels(cell, labels_of(sentences))
            yield Trial(own, shown, sources, joined.keys, key, digest_of([sentences]), name)


def _sources(request: GridRequest) -> DataPaths:
    data, axes = request.data, request.axes
    if not data.is_demo and data.dev is None and data.test is None and not data.site_tests:
        raise InputError("A comparison needs held-out data to score. Add --test or --dev.")
    if not data.paths() and (len(axes.get("clients", ())) > 1 or "split" in axes):
        # The demo's text depends on its number of sites, and every row must get the same text.
        demo = generate_demo(DEMO_SITES)
        pooled = [document for site in demo.sites for document in site]
        return DataPaths(train=pooled, dev=demo.dev, test=demo.test, synthetic=True)
    return data


def _as_cut(
    sentences: list[Sentence], plan: Settings, by_document: bool = False
) -> list[Tokenised]:
    """Each owner becomes a subject, so that rare words are counted as in the federation."""
    owned = (tuple(group) for _, group in itertools.groupby(sentences, lambda s: s.owner))
    groups = passages_of(sentences) if plan.encoder_digest or by_document else owned
    documents = (join_sentences(group, str(group[0].owner)) for group in groups)
    return [replace(d, cut_by=plan.tokeniser, is_viewed=bool(plan.variation)) for d in documents]
