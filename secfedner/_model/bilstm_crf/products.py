"""The large matrix products of a training step, in float32 or in mixed precision.

A tensor has the two directions first, and then a row for each word.
"""

import torch
from torch import Tensor

# oneDNN compiles a kernel for each shape, so the number of words is rounded up to a few sizes.
_ROWS = 32


class Products:
    def weights(self, matrices: Tensor) -> Tensor:
        return matrices

    def words(self, rows: Tensor) -> Tensor:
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
    """The operands have 8 significant bits. Sums, weights and the recurrence keep all 24."""

    def weights(self, matrices: Tensor) -> Tensor:
        return matrices.bfloat16()

    def words(self, rows: Tensor, first: int = 0) -> Tensor:
        end = first + rows.shape[1]
        padded = torch.empty(2, end + -end % _ROWS, rows.shape[2], dtype=torch.bfloat16)
        padded[:, :first], padded[:, first:end], padded[:, end:] = 0, rows, 0
        return padded

    def applied(self, words: Tensor, weights: Tensor, count: int) -> Tensor:
        return torch.bmm(words, weights)[:, :count].float().contiguous()

    def gradient(self, inputs: Tensor, at_outputs: Tensor, out: Tensor) -> None:
        out.copy_(torch.bmm(inputs.transpose(1, 2), at_outputs))

    def later_gradient(self, inputs: Tensor, at_outputs: Tensor, first: int, out: Tensor) -> None:
        self.gradient(self.words(inputs, first), at_outputs, out)


FLOAT32 = Products()


def products_for(precision: str) -> Products:
    """Without instructions of its own, bfloat16 is slower than float32."""
    is_native = getattr(torch.cpu, "_is_avx512_bf16_supported", bool)()
    return Bfloat16Products() if precision == "mixed" and is_native else FLOAT32
