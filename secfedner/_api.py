"""`secfedner.run` and `secfedner.audit`."""

import os
from collections.abc import Sequence
from contextlib import nullcontext
from pathlib import Path

from secfedner._data.reading import Source
from secfedner._files import PathLike
from secfedner._privacy.budget import Account
from secfedner._progress import Progress
from secfedner._report.pages import write_run_page
from secfedner._report.terminal import display
from secfedner.auditing import _saving
from secfedner.auditing._outcome import Audit
from secfedner.auditing._request import Request, examine, target_at
from secfedner.federation._folder import RunFolder
from secfedner.federation._machine import ComputeOptions
from secfedner.federation._result import Result
from secfedner.federation._run import run_in
from secfedner.federation._sources import AssetPaths, DataPaths
from secfedner.plan import Plan


def run(
    plan: Plan | None = None,
    *,
    train: Source | None = None,
    sites: Sequence[Source] | None = None,
    dev: Source | None = None,
    test: Source | None = None,
    vectors: PathLike | None = None,
    encoder: PathLike | None = None,
    initial_model: PathLike | None = None,
    dataset: str | None = None,
    epsilon_limit: float | None = None,
    out: PathLike | None = None,
    resume: bool = False,
    workers: int | None = None,
    device: str = "cpu",
    progress: bool = False,
) -> Result:
    """Train a tagger across sites on this machine, as `secfedner run` does.

    `train` is split among `plan.clients` sites; `sites` gives each site's data by itself; with
    neither, the synthetic demo corpus is used. Data is a path, a list of paths, or documents from
    `read`. With `progress`, the command's display goes to stderr. Without it, warnings go through
    the `warnings` module. Under differential privacy, runs on one named `dataset` share their
    ledgers, and stop before their total passes `epsilon_limit`. `encoder` is a folder or a name on
    the hub, and `initial_model` is `--from`.
    """
    folder = RunFolder.choose(None if out is None else Path(out), resume)
    sources = DataPaths(train, sites, dev, test)
    account, compute = Account(dataset, epsilon_limit), ComputeOptions(workers, device)
    given = AssetPaths.named(vectors, initial_model, encoder)
    with display() if progress else nullcontext(Progress()) as shown:
        result = run_in(folder, plan or Plan(), sources, given, account, resume, compute, shown)
    write_run_page(folder)
    return result


def audit(
    target: Plan | PathLike | None = None,
    *,
    train: Source | None = None,
    sites: Sequence[Source] | None = None,
    dev: Source | None = None,
    test: Source | None = None,
    vectors: PathLike | None = None,
    encoder: PathLike | None = None,
    initial_model: PathLike | None = None,
    dataset: str | None = None,
    measure: bool = False,
    out: PathLike | None = None,
    workers: int | None = None,
    device: str = "cpu",
    progress: bool = False,
) -> Audit:
    """Say what a plan, a plan's file or a run folder leaks, as `secfedner audit` does.

    The other arguments are those of `run`, and none is needed. `measure` also trains with planted
    names, and attacks what each party receives. `out` gets audit.html and audit.json.
    """
    request = Request(
        target_at(Path(target)) if isinstance(target, str | os.PathLike) else target or Plan(),
        DataPaths(train, sites, dev, test),
        AssetPaths.named(vectors, initial_model, encoder),
        Account(dataset),
    )
    if out is not None:
        _saving.check_place(Path(out), request.target)
    with display() if progress else nullcontext(Progress()) as shown:
        found, plan = examine(request, ComputeOptions(workers, device) if measure else None, shown)
    if out is not None:
        _saving.save(found, plan, "high", Path(out))
    return found
