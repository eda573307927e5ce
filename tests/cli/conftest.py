import io
import sys

import pytest
from runs import SITES, fixed_vocabulary_key, small_plan

import secfedner
from secfedner.cli._main import main


@pytest.fixture(scope="session")
def model(tmp_path_factory):
    plan = small_plan(rounds=40, local_epochs=1, global_learning_rate=0.04, dropout=0.1)
    with fixed_vocabulary_key():
        return secfedner.run(plan, sites=SITES, out=tmp_path_factory.mktemp("m"), workers=1).folder


@pytest.fixture
def command(capsys, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)

    def call(*arguments, stdin=b""):
        monkeypatch.setattr(sys, "argv", ["secfedner", *map(str, arguments)])
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(stdin)))
        with pytest.raises(SystemExit) as stopped:
            main()
        return stopped.value.code, *capsys.readouterr()

    return call
