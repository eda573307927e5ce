"""Local training on a GPU: the reference network's layers, with the fast path's CRF."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from secfedner._gpu import computing_on
from secfedner.models import crf
from secfedner.models.bilstm_crf.arithmetic import FAST
from secfedner.models.bilstm_crf.batch import Dropout, WordBatch
from secfedner.models.bilstm_crf.layout import ParameterLayout
from secfedner.models.bilstm_crf.reference import ReferenceNetwork
from secfedner.models.local_model import Weights
from secfedner.models.tagset import Tagset


class DeviceNetwork:
    """What `Trainer` needs of a `Network`. Call its methods under `training`.

    The CRF stays on the CPU. A GPU would wait on dozens of tiny kernels for each time step.
    """

    def __init__(self, layout: ParameterLayout, tagset: Tagset, device: str) -> None:
        self.layout = layout
        self.tagset = tagset
        self.weights: Weights = np.zeros(layout.size, np.float32)
        self._device = device
        self._network = ReferenceNetwork(layout, tagset, self.weights)
        with computing_on(device):
            self._crf = self._network.to(device).crf.cpu()
        # These share their memory with the CRF's parameters, and so follow each step.
        self._chain_parts = {
            "start": self._crf.start_transitions.detach().numpy(),
            "end": self._crf.end_transitions.detach().numpy(),
            "transitions": self._crf.transitions.detach().numpy(),
        }

    @contextmanager
    def training(self) -> Iterator[None]:
        with computing_on(self._device), torch.enable_grad():
            self._network.load(self.weights)
            yield
            self._network.store(self.weights)
            self._network.zero_grad()

    def backpropagate(
        self, batch: WordBatch, tags: NDArray[np.int16], dropout: Dropout | None
    ) -> float:
        """Return the loss summed over sentences, and keep its gradient."""
        packing = batch.packing
        self._network.zero_grad()
        emissions = self._network.packed_emissions(batch, dropout)
        loss, at_scores, pairs = crf.loss_and_gradients(
            emissions.detach().cpu().numpy().astype(np.float64),
            tags,
            self.layout.chain(self._chain_parts, self.tagset),
            packing,
            FAST.crf_passes,
            self.tagset.agreeing,
        )
        torch.autograd.backward(emissions, _float32(at_scores).to(emissions.device))
        self._crf.transitions.grad = _float32(pairs.gradient(np.ones(len(pairs.leaving))))
        if self.layout.end_scores:
            self._crf.start_transitions.grad = _float32(at_scores[: packing.count].sum(axis=0))
            self._crf.end_transitions.grad = _float32(at_scores[packing.last].sum(axis=0))
        return loss

    def gradient_norm(self) -> float:
        return float(torch.nn.utils.get_total_norm([gradient for _, gradient in self._moving()]))

    def descend(self, step: float) -> None:
        with torch.no_grad():
            for parameter, gradient in self._moving():
                parameter.sub_(gradient, alpha=step)

    def _moving(self) -> list[tuple[Tensor, Tensor]]:
        return [(p, p.grad) for p in self._network.parameters() if p.grad is not None]


def _float32(values: crf.Scores) -> Tensor:
    return torch.from_numpy(values).float()
