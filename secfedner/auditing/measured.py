"""The figures of `audit --measure` in words, alike at a terminal and on the page."""

from collections.abc import Mapping
from typing import Any

HEADINGS = ("Test", "AUC", "Found at 1% false alarms", "Result")
_OBSERVERS = {
    "coordinator": "the coordinator",
    "peer": "another site",
    "colluding": "the coordinator and a site",
    "model_holder": "a model holder",
}
SCALE = (
    "An AUC of 0.5 is guessing, and 1 is certainty. Ranges are 95% intervals. A name occurs once, "
    "unless its row says otherwise. These attacks only watch: a better one, or a party that lies, "
    "may find more."
)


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
