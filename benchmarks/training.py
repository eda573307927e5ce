"""Tokens a second in training, on one thread: the fast path against nn.LSTM and pytorch-crf.

The network is the paper's: 300 frozen inputs, a Bi-LSTM of 100, 9 tags, dropout 0.5, batch 20.
Each side gathers its inputs, computes the gradient, caps its norm and takes an SGD step.
"""

import argparse
import os
import statistics
import tempfile
import time
from pathlib import Path

os.environ["OPENBLAS_NUM_THREADS"] = "1"

import numpy as np
import torch
from common import report
from torch import nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence, pad_sequence
from torchcrf import CRF

from secfedner import read
from secfedner._progress import Progress
from secfedner.data._documents import Sentence, Span, sentences_of
from secfedner.model._network import Network, one_thread
from secfedner.model._tagset import Tagset
from secfedner.model._training import Recipe, Trainer, length_batches
from secfedner.model._weights import Layout
from secfedner.vocab._features import Features, Vocabulary
from secfedner.vocab._vectors import open_vectors

INPUTS, HIDDEN, BATCH = 300, 100, 20
TAGSET = Tagset(["LOC", "MISC", "ORG", "PER"], "BI")
RECIPE = Recipe(1.0, BATCH, 0.01, 5.0, 0.5, 0.0)


def generated_sentences(count: int, rng: np.random.Generator) -> list[Sentence]:
    """Lengths have CoNLL-2003's mean of 14.5 and its spread. The words do not affect speed."""
    lengths = np.ceil(rng.gamma(1.5, 14 / 1.5, count)).astype(int)
    return [
        Sentence(tuple(f"w{word}" for word in rng.zipf(1.3, length) % 5000), (Span(0, 1, "PER"),))
        for length in lengths
    ]


def random_vocabulary(sentences: list[Sentence], folder: Path) -> Vocabulary:
    os.environ["SECFEDNER_CACHE"] = str(folder)
    rng = np.random.default_rng(0)
    with (folder / "vectors.txt").open("w", encoding="utf-8") as file:
        for word in sorted({word for sentence in sentences for word in sentence.words}):
            print(word, *rng.normal(size=INPUTS).round(2), file=file)
    return Vocabulary(open_vectors(folder / "vectors.txt", Progress()), None)


class Baseline(nn.Module):
    """The way that a PyTorch user would write it."""

    def __init__(self, sentences: list[Sentence], vocabulary: Vocabulary) -> None:
        super().__init__()
        self.lstm = nn.LSTM(INPUTS, HIDDEN, bidirectional=True)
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


def matrix_product_limit(layout: Layout) -> float:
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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="CoNLL-2003's eng.train. Default: generated.")
    parser.add_argument("--sentences", type=int, default=1000)
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--json", action="store_true")
    arguments = parser.parse_args()

    torch.set_num_threads(1)
    rng = np.random.default_rng(0)
    if arguments.data:
        pool = sentences_of(read(arguments.data))
        sentences = [pool[index] for index in rng.permutation(len(pool))[: arguments.sentences]]
    else:
        sentences = generated_sentences(arguments.sentences, rng)
    tokens, everything = sum(len(s.words) for s in sentences), np.arange(len(sentences))

    with tempfile.TemporaryDirectory() as folder:
        vocabulary = random_vocabulary(sentences, Path(folder))
        layout = Layout(len(TAGSET), HIDDEN, vector_dimension=INPUTS)
        network = Network(layout, TAGSET)
        network.weights[:] = layout.initial_weights(0)
        trainer = Trainer(network, sentences, vocabulary, RECIPE, (0,))
        baseline = Baseline(sentences, vocabulary)
        passes = {
            "fast": lambda: trainer.train(1),
            "baseline": lambda: baseline.fit(
                np.array_split(rng.permutation(everything), -(-len(sentences) // BATCH))
            ),
            "bucketed": lambda: baseline.fit(
                length_batches(everything, baseline.lengths, BATCH, rng)
            ),
        }
        seconds = {name: [] for name in passes}
        # The sides take turns, so that a change in the machine's speed falls on all of them.
        for _ in range(arguments.repeats + 1):
            for name, one_pass in passes.items():
                torch.set_flush_denormal(True)
                began = time.perf_counter()
                one_pass()
                seconds[name].append(time.perf_counter() - began)

    rates = {name: tokens / statistics.median(times[1:]) for name, times in seconds.items()}
    figures = {
        "tokens_per_second": rates["fast"],
        "baseline_tokens_per_second": rates["baseline"],
        "speedup": rates["fast"] / rates["baseline"],
        "speedup_over_length_bucketed_baseline": rates["fast"] / rates["bucketed"],
        "matrix_product_limit_tokens_per_second": matrix_product_limit(layout),
        "mean_sentence_length": tokens / len(sentences),
    }
    report(figures, arguments.json)


if __name__ == "__main__":
    main()
