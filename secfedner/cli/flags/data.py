"""The flags of `data`, and those that say how to read annotated files."""

from argparse import ArgumentParser
from pathlib import Path

from secfedner.cli.flags.common import (
    ENCODING_HELP,
    JSON_HELP,
    PATHS_HELP,
    add_flag,
    add_model_options,
    split_names,
)
from secfedner.cli.flags.redaction import add_redaction_flags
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
        "the word vectors to download (glove or glove-cased for English, or fasttext- and a "
        f"language code, such as fasttext-es), or the corpus ({', '.join(CORPORA)})"
    )
    add_flag(parser, "name NAME", help)
    help = "download from this mirror: the address of the vectors' file, or of the corpus's folder"
    parser.add_argument("--url", help=help)
    help = "the folder for a corpus (default: data/NAME); vectors always go into the cache"
    add_flag(parser, "--out DIR", help, Path)


def add_sample_options(parser: ArgumentParser) -> None:
    """Choose whole patients to annotate next, as pre-annotated Label Studio tasks."""
    add_model_options(parser)
    add_flag(parser, "files FILE", "raw notes: files or folders that redact reads", Path, nargs="+")
    help = "a new file for the tasks, which contains the unredacted text (required)"
    add_flag(parser, "--out FILE", help, Path, required=True)
    add_flag(parser, "--notes N", "about how many notes to choose (default: 50)", int, default=50)
    help = "the share of them that is for testing, and chosen at random (default: 0.3)"
    add_flag(parser, "--test-share P", help, float, default=0.3)
    help = "earlier exports or tasks, as JSON, whose patients are skipped"
    add_flag(parser, "--done EXPORT", help, Path, action="extend", nargs="+")
    add_flag(parser, "--encoding NAME", ENCODING_HELP, str.lower)
    help = "the column that holds the notes, which is required for a table; can be repeated"
    add_flag(parser, "--text-field NAME", help, action="append")
    add_redaction_flags(parser, "--subject", "--known", "--profile", "--skip-unreadable")
    add_flag(parser, "--json", JSON_HELP)


def add_split_options(parser: ArgumentParser) -> None:
    """Split annotated notes by subject: for training and testing, or among sites."""
    add_flag(parser, "paths PATH", PATHS_HELP, Path, nargs="+")
    help = "the folder for train.jsonl, test.jsonl and the other parts (required)"
    add_flag(parser, "--out DIR", help, Path, required=True)
    help = (
        "the share of the subjects to test on (default: those whom `data sample` set aside, or 0.2 "
        "of other data)"
    )
    add_flag(parser, "--test-share P", help, float)
    help = "the share of the other subjects that becomes a dev set (default: 0)"
    add_flag(parser, "--dev-share P", help, float, default=0.0)
    add_flag(parser, "--sites N", "deal the training part to this many sites", int)
    add_flag(parser, "--json", JSON_HELP)
    add_reading_and_plan(parser)


def add_agree_options(parser: ArgumentParser) -> None:
    """Score two annotators against each other, and list where they differ."""
    add_flag(parser, "first FIRST", "one annotator's work, or an export with that of both", Path)
    add_flag(parser, "second SECOND", "the other annotator's work", Path, nargs="?")
    help = "the two to compare, by their names or numbers in the export, if it has more"
    add_flag(parser, "--annotators A,B", help, split_names)
    help = "list the differences in this new JSONL file, which contains the text around each"
    add_flag(parser, "--out FILE", help, Path)
    add_flag(parser, "--json", JSON_HELP)
    add_reading_and_plan(parser)


def add_curve_options(parser: ArgumentParser) -> None:
    """Say whether annotating more notes would help, from a learning curve."""
    add_flag(parser, "paths PATH", PATHS_HELP, Path, nargs="+")
    help = "the notes' language and country, such as en_GB (default: that of --plan, or as in run)"
    add_flag(parser, "--locale NAME", help)
    add_flag(parser, "--json", JSON_HELP)
    add_reading_and_plan(parser)
