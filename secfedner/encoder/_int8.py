"""Linear layers in 8-bit integers. Each row has its own scale, so no row affects another."""

import torch
from torch import Tensor, nn

# Without VNNI, a CPU adds pairs of products in 16 bits. Weights of 7 bits cannot overflow that.
_WEIGHT_LEVELS, _INPUT_LEVELS = 63, 255
_TINY = 1e-12


class Int8Linear(nn.Module):
    def __init__(self, linear: nn.Linear) -> None:
        super().__init__()
        weight = linear.weight.detach()
        self._scales = weight.abs().amax(dim=1).clamp_min(_TINY) / _WEIGHT_LEVELS
        levels = (weight / self._scales[:, None]).round()
        self._packed = torch.ops.onednn.qlinear_prepack(levels.to(torch.int8), None)
        self._zeros = torch.zeros(len(weight), dtype=torch.int64)
        self._row_sums = levels.sum(dim=1) * self._scales
        self._bias = torch.zeros(len(weight)) if linear.bias is None else linear.bias.detach()

    def forward(self, inputs: Tensor) -> Tensor:
        rows = inputs.reshape(-1, inputs.shape[-1])
        low = rows.amin(dim=1, keepdim=True)
        step = (rows.amax(dim=1, keepdim=True) - low).clamp_min_(_TINY) / _INPUT_LEVELS
        levels = (rows - low).div_(step).round_().to(torch.uint8)
        outputs: Tensor = torch.ops.onednn.qlinear_pointwise(
            *(levels, 1.0, 0, self._packed, self._scales, self._zeros, None),
            *(1.0, 0, torch.float32, "none", [], ""),
        )
        outputs.mul_(step).addcmul_(low, self._row_sums).add_(self._bias)
        return outputs.view(*inputs.shape[:-1], -1)


def quantise(module: nn.Module) -> None:
    for name, child in module.named_children():
        if isinstance(child, nn.Linear):
            setattr(module, name, Int8Linear(child))
        else:
            quantise(child)
