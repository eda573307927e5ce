"""`data check`, `run`, `compare` and `site join` make one set of checks."""

import json
import re
from pathlib import Path

import pytest
from annotated import jsonl
from runs import SITES, write_conll

from secfedner import Plan

QUICK = ["--rounds", 1, "--local-epochs", 0.01, "--workers", 1, "--min-subjects", 1]
QUICK += ["--locale", "en_US", "--model", "bilstm"]


def flowing(text):
    return " ".join(text.split())


@pytest.fixture
def wards(command):
    for name, notes in zip(("north", "south", "east"), SITES, strict=False):
        write_conll(Path(name), notes)


def joining(command, *flags):
    for name in "abc":
        command("site", "init", name, "--dir", name)
    cards = [f"{name}/card.json" for name in "abc"]
    plan = "--advertise", "127.0.0.1:9", "--labels", "DATE,LOC,ORG,PER", "--locale", "en_US"
    digest = command("coordinator", "init", *plan, *cards)[1].strip()
    site = "coordinator/invitation.json", "--dir", "a", "--digest", digest
    return command("site", "join", *site, *flags)


def test_every_command_names_a_site_with_no_entities(command, wards):
    Path("east").write_text(re.sub(r" [BI]-\w+", " O", Path("east").read_text()))
    status, out, _ = command("data", "check", "north", "east")
    assert status == 2 and "east has no entities" in flowing(out)
    for name in ("run", "compare"):
        status, _, err = command(name, "--site", "north", "south", "east", "--test", "north")
        assert status == 2 and "east has no entities" in flowing(err)
    status, _, err = joining(command, "--train", "east")
    assert status == 2 and "a has no entities" in flowing(err)
    assert not Path("runs").exists()


def test_every_command_warns_of_a_lacking_type_and_of_subjects_in_the_test_set(command, wards):
    for name in ("north", "south", "east"):
        Path(name).write_text(
            Path(name).read_text().replace("-DOCSTART- O", "-DOCSTART- subject=1")
        )
    Path("east").write_text(re.sub(r" [BI]-PER", " O", Path("east").read_text()))
    sites, test = ("north", "south", "east"), ("--test", "south")
    for said in (
        command("data", "check", *sites, *test)[1],
        command("run", "--site", *sites, *test, *QUICK)[2],
        command("compare", "--site", *sites, *test, *QUICK, "--vocab", "hashed")[2],
        joining(command, "--train", "east", *test)[2],
    ):
        assert re.search("(east|a) has no PER", flowing(said))
        assert "1 of the training data's subject ids" in flowing(said)


def test_no_command_passes_over_a_patients_id(command):
    rows = ({"patient_id": n, "text": f"Ada {n}.", "label": [[0, 3, "PER"]]} for n in range(6))
    Path("a").write_text(jsonl(*rows))
    for words in ("run --train a", "data convert a --to jsonl", "data check a"):
        status, out, err = command(*words.split())
        assert status == 2 and "--subject patient_id" in flowing(err)
    assert "Training would refuse this" in flowing(out) and "Documents" in out
    status, _, err = command("run", "--train", "a", "--subject", "patient")
    assert status == 2 and "--subject patient_id" in flowing(err)
    for subject, count in (("patient_id", 6), ("none", 0)):
        status, out, _ = command("data", "check", "a", "--subject", subject, "--json")
        assert (status, json.loads(out)["subjects"]) == (0, count)


def test_a_subject_that_no_training_document_has_is_refused(command, wards):
    status, _, err = command("run", "--train", "north", "--subject", "whom")
    assert status == 2 and "no document in which --subject finds an id" in flowing(err)


def test_no_number_is_folded_across_lines(command, monkeypatch):
    monkeypatch.setenv("COLUMNS", "60")
    name = "a-ward-with-a-very-long-name-" * 3
    Path(name).write_text(("a B-PER\n" + "b O\n" * 11 + "\n") * 1_001)
    out = command("data", "check", name, name)[1]
    assert out.count("12,012") == 2 and out.count("1,001") >= 4


def test_a_limits_error_names_the_file_and_the_limit(command):
    Path("many").write_text("".join(f"a B-L{number}\n" for number in range(201)))
    status, _, err = command("run", "--train", "many", "--clients", 1)
    assert status == 2 and "many" in err and "limit of 200 labels" in flowing(err)
    with Path("huge").open("wb") as file:
        file.truncate(6 * 10**9)
    status, _, err = command("run", "--train", "huge")
    assert status == 2 and "huge" in err and "2 GB" in err


def test_units_of_privacy_are_counted_after_merging_and_within_each_site(command):
    rows = [{"text": f"Ada left {n}.", "label": [[0, 3, "PER"]]} for n in range(10)]
    Path("a").write_text(jsonl(*rows * 3))
    private = "--epsilon", 3, "--dp-unit", "document", "--warm-start", 0, "--rounds", 1
    private += "--locale", "en_US"
    assert command("run", "--site", "a", "a", "a", *private, "--out", "run", "--workers", 1)[0] == 0
    assert Plan.load("run/plan.toml").dp_units == 30
