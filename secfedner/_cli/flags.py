"""Every command's flags. This imports nothing heavy, so that --help is quick.

A function's docstring is its command's help. The CLI reference is generated from this file.
"""

import re
from argparse import SUPPRESS, ArgumentParser, ArgumentTypeError, BooleanOptionalAction
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any

from secfedner._data.corpora import CORPORA

_ENCODING_HELP = "the files' text encoding, such as utf-8 or cp1251 (default: detected)"
_JSON_HELP = "print the result to stdout as one JSON object"
_MODEL_HELP = "a run folder, or the model/ folder inside it"
_PATHS_HELP = "annotated files or folders"
_PROFILE_HELP = (
    "a redaction profile: a TOML file that says what replaces each label, and what to look for "
    "besides the model's entities (default: use every built-in pattern, and write [LABEL])"
)
_SECURE_AGG_HELP = "secure aggregation, which masks each site's update before it is sent"
_UNLABELLED_HELP = "text for the teacher to label: .txt files, folders of them, or JSONL"
# The rest of run's flags are about a simulation, or are each site's own.
_PLAN_FLAGS = (
    *("--vocab", "--vectors", "--tokeniser", "--census-min-sites", "--census-max-words"),
    *("--rounds", "--local-epochs", "--batch-size", "--learning-rate", "--global-step", "--seed"),
    *("--max-dropouts", "--colluders", "--epsilon", "--delta", "--dp-unit", "--dp-noise"),
    *("--dp-units", "--sample-rate", "--min-documents", "--variation", "--plan"),
    *("--encoder", "--encoder-revision", "--encoder-context", "--encoder-precision"),
    *("--model", "--warm-start", "--locale", "--public-examples", "--words"),
)
_STUDENT_FLAGS = (
    *("--vocab", "--vectors", "--min-documents", "--model", "--rounds", "--seed", "--dataset"),
    *("--plan", "--out", "--workers", "--device"),
)
_SITE_FLAGS = (
    *("--dev", "--test", "--vectors", "--encoder", "--from", "--public-examples"),
    *("--dataset", "--epsilon-limit", "--device"),
)
# These are one for the whole comparison.
_SINGLE = {"dev", "test", "plan", "out", "workers", "device", "dataset", "epsilon-limit"}

# The formatter would give each cell of these tables its own line.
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
            "word for it to enter the vocabulary (default 3)"),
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
        ("--delta", "D", float, "the δ of the guarantee; keep it well below one over the number of "
            "units (default 1e-05)"),
        ("--dp-unit", "UNIT", str, "the unit that ε protects: sentence, document, subject (such as "
            "a patient) or site (default: subject if --subject is given and --dp-units is not; "
            "otherwise sentence, which does not protect a person)"),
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
        ("--epsilon-limit", "E", float, "stop training before the total ε of --dataset exceeds E; "
            "the limit is stored, and applies to later runs too"),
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
_AUDIT_HELP = {
    "--out": "write audit.html and audit.json to this folder (default: write no files, or with "
        "--measure use a new folder under runs/)",
    "--resume": "audit the run that `secfedner run --resume` would continue, if there is one",
}
_STUDENT_HELP = {
    "--model": "the kind of model: bilstm (default), linear (a linear CRF), or combined (both)",
    "--rounds": "the number of training rounds (default: as in `secfedner run`)",
    "--dataset": "a name for the training data in the privacy ledger; a student has no ε, so that "
        "data set's total becomes unbounded",
}
_COORDINATOR_HELP = {
    "--tokeniser": "how text is split into words: fine (default), or conll for CoNLL-2003's rules",
    "--encoder-context": "what the encoder reads at once: document (default), or sentence, which "
        "is for files that mark no documents (default if the unit of privacy is the sentence)",
    "--words": "the approximate number of training words at all sites together, which selects the "
        "training defaults; every party sees it (default: use the defaults for a small corpus)",
    "--dp-unit": "the unit that ε protects: sentence (default, which does not protect a person), "
        "document, subject (such as a patient) or site",
    "--dp-units": "the approximate number of units at all sites together; every party sees it "
        "(required with --epsilon, unless the unit is the site)",
}
_SITE_HELP = {
    "--vectors": "this site's copy of the plan's word vectors, if the plan has any",
    "--encoder": "the plan's encoder, if it has one: a Hugging Face name, or a folder",
    "--from": "this site's copy of the model that the plan starts from, if it names one",
    "--public-examples": "the plan's public examples, if it has any; only the site whose name "
        "sorts first needs them",
    "--dataset": "a name for this site's training data; the privacy ledger adds up the ε of all "
        "runs that give the same name (default: site-NAME, with this site's name)",
}
# fmt: on


def add_run_options(parser: ArgumentParser, own_help: dict[str, str] | None = None) -> None:
    """Train a tagger across several sites, all simulated on this machine."""
    groups = _add_shared_options(parser, lambda _, kind: kind, own_help or {})
    _add_reading_options(parser)
    help = "the entity types to learn (default: those in the data, or those of the --from model)"
    _add(groups["data"], "--labels PER,LOC,...", help, _names)
    help = f"whether to use {_SECURE_AGG_HELP} (default: on)"
    _add(groups["privacy"], "--secure-agg", help, action=BooleanOptionalAction)


def add_distil_options(parser: ArgumentParser) -> None:
    """Train a small, fast model (the student) on text that a large model (the teacher) labels."""
    parser.usage = "%(prog)s TEACHER [--unlabelled PATH... | --site-unlabelled PATH...] [options]"
    _add(parser, "teacher_path TEACHER", f"the teacher: {_MODEL_HELP}", Path)
    data, many = parser.add_argument_group("data"), {"nargs": "+", "action": "extend"}
    for usage, help in (
        ("--unlabelled PATH", _UNLABELLED_HELP),
        ("--train PATH", "annotated files or folders to train on as well, with their own labels"),
        ("--site-unlabelled PATH", "like --unlabelled, but one file or folder for each site"),
        ("--site PATH", "each site's annotated file or folder, in the order of --site-unlabelled"),
    ):
        _add(data, usage, help, Path, **many)
    _add_some_options(data, ("--dev", "--test"))
    _add(parser, "--encoder NAME|FOLDER", "where to find the teacher's encoder, if it has moved")
    student = parser.add_argument_group("the student")
    _add_some_options(student, _STUDENT_FLAGS, _STUDENT_HELP)
    _add(student, "--resume", "continue the run in --out from its last checkpoint")
    _add(student, "--json", _JSON_HELP)
    _add_reading_options(parser)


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
        _add(groups["data"], f"{flag} PATH", help, Path, nargs="+", action="extend")
    for title, options in _OPTIONS.items():
        for flag, metavar, kind, usual in options:
            if flag not in without:
                help = own_help.get(flag, usual)
                _add(groups[title], f"{flag} {metavar}", help, type_of(flag, kind))
    help = "continue the run in --out, or else the newest one under runs/, from its last checkpoint"
    _add(groups["running"], "--resume", own_help.get("--resume", help))
    _add(groups["running"], "--json", _JSON_HELP)
    return groups


def _add_some_options(
    parser: Any, flags: Collection[str], own_help: dict[str, str] | None = None
) -> None:
    for flag, metavar, kind, help in (row for rows in _OPTIONS.values() for row in rows):
        if flag in flags:
            _add(parser, f"{flag} {metavar}", (own_help or {}).get(flag, help), kind)


def add_compare_options(parser: ArgumentParser) -> None:
    """Train with every combination of several settings, and print the scores in one table."""
    parser.epilog = (
        "Give a setting, --vectors or --encoder a comma-separated list of values, in which none "
        "stands for the default. For example: --vocab public,hashed --clients 1,8,32 --epsilon "
        "none,8,1. With nothing else to compare, it compares --vocab public,hashed."
    )
    groups = _add_shared_options(
        parser, _type_of, _COMPARE_HELP, without=["--from", "--public-examples"]
    )
    _add_reading_options(parser, lambda kind: lambda text: [kind(text)])
    privacy, help = groups["privacy"], f"{_SECURE_AGG_HELP}: on (default), off, or on,off for both"
    _add(privacy, "--secure-agg on,off", help, _list_of(_switch), nargs="?", const=[True])
    help = "the same as --secure-agg off"
    _add(privacy, "--no-secure-agg", help, dest="secure_agg", action="store_const", const=[False])
    help = "also train a model on each site's data alone, and score it on the common test set"
    _add(groups["running"], "--alone", help)


def add_audit_options(parser: ArgumentParser) -> None:
    """Report who could learn what from a planned or finished training run."""
    help = "a plan's TOML file, or a run folder (default: the plan that the flags below describe)"
    _add(parser, "target PLAN|RUN_DIR", help, Path, nargs="?")
    help = (
        "also measure leakage: train with invented names planted in the data, and try to recover "
        "them from what each party receives; this takes a little longer than the run would"
    )
    _add(parser, "--measure", help)
    parser.add_argument(
        "--fail-on",
        choices=("low", "medium", "high", "never"),
        default="high",
        help="exit with status 1 if a finding is at least this severe (default: high)",
    )
    add_run_options(parser, _AUDIT_HELP)
    parser.usage = "%(prog)s [PLAN|RUN_DIR] [--measure] [run's options]"


def add_tag_options(parser: ArgumentParser) -> None:
    """Find the entities in plain text, and print one line of JSON for each document."""
    out = "write the JSON to this new file (default: stdout)"
    _add_text_options(parser, "plain text files, or folders of them", out)
    _add(parser, "--redact", "do the same as `secfedner redact`, and accept all of its flags")
    _add_redaction_options(parser, lambda _: SUPPRESS)


def add_redact_options(parser: ArgumentParser) -> None:
    """Remove names and other identifiers from text, tables, HTML, e-mail and Word files."""
    out = "a new file for the redacted text, or a folder for several files (default: stdout)"
    _add_text_options(parser, "the files or folders to redact", out)
    _add_redaction_options(parser, lambda help: help)


def _add_text_options(parser: ArgumentParser, files_help: str, out_help: str) -> None:
    _add_model_options(parser)
    _add(parser, "files FILE", f"{files_help}; - means stdin (default: stdin)", Path, nargs="*")
    # As it was typed, since a slash at its end says that it is a folder.
    _add(parser, "--out PATH", out_help, str)
    _add(parser, "--encoding NAME", _ENCODING_HELP, str.lower)


def _add_redaction_options(parser: ArgumentParser, shown: Callable[[str], str]) -> None:
    for usage, kind, help in REDACTION_FLAGS:
        more = {"action": "append"} if usage.startswith(("--text-field", "--known")) else {}
        _add(parser, usage, shown(help), kind, **more)


def add_service_options(parser: ArgumentParser) -> None:
    """Tag and redact text over HTTP."""
    _add_model_options(parser)
    help = "the address to listen on (default: 127.0.0.1:8000, which only this machine can reach)"
    _add(parser, "--listen HOST:PORT", help, default="127.0.0.1:8000")
    help = (
        "a file with the secret that clients must send; required on any address but loopback. "
        "If the file does not exist, it is made"
    )
    _add(parser, "--token-file FILE", help, Path)
    _add(parser, "--tls-certificate FILE", "serve HTTPS with this certificate, in PEM form", Path)
    _add(parser, "--tls-key FILE", "the certificate's private key, in PEM form", Path)
    for usage, kind, help in REDACTION_FLAGS:
        if usage.startswith(("--profile", "--key")):
            _add(parser, usage, help, kind)
    help = "the number of processes that run the model, each with its own copy (default: one "
    help += "for each core, up to 4; with an encoder, 1)"
    _add(parser, "--workers W", help, int)


def add_evaluate_options(parser: ArgumentParser) -> None:
    """Score a model on annotated data, and measure what redaction with it would miss."""
    _add_model_options(parser)
    _add(parser, "paths PATH", f"{_PATHS_HELP} that the model was not trained on", Path, nargs="+")
    help = "write the entities that the model missed to this new JSONL file; it contains their text"
    _add(parser, "--misses FILE", help, Path)
    _add(parser, "--profile FILE", _PROFILE_HELP, Path)
    help = "the labels of direct identifiers, which also get scores of their own; * is a wildcard"
    _add(parser, "--direct LABEL,...", help, _names)
    help = (
        "find the lowest --recall at which redaction is expected to leave part of an entity in at "
        "most this share of new notes, such as 0.05"
    )
    _add(parser, "--max-leak SHARE", help, float)
    help = "write a model card with these figures to this new .html or .md file"
    _add(parser, "--card FILE", help, Path)
    _add(parser, "--intended-use TEXT", "what the model will be used for, to state on the card")
    help = "the language of the notes, to state on the card (default: guessed from them)"
    _add(parser, "--language NAME", help)
    _add(parser, "--json", _JSON_HELP)
    _add_reading_and_plan(parser)


def _add_model_options(parser: ArgumentParser) -> None:
    _add(parser, "model MODEL", f"the trained model: {_MODEL_HELP}", Path)
    help = "where to find the model's word vectors, if they are not on this machine or have moved"
    _add(parser, "--vectors FILE", help, Path)
    help = "where to find the model's encoder, if it is not on this machine or has moved"
    _add(parser, "--encoder NAME|FOLDER", help)
    _add(parser, "--device D", "where the model's encoder runs: cpu (default), cuda or cuda:N")
    help = (
        "find more entities, at lower precision: also tag each word whose probability of being "
        "outside every entity is below P, such as 0.99 (default: off)"
    )
    _add(parser, "--recall P", help, float)


def add_check_options(parser: ArgumentParser) -> None:
    """Count the documents and entities in annotated files, and report problems in reading them."""
    _add(parser, "paths PATH", f"{_PATHS_HELP}, one for each site", Path, nargs="+")
    help = "test data, to check for text that is also in the training data; can be repeated"
    _add(parser, "--test PATH", help, Path, action="append")
    _add(parser, "--json", _JSON_HELP)
    _add_reading_and_plan(parser)


def add_convert_options(parser: ArgumentParser) -> None:
    """Convert annotated files to JSONL or to CoNLL columns."""
    _add(parser, "paths PATH", _PATHS_HELP, Path, nargs="+")
    help = "the format to write (required)"
    parser.add_argument("--to", choices=["jsonl", "conll"], required=True, help=help)
    _add(parser, "--out FILE", "write to this new file (default: stdout)", Path)
    _add_reading_and_plan(parser)


def add_get_options(parser: ArgumentParser) -> None:
    """Download public word vectors or a public annotated corpus."""
    help = (
        "the word vectors to download (glove for English, or fasttext- and a language code, such "
        f"as fasttext-es), or the corpus ({', '.join(CORPORA)})"
    )
    _add(parser, "name NAME", help)
    help = "download from this mirror: the address of the vectors' file, or of the corpus's folder"
    parser.add_argument("--url", help=help)
    help = "the folder for a corpus (default: data/NAME); vectors always go into the cache"
    _add(parser, "--out DIR", help, Path)


def add_site_init_options(parser: ArgumentParser) -> None:
    """Create a site's keys and policy, and the public card.json to send to the coordinator."""
    help = "the site's name, such as st-anne: up to 40 lower-case letters, digits, - or _"
    _add(parser, "name NAME", help)
    _add_folder(parser, "site")
    policy = parser.add_argument_group("the site's policy (saved in policy.toml)")
    for usage, kind, which in _POLICY_FLAGS:
        _add(policy, usage, f"refuse a plan {which}", kind)


def add_join_options(parser: ArgumentParser) -> None:
    """Check the coordinator's plan and this site's data, then train with the other sites."""
    _add(parser, "invitation INVITATION", "the invitation.json that the coordinator sent", Path)
    help = (
        "the plan's digest, which you have confirmed directly with the other sites; without it, "
        "the command shows the digest and the list of sites, and does not join"
    )
    _add(parser, "--digest HEX", help)
    help = "this site's annotated files or folders, to train on"
    _add(parser, "--train PATH", help, Path, nargs="+", action="extend")
    _add_some_options(parser, _SITE_FLAGS, _SITE_HELP)
    help = "this site's copy of the teacher model, if the plan distils one"
    _add(parser, "--teacher MODEL", help, Path, dest="teacher_path")
    _add(parser, "--unlabelled PATH", _UNLABELLED_HELP, Path, nargs="+", action="extend")
    _add_folder(parser, "site")
    _add(parser, "--yes", "consent to the plan without being asked, as in a script")
    help = "how many seconds to wait for the first connection to the server (default 300)"
    _add(parser, "--wait S", help, _seconds, default=300)
    _add(parser, "--json", _JSON_HELP)
    _add_reading_options(parser)


def add_coordinator_init_options(parser: ArgumentParser) -> None:
    """Set up a federation: write its plan, the server's configuration and the invitation."""
    _add(parser, "cards CARD", "the card.json of each site that will take part", Path, nargs="+")
    help = "the host name or IP address that sites connect to (required); repeat it for a cluster"
    _add(parser, "--advertise HOST[:PORT]", help, action="append", required=True)
    help = (
        "the address that the server listens on (default: the advertised port on every "
        "interface, or on loopback only if the advertised host is this machine's loopback)"
    )
    _add(parser, "--listen HOST[:PORT]", help)
    _add_folder(parser, "coordinator")
    plan = parser.add_argument_group("the plan")
    help = "the entity types to learn (required, here or in --plan)"
    _add(plan, "--labels PER,LOC,...", help, _names)
    help = (
        "also score the model on all sites' held-out data together, by adding up their counts "
        "with secure aggregation; ε does not cover these scores (default: off)"
    )
    _add(plan, "--pool-scores", help, action="store_const", const=True)
    digest = "the model whose card shows this weights digest; each site gives that model with"
    _add(plan, "--initial-model DIGEST", f"start from {digest} --from")
    _add(plan, "--teacher DIGEST", f"distil {digest} --teacher")
    _add_some_options(plan, _PLAN_FLAGS, _COORDINATOR_HELP)


def add_serve_options(parser: ArgumentParser) -> None:
    """Run the coordinator, which adds up the sites' masked updates until training ends."""
    _add_folder(parser, "coordinator")
    help = "use this running NATS server; repeat it for a cluster (default: start a server)"
    _add(parser, "--server URL", help, action="append", default=[])
    help = (
        "how many seconds to wait for the first connection to the server, or, if training has "
        "already ended, for a site that still has to fetch the model (default 300)"
    )
    _add(parser, "--wait S", help, _seconds, default=300)
    help = "serve Prometheus metrics at this address, over HTTP with no login (default: off)"
    _add(parser, "--metrics HOST:PORT", help)


def add_status_options(parser: ArgumentParser) -> None:
    """Show the run's progress, which sites are connected, and when certificates expire."""
    _add_folder(parser, "coordinator")
    _add(parser, "--json", "print the status as one JSON object")
    _add(parser, "--prometheus", "print the status as metrics in Prometheus's text format")


def add_amend_options(parser: ArgumentParser) -> None:
    """Continue a run with other sites, more labels or more rounds. Stop `serve` first."""
    many = {"nargs": "+", "action": "extend", "default": []}
    _add(parser, "--add CARD", "the card.json of each site to add", Path, **many)
    _add(parser, "--remove NAME", "the name of each site to remove", str, **many)
    help = (
        "replace the vocabulary key, which a site that has left still holds; the hashed table is "
        "then trained again from the start"
    )
    _add(parser, "--fresh-key", help)
    help = "the site that passes the model to the others (default: the one that is furthest ahead)"
    _add(parser, "--giver NAME", help)
    _add_folder(parser, "coordinator")
    plan = parser.add_argument_group("changes to the plan (by default, a setting stays as it was)")
    _add(plan, "--labels PER,LOC,...", "all the earlier entity types, and any new ones", _names)
    help = "the total number of rounds, earlier runs included; fixed under differential privacy"
    _add(plan, "--rounds R", help, int)
    _add(plan, "--max-dropouts K", "the number of sites that may be missing from a round", int)
    help = "the number of sites that are assumed to collude with the coordinator; it cannot rise"
    _add(plan, "--colluders C", help, int)
    help = "the approximate number of units of privacy at all sites together; every party sees it"
    _add(plan, "--dp-units N", help, int)
    help = "read these settings from a TOML file, which may also set sites, gate and pool_scores"
    _add(plan, "--plan FILE", help, Path)


def add_coordinator_renew_options(parser: ArgumentParser) -> None:
    """Renew the server's certificate for a year, and that of each site whose card is given."""
    _add(parser, "cards CARD", "the new card.json that a site's `site renew` made", Path, nargs="*")
    _add_folder(parser, "coordinator")


def add_revoke_options(parser: ArgumentParser) -> None:
    """Revoke a site's certificate, and disconnect the site."""
    _add(parser, "name NAME", "the site's name")
    _add_folder(parser, "coordinator")


def add_site_renew_options(parser: ArgumentParser) -> None:
    """Create a new TLS key, and a new card.json to send to the coordinator for a certificate."""
    _add_folder(parser, "site")


def add_export_options(parser: ArgumentParser) -> None:
    """Save the model as it is at the last checkpoint of an unfinished run."""
    _add_folder(parser, "site")
    _add(parser, "--run DIR", "the run folder to export from (default: the site's newest)", Path)
    help = "a new folder for the model (default: model-ROUND in the run folder)"
    _add(parser, "--out DIR", help, Path)
    _add_moved_assets(parser)


def add_site_compare_options(parser: ArgumentParser) -> None:
    """Measure what a site gained: score a site-only, the federated and a fine-tuned model."""
    _add_folder(parser, "site")
    help = "the run folder to compare (default: the site's newest finished run)"
    _add(parser, "--run DIR", help, Path)
    help = "this site's test data, to score the models on (default: what `site join` was given)"
    _add(parser, "--test PATH", help, Path)
    help = (
        "this site's validation data; the fine-tuned model is used only if it scores higher on "
        "this data (default: what `site join` was given)"
    )
    _add(parser, "--dev PATH", help, Path)
    help = "where to find the run's training data, if it has moved"
    _add(parser, "--train PATH", help, Path, nargs="+")
    _add_moved_assets(parser)
    _add_some_options(parser, ["--device"])
    _add(parser, "--json", _JSON_HELP)
    _add_reading_options(parser)


def add_record_options(parser: ArgumentParser) -> None:
    """Verify and show a site's signed record of its consents, messages and privacy spending."""
    help = "the record.jsonl to verify (default: the one in --dir)"
    _add(parser, "record RECORD", help, Path, nargs="?")
    help = "the card.json of the site that signed the record (default: the one in --dir)"
    _add(parser, "--card FILE", help, Path)
    help = (
        "the head (the last line's hash) that this command printed at an earlier check; fail if "
        "the record no longer contains that line"
    )
    _add(parser, "--head HEX", help)
    _add_folder(parser, "site")
    _add(parser, "--json", _JSON_HELP)


def _add(parser: Any, usage: str, help: str, kind: Any = None, **more: Any) -> None:
    """`usage` is like `--out DIR`. Without the name of a value, it is a switch."""
    name, _, value = usage.partition(" ")
    usual = {"metavar": value, "type": kind} if value else {"action": "store_true"}
    parser.add_argument(name, help=help, **usual | more)


def _add_folder(parser: ArgumentParser, default: str) -> None:
    help = f"the folder with the {default}'s keys and other files (default: {default}/)"
    _add(parser, "--dir DIR", help, Path, default=Path(default))


def _add_moved_assets(parser: ArgumentParser) -> None:
    _add(parser, "--vectors FILE", "where to find the run's word vectors, if they have moved", Path)
    _add(parser, "--encoder NAME|FOLDER", "where to find the run's encoder, if it has moved", str)


def _add_reading_options(
    parser: ArgumentParser, wrap: Callable[[Any], Any] = lambda kind: kind
) -> Any:
    group = parser.add_argument_group("reading annotated files")
    for usage, kind, help in _READING_FLAGS:
        _add(group, usage, help, wrap(kind))
    return group


def _add_reading_and_plan(parser: ArgumentParser) -> None:
    group = _add_reading_options(parser)
    help = "take these reading options from a plan's TOML file; flags override it"
    _add(group, "--plan FILE", help, Path)
    _add(group, "--as-site NAME", "also apply the reading options that --plan has for this site")


# What turns a flag's text into its value.


def _type_of(flag: str, kind: type) -> Callable[[str], Any]:
    if flag == "--vectors":
        # A file's own name may hold a comma.
        return lambda text: [_vectors(text)] if Path(text).is_file() else _list_of(_vectors)(text)
    if flag == "--encoder":
        return lambda text: [_encoder(text)] if Path(text).is_dir() else _list_of(_encoder)(text)
    return kind if flag[2:] in _SINGLE else _list_of(kind)


def _list_of(kind: Callable[[str], Any]) -> Callable[[str], list[Any]]:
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


def _switch(text: str) -> bool:
    if text not in ("on", "off"):
        raise ArgumentTypeError("give on, off or on,off")
    return text == "on"


def _encoder(text: str) -> str:
    return str(Path(text).absolute()) if Path(text).is_dir() else text


def _vectors(text: str) -> str:
    """Absolute, so that --resume finds the file from any folder."""
    is_a_name = text == "glove" or re.fullmatch("fasttext-[a-z]{2,3}", text)
    return text if is_a_name and not Path(text).is_file() else str(Path(text).absolute())


def _seconds(text: str) -> int:
    return min(abs(int(text)), 10**7)


def _names(text: str) -> list[str]:
    return [name.strip() for name in text.split(",")]


def _label_map(text: str) -> dict[str, str]:
    pairs = [_names(pair.replace("=", ",")) for pair in text.split(",")]
    if not all(len(pair) == 2 and all(pair) for pair in pairs):
        raise ArgumentTypeError("write it like PATIENT=PER,NAME=PER")
    if len(mapping := {pair[0]: pair[1] for pair in pairs}) < len(pairs):
        raise ArgumentTypeError("a label is mapped twice. Give each once")
    return mapping


def _column(text: str) -> int | str:
    return int(text) if text.isdecimal() else text


def _known(text: str) -> tuple[str, str]:
    field, _, label = (part.strip() for part in text.rpartition("="))
    if not (field and label):
        raise ArgumentTypeError("give a column and a label, like name=PATIENT")
    return field, label


# Each row is a flag with its value's name, the value's type, and the help.
# fmt: off
_READING_FLAGS: list[tuple[str, Callable[[str], Any], str]] = [
    ("--format NAME", str, "the files' format: columns, csv, brat, jsonl, doccano, prodigy, "
        "label-studio, huggingface, i2b2, uima, webanno, bioc, pubtator, spacy, parquet or tab "
        "(default: detected)"),
    ("--encoding NAME", str.lower, _ENCODING_HELP),
    ("--offsets UNIT", str, "how the annotation tool counted entity offsets: code-points "
        "(default), utf-16, bytes, graphemes, lf or crlf (a line end as one character or as two), "
        "or inclusive (the end points at the last character)"),
    ("--text-field NAME", str, "the JSON key or CSV column that holds the text or the words "
        "(default: detected)"),
    ("--tag-column COLUMN", _column, "the column that holds the tags: its number (from 1), its "
        "heading or its JSON key (default: detected)"),
    ("--tag-names O,B-PER,...", _names, "if the tags are integers, the names of 0, 1, 2 and so on"),
    ("--subject FIELD", str, "the field that identifies the person whom a document is about, such "
        "as patient_id; or the word folder, to use the name of each file's folder"),
    ("--layer NAME", str, "the annotation layer to read, if a file has several"),
    ("--annotator NAME", str, "the annotator whose work to read, if a file has several; or the "
        "word all, for what any of them marked"),
    ("--label-map OLD=NEW,...", _label_map, "rename labels, as in PATIENT=PER; rename a label to O "
        "to ignore its entities"),
]
REDACTION_FLAGS: list[tuple[str, Any, str]] = [
    ("--profile FILE", Path, _PROFILE_HELP),
    ("--key FILE", Path, "the secret key that keeps surrogates, date shifts and pseudonyms the "
        "same from run to run; the file is created if it is missing (default: a temporary key)"),
    ("--text-field NAME", str, "the column to redact, which is required for a table; can be "
        "repeated"),
    ("--subject FIELD", str, "the column that identifies the person whom a row is about, such as "
        "patient_id; or the word folder, if each person's files are in a folder of their own"),
    ("--known FIELD=LABEL", _known, "a column that holds a known identifier, as in name=PER; its "
        "value is removed from that person's notes; can be repeated"),
    ("--spans FILE", Path, "write the position and label of everything that was replaced to this "
        "JSONL file, without the original text"),
    ("--review FILE", Path, "write Label Studio tasks for a person to review, with the most "
        "doubtful notes first; this file contains the unredacted text"),
    ("--apply FILE", Path, "apply the corrections in this Label Studio export: a reviewed text is "
        "redacted exactly as the reviewer marked it"),
    ("--preview FILE", Path, "write an HTML page that shows a sample of notes before and after; "
        "this file contains unredacted text"),
    ("--workers W", int, "the number of processes that run the model (default: one for every three "
        "million characters, up to the number of cores; 1 if the model has an encoder)"),
    ("--json", None, "print a summary as one JSON object; needs --out, --review or --preview"),
]
# Each help follows "refuse a plan".
_POLICY_FLAGS: list[tuple[str, Any, str]] = [
    ("--require-dp", None, "without differential privacy; this also sets --forbid-pooled-scores "
        "and --require-private-ancestors"),
    ("--max-epsilon E", float, "whose ε is above E, or that has no differential privacy"),
    ("--min-sites N", int, "in which a sum may hold the updates of fewer than N sites (default 3)"),
    ("--min-colluders C", int, "whose --colluders is below C, that is, one that assumes that fewer "
        "sites collude with the coordinator"),
    ("--min-documents M", int, "whose --min-documents is below M, that is, one that lets rarer "
        "words train the hashed table"),
    ("--require-local-noise", None, "that relies on other sites to add part of the noise, or that "
        "has no differential privacy"),
    ("--forbid-pooled-scores", None, "with --pool-scores, which adds up the sites' exact counts on "
        "held-out data"),
    ("--require-private-ancestors", None, "that starts from an earlier model, unless all of that "
        "model's training is known to have had differential privacy"),
]
# fmt: on
