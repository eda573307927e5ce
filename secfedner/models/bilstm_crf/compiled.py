"""The C kernels, behind the signatures of their twins in torch and NumPy."""

import numpy as np
import torch
from torch import Tensor

import secfedner.models.bilstm_crf._kernels as _kernels
from secfedner.models.bilstm_crf.batch import Words
from secfedner.models.bilstm_crf.lstm import LstmTrace
from secfedner.models.crf import Passes, Scores
from secfedner.models.packing import Packing
from secfedner.vocab.words import WINDOW


def encode_characters(embedding: Tensor, filters: Tensor, words: Words) -> tuple[Tensor, Tensor]:
    """A response is a sum of one term for each byte of the window, so the terms are tabulated."""
    terms = embedding @ filters.view(WINDOW, -1, filters.shape[1])
    pooled = torch.empty(len(words.flags), filters.shape[1])
    winners = torch.empty_like(pooled, dtype=torch.int32)
    arrays = words.windows, words.window_offsets, terms.numpy(), winners.numpy(), pooled.numpy()
    _kernels.pool_windows(filters.shape[1], *arrays)
    return pooled, winners


def character_gradients(
    embedding: Tensor, filters: Tensor, words: Words, winners: Tensor, at_pooled: Tensor
) -> tuple[Tensor, Tensor]:
    by_place = filters.view(WINDOW, -1, filters.shape[1])
    at_terms = torch.zeros(WINDOW, len(embedding), filters.shape[1])
    arrays = at_terms.numpy(), winners.numpy(), at_pooled.contiguous().numpy()
    _kernels.unpool_windows(filters.shape[1], words.windows, words.window_offsets, *arrays)
    at_embedding = (at_terms @ by_place.transpose(1, 2)).sum(dim=0)
    return at_embedding, (embedding.T @ at_terms).view_as(filters)


def lstm_forward(gates: Tensor, bias: Tensor, recurrent: Tensor, packing: Packing) -> LstmTrace:
    hidden = recurrent.shape[1]
    states = gates.new_empty(3, 2, gates.shape[1], hidden)
    arrays = recurrent.numpy(), bias.numpy(), gates.numpy(), *states.numpy()
    _kernels.lstm_forward(hidden, packing.size_array, *arrays)
    cells, squashed, outputs = states
    return LstmTrace(gates, cells, squashed, outputs)


def lstm_backward(
    hidden_gradient: Tensor, trace: LstmTrace, recurrent: Tensor, packing: Packing
) -> Tensor:
    """It overwrites the trace's gates too."""
    tensors = recurrent, trace.gates, trace.cells, trace.squashed, hidden_gradient
    _kernels.lstm_backward(recurrent.shape[1], packing.size_array, *map(Tensor.numpy, tensors))
    return trace.gates


def crf_passes(likelihood: Scores, moves: Scores, packing: Packing) -> Passes:
    forward, backward = np.empty((2, *likelihood.shape))
    passes = Passes(forward, np.empty((len(likelihood), 1)), backward, likelihood)
    _kernels.crf_passes(len(moves), packing.size_array, moves, moves.T.copy(), *passes)
    return passes
