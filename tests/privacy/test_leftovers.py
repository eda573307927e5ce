"""What a finished run leaves on disk is safe to lose."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import safetensors.numpy
from patients import note, write_rows, write_sites

from secfedner.train.job import Job
from secfedner.vocab.encoder.cache import FeatureCache, passing_cache

NAMED = ["--subject", "patient_id", "--out", "run"]


@pytest.fixture
def sites(command, monkeypatch, tmp_path):
    monkeypatch.setenv("SECFEDNER_LEDGERS", str(tmp_path / "ledgers"))
    monkeypatch.setenv("SECFEDNER_FEATURES", str(tmp_path / "features"))
    write_rows("test.jsonl", [note(900), note(901)])
    return [*write_sites(), "--test", "test.jsonl"]


@pytest.mark.parametrize("flags", [[], ["--epsilon", 3]])
def test_a_finished_run_keeps_no_secret_count_or_plain_digest(command, sites, monkeypatch, flags):
    plain, set_up = [], Job.set_up

    def watching(job, *arguments):
        plain.extend("-".join(job.corpus.digests(job.plan).values()).split("-"))
        set_up(job, *arguments)

    monkeypatch.setattr(Job, "set_up", watching)
    assert command("run", *sites, *NAMED, *flags)[0] == 0
    files = [path for path in Path("run").rglob("*") if path.is_file()]
    assert [path for path in files if "key" in str(path)] == [Path("run/model/vocabulary.key")]
    state = safetensors.numpy.load_file("run/checkpoint.safetensors")
    assert not any(array.any() for array in state.values())
    everything = b"".join(path.read_bytes() for path in files)
    assert len(plain) == 4 and not any(digest.encode() in everything for digest in plain)
    stored = json.dumps(json.loads(Path("run/inputs.json").read_text())["facts"])
    stored += Path("run/plan.toml").read_text()
    # There are 21 patients, 42 notes and 84 sentences.
    assert not re.search(r"\b(21|42|84)\b", stored)


def test_a_finished_run_still_notices_other_data_and_opens_on_another_machine(command, sites):
    command("run", *sites, *NAMED)
    assert command("run", "--resume", "--out", "run")[0] == 0
    write_rows("a.jsonl", [note(1), note(2)])
    assert "training data differs" in command("run", "--resume", "--out", "run")[2]
    card = Path("run/model/MODEL_CARD.md").read_bytes()
    shutil.rmtree("ledgers")
    assert command("run", "--resume", "--out", "run")[0] == 0
    assert Path("run/model/MODEL_CARD.md").read_bytes() == card


@pytest.mark.parametrize("is_kept", [False, True])
def test_the_encoders_cache_goes_unless_it_is_to_be_kept(command, sites, encoder, is_kept):
    flags = ["--keep-features"] if is_kept else []
    assert command("run", *sites, *NAMED, "--encoder", encoder, *flags)[0] == 0
    assert bool(os.listdir("features")) == is_kept  # noqa: PTH208


def test_a_killed_process_s_cache_is_swept_and_a_live_one_is_not(sites):
    killed = (
        "import os; from secfedner.vocab.encoder.cache import *\n"
        "with passing_cache() as folder: FeatureCache(folder, 'name', 4); os._exit(9)"
    )
    with passing_cache() as live:
        FeatureCache(live, "name", 4)
        assert subprocess.run([sys.executable, "-c", killed]).returncode == 9
        assert len(list(Path("features").glob("*/"))) == 2
        with passing_cache():
            assert list(Path("features").absolute().glob("*/")) == [live]
    assert not list(Path("features").iterdir())
