"""The fixes that findings propose.

They all lead towards one plan: masked, with a small ε for each subject. So any of them can be
followed alone or with the others, and each names what its change would be refused beside.
"""

from collections.abc import Sequence
from itertools import count

from secfedner.plan.fields import LOCAL_TRAINING
from secfedner.plan.recipes import usual_delta
from secfedner.plan.replaced import weakened_by_kind
from secfedner.plan.settings import Settings
from secfedner.secagg._terms import threshold_problem

SMALL_EPSILON = "--epsilon 3"
_WITH_A_FLAG = ("local_epochs", "batch_size", "learning_rate")


def train(*, using: Sequence[str] = (), without: Sequence[str] = ()) -> str:
    parts = []
    if using:
        parts.append(f"with {_listed(using, 'and')}")
    if without:
        parts.append(f"without {_listed(without, 'or')}")
    return f"Train {', and '.join(parts)}."


def add_privacy(plan: Settings) -> str:
    if plan.teacher:
        return f"A student has no ε. Train on annotated notes with {SMALL_EPSILON} instead."
    if plan.roster:
        # A stored plan spells out its local training, which differential privacy refuses.
        return f"Make a new plan from flags, with {SMALL_EPSILON}, and let sites give --subject."
    using = [SMALL_EPSILON, *_subject(plan)]
    without = ["--min-documents"] if plan.min_documents > 1 or "min_documents" in plan.given else []
    for name in LOCAL_TRAINING:
        if name in plan.given:
            without.append(_flag(name) if name in _WITH_A_FLAG else f"`{name}`")
    if plan.preset:
        without.append("--preset")
    if plan.model == "combined":
        without.append("--model")
    if plan.vocab == "census":
        without += census_flags(plan)
    if plan.clients > 1 and not plan.secure_agg:
        using += _more_sites(plan)
        without.append("--no-secure-agg")
    return train(using=using, without=without)


def use_stand_ins(plan: Settings) -> str:
    if not plan.has_stand_ins:
        return train(using=["--stand-ins on"])
    if weakened_by_kind(plan):
        return "Unless they identify nobody, train with --stand-ins on."
    return (
        "Unless they identify nobody, annotate them at every site, and map them only to labels "
        "that are protected as well, or to O."
    )


def add_masks(plan: Settings) -> str:
    return train(using=_more_sites(plan), without=["--no-secure-agg"])


def protect_subjects(plan: Settings) -> str:
    using = ["--dp-unit subject", *_subject(plan)]
    if plan.dp_units:
        using.append("--dp-units SUBJECTS")
    if plan.dp_unit != "site":
        return train(using=using)
    local = [_flag(name) for name in (*_WITH_A_FLAG, "preset") if name in plan.given]
    return train(using=using, without=["--min-documents", *local])


def lower_delta(units: int) -> str:
    return train(using=[f"--delta {usual_delta(units):g}"])


def census_flags(plan: Settings) -> list[str]:
    given = [_flag(name) for name in plan.given if name.startswith("census_")]
    # An initial model brings its vocabulary along.
    return ["--vocab", *given, "--from"] if plan.initial_model else ["--vocab", *given]


def _subject(plan: Settings) -> list[str]:
    return ["--subject FIELD"] if plan.subject in (None, "none") else []


def _more_sites(plan: Settings) -> list[str]:
    enough = next(
        sites
        for sites in count(plan.clients)
        if not threshold_problem(sites, plan.max_dropouts, plan.colluders)
    )
    return [f"{enough} sites"] if enough > plan.clients else []


def _flag(setting: str) -> str:
    return f"--{setting.replace('_', '-')}"


def _listed(items: Sequence[str], last_joint: str) -> str:
    if len(items) == 1:
        return items[0]
    return f"{', '.join(items[:-1])} {last_joint} {items[-1]}"
