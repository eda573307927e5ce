"""`site compare`: what a finished run gave this site. Nothing is sent, and no model is stored."""

from pathlib import Path

from secfedner._progress import Progress
from secfedner.data.options import read_options
from secfedner.deploy.enrolment.site_dir import SiteDir
from secfedner.deploy.stored_runs import newest_first
from secfedner.errors import InputError
from secfedner.models.storage import load_model
from secfedner.plan.resolved import ResolvedPlan
from secfedner.train.assets import reopen_assets
from secfedner.train.corpus import partition, read_own_dataset
from secfedner.train.gains import Federated, Gain
from secfedner.train.job import ComputeOptions, RunRequest
from secfedner.train.run_folder import RunFolder
from secfedner.vocab.encoder.encoder import Encoder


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
    plan, stored = ResolvedPlan.load(folder.plan_path), folder.inputs()
    if plan.teacher:
        raise InputError("`site compare` is not for a student. Score it with `secfedner evaluate`.")
    paths = given.data.or_else(stored["sources"])
    if paths.test is None:
        raise InputError(
            "There are no held-out notes to score. Give some of this site's own with --test."
        )
    options = read_options(plan, plan.site(name), given.plan)
    site = read_own_dataset(paths, name, options)
    site = site.tokenised(plan.data.tokeniser, bool(plan.data.variation))
    corpus = partition(site, plan.data)
    if stored["digests"].differs("training", corpus.digests(plan)["training"]):
        raise InputError(
            f"The training data differs from what {folder.path} read. Give the same --train and "
            "the same flags for reading as `site join` had."
        )
    for warning in corpus.warnings:
        progress.warn(warning)
    assets = reopen_assets(plan, given.assets, folder, progress, is_first=False)
    with compute.with_features() as compute:
        encoder = Encoder.of(plan, assets.encoder, compute.features)
        spec, weights = load_model(folder.model_path, given.assets.vectors_file, encoder, progress)
        federated = Federated(plan, spec, weights, folder.initial_weights(), compute, progress)
        return federated.gain_of(site), plan
