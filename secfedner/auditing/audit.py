"""`secfedner.audit`: from what a user gave to a finished audit, at a terminal and on a page."""

import json
import os
import shlex
from collections.abc import Sequence
from contextlib import nullcontext, suppress
from dataclasses import replace
from datetime import date
from pathlib import Path

from rich.console import Console
from rich.table import Table
from rich.text import Text

from secfedner._arguments import optional_path, wrong_type
from secfedner._files import PathLike, refuse_existing, write_json
from secfedner._progress import Progress
from secfedner.auditing import outcome
from secfedner.auditing.outcome import Audit, audit_json
from secfedner.auditing.plans import settings_at, stored_plan_at
from secfedner.auditing.review import proposed, review, stored_run, worst_first
from secfedner.data.options import ReadOptions
from secfedner.data.reading import Source
from secfedner.errors import InputError
from secfedner.plan.plan import Plan
from secfedner.plan.resolved import ResolvedPlan
from secfedner.plan.settings import Settings
from secfedner.privacy.account import Account
from secfedner.report.pages import listed_settings, write_template
from secfedner.report.terminal import display, plain_console, print_table, printable
from secfedner.report.verdict import print_verdict, verdicts_on_findings, worst
from secfedner.runs.folder import AUDIT_FILES, RunFolder
from secfedner.train.assets import AssetPaths, Assets, open_initial_model, reopen_assets
from secfedner.train.compute import ComputeOptions
from secfedner.train.dataset import DEMO_SITES
from secfedner.train.job import new_job
from secfedner.train.request import RunRequest
from secfedner.train.sources import DataPaths

_STYLES = {"high": "bold red", "medium": "yellow", "low": "dim"}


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
    public_examples: PathLike | None = None,
    dataset: str | None = None,
    no_dp: bool = False,
    measure: bool = False,
    out: PathLike | None = None,
    workers: int | None = None,
    device: str = "cpu",
    progress: bool = False,
) -> Audit:
    """Say what a plan, its file, an invitation or a run folder leaks, as the command does.

    The other arguments are those of `run`, and none is needed. `measure` also trains with planted
    names, and attacks what each party receives. `out` gets audit.html and audit.json.
    """
    if not isinstance(target, Plan | str | os.PathLike | None):
        raise wrong_type("target", target, "a Plan, or the path of a plan or a run folder")
    path = Path(target) if isinstance(target, str | os.PathLike) else None
    stored, given = run_folder_at(path), target.given if isinstance(target, Plan) else {}
    request = RunRequest(
        Plan.draft(**settings_at(None if stored else path), **given),
        DataPaths(train, sites, dev, test),
        AssetPaths.named(vectors, initial_model, encoder, public_examples),
        Account(dataset, no_dp=no_dp),
    )
    if folder := optional_path("out", out):
        check_place(folder, stored)
    compute = ComputeOptions(workers, device) if measure else None
    with display() if progress else nullcontext(Progress()) as shown:
        found, plan = examine(request, stored or stored_plan_at(path), compute, shown)
    if folder:
        save_audit(found, plan, "high", folder)
    return found


def run_folder_at(path: Path | None) -> RunFolder | None:
    """None unless `path` is a folder."""
    if not path or not path.is_dir():
        return None
    for folder in (RunFolder(path), RunFolder(path.absolute().parent)):
        if folder.has_run and (folder.path == path or path.absolute().name == "model"):
            return folder
    raise InputError(f"{path}: this is no run folder. Give one, or a plan's TOML file.")


def examine(
    request: RunRequest,
    stored: RunFolder | ResolvedPlan | None,
    compute: ComputeOptions | None,
    progress: Progress,
) -> tuple[Audit, Settings]:
    """Audit the `stored` run, or else the request's plan. With `compute`, measure leaks too."""
    asked, data, paths = request.plan, request.data, request.assets
    if isinstance(stored, RunFolder):
        target = stored_run(stored)
    else:
        if compute and data.is_demo and "clients" not in asked.given:
            asked = asked.replace(clients=DEMO_SITES)
        target = proposed(replace(request, plan=asked), stored, progress)
    found = review(target)
    if compute is None or found.refused:
        return found, target.plan
    if target.plan.model == "combined":
        raise InputError("--measure attacks one kind at a time. Give --model bilstm, then linear.")
    if target.plan.teacher:
        raise InputError("--measure cannot train a student. Measure its teacher's run instead.")
    if isinstance(target.plan, ResolvedPlan):
        asked = target.plan.as_request()
    if isinstance(stored, RunFolder):
        plan, inputs = ResolvedPlan.load(stored.plan_path), stored.inputs()
        encoder = reopen_assets(plan, paths, stored, progress, is_first=False).encoder
        data, vectors = data.or_else(inputs.sources), None
    else:
        start = open_initial_model(asked, paths, progress) if paths.initial_model else Assets()
        asked, encoder, vectors = asked.replace(**start.pins), start.encoder, paths.vectors
    # An encoder that is known by now is on this machine, so no stored name is fetched.
    paths = AssetPaths(vectors, None, str(encoder.folder) if encoder else paths.encoder)
    paths = paths if data.is_demo else replace(paths, examples=request.assets.examples)
    # A trial run starts afresh, and the demo corpus has its own labels and form.
    unneeded = ["initial_model", "initial_census_words", "examples_digest"]
    if data.is_demo:
        unneeded += ["labels", "warm_labels", "locale", "sites", "split", *ReadOptions.model_fields]
    trial = RunRequest(asked.replace(**dict.fromkeys(unneeded)), data, paths)
    # The attacks import torch, which the rules should not wait for.
    from secfedner.auditing.attacks.measure import measure

    with compute.with_features() as compute:
        job, _ = new_job(trial, progress, compute)
        measured, findings = measure(job, compute, progress)
    every = worst_first([*found.findings, *findings])
    verdict = worst([*verdicts_on_findings(findings), found.verdict])
    return replace(found, verdict=verdict, findings=every, measured=measured), target.plan


def print_audit(audit: Audit, fail_on: str, console: Console | None = None) -> None:
    console = console or plain_console()

    def section(title: str, rows: list[tuple[str | Text, str]]) -> None:
        grid = Table.grid(padding=(0, 2))
        grid.add_column(no_wrap=True)
        grid.add_column(overflow="fold")
        for label, text in rows:
            grid.add_row(label, "\n".join(map(printable, text.split("\n"))))
        if rows:
            console.print(title, style="bold")
            console.print(grid, "")

    print_verdict(audit.verdict, console)
    console.print()
    section("What is not protected", [("-", line) for line in audit.not_protected])
    section("What leaves a site", [("-", line) for line in audit.leaves_a_site])
    section("Who can learn what", list(audit.observers.items()))
    if not audit.refused:
        section("Differential privacy", [("-", outcome.guarantee(audit))])
    section("What the noise will cost", [("-", line) for line in audit.forecast])
    section("Limits", [("-", line) for line in audit.limits])
    if audit.measured:
        console.print("Measured", style="bold")
        print_table(console, outcome.HEADINGS, list(outcome.rows(audit.measured)), (0, 3))
        console.print(outcome.SCALE, *outcome.remarks(audit.measured), "", sep="\n")
    section(
        "Findings",
        [
            (Text(f.severity, _STYLES[f.severity]), f"{f.id}\n{f.message}\nFix: {f.fix}")
            for f in audit.findings
        ],
    )
    # At a terminal, the top has scrolled away by now.
    console.print(audit.verdict.sentence, style="bold")
    if failure := outcome.failure(audit, fail_on):
        console.print(failure)


def check_place(folder: Path, audited: RunFolder | None) -> None:
    """An audit that took a second may be replaced. Nothing else may."""
    is_own = audited and audited.path.resolve() == folder.resolve()
    if RunFolder(folder).has_run and not is_own:
        raise InputError(
            f"{folder} holds a run, which this audit is not about. Audit that with: "
            f"secfedner audit {shlex.quote(str(folder))}"
        )
    page, data = (folder / name for name in AUDIT_FILES)
    with suppress(OSError, ValueError, KeyError, TypeError):
        if json.loads(data.read_bytes())["measured"] is None:
            return
        raise InputError(f"{folder} holds a measured audit. Choose another folder with --out.")
    refuse_existing(page)
    refuse_existing(data)


def _as_asked(plan: Settings) -> Settings:
    """An encoder that was not opened has only stand-ins for its sizes."""
    return plan.model_copy(update={"encoder_dimension": None, "encoder_layers": None})


def save_audit(audit: Audit, plan: Settings, fail_on: str, folder: Path) -> Path:
    page, data = (folder / name for name in AUDIT_FILES)
    write_json(data, audit_json(audit, fail_on))
    write_template(
        page,
        "audit.html",
        title="Privacy audit",
        audit=audit,
        words=outcome,
        fail_on=fail_on,
        today=date.today().isoformat(),
        settings=listed_settings([plan if plan.roster else _as_asked(plan)]),
    )
    return page
