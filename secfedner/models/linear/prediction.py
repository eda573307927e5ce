"""Tag with the linear CRF, in NumPy. The tests hold its scores to those that training sees."""

from collections.abc import Callable
from functools import partial

import numpy as np

from secfedner.data.document import Text
from secfedner.models import crf
from secfedner.models.bilstm_crf.loops import LOOPS
from secfedner.models.decoding import decode
from secfedner.models.linear.features import ENCODER_LENGTH, LinearFeatures, hasher_of, tagset_of
from secfedner.models.linear.layout import WINDOW, LinearLayout
from secfedner.models.local_model import ModelSpec, Prediction, Weights

# A word's rows and dense inputs take kilobytes, so they are formed for this many at a time.
_WORDS_AT_A_TIME = 256
_SHARES = np.array(list(WINDOW.values()), np.float32)[:, None]


class LinearPredictor:
    """The linear CRF's `Predictor`."""

    def __init__(self, layout: LinearLayout, spec: ModelSpec) -> None:
        self._spec, self._tagset, self._hasher = spec, tagset_of(spec), hasher_of(spec)
        self._strengths = layout.strengths
        self._weights = np.zeros(layout.size, np.float32)
        self._parts, self._to_tags = layout.split(self._weights), layout.tags_of_columns()

    def load(self, weights: Weights) -> None:
        self._weights[:] = weights

    def prepare(self, text: Text) -> Callable[[float | None], Prediction]:
        return partial(self._predict, LinearFeatures(text, self._spec, self._hasher))

    def prepare_probabilities(self, text: Text) -> Callable[[], Weights]:
        """For the weights last loaded, each word's probability of each tag."""
        return partial(self._probabilities, LinearFeatures(text, self._spec, self._hasher))

    def emissions(self, inputs: LinearFeatures) -> Weights:
        """Shape (words, tags)."""
        emissions = np.empty((len(inputs.rows), len(self._tagset)), np.float32)
        with np.errstate(all="ignore"):
            for first in range(0, len(emissions), _WORDS_AT_A_TIME):
                words = slice(first, first + _WORDS_AT_A_TIME)
                columns = self._strengths @ self._parts["table"].take(inputs.rows[words], axis=0)
                if len(self._parts["dense"]):
                    columns += _dense(inputs, words) @ self._parts["dense"]
                emissions[words] = columns @ self._to_tags
        return emissions

    def _predict(self, inputs: LinearFeatures, recall: float | None) -> Prediction:
        lengths = inputs.features.lengths
        return decode(self.emissions(inputs), lengths, self._chain(), self._tagset, recall, LOOPS)

    def _probabilities(self, inputs: LinearFeatures) -> Weights:
        lengths, places = inputs.features.lengths, np.arange(len(inputs.rows))
        with np.errstate(all="ignore"):
            return LOOPS.marginals(self.emissions(inputs), lengths, self._chain(), places)

    def _chain(self) -> crf.Chain:
        tagset = self._tagset
        return crf.Chain(tagset.start, tagset.end, self._parts["transitions"] + tagset.transitions)


def _dense(inputs: LinearFeatures, words: slice) -> Weights:
    """Shape (words, dense inputs): the window's vectors, and then the encoder's feature."""
    parts = []
    if inputs.vectors is not None:
        near = inputs.vectors[inputs.window[words]] * _SHARES
        parts.append(near.reshape(len(near), -1))
    if inputs.context:
        found = inputs.context.table[inputs.context.rows[words]].astype(np.float32)
        lengths = np.linalg.norm(found, axis=1, keepdims=True)
        parts.append(found / np.maximum(lengths, 1e-12) * ENCODER_LENGTH)
    return np.hstack(parts)
