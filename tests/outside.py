"""Use the product as a user's program does: through the command and the public names alone."""

import collections
import dataclasses
import hashlib
import inspect
import io
import itertools
import json
import platform
import re
import runpy
import subprocess
import sys
from contextlib import redirect_stdout
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
import safetensors.numpy
import torch

import secfedner
import secfedner.errors
import secfedner.plan
import secfedner.secagg

FIXTURES = Path(__file__).parent / "fixtures"
COMMAND = [sys.executable, "-m", "secfedner"]

_PEOPLE = ["Ada Norberg", "Bao Halson", "Chidi Osman", "Dara Velez", "Elif Calini", "Farah Dunski"]
_PLACES = ["Kelbury", "Norford", "Port Elwick", "Rosdale", "Gormouth"]
_PHRASES = ["PER left LOC .", "We saw PER in LOC today .", "No fever in LOC .", "Signed by PER ."]


def pins(name):
    return json.loads((FIXTURES / "pins" / f"{name}.json").read_text("utf-8"))


def secfedner_command(*words, **options):
    return subprocess.run([*COMMAND, *map(str, words)], capture_output=True, text=True, **options)


def write_notes(folder):
    """Four sites of invented notes, as columns and as raw text, a test set and word vectors."""
    for site, name in enumerate(["a", "b", "c", "d", "test"]):
        columns, rows = [], []
        for note in range(6 + site):
            subject, text, spans = f"{name}{note // 2}", "", []
            columns.append(f"-DOCSTART- subject={subject}\n")
            for number in itertools.islice(itertools.count(7 * site + 3 * note), 3):
                for slot in _PHRASES[number % 4].split():
                    names = {"PER": _PEOPLE, "LOC": _PLACES}.get(slot)
                    words = names[number % len(names)] if names else slot
                    spans += [[len(text), len(text) + len(words), slot]] if names else []
                    tags = [f"B-{slot}", f"I-{slot}"] if names else ["O"]
                    columns += map(" ".join, zip(words.split(), tags, strict=False))
                    text += words + " "
                columns.append("")
            rows.append(json.dumps({"text": text, "label": spans, "subject": subject}))
        (folder / f"{name}.conll").write_text("\n".join(columns))
        (folder / f"{name}.jsonl").write_text("\n".join(rows))
    words = ["left", "saw", "in", "by", "ada", "kelbury"]
    (folder / "vectors.txt").write_text(
        "".join(f"{word} {n % 3 - 1} {n / 4 - 1} {(-1) ** n}\n" for n, word in enumerate(words))
    )


def fixed_secrets():
    """Every key and all noise follow from a counter. For runs with one worker.

    The noise has a counter of its own, so that it does not follow how many keys were drawn.
    """
    counters = collections.defaultdict(itertools.count)

    def token_bytes(size=32):
        is_noise = inspect.currentframe().f_back.f_globals["__name__"].endswith("noise")
        return hashlib.shake_128(b"%d %d" % (is_noise, next(counters[is_noise]))).digest(size)

    return mock.patch("secrets.token_bytes", token_bytes)


def this_machine():
    """All that the last bits of local training depend on, beyond secfedner's own code."""
    compiler = subprocess.run("cc --version", shell=True, capture_output=True, text=True).stdout
    cpu = Path("/proc/cpuinfo").read_text() if sys.platform == "linux" else platform.processor()
    kind = re.findall(r"(?m)^(?:vendor_id|cpu family|model)\s*:.*", cpu)[:3]
    facts = [kind, torch.backends.cpu.get_cpu_capability(), torch.__version__, np.__version__]
    return hashlib.sha256(repr([*facts, compiler]).encode()).hexdigest()[:16]


def model_pin(folder):
    """A model's digest, and a few sums of its weights for machines that round differently."""
    parts = safetensors.numpy.load_file(Path(folder, "model/weights.safetensors"))
    weights = np.concatenate([parts[name].ravel() for name in sorted(parts)]).astype(float)
    signs = np.random.PCG64(0).random_raw((6, len(weights))) % 2 * 2.0 - 1
    digest = json.loads(Path(folder, "result.json").read_text())["model_digest"]
    return {"digest": digest, "sums": (signs @ weights).round(4).tolist()}


def assert_close_model(folder, expected):
    np.testing.assert_allclose(model_pin(folder)["sums"], expected["sums"], atol=0.02)


def assert_same_model(folder, expected, machine):
    """Call it last: on another kind of machine, it ends the test as skipped."""
    assert_close_model(folder, expected)
    if machine != this_machine():
        pytest.skip("the weights are close, but their digest is from another kind of machine")
    assert model_pin(folder)["digest"] == expected["digest"]


def public_signatures(*more):
    """Each public name with its parameters, as [name, kind, default]. Other values have None."""
    found = {}
    for module in (secfedner, secfedner.errors, secfedner.plan, secfedner.secagg, *more):
        for name in module.__all__:
            value, path = getattr(module, name), f"{module.__name__}.{name}"
            found[path] = _parameters(value)
            if inspect.isclass(value):
                found |= {f"{path}.{m}": _parameters(getattr(value, m, None)) for m in _own(value)}
    fields = secfedner.Plan.model_fields
    return found | {f"secfedner.Plan.{name}": repr(field.default) for name, field in fields.items()}


def _own(kind):
    ours = [base for base in kind.__mro__ if base.__module__.startswith("secfedner")]
    names = {name for base in ours for name in vars(base)} - {"model_config", "model_post_init"}
    if dataclasses.is_dataclass(kind):
        names |= {field.name for field in dataclasses.fields(kind)}
    return sorted(name for name in names if not name.startswith("_"))


def _parameters(value):
    function = value.__init__ if inspect.isclass(value) else value
    if not inspect.isfunction(function) and not inspect.ismethod(function):
        return None
    return [
        [each.name, each.kind.name, None if each.default is each.empty else repr(each.default)]
        for each in inspect.signature(function).parameters.values()
        if each.name != "self" and not each.name.startswith("_")
    ]


def flags(*command):
    """For each command below this one, its arguments and flags as --help spells them."""
    with (
        mock.patch.object(sys, "argv", ["secfedner", *command, "--help"]),
        redirect_stdout(io.StringIO()) as printed,
        pytest.raises(SystemExit),
    ):
        runpy.run_module("secfedner", run_name="__main__")
    help = printed.getvalue()
    if "COMMAND ..." not in help:
        rows = re.findall(r"(?m)^  (\S.*?)(?:  |$)", help)
        return {" ".join(command): sorted(each for row in rows for each in row.split(", "))}
    below = re.findall(r"(?m)^    (\w+)", help)
    return {name: row for word in below for name, row in flags(*command, word).items()}
