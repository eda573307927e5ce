"""The flags of `evaluate`."""

from argparse import ArgumentParser
from pathlib import Path

from secfedner.cli.flags.common import (
    JSON_HELP,
    PATHS_HELP,
    PROFILE_HELP,
    add_flag,
    add_model_options,
    split_names,
)
from secfedner.cli.flags.data import add_reading_and_plan


def add_evaluate_options(parser: ArgumentParser) -> None:
    """Score a model on annotated data, and measure what redaction with it would miss."""
    add_model_options(parser)
    add_flag(
        parser, "paths PATH", f"{PATHS_HELP} that the model was not trained on", Path, nargs="+"
    )
    help = "write the entities that the model missed to this new JSONL file; it contains their text"
    add_flag(parser, "--misses FILE", help, Path)
    add_flag(parser, "--profile FILE", PROFILE_HELP, Path)
    help = "the labels of direct identifiers, which also get scores of their own; * is a wildcard"
    add_flag(parser, "--direct LABEL,...", help, split_names)
    help = (
        "find the lowest --recall at which, with 95%% confidence, at most this share of new "
        "subjects have a note in which redaction leaves part of an entity, such as 0.05"
    )
    add_flag(parser, "--max-leak SHARE", help, float)
    help = (
        "state that none of these notes, and no note of their subjects, was used to train or tune "
        "the model; --max-leak and --card need this where it cannot be checked"
    )
    add_flag(parser, "--unseen", help)
    help = "write a model card with these figures to this new .html or .md file"
    add_flag(parser, "--card FILE", help, Path)
    add_flag(parser, "--intended-use TEXT", "what the model will be used for, to state on the card")
    help = "the language of the notes, to state on the card"
    add_flag(parser, "--language NAME", help)
    add_flag(parser, "--json", JSON_HELP)
    add_reading_and_plan(parser)
