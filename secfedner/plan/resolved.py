"""The plan that is run: every setting has its value, and no recipe applies any more."""

import hashlib
import json
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import tomli_w
from pydantic import PrivateAttr

from secfedner.errors import InputError
from secfedner.migrations.plans import PLAN_VERSION, upgrade
from secfedner.plan.files import written_plan
from secfedner.plan.plan import Plan
from secfedner.plan.rules import check_deployable, refuse
from secfedner.plan.sections import (
    CensusConfig,
    DataConfig,
    DeploymentConfig,
    EncoderConfig,
    NetworkConfig,
    OptimizerConfig,
    TrainingConfig,
    WarmStartConfig,
    lacks,
    section_of,
)
from secfedner.plan.settings import Settings
from secfedner.plan.stand_ins import KINDS
from secfedner.privacy.noise import DPConfig
from secfedner.secagg import Terms

_SECTIONS = (
    *("terms", "data", "network", "optimizer", "training", "census", "encoder", "privacy"),
    *("warm_up", "deployment"),
)


class ResolvedPlan(Settings):
    """What all parties agree on, by the digest of the plan as it is written.

    A section is None only if the run has no such part.
    """

    _written: dict[str, Any] = PrivateAttr()

    def __init__(self, written: Mapping[str, Any]) -> None:
        """Nothing may run it before it is `checked`."""
        self._fill(upgrade(written), {})
        self._written = dict(written)

    @classmethod
    def of(cls, settings: Settings, /, **changes: Any) -> Self:
        """A new plan, with these values exactly."""
        values = settings.model_dump() | changes
        fixed = cls({name: value for name, value in values.items() if value is not None})
        return cls({"version": PLAN_VERSION, **fixed.model_dump(exclude_none=True)})

    @classmethod
    def read(cls, path: Path) -> Self:
        """To report on, even if it is damaged or breaks a rule."""
        written = written_plan(path)
        try:
            return cls(written)
        except InputError as error:
            raise InputError(f"{path}: {error}") from None

    @classmethod
    def load(cls, path: Path) -> Self:
        """To run."""
        plan = cls.read(path)
        try:
            return plan.checked()
        except InputError as error:
            raise InputError(f"{path}: {error}") from None

    def checked(self) -> Self:
        refuse(self)
        if self.authority:
            check_deployable(self)
        for name in _SECTIONS:
            getattr(self, name)
        return self

    def as_request(self) -> Plan:
        """For a new run with the same settings."""
        return Plan.draft(**self.model_dump())

    def stored(self) -> dict[str, Any]:
        return dict(self._written)

    def toml(self) -> bytes:
        return tomli_w.dumps(self._written).encode()

    @cached_property
    def digest(self) -> bytes:
        return hashlib.sha256(json.dumps(self._written, sort_keys=True).encode()).digest()

    @property
    def first_digest(self) -> str:
        """That of the first plan in its chain. The whole chain is one run in the ledger."""
        earlier = self.continues.own_plans if self.continues else ()
        return earlier[0] if earlier else self.digest.hex()

    @property
    def founding_digest(self) -> str:
        """That of the federation's first plan, which later runs share too."""
        return self.continues.plans[0] if self.continues else self.digest.hex()

    @property
    def names(self) -> tuple[str, ...]:
        return self.terms.names

    @property
    def label_kinds(self) -> dict[str, str]:
        """As they were when the plan was made, whatever this release would choose."""
        if not self.has_stand_ins or self.stand_in_kinds is None:
            return super().label_kinds
        stored = {label: kind for label, kind in self.stand_in_kinds.items() if kind in KINDS}
        return dict.fromkeys(self.labels or (), "other") | stored

    @cached_property
    def terms(self) -> Terms:
        if not self.roster or len(self.roster) != self.clients:
            raise lacks("roster")
        return Terms(
            {name: bytes.fromhex(key) for name, key in self.roster.items()},
            context=self.digest,
            max_dropouts=self.max_dropouts,
            colluders=self.colluders,
            masked=self.is_masked,
        )

    @cached_property
    def data(self) -> DataConfig:
        return DataConfig.of(self)

    @cached_property
    def network(self) -> NetworkConfig:
        return NetworkConfig.of(self)

    @cached_property
    def optimizer(self) -> OptimizerConfig:
        return OptimizerConfig.of(self)

    @cached_property
    def training(self) -> TrainingConfig | None:
        if self.sampled_unit:
            return None
        return section_of(
            TrainingConfig,
            self,
            min_documents=self.least_documents or 1,
            variation=0.0 if self.data.is_varied_once else self.variation,
            word_dropout=0.0 if self.model == "linear" else self.word_dropout,
        )

    @cached_property
    def census(self) -> CensusConfig | None:
        return section_of(CensusConfig, self, "census_") if self.takes_census else None

    @cached_property
    def encoder(self) -> EncoderConfig | None:
        return section_of(EncoderConfig, self, "encoder_") if self.encoder_digest else None

    @cached_property
    def privacy(self) -> DPConfig | None:
        if not self.epsilon:
            return None
        units = self.dp_units if self.sampled_unit else self.clients
        return section_of(
            DPConfig, self, unit=self.dp_unit, steps=self.rounds, units=units, sites=self.clients
        )

    @cached_property
    def warm_up(self) -> WarmStartConfig | None:
        """A model that is handed over has had its warm start, unless its table is trained anew."""
        is_due = not (self.continues and self.giver) or self.continues.fresh_key
        return WarmStartConfig.of(self) if self.starts_warm and is_due else None

    @cached_property
    def deployment(self) -> DeploymentConfig | None:
        if not self.authority:
            return None
        return section_of(DeploymentConfig, self, pool_scores=bool(self.pool_scores))

    @property
    def deployed(self) -> DeploymentConfig:
        """For code that only a deployment runs."""
        if self.deployment is None:
            raise lacks("authority")
        return self.deployment
