"""`secfedner compare`: from lists of values to the distinct runs, and then to one table.

Every run is checked before any is trained.
"""

import hashlib
import itertools
import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

from secfedner._files import stored_json, write_bytes, write_json
from secfedner._progress import Progress
from secfedner.data.demo import generate_demo
from secfedner.data.document import Sentence, Tokenised, join_sentences, passages_of
from secfedner.errors import InputError, RunError
from secfedner.plan.plan import Plan
from secfedner.plan.rules import refuse
from secfedner.plan.starting import check_start
from secfedner.privacy.account import Account, require_leave_for_no_dp, total_in_words, total_spent
from secfedner.report.pages import write_page
from secfedner.report.rows import Finished, Row, as_csv, as_json, caveats, describe
from secfedner.report.terminal import display
from secfedner.runs.digests import keyed
from secfedner.runs.folder import RunFolder, choose_path, locked_folder
from secfedner.train.assets import AssetPaths, encoder_pins, open_plan_encoder
from secfedner.train.compute import ComputeOptions
from secfedner.train.corpus import Corpus, digest_of
from secfedner.train.dataset import DEMO_SITES
from secfedner.train.grid import (
    Cell,
    cells,
    plan_of,
    settings_alone,
    shown_settings,
    used,
    vectors_of,
    with_default_question,
)
from secfedner.train.job import preview
from secfedner.train.request import RunRequest, check_account
from secfedner.train.resume import resumed_job
from secfedner.train.run import run_in
from secfedner.train.sources import DataPaths
from secfedner.vocab import named_vectors
from secfedner.vocab.encoder.files import EncoderFiles
from secfedner.vocab.vectors import open_vectors

_REQUEST_VERSION = 1
_FOLDER_NAME_LENGTH = 80
_MARKER, _REQUEST = ".secfedner-comparison", "request.json"


@dataclass(frozen=True)
class GridRequest:
    """`axes` has a list of values for each setting, and for `vectors`. None is the default.

    request.json keeps this, so that `--resume` needs no flags.
    """

    axes: dict[str, list[Any]] = field(default_factory=dict)
    sources: dict[str, Any] = field(default_factory=dict)
    alone: bool = False
    dataset: str | None = None

    def or_else(self, earlier: "GridRequest") -> "GridRequest":
        """Flags that are given again replace the earlier ones, so that a grid can grow."""
        gives_data = self.sources.keys() & {"train", "sites"}
        unneeded = ("train", "sites") if gives_data else ()
        kept = {name: paths for name, paths in earlier.sources.items() if name not in unneeded}
        return GridRequest(
            earlier.axes | self.axes,
            kept | self.sources,
            self.alone or earlier.alone,
            self.dataset or earlier.dataset,
        )

    def save(self, path: Path) -> None:
        write_json(path, {"version": _REQUEST_VERSION, **asdict(self)})

    @classmethod
    def load(cls, path: Path) -> "GridRequest":
        with stored_json(path, _REQUEST_VERSION) as stored:
            axes = {name: list(values) for name, values in dict(stored["axes"]).items()}
            sources = DataPaths(**stored["sources"]).paths()
            return cls(axes, sources, bool(stored["alone"]), stored["dataset"])


@dataclass(frozen=True)
class Trial:
    cell: Cell
    shown: Cell
    sources: DataPaths
    site: str | None = None  # that trains alone
    site_digest: str = ""
    site_name: str = ""  # its own
    alone: list["Trial"] = field(default_factory=list)

    @property
    def plan(self) -> Plan:
        return plan_of(used(self.cell))

    @property
    def vectors(self) -> Path | None:
        return vectors_of(used(self.cell))

    def request(self, account: Account) -> RunRequest:
        assets = AssetPaths.named(self.vectors, encoder=self.cell.get("encoder"))
        if self.plan.epsilon:
            account = replace(account, no_dp=False)
        return RunRequest(self.plan, self.sources, assets, account)

    @property
    def name(self) -> str:
        site = f" {self.site_name} alone" if self.site else ""
        return f"{describe(self.shown | {'seed': self.plan.seed})}{site}"

    @property
    def key(self) -> str:
        """It follows from all that was asked of the run, and not from the rest of the grid."""
        return self._key_with(self.site_digest and keyed(self.site_digest))

    def _key_with(self, site_digest: str) -> str:
        given = used(self.cell) | {"seed": self.plan.seed}
        facts = [given, self.sources.synthetic, site_digest]
        return hashlib.sha256(json.dumps(facts, sort_keys=True).encode()).hexdigest()[:10]

    def folder_in(self, parent: Path) -> Path:
        """A stored comparison may have named a lone site's folder by its data's plain digest."""
        readable = re.sub(r"[^a-z0-9.]+", "-", self.name.lower())[:_FOLDER_NAME_LENGTH]
        keys = self.key, self._key_with(self.site_digest)
        found = (folder for key in keys for folder in parent.glob(f"*-{key}"))
        return next(found, parent / f"{readable}-{self.key}")


def trials_for(
    request: GridRequest,
    folder: Path,
    account: Account,
    from_file: frozenset[str],
    progress: Progress,
) -> tuple[list[Trial], dict[str, str]]:
    """The runs, and for each row that cannot be run, why not."""
    axes = with_default_question(request.axes, request.alone or "site_tests" in request.sources)
    sources = _sources(request)
    trials, not_run, refused = [], {}, []
    # Opening an encoder reads all its weights, so cells that share one open it once.
    encoders: dict[tuple[object, ...], EncoderFiles | None] = {}
    for cell in cells(axes):
        trial = Trial(cell, shown_settings(cell, axes), sources)
        try:
            refuse(asked := plan_of(cell))
            key = (
                cell.get("encoder"),
                asked.encoder_digest,
                asked.encoder_layers,
                asked.encoder_revision,
            )
            if key not in encoders:
                encoders[key] = open_plan_encoder(asked, cell.get("encoder"), progress)
            plan, corpus, facts = preview(
                asked,
                sources,
                encoder_pins(asked, encoders[key]),
            )
            refuse(plan)
            if not RunFolder(trial.folder_in(folder)).has_run:
                check_start(plan, facts, asked.as_from_file(from_file), corpus.overlaps.places)
        except InputError as error:
            refused.append((cell, error))
            not_run[describe(trial.shown)] = str(error)
            continue
        if not corpus.test and not corpus.dev:
            raise InputError("--preset paper trains on the dev set, so it needs --test to score.")
        check_account(plan, trial.request(account).account)
        # With their own held-out data, the sites train alone as part of each run.
        if request.alone and plan.clients > 1 and not sources.site_tests:
            trial.alone.extend(_alone(trial, corpus, plan, not_run))
        trials.append(trial)
    # Some values only clash with others. One that fits nowhere is a mistake.
    for cell, refusal in refused:
        if not trials or any(all(i not in t.cell.items() for t in trials) for i in cell.items()):
            raise refusal
    waiting = [trial for trial in trials if named_vectors.is_missing(trial.vectors)]
    commands = [named_vectors.command_for(trial.vectors) for trial in waiting]
    if len(waiting) == len(trials):
        raise InputError(f"Every run needs public vectors. Give --vectors, or run: {commands[0]}")
    for trial, command in zip(waiting, commands, strict=True):
        not_run[describe(trial.shown)] = f"It needs public vectors. Get them with: {command}"
    ready = [trial for trial in trials if not named_vectors.is_missing(trial.vectors)]
    for path in {named_vectors.file_for(trial.vectors) for trial in ready}:
        if path:
            open_vectors(path, progress)
    return ready, not_run


def _sources(request: GridRequest) -> DataPaths:
    sources, axes = DataPaths(**request.sources), request.axes
    if not sources.is_demo and not (sources.dev or sources.test or sources.site_tests):
        raise InputError("A comparison needs held-out data to score. Add --test or --dev.")
    if not request.sources and (len(axes.get("clients", ())) > 1 or "split" in axes):
        # The demo's text depends on its number of sites, and every row must get the same text.
        demo = generate_demo(DEMO_SITES)
        pooled = [document for site in demo.sites for document in site]
        return DataPaths(pooled, None, demo.dev, demo.test, synthetic=True)
    return sources


def _alone(joined: Trial, corpus: Corpus, plan: Plan, not_run: dict[str, str]) -> Iterator[Trial]:
    """Each site gets the sentences that it had in the federation, and the same held-out set."""
    cell = settings_alone(joined.cell)
    shown = {name: cell[name] for name in joined.shown if name in cell.keys() - {"clients"}}
    shown |= {name: joined.shown[name] for name in shown.keys() & {"vectors", "encoder"}}
    scored = _as_cut(corpus.test or corpus.dev, plan, by_document=bool(plan.memory))
    held_out = [replace(each, subject=None) for each in scored]
    dev, test = (None, held_out) if corpus.test else (held_out, None)
    for (key, name), sentences in zip(corpus.shown.items(), corpus.sites, strict=True):
        if not any(sentence.spans for sentence in sentences):
            not_run[f"{describe(joined.shown)} {name} alone".strip()] = "The site has no entities."
            continue
        sources = DataPaths(None, [_as_cut(sentences, plan)], dev, test, corpus.synthetic)
        if plan.preset:
            sources = replace(sources, dev=None, test=held_out)
        yield Trial(cell, shown, sources, key, digest_of([sentences]), name)


def _as_cut(sentences: list[Sentence], plan: Plan, by_document: bool = False) -> list[Tokenised]:
    """Each owner becomes a subject, so that rare words are counted as in the federation."""
    owned = (tuple(group) for _, group in itertools.groupby(sentences, lambda s: s.owner))
    groups = passages_of(sentences) if plan.encoder_digest or by_document else owned
    return [
        replace(
            join_sentences(g, str(g[0].owner)),
            cut_by=plan.tokeniser,
            is_viewed=bool(plan.variation),
        )
        for g in groups
    ]


@dataclass(frozen=True)
class Comparison:
    rows: list[Row]
    not_run: dict[str, str]
    notes: list[str]
    failures: int
    json: dict[str, Any]


def choose_folder(out: Path | None, resume: bool) -> Path:
    return choose_path(out, resume, _MARKER, "compare-")


def has_comparison(folder: Path) -> bool:
    return (folder / _REQUEST).is_file()


def compare_in(
    folder: Path,
    asked: GridRequest,
    account: Account,
    resume: bool,
    compute: ComputeOptions,
    from_file: frozenset[str] = frozenset(),
) -> Comparison:
    """Bad input is refused before anything is written."""
    request = _request_in(folder, asked, resume)
    # A list with `none` in it says as plainly as --no-dp that some runs have no noise.
    no_dp = account.no_dp or None in request.axes.get("epsilon", ())
    account = Account(request.dataset, account.limit, no_dp)
    if request.alone and request.dataset:
        raise InputError(
            "--alone trains without differential privacy, which would make the total of the "
            "--dataset unbounded. Leave out one of the two."
        )
    with display() as progress:
        trials, not_run = trials_for(request, folder, account, from_file, progress)
        for name, reason in not_run.items():
            progress.warn(f"Not running {name}. {reason}")
    distinct = {each.key: each for trial in trials for each in (trial, *trial.alone)}
    finished, failed = {}, {}
    with locked_folder(folder, _MARKER), compute.with_features() as compute:
        _check_earlier_runs(folder, distinct.values(), account)
        request.save(folder / _REQUEST)
        for number, (key, trial) in enumerate(distinct.items(), start=1):
            place, run_folder = f"{number}/{len(distinct)}", RunFolder(trial.folder_in(folder))
            try:
                finished[key] = _run(trial, run_folder, place, account, compute)
            except (InputError, RunError) as error:
                # A run that diverges, or finds its ε spent, should not cost the rest of the grid.
                failed[trial.name] = f"It failed: {error}"
        if not (rows := _rows(trials, finished)):
            raise RunError("No run finished. {}: {}".format(*next(iter(failed.items()))))
        not_run |= failed
        notes = caveats(rows) + _totals(trials, account)
        table = as_json(rows, not_run, notes)
        write_json(folder / "comparison.json", table)
        write_bytes(folder / "comparison.csv", as_csv(table))
        write_page(folder / "report.html", "Comparison", rows, not_run, notes)
    return Comparison(rows, not_run, notes, len(failed), table)


def _request_in(folder: Path, asked: GridRequest, resume: bool) -> GridRequest:
    if has_comparison(folder):
        if not resume:
            raise InputError(
                f"{folder} already holds a comparison. Add --resume to go on with it, "
                "or choose another folder with --out."
            )
        return asked.or_else(GridRequest.load(folder / _REQUEST))
    ours = (_MARKER, ".lock", _REQUEST)
    if folder.exists() and not (
        folder.is_dir() and all(entry.name.startswith(ours) for entry in folder.iterdir())
    ):
        raise InputError(f"{folder} is not an empty folder. Choose another one with --out.")
    if resume and asked == GridRequest():
        raise InputError(
            f"There is no comparison to resume in {folder}. Check --out, or give the whole "
            "command again."
        )
    return asked


def _check_earlier_runs(folder: Path, trials: Iterable[Trial], account: Account) -> None:
    """A refusal to resume is about the whole command, so it comes before any training."""
    for trial in trials:
        if (earlier := RunFolder(trial.folder_in(folder))).has_run:
            resumed_job(earlier, trial.request(account), Progress(), ComputeOptions())
        elif trial.plan.epsilon is None:
            require_leave_for_no_dp(account)


def _totals(trials: Iterable[Trial], account: Account) -> list[str]:
    if not (name := account.dataset):
        return []
    return [
        f"All runs on the data set {name}, when this comparison ended: "
        f"{total_in_words(total_spent(name, delta), delta, unit)}."
        for delta, unit in dict.fromkeys(t.plan.target[1:] for t in trials if t.plan.target)
    ]


def _run(
    trial: Trial, folder: RunFolder, place: str, account: Account, compute: ComputeOptions
) -> Finished:
    with display() as progress:
        progress.notice(f"[{place}] {trial.name}")
        run_in(folder, trial.request(account), folder.has_run, compute, progress)
    return Finished.load(folder)


def _rows(trials: Iterable[Trial], finished: dict[str, Finished]) -> list[Row]:
    """A row for each group of trials that differ in their seed alone."""
    groups: dict[tuple[str, str | None], list[Trial]] = {}
    for trial in trials:
        if trial.key in finished:
            groups.setdefault((describe(trial.shown), trial.site), []).append(trial)
    return [
        Row(
            group[0].shown,
            [finished[key] for key in dict.fromkeys(trial.key for trial in group)],
            group[0].site,
            _rows((each for trial in group for each in trial.alone), finished),
            group[0].site_name,
        )
        for group in groups.values()
    ]
