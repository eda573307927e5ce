"""A GPU against one core of the CPU: an encoder's pass, and a run with and without an encoder.

python benchmarks/device.py FOLDER --encoder NAME

FOLDER holds CoNLL-2003. The encoder's features are compared, and so is each run's F1 on eng.testa.
"""

import argparse
import os
import tempfile
import time
from pathlib import Path

import numpy as np

import secfedner
from secfedner._progress import Progress
from secfedner.vocab.encoder.files import open_encoder
from secfedner.vocab.encoder.transformer import EncoderPass

COMPARED = 20


def passes(name: str, documents: list[secfedner.Document], device: str) -> None:
    files = open_encoder(name, Progress())
    layers = files.depth // 2, files.depth * 5 // 6
    passages = [[sentence.words for sentence in each.sentences] for each in documents]
    for precision in ("int8", "float32"):
        rates, features = [], []
        for place, text in (("cpu", passages[:COMPARED]), (device, passages)):
            encoder = EncoderPass(files, layers, precision, device=place)
            encoder.read(text[:2], 1)
            began = time.perf_counter()
            rows = encoder.read(text, 1)
            rates.append(sum(map(len, rows)) / (time.perf_counter() - began))
            features.append(np.concatenate(rows[:COMPARED]).astype(np.float32))
        moved = np.std(features[0] - features[1]) / np.std(features[0] - features[0].mean(axis=0))
        print(
            f"{precision}: {rates[0]:,.0f} words/s on the CPU, {rates[1]:,.0f} on {device}. "
            f"The features differ by {moved:.2%} of their spread.",
            flush=True,
        )


def runs(name: str, train: list[secfedner.Document], dev: Path, device: str) -> None:
    for encoder in (name, None):
        for place in ("cpu", device):
            with tempfile.TemporaryDirectory() as scratch:
                os.environ["SECFEDNER_FEATURES"] = f"{scratch}/features"
                plan, began = (
                    secfedner.Plan(model="bilstm", clients=4, rounds=60),
                    time.perf_counter(),
                )
                given = {"encoder": encoder, "device": place, "workers": 1}
                result = secfedner.run(plan, train=train, dev=dev, out=f"{scratch}/run", **given)
                print(
                    f"{'With' if encoder else 'Without'} the encoder, on {place}: F1 "
                    f"{100 * result.f1:.2f}, {time.perf_counter() - began:.0f} s in all, "
                    f"{result.seconds:.0f} s of training.",
                    flush=True,
                )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--encoder", default="google-bert/bert-base-cased")
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--only-pass", action="store_true")
    arguments = parser.parse_args()
    train = secfedner.read(arguments.folder / "eng.train")
    passes(arguments.encoder, train, arguments.device)
    if not arguments.only_pass:
        runs(arguments.encoder, train[:240], arguments.folder / "eng.testa", arguments.device)


if __name__ == "__main__":
    main()
