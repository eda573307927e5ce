"""The state that all sites share, which a checkpoint holds."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from secfedner.models.local_model import Weights

Arrays = dict[str, NDArray[Any]]
_BYTE_FIELDS = ("census", "inherited_key")


@dataclass
class GlobalModel:
    """The weights that all sites share, after `round` rounds, with Adam's state."""

    weights: Weights
    mean: Weights
    variance: Weights
    round: int = 0
    steps: int = 0  # fewer than `round` if a round was skipped

    @classmethod
    def initial(cls, weights: Weights) -> "GlobalModel":
        return cls(weights, np.zeros_like(weights), np.zeros_like(weights))

    def skip(self) -> None:
        self.round += 1


@dataclass
class SharedState:
    total_size: int = 0  # of all sites' data, once they have added it up
    census: bytes | None = None
    model: GlobalModel | None = None
    inherited_key: bytes | None = field(default=None, repr=False)  # from an initial model
    # The gate's norm and weight of the last sums that it accepted, and the sums it refused since.
    accepted: tuple[tuple[int, int], ...] = ()
    refused: int = 0

    @property
    def round(self) -> int:
        return self.model.round if self.model else 0

    def arrays(self) -> Arrays:
        model = vars(self.model) if self.model else {}
        every = {"total_size": self.total_size, **model}
        if self.accepted or self.refused:
            every |= {"accepted": np.array(self.accepted, np.int64), "refused": self.refused}
        for name in _BYTE_FIELDS:
            if (content := getattr(self, name)) is not None:
                every[name] = np.frombuffer(content, np.uint8)
        return {name: np.asarray(value) for name, value in every.items()}

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> "SharedState":
        model = None
        if "weights" in arrays:
            vectors = (arrays[name].copy() for name in ("weights", "mean", "variance"))
            weights, mean, variance = vectors
            model = GlobalModel(weights, mean, variance, int(arrays["round"]), int(arrays["steps"]))
        census, key = (arrays[name].tobytes() if name in arrays else None for name in _BYTE_FIELDS)
        accepted = tuple((int(norm), int(weight)) for norm, weight in arrays.get("accepted", ()))
        refused = int(arrays.get("refused", 0))
        return cls(int(arrays["total_size"]), census, model, key, accepted, refused)
