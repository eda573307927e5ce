"""What is settled before any connection is made."""

import json
from pathlib import Path

import pytest
from consortium import write_subjects
from runs import DEMO, SITES, private_plan, resolved, small_plan

from secfedner import InputError, Plan, run
from secfedner.deploy.enrolment.invitation import Invitation
from secfedner.deploy.enrolment.policy import Policy
from secfedner.plan.resolved import ResolvedPlan

CARDS = [f"{name}/card.json" for name in "abc"]
FOUNDING = ("coordinator", "init", "--advertise", "127.0.0.1:9", "--labels", "DATE,LOC,ORG,PER")
FOUNDING += ("--locale", "en_US")


@pytest.fixture
def cards(command):
    for name in "abc":
        assert command("site", "init", name, "--dir", name)[0] == 0
    write_subjects(Path("notes.conll"), DEMO.sites[0][: Policy().min_subjects])


def joining(command, *plan_flags):
    digest = command(*FOUNDING, *CARDS, *plan_flags)[1].strip()
    return "site", "join", "coordinator/invitation.json", "--dir", "a", "--digest", digest


def test_a_card_is_public_and_a_sites_keys_are_its_own_for_good(command):
    status, out, err = command("site", "init", "st-anne", "--max-epsilon", 2)
    assert status == 0 and json.loads(out) == json.loads(Path("site/card.json").read_text())
    assert Path("site/st-anne.card.json").read_text() == out and "st-anne.card.json" in err
    secret = json.loads(Path("site/identity.key").read_text())["ed25519"]
    assert secret not in out + err and "PRIVATE" not in out and "fingerprint" in err
    assert all(path.stat().st_mode & 0o077 == 0 for path in Path("site").iterdir())
    assert "never replaced" in command("site", "init", "st-anne")[2]
    Path("tls.key").write_text("mine")
    assert command("site", "init", "b", "--dir", ".")[0] == 2
    assert Path("tls.key").read_text() == "mine"
    assert command("site", "init", "St Anne", "--dir", "other")[0] == 2


def test_the_digest_covers_the_roster_and_the_authority(command, cards):
    flags = ("--advertise", "hub.example.org", "--listen", "[::]:5000", "--rounds", 10)
    status, out, err = command(*FOUNDING, *CARDS, *flags)
    plan = ResolvedPlan.read(Path("coordinator/plan.toml"))
    assert status == 0 and out.strip() == plan.digest.hex() and "MB of the server's disk" in err
    assert sorted(plan.roster) == list("abc") and plan.authority
    assert 'listen: "[::]:5000"' in Path("coordinator/nats.conf").read_text()
    assert sorted(p.name for p in Path("coordinator").glob("*.key")) == [
        "authority.key",
        "coordinator.key",
        "server.key",
    ]
    servers = Invitation.load(Path("coordinator/invitation.json")).servers
    assert str(servers[1]) == "hub.example.org:4222"


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (CARDS[:2], "It would have 2. Add cards"),
        ([*CARDS, CARDS[0]], "Two cards"),
        ([*CARDS[:2], "notes.conll"], "should be the card"),
        ([*CARDS, "--epsilon", 3], "--dp-units"),
        ([*CARDS, "--vocab", "public"], "--vectors"),
        ([*CARDS, "--advertise", "0.0.0.0"], "--listen"),
        ([*CARDS, "--listen", 'x"\ninclude "y'], "host's name"),
        ([*CARDS, "--dir", "a"], "not an empty folder"),
    ],
)
def test_a_bad_federation_is_not_founded(command, cards, words, cause):
    status, _, err = command(*FOUNDING, *words)
    assert status == 2 and cause in err and not Path("coordinator").exists()


def test_an_altered_card_or_an_unmasked_plan_is_refused(command, cards):
    Path("plan.toml").write_text("secure_agg = false\n")
    assert "always uses secure aggregation" in command(*FOUNDING, *CARDS, "--plan", "plan.toml")[2]
    card = json.loads(Path(CARDS[0]).read_text())
    Path(CARDS[0]).write_text(json.dumps(card | {"name": "z"}))
    assert "damaged" in command(*FOUNDING, *CARDS)[2]


def test_joining_needs_the_digest_the_data_and_consent(command, cards):
    words = joining(command)
    status, _, err = command(*words[:-2], "--train", "notes.conll", "--yes")
    assert status == 2 and "--digest is required" in err and "directly" in err
    assert "all 16 words" in command(*words[:-1], words[-1][:16], "--yes")[2]
    assert "different plan" in command(*words[:-1], "0" * 64, "--yes")[2]
    assert "--train" in command(*words, "--yes")[2]
    status, _, err = command(*words, "--train", "notes.conll")
    assert status == 2 and "needs consent" in err and "Unprotected" in err
    page = Path(f"a/audits/{words[-1][:12]}.html")
    assert str(page) in err and "What leaves a site" in page.read_text("utf-8")
    assert not Path("a/runs").exists()
    status, _, err = command(*words, "--train", "notes.conll", "--yes", "--wait", 1)
    assert status == 1 and "Cannot reach 127.0.0.1:9" in err


def test_an_invitation_with_another_authority_or_another_key_is_refused(command, cards):
    words = joining(command)
    command("site", "init", "a", "--dir", "twin")
    assert "does not list a with this folder's key" in command(*words, "--dir", "twin")[2]
    path = Path("coordinator/invitation.json")
    stored = json.loads(path.read_text())
    path.write_text(json.dumps(stored | {"authority": stored["authority"] * 2}))
    assert "not the plan's" in command(*words)[2]


def test_the_plan_alone_cannot_say_what_a_subject_is(command, cards):
    Path("plan.toml").write_text('subject = "note_id"\ndp_unit = "subject"\n')
    words = joining(command, *PRIVATE, "--plan", "plan.toml")
    assert "Name the field yourself" in command(*words, "--train", "notes.conll", "--yes")[2]


PRIVATE = ("--epsilon", 3, "--dp-units", 5000, "--rounds", 2)


@pytest.mark.parametrize(
    ("policy", "flags", "cause"),
    [
        ("require_dp = true", (), "no differential privacy"),
        ("max_epsilon = 8.0", (), "no differential privacy"),
        ("max_epsilon = 2", PRIVATE, "max_epsilon is 2"),
        ("max_delta = 1e-6", PRIVATE, "max_delta"),
        ('min_unit = "subject"', (*PRIVATE, "--dp-unit", "sentence"), "protects a sentence"),
        ("min_colluders = 2", (), "colluders is 1"),
        ("min_documents = 5", ("--min-documents", 4), "min_documents is 4"),
        ("min_sites = 3", ("--stand-ins", "off"), "allow_real_names is not set"),
        ("min_subjects = 21", (), "a has only 20 subjects, and a site needs 21"),
        ("min_documents = 2", ("--vocab", "census"), "min_documents is 1"),
        ("min_sites = 3", ("--min-documents", 1), "rare-words-in-table"),
        ("require_local_noise = true", (), "no differential privacy"),
        ("require_local_noise = true", PRIVATE, "noise is shared"),
        ("forbid_pooled_scores = true", ("--pool-scores",), "pools exact scores"),
        ("min_sites = 4", (), "only 3 sites"),
        ("", (), "is empty"),
        ("most_epsilon = 1", (), "not a setting"),
    ],
)
def test_a_sites_policy_refuses_a_plan_even_with_yes(command, cards, policy, flags, cause):
    Path("a/policy.toml").write_text(policy)
    status, _, err = command(*joining(command, *flags), "--train", "notes.conll", "--yes")
    assert status == 2 and cause in err.splitlines()[-1]


def test_a_new_policy_is_relaxed_only_by_its_flags(command):
    command("site", "init", "a", "--dir", "a")
    command("site", "init", "b", "--dir", "b", "--allow-real-names", "--min-subjects", 5)
    usual, relaxed = (Policy.load(Path(name, "policy.toml")) for name in "ab")
    assert (usual.allow_real_names, usual.min_subjects) == (False, 20)
    assert (relaxed.allow_real_names, relaxed.min_subjects) == (True, 5)


def test_a_new_policy_that_requires_dp_refuses_what_no_epsilon_covers(command):
    command("site", "init", "a", "--require-dp", "--min-colluders", 2)
    policy = Policy.load(Path("site/policy.toml"))
    assert policy.forbid_pooled_scores and policy.require_private_ancestors
    assert policy.min_colluders == 2
    Path("stored.toml").write_text("version = 1\nrequire_dp = true\n")
    plan = resolved(
        Plan(clients=3, epsilon=1.0, dp_units=5000, noise_multiplier=9.0, pool_scores=True)
    )
    assert not list(Policy.load(Path("stored.toml")).objections(plan, (None,)))


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("is_private", [False, True])
def test_a_policy_can_refuse_an_ancestor_that_was_not_private(command, cards, is_private):
    make = private_plan if is_private else small_plan
    first = run(make(rounds=1, tokeniser="fine"), sites=SITES, out="first", workers=1)
    flags = ("--plan", "first/plan.toml", "--initial-model", first.model_digest)
    Path("a/policy.toml").write_text("require_private_ancestors = true\n")
    _, _, err = command(*joining(command, *flags), "--train", "notes.conll", "--from", "first")
    assert ("needs consent" if is_private else "require_private_ancestors is set") in err


@pytest.mark.parametrize(
    ("flags", "changes", "cause"),
    [
        # A plan of version 1 that names no min_documents means 1.
        ((), {"version": 1, "protocol": 2, "min_documents": None}, "finds rare-words-in-table"),
        (("--vocab", "census"), {"census_min_sites": 1}, "With a census below 3 sites"),
    ],
)
def test_a_site_refuses_what_an_honest_coordinator_would(command, cards, flags, changes, cause):
    words, path = joining(command, *flags), Path("coordinator/invitation.json")
    stored = json.loads(path.read_text())
    plan = {name: value for name, value in (stored["plan"] | changes).items() if value is not None}
    path.write_text(json.dumps(stored | {"plan": plan}))
    digest = Invitation.load(path).plan.digest.hex()
    status, _, err = command(*words[:-1], digest, "--train", "notes.conll", "--yes")
    assert status == 2 and cause in err
    assert command("audit", path)[0] == 1


def test_a_sites_limit_refuses_a_plan_without_differential_privacy(command, cards, monkeypatch):
    monkeypatch.setenv("SECFEDNER_LEDGERS", "ledgers")
    data = ("--train", "notes.conll", "--yes", "--wait", 1)
    command(*joining(command, *PRIVATE), *data, "--epsilon-limit", 5)
    Path("coordinator").rename("first")
    status, _, err = command(*joining(command), *data)
    assert status == 2 and "site-a has a limit of ε = 5" in err


@pytest.mark.parametrize("content", ["", "# epsilon = 3\n\n"])
def test_an_empty_plan_file_is_refused(command, cards, content):
    Path("plan.toml").write_text(content)
    status, _, err = command(*FOUNDING, *CARDS, "--plan", "plan.toml")
    assert status == 2 and "plan.toml is empty" in err
    with pytest.raises(InputError, match="is empty"):
        Plan.load("plan.toml")


@pytest.mark.parametrize(
    ("plan", "reason"),
    [
        (("--dp-unit", "sentence"), "it protects a sentence, and min_unit is subject"),
        (("--epsilon", 50), "demands differential privacy"),
    ],
)
def test_a_policy_that_demands_privacy_demands_it_for_a_person(command, cards, plan, reason):
    Path("a/policy.toml").write_text("require_dp = true")
    words = joining(command, "--epsilon", 3, "--dp-units", 90, *plan)
    status, _, err = command(*words, "--train", "notes.conll", "--yes")
    assert status == 2 and reason in err


def test_the_plan_alone_cannot_say_what_min_documents_counts(command, cards):
    Path("plan.toml").write_text('subject = "row_id"\n')
    words = joining(command, "--plan", "plan.toml")
    assert "Name the field yourself" in command(*words, "--train", "notes.conll", "--yes")[2]
