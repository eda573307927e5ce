"""The last check before a new run: its data fits its ε, and each grave risk was asked for."""

from collections.abc import Mapping
from typing import NamedTuple

from secfedner.errors import InputError
from secfedner.plan.plan import Plan
from secfedner.plan.replaced import listed, weakened_by_kind
from secfedner.plan.risks import has_bound, is_grave, risks
from secfedner.plan.rules import Facts, data_refusals
from secfedner.plan.settings import Settings
from secfedner.plan.stand_ins import usual_kind


class _Request(NamedTuple):
    """The setting by which a user asks for a grave risk, and its flag."""

    setting: str
    flag: str


_ASKED_BY = {
    "no-secure-aggregation": _Request("secure_agg", "--no-secure-agg"),
    "too-few-sites": _Request("secure_agg", "--no-secure-agg"),
    "rare-words-in-table": _Request("min_documents", "--min-documents"),
    "large-epsilon": _Request("epsilon", "--epsilon"),
    "large-delta": _Request("delta", "--delta"),
}


def check_data(plan: Settings, facts: Facts, places: Mapping[str, str]) -> None:
    """`places` says where in the data a finding first shows, by its id."""
    for finding in data_refusals(plan, facts):
        raise InputError(f"{finding.message} The first is in {places[finding.id]}. {finding.fix}")


def check_start(plan: Settings, facts: Facts, asked: Plan, places: Mapping[str, str]) -> None:
    """A plan file may be a stranger's, or half forgotten, so it cannot ask for a grave risk."""
    check_data(plan, facts, places)
    _check_stand_ins(plan, asked)
    for finding in risks(plan, facts):
        if not is_grave(finding, plan):
            continue
        request = _ASKED_BY.get(finding.id)
        if request is None or request.setting not in asked.given:
            raise InputError(f"{finding} [{finding.id}]")
        if request.setting in asked.only_in_file:
            raise InputError(
                f"{finding.message} Only the plan file asks for that. Take {request.setting} out "
                f"of the file. If you do mean it, also give {request.flag} beside the file. "
                f"[{finding.id}]"
            )


def _check_stand_ins(plan: Settings, asked: Plan) -> None:
    """A file may say what a label of its own is. A preset is known to mean real names."""
    if "stand_ins" not in asked.only_in_file or plan.preset or has_bound(plan):
        return
    known = [label for label in weakened_by_kind(plan) if usual_kind(label) != "other"]
    if known or not plan.has_stand_ins:
        what = f"weakens the stand-ins for {listed(known)}"
        if not plan.has_stand_ins:
            what = "switches stand-ins off"
        raise InputError(
            f"The plan file {what}, so real identifiers would be trained on. Take stand_ins out of "
            "the file. If you do mean it, also give --stand-ins beside the file. [real-names]"
        )
