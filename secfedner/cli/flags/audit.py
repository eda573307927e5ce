"""The flags of `audit`."""

from argparse import ArgumentParser
from pathlib import Path

from secfedner.cli.flags.common import add_flag
from secfedner.cli.flags.training import add_run_options

# fmt: off
_AUDIT_HELP = {
    "--out": "write audit.html and audit.json to this folder (default: write no files, or with "
        "--measure use a new folder under runs/)",
    "--resume": "audit the run that `secfedner run --resume` would continue, if there is one",
}
# fmt: on


def add_audit_options(parser: ArgumentParser) -> None:
    """Report who could learn what from a planned or finished training run."""
    parser.epilog = (
        "To set plans side by side, give a setting a comma-separated list of values, in which none "
        "stands for the default. For example: --epsilon none,8,3 --dp-units 400,4000."
    )
    help = (
        "a plan's TOML file, an invitation.json, or a run folder (default: the plan that the flags "
        "below describe)"
    )
    add_flag(parser, "target PLAN|RUN_DIR", help, Path, nargs="?")
    help = (
        "also measure leakage: train with invented names planted in the data, and try to recover "
        "them from what each party receives; this takes several times as long as the run would"
    )
    add_flag(parser, "--measure", help)
    parser.add_argument(
        "--fail-on",
        choices=("low", "medium", "high", "never"),
        default="high",
        help="exit with status 1 if a finding is at least this severe (default: high)",
    )
    # The flags are those of `run`, so that any of its commands can be audited as it is.
    add_run_options(parser, _AUDIT_HELP, listed=True)
    parser.usage = "%(prog)s [PLAN|RUN_DIR] [--measure] [run's options]"
