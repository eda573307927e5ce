"""`site compare`: what a finished run gave this site. Nothing is sent, and no model is stored."""

from pathlib import Path

from secfedner._progress import Progress
from secfedner.deploy.enrolment.site_dir import SiteDir
from secfedner.deploy.stored_runs import newest_first
from secfedner.errors import InputError
from secfedner.plan.resolved import ResolvedPlan
from secfedner.runs.folder import RunFolder
from secfedner.runs.gains import Gain
from secfedner.train.compute import ComputeOptions
from secfedner.train.gains import gain_in_deployment
from secfedner.train.request import RunRequest


def gain_of_site(
    home: SiteDir, run: Path | None, given: RunRequest, compute: ComputeOptions, progress: Progress
) -> tuple[Gain, ResolvedPlan]:
    """Without `run`, of the newest finished one. The plan in `given` has only reading options."""
    name, _ = home.open()
    folders = [RunFolder(run)] if run else newest_first(home.runs())
    folder = next((f for f in folders if f.is_one_sites and f.result_path.exists()), None)
    if folder is None:
        raise InputError(
            f"{run or home.path} holds no finished run of this site. Check --dir and --run, or "
            "let `site join` finish first."
        )
    return gain_in_deployment(folder, name, given, compute, progress)
