"""What the flags of several commands share."""

from argparse import ArgumentParser
from pathlib import Path
from typing import Any

ENCODING_HELP = "the files' text encoding, such as cp1252 (default: UTF-8)"
JSON_HELP = "print the result to stdout as one JSON object"
MODEL_HELP = "a run folder, or the model/ folder inside it"
PATHS_HELP = "annotated files or folders"
PROFILE_HELP = (
    "a redaction profile: a TOML file that says what replaces each label, and what to look for "
    "besides the model's entities (default: use every built-in pattern, and write [LABEL])"
)


def add_flag(parser: Any, usage: str, help: str, kind: Any = None, **more: Any) -> None:
    """`usage` is like `--out DIR`. Without the name of a value, it is a switch."""
    name, _, value = usage.partition(" ")
    usual = {"metavar": value, "type": kind} if value else {"action": "store_true"}
    parser.add_argument(name, help=help, **usual | more)


def add_model_options(parser: ArgumentParser) -> None:
    add_flag(
        parser,
        "model MODEL",
        f"{MODEL_HELP}; or starter:LOCALE, as in starter:en_GB, which needs no training; "
        "or rules, for no model",
        Path,
    )
    help = "where to find the model's word vectors, if they are not on this machine or have moved"
    add_flag(parser, "--vectors FILE", help, Path, action="append")
    help = "where to find the model's encoder, if it is not on this machine or has moved"
    add_flag(parser, "--encoder NAME|FOLDER", help)
    add_flag(parser, "--device D", "where the model's encoder runs: cpu (default), cuda or cuda:N")
    help = (
        "find more entities, at lower precision: also tag each word whose probability of being "
        "outside every entity is below P, such as 0.99 (default: off)"
    )
    add_flag(parser, "--recall P", help, float)


def split_names(text: str) -> list[str]:
    return [name.strip() for name in text.split(",")]
