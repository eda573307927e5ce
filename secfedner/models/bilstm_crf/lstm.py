"""A Bi-LSTM with a hand-written backward pass. Both directions share each matrix product.

Tensors are (2, words, width) in packed order. Direction 1 holds the mirrored sentences, so that
the two directions take the same steps.
"""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from secfedner.models.packing import Packing

_MINUS_ONE = torch.tensor(-1.0)


@dataclass(frozen=True)
class LstmTrace:
    """What the backward pass needs from the forward pass."""

    gates: Tensor  # after their activations
    cells: Tensor
    squashed: Tensor  # tanh of the cells
    hidden: Tensor


def forward(
    gates: Tensor,
    bias: Tensor,
    recurrent: Tensor,
    packing: Packing,
    sigmoid: Callable[[Tensor], object] = Tensor.sigmoid_,
) -> LstmTrace:
    """Run the recurrence. `gates` comes in as the input's share, and is overwritten."""
    gates.add_(bias)
    cells, squashed, hidden = gates.new_empty(3, 2, gates.shape[1], recurrent.shape[1])
    tensors = (gates, *gates.chunk(4, dim=2), cells, squashed, hidden)
    steps = zip(*(tensor.split_with_sizes(packing.sizes, 1) for tensor in tensors), strict=True)
    before: tuple[Tensor, Tensor] | None = None
    for size, (every, admit, forget, new, emit, cell, squash, out) in zip(
        packing.sizes, steps, strict=True
    ):
        if before:
            gate_input, cell_before = _leading(before[0], size), _leading(before[1], size)
            every.baddbmm_(gate_input, recurrent)
        # tanh(x) = 2 sigmoid(2x) - 1, and torch's sigmoid is several times faster than its tanh.
        new.add_(new)
        sigmoid(every)
        torch.add(_MINUS_ONE, new, alpha=2, out=new)
        torch.mul(admit, new, out=cell)
        if before:
            cell.addcmul_(forget, cell_before)
        sigmoid(torch.add(cell, cell, out=squash))
        torch.add(_MINUS_ONE, squash, alpha=2, out=squash)
        torch.mul(emit, squash, out=out)
        before = out, cell
    return LstmTrace(gates, cells, squashed, hidden)


def backward(
    hidden_gradient: Tensor, trace: LstmTrace, recurrent: Tensor, packing: Packing
) -> Tensor:
    """The gradient at the gates before their activations. `hidden_gradient` is overwritten."""
    admit, forget, new, emit = trace.gates.chunk(4, dim=2)
    # Everything that does not depend on a later step is computed for all steps at once.
    gradient = torch.addcmul(trace.gates, trace.gates, trace.gates, value=-1)
    at_admit, at_forget, at_new, at_emit = gradient.chunk(4, dim=2)
    at_admit.mul_(new)
    at_forget[:, : packing.count] = 0
    at_forget[:, packing.count :].mul_(before_each(trace.cells, packing))
    torch.addcmul(admit, admit * new, new, value=-1, out=at_new)
    at_emit.mul_(trace.squashed)
    at_cell = torch.addcmul(emit, trace.hidden, trace.squashed, value=-1)

    through_cell = torch.unflatten(gradient, 2, (4, -1))[:, :, :3].permute(2, 0, 1, 3)
    tensors = (gradient, through_cell, at_emit, at_cell, hidden_gradient, forget)
    steps = zip(*(tensor.split_with_sizes(packing.sizes, -2) for tensor in tensors), strict=True)
    transposed = recurrent.transpose(1, 2).contiguous()
    after: tuple[Tensor, Tensor, Tensor] | None = None
    for every, cell_gates, emit_gate, cell, out, forgotten in reversed(list(steps)):
        if after:
            size = after[0].shape[1]
            _leading(out, size).baddbmm_(after[0], transposed)
        cell.mul_(out)
        if after:
            _leading(cell, size).addcmul_(after[1], after[2])
        cell_gates.mul_(cell)
        emit_gate.mul_(out)
        after = every, cell, forgotten
    return gradient


def before_each(states: Tensor, packing: Packing) -> Tensor:
    """For each word after the first step, the state of the word before it."""
    return states.index_select(1, torch.from_numpy(packing.previous))


def _leading(step: Tensor, size: int) -> Tensor:
    return step if step.shape[1] == size else step[:, :size]
