"""From the figures of a measurement to its findings."""

from collections.abc import Iterator, Mapping
from typing import Any

from secfedner.auditing.measured import Outcome, outcomes
from secfedner.plan.fixes import add_privacy
from secfedner.plan.resolved import ResolvedPlan
from secfedner.plan.rules import Finding, high, low, medium

# A fresh mask leaves one value in two billion as it was, or as the last mask did.
_MOST_UNMASKED = 1e-4
_REPORT = "Report this as a flaw: SECURITY.md says how. Do not rely on the claim."


def findings_of(plan: ResolvedPlan, measured: Mapping[str, Any]) -> Iterator[Finding]:
    tests = outcomes(measured)
    yield from _broken_claims(plan, measured, tests)
    yield from _leaks(plan, measured, tests)
    silent = [name for name, has_fired in _controls(measured, tests).items() if not has_fired]
    if silent:
        yield medium(
            "control-silent",
            f"The control failed for {' and '.join(silent)}. So that measurement is inconclusive, "
            "and says nothing about this plan.",
            "Rely on the rules for that part. More data, or a smaller --epsilon or --delta, is "
            "easier to test.",
        )


def _broken_claims(
    plan: ResolvedPlan, measured: Mapping[str, Any], tests: list[Outcome]
) -> Iterator[Finding]:
    is_seen = any(test.leaks for test in tests if test.observer == "coordinator")
    if plan.terms.masked and is_seen:
        message = "The coordinator recovered planted words, although it should be blind."
        yield high("coordinator-not-blind", message, _REPORT)
    if plan.terms.masked and measured["unmasked_share"] > _MOST_UNMASKED:
        message = "Uploads had values with no mask on them, or with the last round's mask."
        yield high("masks-failed", message, _REPORT)
    if plan.has_stand_ins and measured["renaming"]["differing"]:
        message = "Uploads changed when the protected names were respelt, in spite of stand-ins."
        yield high("renaming-failed", message, _REPORT)
    bound = measured["epsilon"]
    if bound and bound["violation_found"]:
        message = f"The canaries show an ε of at least {bound['bound']:g}, above the claimed one."
        yield high("epsilon-violated", message, _REPORT)
    if (measured["largest_move"] or 0) > 1:
        message = "One unit moved a sum by more than the clip norm, on which ε rests."
        yield high("clip-violated", message, _REPORT)


def _leaks(
    plan: ResolvedPlan, measured: Mapping[str, Any], tests: list[Outcome]
) -> Iterator[Finding]:
    if not plan.has_stand_ins and measured["renaming"]["differing"]:
        message = "The plan has no stand-ins, so its uploads depend on how the names are spelt."
        if plan.privacy:
            message += " Only the noise hides that."
        severity = low if plan.privacy else medium
        yield severity("names-in-uploads", message, "Start a new run with --stand-ins on.")
    fix = "Lower --epsilon, and measure again."
    if not plan.privacy:
        fix = add_privacy(ResolvedPlan.of(plan, roster=None))
    if (measured["attribution"] or {}).get("leak_found"):
        message = "Another site worked out which site holds a planted word, better than by chance."
        yield medium("site-attributed", message, fix)
    found = dict.fromkeys(test.sought for test in tests if test.leaks)
    if found:
        message = f"An observer told these from decoys better than by chance: {'; '.join(found)}."
        yield medium("measured-leak", message, fix)


def _controls(measured: Mapping[str, Any], tests: list[Outcome]) -> dict[str, bool]:
    """Whether each attack's control fired. The table says so for each observer and each count."""
    fired: dict[str, bool] = {}
    for test in tests:
        fired[test.attack] = fired.get(test.attack, False) or test.leaks or test.has_fired
    naive, bound = measured["controls"]["naive"], measured["epsilon"]
    fired["the renaming check"] = measured["renaming"]["control_fired"]
    fired["the test of the masks"] = naive["unmasked_share"] > _MOST_UNMASKED
    if measured["attribution"]:
        fired["attribution"] = naive["attribution"]["leak_found"]
    if bound:
        fired["the bound on ε"] = bound["bound_without_noise"] > bound["claimed"]
    return fired
