"""What every site holds alike between rounds."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from secfedner.federation._global_step import GlobalModel

Arrays = dict[str, NDArray[Any]]
_BYTES = ("census", "inherited_key")


@dataclass
class SharedState:
    total_size: int = 0  # of all sites' data, once they have added it up
    census: bytes | None = None
    model: GlobalModel | None = None
    inherited_key: bytes | None = field(default=None, repr=False)  # from an initial model

    @property
    def round(self) -> int:
        return self.model.round if self.model else 0

    def arrays(self) -> Arrays:
        model = vars(self.model) if self.model else {}
        every = {"total_size": self.total_size, **model}
        for name in _BYTES:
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
        census, key = (arrays[name].tobytes() if name in arrays else None for name in _BYTES)
        return cls(int(arrays["total_size"]), census, model, key)
