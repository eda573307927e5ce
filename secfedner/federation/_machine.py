"""How a run uses this machine. It is the operator's choice, and no part of the plan."""

from dataclasses import dataclass

from secfedner._environment import usable_cores
from secfedner.errors import InputError


@dataclass(frozen=True)
class ComputeOptions:
    workers: int | None = None
    device: str = "cpu"

    def __post_init__(self) -> None:
        if self.workers is not None and (type(self.workers) is not int or self.workers < 1):
            raise InputError("--workers must be a whole number, 1 or more.")
        if self.device != "cpu":
            # It imports torch, which other refusals should not wait for.
            from secfedner._model.bilstm_crf.reference import check_device

            check_device(self.device)

    @property
    def processes(self) -> int:
        """Each process takes its own share of a GPU's memory, so the default there is one."""
        return self.workers or (usable_cores() if self.device == "cpu" else 1)

    @property
    def threads(self) -> int:
        """For an encoder, which runs on the CPU."""
        return self.workers or usable_cores()
