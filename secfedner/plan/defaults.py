"""The defaults that depend on other settings, and never on the text.

They were tuned on the dev sets of CoNLL-2003 and MEDDOCAN, and the linear model's on TAB's too.
"""

import math
from typing import Any

from secfedner.data.generated.kinds import usual_labels, usual_locale

LOCAL_TRAINING: dict[str, Any] = {
    "local_epochs": 0.13,
    "batch_size": 20,
    "learning_rate": 0.05,
    "max_gradient_norm": 5.0,
    "dropout": 0.5,
    "word_dropout": 0.5,
}
WARM_START_SETTINGS = ("warm_start", "locale", "warm_labels", "examples_digest")
ONLY_BILSTM = (
    *("hidden", "char_filters", "char_dimension", "table_dimension", "initial_input_scale"),
    *("head_rate_factor", "word_dropout", "preset"),
)
PRIVACY_SETTINGS = (
    "delta",
    "dp_unit",
    "dp_noise",
    "dp_units",
    "sample_rate",
    "clip_norm",
    "noise_multiplier",
    *WARM_START_SETTINGS,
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
# The rate applies to a batch's mean loss, so 0.01 on the sum of 20 sentences is 0.2.
_PRESETS = {"paper": _PAPER, "paper-summed": _PAPER | {"learning_rate": 0.2}}
# One site sends nothing, so more rounds and more weights cost it no uploads.
_CENTRALISED: dict[str, Any] = {
    "rounds": 800,
    "local_epochs": 0.049,
    "global_learning_rate": 0.004,
    "hidden": 200,
}
# With much text there is less to overfit, and larger steps get there in fewer rounds.
_MUCH_TEXT: dict[str, Any] = {
    "rounds": 160,
    "dropout": 0.35,
    "global_learning_rate": 0.012,
    "global_momentum": 0.8,
}
_MANY_WORDS, _WORDS_A_ROUND = 150_000, 45_000
# Beside vectors, the table should learn only what they lack, and not each rare name by heart.
_HYBRID: dict[str, Any] = {"word_dropout": 4.0, "table_dimension": 8}
_SENTENCES_A_ROUND, _FEWEST_ROUNDS = 10, 150
# A trained model needs far smaller steps than a new one.
_FINE_TUNING: dict[str, Any] = {"rounds": 60, "local_epochs": 0.33, "global_learning_rate": 0.002}
_LINEAR_FINE_TUNING: dict[str, Any] = {"rounds": 30, "global_learning_rate": 0.02}
# Its features need few epochs, and make each round dearer.
_ENCODER: dict[str, Any] = {"rounds": 100}
# With no vectors and no rows of its own, a rare word is known by its spelling alone.
_BY_SPELLING: dict[str, Any] = {"char_filters": 128, "learning_rate": 0.1}
_LINEAR: dict[str, Any] = {"rounds": 60, "global_learning_rate": 0.05, "global_momentum": 0.5}
# With vectors or an encoder, a few generated notes teach all that they can, and more mislead.
_GENERATED_NOTES = {"encoder_digest": 400, "vectors_digest": 1500, "model": 4000}
_VARIATION = 0.2
_MEMORY = 3.0
_GATE = 4.0
_CENSUS: dict[str, Any] = {
    "census_min_sites": 3,
    "census_max_words": 100_000,
    "table_dimension": 48,
}


def defaults_for(given: dict[str, Any]) -> dict[str, Any]:
    # A plan with a roster is a stored one, which must keep its digest.
    is_new, has_encoder = "roster" not in given, "encoder_digest" in given
    recipe = _choices(given) if is_new else {}
    is_linear = (recipe | given).get("model") == "linear"
    needs_a_table = is_linear or given.get("model") == "combined"
    if "vectors_digest" in given:
        usual = "hybrid" if needs_a_table else "public"
    else:
        usual = "encoder" if has_encoder and not needs_a_table else "hashed"
    vocab = given.get("vocab", usual)
    recipe |= {"vocab": vocab} | (_CENSUS if vocab == "census" else {})
    if "epsilon" in given:
        recipe = _private(recipe | given, is_linear) | recipe
    elif is_linear:
        recipe |= linear_training("vectors_digest" in given) | _linear(given)
    else:
        recipe |= LOCAL_TRAINING | (_CENTRALISED if _is_centralised(given) else {})
    if is_plain(recipe | given):
        recipe |= (_HYBRID if vocab == "hybrid" else {}) | for_much_text(given)
    if has_encoder:
        recipe |= _with_encoder(recipe | given, given)
    if is_new:
        recipe |= _for_rare_words(recipe | (_PAPER if "preset" in given else {}) | given)
        recipe |= {} if "preset" in given else {"variation": _VARIATION}
        is_gated = "preset" not in given and given.get("clients") != 1
        recipe |= {"encoder_version": 2} if has_encoder else {}
        recipe |= {"protocol": 2} | ({"gate": _GATE} if is_gated else {})
        is_exact = is_linear or "epsilon" in given or given.get("preset") == "paper"
        recipe |= {} if is_exact else {"precision": "mixed"}
        recipe |= {"memory": _MEMORY} if is_plain(recipe | given) else {}
        recipe |= _warm_start(recipe | given) if "epsilon" in given else {}
    is_alone = vocab == "hashed" and not (has_encoder or is_linear) and "epsilon" not in given
    if is_alone and (recipe | given).get("min_documents", 1) > 1:
        recipe |= _BY_SPELLING
    if can_fine_tune(given) and given.get("fine_tune", is_new):
        recipe |= {"fine_tune": True} | (_LINEAR_FINE_TUNING if is_linear else _FINE_TUNING)
    return recipe | _PRESETS[given["preset"]] if "preset" in given and not is_linear else recipe


def is_plain(given: dict[str, Any]) -> bool:
    """Whether it is the Bi-LSTM with no encoder, preset or differential privacy."""
    others = given.keys() & {"encoder_digest", "epsilon", "preset"}
    return not others and given.get("model") != "linear"


def for_much_text(given: dict[str, Any]) -> dict[str, Any]:
    words, is_from_scratch = given.get("words", 0), "initial_model" not in given
    if (
        words < _MANY_WORDS
        or given.get("clients") == 1
        or not (is_from_scratch and is_plain(given))
    ):
        return {}
    epochs = max(_rounded(_WORDS_A_ROUND / words), LOCAL_TRAINING["local_epochs"])
    return _MUCH_TEXT | {"local_epochs": epochs}


def can_fine_tune(given: dict[str, Any]) -> bool:
    """Whether one site goes on from a model by itself, with no noise."""
    is_own = not given.keys() & {"epsilon", "preset"}
    return "initial_model" in given and given.get("clients") == 1 and is_own


def for_a_lone_site(given: dict[str, Any], sentences: int) -> dict[str, Any]:
    """The same epochs in fewer rounds, since a small site's would hold only a few sentences."""
    has_own = (
        given.keys() & {"epsilon", "preset", "initial_model"} or given.get("model") == "linear"
    )
    most = _CENTRALISED["rounds"]
    rounds = max(round(sentences / _SENTENCES_A_ROUND / 50) * 50, _FEWEST_ROUNDS)
    if has_own or not _is_centralised(given) or rounds >= most:
        return {}
    return {
        "rounds": rounds,
        "local_epochs": _rounded(_CENTRALISED["local_epochs"] * most / rounds),
        "global_learning_rate": _rounded(
            _CENTRALISED["global_learning_rate"] * (most / rounds) ** 0.5
        ),
        "hidden": _CENTRALISED["hidden"],
    }


def linear_training(has_vectors: bool) -> dict[str, Any]:
    """Local SGD, in a round without differential privacy or in a warm start."""
    recipe = {"local_epochs": 0.25, "batch_size": 12, "max_gradient_norm": 0.1, "dropout": 0.15}
    return recipe | {"learning_rate": 0.3 if has_vectors else 1.5}


def _linear(given: dict[str, Any]) -> dict[str, Any]:
    """A row has a value for each label. This keeps an upload near 3 MB, up to about 80 labels."""
    labels = len(given.get("labels", ()))
    return _LINEAR | {"table_rows": 65_536 >> min(((labels + 2) // 12).bit_length(), 3)}


def _choices(given: dict[str, Any]) -> dict[str, Any]:
    """The model of a new private plan."""
    if "epsilon" not in given:
        return {}
    choices = {}
    asks_for_bilstm = given.keys() & {*ONLY_BILSTM, "initial_model"}
    is_hashed = given.get("vocab", "hashed") in ("hashed", "hybrid")
    if is_hashed and not asks_for_bilstm and given.get("dp_unit") != "site":
        choices["model"] = "linear"
    return choices


def _warm_start(settings: dict[str, Any]) -> dict[str, Any]:
    labels = settings.get("labels", ())
    mapped, recipe = usual_labels(labels), dict[str, Any]()
    is_usual = settings.get("model") == "linear" and "initial_model" not in settings
    if is_usual and settings.get("warm_labels", mapped):
        recipe["warm_start"] = next(n for given, n in _GENERATED_NOTES.items() if given in settings)
    if labels and (recipe | settings).get("warm_start"):
        recipe |= {"locale": usual_locale(labels), "warm_labels": mapped}
    return recipe


def _for_rare_words(settings: dict[str, Any]) -> dict[str, Any]:
    samples_units = settings.get("dp_unit", "site") != "site"
    is_hashed = settings["vocab"] in ("hashed", "hybrid")
    return {"min_documents": 2} if is_hashed and not samples_units else {}


def _with_encoder(settings: dict[str, Any], given: dict[str, Any]) -> dict[str, Any]:
    context = "sentence" if settings.get("dp_unit") == "sentence" else "document"
    recipe = {"encoder_precision": "int8", "encoder_context": context}
    has_rounds = "epsilon" in given or _is_centralised(given) or settings.get("model") == "linear"
    return recipe if has_rounds else recipe | _ENCODER


def _is_centralised(given: dict[str, Any]) -> bool:
    """Whoever sets the rounds or their length gets the same recipe at any number of sites."""
    return given.get("clients") == 1 and not given.keys() & {"rounds", "local_epochs"}


def usual_delta(units: int) -> float:
    """The largest power of ten that is at most 1e-5, and at most a tenth of 1 / units."""
    digits = len(str(10 * units - 1))
    return float(f"1e-{max(digits, 5)}")


def _private(given: dict[str, Any], is_linear: bool) -> dict[str, Any]:
    delta = usual_delta(given.get("dp_units", 1))
    recipe = {"delta": delta, "dp_unit": "subject", "dp_noise": "shared", "clip_norm": 1.0}
    recipe |= _private_linear(given) if is_linear else _private_bilstm(given)
    if given.get("dp_unit") == "site":
        local = LOCAL_TRAINING | {"local_epochs": 0.15}
        local = linear_training("vectors_digest" in given) if is_linear else local
        return recipe | local | {"sample_rate": 1.0}
    return recipe


def _private_linear(given: dict[str, Any]) -> dict[str, Any]:
    """Few units all take part in every round, which needs the least noise."""
    recipe = _linear(given) | {"clip_norm": 0.5}
    if not (units := given.get("dp_units")):
        return recipe
    rate = min(_rounded(40 / math.sqrt(units)), 1.0)
    rounds = given.get("rounds", 60 if rate == 1 else 100)
    # Adam makes each step's noise about as large as its rate, so this is how far the noise walks.
    walk = min(max(0.026 * (units * given["epsilon"]) ** 0.25, 0.08), 0.32)
    step = _rounded(walk / math.sqrt(rounds))
    return recipe | {"sample_rate": rate, "rounds": rounds, "global_learning_rate": step}


def _private_bilstm(given: dict[str, Any]) -> dict[str, Any]:
    """Every weight gets its own noise, so the model is small."""
    recipe: dict[str, Any] = {
        "rounds": 200,
        "hidden": 32,
        "initial_input_scale": 0.3,
        "char_filters": 0,
        "table_rows": 4096,
        "table_dimension": 4,
        "global_learning_rate": 0.012,
        "global_momentum": 0.5,
    }
    if "dp_units" in given:
        recipe["sample_rate"] = min(_rounded(16 / math.sqrt(given["dp_units"])), 0.12)
    return recipe


def _rounded(value: float) -> float:
    return float(f"{value:.2g}")
