"""The figures of `audit --measure` in words, alike at a terminal and on the page."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

Figures = Mapping[str, Any]

HEADINGS = ("Test", "AUC", "Found at 1% false alarms", "Control's AUC", "Result")
_OBSERVERS = {
    "coordinator": "the coordinator",
    "peer": "another site",
    "colluding": "the coordinator and a site",
    "model_holder": "a model holder",
}
SCALE = (
    "An AUC of 0.5 is guessing, and 1 is certainty. Ranges are 95% intervals. Names are annotated, "
    "and words are not. A control is the same attack with the protections off, and where that "
    "fails too, the test is inconclusive. These attacks only watch: a better one, or a party that "
    "lies, may find more."
)


@dataclass(frozen=True)
class Outcome:
    """How one observer did in looking for one thing, in the plan's run and in the control's."""

    attack: str
    sought: str
    observer: str
    found: Figures
    control: Figures

    @property
    def leaks(self) -> bool:
        return bool(self.found["leak_found"])

    @property
    def has_fired(self) -> bool:
        return bool(self.control["leak_found"])

    @property
    def result(self) -> str:
        if self.leaks:
            return "LEAKS"
        return "no leak found" if self.has_fired else "inconclusive"


def outcomes(measured: Figures) -> list[Outcome]:
    controls = measured["controls"]
    real, tests = controls["real_names"], []
    has_threshold = (measured["min_documents"] or 1) > 1
    for what, count, by_observer in _recoveries(measured):
        sought = f"{what} in {count} document{'' if count == '1' else 's'}"
        naive = _by_count(controls["naive"])[what][count]
        # With real names too, the rare-word rule hides what is in one document.
        control = naive if has_threshold and count == "1" else _by_count(real)[what][count]
        for who, found in by_observer.items():
            if who == "coordinator":
                tests.append(Outcome("the coordinator's attack", sought, who, found, naive[who]))
            else:
                tests.append(Outcome("word recovery", sought, who, found, control[who]))
    for key, who in (("characters_by_peer", "peer"), ("characters", "model_holder")):
        if measured[key]:
            sought = "a name's spelling"
            tests.append(Outcome("the test of spelling", sought, who, measured[key], real[key]))
    units, found = f"{measured['canary']}s", measured["membership"]
    return [*tests, Outcome("membership", units, "model_holder", found, controls["overfitted"])]


def _by_count(run: Figures) -> dict[str, Figures]:
    names = {"1": run["word_recovery"], **run["by_documents"]}
    return {"names": names, "unannotated words": run["unannotated"]}


def _recoveries(run: Figures) -> Iterator[tuple[str, str, Figures]]:
    for what, by_count in _by_count(run).items():
        for count, by_observer in by_count.items():
            yield what, count, by_observer


def rows(measured: Figures) -> list[list[str]]:
    """One text for each of `HEADINGS`."""
    return [
        [
            f"{test.sought.capitalize()}, by {_OBSERVERS[test.observer]}",
            "{:.2f} ({:.2f} to {:.2f})".format(test.found["auc"], *test.found["auc_interval"]),
            "{:.0%} ({:.0%} to {:.0%})".format(test.found["tpr"], *test.found["tpr_interval"]),
            f"{test.control['auc']:.2f}",
            test.result,
        ]
        for test in outcomes(measured)
    ]


def _renaming(check: Figures) -> str:
    done = (
        "Renaming: with the annotated identifiers of {renamed_documents:,} documents respelt, "
        "{differing:,} of {uploads:,} uploads differed before any mask or noise".format(**check)
    )
    if check["stand_ins"] and check["differing"]:
        return f"{done}: FAILED."
    if not check["control_fired"]:
        return f"{done}. The control failed, so this is inconclusive."
    if check["stand_ins"]:
        return f"{done}: all were the same, bit for bit. With --stand-ins off, they differed."
    if check["differing"]:
        return f"{done}: with no stand-ins, the uploads depend on the names."
    return f"{done}. The plan has no stand-ins, so any name that it does train on would show."


def _threshold(least: int | None, has_stand_ins: bool) -> list[str]:
    """What the rare-word rule does not even try to hide."""
    if least is None:
        return []
    note = f"The table does not hide a word that is in {least} or more of a site's documents."
    if has_stand_ins and least > 1:
        note += " Nor does it hide a word on the public list of common words, however rare it is."
    return [note]


def remarks(measured: Figures) -> list[str]:
    notes = [
        "The data is the synthetic demo corpus, with its own labels. Real text may leak otherwise."
        if measured["synthetic"]
        else "These figures come from the real data, and no ε covers them.",
        _renaming(measured["renaming"]),
    ]
    if not measured["epsilon"]:
        notes += _threshold(measured["min_documents"], measured["renaming"]["stand_ins"])
    if found := measured["attribution"]:
        control = measured["controls"]["naive"]["attribution"]
        notes.append(
            "Attribution: another site put {right_share:.0%} of {names:,} words at the right site "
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
