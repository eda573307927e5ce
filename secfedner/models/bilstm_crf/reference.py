"""The plain path: `nn.LSTM`, pytorch-crf and autograd.

The fast path is held to it. Its layers also train on a GPU, where the LSTM is cuDNN's.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn.utils.rnn import PackedSequence, pad_packed_sequence
from torchcrf import CRF

from secfedner.models.bilstm_crf.batch import Dropout, WordBatch
from secfedner.models.bilstm_crf.layout import ParameterLayout
from secfedner.models.local_model import Weights
from secfedner.models.tagset import FORBIDDEN, Tagset


class ReferenceNetwork(nn.Module):
    """The network in torch's own layers, with autograd."""

    def __init__(self, layout: ParameterLayout, tagset: Tagset, weights: Weights) -> None:
        super().__init__()
        self.layout = layout
        self._tagset = tagset
        self.table = nn.Parameter(torch.empty(layout.parts["table"].shape))
        self.byte_embedding = nn.Parameter(torch.empty(layout.parts["byte_embedding"].shape))
        self.char_filters = nn.Parameter(torch.empty(layout.parts["char_filters"].shape))
        self.lstm = nn.LSTM(layout.inputs, layout.hidden, bidirectional=True)
        self.output = nn.Linear(2 * layout.hidden, layout.tags)
        self.crf = CRF(layout.tags)
        # The layout has one bias a gate, and nn.LSTM has two.
        unused = [self.lstm.get_parameter(f"bias_hh_l0{way}") for way in ("", "_reverse")]
        if not layout.end_scores:
            unused += [self.crf.start_transitions, self.crf.end_transitions]
        for parameter in unused:
            nn.init.zeros_(parameter).requires_grad_(False)
        self.load(weights)

    def load(self, weights: Weights) -> None:
        with torch.no_grad():
            for parameter, part in self._beside(weights):
                parameter.copy_(part)

    def store(self, weights: Weights) -> None:
        with torch.no_grad():
            for parameter, part in self._beside(weights):
                part.copy_(parameter)

    def loss(self, batch: WordBatch, tags: NDArray[np.int16], dropout: Dropout | None) -> Tensor:
        """The negative log-likelihood, summed over sentences."""
        emissions, mask = self._emissions(batch, dropout)
        gold = _padded(self._here(tags).long(), batch)

        def likelihood(scores: Tensor) -> Tensor:
            found: Tensor = torch.func.functional_call(
                self.crf, self._constrained(), (scores, gold, mask)
            )
            return found

        agreeing = self._tagset.agreeing
        if agreeing is None:
            return -likelihood(emissions)
        # The gold path's own score cancels, which leaves the two sums over paths.
        penalties = torch.where(self._here(agreeing)[gold], 0.0, FORBIDDEN)
        return likelihood(emissions + penalties) - likelihood(emissions)

    def decode(self, batch: WordBatch) -> list[list[int]]:
        decoder = CRF(self.layout.tags)
        decoder.load_state_dict(self._constrained())
        paths: list[list[int]] = decoder.decode(*self._emissions(batch, None))
        return paths

    def _constrained(self) -> dict[str, Tensor]:
        """The penalties are added apart from the weights, whose precision they would swamp."""
        tagset = self._tagset
        penalties = {
            "start_transitions": tagset.start,
            "end_transitions": tagset.end,
            "transitions": tagset.transitions,
        }
        return {
            name: self.crf.get_parameter(name) + self._here(penalty.astype(np.float32))
            for name, penalty in penalties.items()
        }

    def _beside(self, flat: Weights) -> Iterator[tuple[Tensor, Tensor]]:
        """Each parameter, with a view of its place in `flat` that has the same shape."""
        parts = {name: torch.from_numpy(view) for name, view in self.layout.split(flat).items()}
        yield self.table, parts["table"]
        yield self.byte_embedding, parts["byte_embedding"]
        yield self.char_filters, parts["char_filters"]
        for way, suffix in enumerate(("_l0", "_l0_reverse")):
            yield self.lstm.get_parameter(f"weight_ih{suffix}"), parts["lstm_input"][way].T
            yield self.lstm.get_parameter(f"weight_hh{suffix}"), parts["lstm_recurrent"][way].T
            yield self.lstm.get_parameter(f"bias_ih{suffix}"), parts["lstm_bias"][way, 0]
        yield self.output.weight, parts["output"].T
        yield self.output.bias, parts["output_bias"]
        yield self.crf.transitions, parts["transitions"]
        if self.layout.end_scores:
            yield self.crf.start_transitions, parts["start"]
            yield self.crf.end_transitions, parts["end"]

    def _emissions(self, batch: WordBatch, dropout: Dropout | None) -> tuple[Tensor, Tensor]:
        """Shape (time, sentences, tags), and the mask of real words."""
        mask = _padded(self._here(np.ones(len(batch.places), bool)), batch)
        return _padded(self.packed_emissions(batch, dropout), batch), mask

    def packed_emissions(self, batch: WordBatch, dropout: Dropout | None) -> Tensor:
        """Shape (words, tags)."""
        pieces = [self._here(batch.flags[:, : self.layout.flags]), self._here(batch.vectors)]
        if self.layout.char_filters:
            pieces.insert(0, self._characters(batch))
        if self.layout.table_inputs:
            rows = self.table[self._here(batch.table_rows)]
            if batch.writes is not None:
                rows = torch.where(self._here(batch.writes)[:, :, None], rows, rows.detach())
            pieces.insert(0, rows.flatten(1))
        inputs = torch.cat(pieces, dim=1)
        if dropout:
            inputs = inputs * self._here(dropout.inputs)
        outputs = self.lstm(_packed(inputs, batch))[0].data
        if dropout:
            outputs = outputs * self._here(dropout.outputs)
        emissions: Tensor = self.output(outputs)
        return emissions

    def _characters(self, batch: WordBatch) -> Tensor:
        responses = self.byte_embedding[self._here(batch.windows)].flatten(1) @ self.char_filters
        counts = np.diff(batch.window_offsets, append=len(batch.windows))
        words = self._here(np.repeat(np.arange(len(counts)), counts))
        pooled = responses.new_full((len(counts), responses.shape[1]), -torch.inf)
        return pooled.scatter_reduce(0, words[:, None].expand_as(responses), responses, "amax")

    def _here(self, array: NDArray[Any]) -> Tensor:
        return torch.from_numpy(array).to(self.table.device)


def _packed(rows: Tensor, batch: WordBatch) -> PackedSequence:
    return PackedSequence(rows, torch.tensor(batch.packing.sizes))


def _padded(rows: Tensor, batch: WordBatch) -> Tensor:
    return pad_packed_sequence(_packed(rows, batch))[0]
