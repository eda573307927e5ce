"""The last check before a new run: its data fits its ε, and each grave risk was asked for."""

from collections.abc import Mapping
from typing import NamedTuple

from secfedner.errors import InputError
from secfedner.plan.plan import Plan
from secfedner.plan.risks import is_grave, risks
from secfedner.plan.rules import Facts, data_refusals
from secfedner.plan.settings import Settings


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
