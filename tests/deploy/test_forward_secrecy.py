"""Whoever has kept the whole log gets a copy of a site's disk."""

import json
import shutil

from party_process import Fault

from secfedner.runs.folder import RunFolder
from secfedner.secagg._keys import GroupSecret, derive
from secfedner.secagg._masks import Scope, Vector
from secfedner.secagg._outcomes import is_sealed
from secfedner.secagg._wire import decode
from secfedner.train.schedule import Schedule, Training

ROUNDS, COPIED_AFTER = 8, 5


def keys_on(disk):
    """Every 32-byte value in its key files, and the first links of a chain from each."""
    texts = [json.loads(path.read_bytes()) for path in disk.glob("keys/*")]
    values = [value for text in texts for value in text.values() if len(str(value)) == 64]
    keys = [bytes.fromhex(value) for value in values]
    keys += [derive(key, "chain") for key in keys]
    for key in list(keys):
        keys += [key := derive(key, "next") for _ in range(ROUNDS + 2)]
    return list(map(GroupSecret, keys))


def rounds_opened(federation, disk):
    """The attacker is even given each round's state tag, which uploads show in the clear."""
    plan, opened = federation.plan, []
    for note in federation.trace("coordinator", "sum"):
        message = decode(bytes.fromhex(note["sum"]))
        if (number := message.round - 2) < 1:
            continue
        round = Schedule(plan).secure_sum(Training(number), 0)
        (state,) = {
            n["state"] for n in federation.trace("ward-00", "state") if n["round"] == round.number
        }
        scope = Scope(
            plan.terms.digest, message.epoch, round, message.body.cohort, bytes.fromhex(state)
        )
        for keys in keys_on(disk):
            vector = Vector.zeros(round.length)
            vector.add_wire(message.body.vector)
            if is_sealed(vector, scope.pads(keys.pad_key, range(3)), scope, keys):
                opened.append(number)
    return sorted(set(opened))


def test_a_copy_of_a_sites_disk_opens_no_earlier_sum(found):
    federation = found(rounds=ROUNDS)
    (federation.folder / "keep-sums").touch()
    federation.run({"ward-01": Fault(4 + COPIED_AFTER, "before", "cp -r ward-01/runs/* stolen")})
    disk = federation.folder / "stolen"
    assert RunFolder(disk).checkpoint()[0].round == COPIED_AFTER
    assert rounds_opened(federation, disk) == list(range(COPIED_AFTER + 1, ROUNDS + 1))


def test_the_log_is_pruned_and_a_coordinator_that_lost_its_position_goes_on(found):
    federation = found(rounds=60, table_rows=100_000)
    watch = "du -sb coordinator/log | cut -f1 >size; rm coordinator/position.json; kill -9 $PPID"
    results = federation.run({"coordinator": Fault(110, "after", watch)})
    assert federation.trace("coordinator", "fault") and results[0]["rounds"] == 60
    one_round = 4 * Schedule(federation.plan).update_words(0)
    assert int((federation.folder / "size").read_text()) < 20 * one_round
    assert results[0]["model_digest"] == federation.simulated_digest()


def test_a_site_that_is_restored_from_too_old_a_backup_is_told_so_and_gets_the_model_anew(found):
    federation = found(rounds=20)
    name, runs = federation.names[2], federation.folder / federation.names[2] / "runs"
    backup = Fault(5, "before", f"cp -r {name}/runs backup")
    federation.serve({name: backup, federation.names[0]: Fault(20, "before", "hang")})
    federation.wait_until(lambda: federation.round_at(name) == 16)
    federation.stop(name)
    shutil.rmtree(runs)
    shutil.move(federation.folder / "backup", runs)
    status, _, said = federation.command(*federation.join_words(name))
    assert status == 1 and "'pruned' check failed" in said
    federation.amend("--giver", federation.names[1])
    federation.check_invariants(federation.run())
