"""The flags of `run`, `compare` and `distil`."""

import itertools
import re
from argparse import Action, ArgumentParser, Namespace
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from secfedner.cli.flags.common import JSON_HELP, MODEL_HELP, add_flag
from secfedner.cli.flags.settings import (
    SETTING_FLAGS,
    Headings,
    Parse,
    Values,
    add_settings,
    list_of,
)
from secfedner.data.options import READING
from secfedner.plan.fields import DATA, PRIVACY, TRAINING, VOCABULARY

UNLABELLED_HELP = "text for the teacher to label: any files or folders that redact reads"
RUNNING = "running"
_USUAL = (
    *("--train", "--site", "--dev", "--test", "--subject", "--epsilon", "--dataset", "--vectors"),
    *("--encoder", "--rounds", "--out", "--resume"),
)
_STUDENT_SETTINGS = ("vocab", "stand_ins", "locale", "min_documents", "model", "rounds", "seed")
_STUDENT_OPTIONS = (
    *("--dev", "--test", "--vectors", "--dataset", "--no-dp", "--plan", "--out", "--workers"),
    *("--device", "--keep-features", "--resume", "--json"),
)


class _Option(NamedTuple):
    """A flag that is no setting of the plan, since it differs from site to site."""

    group: str
    usage: str
    parse: Parse | None
    help: str


# fmt: off
_SOURCES = {
    "--train": "annotated files or folders to pool, and split among --clients simulated sites "
        "(default, if there is no --site: a generated demo corpus)",
    "--site": "one annotated file or folder for each site",
    "--site-test": "each site's own test data, in the order of --site, to measure whether the site "
        "gains from joining",
    "--site-dev": "each site's own validation data, in the order of --site; a site's fine-tuned "
        "model is used only if it scores higher on this data",
}
_OPTIONS = (
    _Option(DATA, "--dev PATH", Path, "annotated validation data, which is scored during training"),
    _Option(DATA, "--test PATH", Path, "annotated test data, on which the finished model is "
        "scored"),
    _Option(VOCABULARY, "--vectors FILE", Path, "public word vectors: a GloVe or word2vec text "
        "file (plain, gzip or zip), or a name that `data get` has downloaded, such as glove or "
        "fasttext-es; repeat the flag to read several tables side by side"),
    _Option(VOCABULARY, "--encoder NAME|FOLDER", str, "a pretrained transformer that supplies word "
        "features and is not trained further: a Hugging Face name, or a folder; works with any "
        "--vocab"),
    _Option(TRAINING, "--from MODEL", Path, "start from starter:LOCALE, or from this trained "
        "model; with one site and no --epsilon, fine-tune that"),
    _Option(PRIVACY, "--public-examples PATH", Path, "annotated text to train on first; ε does not "
        "cover it, so give only text that anyone may read"),
    _Option(PRIVACY, "--dataset NAME", str, "a name for the training data; the privacy ledger adds "
        "up the ε of all runs that give the same name (default: runs are not added up)"),
    _Option(PRIVACY, "--epsilon-limit E", float, "refuse any run that would take the total ε of "
        "--dataset past E; the limit is stored, and only `ledger loosen` raises it"),
    _Option(PRIVACY, "--no-dp", None, "accept a run with no noise that builds on a private model, "
        "or reads a data set with private runs; the data set's total ε becomes unbounded, and a "
        "data set with a limit refuses it"),
    _Option(RUNNING, "--plan FILE", Path, "read settings from this TOML file; flags override it"),
    _Option(RUNNING, "--out DIR", Path, "the folder for the model, the report and the checkpoints "
        "(default: a new folder under runs/)"),
    _Option(RUNNING, "--resume", None, "continue the run in --out, or else the newest one under "
        "runs/, from its last checkpoint"),
    _Option(RUNNING, "--workers W", int, "the number of training processes (default: one for each "
        "core, or 1 with a GPU)"),
    _Option(RUNNING, "--device D", str, "where the encoder and local training run: cpu (default), "
        "cuda or cuda:N"),
    _Option(RUNNING, "--keep-features", None, "keep the encoder's cache for later runs; the text "
        "can be recovered from it (default: delete it when the command ends)"),
    _Option(RUNNING, "--json", None, JSON_HELP),
)
# The help of a flag, where it differs in another command.
_COMPARE_HELP = {
    "--out": "the folder for the comparison and its runs (default: a new folder under runs/)",
    "--resume": "continue the comparison in --out, or else the newest one under runs/",
}
_STUDENT_HELP = {
    "--model": "the kind of model: bilstm (default), linear (a linear CRF), or combined (both)",
    "--rounds": "the number of training rounds (default: as in `secfedner run`)",
    "--dataset": "a name for the training data in the privacy ledger; a student has no ε, so that "
        "data set's total becomes unbounded",
}
# fmt: on


def add_run_options(
    parser: ArgumentParser,
    own_help: Mapping[str, str] | None = None,
    listed: bool = False,
    without: Collection[str] = (),
) -> None:
    """Train a tagger across several sites, all simulated on this machine."""
    parser.usage = "%(prog)s [--train PATH... | --site PATH...] [options]"
    headings = Headings(parser, _USUAL)
    for flag, help in _SOURCES.items():
        headings.add(DATA, f"{flag} PATH", help, Path, nargs="+", action="extend")
    options = {option.usage.split()[0] for option in _OPTIONS} - set(without)
    add_options(headings, options, own_help, listed)
    add_settings(headings, SETTING_FLAGS, listed=listed)


def add_options(
    headings: Headings,
    flags: Collection[str],
    own_help: Mapping[str, str] | None = None,
    listed: bool = False,
) -> None:
    list_parsers = {"--vectors": _vectors_list, "--encoder": _encoder_list} if listed else {}
    for option in _OPTIONS:
        flag = option.usage.split()[0]
        if flag in flags:
            help = (own_help or {}).get(flag, option.help)
            more: dict[str, Any] = {}
            if flag == "--vectors":
                more["action"] = _BesideEach if listed else "append"
            parse = list_parsers.get(flag, option.parse)
            headings.add(option.group, option.usage, help, parse, **more)


def add_compare_options(parser: ArgumentParser) -> None:
    """Train with every combination of several settings, and print the scores in one table."""
    parser.epilog = (
        "Give a setting, --vectors or --encoder a comma-separated list of values, in which none "
        "stands for the default. For example: --vocab public,hashed --clients 1,8,32 --epsilon "
        "none,8,1. With nothing else to compare, it compares --vocab public,hashed,census "
        "--stand-ins on,off --epsilon none,3, less what cannot be run."
    )
    add_run_options(parser, _COMPARE_HELP, listed=True, without=["--from", "--public-examples"])
    help = "also train a model on each site's data alone, and score it on the common test set"
    add_flag(parser, "--alone", help)
    help = (
        "also train each row with invented names planted in the data, and show beside its F1 how "
        "many another site finds; this takes a little over twice as long"
    )
    add_flag(parser, "--measure", help)


def add_distil_options(parser: ArgumentParser) -> None:
    """Train a small, fast model (the student) on text that a large model (the teacher) labels."""
    parser.usage = "%(prog)s TEACHER [--unlabelled PATH... | --site-unlabelled PATH...] [options]"
    add_flag(parser, "teacher_path TEACHER", f"the teacher: {MODEL_HELP}", Path)
    help = "where to find the teacher's encoder, if it has moved"
    add_flag(parser, "--encoder NAME|FOLDER", help)
    headings = Headings(parser)
    for usage, help in (
        ("--unlabelled PATH", UNLABELLED_HELP),
        ("--train PATH", "annotated files or folders to train on as well, with their own labels"),
        ("--site-unlabelled PATH", "like --unlabelled, but one file or folder for each site"),
        ("--site PATH", "each site's annotated file or folder, in the order of --site-unlabelled"),
    ):
        headings.add(DATA, usage, help, Path, nargs="+", action="extend")
    add_options(headings, _STUDENT_OPTIONS, _STUDENT_HELP)
    own = [f for f in SETTING_FLAGS if f.name in _STUDENT_SETTINGS or f.group == READING]
    add_settings(headings, own, own_help=_STUDENT_HELP)


class _BesideEach(Action):
    """Where --vectors takes a list, a repeat puts each of its tables beside each earlier choice."""

    def __call__(self, _: ArgumentParser, given: Namespace, values: Any, __: Any = None) -> None:
        choices = Values()
        for earlier, table in itertools.product(given.vectors or [None], values):
            tables = [*earlier, table] if isinstance(earlier, list) else [earlier, table]
            tables = list(filter(None, tables))
            choices.append(tables if len(tables) > 1 else earlier or table)
        given.vectors = choices


def _vectors_list(text: str) -> Values:
    """A file's own name may hold a comma."""
    return Values([_vectors(text)] if Path(text).is_file() else list_of(_vectors)(text))


def _encoder_list(text: str) -> Values:
    return Values([_encoder(text)] if Path(text).is_dir() else list_of(_encoder)(text))


def _encoder(text: str) -> str:
    return str(Path(text).absolute()) if Path(text).is_dir() else text


def _vectors(text: str) -> str:
    """Absolute, so that --resume finds the file from any folder."""
    is_a_name = re.fullmatch("glove|glove-cased|fasttext-[a-z]{2,3}", text)
    return text if is_a_name and not Path(text).is_file() else str(Path(text).absolute())
