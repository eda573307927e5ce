"""One party of a test federation: the real command, with a trace and perhaps one fault."""

import hashlib
import json
import os
import shutil
import signal
import subprocess
import sys
import time
from functools import partialmethod
from pathlib import Path
from typing import NamedTuple

import numpy as np
from firewall import enter

from secfedner.cli.main import main
from secfedner.deploy.nats import streams
from secfedner.deploy.records import Answer, Entry
from secfedner.runs.folder import RunFolder
from secfedner.secagg import _epoch, _recovery, _site
from secfedner.secagg._keys import fresh_secret
from secfedner.secagg._masks import Vector
from secfedner.secagg._messages import Upload
from secfedner.secagg._site import Site
from secfedner.secagg._wire import decode
from secfedner.train.updates import PrivateUpdates, WeightedUpdates


class Fault(NamedTuple):
    """It strikes around this party's nth message, counting from 0."""

    nth: int
    when: str = "after"  # or "before", "within" its pieces, or "stored": at the next checkpoint
    action: str = "die"  # or "kill-nats", "dawdle", "hang", or a shell command


class Spoiling(NamedTuple):
    """What a faulty site sends in these rounds: noise, scaled, weight, bit, length or signature."""

    kind: str
    rounds: tuple[int, ...]
    size: float = 1000.0  # of the noise or the scaling, against the site's own update


def play(folder, name, words, fault, namespace, environment, terminal=None):
    os.chdir(folder)
    os.environ.update(environment)
    if terminal:
        sys.stdin = Path(terminal).open()  # noqa: SIM115
    if namespace:
        enter(namespace)
    for stream, suffix in ((1, "out"), (2, "log")):
        os.dup2(os.open(f"{name}.{suffix}", os.O_WRONLY | os.O_CREAT | os.O_APPEND), stream)
    os.environ.update(SECFEDNER_LEDGERS="ledgers", SECFEDNER_FEATURES=f"{name}/features")
    _keep_secrets(name)
    _trace_masks(name)
    if Path("keep-truth").exists():
        _trace_truth(name)
    if isinstance(fault, Spoiling):
        _spoil(fault)
    _trace_messages(name, fault if isinstance(fault, Fault) else None)
    sys.argv = ["secfedner", *words]
    main()


def _spoil(fault):
    sign = Site._sign

    def making(updates, model, make):
        vector, warning = make(updates, model)
        if model.round + 1 in fault.rounds:
            values = vector[:-1].astype(np.float64)
            if fault.kind == "noise":
                rng = np.random.default_rng(model.round)
                values = rng.normal(0, fault.size * values.std(), len(values))
            elif fault.kind == "scaled":
                values *= fault.size
            elif fault.kind == "weight":
                vector[-1] = -vector[-1]
            vector[:-1] = values.clip(-(2**28), 2**28)
        return vector, warning

    def signing(site, body):
        if not isinstance(body, Upload) or site._round.number - 2 not in fault.rounds:
            return sign(site, body)
        if fault.kind == "bit":
            # In place, as bad memory would do it.
            body.vector[100] ^= 1
        signed = sign(
            site, Upload(body.state, body.vector[:-4]) if fault.kind == "length" else body
        )
        return signed[:-1] + bytes([signed[-1] ^ (fault.kind == "signature")])

    for kind in (WeightedUpdates, PrivateUpdates):
        kind.make = partialmethod(making, make=kind.make)
    Site._sign = signing


def _note(name, **facts):
    with Path(f"{name}.trace").open("a") as file:
        file.write(json.dumps(facts) + "\n")


def _keep_secrets(name):
    erase, save = RunFolder.erase_secrets, RunFolder.save_protocol_memory

    def keeping(folder, site):
        shutil.copytree(folder.path, f"{name}.kept", dirs_exist_ok=True)
        erase(folder, site)

    def saving(folder, site, memory):
        if json.loads(memory)["chain_round"] == 1:
            Path(f"{name}.first-memory").write_bytes(memory)
        save(folder, site, memory)

    RunFolder.erase_secrets, RunFolder.save_protocol_memory = keeping, saving


def _trace_truth(name):
    """What a site puts into each round, and every secret that it draws."""

    def begin(site, round, vector, state=b"", real=Site.begin):
        np.save(f"{name}.{round.number}.npy", np.array(vector, "<i4"))
        _note(name, true_state=state.hex())
        return real(site, round, vector, state)

    def drawing():
        secret = fresh_secret()
        _note(name, secret=secret.hex())
        return secret

    Site.begin = begin
    for module in (_site, _epoch, _recovery):
        module.fresh_secret = drawing


def _trace_masks(name):
    upload, add_streams = Site._upload, Vector.add_streams

    def noting(vector, streams):
        _note(name, masks=[hashlib.sha256(key).hexdigest() for key, _ in streams])
        add_streams(vector, streams)

    def traced(*arguments):
        Vector.add_streams = noting
        try:
            return upload(*arguments)
        finally:
            Vector.add_streams = add_streams

    Site._upload = traced


def _trace_messages(name, fault):
    sent = []

    def strike(when):
        if not fault or (fault.nth, fault.when) != (len(sent) - 1, when) or "struck" in sent[-1]:
            return
        sent[-1]["struck"] = True
        _note(name, fault=f"{when} {sent[-1]['kind']}")
        if fault.action == "die":
            os.kill(os.getpid(), signal.SIGKILL)
        elif fault.action == "kill-nats":
            os.kill(int(Path("coordinator/nats.pid").read_text()), signal.SIGKILL)
        elif fault.action == "hang":
            time.sleep(3600)
        elif fault.action == "dawdle":
            time.sleep(5)
        else:
            subprocess.run(fault.action, shell=True, check=True)

    def around(real, describe):
        def traced(link, *arguments):
            sent.append(describe(*arguments))
            strike("before")
            _note(name, **sent[-1], charged=_charged(name), at=time.monotonic())
            result = real(link, *arguments)
            strike("after")
            return result

        return traced

    def publish(*arguments, real=streams._publish):
        real(*arguments)
        strike("within")

    def save_checkpoint(*arguments, real=RunFolder.save_checkpoint):
        real(*arguments)
        strike("stored")

    RunFolder.save_checkpoint = save_checkpoint
    streams.send = around(streams.send, lambda _, content, *__: _of_answer(content))
    streams.append = around(streams.append, lambda _, __, content: _of_entry(content))
    streams._publish = publish


def _of_answer(content):
    if not (message := Answer.unpack(content).message):
        return {"kind": "Done", "round": 0}
    read = decode(message)
    state = {"state": read.body.state.hex()} if isinstance(read.body, Upload) else {}
    return {"kind": type(read.body).__name__, "round": read.round} | state


def _of_entry(content):
    entry = Entry.unpack(content)
    has_message = entry.kind in ("relay", "outcome")
    kind = type(decode(entry.messages[-1]).body).__name__ if has_message else entry.kind
    is_kept = kind == "Sum" and Path("keep-sums").exists()
    return {"kind": kind, "round": entry.step} | (
        {"sum": entry.messages[0].hex()} if is_kept else {}
    )


def _charged(name):
    ledgers = [json.loads(path.read_text()) for path in Path("ledgers").rglob(f"{name}.json")]
    return sum(run["steps"] for ledger in ledgers for run in ledger["runs"].values())
