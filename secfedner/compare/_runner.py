"""Run a comparison in its folder, and write its table."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from secfedner._files import write_bytes, write_json
from secfedner._privacy.accountant import statement
from secfedner._privacy.budget import Account, total_spent
from secfedner._progress import Progress
from secfedner._report.exports import as_csv, as_json
from secfedner._report.pages import write_page, write_run_page
from secfedner._report.rows import Finished, Row, caveats, describe
from secfedner._report.terminal import display
from secfedner.compare._request import Request
from secfedner.compare._trials import Trial, trials_for
from secfedner.errors import InputError, RunError
from secfedner.federation._folder import RunFolder, choose_path, locked_folder
from secfedner.federation._machine import ComputeOptions
from secfedner.federation._preparation import resumed_job
from secfedner.federation._run import run_in

_MARKER, _REQUEST = ".secfedner-comparison", "request.json"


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
    folder: Path, asked: Request, limit: float | None, resume: bool, compute: ComputeOptions
) -> Comparison:
    """Bad input is refused before anything is written."""
    request = _request_in(folder, asked, resume)
    account = Account(request.dataset, limit)
    if request.alone and request.dataset:
        raise InputError(
            "--alone trains without differential privacy, which a --dataset's ledger cannot "
            "account for. Leave out one of the two."
        )
    with display() as progress:
        trials, not_run = trials_for(request, account, progress)
        for name, reason in not_run.items():
            progress.warn(f"Not running {name}. {reason}")
    distinct = {each.key: each for trial in trials for each in (trial, *trial.alone)}
    finished, failed = {}, {}
    with locked_folder(folder, _MARKER):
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


def _request_in(folder: Path, asked: Request, resume: bool) -> Request:
    if has_comparison(folder):
        if not resume:
            raise InputError(
                f"{folder} already holds a comparison. Add --resume to go on with it, "
                "or choose another folder with --out."
            )
        return asked.or_else(Request.load(folder / _REQUEST))
    ours = (_MARKER, ".lock", _REQUEST)
    if folder.exists() and not (
        folder.is_dir() and all(entry.name.startswith(ours) for entry in folder.iterdir())
    ):
        raise InputError(f"{folder} is not an empty folder. Choose another one with --out.")
    if resume and asked == Request():
        raise InputError(
            f"There is no comparison to resume in {folder}. Check --out, or give the whole "
            "command again."
        )
    return asked


def _check_earlier_runs(folder: Path, trials: Iterable[Trial], account: Account) -> None:
    """A refusal to resume is about the whole command, so it comes before any training."""
    for trial in trials:
        if (earlier := RunFolder(trial.folder_in(folder))).has_run:
            resumed_job(earlier, trial.plan, trial.sources, trial.pretrained, account, Progress())


def _totals(trials: Iterable[Trial], account: Account) -> list[str]:
    if not (name := account.dataset):
        return []
    return [
        f"All runs on the data set {name}, when this comparison ended: "
        f"{statement(total_spent(name, delta or 0), delta, unit)}."
        for delta, unit in dict.fromkeys((t.plan.delta, t.plan.dp_unit) for t in trials)
    ]


def _run(
    trial: Trial, folder: RunFolder, place: str, account: Account, compute: ComputeOptions
) -> Finished:
    with display() as progress:
        progress.notice(f"[{place}] {trial.name}")
        plan, sources, resume = trial.plan, trial.sources, folder.has_run
        run_in(folder, plan, sources, trial.pretrained, account, resume, compute, progress)
    write_run_page(folder)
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
        )
        for group in groups.values()
    ]
