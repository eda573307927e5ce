"""What the model knows before it reads any private text, and so at no cost in ε.

One site trains it: the hashed features need the key, and training rounds differently on each CPU.
It reads generated notes and the plan's public examples, and nothing else. For the linear model,
this is the starter's own training, under the run's key and labels.
"""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from secfedner.data.document import (
    Sentence,
    Tokenised,
    bare_text,
    in_context,
    labels_of,
    sentences_of,
)
from secfedner.data.options import ReadOptions, ReadWarnings
from secfedner.data.reading import Source, read_source, retokenise
from secfedner.data.variation import varied_once
from secfedner.errors import InputError
from secfedner.models.local_model import ModelSpec, Weights
from secfedner.plan.recipes import BILSTM_TRAINING
from secfedner.plan.resolved import ResolvedPlan
from secfedner.plan.sections import TrainingConfig
from secfedner.plan.settings import Settings

_STAGES = 8
# Few notes are read more often.
_SENTENCES_READ, _FEWEST_EPOCHS, _MOST_EPOCHS = 30_000, 2, 6
# Private steps are few and small, and could not correct a start that is sure of itself.
_PRIVATE_SHARE = 0.4
# The usual rate counts on the global step, and alone learns next to nothing from these notes.
_BILSTM_RATE = 0.25


def read_examples(source: Source, plan: Settings) -> tuple[list[Tokenised], str]:
    """The user's public examples, and the digest by which a plan knows them."""
    options = ReadOptions(label_map=plan.label_map)
    documents = read_source(source, options, ReadWarnings(), checks_ids=False)
    rows = [(d.text, [(e.start, e.end, e.label) for e in d.entities]) for d in documents]
    return documents, hashlib.sha256(json.dumps(rows).encode()).hexdigest()


def check_examples(
    examples: Sequence[Tokenised], labels: Sequence[str], private: Sequence[Tokenised]
) -> None:
    unknown = sorted(set(labels_of(sentences_of(examples))) - set(labels))
    if unknown:
        raise InputError(
            f"The public examples have labels that the plan does not: {', '.join(unknown)}. "
            "Rename them with --label-map, in which O leaves a label out."
        )
    copies = len(set(map(bare_text, examples)) & set(map(bare_text, private))) if examples else 0
    if copies:
        raise InputError(
            f"{copies:,} of the public examples are in the training data too. No ε covers the "
            "examples, so give only text that anyone may read, and give it once."
        )


def public_sentences(plan: ResolvedPlan, examples: Sequence[Tokenised]) -> list[Sentence]:
    """They are cut and varied as the sites' own are. None of this depends on a site's data."""
    config, data, ignored = plan.warm_up, plan.data, ReadWarnings()
    if config is None:
        return []
    documents = list(examples)
    if config.notes:
        # Faker is slow to import.
        from secfedner.starter.notes import generate_notes

        notes = generate_notes(config.locale, config.labels, config.notes, plan.seed)
        documents += read_source(notes, ReadOptions(), ignored)
    documents = retokenise(documents, data.tokeniser, bool(data.variation), ignored)
    if data.encoder_context == "document":
        documents = list(map(in_context, documents))
    sizes = [len(document.sentences) for document in documents]
    return varied_once(sentences_of(documents), sizes, data.variation)


def warm_change(
    plan: Settings, spec: ModelSpec, start: Weights, public: Sequence[Sentence]
) -> Weights:
    """What training on `public` adds to `start`."""
    if not public:
        return np.zeros_like(start)
    epochs = float(np.clip(_SENTENCES_READ / len(public), _FEWEST_EPOCHS, _MOST_EPOCHS))
    # The site's unannotated types are about its own notes.
    spec = replace(spec, unannotated=())
    if spec.model.kind != "linear":
        return _by_local_training(spec, start, public, epochs, plan.seed) - start
    # The starter's modules import torch.
    from secfedner.starter.in_a_run import starter_weights

    share = np.float32(_PRIVATE_SHARE if plan.epsilon else 1)
    return share * starter_weights(spec, public, round(epochs)) - start


def _by_local_training(
    spec: ModelSpec, start: Weights, public: Sequence[Sentence], epochs: float, seed: int
) -> Weights:
    """For the Bi-LSTM. The later stages count less and less."""
    usual = TrainingConfig(**BILSTM_TRAINING)
    training = replace(usual, local_epochs=epochs / _STAGES, learning_rate=_BILSTM_RATE)
    trainer, weights = spec.model.trainer(spec, public, training, (seed,), "cpu"), start.copy()
    for stage in range(_STAGES):
        share = np.float32(min(1, 2 * (1 - stage / _STAGES)))
        weights += share * trainer.delta(weights, stage + 1)
    return weights
