"""A site's record, as an auditor checks it."""

import json
from pathlib import Path

import pytest

from secfedner.deploy.enrolment.site_dir import SiteDir

PLAN = bytes(range(32))


@pytest.fixture
def lines(command):
    command("site", "init", "north")
    record = SiteDir(Path("site")).record()
    for step in range(3):
        record.add("sent", PLAN, kind="Upload", step=step, bytes=1000, message="ab" * 5000)
    record.add("warned", PLAN, warning="a \x1b[2J warning")
    return Path("site/record.jsonl").read_bytes().splitlines(keepends=True)


def checked(command, lines, *flags):
    Path("copy.jsonl").write_bytes(b"".join(lines))
    return command(
        "site", "record", "copy.jsonl", "--card", "site/card.json", "--dir", "none", *flags
    )


def test_a_record_reads_the_same_however_it_was_carried(command, lines):
    status, out, _ = checked(command, lines)
    assert status == 0 and "Sent: 3 Upload; 3.0 kB." in out and "\x1b" not in out
    windows = [line.replace(b"\n", b"\r\n") for line in lines]
    for saved in (
        windows,
        [b"".join(windows).decode().encode("utf-16")],
        [line.replace(b"\n", b"\r") for line in lines],
        [b"\xef\xbb\xbf", *lines],
        [*lines, b"\n"],
        [*lines[:-1], lines[-1][:-1]],
    ):
        assert checked(command, saved)[1] == out
    assert Path("site/record.jsonl").stat().st_mode & 0o077 == 0


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda a, b, *rest: [a, b.replace(b"1000", b"1"), *rest], "line 2: this card's identity"),
        (lambda a, _, *rest: [a, *rest], "line 2: a line before it is missing"),
        (lambda _, *rest: rest, "line 1: a line before it is missing"),
        (lambda a, b, *rest: [b, a, *rest], "line 1: a line before"),
        (lambda a, *rest: [a, b"[]\n", *rest], "line 2: this card's identity"),
    ],
)
def test_a_changed_record_does_not_verify(command, lines, change, cause):
    status, out, err = checked(command, change(*lines))
    assert (status, out) == (1, "") and cause in err


def test_another_sites_card_or_a_record_cut_short_of_a_noted_head_fails(command, lines):
    head = json.loads(checked(command, lines[:3], "--json")[1])["head"]
    assert checked(command, lines, "--head", head.upper())[0] == 0
    assert "cut short" in checked(command, lines[:2], "--head", head)[2]
    command("site", "init", "north", "--dir", "twin")
    assert checked(command, lines, "--card", "twin/card.json")[0] == 1


@pytest.mark.parametrize(("cut", "count"), [(30, 4), (1, 5)])
def test_a_line_that_a_crash_cut_short_does_not_break_the_record(command, lines, cut, count):
    Path("site/record.jsonl").write_bytes(b"".join(lines)[:-cut])
    head = json.loads(command("site", "record", "--json")[1])["head"]
    assert command("site", "renew")[0] == 0
    summary = json.loads(command("site", "record", "--json", "--head", head)[1])
    assert summary["lines"] == count and len(summary["renewals"]) == 1
