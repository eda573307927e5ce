"""The frozen transformer, and its pass over passages in windows that it can read at once.

transformers' own loader would read whatever files and classes a folder's settings name. So this
takes the `tokenizers` library and the digested files alone.
"""

import json
import math
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import regex
import safetensors.torch
import torch
import transformers
from numpy.typing import NDArray
from tokenizers import BertWordPieceTokenizer, Tokenizer
from torch import Tensor, nn

from secfedner._gpu import computing_on
from secfedner.errors import InputError
from secfedner.vocab.encoder.files import (
    PIECES,
    WEIGHTS,
    WORD_PIECES,
    EncoderFiles,
    Passage,
    broken,
)

_WIDEST = 512
# A word of more subwords, such as a long code, is read by its beginning.
_MOST_SUBWORDS = 12
# Without VNNI, a CPU adds pairs of products in 16 bits. Weights of 7 bits cannot overflow that.
_WEIGHT_LEVELS, _INPUT_LEVELS = 63, 255
_BARE_SPACES = ("\u2581", "\u0120")  # SentencePiece's, and byte-level BPE's
_SPACED = regex.compile(
    r"(?![\p{scx=Han}\p{scx=Hira}\p{scx=Kana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}])[\p{L}\p{N}]"
)
_TINY = 1e-12
Rows = NDArray[np.float16]
_BATCH_SUBWORDS, _GPU_BATCH_SUBWORDS = 512, 8192
# A feature's values get the typical size of a public vector's, and a few huge ones are cut.
_TYPICAL, _LARGEST = 0.32, 1.6


class Transformer:
    """A feature is the mean of the hidden states from layer `layers[0]` to `layers[1]`."""

    def __init__(
        self,
        files: EncoderFiles,
        layers: tuple[int, int],
        precision: str,
        version: int,
        device: str,
    ) -> None:
        self._layers, self.dimension, self._device = layers, files.dimension, device
        try:
            self.subwords, self._model = Subwords(files, version), _load(files, layers[1])
        except MemoryError:
            raise
        except Exception:
            raise broken(files.name) from None
        # RoBERTa keeps two positions for itself, and two more go to the marks at the ends.
        self.width = min(self._model.config.max_position_embeddings - 2, _WIDEST) - 2
        if device != "cpu":
            try:
                with computing_on(device):
                    self._model.to(device)
                    if precision == "int8":
                        quantise(self._model, DeviceInt8Linear)
                self.states(np.zeros((1, self.width), np.int64))
            except RuntimeError as error:
                raise InputError(
                    f"The encoder does not run on {device} ({type(error).__name__}). Install a "
                    "build of torch that supports that GPU, or use --device cpu."
                ) from None
        elif precision == "int8":
            quantise(self._model, Int8Linear if _has_integer_products() else DeviceInt8Linear)

    def states(self, subwords: NDArray[np.int64]) -> NDArray[np.float16]:
        """From (windows, subwords) to (windows, subwords, dimension). Nothing is padded."""
        marks = self.subwords.opening, self.subwords.closing
        marked = torch.from_numpy(np.pad(subwords, ((0, 0), (1, 1)), constant_values=marks))
        with computing_on(self._device), torch.inference_mode():
            hidden = self._model(
                input_ids=marked.to(self._device), output_hidden_states=True
            ).hidden_states
            first, *rest = hidden[self._layers[0] :]
            mean: torch.Tensor = sum(rest, first) / (len(rest) + 1)
            return mean[:, 1:-1].nan_to_num().clamp(-6e4, 6e4).half().cpu().numpy()


def _load(files: EncoderFiles, last_layer: int) -> Any:
    """transformers is given no path, so it can open nothing that the digest does not cover."""
    config = transformers.AutoConfig.for_model(**files.config_up_to(last_layer))
    kind: Any = transformers.MODEL_MAPPING[type(config)]
    with _quietly():
        model, report = kind.from_pretrained(
            None,
            config=config,
            state_dict=safetensors.torch.load_file(files.folder / WEIGHTS),
            dtype=torch.float32,
            attn_implementation="sdpa",
            output_loading_info=True,
        )
    # Missing weights would be drawn at random, and differ from site to site.
    if not all(key.startswith("pooler.") for key in report["missing_keys"]):
        raise ValueError
    model.pooler = None
    return model.eval()


@contextmanager
def _quietly() -> Iterator[None]:
    """It would report each weight of the layers that are left out."""
    logs: Any = transformers.utils.logging
    verbosity, has_bars = logs.get_verbosity(), logs.is_progress_bar_enabled()
    logs.set_verbosity_error()
    logs.disable_progress_bar()
    try:
        yield
    finally:
        logs.set_verbosity(verbosity)
        if has_bars:
            logs.enable_progress_bar()


class Subwords:
    """Cuts words into subwords, by the `version` of the rules that a model was trained with."""

    def __init__(self, files: EncoderFiles, version: int = 2) -> None:
        self._tokeniser = tokeniser = _load_tokeniser(files)
        tokeniser.no_padding()
        tokeniser.no_truncation()
        # A user's "[SEP]" stays text.
        tokeniser.encode_special_tokens = True
        marked, bare = (tokeniser.encode("a", add_special_tokens=add).ids for add in (True, False))
        known = [tokeniser.token_to_id(name) for name in ("[UNK]", "<unk>")]
        unknown = next((subword for subword in known if subword is not None), None)
        fits = tokeniser.get_vocab_size() <= files.config["vocab_size"]
        if unknown is None or marked[1:-1] != bare or not fits:
            raise ValueError
        self._unknown, self.opening, self.closing = unknown, marked[0], marked[-1]
        special = {n for n, each in tokeniser.get_added_tokens_decoder().items() if each.special}
        spaces = {tokeniser.token_to_id(space) for space in _BARE_SPACES}
        self._marks = special - {unknown} if version > 1 else set()
        self._spaces = spaces - {None} if version > 1 else set()

    def of(self, words: Sequence[str]) -> list[list[int]]:
        """At least one subword for each word, whatever the tokeniser makes of it."""
        texts = (unicodedata.normalize("NFC", w.encode(errors="replace").decode()) for w in words)
        return [self._of(text)[:_MOST_SUBWORDS] or [self._unknown] for text in texts]

    def lead(self, subwords: Sequence[int]) -> int:
        """The number of subwords before the one at which a word's feature is taken."""
        return int(len(subwords) > 1 and subwords[0] in self._spaces)

    def _of(self, word: str) -> list[int]:
        # Some tokenisers know a word's start by the space before it.
        subwords: list[int] = self._tokeniser.encode(f" {word}", add_special_tokens=False).ids
        if self._marks.intersection(subwords):
            # SentencePiece has <s> in its ordinary vocabulary too.
            spelt = self._tokeniser.encode(f" {' '.join(word)}", add_special_tokens=False).ids
            subwords = [self._unknown if each in self._marks else each for each in spelt]
        # In running text, no space stands before a mark or a Chinese character.
        return subwords if _SPACED.match(word) else subwords[self.lead(subwords) :]


def _load_tokeniser(files: EncoderFiles) -> Tokenizer:
    if (files.folder / PIECES).exists():
        return Tokenizer.from_file(str(files.folder / PIECES))
    vocabulary, path = (files.folder / name for name in WORD_PIECES)
    settings = json.loads(path.read_bytes())
    older = BertWordPieceTokenizer(
        str(vocabulary),
        lowercase=settings.get("do_lower_case", True),
        strip_accents=settings.get("strip_accents"),
    )
    return Tokenizer.from_str(older.to_str())


class Int8Linear(nn.Module):
    """Each row has its own scale, so no row affects another."""

    def __init__(self, linear: nn.Linear) -> None:
        super().__init__()
        weight = linear.weight.detach()
        self._scales = weight.abs().amax(dim=1).clamp_min(_TINY) / _WEIGHT_LEVELS
        levels = (weight / self._scales[:, None]).round()
        self._row_sums = levels.sum(dim=1) * self._scales
        bias = torch.zeros_like(self._scales) if linear.bias is None else linear.bias
        self._bias = bias.detach()
        self._keep(levels)

    def _keep(self, levels: Tensor) -> None:
        self._packed = torch.ops.onednn.qlinear_prepack(levels.to(torch.int8), None)
        self._zeros = torch.zeros(len(levels), dtype=torch.int64)

    def _product(self, levels: Tensor) -> Tensor:
        outputs: Tensor = torch.ops.onednn.qlinear_pointwise(
            *(levels.to(torch.uint8), 1.0, 0, self._packed, self._scales, self._zeros, None),
            *(1.0, 0, torch.float32, "none", [], ""),
        )
        return outputs

    def forward(self, inputs: Tensor) -> Tensor:
        rows = inputs.reshape(-1, inputs.shape[-1])
        low = rows.amin(dim=1, keepdim=True)
        step = (rows.amax(dim=1, keepdim=True) - low).clamp_min_(_TINY) / _INPUT_LEVELS
        outputs = self._product((rows - low).div_(step).round_())
        outputs.mul_(step).addcmul_(low, self._row_sums).add_(self._bias)
        return outputs.view(*inputs.shape[:-1], -1)


class DeviceInt8Linear(Int8Linear):
    """The same integers, held as floats, so that any device gives the pinned features."""

    def _keep(self, levels: Tensor) -> None:
        self._levels = levels.T

    def _product(self, levels: Tensor) -> Tensor:
        return (levels @ self._levels).mul_(self._scales)


def _has_integer_products() -> bool:
    """torch for Apple silicon has none."""
    layer, rows = nn.Linear(64, 4, bias=False, device="meta"), torch.arange(64.0)[None]
    layer.weight = nn.Parameter(torch.ones(4, 64))
    try:
        return torch.allclose(Int8Linear(layer)(rows), DeviceInt8Linear(layer)(rows))
    except (AttributeError, RuntimeError):
        return False


def quantise(module: nn.Module, kind: type[Int8Linear]) -> None:
    for name, child in module.named_children():
        if isinstance(child, nn.Linear):
            setattr(module, name, kind(child))
        else:
            quantise(child, kind)


class Window(NamedTuple):
    """As much of a passage as the transformer reads at once."""

    subwords: NDArray[np.int64]
    words: slice  # of the passage, which take their features from this window
    places: NDArray[np.int64]  # of those words' first subwords


_NumberedWindow = tuple[int, Window]


class EncoderPass:
    """Runs the transformer over passages, in batches where those change no bit."""

    def __init__(
        self,
        files: EncoderFiles,
        layers: tuple[int, int],
        precision: str,
        may_batch: bool = True,
        version: int = 2,
        device: str = "cpu",
    ) -> None:
        self._transformer = Transformer(files, layers, precision, version, device)
        self._is_on_cpu = device == "cpu"
        # Products of integers are exact. Those of floats round by the batch's shape.
        # A GPU is idle without batches, so there the last bits may depend on the other texts.
        self.may_batch = may_batch and (
            not self._is_on_cpu or (precision == "int8" and self._batches_evenly())
        )

    def read(
        self,
        passages: Sequence[Passage],
        threads: int,
        report: Callable[[int], None] = lambda _: None,
    ) -> list[Rows]:
        """For each passage, a row for each word. `report` is told how many words are done."""
        texts = [_as_read(passage) for passage in passages]
        distinct = list(dict.fromkeys(chain.from_iterable(texts)))
        cutter, width = self._transformer.subwords, self._transformer.width
        subwords = dict(zip(distinct, cutter.of(distinct), strict=True))
        jobs = [
            (number, window)
            for number, text in enumerate(texts)
            for window in windows([subwords[word] for word in text], width, cutter.lead)
        ]
        found = [np.empty((len(text), self._transformer.dimension), np.float16) for text in texts]
        batches, done = list(self._batches(jobs)), 0
        inputs = [np.stack([window.subwords for _, window in batch]) for batch in batches]
        for batch, states in zip(batches, self._states(inputs, threads), strict=True):
            for (number, window), rows in zip(batch, states, strict=True):
                found[number][window.words] = normalised(rows[window.places])
                done += len(window.places)
            report(done)
        return found

    def _states(self, batches: list[NDArray[np.int64]], threads: int) -> Iterator[Rows]:
        """Threads take whole batches. Splitting one among them would change its rounding."""
        before, threads = torch.get_num_threads(), threads if self._is_on_cpu else 1
        pool = ThreadPoolExecutor(threads, initializer=torch.set_num_threads, initargs=(1,))
        try:
            yield from pool.map(self._transformer.states, batches)
        finally:
            pool.shutdown(cancel_futures=True)
            torch.set_num_threads(before)

    def _batches(self, jobs: list[_NumberedWindow]) -> Iterator[list[_NumberedWindow]]:
        by_length: dict[int, list[_NumberedWindow]] = {}
        for number, window in jobs:
            by_length.setdefault(len(window.subwords), []).append((number, window))
        most = _BATCH_SUBWORDS if self._is_on_cpu else _GPU_BATCH_SUBWORDS
        for length, alike in sorted(by_length.items(), reverse=True):
            size = max(most // (length + 2), 1) if self.may_batch else 1
            yield from (alike[first : first + size] for first in range(0, len(alike), size))

    def _batches_evenly(self) -> bool:
        """Try on this machine whether a window gets the same bits in a batch as by itself."""
        known = list(chain.from_iterable(self._transformer.subwords.of(list("abcdefghijklmnop"))))
        rng = np.random.default_rng(0)
        for shape in ((21, 1), (3, 6), (3, 19)):
            batch = rng.choice(known, shape)
            together, first, last = self._states([batch, batch[:1], batch[-1:]], 1)
            if not np.array_equal(together[[0, -1]], np.concatenate([first, last])):
                return False
        return True


def normalised(rows: Rows) -> Rows:
    """Each word by its own values, so that no statistic of the data is in a feature."""
    values = rows.astype(np.float32)
    values *= _TYPICAL / np.maximum(np.abs(values).mean(axis=1, keepdims=True), 1e-6)
    return values.clip(-_LARGEST, _LARGEST).astype(np.float16)


def _as_read(passage: Passage) -> list[str]:
    """Encoders have seen few headlines in capitals. The network's flags still show them."""
    text: list[str] = []
    for words in passage:
        text += map(str.capitalize, words) if " ".join(words).isupper() else words
    return text


def windows(
    words: Sequence[Sequence[int]], width: int, lead: Callable[[Sequence[int]], int] = lambda _: 0
) -> Iterator[Window]:
    """Every word needs a subword. Windows overlap, so that each word has context on both sides."""
    subwords = np.array([subword for word in words for subword in word], np.int64)
    sizes = np.array([len(word) for word in words], np.int64)
    leads = np.array(list(map(lead, words)), np.int64)
    firsts, margin = np.cumsum(sizes) - sizes + leads, width // 10
    count = 1 if len(subwords) <= width else math.ceil(len(subwords) / (width - 2 * margin))
    for number in range(count):
        begin, end = (len(subwords) * edge // count for edge in (number, number + 1))
        owned = slice(*np.searchsorted(firsts, [begin, end]).tolist())
        start = max(begin - margin, 0)
        if owned.start < owned.stop:
            yield Window(subwords[start : end + margin], owned, firsts[owned] - start)
