"""The plain path: dense matrices and autograd, a sentence at a time. Tests hold the fast to it."""

from collections.abc import Iterable

import numpy as np
import torch
from torch import Tensor

from secfedner.models.linear.inputs import Examples
from secfedner.models.linear.layout import LinearLayout
from secfedner.models.linear.network import KNEE, SETTLED
from secfedner.models.local_model import Weights
from secfedner.models.tagset import Tagset
from secfedner.privacy.noise import Floats


def unit_gradient(
    layout: LinearLayout, tagset: Tagset, weights: Weights, examples: Examples, unit: Iterable[int]
) -> Floats:
    """What `LinearNetwork.gradient` gives for these sentences, laid out like the weights."""
    parts = {name: torch.tensor(part).double() for name, part in layout.split(weights).items()}
    sums = {name: torch.zeros_like(part) for name, part in parts.items()}
    to_tags = torch.from_numpy(layout.tags_of_columns()).double()
    for sentence in unit:
        batch = examples.batch(np.array([sentence]))
        strengths = torch.tensor(layout.strengths).double().expand(batch.rows.shape)
        sparse = torch.zeros(len(batch.rows), layout.table_size).double()
        sparse.scatter_add_(1, torch.from_numpy(batch.rows).long(), strengths)
        dense = examples.dense(batch.places).double()
        scores = ((sparse @ parts["table"] + dense @ parts["dense"]) @ to_tags).requires_grad_()
        # Each word has its own copy of the transitions that lead to it.
        moves = parts["transitions"].repeat(len(scores), 1, 1).requires_grad_()
        gold = np.eye(layout.tags, dtype=bool) if tagset.agreeing is None else tagset.agreeing
        allowed = torch.from_numpy(np.where(gold[batch.tags], 0, -1e9))
        loss = _log_paths(scores, moves, tagset) - _log_paths(scores + allowed, moves, tagset)
        errors, at_moves = torch.autograd.grad(loss, (scores, moves), materialize_grads=True)
        is_open = errors.abs().amax(dim=1) > SETTLED
        sums["transitions"] += at_moves[is_open].sum(dim=0)
        sums["dense"] += dense[is_open].T @ errors[is_open] @ to_tags.T
        sums["table"] += sparse[is_open].T @ errors[is_open] @ to_tags.T
    for name in ("transitions", "table"):
        size = sums[name].abs()
        sums[name] = sums[name].sign() * torch.minimum(size, (KNEE * size).sqrt())
    return torch.cat([part.flatten() for part in sums.values()]).numpy()


def _log_paths(scores: Tensor, moves: Tensor, tagset: Tagset) -> Tensor:
    """The log of the summed weight of all well-formed paths."""
    forward = scores[0] + torch.from_numpy(tagset.start)
    for score, move in zip(scores[1:], moves[1:], strict=True):
        arriving = forward[:, None] + move + torch.from_numpy(tagset.transitions)
        forward = arriving.logsumexp(dim=0) + score
    return (forward + torch.from_numpy(tagset.end)).logsumexp(dim=0)
