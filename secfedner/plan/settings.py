"""What the two kinds of plan share: the checks across settings, and what follows from them."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from pydantic import PrivateAttr, ValidationError

from secfedner.data.document import is_tag
from secfedner.data.generated.kinds import KINDS, usual_labels
from secfedner.data.options import SiteSettings, explain
from secfedner.errors import InputError
from secfedner.plan.fields import ONLY_BILSTM, Fields
from secfedner.plan.recipes import BILSTM_TRAINING, LINEAR_TRAINING, Case
from secfedner.plan.stand_ins import kinds_for, parse_stand_ins

_LOOSEST_CAP = 4  # in 16 bits, against the usual one


class DPTarget(NamedTuple):
    """The guarantee that a plan asks for."""

    epsilon: float
    delta: float
    unit: str


class Settings(Fields):
    """The base of `Plan` and `ResolvedPlan`. The rules and the reports read either."""

    _given: dict[str, Any] = PrivateAttr()

    def _fill(self, given: Mapping[str, Any], defaults: Mapping[str, Any]) -> None:
        try:
            Fields.__init__(self, **{**defaults, **given})
        except ValidationError as error:
            raise InputError(explain(error, Fields)) from None
        self._given = {name: getattr(self, name) for name in given}
        self._check_together()

    @property
    def given(self) -> dict[str, Any]:
        """The settings that were given. The defaults of the others follow from these."""
        return dict(self._given)

    @property
    def target(self) -> DPTarget | None:
        if self.epsilon and self.delta and self.dp_unit:
            return DPTarget(self.epsilon, self.delta, self.dp_unit)
        return None

    @property
    def sampled_unit(self) -> str | None:
        """With one, a round is a single private gradient step, in place of local training."""
        return None if self.dp_unit == "site" else self.dp_unit

    @property
    def uses_vectors(self) -> bool:
        return self.vocab in ("public", "hybrid")

    @property
    def trains_a_table(self) -> bool:
        return self.vocab not in ("public", "encoder")

    @property
    def has_stand_ins(self) -> bool:
        return self.stand_ins != "off"

    @property
    def replaces_common(self) -> bool:
        """Whether common places and organisations get stand-ins too."""
        return parse_stand_ins(self.stand_ins).mode == "all"

    @property
    def label_kinds(self) -> dict[str, str]:
        """Each label's kind of stand-in. One that stays as written has `none`."""
        return kinds_for(self.labels or (), self.stand_ins)

    @property
    def least_documents(self) -> int | None:
        """`min_documents` as it takes effect. None where there is no table, or noise covers it."""
        if self.trains_a_table and not self.sampled_unit:
            return self.min_documents
        return None

    @property
    def counts_documents(self) -> bool:
        return (self.least_documents or 1) > 1

    def epsilon_for_all(self, spent: float) -> float:
        """A deployed site knows only its own ledger. Another may have spent all of the plan's ε."""
        return max(spent, self.epsilon or 0) if self.authority else spent

    @property
    def keeps_start(self) -> bool:
        """Whether the initial model is the result, unless training raises its dev score."""
        return self.fine_tune and Case(self.model_dump(exclude_none=True), None).can_fine_tune

    @property
    def takes_census(self) -> bool:
        return self.vocab == "census" and not self.initial_model and not self.giver

    @property
    def giver(self) -> str | None:
        return self.continues.giver if self.continues else None

    @property
    def is_masked(self) -> bool:
        return self.secure_agg and self.clients > 1

    @property
    def noise_sources(self) -> int:
        """The fewest sites whose noise is in a sum, unknown to those who read it."""
        is_shared = self.dp_noise == "shared" and self.is_masked
        return self.clients - self.max_dropouts - self.colluders if is_shared else 1

    @property
    def starts_warm(self) -> bool:
        return bool(self.warm_start or self.examples_digest)

    def site(self, name: str) -> SiteSettings:
        return (self.sites or {}).get(name) or SiteSettings()

    def _check_together(self) -> None:
        labels = self.labels or ()
        if len(set(labels)) < len(labels) or not all(is_tag(f"B-{label}") for label in labels):
            raise InputError("labels: list each label once, with no white space in it.")
        if self.simulate_dropout and not self.max_dropouts:
            raise InputError(
                "--simulate-dropout needs rounds that survive dropouts. Add --max-dropouts K."
            )
        if self.vocab != "census" and (self.census_min_sites or self.census_max_words):
            raise InputError("The census settings need --vocab census. Add it, or leave them out.")
        if self.gate and self.gate < 2:
            raise InputError(
                "A gate below 2 would skip honest rounds. Raise it, or give 0 for none."
            )
        first, last = self.encoder_layers or (0, 1)
        if first > last or not last:
            raise InputError("encoder_layers: give the first and the last layer, such as [6, 10].")
        if self.encoder_digest and not (self.encoder_dimension and self.encoder_layers):
            raise InputError("encoder_digest needs the rest of what `run` stores. Leave it out.")
        if self.teacher and (self.initial_model or self.encoder_digest):
            raise InputError("A student has no initial model and no encoder. Leave those out.")
        self._check_model()
        self._check_ring()
        self._check_stand_ins()
        self._check_warm_start()
        # Until the number of sites is given, the data may still decide it.
        if "clients" not in self._given:
            return
        if self.max_dropouts >= self.clients:
            raise InputError(
                f"--max-dropouts must be less than the {self.clients} sites. Lower it."
            )
        least = self.census_min_sites
        if least and least > self.clients and not self.initial_model:
            raise InputError(
                f"No word can be at {self.census_min_sites} sites when there are {self.clients}. "
                "A census needs three sites or more, and a --census-min-sites from 3 to their "
                "number. With fewer sites, use --vocab hashed."
            )

    def _check_model(self) -> None:
        is_hashed = self.vocab in ("hashed", "hybrid")
        if self.model == "combined" and (self.epsilon or self.preset or not is_hashed):
            raise InputError(
                "--model combined needs --vocab hashed, or hybrid with vectors, and no --preset. "
                "With --epsilon, use --model linear."
            )
        if self.model != "linear":
            return
        if not is_hashed:
            raise InputError(
                "--model linear always has hashed features. Use --vocab hashed, or hybrid with "
                "vectors, or leave --vocab out."
            )
        # A stored plan lists them all, at their usual values.
        for name in ONLY_BILSTM:
            if getattr(self, name) != Fields.model_fields[name].default:
                raise InputError(
                    f"The linear model has no use for {name}, which is the Bi-LSTM's. Leave it "
                    "out, or give --model bilstm."
                )

    def _check_ring(self) -> None:
        if self.ring_bits == 32:
            return
        if self.epsilon:
            raise InputError("16 bits are too few for differential privacy. Leave out ring_bits.")
        # The cap sets the scale, so under one that no step comes near, all would round to zero.
        usual = LINEAR_TRAINING if self.model == "linear" else BILSTM_TRAINING
        most = _LOOSEST_CAP * usual["max_gradient_norm"]
        if not self.max_gradient_norm or self.max_gradient_norm > most:
            raise InputError(
                f"16 bits need a max_gradient_norm of at most {most:g}. Leave out ring_bits."
            )

    def _check_stand_ins(self) -> None:
        maps = [self.label_map, *(site.label_map for site in (self.sites or {}).values())]
        ignored = [old for each in maps for old, new in (each or {}).items() if new == "O"]
        unknown = parse_stand_ins(self.stand_ins).chosen.keys() - {*(self.labels or ()), *ignored}
        if self.labels and unknown:
            raise InputError(
                f"--stand-ins has {min(unknown)[:40]!r}, which is not among the labels: "
                f"{', '.join(self.labels)}. Use a label's name after mapping."
            )

    def _check_warm_start(self) -> None:
        if (self.warm_start or self.examples_digest) and self.initial_model:
            raise InputError(
                "A run that starts --from a model has no warm start. Add --warm-start 0, and leave "
                "out --public-examples, or a plan file's examples_digest."
            )
        for kind, label in (self.warm_labels or {}).items():
            if kind not in KINDS:
                raise InputError(
                    f"warm_labels: {kind[:40]!r} is not generated. Use one of {', '.join(KINDS)}."
                )
            if self.labels and label not in self.labels:
                raise InputError(
                    f"warm_labels: {label[:40]!r} is not among the labels: "
                    f"{', '.join(self.labels)}."
                )
        mapped = usual_labels(self.labels or ()) if self.warm_labels is None else self.warm_labels
        if self.warm_start and self.labels and not mapped:
            raise InputError(
                "The starter, which is the --warm-start, knows none of these labels. Map its kinds "
                'to them in a --plan file, like: warm_labels = {patient = "WHO", date = "WHEN"}'
            )
