"""What joining did for each site, as the rows of a table and in words."""

from collections.abc import Sequence

from secfedner.report.statements.limits import LOCAL_MODELS
from secfedner.report.terminal import plain_console, print_table, printable
from secfedner.runs.gains import Gain

TITLE = "Does joining help? F1 on each site's own held-out notes"
HEADINGS = (
    "Site",
    "Entities",
    "Alone",
    "Federated",
    "Fine-tuned",
    "Gain",
    "95% interval",
    "Helps?",
)
_MEANING = (
    "Gain is the federated model, fine-tuned at the site, less the site's own. Its interval covers "
    "the choice of held-out notes, and not the spread between trainings."
)
_IN_THE_DEMO = (
    "Each of the demo's sites trains on its own kinds of note, such as letters or ward "
    "shorthand, and is tested on all kinds. Sites that write alike gain less."
)


def cells(gain: Gain) -> list[str]:
    over = gain.fine_tuned_over_alone
    return [
        printable(gain.name),
        f"{gain.entities:,}",
        *(f"{100 * each.value:.1f}" for each in (gain.alone, gain.federated, gain.fine_tuned)),
        f"{100 * over.value:+.1f}",
        f"{100 * over.low:+.1f} to {100 * over.high:+.1f}",
        "yes" if over.low > 0 else "no" if over.high < 0 else "unclear",
    ]


def notes(gains: Sequence[Gain], is_private: bool, is_demo: bool) -> list[str]:
    kept = ", ".join(printable(gain.name) for gain in gains if gain.kept_federated)
    said = [_MEANING, _IN_THE_DEMO] if is_demo else [_MEANING]
    if kept:
        said.append(
            f"Fine-tuning did not raise the dev score, so the federated model stays for: {kept}."
        )
    return [*said, LOCAL_MODELS] if is_private else said


def print_gains(
    gains: Sequence[Gain], is_private: bool, run: str = "", *, is_demo: bool = False
) -> None:
    console = plain_console()
    console.print(f"\n{TITLE} ({run})" if run else f"\n{TITLE}", style="bold")
    print_table(console, HEADINGS, list(map(cells, gains)), texts=(0, len(HEADINGS) - 1))
    console.print(*notes(gains, is_private, is_demo), sep="\n")
