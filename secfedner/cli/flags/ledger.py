"""The flags of `ledger`."""

from argparse import ArgumentParser

from secfedner.cli.flags.common import add_flag

_DATASET_HELP = "the data set's name, as runs give it with --dataset"


def add_show_options(parser: ArgumentParser) -> None:
    """Show the ε that a data set has spent, and its limit."""
    add_flag(parser, "dataset NAME", _DATASET_HELP)


def add_loosen_options(parser: ArgumentParser) -> None:
    """Raise the limit on a data set's total ε. No run can do that."""
    add_flag(parser, "dataset NAME", _DATASET_HELP)
    add_flag(parser, "--epsilon-limit E", "the new limit (required)", float, required=True)
    add_flag(parser, "--delta D", "the δ at which the limit holds (default: as it was)", float)
