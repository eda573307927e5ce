"""A site's runs at rest: their export, and what they carry into a successor."""

import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from secfedner._files import read_bytes, refuse_existing, write_bytes, writing
from secfedner._progress import Progress
from secfedner.deploy.enrolment.amendment import check_successor, has_ended, holds_key
from secfedner.deploy.enrolment.later_run import is_new_later_run
from secfedner.deploy.enrolment.site_dir import SiteDir
from secfedner.errors import InputError
from secfedner.migrations.keys import protocol_1_vocabulary_key
from secfedner.models.kinds import spec_for
from secfedner.models.storage import read_lineage, save_model, weights_digest
from secfedner.plan.fields import Continuation
from secfedner.plan.lineage import Lineage, Origin, ancestors_of
from secfedner.plan.resolved import ResolvedPlan
from secfedner.plan.rules import Facts
from secfedner.report.model_card import ModelCard, TrainingRun
from secfedner.report.pages import write_card
from secfedner.runs.folder import RunFolder
from secfedner.runs.state import GlobalModel, SharedState
from secfedner.secagg import Site
from secfedner.train.assets import AssetPaths, reopen_assets
from secfedner.train.checkpoint import origin_of
from secfedner.train.handover import MOST_BEHIND, Carried, carried_state
from secfedner.train.schedule import Handover
from secfedner.vocab.encoder.encoder import Encoder


@dataclass(frozen=True, repr=False)
class StoredRun:
    """A run whose checkpoint has a model."""

    folder: RunFolder
    plan: ResolvedPlan
    state: SharedState
    model: GlobalModel
    key: bytes

    @classmethod
    def open(cls, home: SiteDir, folder: RunFolder) -> Self | None:
        if not folder.has_run:
            return None
        plan, (state, record) = ResolvedPlan.load(folder.plan_path), folder.checkpoint()
        # Before the handover, a successor has at most a warm start.
        is_waiting = plan.giver and record.get("step", 0) < Handover.number
        if state.model is None or not record or is_waiting:
            return None
        return cls(folder, plan, state, state.model, _vocabulary_key(home, folder, plan, state))


def _vocabulary_key(
    home: SiteDir, folder: RunFolder, plan: ResolvedPlan, state: SharedState
) -> bytes:
    if state.inherited_key or not plan.network.trains_a_table:
        return state.inherited_key or b""
    if folder.result_path.exists():
        return read_bytes(folder.model_path / "vocabulary.key")
    name, identity = home.open()
    memory = folder.protocol_memory(name)
    if memory is None:
        return b""
    key = protocol_1_vocabulary_key(memory, name=name, terms=plan.terms, plan_digest=plan.digest)
    if key:
        return key
    log = Site(plan.terms, name, identity, memory).replay()
    return log.shared_key("vocabulary") if log else b""


@dataclass(frozen=True)
class Exported:
    """A model folder that `site export` has written, or found."""

    path: Path
    round: int
    rounds: int  # in the plan
    is_co_signed: bool  # only that of a finished run is


def finished_run(home: SiteDir, run: Path | None) -> RunFolder:
    """Without `run`, the newest one."""
    for folder in _candidates(home, run):
        if folder.result_path.exists():
            return folder
    raise InputError(
        f"{run or home.path} holds no finished run of this site. Check --dir and --run, or "
        "let `site join` finish first."
    )


def export_run(
    home: SiteDir, run: Path | None, out: Path | None, paths: AssetPaths, progress: Progress
) -> Exported:
    """Without `run`, of the newest one. A finished run has a model that the sites have signed."""
    found = (StoredRun.open(home, folder) for folder in _candidates(home, run))
    stored = next(filter(None, found), None)
    if stored is None:
        raise InputError(
            f"{run or home.path} holds no run of this site that has a model yet. Check --dir and "
            "--run, or let `site join` finish a round first."
        )
    folder, plan, model = stored.folder, stored.plan, stored.model
    if out:
        refuse_existing(out)
    if folder.result_path.exists():
        if out:
            with writing(out):
                shutil.copytree(folder.model_path, out)
        return Exported(out or folder.model_path, model.round, plan.rounds, is_co_signed=True)
    out = out or folder.path / f"model-{model.round}"
    assets = reopen_assets(plan, paths, folder, progress, is_first=False)
    encoder = Encoder.of(plan, assets.encoder)
    spec = spec_for(plan, assets.vectors, stored.key, stored.state.census, encoder)
    lineage = *assets.ancestors, _unfinished_origin(plan, folder.facts())
    digest = weights_digest(model.weights)
    home.record().add("exported", plan.digest, round=model.round, model_digest=digest)
    about = TrainingRun(plan, folder.facts(), model.round)
    write_card(out, ModelCard(spec.labels, digest, about, is_co_signed=False))
    spec = replace(spec, lineage=lineage, is_co_signed=False, locale=plan.locale)
    save_model(out, spec, model.weights, assets.vectors_path)
    return Exported(out, model.round, plan.rounds, is_co_signed=False)


def _unfinished_origin(plan: ResolvedPlan, facts: Facts) -> Origin:
    """Other sites may have spent more than this one, but none more than the plan allows."""
    target = plan.target
    return origin_of(plan, facts, target and target._asdict(), None)


def _candidates(home: SiteDir, run: Path | None) -> list[RunFolder]:
    home.open()
    folders = [RunFolder(run)] if run else _newest_first(home.runs())
    return [folder for folder in folders if folder.is_one_sites]


def _newest_first(folders: list[RunFolder]) -> list[RunFolder]:
    """A copy of the folders may have lost their times, so in a federation the plans decide."""
    plans = [ResolvedPlan.read(folder.plan_path) for folder in folders]
    founded = [plan.founding_digest for plan in plans]
    ranks = [
        (founded.index(plan.founding_digest), -len(plan.continues.plans) if plan.continues else 0)
        for plan in plans
    ]
    return [folders[place] for place in sorted(range(len(folders)), key=ranks.__getitem__)]


class Predecessors:
    """This site's folders of the runs that a plan continues."""

    def __init__(self, home: SiteDir, plan: ResolvedPlan) -> None:
        self._home, self._plan, self._is_retired = home, plan, False
        self.folders = self._newest_first(plan.continues.plans if plan.continues else ())
        # Those that share the plan's ε. To the others, it is a new run with all of its checks.
        self.in_chain = self._newest_first(plan.continues.own_plans if plan.continues else ())

    def _newest_first(self, digests: tuple[str, ...]) -> list[RunFolder]:
        folders = (self._home.run_of(bytes.fromhex(digest)) for digest in reversed(digests))
        return [folder for folder in folders if folder.has_run]

    def ancestors(self) -> Lineage:
        """Those of the plan's model. What this site has stored stands before the plan's account."""
        if self.in_chain:
            return ancestors_of(self._plan, self.in_chain[-1].facts().ancestors)
        newest = self.folders[0]
        if newest.result_path.exists():
            return ancestors_of(self._plan, read_lineage(newest.model_path))
        plan, facts = ResolvedPlan.read(newest.plan_path), newest.facts()
        return ancestors_of(self._plan, (*facts.ancestors, _unfinished_origin(plan, facts)))

    @contextmanager
    def locked(self) -> Iterator[None]:
        with ExitStack() as stack:
            for folder in self.folders:
                busy = (
                    f"This plan continues the run in {folder.path}, which is in use. Stop its "
                    "`site join`, and give this command again. Nothing is lost by that."
                )
                stack.enter_context(folder.locked(busy))
            yield

    def carried(self, name: str) -> Carried | None:
        """The state that this site brings along, once the plan is known to fit all that it has."""
        plan, chain = self._plan, self._plan.continues
        if chain is None:
            return None
        self._refuse_a_fork(chain)
        for folder in self.folders:
            if folder.result_path.exists() and not folder.model_path.exists():
                raise InputError(
                    f"This plan builds on the model in {folder.model_path}, which is gone. Copy it "
                    "back. If it is lost, move that run's folder away, and ask the coordinator to "
                    "amend the plan, with --remove and --add for this site."
                )
            check_successor(ResolvedPlan.load(folder.plan_path), plan, has_model=False)
            if plan.pool_scores and folder.checkpoint()[1].get("has_given_counts"):
                raise InputError(
                    "This site has given its held-out counts to an earlier run of this chain, and "
                    "a second total could single them out. Ask the coordinator to amend again, "
                    "with pool_scores = false in a --plan file."
                )
        found = (StoredRun.open(self._home, folder) for folder in self.folders)
        stored = next(filter(None, found), None)
        if stored is None:
            self._require_none_needed(chain, name)
            return None
        check_successor(stored.plan, plan, has_model=True)
        model, is_outdated = stored.model, False
        if has_ended(stored.plan, chain):
            model = GlobalModel.initial(model.weights)
            is_outdated = not _is_last_finished(stored, chain)
        if name == chain.giver and is_outdated:
            raise _no_giver("one that is not the finished model")
        if model.round > chain.round + MOST_BEHIND:
            raise InputError(
                f"This plan goes on after round {chain.round}, and this site has the model of "
                f"round {stored.model.round}. Joining would lose that. Keep it with `site export`, "
                "and ask the coordinator for a new federation with --initial-model."
            )
        keeps_key = holds_key(stored.plan, chain)
        if name == chain.giver and stored.key and not (keeps_key or chain.fresh_key):
            raise _no_giver("one under a vocabulary key that is out of use")
        state = replace(stored.state, inherited_key=stored.key or None)
        carried = carried_state(stored.plan, state, model, plan, keeps_key)
        return replace(carried, is_outdated=is_outdated)

    def _refuse_a_fork(self, chain: Continuation) -> None:
        """Whoever got the model in the other branch would be missing from this one's account."""
        known = {*chain.plans, self._plan.digest.hex()}
        begun = {folder: ResolvedPlan.read(folder.plan_path) for folder in self._home.runs()}
        others = [
            plan.digest.hex()
            for folder, plan in begun.items()
            if plan.founding_digest == chain.plans[0] and not self._replaces(folder, plan, chain)
        ]
        marks = (folder.superseded_path for folder in self.folders)
        others += [read_bytes(mark).decode().strip() for mark in marks if mark.exists()]
        missing = sorted(set(others) - known)
        if missing:
            raise InputError(
                f"This site has been in the plan {missing[0][:12]} of the same chain, which this "
                "plan leaves out. Ask for the newest invitation. If this is it, do not join: tell "
                "the other sites."
            )

    def _replaces(self, folder: RunFolder, other: ResolvedPlan, chain: Continuation) -> bool:
        """A later run that did not get to its handover here, with none of its sites left out."""
        members = (self._plan.roster or {}).items()
        gone = {name for name, _ in (other.roster or {}).items() - members}
        is_unused = folder.checkpoint().record.get("step", 0) < Handover.number
        return is_new_later_run(other) and is_unused and gone <= chain.left.keys()

    def _require_none_needed(self, chain: Continuation, name: str) -> None:
        if name == chain.giver:
            raise _no_giver("none")
        if chain.giver and name not in chain.joined and not self.folders:
            raise InputError(
                f"The plan says that this site was in the runs before it, and {self._home.path} "
                "holds none of them. If their folders are lost, ask the coordinator to amend "
                "again, with --remove and --add for this site. If not, do not join: tell the "
                "others."
            )

    def retire(self, name: str) -> None:
        """Once the successor has the state. Their models can still be exported."""
        if self._is_retired:
            return
        for folder in self.folders:
            if not folder.superseded_path.exists():
                stored = StoredRun.open(self._home, folder)
                if stored and stored.key and not folder.result_path.exists():
                    state = replace(stored.state, inherited_key=stored.key)
                    folder.save_checkpoint(state, folder.checkpoint()[1])
                write_bytes(folder.superseded_path, f"{self._plan.digest.hex()}\n".encode())
            folder.erase_secrets(name)
        self._is_retired = True


def _is_last_finished(stored: StoredRun, chain: Continuation) -> bool:
    last = chain.plans[len(chain.plans) - len(chain.own_plans) - 1]
    return stored.plan.digest.hex() == last and stored.folder.result_path.exists()


def _no_giver(held: str) -> InputError:
    return InputError(
        f"The plan has this site hand the model over, and it holds {held}. Restore its run "
        "folders, or ask the coordinator to amend again, with another --giver."
    )
