"""The flags of `run`, `compare` and `distil`."""

import re
from argparse import ArgumentParser, ArgumentTypeError, BooleanOptionalAction
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any

from secfedner.cli.flags.common import JSON_HELP, MODEL_HELP, add_flag, split_names
from secfedner.cli.flags.data import add_reading_options

_SECURE_AGG_HELP = "secure aggregation, which masks each site's update before it is sent"
UNLABELLED_HELP = "text for the teacher to label: .txt files, folders of them, or JSONL"
NO_DP_HELP = (
    "accept a run with no noise that builds on a private model, or reads a data set with private "
    "runs; the data set's total ε becomes unbounded, and a data set with a limit refuses it"
)
KEEP_FEATURES_HELP = (
    "keep the encoder's cache for later runs; the text can be recovered from it (default: delete "
    "it when the command ends)"
)
_STUDENT_FLAGS = (
    *("--vocab", "--vectors", "--min-documents", "--model", "--rounds", "--seed", "--dataset"),
    *("--plan", "--out", "--workers", "--device"),
)
# These are one for the whole comparison.
_SINGLE = {"dev", "test", "plan", "out", "workers", "device", "dataset", "epsilon-limit"}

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
# Each row is a flag, its value's name and type, and its help. A flag that names a setting of the
# plan sets it, and the plan checks the value. A test compares each "(default N)" with the plan's.
_OPTIONS: dict[str, list[tuple[str, str, type, str]]] = {
    "data": [
        ("--dev", "PATH", Path, "annotated validation data, which is scored during training"),
        ("--test", "PATH", Path, "annotated test data, on which the finished model is scored"),
        ("--clients", "N", int, "the number of simulated sites that --train is split among "
            "(default 8); the demo corpus uses 4, and 1 means centralised training"),
        ("--split", "KIND", str, "how to split --train: uniform (default) for sites of equal "
            "size, or skewed for unequal ones"),
    ],
    "vocabulary": [
        ("--vocab", "MODE", str, "how words are represented: hashed (a trained table, indexed by "
            "keyed hashes), public (--vectors), hybrid (both), census (a trained row for each word "
            "that several sites use) or encoder (--encoder only); by default hashed, or else "
            "whichever suits --vectors, --encoder and --model"),
        ("--vectors", "FILE", Path, "public word vectors: a GloVe or word2vec text file (plain, "
            "gzip or zip), or a name that `data get` has downloaded, such as glove or fasttext-es"),
        ("--encoder", "NAME|FOLDER", str, "a pretrained transformer that supplies word features "
            "and is not trained further: a Hugging Face name, or a folder; works with any --vocab"),
        ("--encoder-revision", "COMMIT", str, "the encoder's commit on the Hugging Face hub, as 40 "
            "hex digits (default: the newest)"),
        ("--encoder-context", "KIND", str, "what the encoder reads at once: document (default) or "
            "sentence (default if the unit of privacy is the sentence, or no file marks "
            "documents)"),
        ("--encoder-precision", "KIND", str, "the encoder's arithmetic: int8 (default), or "
            "float32, which is slower"),
        ("--tokeniser", "KIND", str, "how text is split into words: fine, or conll for "
            "CoNLL-2003's rules (default: conll if all training files are already split into "
            "words, otherwise fine)"),
        ("--min-documents", "M", int, "protect rare words: a word trains its own rows of the "
            "hashed table only if M of a site's documents, or with --subject M of its subjects, "
            "contain it (default 2); not used with --epsilon, unless the unit is the site"),
        ("--census-min-sites", "K", int, "with --vocab census, the number of sites that must use a "
            "word for it to enter the vocabulary: at least 3 (default 3)"),
        ("--census-max-words", "N", int, "with --vocab census, an upper bound on the number of "
            "distinct words at all sites together (default 100000)"),
    ],
    "training": [
        ("--model", "KIND", str, "the kind of model: bilstm (default), linear (a linear CRF, and "
            "the usual default with --epsilon), or combined, which trains both"),
        ("--preset", "NAME", str, "use the settings of the paper Federated Named Entity "
            "Recognition: paper, or paper-summed, which sums a batch's loss; both train on --dev "
            "too"),
        ("--from", "MODEL", Path, "start from this trained model; with one site and no --epsilon, "
            "fine-tune it"),
        ("--words", "N", int, "the approximate number of training words at all sites together, "
            "which selects the training defaults; every party sees it (default: counted from the "
            "data)"),
        ("--rounds", "R", int, "the number of federated training rounds (default: 300; 160 from "
            "150,000 words on; 100 with --encoder; 60 for the linear model; 60 to 200 with "
            "--epsilon; up to 800 with one site)"),
        ("--local-epochs", "E", float, "the number of passes that a site makes over its data in "
            "each round (default 0.13); the default differs for the linear model, for one site and "
            "from 150,000 words on"),
        ("--batch-size", "B", int, "the most sentences in one training step at a site (default "
            "20); the linear model uses 12"),
        ("--learning-rate", "RATE", float, "the learning rate of SGD at the sites (default: 0.1 "
            "with a hashed vocabulary alone, otherwise 0.05; for the linear model 1.5, or 0.3 with "
            "--vectors)"),
        ("--variation", "SHARE", float, "the share of training sentences that are changed to lower "
            "or upper case, or get a new line break, so that the model learns such text (default "
            "0.2)"),
        ("--global-step", "KIND", str, "how each round's averaged update is applied to the model: "
            "adam (default), or plain for plain FedAvg"),
        ("--seed", "S", int, "the random seed for the initial weights, and in a simulation for the "
            "split and the batches; keys never come from it (default 1)"),
    ],
    "privacy": [
        ("--max-dropouts", "K", int, "the number of sites that may be missing from a round without "
            "stopping it (default 0)"),
        ("--colluders", "C", int, "the number of sites that are assumed to collude with the "
            "coordinator; secure aggregation and shared noise allow for this many (default 1)"),
        ("--simulate-dropout", "RATE", float, "simulate failures: the probability that a site "
            "drops out of a round (default: 0)"),
    ],
    "differential privacy": [
        ("--epsilon", "E", float, "train with differential privacy, and add enough noise to keep "
            "the whole run within this ε; a smaller ε is more private (default: off)"),
        ("--delta", "D", float, "the δ of the guarantee (default 1e-05); above 10,000 units the "
            "default falls, to stay within a tenth of one over their number"),
        ("--dp-unit", "UNIT", str, "the unit that ε protects: sentence, document, subject (such as "
            "a patient) or site; the first two protect no person (default: subject)"),
        ("--dp-noise", "KIND", str, "who adds the noise: shared (default), where each site adds a "
            "part, or local, where each adds all of it and so relies on no other site"),
        ("--dp-units", "N", int, "the approximate number of units at all sites together; every "
            "party sees it (default: counted from the data)"),
        ("--sample-rate", "RATE", float, "the probability that a unit is used in a round (default: "
            "chosen from --dp-units)"),
        ("--warm-start", "N", int, "the number of generated notes to train on first, which costs "
            "no ε (default for the linear model: 4000; 1500 with --vectors; 400 with --encoder)"),
        ("--locale", "NAME", str, "the language and country of the generated notes (default: es_ES "
            "if the labels have Spanish names, otherwise en_US)"),
        ("--public-examples", "PATH", Path, "annotated text to train on first; ε does not cover "
            "it, so give only text that anyone may read"),
        ("--dataset", "NAME", str, "a name for the training data; the privacy ledger adds up the ε "
            "of all runs that give the same name (default: runs are not added up)"),
        ("--epsilon-limit", "E", float, "refuse any run that would take the total ε of --dataset "
            "past E; the limit is stored, and only `ledger loosen` raises it"),
    ],
    "running": [
        ("--plan", "FILE", Path, "read settings from this TOML file; flags override it"),
        ("--out", "DIR", Path, "the folder for the model, the report and the checkpoints (default: "
            "a new folder under runs/)"),
        ("--workers", "W", int, "the number of training processes (default: one for each core, or "
            "1 with a GPU)"),
        ("--device", "D", str, "where the encoder and local training run: cpu (default), cuda or "
            "cuda:N"),
    ],
}
# The help of those flags, where it differs in another command.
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


def add_run_options(parser: ArgumentParser, own_help: dict[str, str] | None = None) -> None:
    """Train a tagger across several sites, all simulated on this machine."""
    groups = _add_shared_options(parser, lambda _, kind: kind, own_help or {})
    add_reading_options(parser)
    help = "the entity types to learn (default: those in the data, or those of the --from model)"
    add_flag(groups["data"], "--labels PER,LOC,...", help, split_names)
    help = f"whether to use {_SECURE_AGG_HELP} (default: on)"
    add_flag(groups["privacy"], "--secure-agg", help, action=BooleanOptionalAction)


def add_distil_options(parser: ArgumentParser) -> None:
    """Train a small, fast model (the student) on text that a large model (the teacher) labels."""
    parser.usage = "%(prog)s TEACHER [--unlabelled PATH... | --site-unlabelled PATH...] [options]"
    add_flag(parser, "teacher_path TEACHER", f"the teacher: {MODEL_HELP}", Path)
    data, many = parser.add_argument_group("data"), {"nargs": "+", "action": "extend"}
    for usage, help in (
        ("--unlabelled PATH", UNLABELLED_HELP),
        ("--train PATH", "annotated files or folders to train on as well, with their own labels"),
        ("--site-unlabelled PATH", "like --unlabelled, but one file or folder for each site"),
        ("--site PATH", "each site's annotated file or folder, in the order of --site-unlabelled"),
    ):
        add_flag(data, usage, help, Path, **many)
    add_some_options(data, ("--dev", "--test"))
    add_flag(
        parser, "--encoder NAME|FOLDER", "where to find the teacher's encoder, if it has moved"
    )
    student = parser.add_argument_group("the student")
    add_some_options(student, _STUDENT_FLAGS, _STUDENT_HELP)
    add_flag(student, "--resume", "continue the run in --out from its last checkpoint")
    add_flag(student, "--json", JSON_HELP)
    add_flag(student, "--no-dp", NO_DP_HELP)
    add_flag(student, "--keep-features", KEEP_FEATURES_HELP)
    add_reading_options(parser)


def _add_shared_options(
    parser: ArgumentParser,
    type_of: Callable[[str, type], Any],
    own_help: dict[str, str],
    without: Collection[str] = (),
) -> dict[str, Any]:
    """Add what `compare` takes too, and return the groups by title."""
    parser.usage = "%(prog)s [--train PATH... | --site PATH...] [options]"
    groups = {title: parser.add_argument_group(title) for title in _OPTIONS}
    for flag, help in _SOURCES.items():
        add_flag(groups["data"], f"{flag} PATH", help, Path, nargs="+", action="extend")
    for title, options in _OPTIONS.items():
        for flag, metavar, kind, usual in options:
            if flag not in without:
                help = own_help.get(flag, usual)
                add_flag(groups[title], f"{flag} {metavar}", help, type_of(flag, kind))
    help = "continue the run in --out, or else the newest one under runs/, from its last checkpoint"
    add_flag(groups["running"], "--resume", own_help.get("--resume", help))
    add_flag(groups["running"], "--json", JSON_HELP)
    add_flag(groups["differential privacy"], "--no-dp", NO_DP_HELP)
    add_flag(groups["running"], "--keep-features", KEEP_FEATURES_HELP)
    return groups


def add_some_options(
    parser: Any, flags: Collection[str], own_help: dict[str, str] | None = None
) -> None:
    for flag, metavar, kind, help in (row for rows in _OPTIONS.values() for row in rows):
        if flag in flags:
            add_flag(parser, f"{flag} {metavar}", (own_help or {}).get(flag, help), kind)


def add_compare_options(parser: ArgumentParser) -> None:
    """Train with every combination of several settings, and print the scores in one table."""
    parser.epilog = (
        "Give a setting, --vectors or --encoder a comma-separated list of values, in which none "
        "stands for the default. For example: --vocab public,hashed --clients 1,8,32 --epsilon "
        "none,8,1. With nothing else to compare, it compares --vocab public,hashed."
    )
    groups = _add_shared_options(
        parser, type_of, _COMPARE_HELP, without=["--from", "--public-examples"]
    )
    add_reading_options(parser, lambda kind: lambda text: [kind(text)])
    privacy, help = groups["privacy"], f"{_SECURE_AGG_HELP}: on (default), off, or on,off for both"
    add_flag(privacy, "--secure-agg on,off", help, list_of(switch), nargs="?", const=[True])
    help = "the same as --secure-agg off"
    add_flag(
        privacy, "--no-secure-agg", help, dest="secure_agg", action="store_const", const=[False]
    )
    help = "also train a model on each site's data alone, and score it on the common test set"
    add_flag(groups["running"], "--alone", help)


def type_of(flag: str, kind: type) -> Callable[[str], Any]:
    if flag == "--vectors":
        # A file's own name may hold a comma.
        return lambda text: [_vectors(text)] if Path(text).is_file() else list_of(_vectors)(text)
    if flag == "--encoder":
        return lambda text: [_encoder(text)] if Path(text).is_dir() else list_of(_encoder)(text)
    return kind if flag[2:] in _SINGLE else list_of(kind)


def list_of(kind: Callable[[str], Any]) -> Callable[[str], list[Any]]:
    def parse(text: str) -> list[Any]:
        values = []
        for item in map(str.strip, text.split(",")):
            if not item:
                raise ArgumentTypeError("an item is empty. Write a list like 1,2,3")
            try:
                values.append(None if item.lower() == "none" else kind(item))
            except ValueError:
                wanted = "a whole number" if kind is int else "a number"
                raise ArgumentTypeError(f"{item!r} is not {wanted}, or none") from None
        return list(dict.fromkeys(values))

    return parse


def switch(text: str) -> bool:
    if text not in ("on", "off"):
        raise ArgumentTypeError("give on, off or on,off")
    return text == "on"


def _encoder(text: str) -> str:
    return str(Path(text).absolute()) if Path(text).is_dir() else text


def _vectors(text: str) -> str:
    """Absolute, so that --resume finds the file from any folder."""
    is_a_name = text == "glove" or re.fullmatch("fasttext-[a-z]{2,3}", text)
    return text if is_a_name and not Path(text).is_file() else str(Path(text).absolute())
