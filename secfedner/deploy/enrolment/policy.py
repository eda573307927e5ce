"""A site's policy, in its policy.toml."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal

import tomli_w
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from secfedner.data.options import explain
from secfedner.errors import InputError
from secfedner.plan.fields import MIN_SUBJECTS
from secfedner.plan.files import read_toml
from secfedner.plan.lineage import Lineage, is_private
from secfedner.plan.replaced import listed, weakened
from secfedner.plan.resolved import ResolvedPlan
from secfedner.plan.risks import has_bound

_VERSION = 1
_UNITS = ("sentence", "document", "subject", "site")


class Policy(BaseModel):
    """What a site agrees to, whatever a plan says. A plan that asks for more is refused."""

    model_config = ConfigDict(frozen=True, extra="forbid", strict=True, allow_inf_nan=False)

    allow_real_names: bool = False
    require_dp: bool = False
    max_epsilon: float | None = Field(default=None, gt=0)
    max_delta: float | None = Field(default=None, gt=0)
    min_unit: Literal["sentence", "document", "subject", "site"] | None = None
    min_sites: int = Field(default=3, ge=3)
    min_subjects: int = Field(default=MIN_SUBJECTS, ge=1)  # this site's own
    min_colluders: int | None = Field(default=None, ge=1)
    min_documents: int | None = Field(default=None, ge=1)
    require_local_noise: bool = False
    forbid_pooled_scores: bool = False
    require_private_ancestors: bool = False
    fail_on: Literal["low", "medium", "high", "never"] = "high"

    @classmethod
    def of(cls, settings: dict[str, Any], source: object) -> "Policy":
        try:
            return cls(**{name: value for name, value in settings.items() if value is not None})
        except ValidationError as error:
            raise InputError(f"{source}: {explain(error, cls)}") from None

    @classmethod
    def load(cls, path: Path) -> "Policy":
        settings = read_toml(path, _VERSION)
        if not settings:
            raise InputError(
                f"{path} is empty. Restore it, or for the default write: min_sites = 3"
            )
        return cls.of(settings, path)

    def toml(self) -> bytes:
        return tomli_w.dumps({"version": _VERSION, **self.model_dump(exclude_none=True)}).encode()

    @property
    def demands_dp(self) -> bool:
        limits = self.max_epsilon, self.max_delta, self.min_unit
        return self.require_dp or self.require_local_noise or any(limits)

    def objections(
        self,
        plan: ResolvedPlan,
        ancestors: Lineage = (),
        has_begun: bool = False,
        site: str | None = None,
    ) -> Iterator[str]:
        """A run that `has_begun` keeps its real names, and is held only to a unit that is named.

        Real names in an initial model are no objection: every site holds that model already.
        """
        if not (self.allow_real_names or has_begun or has_bound(plan)):
            yield from _real_names(plan, site)
        fewest, least, privacy = plan.terms.threshold, plan.least_documents, plan.privacy
        if fewest < self.min_sites:
            yield f"a sum may hold only {fewest} sites, and min_sites is {self.min_sites}"
        if plan.colluders < (self.min_colluders or 0):
            yield f"colluders is {plan.colluders}, and min_colluders is {self.min_colluders}"
        if least and least < (self.min_documents or 0):
            yield f"its min_documents is {least}, and this site's is {self.min_documents}"
        if self.forbid_pooled_scores and plan.pool_scores:
            yield "it pools exact scores, and forbid_pooled_scores is set"
        if self.require_private_ancestors and not is_private(ancestors):
            yield (
                "its initial model comes from a run that had no differential privacy, or that is "
                "unknown, and require_private_ancestors is set"
            )
        if privacy is None:
            if self.demands_dp:
                yield "it has no differential privacy, which this site requires"
            return
        if self.require_local_noise and plan.dp_noise != "local":
            yield "its noise is shared among the sites, and require_local_noise is set"
        if self.max_epsilon and privacy.epsilon > self.max_epsilon:
            yield f"its ε is {privacy.epsilon!r}, and max_epsilon is {self.max_epsilon!r}"
        if self.max_delta and privacy.delta > self.max_delta:
            yield f"its δ is {privacy.delta!r}, and max_delta is {self.max_delta!r}"
        least_unit = self.min_unit
        if least_unit is None and self.demands_dp and not has_begun:
            least_unit = "subject"
        if least_unit and _UNITS.index(privacy.unit) < _UNITS.index(least_unit):
            yield f"it protects a {privacy.unit}, and min_unit is {least_unit}"


def _real_names(plan: ResolvedPlan, site: str | None) -> Iterator[str]:
    unbounded = (
        "an ε or δ that promises next to nothing" if plan.epsilon else "no differential privacy"
    )
    rest = f"with {unbounded}, and allow_real_names is not set"
    if not plan.has_stand_ins:
        yield f"it trains on real names, {rest}"
    elif labels := weakened(plan, site):
        yield f"it may train on real identifiers of {listed(labels)}, {rest}"
