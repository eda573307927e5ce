"""Another kind of tagger needs only `LocalModel`: nothing else knows of the one in this file."""

from dataclasses import asdict, dataclass

import numpy as np
import pytest
from outside import fixed_secrets
from runs import DEMO, SITES
from scipy.special import softmax

from secfedner import Plan, Tagger, run
from secfedner.data.document import iob2
from secfedner.data.tags import spans_from_tags
from secfedner.models.kinds import MODEL_KINDS
from secfedner.models.local_model import Prediction
from secfedner.privacy.noise import clipped


@dataclass(frozen=True)
class RowSums:
    """A word's scores for IOB2 tags are the sum of its hashed rows."""

    table_size: int
    tags: int
    kind = "row-sums"
    head = slice(0)
    vector_dimension = encoder_dimension = 0

    @classmethod
    def of(cls, config, census_words):
        return cls(config.table_rows, 1 + 2 * len(config.labels))

    @classmethod
    def from_manifest(cls, stored, labels):
        return cls(**stored)

    @property
    def size(self):
        return self.table_size * self.tags

    def manifest(self):
        return asdict(self)

    def settings(self):
        return {}

    def split(self, weights):
        return {"rows": weights.reshape(self.table_size, self.tags)}

    def initial_weights(self, seed, input_scale=1.0):
        return np.zeros(self.size, np.float32)

    def trainer(self, spec, sentences, config, seed, device):
        return Softmax(spec, sentences, [len(sentences)])

    def clipper(self, spec, sentences, unit_sizes):
        return Softmax(spec, sentences, unit_sizes)

    def predictor(self, spec):
        return Softmax(spec, [], [])


class Softmax:
    is_batched = True

    def __init__(self, spec, sentences, unit_sizes):
        self.model, self.table = spec.model, spec.vocabulary().table
        self.names = ["O", *(f"{prefix}-{label}" for label in spec.labels for prefix in "BI")]
        rest = iter(sentences)
        self.units = [self.encode([next(rest) for _ in range(size)]) for size in unit_sizes]

    def encode(self, sentences):
        tags = [self.names.index(tag) for s in sentences for tag in iob2(len(s.words), s.spans)]
        return self.table.rows([word for s in sentences for word in s.words]), tags

    def __len__(self):
        return len(self.units)

    def load(self, weights):
        self.rows = self.model.split(weights)["rows"]

    def gradient(self, unit):
        (rows, tags), gradient = self.units[unit], np.zeros(self.rows.shape)
        errors = softmax(self.rows[rows].sum(axis=1), axis=1) - np.eye(self.model.tags)[tags]
        np.add.at(gradient, rows, errors[:, None])
        return gradient.ravel()

    def delta(self, weights, round):
        self.load(weights)
        return (-0.001 * self.gradient(0)).astype(np.float32)

    def clipped_sum(self, units, norm):
        return sum((clipped(self.gradient(u), norm) for u in units), np.zeros(self.model.size))

    def prepare(self, text):
        def predict(recall):
            best = (self.rows[self.table.rows(words)].sum(axis=1).argmax(1) for words in text[0])
            spans = [spans_from_tags([self.names[tag] for tag in tags]) for tags in best]
            count = sum(map(len, spans))
            return Prediction(spans, [1.0] * count, [False] * count, [0.0] * len(spans))

        return predict


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    "privacy",
    [{}, {"epsilon": 300.0, "model": "bilstm", "dp_unit": "document", "sample_rate": 1.0}],
)
def test_it_is_trained_clipped_stored_loaded_and_started_from(privacy, tmp_path, monkeypatch):
    plan = Plan(rounds=20, table_rows=2000, min_subjects=1, global_learning_rate=0.2, **privacy)
    # It reads no context, so it knows only the names that it was trained on.
    plan = plan.replace(stand_ins="off", model="bilstm")
    monkeypatch.setitem(MODEL_KINDS, RowSums.kind, RowSums)
    with monkeypatch.context() as patch, fixed_secrets():
        # No setting chooses a kind yet, so it stands in for the one that plans ask for.
        patch.setitem(MODEL_KINDS, "bilstm", RowSums)
        first = run(plan, sites=SITES, test=DEMO.test, out=tmp_path / "first", workers=1)
        later = run(
            plan.replace(rounds=1, global_learning_rate=1e-6),
            sites=SITES,
            test=DEMO.test,
            initial_model=first.folder,
            out=tmp_path / "later",
            workers=1,
        )
    assert first.f1 > 0.3 and later.f1 == pytest.approx(first.f1, abs=0.01)
    assert Tagger.load(first.folder).evaluate(DEMO.test).f1 == first.f1
