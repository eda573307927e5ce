import errno
import fcntl
import shutil
import signal
import subprocess
import sys
from functools import partial
from pathlib import Path
from unittest import mock

import pytest
import tomli_w
from runs import DEMO, SITES, SMALL, killed_at_its_end, small_plan, write_conll, write_vectors

from secfedner import InputError, Tagger, run
from secfedner._files import write_bytes
from secfedner.errors import RunError
from secfedner.runs.checkpoint_file import load_checkpoint, save_checkpoint
from secfedner.runs.folder import RunFolder
from secfedner.runs.state import SharedState


@pytest.mark.parametrize(
    "settings",
    [{"vocab": "census", "census_max_words": 100}, {"max_dropouts": 1, "simulate_dropout": 0.2}],
)
def test_a_run_resumed_from_before_any_write_ends_with_the_same_model(
    tmp_path, monkeypatch, settings
):
    """The folder changes only by renames, so these copies are every state that a kill can leave."""
    out, copies, rename = tmp_path / "run", [], Path.replace

    def copy_then_rename(source, target):
        copies.append(shutil.copytree(out, tmp_path / f"killed-{len(copies)}"))
        return rename(source, target)

    plan, data = (
        small_plan(rounds=2, **settings),
        {"sites": [site[:3] for site in SITES], "dev": DEMO.dev[:1], "workers": 1},
    )
    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", copy_then_rename)
        expected = run(plan, out=out, **data)

    agreed = [
        copy
        for copy in copies
        if len(list(copy.glob("keys/*.memory"))) == len(SITES) or (copy / "result.json").exists()
    ]
    assert len(agreed) > 10 and len(copies) - len(agreed) == 10
    # The card's figures and the intervals are slow, and no part of what is resumed.
    monkeypatch.setattr("secfedner.report.pages.measure_run", lambda *_: None)
    monkeypatch.setattr("secfedner.models.scoring.RESAMPLES", 2)
    for copy in copies:
        result = run(plan, out=copy, resume=True, **data)
        assert (result.epochs, len(result.history)) == (expected.epochs, 2)
        # Until every site has stored the group secret, a restart agrees on a new vocabulary key.
        assert (result.model_digest == expected.model_digest) == (copy in agreed)
        assert not list(copy.rglob("*.partial"))


def test_a_process_ended_by_ctrl_c_and_then_kill_9_goes_on_to_the_same_model(tmp_path):
    train = write_conll(tmp_path / "train.conll", DEMO.sites[0][:12])
    vectors, out = write_vectors(tmp_path / "vectors.txt"), tmp_path / "run"
    plan = small_plan(rounds=40, clients=3)
    (tmp_path / "plan.toml").write_text(tomli_w.dumps(plan.given))
    first = [
        "--plan",
        tmp_path / "plan.toml",
        "--train",
        train,
        "--dev",
        train,
        "--vectors",
        vectors,
    ]

    for arguments, at_round, sent, status in (
        (first, 4, signal.SIGINT, 130),
        (["--resume"], 16, signal.SIGKILL, -9),
    ):
        command = [
            sys.executable,
            "-m",
            "secfedner",
            "run",
            "--out",
            out,
            "--workers=2",
            *arguments,
        ]
        # A shell's background job ignores SIGINT, and so would its children.
        hear = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
        with subprocess.Popen(
            command, stderr=subprocess.PIPE, text=True, preexec_fn=hear
        ) as process:
            assert any(line.startswith(f"Round {at_round}/") for line in process.stderr)
            process.send_signal(sent)
            # The workers hold stderr too, so this returns only once they are gone.
            rest = process.stderr.read()
        assert process.returncode == status and "Traceback" not in rest
        assert ("--resume --out" in rest) == (sent == signal.SIGINT)
        assert not (out / "result.json").exists()

    expected = run(plan, train=train, vectors=vectors, out=tmp_path / "whole", workers=1)
    assert run(out=out, resume=True, workers=1).model_digest == expected.model_digest


@pytest.fixture
def finished(tmp_path):
    train = write_conll(tmp_path / "train.conll", SITES[0])
    return run(small_plan(rounds=1, clients=3), train=train, out=tmp_path / "run", workers=1)


@pytest.fixture
def unfinished(tmp_path):
    train = write_conll(tmp_path / "train.conll", SITES[0])
    plan = small_plan(rounds=1, clients=3)
    return killed_at_its_end(plan, train=train, out=tmp_path / "run", workers=1)


def test_a_finished_run_is_reported_again_and_never_overwritten(finished):
    assert run(out=finished.folder, resume=True) == finished
    with pytest.raises(InputError, match="already holds a run"):
        run(small_plan(), out=finished.folder)
    assert Tagger.load(finished.folder).labels


@pytest.mark.parametrize("resume", [False, True])
@pytest.mark.parametrize("name", ["notes.txt", "plan.toml", "keys"])
def test_a_folder_with_other_files_is_left_alone(tmp_path, name, resume):
    (tmp_path / name).write_text("mine")
    with pytest.raises(InputError, match="not an empty folder"):
        run(small_plan(), out=tmp_path, resume=resume)
    assert [path.name for path in tmp_path.iterdir()] == [name]


def test_resuming_with_other_settings_or_data_is_refused(finished, tmp_path):
    with pytest.raises(InputError, match=f"hidden = {SMALL['hidden']}, not 13"):
        run(small_plan(rounds=1, hidden=13), out=finished.folder, resume=True)
    write_conll(tmp_path / "train.conll", SITES[1])
    with pytest.raises(InputError, match="training data differs"):
        run(out=finished.folder, resume=True)


def test_an_edited_plan_cannot_resume_with_the_old_keys(unfinished):
    plan = unfinished.folder / "plan.toml"
    plan.write_text(plan.read_text().replace("secure_agg = true", "secure_agg = false"))
    with pytest.raises(InputError, match="other terms"):
        run(out=unfinished.folder, resume=True, workers=1)


@pytest.mark.parametrize(
    "name", ["checkpoint.safetensors", "inputs.json", "keys/site-2.memory", "keys/site-1.identity"]
)
def test_a_damaged_file_is_reported(unfinished, name):
    path = unfinished.folder / name
    path.write_bytes(path.read_bytes()[:-20])
    with pytest.raises(InputError, match="damaged"):
        run(out=unfinished.folder, resume=True, workers=1)


def test_two_runs_cannot_share_a_folder(finished):
    with RunFolder(finished.folder).locked(), pytest.raises(InputError, match="in use"):
        run(out=finished.folder, resume=True)


def test_without_a_folder_each_run_gets_its_own_and_the_newest_resumes(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    first, second = (run(small_plan(rounds=1), sites=SITES, workers=1) for _ in range(2))
    assert first.folder != second.folder
    assert run(sites=SITES, resume=True) == second
    with pytest.raises(InputError, match="Give them again"):
        run(resume=True)


@pytest.mark.parametrize(
    "damage",
    [
        lambda content: content[:-4096] + bytes(4096),
        lambda content: content.replace(b'epochs\\": 0.5', b'epochs\\": 0.6'),
        lambda content: content.replace(b'"sha256"', b'"sha257"'),
    ],
)
def test_a_damaged_checkpoint_is_refused(tmp_path, damage):
    killed_at_its_end(
        small_plan(rounds=1), sites=[site[:2] for site in SITES], out=tmp_path, workers=1
    )
    folder = RunFolder(tmp_path)
    state, record = folder.checkpoint()
    state.model.weights[:] = state.model.variance[:] = 1
    folder.save_checkpoint(state, record | {"epochs": 0.5})
    content = (path := tmp_path / "checkpoint.safetensors").read_bytes()
    path.write_bytes(damage(content))
    with pytest.raises(InputError, match=r"checkpoint\.safetensors: the file is damaged"):
        run(sites=[site[:2] for site in SITES], out=tmp_path, resume=True, workers=1)


def test_on_macos_a_file_and_its_folder_are_flushed_past_the_drives_cache(tmp_path, monkeypatch):
    monkeypatch.setattr(fcntl, "F_FULLFSYNC", 51, raising=False)
    monkeypatch.setattr(fcntl, "fcntl", full_sync := mock.Mock())
    write_bytes(tmp_path / "file", b"kept")
    assert [call.args[1] for call in full_sync.call_args_list] == [51, 51]
    full_sync.side_effect = OSError(errno.EIO, "Input/output error")
    with pytest.raises(RunError, match="cannot write"):
        write_bytes(tmp_path / "file", b"lost")
    full_sync.side_effect = OSError(errno.ENOTSUP, "Operation not supported")
    write_bytes(tmp_path / "shared", b"kept")
    assert (tmp_path / "file").read_bytes() == (tmp_path / "shared").read_bytes() == b"kept"


def test_a_checkpoint_that_is_replaced_while_it_is_read_is_not_called_damaged(tmp_path):
    path, key = tmp_path / "checkpoint", tmp_path / "key"
    save_checkpoint(path, key, SharedState(), {"step": 1})

    def replace_it(*_):
        save_checkpoint(path, key, SharedState(total_size=7), {"step": 2})

    with mock.patch("secfedner.runs.checkpoint_file.check_version", replace_it):
        assert load_checkpoint(path, key).record == {"step": 1}
    assert load_checkpoint(path, key).record == {"step": 2}
