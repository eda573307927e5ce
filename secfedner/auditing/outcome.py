"""What an audit reports, and its figures in words, alike at a terminal and on the page."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

from secfedner.errors import InputError
from secfedner.plan.rules import SEVERITIES, Finding
from secfedner.privacy.accountant import statement
from secfedner.report.verdict import REFUSED, Verdict

_VERSION = 1
HEADINGS = ("Test", "AUC", "Found at 1% false alarms", "Result")
_OBSERVERS = {
    "coordinator": "the coordinator",
    "peer": "another site",
    "colluding": "the coordinator and a site",
    "model_holder": "a model holder",
}
_SOURCES = {
    "ledger": "recomputed from the {steps:,} steps in the ledger",
    "plan": "recomputed from the plan's noise and its {steps:,} rounds",
    "target": "the plan's target, to which a run calibrates its noise",
}
SCALE = (
    "An AUC of 0.5 is guessing, and 1 is certainty. Ranges are 95% intervals. A name occurs once, "
    "unless its row says otherwise. These attacks only watch: a better one, or a party that lies, "
    "may find more."
)


@dataclass(frozen=True, kw_only=True)
class Audit:
    """What `audit` returns. Its attributes are the keys of audit.json, in docs/formats.md.

    `verdict.sentence` says what is protected, and `verdict.level` is its place on the scale.
    If `run` would refuse the plan, `refused` is true, and `findings` say why.
    """

    verdict: Verdict = REFUSED
    findings: Sequence[Finding]
    refused: bool
    plan_digest: str | None
    leaves_a_site: Sequence[str]
    observers: Mapping[str, str]
    privacy: Mapping[str, Any] | None
    limits: Sequence[str]
    measured: Mapping[str, Any] | None = None
    not_protected: Sequence[str] = ()
    forecast: Sequence[str] = ()

    def passes(self, fail_on: str = "high") -> bool:
        """Whether no finding is this severe, or worse. It does not say that anyone is protected."""
        if fail_on not in (*SEVERITIES, "never"):
            raise InputError("--fail-on must be low, medium, high or never.")
        failing = () if fail_on == "never" else SEVERITIES[SEVERITIES.index(fail_on) :]
        return not any(finding.severity in failing for finding in self.findings)


def audit_json(audit: Audit, fail_on: str) -> dict[str, Any]:
    status = {"passed": audit.passes(fail_on), "fail_on": fail_on}
    return {"version": _VERSION, **asdict(audit), **status}


def several_json(audits: Mapping[str, Audit], fail_on: str) -> dict[str, Any]:
    plans = [{"name": name, **audit_json(audit, fail_on)} for name, audit in audits.items()]
    return {"version": _VERSION, "plans": plans}


def failure(audit: Audit, fail_on: str) -> str:
    """Empty unless a finding fails the audit: a pass would be taken for a protection."""
    if audit.passes(fail_on):
        return ""
    return f"The audit fails: it has a finding of {audit.findings[0].severity} severity."


def guarantee(audit: Audit) -> str:
    if not (privacy := audit.privacy):
        return "There is no differential privacy, so there is no ε."
    bound = statement(privacy["epsilon"], privacy["delta"], privacy["unit"])
    return f"{bound}: {_SOURCES[privacy['source']].format(**privacy)}."


def most_found(privacy: Mapping[str, Any]) -> int:
    """Of a hundred units, by a test with one false alarm in a hundred."""
    ratio, delta = math.exp(min(privacy["epsilon"], 50)), float(privacy["delta"])
    return math.ceil(100 * min(0.01 * ratio + delta, 1 - (0.99 - delta) / ratio))


def rows(measured: Mapping[str, Any]) -> list[list[str]]:
    """One text for each of `HEADINGS`."""
    controls = measured["controls"]
    own = {f"Names, by {_OBSERVERS[who]}": x for who, x in measured["word_recovery"].items()}
    for count, found in measured["by_documents"].items():
        own |= {f"Names in {count} documents, by {_OBSERVERS[who]}": x for who, x in found.items()}
    own["Spelling, by a model holder"] = measured["characters"]
    units = f"{measured['canary']}s"
    own[f"{units.capitalize()}, by a model holder"] = measured["membership"]
    naive = controls["naive"]["word_recovery"]
    checks = {
        "Control: names, with no key or mask": naive["coordinator"],
        "Control: names, by another site, with --min-documents 1": naive["peer"],
        "Control: spelling, when overfitted": controls["characters"],
        f"Control: {units}, when overfitted": controls["overfitted"],
    }
    return [
        [
            name,
            "{:.2f} ({:.2f} to {:.2f})".format(found["auc"], *found["auc_interval"]),
            "{:.0%} ({:.0%} to {:.0%})".format(found["tpr"], *found["tpr_interval"]),
            results[found["leak_found"]],
        ]
        for tests, results in ((own, ("no leak found", "LEAKS")), (checks, ("SILENT", "fires")))
        for name, found in tests.items()
        if found
    ]


def remarks(measured: Mapping[str, Any]) -> list[str]:
    notes = [
        "The data is the synthetic demo corpus, with its own labels. Real text may leak otherwise."
        if measured["synthetic"]
        else "These figures come from the real data, and no ε covers them."
    ]
    if found := measured["attribution"]:
        control = measured["controls"]["naive"]["attribution"]
        notes.append(
            "Attribution: another site put {right_share:.0%} of {names:,} names at the right site "
            "({interval[0]:.0%} to {interval[1]:.0%}), and guessing gets {chance:.0%}".format(
                **found
            )
            + f": {'LEAKS' if found['leak_found'] else 'no leak found'}. With the public seed and "
            f"--min-documents 1, it was {control['right_share']:.0%}: "
            f"{'fires' if control['leak_found'] else 'SILENT'}."
        )
    if measured["unmasked_share"] is not None:
        control = measured["controls"]["naive"]["unmasked_share"]
        notes.append(
            f"With its pad taken off, at most {measured['unmasked_share']:.2%} of an upload lacked "
            f"a fresh mask. With no masks, it was {control:.0%}."
        )
    if bound := measured["epsilon"]:
        result = "VIOLATION FOUND" if bound["violation_found"] else "No violation found"
        notes.append(
            "{result}: {right:,} of {guesses:,} guesses about {canaries:,} gradient canaries were "
            "right. With 95% confidence ε is at least {bound:.2f}, and the claim is {claimed:g}. "
            "With the noise off, the bound was {bound_without_noise:.2f}.".format(
                result=result, **bound
            )
        )
        notes.append(
            "The test's power: in simulation it catches halved noise {power:.0%} of the time, and "
            "it cannot show an ε above {reach:.2f}. It is evidence, and no proof.".format(**bound)
        )
    if measured["largest_move"] is not None:
        notes.append(
            f"One more real unit moved a clipped sum by at most {measured['largest_move']:.3f} "
            "times the clip norm. Above 1 would be a violation."
        )
    return notes
