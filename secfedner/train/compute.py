"""Where a run computes. None of this changes the plan."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from secfedner._environment import usable_cores
from secfedner.errors import InputError
from secfedner.models.local_model import check_device
from secfedner.plan.resolved import ResolvedPlan
from secfedner.vocab.encoder.cache import features_folder, passing_cache


@dataclass(frozen=True)
class ComputeOptions:
    """The processes, the device and the encoder's cache."""

    workers: int | None = None
    device: str = "cpu"
    keep_features: bool = False
    features: Path | None = None  # the encoder's cache. Without one, nothing is put on disk.

    def __post_init__(self) -> None:
        if self.workers is not None and (type(self.workers) is not int or self.workers < 1):
            raise InputError("--workers must be a whole number, 1 or more.")
        if self.device != "cpu":
            check_device(self.device)

    @contextmanager
    def with_features(self) -> Iterator["ComputeOptions"]:
        """With a cache for the encoder that goes afterwards, unless it is to be kept."""
        if self.features:
            yield self
        elif self.keep_features:
            yield replace(self, features=features_folder())
        else:
            with passing_cache() as folder:
                yield replace(self, features=folder)

    def processes(self, plan: ResolvedPlan) -> int:
        """Each process that trains on a GPU takes its own share of the memory, so one is usual."""
        is_on_cpu = self.device == "cpu" or plan.sampled_unit or plan.model == "linear"
        return self.workers or (usable_cores() if is_on_cpu else 1)

    @property
    def threads(self) -> int:
        """For an encoder on the CPU."""
        return self.workers or usable_cores()
