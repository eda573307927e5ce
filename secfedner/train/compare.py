"""A comparison: a run for each combination of settings, and their scores in one table."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

from secfedner._files import stored_json, write_bytes, write_json
from secfedner._progress import Progress
from secfedner.errors import InputError, RunError
from secfedner.privacy.account import total_in_words, total_spent
from secfedner.report.pages import write_page
from secfedner.report.peer import PLANTED, Peer
from secfedner.report.rows import (
    Finished,
    Row,
    as_csv,
    as_json,
    by_reason,
    caveats,
    describe,
    score_table,
    verdicts,
)
from secfedner.report.terminal import display
from secfedner.runs.folder import RunFolder, choose_path, locked_folder, require_only
from secfedner.runs.notebook import scores_html
from secfedner.train.compute import ComputeOptions
from secfedner.train.grid_request import GridRequest
from secfedner.train.request import RunRequest
from secfedner.train.run import run_in
from secfedner.train.trials import Trial, Trials

Measure = Callable[[RunRequest, ComputeOptions, Progress], Peer | None]
_MARKER, _REQUEST = ".secfedner-comparison", "request.json"
_PEER, _PEER_VERSION = "peer.json", 1


@dataclass(frozen=True, kw_only=True)
class Comparison:
    """What `compare` returns. In a notebook, it displays as a table.

    Attributes:
        not_run: Why each missing row is missing, by its name.
        notes: What the table does not show, such as the data set's total ε.
        failures: The number of runs that failed. They are in `not_run` too.
        lacks_vectors: Whether some runs wait for vectors that are not downloaded.
        folder: It holds the runs, report.html, comparison.csv and comparison.json.
    """

    table: Sequence[Row] = field(repr=False)
    not_run: Mapping[str, str]
    notes: Sequence[str]
    failures: int
    lacks_vectors: bool
    folder: Path

    @property
    def rows(self) -> list[dict[str, Any]]:
        """A dict for each row, as in comparison.json. `pandas.DataFrame` takes the list."""
        return list(self.as_json()["rows"])

    def as_json(self) -> dict[str, Any]:
        """The content of comparison.json, which docs/formats.md describes."""
        return as_json(self.table, self.not_run, self.notes)

    def _repr_html_(self) -> str:
        result = self.table[0].runs[0].result
        judged = [
            f"Verdict on {'; '.join(names)}: {verdict.sentence}"
            for verdict, names in verdicts(self.table).items()
        ]
        missing = [f"Not run: {name}. {reason}" for name, reason in by_reason(self.not_run).items()]
        headings, cells = score_table(self.table)
        return scores_html(
            scored_on=result.scored_on,
            synthetic=result.synthetic,
            headings=headings,
            rows=cells,
            notes=[*judged, *self.notes, *missing, f"Report: {self.folder / 'report.html'}"],
        )


def choose_folder(out: Path | None, resume: bool) -> Path:
    return choose_path(out, resume, _MARKER, "compare-")


def has_comparison(folder: Path) -> bool:
    return (folder / _REQUEST).is_file()


def request_in(folder: Path, asked: GridRequest, resume: bool) -> GridRequest:
    if has_comparison(folder):
        if not resume:
            raise InputError(
                f"{folder} already holds a comparison. Add --resume to go on with it, "
                "or choose another folder with --out."
            )
        return asked.with_stored(folder / _REQUEST)
    require_only(folder, (_MARKER, ".lock", _REQUEST))
    if resume and asked.is_empty:
        raise InputError(
            f"There is no comparison to resume in {folder}. Check --out, or give the whole "
            "command again."
        )
    return asked


def compare_in(
    folder: Path, trials: Trials, compute: ComputeOptions, measure: Measure, is_shown: bool
) -> Comparison:
    """`measure` is the audit's attack, which is called only if the request asks for it."""
    request, account = trials.request, trials.account
    lacks_vectors = bool(trials.missing_vectors())
    with display(is_shown) as progress:
        trials.require_vectors(progress)
        trials.introduce(progress)
    distinct = trials.distinct()
    to_measure = trials.first_of_each_row() if request.measure else set()
    finished, failed = {}, {}
    with locked_folder(folder, _MARKER), compute.with_features() as compute:
        request.save(folder / _REQUEST)
        for number, trial in enumerate(distinct, start=1):
            own, task = trial.folder_in(folder), trial.name
            with display(is_shown) as progress:
                progress.notice(f"[{number}/{len(distinct)}] {trial.name}")
                try:
                    run_in(own, trial.request(account), own.has_run, compute, progress)
                    run = finished[trial.key] = Finished.load(own)
                    if trial.key in to_measure and run.plan.clients > 1:
                        task = f"the attack on {trial.name}"
                        attack = partial(measure, trial.request(account), compute, progress)
                        finished[trial.key] = replace(run, peer=_measured_once(own, attack))
                except (InputError, RunError) as error:
                    # A run that diverges, or finds its ε spent, should not cost the others.
                    failed[task] = f"It failed: {error}"
                    progress.warn(f"{task} failed: {error}")
        rows = _rows(trials.ready, finished)
        if not rows:
            name, reason = next(iter(failed.items()))
            raise RunError(f"No run finished. {name}: {reason}")
        comparison = Comparison(
            table=rows,
            not_run=trials.not_run | failed,
            notes=caveats(rows) + _totals(finished.values(), account.dataset),
            failures=len(failed),
            lacks_vectors=lacks_vectors,
            folder=folder,
        )
        content = comparison.as_json()
        write_json(folder / "comparison.json", content)
        write_bytes(folder / "comparison.csv", as_csv(content))
        write_page(folder / "report.html", "Comparison", rows, comparison.not_run, comparison.notes)
    return comparison


def _measured_once(run: RunFolder, attack: Callable[[], Peer | None]) -> Peer | None:
    """An attack takes as long as a run, so `--resume` finds its figures in the run's folder."""
    path = run.path / _PEER
    if path.exists():
        with stored_json(path, _PEER_VERSION) as stored:
            return {kind: dict(stored[kind]) for kind in PLANTED}
    found = attack()
    if found:
        write_json(path, {"version": _PEER_VERSION, **found})
    return found


def _totals(runs: Iterable[Finished], dataset: str | None) -> list[str]:
    if not dataset:
        return []
    targets = [run.plan.target for run in runs if run.plan.target]
    return [
        f"All runs on the data set {dataset}, when this comparison ended: "
        f"{total_in_words(total_spent(dataset, delta), delta, unit)}."
        for delta, unit in dict.fromkeys((target.delta, target.unit) for target in targets)
    ]


def _rows(trials: Iterable[Trial], finished: dict[str, Finished]) -> list[Row]:
    """A row for each group of trials that differ in their seed alone."""
    groups: dict[tuple[str, str | None], list[Trial]] = {}
    for trial in trials:
        if trial.key in finished:
            groups.setdefault((describe(trial.shown), trial.site), []).append(trial)
    return [
        Row(
            settings=group[0].shown,
            runs=[finished[key] for key in dict.fromkeys(trial.key for trial in group)],
            site=group[0].site,
            alone=_rows((each for trial in group for each in trial.alone), finished),
            site_name=group[0].site_name,
        )
        for group in groups.values()
    ]
