"""`secfedner.audit`: from what a user gave to finished audits, and their files."""

import json
import os
import shlex
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from secfedner._arguments import check_inputs, check_switches, optional_path, wrong_type
from secfedner._files import (
    PathLike,
    check_version,
    refuse_existing,
    stored_json,
    write_bytes,
    write_json,
)
from secfedner._progress import Progress
from secfedner.auditing.examine import examine
from secfedner.auditing.outcome import Audit, AuditedPlan, audit_html, audit_json
from secfedner.data.reading import Source
from secfedner.errors import InputError
from secfedner.migrations.plans import PLAN_VERSION, upgrade_request
from secfedner.plan.files import settings_in, written_plan
from secfedner.plan.plan import Plan
from secfedner.plan.resolved import ResolvedPlan
from secfedner.plan.settings import Settings
from secfedner.privacy.account import Account
from secfedner.report.pages import listed_settings
from secfedner.report.rows import describe
from secfedner.report.terminal import display
from secfedner.runs.folder import AUDIT_FILES, RunFolder
from secfedner.train.assets import AssetPaths
from secfedner.train.compute import ComputeOptions
from secfedner.train.grid import Axes, cells, plan_of, shown_settings
from secfedner.train.request import RunRequest
from secfedner.train.sources import DataPaths
from secfedner.vocab.vector_files import VectorsLike

_INVITATION_VERSION = 1


def audit(
    target: Plan | PathLike | None = None,
    *,
    train: Source | None = None,
    sites: Sequence[Source] | None = None,
    dev: Source | None = None,
    test: Source | None = None,
    vectors: VectorsLike | None = None,
    encoder: PathLike | None = None,
    initial_model: PathLike | None = None,
    public_examples: PathLike | None = None,
    dataset: str | None = None,
    epsilon_limit: float | None = None,
    no_dp: bool = False,
    measure: bool = False,
    out: PathLike | None = None,
    workers: int | None = None,
    device: str = "cpu",
    progress: bool = False,
) -> Audit:
    """Say what a plan, its file, an invitation or a run folder leaks, as the command does.

    For several plans side by side, call it once for each.

    Args:
        target: A plan, or the path of a plan's TOML file, an invitation.json or a run folder.
            By default it is the default plan.
        train: The notes to split among simulated sites. With no data, the rules on the data are
            left out.
        sites: Each site's own notes, in place of `train`.
        dev: The held-out notes that the run would watch.
        test: The held-out notes that the run would be scored on.
        vectors: Public word vectors, by name or path.
        encoder: A pretrained encoder's folder, or its name on the hub.
        initial_model: The model that the run would start from.
        public_examples: Annotated public text for the warm start.
        dataset: The data set whose ledger the run would be charged to.
        epsilon_limit: The limit that the run would set on the data set's total ε.
        no_dp: Accept a run with no noise after private ones.
        measure: Also train with planted names, and attack what each party receives.
        out: A folder for audit.html and audit.json. By default nothing is written.
        workers: The number of processes for `measure`.
        device: Where `measure` trains.
        progress: Show progress and warnings on stderr.
    """
    check_switches(no_dp=no_dp, measure=measure, progress=progress)
    check_inputs(target=target, train=train, sites=sites, dev=dev, test=test)
    if not isinstance(target, Plan | str | os.PathLike | None):
        raise wrong_type("target", target, "a Plan, or the path of a plan or a run folder")
    request = RunRequest(
        target if isinstance(target, Plan) else Plan(),
        DataPaths(train, sites, dev, test),
        AssetPaths.named(vectors, initial_model, encoder, public_examples),
        Account(dataset, epsilon_limit, no_dp),
    )
    with display(progress) as shown:
        (found,) = audit_each(
            request,
            {"vectors": [request.assets.vectors], "encoder": [request.assets.encoder]},
            target=None if isinstance(target, Plan) else optional_path("target", target),
            compute=ComputeOptions(workers, device) if measure else None,
            out=optional_path("out", out),
            progress=shown,
        )
    return found.audit


def audit_each(
    request: RunRequest,
    lists: Axes,
    *,
    target: Path | None,
    plan_file: Path | None = None,
    compute: ComputeOptions | None,
    out: Path | None,
    fail_on: str = "high",
    progress: Progress,
) -> list[AuditedPlan]:
    """Audit each combination of the listed values, once all of them are known to be good input.

    A `target` is audited as it stands, and a `plan_file` as `run --plan` would read it.
    """
    stored = _run_folder_at(target)
    file = None if stored else target or plan_file
    variants = _variants_of(request, file, lists, is_for_a_run=bool(plan_file))
    if stored and len(variants) > 1:
        raise InputError(f"{stored.path} is one run. Leave out the lists of values.")
    folders = {}
    if out:
        for number, name in enumerate(variants, start=1):
            folders[name] = out / f"plan-{number}" if len(variants) > 1 else out
            _check_place(folders[name], stored)
    audits = []
    for name, variant in variants.items():
        # A plan keeps its roster only if it is to be audited as it stands.
        as_stored = _stored_plan_at(file) if variant.plan.roster else None
        found, plan = examine(variant, stored or as_stored, compute, progress)
        page = _save(found, plan, fail_on, folders[name]) if out else None
        audits.append(AuditedPlan(name, plan, found, page))
    return audits


def _variants_of(
    request: RunRequest, file: Path | None, lists: Axes, is_for_a_run: bool
) -> dict[str, RunRequest]:
    """A request for each combination of the listed values, which override those of the file.

    `lists` may name vectors and encoders too. A lone combination has an empty name.
    """
    axes = {name: [value] for name, value in (_settings_at(file) | request.plan.given).items()}
    axes |= {name: list(values) for name, values in lists.items()}
    is_changed = bool(lists.keys() - {"vectors", "encoder"})
    start, examples = request.assets.initial_model, request.assets.examples
    variants = {}
    for cell in cells(axes):
        name = describe(shown_settings(cell, axes))
        try:
            plan = plan_of(cell)
        except InputError as error:
            source = name or file
            raise InputError(f"{source}: {error}" if source else str(error)) from None
        if is_changed or (is_for_a_run and not plan.authority):
            # A run makes its own roster, and calibrates its own noise.
            plan = plan.replace(roster=None, authority=None, noise_multiplier=None)
        assets = AssetPaths.named(cell.get("vectors"), start, cell.get("encoder"), examples)
        variants[name] = replace(request, plan=plan, assets=assets)
    return variants


def _settings_at(path: Path | None) -> dict[str, Any]:
    """Those of a plan's TOML file, or of the plan in an invitation."""
    if path is None or path.suffix.lower() != ".json":
        return settings_in(path)
    return upgrade_request(_written_at(path))


def _stored_plan_at(path: Path | None) -> ResolvedPlan | None:
    """None unless the file has a roster. Sites take such a plan as it stands."""
    written = _written_at(path) if path else {}
    return ResolvedPlan(written) if "roster" in written else None


def _written_at(path: Path) -> dict[str, Any]:
    if path.suffix.lower() != ".json":
        return written_plan(path)
    fix = "Give the invitation.json from `secfedner coordinator init`, or a plan's TOML file."
    with stored_json(path, _INVITATION_VERSION, fix) as stored:
        written = dict(stored["plan"])
        check_version(path, written["version"], PLAN_VERSION, fix)
        if not (written["roster"] and written["authority"]):
            raise ValueError
        return written


def _run_folder_at(path: Path | None) -> RunFolder | None:
    """None unless `path` is a folder."""
    if not path or not path.is_dir():
        return None
    for folder in (RunFolder(path), RunFolder(path.absolute().parent)):
        if folder.has_run and (folder.path == path or path.absolute().name == "model"):
            return folder
    raise InputError(f"{path}: this is no run folder. Give one, or a plan's TOML file.")


def _check_place(folder: Path, audited: RunFolder | None) -> None:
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


def _save(audit: Audit, plan: Settings, fail_on: str, folder: Path) -> Path:
    page, data = (folder / name for name in AUDIT_FILES)
    write_json(data, audit_json(audit, fail_on))
    if not plan.roster:
        # An encoder that was not opened has only stand-ins for its sizes.
        plan = plan.model_copy(update={"encoder_dimension": None, "encoder_layers": None})
    more = {"title": "Privacy audit", "settings": listed_settings([plan])}
    write_bytes(page, audit_html("audit.html", audit, fail_on, **more))
    return page
