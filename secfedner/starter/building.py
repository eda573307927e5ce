"""Build a starter: the linear CRF, trained on generated notes and public word lists alone."""

import hashlib
from dataclasses import replace

import numpy as np

from secfedner._progress import Progress
from secfedner.data.common_words import language_of
from secfedner.data.document import Sentence, in_context, sentences_of
from secfedner.data.options import ReadOptions, ReadWarnings
from secfedner.data.reading import read_source, retokenise
from secfedner.data.variation import varied_once
from secfedner.models.linear.features import hasher_of
from secfedner.models.linear.model import LinearCrf
from secfedner.models.local_model import ModelSpec, Weights
from secfedner.plan.lineage import Origin
from secfedner.starter.labels import OWN_LABELS, STARTER_LABELS
from secfedner.starter.notes import generate_notes
from secfedner.starter.training import trained
from secfedner.vocab.context import ContextFeatures
from secfedner.vocab.encoder.encoder import Encoder
from secfedner.vocab.vectors import Vectors
from secfedner.vocab.word_classes import word_classes_for

# A starter has no private word to hide. No run may go on with this key.
PUBLIC_KEY = hashlib.sha256(b"secfedner's starter has a public key").digest()
NOTES = 6000
_TABLE_ROWS = 2**18
_EPOCHS = 2
_ENCODED_NOTES, _ENCODER_EPOCHS = 600, 5
_ENCODER_DROPOUT, _ENCODERS_SHARE = 0.8, np.float32(0.5)
# The share of sentences that come in lower case, in capitals, or with their lines broken anew.
_VARIATION = 0.15
# Real notes are less like the generated ones than those are like each other. So the model is
# too sure that an unfamiliar word is in no entity. These are added to the scores of people's
# names, and of the other labels.
_CAUTION = 2.5, 2.5
# On French dev text, the usual caution removed a tenth of all that is no identifier.
_CAUTION_BY_LANGUAGE = {"fr": (0.0, -4.0)}
# With an encoder, this much more costs little harmless text.
_ENCODERS_CAUTION = 1.0
_PEOPLE = ("PATIENT", "DOCTOR")


def build_starter(
    locale: str,
    progress: Progress,
    vectors: Vectors | None = None,
    encoder: Encoder | None = None,
    notes: int = NOTES,
) -> tuple[ModelSpec, Weights]:
    model = LinearCrf(
        len(OWN_LABELS),
        _TABLE_ROWS,
        vectors.dimension if vectors else 0,
        encoder.config.dimension if encoder else 0,
        has_word_classes=True,
    )
    spec = ModelSpec(
        labels=OWN_LABELS,
        vocab="hybrid" if vectors else "hashed",
        model=model,
        vectors=vectors,
        key=PUBLIC_KEY,
        census=None,
        tokeniser="fine",
        encoder=encoder,
        is_varied=True,
        word_classes=word_classes_for(locale),
    )
    if encoder:
        weights = _with_an_encoder(locale, notes, model, spec, progress)
    else:
        weights = trained(model, spec, _sentences(locale, notes, spec), _EPOCHS, progress)
    _add_caution(locale, spec, model.split(weights)["table"])
    digest = hashlib.sha256(weights.tobytes()).hexdigest()
    origin = Origin(plan_digest=digest, sites=0, min_documents=None, starter=locale)
    return replace(spec, lineage=(origin,)), weights


def _add_caution(locale: str, spec: ModelSpec, table: Weights) -> None:
    for_people, for_others = _CAUTION_BY_LANGUAGE.get(language_of(locale), _CAUTION)
    more = _ENCODERS_CAUTION if spec.encoder else 0.0
    bias = ContextFeatures([["."]], hasher_of(spec)).row_of("bias", _TABLE_ROWS)
    # The first column is that of words in no entity.
    for column, label in enumerate(spec.labels, start=1):
        table[bias, column] += np.float32(more + (for_people if label in _PEOPLE else for_others))


def _with_an_encoder(
    locale: str, notes: int, model: LinearCrf, spec: ModelSpec, progress: Progress
) -> Weights:
    """The mean of two models. In one, the encoder would have nothing left to learn.

    The first reads all the notes without it. The second reads a few, since encoding is slow.
    """
    few = _sentences(locale, min(notes, _ENCODED_NOTES), spec)
    weights = _ENCODERS_SHARE * trained(
        model, spec, few, _ENCODER_EPOCHS, progress, _ENCODER_DROPOUT
    )
    plain = replace(model, encoder_dimension=0)
    plain_spec = replace(spec, model=plain, encoder=None)
    alone = trained(plain, plain_spec, _sentences(locale, notes, plain_spec), _EPOCHS, progress)
    for name, part in plain.split(alone).items():
        model.split(weights)[name][: len(part)] += (1 - _ENCODERS_SHARE) * part
    return weights


def _sentences(locale: str, count: int, spec: ModelSpec) -> list[Sentence]:
    notes, ignored = generate_notes(locale, STARTER_LABELS, count, seed=0), ReadWarnings()
    documents = read_source(notes, ReadOptions(), ignored)
    documents = retokenise(documents, spec.tokeniser, spec.is_varied, ignored)
    if spec.reads_documents:
        documents = list(map(in_context, documents))
    sizes = [len(document.sentences) for document in documents]
    return varied_once(sentences_of(documents), sizes, _VARIATION)
