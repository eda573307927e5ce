"""The large matrix products of a training step, in float32 or in mixed precision.

A tensor has the two directions first, and then a row for each word.
"""

from pathlib import Path

import torch
from torch import Tensor

# oneDNN compiles a kernel for each shape, so the number of words is rounded up to a few sizes.
_ROWS = 16


class Products:
    """The products in float32."""

    def weights(self, matrices: Tensor) -> Tensor:
        return matrices

    def words(self, rows: Tensor) -> Tensor:
        return rows

    def both_ways(self, rows: Tensor, mirror: Tensor) -> Tensor:
        """Like `words`, for a tensor of which only the first direction is filled."""
        torch.index_select(rows[0], 0, mirror, out=rows[1])
        return rows

    def applied(self, words: Tensor, weights: Tensor, count: int) -> Tensor:
        """Each of the `count` words times the weights. Operands come from the methods above."""
        return torch.bmm(words, weights)

    def gradient(self, inputs: Tensor, at_outputs: Tensor, out: Tensor) -> None:
        torch.bmm(inputs.transpose(1, 2), at_outputs, out=out)

    def later_gradient(self, inputs: Tensor, at_outputs: Tensor, first: int, out: Tensor) -> None:
        """`inputs` is in float32, and has no row for the words before `first`."""
        self.gradient(inputs, at_outputs[:, first:], out)


class Bfloat16Products(Products):
    """Operands and products have 8 significant bits. The weights and the recurrence keep all 24."""

    def weights(self, matrices: Tensor) -> Tensor:
        return matrices.bfloat16()

    def words(self, rows: Tensor, first: int = 0) -> Tensor:
        padded = _room_for(rows, first)
        padded[:, first : first + rows.shape[1]] = rows
        return padded

    def both_ways(self, rows: Tensor, mirror: Tensor) -> Tensor:
        padded = _room_for(rows, 0)
        torch.index_select(
            padded[0, : len(mirror)].copy_(rows[0]), 0, mirror, out=padded[1, : len(mirror)]
        )
        return padded

    def applied(self, words: Tensor, weights: Tensor, count: int) -> Tensor:
        return torch.bmm(words, weights)[:, :count].float().contiguous()

    def gradient(self, inputs: Tensor, at_outputs: Tensor, out: Tensor) -> None:
        out.copy_(torch.bmm(inputs.transpose(1, 2), at_outputs))

    def later_gradient(self, inputs: Tensor, at_outputs: Tensor, first: int, out: Tensor) -> None:
        self.gradient(self.words(inputs, first), at_outputs, out)


def _room_for(rows: Tensor, first: int) -> Tensor:
    """In bfloat16, with zeros before the place of `rows` and after it."""
    end = first + rows.shape[1]
    padded = torch.empty(2, end + -end % _ROWS, rows.shape[2], dtype=torch.bfloat16)
    padded[:, end:].zero_()
    if first:
        padded[:, :first].zero_()
    return padded


FLOAT32 = Products()


def products_for(precision: str) -> Products:
    """Without instructions of its own, bfloat16 is slower than float32."""
    return Bfloat16Products() if precision == "mixed" and _has_bfloat16() else FLOAT32


def _has_bfloat16() -> bool:
    """torch has no public way to ask. No Mac has these instructions, and Linux lists them."""
    listing = Path("/proc/cpuinfo")
    return listing.exists() and b"avx512_bf16" in listing.read_bytes()
