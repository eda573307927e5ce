"""Tokens a second of `Tagger.tag` on one thread, from raw text to entities.

The reference path is the same tagger with nn.LSTM and pytorch-crf in place of the fast network. It
gets the same tokeniser and features, and is spared the confidences. Like the training baseline, it
is timed with batches of 20 sentences as they come,
and again with the fast path's large batches of one length. `Tagger.pipe` is timed against
`tag` on the same text, with each sentence as a row by itself.
"""

import math
from collections.abc import Iterator
from functools import partial

import numpy as np
from common import median_seconds
from corpus import LABELS

from secfedner.data.document import Document, Sentence, Text
from secfedner.data.tokenise import split_sentences
from secfedner.models.bilstm_crf.arithmetic import one_thread
from secfedner.models.bilstm_crf.batch import make_batch
from secfedner.models.bilstm_crf.reference import ReferenceNetwork
from secfedner.models.kinds import spec_for
from secfedner.models.local_model import Prediction
from secfedner.models.packing import length_groups
from secfedner.models.tagging import Pipeline
from secfedner.plan.plan import Plan
from secfedner.plan.resolve import DataSummary, resolve_simulation
from secfedner.vocab.vectors import Vectors
from secfedner.vocab.words import Features

BATCH = 20


class ReferenceTagger(Pipeline):
    def _predict(self, text: Text, recall: float | None) -> Prediction:
        fast, features = self._predictor._scorer, Features.of(text, self._predictor._vocabulary)
        network = ReferenceNetwork(fast.layout, fast.tagset, fast.weights)
        tags = np.empty(len(features.words), np.int64)
        with one_thread():
            for group in self._batches(features.lengths):
                batch = make_batch(features, features.starts[group], features.lengths[group])
                for start, path in zip(features.starts[group], network.decode(batch), strict=True):
                    tags[start : start + len(path)] = path
        spans = fast.tagset.spans(tags, features.starts)
        count = sum(map(len, spans))
        return Prediction(spans, [math.nan] * count, [False] * count, [0.0] * len(spans))

    def _batches(self, lengths: np.ndarray) -> Iterator[np.ndarray]:
        for first in range(0, len(lengths), BATCH):
            yield first + np.argsort(-lengths[first : first + BATCH])


class BucketedReferenceTagger(ReferenceTagger):
    _batches = staticmethod(length_groups)


def measure(sentences: list[Sentence], vectors: Vectors, repeats: int) -> dict[str, float]:
    pinned = {"vectors_digest": vectors.digest, "vectors_dimension": vectors.dimension}
    plan, _ = resolve_simulation(
        Plan.draft(labels=LABELS, local_epochs=0.25), DataSummary(8, locale="en_US"), pinned
    )
    spec = spec_for(plan, vectors, b"", None)
    # A little training makes it find about as many entities as a real model would.
    weights = spec.model.initial_weights(0)
    weights += spec.model.trainer(spec, sentences, plan.training, (1, 0), "cpu").delta(weights, 1)
    text = "\n\n".join(" ".join(sentence.words) for sentence in sentences)
    kinds = {"fast": Pipeline, "reference": ReferenceTagger, "bucketed": BucketedReferenceTagger}
    sides = {name: partial(kind(spec, weights).tag, text, None, "") for name, kind in kinds.items()}
    pipeline, rows = Pipeline(spec, weights), text.split("\n\n")
    sides["rows"] = lambda: [pipeline.tag(row, None, "") for row in rows]
    sides["pipe"] = lambda: list(pipeline.pipe((Document(text=row) for row in rows), None))
    seconds, tokens = median_seconds(sides, repeats), sum(map(len, split_sentences(text)))
    return {
        "tag_tokens_per_second": tokens / seconds["fast"],
        "tag_reference_tokens_per_second": tokens / seconds["reference"],
        "pipe_speedup_over_rows": seconds["rows"] / seconds["pipe"],
        "pipe_tokens_per_second": tokens / seconds["pipe"],
        "tag_speedup": seconds["reference"] / seconds["fast"],
        "tag_speedup_over_length_bucketed_reference": seconds["bucketed"] / seconds["fast"],
    }
