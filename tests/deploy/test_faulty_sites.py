"""Real processes, of which one sends what it should not."""

import json

import pytest
from party_process import Spoiling

from secfedner import Tagger

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def test_a_bad_sum_is_skipped_at_every_site_and_only_the_culprit_blames_itself(found):
    federation = found(rounds=8)
    noisy, flipping, lying = federation.names
    faults = {
        noisy: Spoiling("noise", (1, 4)),
        flipping: Spoiling("bit", (5,)),
        lying: Spoiling("weight", (7,)),
    }
    results = federation.run(faults)
    federation.check_invariants(results)
    assert [result["skipped_rounds"] for result in results] == [4] * 3
    logs = {name: federation.log(name) for name in federation.names}
    assert all("Round 4 was skipped: its sum is" in log for log in logs.values())
    assert [name for name, log in logs.items() if "round 4: its own update" in log] == [noisy]
    assert [name for name, log in logs.items() if "own upload was damaged" in log] == [flipping]
    assert [name for name, log in logs.items() if "update has a weight" in log] == [lying]
    assert "skipped" not in federation.log("coordinator")
    record = json.loads(federation.command("site", "record", "--dir", flipping, "--json")[1])
    (run,) = record["plans"].values()
    assert any("own upload was damaged" in each["warning"] for each in run["warnings"])


@pytest.mark.parametrize(("kind", "is_proved"), [("length", True), ("signature", False)])
def test_with_dropouts_a_bad_message_costs_no_round_and_its_sender_is_named(found, kind, is_proved):
    federation = found(sites=4, max_dropouts=1)
    faulty = federation.names[2]
    results = federation.run({faulty: Spoiling(kind, (2,))})
    federation.check_invariants(results)
    said = federation.log("coordinator")
    assert results[0]["skipped_rounds"] == 0 and f"Refused a message from {faulty}" in said
    assert (f"signed by {faulty}" in said) == is_proved


def test_a_site_that_keeps_failing_is_named_and_a_successor_goes_on_without_it(found):
    federation = found(sites=4, rounds=4)
    faulty = federation.names[0]
    coordinator = federation.serve({faulty: Spoiling("length", (3, 4))})["coordinator"]
    federation.wait_until(lambda: coordinator.exitcode == 1)
    error = federation.log("coordinator").splitlines()[-1]
    assert "failed 3 times" in error and f"signed by {faulty}" in error
    federation.amend("--remove", faulty)
    results = federation.run()
    federation.check_invariants(results)
    assert (results[0]["rounds"], results[0]["skipped_rounds"]) == (4, 0)


def test_sites_stop_when_the_gate_refuses_every_sum_and_can_export_what_they_have(found):
    federation = found(rounds=20)
    name = federation.names[1]
    parties = federation.serve({federation.names[0]: Spoiling("scaled", tuple(range(3, 21)))})
    federation.wait_until(lambda: parties[name].exitcode == 1)
    assert "refused 10 sums in a row" in federation.log(name)
    status, _, said = federation.command("tag", federation.run_folder(name).path, f"{name}.test")
    assert status == 2 and "site export" in said and "--resume" not in said
    status, out, _ = federation.command("site", "export", "--dir", name)
    path = federation.folder / out.strip()
    with pytest.warns(UserWarning, match="not co-signed"):
        assert status == 0 and Tagger.load(path).labels
    assert "Not co-signed" in (path / "MODEL_CARD.md").read_text("utf-8")
