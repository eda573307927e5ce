"""A GPU against one core of the CPU, on CoNLL-2003.

python benchmarks/device.py PART FOLDER [--device cuda] [FLAGS]

gradients  The largest difference between the float32 gradients, without TF32 and with it.
encoder    The speed of an encoder's pass, and how far its features differ. `--encoder random` has
           BERT-base's shape and random weights: it shows speed and agreement, but no F1.
run        F1 on eng.testa, and time, of `secfedner run` with FLAGS in one process. Give it once
           with `--device cpu`. With `--train` and `--dev` among FLAGS, it reads those instead.
memory     What the command says when the GPU is full.
"""

import argparse
import json
import os
import string
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import nullcontext
from pathlib import Path
from unittest import mock

import numpy as np
import torch

import secfedner
from secfedner._progress import Progress
from secfedner.data.document import sentences_of
from secfedner.models.bilstm_crf.batch import make_batch
from secfedner.models.bilstm_crf.device import DeviceNetwork
from secfedner.models.bilstm_crf.layout import ParameterLayout
from secfedner.models.bilstm_crf.network import Network
from secfedner.models.tagset import Tagset
from secfedner.vocab.encoder.files import open_encoder
from secfedner.vocab.hashing import HashedTable, WordHasher
from secfedner.vocab.words import FLAGS, Features, Vocabulary

COMPARED_DOCUMENTS, COMPARED_BATCHES, BATCH_SIZE = 20, 20, 32
BERT_SUBWORDS = 28_996
WITH_A_FULL_GPU = (
    "import torch; torch.cuda.set_per_process_memory_fraction(1e-6, {device!r}); "
    "from secfedner.cli.main import main; main()"
)


def gradients(documents: list[secfedner.Document], device: str) -> None:
    sentences = sentences_of(documents)[: COMPARED_BATCHES * BATCH_SIZE]
    tagset, table = Tagset(["LOC", "MISC", "ORG", "PER"]), HashedTable(WordHasher(bytes(32)), 4096)
    layout = ParameterLayout(len(tagset), 100, 0, FLAGS, 128, 16, table.size, table.slots, 16)
    features = Features([sentence.words for sentence in sentences], Vocabulary(None, table))
    tags, weights = tagset.encode(sentences), layout.initial_weights(1)
    groups = np.argsort(-features.lengths, kind="stable").reshape(-1, BATCH_SIZE)
    batches = [make_batch(features, features.starts[own], features.lengths[own]) for own in groups]

    def of(network: Network | DeviceNetwork) -> np.ndarray:
        # A step this long leaves no trace of the weights' own rounding.
        found, step = [], 2.0**20
        for batch in batches:
            network.weights[:] = weights
            with network.training():
                network.backpropagate(batch, tags[batch.places], None)
                network.descend(step)
            found.append((weights - network.weights) / step)
        return np.array(found)

    expected = of(Network(layout, tagset))
    usual = mock.patch("secfedner._gpu._without_tf32", nullcontext)
    for name, setting in (("Without TF32", nullcontext()), ("With torch's defaults", usual)):
        with setting:
            difference = of(DeviceNetwork(layout, tagset, device)) - expected
        largest = np.abs(difference).max(axis=1) / np.abs(expected).max(axis=1)
        in_norm = np.linalg.norm(difference, axis=1) / np.linalg.norm(expected, axis=1)
        print(
            f"{name}: gradients differ by at most {largest.max():.1e} of their largest value, and "
            f"{in_norm.max():.1e} in norm (median of {len(batches)}: {np.median(in_norm):.1e})."
        )


def write_random_encoder(folder: Path, documents: list[secfedner.Document]) -> None:
    """Words that occur once are cut into threes, so there are more subwords than words."""
    import transformers  # noqa: PLC0415

    counts = Counter(word for sentence in sentences_of(documents) for word in sentence.words)
    letters = string.ascii_letters + string.digits
    pieces = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *letters, *string.punctuation]
    pieces += [f"##{letter}" for letter in letters]
    pieces += [word for word, count in counts.items() if count > 1]
    for word in counts:
        pieces += [word[:3], *(f"##{word[at : at + 3]}" for at in range(3, len(word), 3))]
    kept = list(dict.fromkeys(pieces))[:BERT_SUBWORDS]
    vocabulary = {piece: number for number, piece in enumerate(kept)}
    transformers.BertTokenizer(vocabulary, do_lower_case=False).save_pretrained(folder)
    torch.manual_seed(1)
    config = transformers.BertConfig(vocab_size=BERT_SUBWORDS)
    transformers.BertModel(config).save_pretrained(folder)


def passes(name: str, documents: list[secfedner.Document], device: str) -> None:
    from secfedner.vocab.encoder.transformer import EncoderPass  # noqa: PLC0415

    files = open_encoder(name, Progress())
    passages = [[sentence.words for sentence in each.sentences] for each in documents]
    for precision in ("int8", "float32"):
        rates, features = [], []
        for place, text in (("cpu", passages[:COMPARED_DOCUMENTS]), (device, passages)):
            encoder = EncoderPass(files, files.usual_layers, precision, device=place)
            encoder.read(text[:1], 1)
            began = time.perf_counter()
            rows = encoder.read(text, 1)
            rates.append(sum(map(len, rows)) / (time.perf_counter() - began))
            features.append(np.concatenate(rows[:COMPARED_DOCUMENTS]).astype(np.float32))
        moved = np.std(features[0] - features[1]) / np.std(features[0] - features[0].mean(axis=0))
        print(
            f"{precision}: {rates[0]:,.0f} words/s on one core, {rates[1]:,.0f} on {device}. "
            f"The features differ by {moved:.3%} of their spread.",
            flush=True,
        )


def run(start: list[str], flags: list[str], scratch: Path) -> None:
    command = [sys.executable, *start, "run", "--workers", "1", *flags]
    command += ["--out", str(scratch / "run"), "--json"]
    # Public data needs no lasting ledger.
    own = {"SECFEDNER_LEDGERS": str(scratch / "ledgers"), "OMP_NUM_THREADS": "1"}
    began = time.perf_counter()
    done = subprocess.run(command, env=os.environ | own, stdout=subprocess.PIPE, check=False)
    if done.returncode:
        sys.exit(done.returncode)
    result = json.loads(done.stdout)
    print(
        f"{' '.join(flags)}: F1 {100 * result['f1']:.2f} after {result['epochs']:.1f} epochs, "
        f"{result['seconds']:.0f} s of training, {time.perf_counter() - began:.0f} s in all."
    )


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter, allow_abbrev=False
    )
    parser.add_argument("part", choices=("gradients", "encoder", "run", "memory"))
    parser.add_argument("folder", type=Path)
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--encoder", help="a name, a folder, or random")
    arguments, flags = parser.parse_known_args()
    train, device, encoder = arguments.folder / "eng.train", arguments.device, arguments.encoder
    if "--train" not in flags:
        flags += ["--train", str(train), "--dev", str(arguments.folder / "eng.testa")]
    with tempfile.TemporaryDirectory() as scratch:
        if encoder == "random":
            encoder = f"{scratch}/encoder"
            write_random_encoder(Path(encoder), secfedner.read(train))
        flags += ["--device", device]
        if encoder:
            flags += ["--encoder", encoder]
        if arguments.part == "gradients":
            gradients(secfedner.read(train), device)
        elif arguments.part == "encoder":
            passes(encoder or "google-bert/bert-base-cased", secfedner.read(train), device)
        elif arguments.part == "run":
            run(["-m", "secfedner"], flags, Path(scratch))
        else:
            numbered = "cuda:0" if device == "cuda" else device
            run(["-c", WITH_A_FULL_GPU.format(device=numbered)], flags, Path(scratch))


if __name__ == "__main__":
    main()
