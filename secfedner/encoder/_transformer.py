"""The frozen transformer itself: words to pieces, and pieces to features."""

import unicodedata
from collections.abc import Sequence
from typing import Any

import numpy as np
import safetensors.torch
import torch
from numpy.typing import NDArray

from secfedner.encoder._int8 import quantise
from secfedner.encoder._source import MISSING_EXTRA, WEIGHTS, EncoderFiles
from secfedner.encoder._windows import MOST_PIECES
from secfedner.errors import InputError

_WIDEST = 512


class Transformer:
    """A feature is the mean of the hidden states from layer `layers[0]` to `layers[1]`."""

    def __init__(self, files: EncoderFiles, layers: tuple[int, int], precision: str) -> None:
        self._layers, self.dimension = layers, files.dimension
        self._tokeniser, self._model = _load(files, layers[1])
        self._unknown = self._tokeniser.unk_token_id
        marked = self._tokeniser(["a"], is_split_into_words=True)
        self._opening, self._closing = marked["input_ids"][:1], marked["input_ids"][-1:]
        # RoBERTa keeps two positions for itself, and two more go to the marks at the ends.
        self.width = min(self._model.config.max_position_embeddings - 2, _WIDEST) - 2
        if precision == "int8":
            try:
                quantise(self._model)
                self.states(np.zeros((1, 1), np.int64))
            except (AttributeError, RuntimeError):
                raise InputError(
                    "This build of torch cannot multiply 8-bit integers. Train with "
                    "--encoder-precision float32, or use torch's own build on x86-64."
                ) from None

    def pieces(self, words: Sequence[str]) -> list[list[int]]:
        """At least one piece for each word, whatever the tokeniser makes of it."""
        texts = [[unicodedata.normalize("NFC", w.encode(errors="replace").decode())] for w in words]
        found = self._tokeniser(texts, is_split_into_words=True, add_special_tokens=False)
        return [pieces[:MOST_PIECES] or [self._unknown] for pieces in found["input_ids"]]

    def states(self, pieces: NDArray[np.int64]) -> NDArray[np.float16]:
        """From (windows, pieces) to (windows, pieces, dimension). Nothing is padded."""
        ends = [np.tile(marks, (len(pieces), 1)) for marks in (self._opening, self._closing)]
        marked = torch.from_numpy(np.hstack([ends[0], pieces, ends[1]]))
        with torch.inference_mode():
            hidden = self._model(input_ids=marked, output_hidden_states=True).hidden_states
            first, *rest = hidden[self._layers[0] :]
            mean: torch.Tensor = sum(rest, first) / (len(rest) + 1)
            return mean[:, 1:-1].nan_to_num().clamp(-6e4, 6e4).half().numpy()


def _load(files: EncoderFiles, last_layer: int) -> tuple[Any, Any]:
    try:
        import transformers
    except ImportError:
        raise InputError(MISSING_EXTRA) from None
    logs: Any = transformers.utils.logging
    verbosity, has_bars = logs.get_verbosity(), logs.is_progress_bar_enabled()
    # It would report each weight of the layers that are left out.
    logs.set_verbosity_error()
    logs.disable_progress_bar()
    try:
        config = transformers.AutoConfig.for_model(**files.config_up_to(last_layer))
        tokeniser = transformers.AutoTokenizer.from_pretrained(
            files.folder,
            config=config,
            local_files_only=True,
            trust_remote_code=False,
            add_prefix_space=True,
            split_special_tokens=True,
        )
        kind: Any = transformers.MODEL_MAPPING[type(config)]
        model, report = kind.from_pretrained(
            None,
            config=config,
            state_dict=safetensors.torch.load_file(files.folder / WEIGHTS),
            dtype=torch.float32,
            attn_implementation="sdpa",
            output_loading_info=True,
        )
        # Missing weights would be drawn at random, and differ from site to site.
        is_whole = all(key.startswith("pooler.") for key in report["missing_keys"])
        if not is_whole or not len(tokeniser.all_special_ids) < len(tokeniser) <= config.vocab_size:
            raise ValueError
    except MemoryError:
        raise
    except Exception as error:
        raise InputError(
            f"{files.name}: its weights, configuration and tokeniser are damaged, incomplete or "
            f"not of one model ({type(error).__name__}). Get the model again."
        ) from None
    finally:
        logs.set_verbosity(verbosity)
        if has_bars:
            logs.enable_progress_bar()
    model.pooler = None
    return tokeniser, model.eval()
