"""The flags of `starter`."""

from argparse import ArgumentParser
from pathlib import Path

from secfedner.cli.flags.common import add_flag


def add_starter_options(parser: ArgumentParser) -> None:
    """Build a model from generated notes, with no annotation and no private text."""
    add_flag(parser, "locale LOCALE", "the language and country of your notes, such as en_GB")
    add_flag(parser, "--out DIR", "a new folder for the model and its card", Path, required=True)
    help = (
        "a public encoder, such as google-bert/bert-base-multilingual-cased, which makes the "
        "model better and much slower"
    )
    add_flag(parser, "--encoder NAME|FOLDER", help)
    help = "public word vectors: a file, or a name such as glove; repeat it for several tables"
    add_flag(parser, "--vectors FILE", help, action="append")
    help = "where the encoder runs: cpu (default), cuda or cuda:N"
    add_flag(parser, "--device D", help, default="cpu")
