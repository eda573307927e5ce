"""What a site agrees to, whatever a plan says. A plan that asks for more is refused."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal

import tomli_w
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from secfedner._data.options import explain
from secfedner.errors import InputError
from secfedner.plan import Plan, read_toml

_VERSION = 1
_UNITS = ("sentence", "document", "subject", "site")


class Policy(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", strict=True, allow_inf_nan=False)

    require_dp: bool = False
    max_epsilon: float | None = Field(default=None, gt=0)
    max_delta: float | None = Field(default=None, gt=0)
    min_unit: Literal["sentence", "document", "subject", "site"] | None = None
    min_sites: int = Field(default=3, ge=3)
    fail_on: Literal["low", "medium", "high", "never"] = "high"

    @classmethod
    def of(cls, settings: dict[str, Any], source: object) -> "Policy":
        try:
            return cls(**{name: value for name, value in settings.items() if value is not None})
        except ValidationError as error:
            raise InputError(f"{source}: {explain(error, cls)}") from None

    @classmethod
    def load(cls, path: Path) -> "Policy":
        if not (settings := read_toml(path)):
            raise InputError(
                f"{path} is empty. Restore it, or for the default write: min_sites = 3"
            )
        return cls.of(settings, path)

    def toml(self) -> bytes:
        return tomli_w.dumps({"version": _VERSION, **self.model_dump(exclude_none=True)}).encode()

    def objections(self, plan: Plan) -> Iterator[str]:
        if (fewest := plan.clients - plan.max_dropouts) < self.min_sites:
            yield f"a sum may hold only {fewest} sites, and min_sites is {self.min_sites}"
        if plan.epsilon is None:
            if self.require_dp or self.max_epsilon or self.max_delta or self.min_unit:
                yield "it has no differential privacy, which this site requires"
            return
        if self.max_epsilon and plan.epsilon > self.max_epsilon:
            yield f"its ε is {plan.epsilon!r}, and max_epsilon is {self.max_epsilon!r}"
        if self.max_delta and (plan.delta or 0) > self.max_delta:
            yield f"its δ is {plan.delta!r}, and max_delta is {self.max_delta!r}"
        if self.min_unit and _UNITS.index(plan.dp_unit) < _UNITS.index(self.min_unit):
            yield f"it protects a {plan.dp_unit}, and min_unit is {self.min_unit}"
