"""The speed of training and tagging.

step     Tokens a second on one thread: the fast path against nn.LSTM and pytorch-crf. The network
         is the paper's: 300 frozen inputs, a Bi-LSTM of 100, 9 tags, dropout 0.5, batch 20. Each
         side gathers its inputs, computes the gradient, caps its norm and takes an SGD step.
tagging  See tagging.py.
rounds   See rounds.py.
"""

import argparse
import os
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

os.environ["OPENBLAS_NUM_THREADS"] = "1"

import numpy as np
import rounds
import tagging
import torch
from common import median_seconds, report
from corpus import DATA_HELP, DIMENSION, LABELS, random_vectors, sentences_from
from torch import nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence, pad_sequence
from torchcrf import CRF

from secfedner.data.document import Sentence
from secfedner.models.bilstm_crf.arithmetic import FAST, PORTABLE, Arithmetic, one_thread
from secfedner.models.bilstm_crf.layout import ParameterLayout
from secfedner.models.bilstm_crf.network import Network
from secfedner.models.bilstm_crf.products import FLOAT32, products_for
from secfedner.models.bilstm_crf.training import Trainer
from secfedner.models.packing import length_batches
from secfedner.models.tagset import Tagset
from secfedner.plan.sections import TrainingConfig
from secfedner.vocab.vectors import Vectors
from secfedner.vocab.words import Features, Vocabulary

PARTS = ("step", "tagging", "rounds")
HIDDEN, BATCH = 100, 20
# The sentences in CoNLL-2003's train and dev sets, and in its test set.
CORPUS, TAGGED = 17_291, 3_453
TAGSET = Tagset(LABELS, "BI")
RECIPE = TrainingConfig(1.0, BATCH, 0.01, 5.0, 0.5, 0.0)


class Baseline(nn.Module):
    """The way that a PyTorch user would write it."""

    def __init__(self, sentences: list[Sentence], vocabulary: Vocabulary) -> None:
        super().__init__()
        self.lstm = nn.LSTM(DIMENSION, HIDDEN, bidirectional=True)
        self.output = nn.Linear(2 * HIDDEN, len(TAGSET))
        self.crf = CRF(len(TAGSET))
        self.dropout = nn.Dropout(RECIPE.dropout)
        self.optimiser = torch.optim.SGD(self.parameters(), RECIPE.learning_rate)
        features = Features([sentence.words for sentence in sentences], vocabulary)
        self.vectors = torch.from_numpy(vocabulary.vectors.take(features.vector_rows))
        self.lengths = features.lengths
        self.words = torch.from_numpy(features.words).long().split(self.lengths.tolist())
        self.tags = torch.from_numpy(TAGSET.encode(sentences)).long().split(self.lengths.tolist())

    def fit(self, batches: list[np.ndarray]) -> None:
        for chosen in batches:
            lengths = torch.from_numpy(self.lengths[chosen])
            inputs = self.vectors[pad_sequence([self.words[index] for index in chosen])]
            packed = pack_padded_sequence(inputs, lengths, enforce_sorted=False)
            hidden = self.lstm(packed._replace(data=self.dropout(packed.data)))[0]
            emissions = hidden._replace(data=self.output(self.dropout(hidden.data)))
            tags = pad_sequence([self.tags[index] for index in chosen])
            mask = torch.arange(len(tags))[:, None] < lengths
            self.optimiser.zero_grad()
            (-self.crf(pad_packed_sequence(emissions)[0], tags, mask, "mean")).backward()
            nn.utils.clip_grad_norm_(self.parameters(), RECIPE.max_gradient_norm)
            self.optimiser.step()


def matrix_product_limit(layout: ParameterLayout) -> float:
    """Tokens a second if a step were only its LSTM products, at the rate of one large product."""
    left, right = torch.randn(1000, 400), torch.randn(400, 800)
    seconds = []
    with one_thread():
        for _ in range(20):
            began = time.perf_counter()
            left @ right
            seconds.append(time.perf_counter() - began)
    products_a_token = 8 * layout.hidden * (2 * layout.inputs + 3 * layout.hidden)
    return 1000 * 400 * 800 / min(seconds) / products_a_token


def measure_step(sentences: list[Sentence], vectors: Vectors, repeats: int) -> dict[str, float]:
    rng, everything = np.random.default_rng(0), np.arange(len(sentences))
    vocabulary, tokens = Vocabulary(vectors, None), sum(len(s.words) for s in sentences)
    layout = ParameterLayout(len(TAGSET), HIDDEN, vector_dimension=DIMENSION)
    baseline = Baseline(sentences, vocabulary)

    def one_pass(arithmetic: Arithmetic, precision: str = "mixed") -> Callable[[], None]:
        network = Network(layout, TAGSET, arithmetic, products_for(precision))
        network.weights[:] = layout.initial_weights(0)
        return partial(Trainer(network, sentences, vocabulary, RECIPE, (0,)).train, 1)

    sides = {
        "fast": one_pass(FAST),
        "float32": one_pass(FAST, "float32"),
        "portable": one_pass(PORTABLE),
        "baseline": lambda: baseline.fit(
            np.array_split(rng.permutation(everything), -(-len(sentences) // BATCH))
        ),
        "bucketed": lambda: baseline.fit(length_batches(everything, baseline.lengths, BATCH, rng)),
    }
    seconds = median_seconds(sides, repeats, lambda: torch.set_flush_denormal(True))
    rates = {name: tokens / each for name, each in seconds.items()}
    return {
        "has_c_kernels": FAST is not PORTABLE,
        "has_bfloat16": products_for("mixed") is not FLOAT32,
        "tokens_per_second": rates["fast"],
        "baseline_tokens_per_second": rates["baseline"],
        "speedup": rates["fast"] / rates["baseline"],
        "speedup_in_float32": rates["float32"] / rates["baseline"],
        "speedup_without_c_kernels": rates["portable"] / rates["baseline"],
        "speedup_over_length_bucketed_baseline": rates["fast"] / rates["bucketed"],
        "float32_product_limit_tokens_per_second": matrix_product_limit(layout),
        "mean_sentence_length": tokens / len(sentences),
    }


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--data", type=Path, help=DATA_HELP)
    parser.add_argument("--only", choices=PARTS, nargs="+", default=PARTS)
    parser.add_argument("--sentences", type=int, default=1000, help="for the step")
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--json", action="store_true")
    arguments = parser.parse_args()

    torch.set_num_threads(1)
    corpus, repeats, figures = sentences_from(arguments.data, CORPUS), arguments.repeats, {}
    with tempfile.TemporaryDirectory() as folder:
        vectors = random_vectors(corpus, Path(folder))
        if "step" in arguments.only:
            chosen = np.random.default_rng(0).permutation(CORPUS)[: arguments.sentences]
            figures |= measure_step([corpus[index] for index in chosen], vectors, repeats)
        if "tagging" in arguments.only:
            figures |= tagging.measure(corpus[:TAGGED], vectors, repeats)
        if "rounds" in arguments.only:
            figures |= rounds.measure(corpus, Path(folder) / "vectors.txt", (repeats + 1) // 2)
    report(figures, arguments.json)


if __name__ == "__main__":
    main()
