"""Local training on a GPU. It runs the reference network, whose LSTM is cuDNN's there."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch
from numpy.typing import NDArray

from secfedner.errors import InputError
from secfedner.model._batch import Batch, Dropout
from secfedner.model._reference import ReferenceNetwork
from secfedner.model._tagset import Tagset
from secfedner.model._weights import Layout, Weights


def check_device(device: object) -> None:
    name = re.fullmatch(r"cuda(?::(0|[1-9][0-9]{0,2}))?", device) if type(device) is str else None
    if not name:
        raise InputError("--device must be cpu, cuda, or cuda:N for one of several GPUs.")
    count = torch.cuda.device_count() if torch.cuda.is_available() else 0
    if int(name[1] or 0) >= count:
        found = f"finds {count} GPUs" if torch.version.cuda else "was built without CUDA"
        raise InputError(
            f"There is no device {device}: this torch {found}. Use --device cpu, or install a "
            "CUDA build of torch on a machine with a GPU."
        )


class DeviceNetwork:
    """What `Trainer` needs of a `Network`. The weights are on the device only during `training`."""

    def __init__(self, layout: Layout, tagset: Tagset, device: str) -> None:
        self.layout = layout
        self.tagset = tagset
        self.weights: Weights = np.zeros(layout.size, np.float32)
        self._network = ReferenceNetwork(layout, tagset, self.weights).to(device)

    @contextmanager
    def training(self) -> Iterator[None]:
        self._network.load(self.weights)
        yield
        self._network.store(self.weights)

    def backpropagate(
        self, batch: Batch, tags: NDArray[np.int16], dropout: Dropout | None
    ) -> float:
        self._network.zero_grad()
        loss = self._network.loss(batch, tags, dropout)
        torch.autograd.backward(loss)
        return loss.item()

    def gradient_norm(self) -> float:
        return float(torch.nn.utils.get_total_norm([gradient for _, gradient in self._moving()]))

    def descend(self, step: float) -> None:
        with torch.no_grad():
            for parameter, gradient in self._moving():
                parameter.sub_(gradient, alpha=step)

    def _moving(self) -> list[tuple[torch.Tensor, torch.Tensor]]:
        return [(p, p.grad) for p in self._network.parameters() if p.grad is not None]
