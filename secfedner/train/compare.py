"""`secfedner.compare`: a run for each combination of settings, and their scores in one table."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from secfedner._arguments import (
    as_path,
    check_inputs,
    check_switches,
    name_or_path,
    optional_path,
    wrong_type,
)
from secfedner._files import PathLike, write_bytes, write_json
from secfedner.data.reading import Source
from secfedner.errors import InputError, RunError
from secfedner.plan.files import settings_in
from secfedner.plan.plan import Plan
from secfedner.privacy.account import Account, total_in_words, total_spent
from secfedner.report.pages import write_page
from secfedner.report.rows import (
    HEADINGS,
    Finished,
    Row,
    as_csv,
    as_json,
    caveats,
    describe,
    verdicts,
    with_sites,
)
from secfedner.report.terminal import display
from secfedner.runs.folder import choose_path, locked_folder, require_only
from secfedner.runs.notebook import scores_html
from secfedner.train.compute import ComputeOptions
from secfedner.train.grid import values_of
from secfedner.train.grid_request import GridRequest
from secfedner.train.run import run_in
from secfedner.train.sources import DataPaths
from secfedner.train.trials import Trial, Trials

_MARKER, _REQUEST = ".secfedner-comparison", "request.json"


@dataclass(frozen=True, kw_only=True)
class Comparison:
    """What `compare` returns. In a notebook, it displays as a table.

    Attributes:
        not_run: Why each missing row is missing, by its name.
        notes: What the table does not show, such as the data set's total ε.
        failures: The number of runs that failed. They are in `not_run` too.
        folder: It holds the runs, report.html, comparison.csv and comparison.json.
    """

    table: Sequence[Row] = field(repr=False)
    not_run: Mapping[str, str]
    notes: Sequence[str]
    failures: int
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
        missing = [f"Not run: {name}. {reason}" for name, reason in self.not_run.items()]
        return scores_html(
            scored_on=result.scored_on,
            synthetic=result.synthetic,
            headings=HEADINGS,
            rows=[row.cells() for row in with_sites(self.table)],
            notes=[*judged, *self.notes, *missing, f"Report: {self.folder / 'report.html'}"],
        )


def compare(
    plan: Plan | PathLike | None = None,
    *,
    train: Source | None = None,
    sites: Sequence[Source] | None = None,
    dev: Source | None = None,
    test: Source | None = None,
    site_tests: Sequence[Source] | None = None,
    site_devs: Sequence[Source] | None = None,
    vectors: PathLike | Sequence[PathLike | None] | None = None,
    encoder: PathLike | Sequence[PathLike | None] | None = None,
    alone: bool = False,
    dataset: str | None = None,
    epsilon_limit: float | None = None,
    no_dp: bool = False,
    out: PathLike | None = None,
    resume: bool = False,
    workers: int | None = None,
    device: str = "cpu",
    keep_features: bool = False,
    progress: bool = False,
    **settings: Any,
) -> Comparison:
    """Train with every combination of some settings, as `secfedner compare` does.

    For example, `compare(train=notes, test=held_out, clients=[1, 8], seed=[1, 2, 3])` gives two
    rows of three runs each. Data is given as for `run`. Bad input is refused before anything is
    written. A run that fails is warned of, and left out of the table.

    Args:
        plan: The settings that all runs share, or the path of a plan file.
        train: Annotated data to split among the sites.
        sites: Each site's own annotated data, in place of `train`.
        dev: Held-out data that is scored during training.
        test: Held-out data that is scored at the end.
        site_tests: Each site's own test data, to measure whether joining helped it.
        site_devs: Each site's own dev data, which decides whether its fine-tuned model is kept.
        vectors: A file of public word vectors, or a list of them.
        encoder: A frozen transformer, or a list of them, in which None is no encoder.
        alone: Also train on each site's data alone, and score that on the same held-out data.
        dataset: A name for the data. The ε of all runs under one name is added up.
        epsilon_limit: Refuse any run that would take that total past this limit.
        no_dp: Accept runs with no noise on a data set that has had only private runs.
        out: The comparison's folder. By default, a new one under `runs/`.
        resume: Go on with the comparison in `out`. Settings that are given replace its own.
        workers: The number of processes that train. By default, one for each core.
        device: `cpu`, `cuda` or `cuda:N`.
        keep_features: Keep the encoder's cache for later runs. It is as private as the text.
        progress: Show progress on stderr. Otherwise, warnings go through the `warnings` module.
        **settings: Any setting of a `Plan`, as one value or a list. In a list, None is the default.
    """
    check_switches(
        alone=alone, no_dp=no_dp, resume=resume, keep_features=keep_features, progress=progress
    )
    check_inputs(plan=plan)
    axes = {name: values_of(name, given) for name, given in settings.items() if given is not None}
    if vectors is not None:
        axes["vectors"] = _places("vectors", vectors)
    if encoder is not None:
        axes["encoder"] = _places("encoder", encoder)
    if isinstance(plan, Plan):
        shared = plan.model_dump(mode="json", include=set(plan.given), exclude_none=True)
        in_file = plan.only_in_file
    elif isinstance(plan, str | os.PathLike | None):
        shared = settings_in(optional_path("plan", plan))
        in_file = frozenset(shared)
    else:
        raise wrong_type("plan", plan, "a Plan, or the path of a plan file")
    asked = GridRequest(
        axes={name: [value] for name, value in shared.items()} | axes,
        data=DataPaths(
            train=train, sites=sites, dev=dev, test=test, site_tests=site_tests, site_devs=site_devs
        ),
        alone=alone,
        dataset=dataset,
        from_file=in_file.difference(axes),
    )
    asked.data.check_as_given()
    folder = choose_folder(optional_path("out", out), resume)
    request = _request_in(folder, asked, resume)
    if request.alone and request.dataset:
        raise InputError(
            "--alone trains without differential privacy, which would make the total of the "
            "--dataset unbounded. Leave out one of the two."
        )
    account = Account(request.dataset, epsilon_limit, no_dp)
    compute = ComputeOptions(workers, device, keep_features)
    return _compare_in(folder, request, account, compute, progress)


def _places(name: str, given: object) -> list[str | None]:
    """A file that is here gets its absolute path, so that `resume` finds it from any folder."""
    listed = given if isinstance(given, list | tuple) and given else [given]
    places: list[str | None] = []
    for each in listed:
        if each is None:
            places.append(None)
        else:
            path = as_path(name, each)
            places.append(str(path.absolute()) if path.exists() else name_or_path(name, each))
    return places


def choose_folder(out: Path | None, resume: bool) -> Path:
    return choose_path(out, resume, _MARKER, "compare-")


def has_comparison(folder: Path) -> bool:
    return (folder / _REQUEST).is_file()


def _request_in(folder: Path, asked: GridRequest, resume: bool) -> GridRequest:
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


def _compare_in(
    folder: Path, request: GridRequest, account: Account, compute: ComputeOptions, is_shown: bool
) -> Comparison:
    with display(is_shown) as progress:
        trials = Trials(request, folder, account, progress)
        for name, reason in trials.not_run.items():
            progress.warn(f"Not running {name}. {reason}")
    distinct = trials.distinct()
    finished, failed = {}, {}
    with locked_folder(folder, _MARKER), compute.with_features() as compute:
        request.save(folder / _REQUEST)
        for number, trial in enumerate(distinct, start=1):
            own = trial.folder_in(folder)
            with display(is_shown) as progress:
                progress.notice(f"[{number}/{len(distinct)}] {trial.name}")
                try:
                    run_in(own, trial.request(account), own.has_run, compute, progress)
                    finished[trial.key] = Finished.load(own)
                except (InputError, RunError) as error:
                    # A run that diverges, or finds its ε spent, should not cost the others.
                    failed[trial.name] = f"It failed: {error}"
                    progress.warn(f"{trial.name} failed: {error}")
        rows = _rows(trials.ready, finished)
        if not rows:
            name, reason = next(iter(failed.items()))
            raise RunError(f"No run finished. {name}: {reason}")
        comparison = Comparison(
            table=rows,
            not_run=trials.not_run | failed,
            notes=caveats(rows) + _totals(finished.values(), account.dataset),
            failures=len(failed),
            folder=folder,
        )
        content = comparison.as_json()
        write_json(folder / "comparison.json", content)
        write_bytes(folder / "comparison.csv", as_csv(content))
        write_page(folder / "report.html", "Comparison", rows, comparison.not_run, comparison.notes)
    return comparison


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
