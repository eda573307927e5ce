"""The flags of `data`, and those that say how to read annotated files."""

from argparse import ArgumentParser, ArgumentTypeError
from collections.abc import Callable
from pathlib import Path
from typing import Any

from secfedner.cli.flags.common import ENCODING_HELP, JSON_HELP, PATHS_HELP, add_flag, split_names
from secfedner.data.corpora import CORPORA


def _label_map(text: str) -> dict[str, str]:
    pairs = [split_names(pair.replace("=", ",")) for pair in text.split(",")]
    if not all(len(pair) == 2 and all(pair) for pair in pairs):
        raise ArgumentTypeError("write it like PATIENT=PER,NAME=PER")
    if len(mapping := {pair[0]: pair[1] for pair in pairs}) < len(pairs):
        raise ArgumentTypeError("a label is mapped twice. Give each once")
    return mapping


def _column(text: str) -> int | str:
    return int(text) if text.isdecimal() else text


# fmt: off
# Each row is a flag with its value's name, the value's type, and the help.
_READING_FLAGS: list[tuple[str, Callable[[str], Any], str]] = [
    ("--format NAME", str, "the files' format: columns, csv, brat, jsonl, doccano, prodigy, "
        "label-studio, huggingface, i2b2, uima, webanno, bioc, pubtator, spacy, parquet or tab "
        "(default: detected)"),
    ("--encoding NAME", str.lower, ENCODING_HELP),
    ("--offsets UNIT", str, "how the annotation tool counted entity offsets: code-points "
        "(default), utf-16, bytes, graphemes, lf or crlf (a line end as one character or as two), "
        "or inclusive (the end points at the last character)"),
    ("--text-field NAME", str, "the JSON key or CSV column that holds the text or the words "
        "(default: detected)"),
    ("--tag-column COLUMN", _column, "the column that holds the tags: its number (from 1), its "
        "heading or its JSON key (default: detected)"),
    ("--tag-names O,B-PER,...", split_names, "if the tags are integers, the names of 0, 1, 2 and "
        "so on"),
    ("--subject FIELD", str, "the field that identifies the person whom a document is about, such "
        "as patient_id; folder, for the name of each file's folder; folder:LEVEL, if folders are "
        "nested (1 is those directly in the one given); or none"),
    ("--layer NAME", str, "the annotation layer to read, if a file has several"),
    ("--annotator NAME", str, "the annotator whose work to read, if a file has several; or the "
        "word all, for what any of them marked"),
    ("--label-map OLD=NEW,...", _label_map, "rename labels, as in PATIENT=PER; rename a label to O "
        "to ignore its entities"),
]
# fmt: on


def add_reading_options(
    parser: ArgumentParser, wrap: Callable[[Any], Any] = lambda kind: kind
) -> Any:
    group = parser.add_argument_group("reading annotated files")
    for usage, kind, help in _READING_FLAGS:
        add_flag(group, usage, help, wrap(kind))
    return group


def add_reading_and_plan(parser: ArgumentParser) -> None:
    group = add_reading_options(parser)
    help = "take these reading options from a plan's TOML file; flags override it"
    add_flag(group, "--plan FILE", help, Path)
    add_flag(
        group, "--as-site NAME", "also apply the reading options that --plan has for this site"
    )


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
