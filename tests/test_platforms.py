import importlib.metadata
import runpy
import subprocess
import sys
from pathlib import Path
from unittest import mock

import pytest

import secfedner
from secfedner import InputError
from secfedner._environment import require_extra

WINDOWS = "import sys; from secfedner.cli.main import main; sys.platform = 'win32'"


@pytest.mark.parametrize("use", ["sys.argv[1:] = ['run']; main()", "from secfedner import run"])
def test_windows_is_told_at_once_that_it_cannot_train(use):
    code = f"import sys; sys.modules['fcntl'] = None; {WINDOWS}; {use}"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert done.returncode and "WSL 2" in done.stderr.splitlines()[-1]


@pytest.mark.filterwarnings("ignore:`rules` has no model")
def test_windows_redacts_in_one_process(tmp_path, monkeypatch):
    (note := tmp_path / "note.txt").write_bytes(b"Write to ada@example.org\r\n")
    secfedner.redact_files("rules", note, tmp_path / "first.txt")
    monkeypatch.setattr(sys, "platform", "win32")
    monkeypatch.setattr("secfedner.release._WORKER_CHARACTERS", 1)
    monkeypatch.delattr("secfedner.redact.workers.worker_pool")
    secfedner.redact_files("rules", note, tmp_path / "second.txt")
    assert (tmp_path / "second.txt").read_bytes() == b"Write to [EMAIL]\r\n"
    with pytest.raises(InputError, match="one process"):
        secfedner.redact_files("rules", note, tmp_path / "third.txt", workers=2)
    require_extra("excel", "json", "A workbook")
    with pytest.raises(InputError, match="WSL 2"):
        require_extra("deploy", "json", "A deployment")


@pytest.mark.parametrize(
    ("platform", "is_free_threaded", "builds"),
    [("linux", 0, True), ("linux", 1, False), ("win32", 0, False)],
)
def test_where_the_extension_is_built(platform, is_free_threaded, builds, monkeypatch):
    monkeypatch.setattr(sys, "platform", platform)
    monkeypatch.setitem(sys.modules, "setuptools", setuptools := mock.Mock())
    monkeypatch.setattr("sysconfig.get_config_var", lambda _: is_free_threaded)
    runpy.run_path(Path(__file__).parents[1] / "setup.py")
    assert bool(setuptools.setup.call_args.kwargs) == builds


def test_a_missing_extra_is_named_with_a_command_that_needs_no_source_folder():
    assert "serve" in importlib.metadata.metadata("secfedner").get_all("Provides-Extra")
    with pytest.raises(InputError, match=r"'\.\[serve\]'\nWithout that .* install 'fastapi<1,>="):
        require_extra("serve", "no_such_module", "The service")
