"""`site leave`: erase what would let a leaver, or a thief of its disk, open a sum or pose as it."""

from contextlib import ExitStack
from pathlib import Path

from secfedner._files import write_bytes
from secfedner.deploy.consent import asked, can_ask
from secfedner.deploy.enrolment.site_dir import SiteDir
from secfedner.errors import InputError
from secfedner.plan.resolved import ResolvedPlan
from secfedner.report.terminal import plain_console
from secfedner.runs.folder import RunFolder
from secfedner.vocab.encoder.cache import sweep_caches


def leave(home: SiteDir, run: Path | None, agrees: bool) -> list[Path]:
    """With a `run`, only its federation is left. Returns the models that stay, with their keys."""
    home.require_site()
    folders = _of_one_federation(home, run) if run else home.runs()
    with ExitStack() as stack:
        for folder in folders:
            busy = f"{folder.path} is in use. Stop its `site join`, and give this command again."
            stack.enter_context(folder.locked(busy))
        if not agrees:
            _ask(folders, keeps_identity=bool(run))
        # A command that was cut short has made this entry, and may have erased the identity.
        for folder in folders:
            if not folder.left_path.exists() and not home.has_left:
                plan = ResolvedPlan.read(folder.plan_path)
                home.record().add("left", plan.digest, warning="The run's secrets are erased.")
            write_bytes(folder.left_path, b"This site has left, and erased the run's secrets.\n")
            folder.erase_keys_and_state()
            folder.erase_initial_model()
        if not run:
            home.erase_keys()
    sweep_caches()
    return sorted(card.parent for each in folders for card in each.path.glob("model*/model.json"))


def _of_one_federation(home: SiteDir, run: Path) -> list[RunFolder]:
    founded = {each: ResolvedPlan.read(each.plan_path).founding_digest for each in home.runs()}
    named = [founded[each] for each in founded if each.path.resolve() == run.resolve()]
    if not named:
        raise InputError(f"{run} is no run of the site in {home.path}. Check --dir and --run.")
    return [each for each in founded if founded[each] == named[0]]


def _ask(folders: list[RunFolder], keeps_identity: bool) -> None:
    if not can_ask():
        raise InputError("Leaving cannot be undone. Run this at a terminal, or add --yes.")
    own = "" if keeps_identity else ", and the site's own keys"
    plain_console(stderr=True).print(
        f"This erases the keys and checkpoints of {len(folders)} runs{own}. Saved models, the "
        "ledger and the record stay. To keep an unfinished model, run `site export` first."
    )
    if not asked("Erase them for good?"):
        raise InputError("Nothing was erased.")
