"""SIGTERM and SIGHUP clean up as Ctrl-C does."""

import signal
from pathlib import Path

import pytest

from secfedner._files import output_files
from secfedner.cli.common import stoppable
from secfedner.cli.signals import interrupted_by_signals
from secfedner.redact.files import Redaction

MODEL = Path(__file__).parents[1] / "fixtures/v2/fine-model"
ENDINGS = signal.SIGTERM, signal.SIGHUP


@pytest.fixture(autouse=True)
def default_handlers():
    before = {number: signal.signal(number, signal.SIG_DFL) for number in ENDINGS}
    yield
    for number, handler in before.items():
        signal.signal(number, handler)


def send(number):
    assert signal.getsignal(number) != signal.SIG_DFL, "the signal would end the tests"
    signal.raise_signal(number)


@pytest.mark.parametrize(("number", "status"), [(signal.SIGTERM, 143), (signal.SIGHUP, 129)])
def test_a_redaction_that_is_ended_while_it_writes_leaves_nothing(
    number, status, command, tmp_path, monkeypatch
):
    (tmp_path / "notes").mkdir()
    (tmp_path / "notes/a.txt").write_text("Ada Norberg lives in Kelbury.")
    write = Redaction.write

    def ended(*arguments):
        write(*arguments)
        assert list(tmp_path.glob(".secfedner-unfinished-*/*"))
        send(number)

    monkeypatch.setattr(Redaction, "write", ended)
    assert command("redact", MODEL, "notes", "--out", "clean", "--spans", "spans")[0] == status
    assert [path.name for path in tmp_path.iterdir()] == ["notes"]
    assert signal.getsignal(number) == signal.SIG_DFL


def test_neither_a_second_signal_nor_a_closed_terminal_changes_the_ending(capsys):
    is_clean = False
    with pytest.raises(SystemExit, match="129"), interrupted_by_signals():
        try:
            send(signal.SIGHUP)
        finally:
            send(signal.SIGTERM)
            is_clean = True
            raise OSError
    assert is_clean


def test_an_ignored_signal_stays_ignored_and_a_deployment_keeps_its_own_ending(capsys):
    signal.signal(signal.SIGHUP, signal.SIG_IGN)
    with pytest.raises(KeyboardInterrupt), interrupted_by_signals(), stoppable():
        assert signal.getsignal(signal.SIGHUP) == signal.SIG_IGN
        send(signal.SIGTERM)
    assert "goes on from here" in capsys.readouterr().err


def test_an_interrupt_takes_back_the_files_that_were_moved_in(tmp_path, monkeypatch):
    paths, rename = [tmp_path / name for name in "abc"], Path.rename

    def interrupted(source, target):
        rename(source, target)
        if target == paths[1]:
            raise KeyboardInterrupt

    monkeypatch.setattr(Path, "rename", interrupted)
    with pytest.raises(KeyboardInterrupt), output_files(paths, tmp_path) as staged:
        for path in paths:
            staged(path).write_text("text")
    assert list(tmp_path.iterdir()) == []
