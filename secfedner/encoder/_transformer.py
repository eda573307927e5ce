"""The frozen transformer itself."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import safetensors.torch
import torch
import transformers
from numpy.typing import NDArray

from secfedner.encoder._int8 import quantise
from secfedner.encoder._pieces import Pieces
from secfedner.encoder._source import WEIGHTS, EncoderFiles, broken
from secfedner.errors import InputError

_WIDEST = 512


class Transformer:
    """A feature is the mean of the hidden states from layer `layers[0]` to `layers[1]`."""

    def __init__(self, files: EncoderFiles, layers: tuple[int, int], precision: str) -> None:
        self._layers, self.dimension = layers, files.dimension
        try:
            self.pieces, self._model = Pieces(files), _load(files, layers[1])
        except MemoryError:
            raise
        except Exception:
            raise broken(files.name) from None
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

    def states(self, pieces: NDArray[np.int64]) -> NDArray[np.float16]:
        """From (windows, pieces) to (windows, pieces, dimension). Nothing is padded."""
        marks = self.pieces.opening, self.pieces.closing
        marked = torch.from_numpy(np.pad(pieces, ((0, 0), (1, 1)), constant_values=marks))
        with torch.inference_mode():
            hidden = self._model(input_ids=marked, output_hidden_states=True).hidden_states
            first, *rest = hidden[self._layers[0] :]
            mean: torch.Tensor = sum(rest, first) / (len(rest) + 1)
            return mean[:, 1:-1].nan_to_num().clamp(-6e4, 6e4).half().numpy()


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
