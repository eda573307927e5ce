"""The flags of `data`, and those that say how to read annotated files."""

from argparse import ArgumentParser
from pathlib import Path

from secfedner.cli.flags.common import JSON_HELP, PATHS_HELP, add_flag
from secfedner.cli.flags.settings import add_reading_options
from secfedner.data.corpora import CORPORA
from secfedner.data.options import READING


def add_reading_and_plan(parser: ArgumentParser) -> None:
    headings = add_reading_options(parser)
    help = "take these reading options from a plan's TOML file; flags override it"
    headings.add(READING, "--plan FILE", help, Path)
    help = "also apply the reading options that --plan has for this site"
    headings.add(READING, "--as-site NAME", help)


def add_check_options(parser: ArgumentParser) -> None:
    """Count the documents and entities in annotated files, and report problems in reading them."""
    add_flag(parser, "paths PATH", f"{PATHS_HELP}, one for each site", Path, nargs="+")
    help = "test data, to check for text that is also in the training data; can be repeated"
    add_flag(parser, "--test PATH", help, Path, action="append")
    add_flag(parser, "--json", JSON_HELP)
    add_reading_and_plan(parser)


def add_convert_options(parser: ArgumentParser) -> None:
    """Convert annotated files to JSONL or to CoNLL columns."""
    add_flag(parser, "paths PATH", PATHS_HELP, Path, nargs="+")
    help = "the format to write (required)"
    parser.add_argument("--to", choices=["jsonl", "conll"], required=True, help=help)
    add_flag(parser, "--out FILE", "write to this new file (default: stdout)", Path)
    add_reading_and_plan(parser)


def add_get_options(parser: ArgumentParser) -> None:
    """Download public word vectors or a public annotated corpus."""
    help = (
        "the word vectors to download (glove for English, or fasttext- and a language code, such "
        f"as fasttext-es), or the corpus ({', '.join(CORPORA)})"
    )
    add_flag(parser, "name NAME", help)
    help = "download from this mirror: the address of the vectors' file, or of the corpus's folder"
    parser.add_argument("--url", help=help)
    help = "the folder for a corpus (default: data/NAME); vectors always go into the cache"
    add_flag(parser, "--out DIR", help, Path)
