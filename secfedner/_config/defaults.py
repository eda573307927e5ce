"""The defaults that depend on other settings. Training's were tuned on CoNLL-2003's dev set."""

import math
from typing import Any

LOCAL_TRAINING: dict[str, Any] = {
    "local_epochs": 0.13,
    "batch_size": 20,
    "learning_rate": 0.05,
    "max_gradient_norm": 5.0,
    "dropout": 0.5,
    "word_dropout": 0.5,
}
PRIVACY_SETTINGS = (
    "delta",
    "dp_unit",
    "dp_noise",
    "dp_units",
    "sample_rate",
    "clip_norm",
    "noise_multiplier",
)
# No cap on the gradient's norm. The rest of its protocol is in `BiLstmCrf.of` and `read_dataset`.
_PAPER: dict[str, Any] = {
    "vocab": "public",
    "seed": 1990,
    "char_filters": 0,
    "hidden": 100,
    "initial_input_scale": 1.0,
    "rounds": 200,
    "local_epochs": 4.0,
    "batch_size": 20,
    "learning_rate": 0.01,
    "max_gradient_norm": None,
    "dropout": 0.5,
    "word_dropout": 0.0,
    "global_step": "plain",
}
# One site sends nothing, so more rounds and more weights cost it no uploads.
_CENTRALISED: dict[str, Any] = {
    "rounds": 800,
    "local_epochs": 0.049,
    "global_learning_rate": 0.004,
    "hidden": 200,
}
# Its features need few epochs, and make each round dearer.
_ENCODER: dict[str, Any] = {"rounds": 100}
# With no vectors and no rows of its own, a rare word is known by its spelling alone.
_BY_SPELLING: dict[str, Any] = {"char_filters": 128, "learning_rate": 0.1}
_VARIATION = 0.2
_CENSUS: dict[str, Any] = {
    "census_min_sites": 3,
    "census_max_words": 100_000,
    "table_dimension": 48,
}


def defaults_for(given: dict[str, Any]) -> dict[str, Any]:
    has_encoder = "encoder_digest" in given
    usual = "public" if "vectors_digest" in given else "encoder" if has_encoder else "hashed"
    vocab = given.get("vocab", usual)
    common = {"vocab": vocab} | (_CENSUS if vocab == "census" else {})
    if "epsilon" in given:
        recipe = common | _private(common | given)
    else:
        recipe = common | LOCAL_TRAINING | (_CENTRALISED if _is_centralised(given) else {})
    if has_encoder:
        recipe |= _with_encoder(recipe | given, given)
    # A plan with a roster is a stored one, which must keep its digest.
    if "roster" not in given:
        recipe |= _for_rare_words(recipe | (_PAPER if "preset" in given else {}) | given)
        recipe |= {} if "preset" in given else {"variation": _VARIATION}
    is_alone = vocab == "hashed" and not has_encoder and "epsilon" not in given
    if is_alone and (recipe | given).get("min_documents", 1) > 1:
        recipe |= _BY_SPELLING
    return recipe | _PAPER if "preset" in given else recipe


def _for_rare_words(settings: dict[str, Any]) -> dict[str, Any]:
    samples_units = settings.get("dp_unit", "site") != "site"
    is_hashed = settings["vocab"] in ("hashed", "hybrid")
    return {"min_documents": 2} if is_hashed and not samples_units else {}


def _with_encoder(settings: dict[str, Any], given: dict[str, Any]) -> dict[str, Any]:
    context = "sentence" if settings.get("dp_unit") == "sentence" else "document"
    recipe = {"encoder_precision": "int8", "encoder_context": context}
    return recipe if "epsilon" in given or _is_centralised(given) else recipe | _ENCODER


def _is_centralised(given: dict[str, Any]) -> bool:
    """Whoever sets the rounds or their length gets the same recipe at any number of sites."""
    return given.get("clients") == 1 and not given.keys() & {"rounds", "local_epochs"}


def _private(given: dict[str, Any]) -> dict[str, Any]:
    """Every weight gets its own noise, so the model is small."""
    recipe: dict[str, Any] = {
        "delta": 1e-5,
        "dp_unit": "sentence",
        "dp_noise": "shared",
        "clip_norm": 1.0,
        "rounds": 200,
        "hidden": 32,
        "initial_input_scale": 0.3,
        "char_filters": 0,
        "table_rows": 4096,
        "table_dimension": 4,
        "global_learning_rate": 0.012,
        "global_momentum": 0.5,
    }
    if given.get("dp_unit") == "site":
        return recipe | LOCAL_TRAINING | {"local_epochs": 0.15, "sample_rate": 1.0}
    if "dp_units" in given:
        recipe["sample_rate"] = min(float(f"{16 / math.sqrt(given['dp_units']):.2g}"), 0.12)
    return recipe
