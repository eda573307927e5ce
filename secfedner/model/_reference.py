"""The plain path: `nn.LSTM`, pytorch-crf and autograd. The fast path is held to it."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn.utils.rnn import PackedSequence, pad_packed_sequence, pad_sequence
from torchcrf import CRF

from secfedner.model._batch import Batch, Dropout
from secfedner.model._tagset import Tagset
from secfedner.model._weights import Layout, Weights


class ReferenceNetwork(nn.Module):
    def __init__(self, layout: Layout, tagset: Tagset, weights: Weights) -> None:
        super().__init__()
        self.layout = layout
        parts = {name: torch.tensor(view) for name, view in layout.split(weights).items()}
        self.table = nn.Parameter(parts["table"])
        self.byte_embedding = nn.Parameter(parts["byte_embedding"])
        self.char_filters = nn.Parameter(parts["char_filters"])
        self.lstm = nn.LSTM(layout.inputs, layout.hidden, bidirectional=True)
        self.output = nn.Linear(2 * layout.hidden, layout.tags)
        self.crf = CRF(layout.tags)
        for name in ("start", "end", "transitions"):
            parts[name] += torch.from_numpy(getattr(tagset, name))
        with torch.no_grad():
            for name, parameters in self._by_part().items():
                for parameter, part in zip(parameters, _by_direction(name, parts), strict=True):
                    parameter.copy_(part)
        # The layout has one bias a gate, and nn.LSTM has two.
        for name in ("bias_hh_l0", "bias_hh_l0_reverse"):
            nn.init.zeros_(self.lstm.get_parameter(name)).requires_grad_(False)

    def loss(self, batch: Batch, tags: NDArray[np.int16], dropout: Dropout | None) -> Tensor:
        """The negative log-likelihood, summed over sentences."""
        emissions, mask = self._emissions(batch, dropout)
        gold = _padded(torch.from_numpy(tags).long(), batch)
        likelihood: Tensor = self.crf(emissions, gold, mask)
        return -likelihood

    def decode(self, batch: Batch) -> list[list[int]]:
        paths: list[list[int]] = self.crf.decode(*self._emissions(batch, None))
        return paths

    def flat_gradient(self) -> Weights:
        """The gradient after `backward`, laid out like the weights."""
        flat = np.zeros(self.layout.size, np.float32)
        parts = {name: torch.from_numpy(view) for name, view in self.layout.split(flat).items()}
        for name, parameters in self._by_part().items():
            for parameter, part in zip(parameters, _by_direction(name, parts), strict=True):
                if parameter.grad is not None:
                    part.copy_(parameter.grad)
        return flat

    def _by_part(self) -> dict[str, list[Tensor]]:
        def both(name: str) -> list[Tensor]:
            return [getattr(self.lstm, f"{name}_l0"), getattr(self.lstm, f"{name}_l0_reverse")]

        return {
            "table": [self.table],
            "byte_embedding": [self.byte_embedding],
            "char_filters": [self.char_filters],
            "lstm_input": both("weight_ih"),
            "lstm_recurrent": both("weight_hh"),
            "lstm_bias": both("bias_ih"),
            "output": [self.output.weight],
            "output_bias": [self.output.bias],
            "start": [self.crf.start_transitions],
            "end": [self.crf.end_transitions],
            "transitions": [self.crf.transitions],
        }

    def _emissions(self, batch: Batch, dropout: Dropout | None) -> tuple[Tensor, Tensor]:
        """Shape (time, sentences, tags), and the mask of real words."""
        flags = batch.flags[:, : self.layout.flags]
        pieces = [torch.from_numpy(flags), torch.from_numpy(batch.vectors)]
        if self.layout.char_filters:
            responses = self.byte_embedding[batch.windows].flatten(1) @ self.char_filters
            by_word = responses.tensor_split(batch.window_offsets[1:].tolist())
            pieces.insert(0, pad_sequence(list(by_word), padding_value=-torch.inf).amax(dim=0))
        if self.layout.table_inputs:
            pieces.insert(0, self.table[batch.table_rows].flatten(1))
        inputs = torch.cat(pieces, dim=1)
        if dropout:
            inputs = inputs * torch.from_numpy(dropout.inputs)
        outputs = self.lstm(_packed(inputs, batch))[0].data
        if dropout:
            outputs = outputs * torch.from_numpy(dropout.outputs)
        mask = _padded(torch.ones(len(outputs), dtype=torch.bool), batch)
        return _padded(self.output(outputs), batch), mask


def _by_direction(name: str, parts: dict[str, Tensor]) -> list[Tensor]:
    """Views of one part in the shapes that torch's layers use."""
    part = parts[name]
    if name == "lstm_bias":
        return list(part[:, 0])
    if name.startswith("lstm"):
        return list(part.transpose(1, 2))
    return [part.T if name == "output" else part]


def _packed(rows: Tensor, batch: Batch) -> PackedSequence:
    return PackedSequence(rows, torch.tensor(batch.packing.sizes))


def _padded(rows: Tensor, batch: Batch) -> Tensor:
    return pad_packed_sequence(_packed(rows, batch))[0]
