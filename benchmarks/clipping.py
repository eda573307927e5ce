"""The cost of clipping each sentence's gradient, on one thread.

`speedup` is over Opacus's DPLSTM on the layers that Opacus supports: the paper's Bi-LSTM (300
inputs, 100 units) and its output layer, for 64 sentences of 16 words. Our side also runs the CRF.
Each `private_over_plain` is a clipped sum against the same sum unclipped, on our fast path. The
noise does not depend on the batch, so it is timed by itself.
"""

import argparse
import os
import tempfile
import warnings
from collections.abc import Callable
from pathlib import Path

os.environ["OPENBLAS_NUM_THREADS"] = "1"

import numpy as np
import torch
from common import median_seconds, report
from corpus import DIMENSION, random_vectors, sentences_from
from opacus import GradSampleModule
from opacus.layers import DPLSTM
from opacus.optimizers import DPOptimizer
from torch import nn
from training import HIDDEN, TAGSET

from secfedner.data.document import Sentence, Span
from secfedner.models.bilstm_crf.arithmetic import one_thread
from secfedner.models.bilstm_crf.batch import make_batch
from secfedner.models.bilstm_crf.clipping import UnitClipper
from secfedner.models.bilstm_crf.layout import ParameterLayout
from secfedner.models.bilstm_crf.network import Network
from secfedner.models.kinds import spec_for
from secfedner.models.packing import length_groups
from secfedner.models.tagset import Tagset
from secfedner.plan.plan import Plan
from secfedner.plan.resolve import DataSummary, resolve_simulation
from secfedner.privacy.noise import SecretRandom
from secfedner.vocab.words import Features, Vocabulary

SENTENCES, WORDS = 64, 16
# One of eight sites' sample of CoNLL-2003.
SITE_SAMPLE = 260

Step = Callable[[], object]


class OpacusTagger(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.lstm = DPLSTM(DIMENSION, HIDDEN, bidirectional=True, batch_first=True)
        self.output = nn.Linear(2 * HIDDEN, len(TAGSET))

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        return self.output(self.lstm(inputs)[0])


def opacus_step() -> Step:
    model = GradSampleModule(OpacusTagger(), loss_reduction="sum")
    optimiser = DPOptimizer(
        torch.optim.SGD(model.parameters(), 0.01),
        noise_multiplier=0.0,
        max_grad_norm=1.0,
        expected_batch_size=SENTENCES,
        loss_reduction="sum",
    )
    inputs = torch.randn(SENTENCES, WORDS, DIMENSION)
    tags = torch.randint(len(TAGSET), (SENTENCES * WORDS,))

    def step() -> None:
        optimiser.zero_grad(set_to_none=True)
        nn.functional.cross_entropy(model(inputs).flatten(0, 1), tags, reduction="sum").backward()
        optimiser.clip_and_accumulate()

    return step


def our_steps(
    layout: ParameterLayout, tagset: Tagset, sentences: list[Sentence], vocabulary: Vocabulary
) -> tuple[Step, Step]:
    """The clipped sum of these sentences' gradients, and the plain one in the same batches."""
    network = Network(layout, tagset)
    clipper = UnitClipper(layout, tagset, sentences, [1] * len(sentences), vocabulary)
    network.weights[:] = clipper.network.weights[:] = layout.initial_weights(0)
    features, tags = Features([s.words for s in sentences], vocabulary), tagset.encode(sentences)

    def plain() -> np.ndarray:
        total = np.zeros(layout.size)
        with one_thread():
            for group in length_groups(features.lengths):
                batch = make_batch(features, features.starts[group], features.lengths[group])
                network.backpropagate(batch, tags[batch.places], None)
                network.add_gradient_to(total)
        return total

    return lambda: clipper.clipped_sum(np.arange(len(sentences)), 1.0), plain


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=15)
    parser.add_argument("--json", action="store_true")
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    warnings.filterwarnings("ignore", "Full backward hook")

    rng = np.random.default_rng(0)
    even = [
        Sentence(tuple(f"w{word}" for word in rng.integers(5000, size=WORDS)), (Span(0, 1, "PER"),))
        for _ in range(SENTENCES)
    ]
    sample = sentences_from(None, SITE_SAMPLE)
    with tempfile.TemporaryDirectory() as folder:
        vocabulary = Vocabulary(random_vectors(even + sample, Path(folder)), None)
        steps = {"opacus": opacus_step()}
        paper = ParameterLayout(len(TAGSET), HIDDEN, vector_dimension=DIMENSION)
        steps["paper"], steps["paper_plain"] = our_steps(paper, TAGSET, even, vocabulary)
        common = {"labels": ("LOC", "MISC", "ORG", "PER"), "vectors_dimension": DIMENSION}
        common["locale"] = "en_US"
        plans = {
            "every_layer": Plan.draft(vocab="hybrid", **common),
            "dp_recipe": Plan.draft(vocab="public", epsilon=3.0, **common),
        }
        for name, asked in plans.items():
            plan, _ = resolve_simulation(asked, DataSummary(8, units=17_000), {})
            spec = spec_for(plan, vocabulary.vectors, bytes(32), None)
            pair = our_steps(spec.model, Tagset(spec.labels), sample, spec.vocabulary())
            steps[name], steps[f"{name}_plain"] = pair
        steps["dp_recipe_noise"] = lambda: SecretRandom().discrete_gaussian(10**5, spec.model.size)
        seconds = median_seconds(steps, arguments.repeats, lambda: torch.set_flush_denormal(True))
    times = {name: 1000 * each for name, each in seconds.items()}

    figures = {
        "speedup": times["opacus"] / times["paper"],
        "private_over_plain": times["paper"] / times["paper_plain"],
        **{f"private_over_plain_{name}": times[name] / times[f"{name}_plain"] for name in plans},
        **{f"{name}_ms": milliseconds for name, milliseconds in times.items()},
    }
    report(figures, arguments.json)


if __name__ == "__main__":
    main()
