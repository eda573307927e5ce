"""The door for an unfinished simulation whose keys, or whose reading of its data, cannot go on.

It keeps its weights, its optimiser, its round, its ledger and its vocabulary key, and its sites
agree on new keys. So no mask or pad that was used before is used on other data.
"""

from dataclasses import replace

from secfedner import secagg
from secfedner._progress import Progress
from secfedner.migrations.keys import protocol_1_vocabulary_key
from secfedner.migrations.plans import has_protocol_1
from secfedner.plan.resolved import ResolvedPlan
from secfedner.runs.digests import DataDigests
from secfedner.runs.folder import RunFolder
from secfedner.runs.inputs import READING_VERSION
from secfedner.train.going_on import record_weaknesses
from secfedner.train.job import Job
from secfedner.train.resume import changed_part
from secfedner.train.sources import DataPaths


def upgrade_simulation(job: Job, data: DataPaths, folder: RunFolder, progress: Progress) -> None:
    """Call it with the folder locked. After a kill at any point, it can be called again."""
    record_weaknesses(folder, job.facts)
    plan, inputs = job.plan, folder.inputs()
    state, record = folder.checkpoint()
    is_read_anew = changed_part(inputs, plan, job.corpus) is not None
    if record.get("needs_new_keys"):
        key = state.inherited_key
    else:
        key = _key_under_protocol_1(plan, folder)
        if key is None and not is_read_anew:
            return
    if not state.inherited_key and (state.model or state.census is not None):
        state.inherited_key = key or _key_under_live_protocol(plan, folder)
    if is_read_anew and state.total_size:
        # One machine holds all the sites, so this needs no secure sum.
        state.total_size = sum(map(len, job.corpus.sites))
        state.accepted, state.refused = (), 0
    folder.save_checkpoint(state, record | {"needs_new_keys": True})
    progress.notice(f"The run goes on after round {state.round}, under new keys.")
    if is_read_anew:
        progress.warn(
            "An earlier release started this run, and got other documents from its data. The run "
            "goes on with the data as it is read today, and cannot check that it is unchanged."
        )
        folder.save_inputs(
            replace(
                inputs,
                sources=data.or_else(inputs.sources).paths(),
                reading=READING_VERSION,
                digests=DataDigests(job.corpus.digests(plan)),
                examples_digest=job.assets.pins.get("examples_digest"),
                facts=job.facts,
            )
        )


def _key_under_protocol_1(plan: ResolvedPlan, folder: RunFolder) -> bytes | None:
    """None if no site has a memory of that protocol."""
    if has_protocol_1(plan.stored()):
        for name in plan.names:
            memory = folder.protocol_memory(name)
            if memory is None:
                continue
            key = protocol_1_vocabulary_key(
                memory, name=name, terms=plan.terms, plan_digest=plan.digest
            )
            if key:
                return key
    return None


def _key_under_live_protocol(plan: ResolvedPlan, folder: RunFolder) -> bytes | None:
    name = plan.names[0]
    identity = secagg.Identity(folder.identity(name))
    log = secagg.Site(plan.terms, name, identity, folder.protocol_memory(name)).replay()
    return log.shared_key("vocabulary") if log else None
