"""A model folder's model.json. Each format added something, which its step fills in."""

import hashlib
import json
from collections.abc import Callable, Mapping
from typing import Any

MODEL_VERSION = 10
_Manifest = dict[str, Any]


def upgrade_manifest(manifest: _Manifest, plan: Mapping[str, Any]) -> _Manifest:
    """`plan` is that of the run folder which holds the model, as it is written, or else empty."""
    steps: dict[int, Callable[[_Manifest], _Manifest]] = {
        1: _with_end_scores,
        2: _with_encoder,
        3: lambda old: old | {"lineage": [None]},
        4: lambda old: old | {"varied": False},
        5: lambda old: old | {"kind": "bilstm"},
        6: lambda old: old | {"co_signed": True},
        7: _with_encoder_version,
        8: lambda old: old | {"memory": 0.0},
        9: lambda old: _with_locale(_with_subject_and_first_plan(old, plan), plan),
    }
    for version in range(manifest["version"], MODEL_VERSION):
        manifest = steps[version](manifest)
    return manifest


def _with_end_scores(old: _Manifest) -> _Manifest:
    return old | {"layout": old["layout"] | {"end_scores": True}}


def _with_encoder(old: _Manifest) -> _Manifest:
    """The tokeniser came in the course of format 2."""
    layout = old["layout"] | {"encoder_dimension": 0}
    return {"tokeniser": "conll"} | old | {"encoder": None, "layout": layout}


def _with_encoder_version(old: _Manifest) -> _Manifest:
    if old["encoder"] is None:
        return old
    return old | {"encoder": {"version": 1, "revision": None} | old["encoder"]}


def _with_subject_and_first_plan(old: _Manifest, plan: Mapping[str, Any]) -> _Manifest:
    """Only the run's own plan had these, and a run that builds on the model needs them."""
    digest = hashlib.sha256(json.dumps(plan, sort_keys=True, default=str).encode()).hexdigest()
    lineage = []
    for origin in old["lineage"]:
        if origin and origin["plan_digest"] == digest:
            first = plan["continues"]["plans"][0] if "continues" in plan else digest
            origin = origin | {"subject": plan.get("subject"), "first_plan_digest": first}
        lineage.append(origin)
    return old | {"lineage": lineage}


def _with_locale(old: _Manifest, plan: Mapping[str, Any]) -> _Manifest:
    """A plan then had en_US by default, whatever the language of its notes."""
    locale = plan.get("locale")
    return old | {"locale": None if locale == "en_US" else locale}
