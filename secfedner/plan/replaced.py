"""What a plan's stand-ins replace, and where it protects an identifying label less than usual."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Self

from secfedner.data.options import read_options
from secfedner.plan.settings import Settings
from secfedner.plan.stand_ins import MAY_BE_COMMON, usual_kind


@dataclass(frozen=True)
class Replaced:
    """What one run replaced. A model keeps this in its lineage."""

    kinds: dict[str, str]  # by label
    replaces_common: bool
    weakened: tuple[str, ...]  # the identifying labels that stayed as written, wholly or in part

    @classmethod
    def of(cls, plan: Settings) -> Self | None:
        """None for a plan that has no stand-ins."""
        if not plan.has_stand_ins:
            return None
        # A site that trained on real names may have left since, and the model still holds them.
        earlier = plan.continues.weakened if plan.continues else None
        labels = weakened(plan).union(earlier or ())
        return cls(plan.label_kinds, plan.replaces_common, tuple(sorted(labels)))

    @property
    def labels(self) -> list[str]:
        """Those that get stand-ins."""
        return [label for label, kind in self.kinds.items() if kind != "none"]


def weakened(plan: Settings, site: str | None = None) -> set[str]:
    """The identifying labels whose real words may be trained on, at this site or else at any."""
    labels = weakened_by_kind(plan)
    for name in [site] if site else [*(plan.sites or ()), None]:
        labels |= weakened_by_map(plan, label_map_of(plan, name))
        unannotated = plan.site(name).unannotated if name else None
        labels |= {label for label in unannotated or () if _identifies(plan, label)}
    return labels


def weakened_by_kind(plan: Settings) -> set[str]:
    """It goes by the kinds that the sites obey, which a plan's `stand_ins` need not match."""
    kinds = plan.label_kinds.items()
    return {label for label, kind in kinds if _is_weaker(plan, kind, usual_kind(label))}


def weakened_by_map(plan: Settings, label_map: Mapping[str, str]) -> set[str]:
    """A span gets the kind of its new label, so PATIENT=MISC would leave the patients' names."""
    kinds = plan.label_kinds
    return {
        old
        for old, new in label_map.items()
        if new != "O" and _is_weaker(plan, kinds.get(new) or usual_kind(new), usual_kind(old))
    }


def label_map_of(plan: Settings, site: str | None) -> Mapping[str, str]:
    options = read_options(plan, plan.site(site)) if site else plan
    return options.label_map or {}


def _identifies(plan: Settings, label: str) -> bool:
    return plan.label_kinds.get(label, usual_kind(label)) != "none"


def _is_weaker(plan: Settings, kind: str, usual: str) -> bool:
    if usual in ("none", kind):
        return False
    # No other kind seeks all of a name's repeats, and some let a surname such as Lane stay.
    if kind == "none" or usual == "person":
        return True
    return kind in MAY_BE_COMMON and usual not in MAY_BE_COMMON and not plan.replaces_common


def listed(labels: Iterable[str]) -> str:
    """For a message or a card. A stranger may have written the plan, so no markup gets through."""
    return ", ".join(re.sub(r"[^\w./+-]", "?", label[:40]) for label in sorted(labels))
