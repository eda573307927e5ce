import importlib.metadata
import runpy
import subprocess
import sys
from pathlib import Path
from unittest import mock

import pytest

from secfedner import InputError
from secfedner._environment import require_extra

WINDOWS = "import sys; from secfedner.cli.main import main; sys.platform = 'win32'"


@pytest.mark.parametrize("use", ["sys.argv[1:] = ['run']; main()", "from secfedner import Tagger"])
def test_windows_is_told_at_once(use):
    code = f"import sys; sys.modules['fcntl'] = None; {WINDOWS}; {use}"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert done.returncode and "WSL 2" in done.stderr.splitlines()[-1]


@pytest.mark.parametrize("is_free_threaded", [0, 1])
def test_free_threaded_python_builds_no_extension(is_free_threaded, monkeypatch):
    monkeypatch.setitem(sys.modules, "setuptools", setuptools := mock.Mock())
    monkeypatch.setattr("sysconfig.get_config_var", lambda _: is_free_threaded)
    runpy.run_path(Path(__file__).parents[1] / "setup.py")
    assert bool(setuptools.setup.call_args.kwargs) != is_free_threaded


def test_a_missing_extra_is_named_with_a_command_that_needs_no_source_folder():
    assert "serve" in importlib.metadata.metadata("secfedner").get_all("Provides-Extra")
    with pytest.raises(InputError, match=r"'\.\[serve\]'\nWithout that .* install 'fastapi<1,>="):
        require_extra("serve", "no_such_module", "The service")
