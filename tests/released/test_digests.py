"""Under fixed keys, each recipe on real names gives the released commit's traffic and weights.

Local training rounds differently from one kind of machine to the next. So sums of the weights are
compared everywhere, and their digest on the kind that recorded it. To record them, run this file
with the released commit, and never with a later one.
"""

import json
import os
import tempfile
from pathlib import Path
from unittest import mock

import pytest
from outside import (
    FIXTURES,
    assert_same_model,
    fixed_secrets,
    model_pin,
    pins,
    this_machine,
    write_notes,
)

from secfedner import Plan, run
from secfedner.secagg import Replay

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

# Only some CPUs have the bfloat16 of the default precision.
SHORT = {"rounds": 3, "precision": "float32"}
# This ε gets the least noise that is allowed, whichever accountant searches for it.
PRIVATE = {"rounds": 3, "epsilon": 1e6, "dp_unit": "subject", "dp_units": 20}
SITES = {"sites": [f"{name}.conll" for name in "abcd"]}
RAW = [f"{name}.jsonl" for name in "abcd"]
POOLED = {"train": SITES["sites"]}
VECTORS, ENCODER = {"vectors": "vectors.txt"}, {"encoder": FIXTURES / "v3/encoder"}
MAPPED = {"site-2": {"label_map": {"LOC": "O"}, "unannotated": ["LOC"]}}
KINDS = {
    "hashed": (SHORT, SITES),
    "demo": (SHORT | {"model": "bilstm", "local_epochs": 0.02}, {"test": None}),
    "public": (SHORT, SITES | VECTORS),
    "hybrid": (SHORT | {"vocab": "hybrid"}, SITES | VECTORS),
    "census": (SHORT | {"vocab": "census", "census_max_words": 100}, SITES),
    "much-text": (SHORT | {"words": 200_000}, SITES),
    "linear": (SHORT | {"model": "linear"}, SITES | VECTORS),
    "combined": (SHORT | {"model": "combined"}, SITES),
    "encoder": (SHORT | {"clients": 3, "encoder_precision": "float32"}, POOLED | ENCODER),
    "paper": (SHORT | {"preset": "paper", "clients": 3}, POOLED | VECTORS | {"dev": "a.conll"}),
    "unmasked": (SHORT | {"secure_agg": False, "global_step": "plain"}, SITES),
    "dropouts": (SHORT | {"max_dropouts": 1, "simulate_dropout": 0.3, "rounds": 6}, SITES),
    "one-site": ({"clients": 1, "hidden": 8, "precision": "float32"}, POOLED | VECTORS),
    "skewed": (SHORT | {"clients": 5, "split": "skewed"}, POOLED),
    "by-subject": (SHORT | {"clients": 3, "subject": "subject"}, {"train": RAW}),
    "raw-text": (SHORT | {"sites": MAPPED, "subject": "subject"}, {"sites": RAW}),
    "from-a-model": (SHORT, SITES | {"initial_model": FIXTURES / "v1/census-model"}),
    "fine-tuned": (SHORT, {"sites": ["a.conll"], "initial_model": FIXTURES / "v9/model"}),
    "dp-subject": (PRIVATE | {"warm_start": 0}, SITES),
    "dp-sentence": (PRIVATE | {"dp_unit": "sentence", "warm_start": 0, "clients": 3}, POOLED),
    "dp-bilstm": (PRIVATE | {"model": "bilstm", "dp_unit": "document"}, SITES | VECTORS),
    "dp-site": (PRIVATE | {"dp_unit": "site", "dp_units": None}, SITES),
    "dp-local": (PRIVATE | {"dp_noise": "local", "secure_agg": False, "warm_start": 0}, SITES),
    "dp-encoder": (PRIVATE | {"encoder_precision": "float32", "warm_start": 0}, SITES | ENCODER),
}


def observe(kind):
    """Run in the working folder, and return all that is the same on every machine."""
    settings, data = KINDS[kind]
    if "stand_ins" in Plan.model_fields:
        settings = settings | {"stand_ins": "off", "min_subjects": 1, "ring_bits": 32}
    # The vocabulary's key would follow the plan's digest.
    one_key = mock.patch.object(Replay, "shared_key", lambda *_: bytes(range(32)))
    # With a locale, few notes start from the starter, and a linear model reads word classes.
    no_locale = mock.patch("secfedner.train.dataset.Dataset.likely_locale", None, create=True)
    with fixed_secrets(), one_key, no_locale:
        result = run(Plan(**settings), **{"test": "test.conll"} | data, out=kind, workers=1)
    names = "rounds", "skipped_rounds", "epochs", "bytes_sent"
    return {name: getattr(result, name) for name in names}


@pytest.mark.parametrize("kind", KINDS)
def test_a_run_gives_what_the_released_commit_gave(kind, tmp_path, monkeypatch, toy_demo):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("SECFEDNER_LEDGERS", str(tmp_path / "ledgers"))
    write_notes(tmp_path)
    pinned = pins("recipes")
    assert observe(kind) == pinned["runs"][kind]["run"]
    assert_same_model(kind, pinned["runs"][kind]["model"], pinned["machine"])


if __name__ == "__main__":
    os.chdir(scratch := tempfile.mkdtemp())
    os.environ |= {"SECFEDNER_LEDGERS": f"{scratch}/ledgers", "OMP_NUM_THREADS": "1"}
    write_notes(Path(scratch))
    runs = {kind: {"run": observe(kind), "model": model_pin(kind)} for kind in KINDS}
    print(json.dumps({"machine": this_machine(), "runs": runs}))
