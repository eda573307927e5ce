"""The state that all sites share, which a checkpoint holds."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from secfedner.models.local_model import Weights

Arrays = dict[str, NDArray[Any]]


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
    """All that the sites agree on between two steps."""

    total_size: int = 0  # of all sites' data, once they have added it up
    census: bytes | None = None
    model: GlobalModel | None = None
    # The vocabulary key, if the model is older than the sites' present keys.
    inherited_key: bytes | None = field(default=None, repr=False)
    # The gate's norm and weight of the last sums that it accepted, and the sums it refused since.
    accepted: tuple[tuple[int, int], ...] = ()
    refused: int = 0

    @property
    def round(self) -> int:
        return self.model.round if self.model else 0

    def arrays(self) -> Arrays:
        """All but the key, which is stored apart."""
        every: dict[str, Any] = {"total_size": self.total_size}
        if self.model:
            every |= vars(self.model)
        if self.accepted or self.refused:
            every |= {"accepted": np.array(self.accepted, np.int64), "refused": self.refused}
        if self.census is not None:
            every["census"] = np.frombuffer(self.census, np.uint8)
        return {name: np.asarray(value) for name, value in every.items()}

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> "SharedState":
        model = None
        if "weights" in arrays:
            model = GlobalModel(
                weights=arrays["weights"].copy(),
                mean=arrays["mean"].copy(),
                variance=arrays["variance"].copy(),
                round=int(arrays["round"]),
                steps=int(arrays["steps"]),
            )
        return cls(
            total_size=int(arrays["total_size"]),
            census=arrays["census"].tobytes() if "census" in arrays else None,
            model=model,
            accepted=tuple((int(norm), int(weight)) for norm, weight in arrays.get("accepted", ())),
            refused=int(arrays.get("refused", 0)),
        )
