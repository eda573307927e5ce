"""The defaults, as one table of named recipes.

Each recipe says when it applies, and what it sets. They apply from top to bottom, so a later one
overrides an earlier one, and a setting that the user gives overrides them all. A recipe may look at
a setting's value, and never at whether it was typed: so typing a default changes nothing.

The values were tuned on the dev sets of CoNLL-2003 and MEDDOCAN, and the linear model's on TAB's.
"""

import math
from collections import ChainMap
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from secfedner.data.generated.kinds import usual_labels
from secfedner.plan.fields import ONLY_BILSTM, Fields

_FEW_WORDS, _MANY_WORDS, _WORDS_A_ROUND = 60_000, 150_000, 45_000
_ONE_SITE_ROUNDS, _ONE_SITE_EPOCHS, _ONE_SITE_RATE = 800, 0.049, 0.004
_SENTENCES_A_ROUND, _FEWEST_ROUNDS = 10, 150
_MOST_SITES_IN_16_BITS = 32
# The linear table's rows, by the most labels that they suit. An upload then stays near 3 MB.
_LINEAR_ROWS = {9: 65_536, 21: 32_768, 45: 16_384, math.inf: 8_192}

BILSTM_TRAINING: dict[str, Any] = {
    "local_epochs": 0.13,
    "batch_size": 20,
    "learning_rate": 0.05,
    "max_gradient_norm": 5.0,
    "dropout": 0.5,
    "word_dropout": 0.5,
}
LINEAR_TRAINING: dict[str, Any] = {
    "local_epochs": 0.25,
    "batch_size": 12,
    "learning_rate": 1.5,
    "max_gradient_norm": 0.1,
    "dropout": 0.15,
}


class Case:
    """The facts that choose the recipes. `values` are the user's, over those chosen so far."""

    def __init__(self, values: Mapping[str, Any], sentences: int | None) -> None:
        self.values, self.sentences = values, sentences

    @property
    def is_private(self) -> bool:
        return "epsilon" in self.values

    @property
    def samples_units(self) -> bool:
        """Whether a round is one private gradient step, in place of local training."""
        return self.is_private and self.values.get("dp_unit") != "site"

    @property
    def counts_units(self) -> bool:
        return self.is_private and "dp_units" in self.values

    @property
    def is_linear(self) -> bool:
        return self.values.get("model") == "linear"

    @property
    def is_hashed(self) -> bool:
        return self.values.get("vocab", "hashed") in ("hashed", "hybrid")

    @property
    def has_vectors(self) -> bool:
        return "vectors_digest" in self.values

    @property
    def has_encoder(self) -> bool:
        return "encoder_digest" in self.values

    @property
    def is_preset(self) -> bool:
        return "preset" in self.values

    @property
    def has_stand_ins(self) -> bool:
        return bool(self.values.get("stand_ins") != "off")

    @property
    def is_one_site(self) -> bool:
        return self.values.get("clients") == 1

    @property
    def is_from_scratch(self) -> bool:
        return "initial_model" not in self.values

    @property
    def is_open_bilstm(self) -> bool:
        """Whether it trains a Bi-LSTM without differential privacy."""
        return not (self.is_private or self.is_linear)

    @property
    def is_plain(self) -> bool:
        return self.is_open_bilstm and not (self.has_encoder or self.is_preset)

    @property
    def has_much_text(self) -> bool:
        is_large: bool = self.values.get("words", 0) >= _MANY_WORDS
        return is_large and self.is_plain and self.is_from_scratch and not self.is_one_site

    @property
    def reads_word_classes(self) -> bool:
        """Whether a new model does, if the plan has a locale."""
        is_a_bilstm = self.values.get("model", "bilstm") == "bilstm"
        return self.is_linear or (is_a_bilstm and self.has_much_text and not self.has_vectors)

    @property
    def has_few_notes(self) -> bool:
        """Whether a new model without noise has so little text that the starter is worth more."""
        is_small: bool = self.values.get("words", math.inf) < _FEW_WORDS
        has_other_help = self.has_vectors or self.has_encoder or "teacher" in self.values
        is_new = self.is_from_scratch and not (self.is_private or has_other_help)
        knows_most = 2 * len(set(self.warm_labels.values())) > len(self.labels)
        return is_small and is_new and knows_most and "locale" in self.values

    @property
    def shapes_a_bilstm(self) -> bool:
        """Whether a setting has a value that only the Bi-LSTM could use."""
        return any(
            self.values[name] != Fields.model_fields[name].default
            for name in ONLY_BILSTM
            if name in self.values
        )

    @property
    def warm_labels(self) -> Mapping[str, str]:
        labels: Mapping[str, str] = self.values.get("warm_labels", usual_labels(self.labels))
        return labels

    @property
    def can_fine_tune(self) -> bool:
        """Whether one site goes on from a model by itself, with no noise."""
        return self.is_one_site and not (self.is_from_scratch or self.is_private or self.is_preset)

    @property
    def labels(self) -> tuple[str, ...]:
        return tuple(self.values.get("labels", ()))


@dataclass(frozen=True)
class Recipe:
    """Defaults that belong together. A value that is a function is worked out from the case."""

    name: str
    applies: Callable[[Case], object]
    values: Mapping[str, Any]


def usual_delta(units: int) -> float:
    """The largest power of ten that is at most 1e-5, and at most a tenth of 1 / units."""
    digits = len(str(10 * units - 1))
    return float(f"1e-{max(digits, 5)}")


def _vocabulary(case: Case) -> str:
    needs_a_table = case.values.get("model") in ("linear", "combined")
    if case.is_preset or (case.has_vectors and not needs_a_table):
        return "public"
    if case.has_vectors:
        return "hybrid"
    return "encoder" if case.has_encoder and not needs_a_table else "hashed"


def _linear_rows(case: Case) -> int:
    return next(rows for most, rows in _LINEAR_ROWS.items() if len(case.labels) <= most)


def _rounds_of_one_site(case: Case) -> int:
    """A small site takes fewer, since each of its rounds would hold only a few sentences."""
    if not case.sentences or case.is_preset or not case.is_from_scratch:
        return _ONE_SITE_ROUNDS
    rounds = round(case.sentences / _SENTENCES_A_ROUND / 50) * 50
    return min(max(rounds, _FEWEST_ROUNDS), _ONE_SITE_ROUNDS)


def _epochs_of_one_site(case: Case) -> float:
    return _rounded(_ONE_SITE_EPOCHS * _ONE_SITE_ROUNDS / _rounds_of_one_site(case))


def _rate_of_one_site(case: Case) -> float:
    return _rounded(_ONE_SITE_RATE * math.sqrt(_ONE_SITE_ROUNDS / _rounds_of_one_site(case)))


def _epochs_with_much_text(case: Case) -> float:
    usual: float = BILSTM_TRAINING["local_epochs"]
    return max(_rounded(_WORDS_A_ROUND / case.values["words"]), usual)


def _linear_sample_rate(case: Case) -> float:
    """Few units all take part in every round, which needs the least noise."""
    return min(_rounded(40 / math.sqrt(case.values["dp_units"])), 1.0)


def _linear_private_rate(case: Case) -> float:
    """Adam makes each step's noise about as large as its rate, so this sets how far noise walks."""
    walk = 0.026 * (case.values["dp_units"] * case.values["epsilon"]) ** 0.25
    return _rounded(min(max(walk, 0.08), 0.32) / math.sqrt(case.values["rounds"]))


def _bilstm_sample_rate(case: Case) -> float:
    return min(_rounded(16 / math.sqrt(case.values["dp_units"])), 0.12)


def generated_notes(*, has_vectors: bool, has_encoder: bool, is_private: bool) -> int:
    """With vectors or an encoder, a few notes teach all that they can, and more mislead."""
    if has_encoder:
        return 400
    if has_vectors:
        return 1500
    # Without noise, the model must be no worse than the starter, which has read as many.
    return 2000 if is_private else 6000


def _generated_notes(case: Case) -> int:
    return generated_notes(
        has_vectors=case.has_vectors, has_encoder=case.has_encoder, is_private=case.is_private
    )


def _starts_from_starter(case: Case) -> bool:
    """Without noise. The starter is a linear model, so this chooses the model too."""
    is_wanted = case.values.get("warm_start", case.has_few_notes)
    return bool(is_wanted) and case.is_hashed and not (case.is_private or case.shapes_a_bilstm)


def _can_start_warm(case: Case) -> bool:
    is_helped = case.is_private or case.has_few_notes
    return is_helped and case.is_linear and case.is_from_scratch and bool(case.warm_labels)


def _is_spelt_only(case: Case) -> bool:
    is_alone = case.values["vocab"] == "hashed" and case.is_open_bilstm and not case.has_encoder
    return is_alone and case.values["min_documents"] > 1


def _suits_16_bits(case: Case) -> bool:
    """Rounding grows with the sites, and with the cap on a step, which sets the scale."""
    if case.is_private or case.is_preset:
        return False
    # A round without a large site would be mostly rounding, and only Adam makes up for clipping.
    if case.values.get("max_dropouts") or case.values.get("global_step") == "plain":
        return False
    # A linear model's dense weights would often be clipped.
    if case.has_vectors and case.values.get("model") in ("linear", "combined"):
        return False
    sites: int = case.values.get("clients", Fields.model_fields["clients"].default)
    cap, rate = case.values["max_gradient_norm"], case.values["learning_rate"]
    usual = LINEAR_TRAINING if case.is_linear else BILSTM_TRAINING
    has_usual_steps: bool = cap <= usual["max_gradient_norm"] and cap * rate <= 1
    # One site sends nothing.
    return 1 < sites <= _MOST_SITES_IN_16_BITS and has_usual_steps


def _encoder_context(case: Case) -> str:
    return "sentence" if case.values.get("dp_unit") == "sentence" else "document"


def _rounded(value: float) -> float:
    return float(f"{value:.2g}")


# fmt: off
RECIPES = (
    # The model and its vocabulary come first, since the others depend on them.
    Recipe("private model",
           lambda case: case.samples_units and case.is_hashed and not case.is_preset,
           {"model": "linear"}),
    Recipe("few notes", _starts_from_starter,
           {"model": "linear"}),
    Recipe("vocabulary", lambda case: True,
           {"vocab": _vocabulary}),
    Recipe("census", lambda case: case.values["vocab"] == "census",
           {"census_min_sites": 3, "census_max_words": 100_000, "table_dimension": 48}),
    Recipe("paper's text", lambda case: case.is_preset,
           {"stand_ins": "off"}),
    # Real names need rows of their own to be learnt well, so without stand-ins the bar is low.
    Recipe("rare words", lambda case: case.is_hashed and not case.samples_units,
           {"min_documents": lambda case: 10 if case.has_stand_ins else 2}),

    Recipe("bilstm", lambda case: not (case.is_linear or case.samples_units),
           BILSTM_TRAINING),
    Recipe("mixed precision", lambda case: case.is_open_bilstm,
           {"precision": "mixed"}),
    Recipe("second pass", lambda case: case.is_plain,
           {"memory": 3.0}),
    # Beside vectors, the table should learn only what they lack, and no rare name by heart.
    Recipe("hybrid", lambda case: case.is_plain and case.values["vocab"] == "hybrid",
           {"word_dropout": 4.0, "table_dimension": 8}),
    # With no vectors and no rows of its own, a rare word is known by its spelling alone.
    Recipe("spelling", _is_spelt_only,
           {"char_filters": 128, "learning_rate": 0.1}),
    # There is less to overfit, and larger steps get there in fewer rounds.
    Recipe("much text", lambda case: case.has_much_text,
           {"rounds": 160, "local_epochs": _epochs_with_much_text, "dropout": 0.35,
            "global_learning_rate": 0.012, "global_momentum": 0.8}),
    # Names that change at every step cannot be learnt by heart.
    Recipe("much text with stand-ins",
           lambda case: case.has_much_text and case.has_stand_ins and _is_spelt_only(case),
           {"dropout": 0.25}),

    Recipe("linear", lambda case: case.is_linear,
           {"rounds": 60, "global_learning_rate": 0.05, "global_momentum": 0.5,
            "table_rows": _linear_rows}),
    Recipe("linear training", lambda case: case.is_linear and not case.samples_units,
           LINEAR_TRAINING),
    Recipe("linear with vectors",
           lambda case: case.is_linear and case.has_vectors and not case.samples_units,
           {"learning_rate": 0.3}),

    Recipe("privacy", lambda case: case.is_private,
           {"delta": lambda case: usual_delta(case.values.get("dp_units", 1)),
            "dp_unit": "subject", "dp_noise": "shared", "clip_norm": 1.0}),
    Recipe("private linear", lambda case: case.is_private and case.is_linear,
           {"clip_norm": 0.5}),
    Recipe("counted linear", lambda case: case.is_linear and case.counts_units,
           {"sample_rate": _linear_sample_rate,
            "rounds": lambda case: 60 if _linear_sample_rate(case) == 1 else 100,
            "global_learning_rate": _linear_private_rate}),
    # Every weight gets its own noise, so the network is small.
    Recipe("private bilstm", lambda case: case.is_private and not case.is_linear,
           {"rounds": 200, "hidden": 32, "initial_input_scale": 0.3, "char_filters": 0,
            "table_rows": 4096, "table_dimension": 4, "global_learning_rate": 0.012,
            "global_momentum": 0.5}),
    Recipe("counted bilstm", lambda case: not case.is_linear and case.counts_units,
           {"sample_rate": _bilstm_sample_rate}),
    Recipe("site as the unit", lambda case: case.is_private and not case.samples_units,
           {"sample_rate": 1.0, "local_epochs": lambda case: 0.25 if case.is_linear else 0.15}),
    Recipe("warm start", _can_start_warm,
           {"warm_start": _generated_notes}),
    # More rounds on a few notes unlearn what those notes happen to lack.
    Recipe("near the starter", lambda case: case.has_few_notes and case.values.get("warm_start"),
           {"rounds": 20}),
    Recipe("generated notes", lambda case: case.labels and case.values.get("warm_start"),
           {"warm_labels": lambda case: usual_labels(case.labels)}),

    Recipe("encoder", lambda case: case.has_encoder,
           {"encoder_precision": "int8", "encoder_context": _encoder_context,
            "encoder_version": 2}),
    # Its features need few epochs, and make each round dearer.
    Recipe("bilstm on an encoder", lambda case: case.has_encoder and case.is_open_bilstm,
           {"rounds": 100}),

    Recipe("one site", lambda case: case.is_one_site,
           {"gate": 0.0}),
    # It sends nothing, so more rounds and more weights cost it no uploads.
    Recipe("bilstm at one site", lambda case: case.is_one_site and case.is_open_bilstm,
           {"rounds": _rounds_of_one_site, "local_epochs": _epochs_of_one_site,
            "global_learning_rate": _rate_of_one_site, "hidden": 200}),
    Recipe("own model", lambda case: case.can_fine_tune,
           {"fine_tune": True}),
    # A trained model needs far smaller steps than a new one.
    Recipe("fine-tuning",
           lambda case: case.can_fine_tune and case.values["fine_tune"] and not case.is_linear,
           {"rounds": 60, "local_epochs": 0.33, "global_learning_rate": 0.002}),
    Recipe("linear fine-tuning",
           lambda case: case.can_fine_tune and case.values["fine_tune"] and case.is_linear,
           {"rounds": 30, "global_learning_rate": 0.02}),

    Recipe("small uploads", _suits_16_bits,
           {"ring_bits": 16}),

    # The rest of the paper's protocol is in `BiLstmCrf.of` and `read_dataset`.
    Recipe("paper", lambda case: case.is_preset and not case.is_linear,
           {"seed": 1990, "char_filters": 0, "hidden": 100, "initial_input_scale": 1.0,
            "rounds": 200, "local_epochs": 4.0, "batch_size": 20, "learning_rate": 0.01,
            "max_gradient_norm": None, "dropout": 0.5, "word_dropout": 0.0,
            "global_step": "plain", "variation": 0.0, "gate": 0.0}),
    Recipe("paper's arithmetic", lambda case: case.values.get("preset") == "paper",
           {"precision": "float32"}),
    # The rate applies to a batch's mean loss, so 0.01 on the sum of 20 sentences is 0.2.
    Recipe("paper-summed", lambda case: case.values.get("preset") == "paper-summed",
           {"learning_rate": 0.2}),
)
# fmt: on


def defaults_for(given: Mapping[str, Any], sentences: int | None = None) -> dict[str, Any]:
    """Where they differ from the settings' own. `sentences` counts the data, if it was read."""
    chosen: dict[str, Any] = {}
    case = Case(ChainMap(dict(given), chosen), sentences)
    for recipe in RECIPES:
        if recipe.applies(case):
            for name, value in recipe.values.items():
                chosen[name] = value(case) if callable(value) else value
    return chosen
