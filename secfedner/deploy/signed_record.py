"""A site's record of what it consented to, sent and spent, for an auditor. It holds no text.

Each line is signed by the site's identity, and names the hash of the line before. So nobody else
can change a line, or take one out of the middle. The site itself can write a new record, and
anyone can cut off the end: only a head that the auditor has noted before shows that.
"""

import fcntl
import json
import os
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, BinaryIO

from secfedner._files import read_bytes, sync_file, writing
from secfedner.data.text import BOM, decode_text
from secfedner.errors import InputError, RunError
from secfedner.privacy.accountant import PrivacyEvent, epsilon_of
from secfedner.secagg import Identity
from secfedner.secagg._keys import digest, is_signed

_VERSION = 1
_NO_LINE = "0" * 64
_BLOCK = 2**12
_END = re.compile(rb'"signature": "[0-9a-f]{128}"}\s*$')
Line = dict[str, Any]


def _hash_of(line: Line) -> bytes:
    signed = {name: value for name, value in line.items() if name != "signature"}
    return digest("line of a site's record", json.dumps(signed, sort_keys=True))


class SignedRecord:
    """A site's record.jsonl, to add lines to."""

    def __init__(self, path: Path, identity: Identity) -> None:
        self._path, self._identity = path, identity

    def add(self, event: str, plan: bytes | None, **facts: Any) -> None:
        """It is on disk when this returns, so call it before doing what it says."""
        with writing(self._path), open(self._path, "a+b", opener=_private) as file:
            # Runs of two federations may share a site's folder.
            fcntl.flock(file, fcntl.LOCK_EX)
            now = datetime.now(UTC).isoformat(timespec="seconds")
            line = {"version": _VERSION, "previous": self._head(file), "time": now, "event": event}
            line |= {"plan": plan and plan.hex(), **facts}
            signature = self._identity.sign(_hash_of(line)).hex()
            file.write(json.dumps(line | {"signature": signature}).encode() + b"\n")
            sync_file(file)

    def _head(self, file: BinaryIO) -> str:
        start, tail = file.seek(0, os.SEEK_END), b""
        while start and tail.count(b"\n") < 2:
            length = min(start, max(_BLOCK, len(tail)))
            start = file.seek(start - length)
            tail = file.read(length) + tail
        *lines, unfinished = tail.split(b"\n")
        if _is_whole(unfinished):
            lines.append(unfinished)
            file.write(b"\n")
        elif unfinished:
            # A crash cut this line short, so what it says was never done.
            file.truncate(start + len(tail) - len(unfinished))
        if not lines:
            return _NO_LINE
        with suppress(ValueError, AttributeError):
            return _hash_of(json.loads(lines[-1])).hex()
        raise InputError(
            f"The last line of {self._path} is damaged. Keep the file for the auditor under "
            "another name, and a new record begins."
        )


def _is_whole(line: bytes) -> bool:
    return _END.search(line) is not None


def _private(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)


def verified_lines(path: Path, public_key: bytes) -> Iterator[tuple[str, Line]]:
    """Each line with its hash. An unfinished last line is left out."""
    previous = _NO_LINE
    texts = decode_text(read_bytes(path), path).removeprefix(BOM).splitlines(keepends=True)
    for number, text in enumerate(texts, start=1):
        if not text.strip() or not (text.endswith(("\n", "\r")) or _is_whole(text.encode())):
            continue
        try:
            line = json.loads(text)
            own = _hash_of(line)
            is_genuine = is_signed(public_key, bytes.fromhex(line["signature"]), own)
        except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
            is_genuine = False
        if not is_genuine:
            raise RunError(
                f"{path}, line {number}: this card's identity did not sign it as it stands."
            )
        if line["version"] > _VERSION:
            raise InputError(f"{path} is from a newer release. Upgrade secfedner.")
        if line["previous"] != previous:
            raise RunError(f"{path}, line {number}: a line before it is missing, or was moved.")
        previous = own.hex()
        yield previous, line


@dataclass(frozen=True)
class RecordSummary:
    """What a record that verifies says. The fields are the keys of `site record --json`."""

    site: str
    public_key: str
    lines: int
    head: str  # the last line's hash
    plans: dict[str, dict[str, Any]]  # by digest
    renewals: list[str]  # when the site made each new TLS key

    def json(self) -> dict[str, Any]:
        return {"version": _VERSION, **vars(self)}


def summary_of(path: Path, site: str, public_key: str, earlier_head: str | None) -> RecordSummary:
    plans: dict[str, dict[str, Any]] = {}
    heads, renewals = [_NO_LINE], []
    for head, line in verified_lines(path, bytes.fromhex(public_key)):
        heads.append(head)
        if line["event"] == "renewed":
            renewals.append(line["time"])
        else:
            _count(plans.setdefault(line["plan"], _nothing_yet()), line)
    if len(heads) == 1:
        raise InputError(f"{path} holds no line of a record. Give a site's record.jsonl.")
    if earlier_head and earlier_head.strip().lower() not in heads:
        raise RunError(f"{path} does not hold that head. It was cut short or written anew since.")
    for run in plans.values():
        if run["consent"] and run["steps_spent"]:
            plan = run["consent"]["settings"]
            spent = PrivacyEvent(plan["noise_multiplier"], plan["sample_rate"], run["steps_spent"])
            run["epsilon"] = epsilon_of([spent], plan["delta"])
    return RecordSummary(
        site, public_key, lines=len(heads) - 1, head=heads[-1], plans=plans, renewals=renewals
    )


def _nothing_yet() -> dict[str, Any]:
    sent = {"messages": Counter[str](), "bytes_sent": 0, "steps_spent": 0, "epsilon": None}
    return {"consent": None, **sent, "warnings": [], "models": []}


def _count(run: dict[str, Any], line: Line) -> None:
    facts = {k: v for k, v in line.items() if k not in ("version", "previous", "plan", "signature")}
    if line["event"] == "consented":
        run["consent"] = run["consent"] or facts
    elif line["event"] == "sent":
        run["messages"][line["kind"]] += 1
        run["bytes_sent"] += line["bytes"]
        run["steps_spent"] = line.get("steps_spent", run["steps_spent"])
    elif line["event"] in ("finished", "exported"):
        run["models"].append(facts)
    else:
        run["warnings"].append(facts)
