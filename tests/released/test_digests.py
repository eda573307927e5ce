"""Under fixed keys, each kind of run gives the released commit's plan, traffic and model.

Local training rounds differently from one kind of machine to the next. So a model's digest is
compared on the kind that recorded it, and sums of its weights everywhere. The released commit has
none of the newer settings, and trains as their values here do.
"""

from unittest import mock

import pytest
from outside import FIXTURES, assert_same_model, fixed_secrets, pins, write_notes

from secfedner import Plan, run
from secfedner.plan.resolved import ResolvedPlan
from secfedner.secagg import Replay

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

SMALL = {"hidden": 8, "char_filters": 4, "table_rows": 256, "table_dimension": 4, "rounds": 3}
# This ε gets the least noise that is allowed, whichever way the noise is searched for.
PRIVATE = {"epsilon": 1e6, "dp_unit": "sentence"}
SITES = {"sites": [f"{name}.conll" for name in "abcd"]}
RAW = {"sites": [f"{name}.jsonl" for name in "abcd"]}
POOLED = {"train": SITES["sites"]}
NEWER_SETTINGS = {"min_documents": 1, "variation": 0.0, "protocol": 1, "gate": 0.0}
NEWER_SETTINGS |= {"memory": 0.0, "precision": "float32"}
VECTORS, ENCODER = {"vectors": "vectors.txt"}, {"encoder": FIXTURES / "v3/encoder"}
KINDS = {
    "hashed": ({}, SITES),
    "demo": ({"local_epochs": 0.02}, {"test": None}),
    "public": ({}, SITES | VECTORS),
    "hybrid": ({"vocab": "hybrid", "word_dropout": 0.5}, SITES | VECTORS),
    "census": ({"vocab": "census", "census_max_words": 100}, SITES),
    "encoder": ({"clients": 3, "encoder_precision": "float32"}, POOLED | ENCODER),
    "paper": ({"preset": "paper", "clients": 3}, POOLED | VECTORS | {"dev": "a.conll"}),
    "unmasked": ({"secure_agg": False, "global_step": "plain"}, SITES),
    "dropouts": ({"max_dropouts": 1, "simulate_dropout": 0.3, "rounds": 6}, SITES),
    "centralised": ({"clients": 1}, POOLED),
    "skewed": ({"clients": 5, "split": "skewed"}, POOLED),
    "by-subject": ({"clients": 3, "subject": "subject"}, {"train": RAW["sites"]}),
    "raw-text": ({"sites": {"site-2": {"label_map": {"LOC": "O"}, "unannotated": ["LOC"]}}}, RAW),
    "from-a-model": (None, SITES | {"initial_model": FIXTURES / "v1/census-model"}),
    "dp-sentence": (PRIVATE | {"clients": 3}, POOLED),
    "dp-document": (PRIVATE | {"dp_unit": "document", "max_dropouts": 1}, SITES | VECTORS),
    "dp-subject": (PRIVATE | {"dp_unit": "subject", "sample_rate": 1.0}, SITES),
    "dp-site": (PRIVATE | {"dp_unit": "site"}, SITES),
    "dp-local": (PRIVATE | {"dp_noise": "local", "secure_agg": False}, SITES),
    "dp-encoder": (PRIVATE | {"encoder_precision": "float32"}, SITES | ENCODER),
}


def observe(kind):
    """Run in the working folder, and return all that is the same on every machine."""
    settings, data = KINDS[kind]
    newer = NEWER_SETTINGS | ({"encoder_version": 1} if "encoder" in data else {})
    plan = Plan(**({"rounds": 3} if settings is None else SMALL | settings), **newer)
    # These settings are part of the plan's digest, which the vocabulary's key would follow.
    with (
        fixed_secrets(),
        mock.patch.object(Replay, "shared_key", lambda *_: bytes(range(32))),
        mock.patch("secfedner.plan.resolve.rough", int),
    ):
        result = run(plan, **{"test": "test.conll"} | data, out=kind, workers=1)
    privacy = result.privacy and {**result.privacy, "epsilon": round(result.privacy["epsilon"])}
    return {
        "plan_digest": ResolvedPlan.read(result.folder / "plan.toml")
        .replace(**dict.fromkeys(newer))
        .digest.hex(),
        "privacy": privacy,
        **{n: getattr(result, n) for n in ("rounds", "skipped_rounds", "epochs", "bytes_sent")},
    }


@pytest.mark.parametrize("kind", KINDS)
def test_a_run_gives_what_the_released_commit_gave(kind, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("SECFEDNER_LEDGERS", str(tmp_path / "ledgers"))
    write_notes(tmp_path)
    pinned = pins("runs")
    assert observe(kind) == pinned["runs"][kind]["run"]
    assert_same_model(kind, pinned["runs"][kind]["model"], pinned["machine"])
