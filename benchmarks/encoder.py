"""Words a CPU second of the encoder's pass on one thread, with each step that makes it faster.

python benchmarks/encoder.py --data eng.train [--encoder NAME]

It also gives how far each step moves the features, as a share of their spread.
"""

import argparse
import time

import numpy as np

import secfedner
from secfedner._progress import Progress
from secfedner.vocab.encoder.files import open_encoder
from secfedner.vocab.encoder.transformer import EncoderPass

LAYERS, WORDS = (6, 10), 900


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", required=True)
    parser.add_argument("--encoder", default="google-bert/bert-base-cased")
    arguments = parser.parse_args()
    files = open_encoder(arguments.encoder, Progress())
    documents = [[s.words for s in d.sentences] for d in secfedner.read(arguments.data)]
    every = [words for document in documents for words in document]
    # A real pass sorts by length too.
    sentences = [[s] for n in (8, 25) for s in [s for s in every if len(s) == n][: WORDS // n]]
    steps = [
        ("sentences: float32, every layer", sentences, "float32", (LAYERS[0], files.depth), False),
        ("  stop at the last layer used", sentences, "float32", LAYERS, False),
        ("  int8", sentences, "int8", LAYERS, False),
        ("  batches of one length", sentences, "int8", LAYERS, True),
        ("documents: float32", documents[:8], "float32", LAYERS, False),
        ("  int8", documents[:8], "int8", LAYERS, True),
    ]
    before = None
    for name, passages, precision, layers, may_batch in steps:
        encoder = EncoderPass(files, layers, precision)
        encoder.may_batch &= may_batch
        began = time.process_time()
        rows = np.concatenate(encoder.read(passages, 1)).astype(np.float32)
        line = f"{name:32} {len(rows) / (time.process_time() - began):4.0f} words/s"
        if precision == "int8":
            line += f", moved by {np.std(rows - before) / np.std(before - before.mean(axis=0)):.1%}"
        print(line, flush=True)
        before = rows


if __name__ == "__main__":
    main()
