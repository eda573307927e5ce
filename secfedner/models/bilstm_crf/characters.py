"""The character encoder: a convolution over each word's bytes, and each filter's best response.

`embedding` is (symbols, dimension), and `filters` is (WINDOW * dimension, filters).
"""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from secfedner.models.bilstm_crf.batch import Words

_MAX_POOLING = 2  # torch.embedding_bag's number for its "max" mode


def window_inputs(embedding: Tensor, words: Words) -> Tensor:
    embedded = embedding.index_select(0, torch.from_numpy(words.windows.ravel()))
    return embedded.view(len(words.windows), -1)


def encode(embedding: Tensor, filters: Tensor, words: Words) -> tuple[Tensor, Tensor]:
    """The best responses and the windows that gave them, each (words, filters)."""
    pooled, _, _, winners = torch.embedding_bag(
        window_inputs(embedding, words) @ filters,
        torch.arange(len(words.windows)),
        torch.from_numpy(words.window_offsets),
        mode=_MAX_POOLING,
    )
    return pooled, winners


def at_responses(words: Words, winners: Tensor, at_pooled: Tensor) -> Tensor:
    """The gradient at each window's responses."""
    responses = torch.zeros(len(words.windows), at_pooled.shape[1])
    return responses.scatter_(0, winners.long(), at_pooled)


def gradients(
    embedding: Tensor, filters: Tensor, words: Words, winners: Tensor, at_pooled: Tensor
) -> tuple[Tensor, Tensor]:
    """Those of the embedding and of the filters."""
    responses = at_responses(words, winners, at_pooled)
    at_embedding = torch.zeros_like(embedding)
    add_rows(at_embedding, words.windows.ravel(), responses @ filters.T)
    return at_embedding, window_inputs(embedding, words).T @ responses


def add_rows(target: Tensor, rows: NDArray[np.int64], values: Tensor) -> None:
    """target[rows] += values, with repeated rows added up."""
    target.index_add_(0, torch.from_numpy(rows), values.reshape(len(rows), target.shape[1]))
