"""A result's `masking`, which is what the coordinator received, as a table and in words."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from rich.filesize import decimal

from secfedner.plan.settings import Settings
from secfedner.report.terminal import plain_console, print_table

TITLE = "What the coordinator received"
HEADINGS = ("", "Same values", "Same bits", "Entropy", "Looks random")
MASKS_FAILED = (
    "The masks FAILED their test: the coordinator received something other than random bytes. "
    "Do not deploy this installation, and report the flaw as SECURITY.md says."
)
_LIMITS = (
    "These checks could tell neither from random bytes, which match half the bits. So the masks "
    "were on in that round. It is no proof, and no test of what a site learns."
)


class Evidence(NamedTuple):
    """What was received, the table of the test, and what follows from it."""

    received: str
    rows: list[list[str]]  # with a text for each of `HEADINGS`
    conclusion: str


def evidence(plan: Settings, masking: Mapping[str, Any] | None) -> Evidence | None:
    """None for a run that has no test: one site's, a deployed site's, or an earlier release's."""
    if not (masking and masking["test"]):
        return None
    test = masking["test"]
    since = f" from round {masking['from_round']} on" if masking["from_round"] > 1 else ""
    received = (
        f"{masking['updates']:,} updates{since}, {decimal(masking['bytes'])} in all. In round "
        f"{test['round']}, {test['values']:,} values were set beside the true ones:"
    )
    names = {"upload": "One site's upload", "sum": "The coordinator's sum"}
    if plan.secure_agg:
        names["control"] = f"Control: the {'sum' if plan.epsilon else 'update'}, unmasked"
    rows = [_cells(name, test[key]) for key, name in names.items()]
    return Evidence(received, rows, _conclusion(plan, test))


def have_masks_failed(plan: Settings, test: Mapping[str, Any]) -> bool:
    return plan.secure_agg and not (test["upload"]["looks_random"] and test["sum"]["looks_random"])


def _cells(name: str, found: Mapping[str, Any]) -> list[str]:
    return [
        name,
        f"{found['unchanged']:,}",
        f"{found['same_bits']:.1%}",
        f"{found['entropy']:.2f}",
        "yes" if found["looks_random"] else "no",
    ]


def _conclusion(plan: Settings, test: Mapping[str, Any]) -> str:
    if not plan.secure_agg:
        what = "with its noise" if plan.epsilon else "with the site's size"
        return (
            f"There were no masks. The coordinator could read each site's update, {what}, and "
            "every sum, and so work out the model."
        )
    if have_masks_failed(plan, test):
        return MASKS_FAILED
    if plan.takes_census:
        return (
            f"{_LIMITS} The census is not among these updates: the coordinator does read its sum "
            "of keyed word hashes."
        )
    return _LIMITS


def print_evidence(shown: Evidence) -> None:
    console = plain_console()
    console.print(f"\n{TITLE}", style="bold")
    console.print(shown.received)
    print_table(console, HEADINGS, shown.rows)
    console.print(shown.conclusion)
