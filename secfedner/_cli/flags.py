"""Every command's flags. This imports nothing heavy, so that --help is quick."""

import re
from argparse import SUPPRESS, ArgumentParser, ArgumentTypeError, BooleanOptionalAction
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any

from secfedner._data.corpora import CORPORA

_ENCODING_HELP = "any text codec that Python has, such as utf-8 or cp1251 (default: detected)"
_FORMATS = (
    "columns, csv, brat, jsonl, doccano, prodigy, label-studio, huggingface, i2b2, uima, webanno, "
    "bioc, pubtator, spacy, parquet or tab"
)
_UNITS = "code-points (default), utf-16, bytes, graphemes, lf, crlf or inclusive"
_PATHS_HELP = "annotated files or folders"
_WAIT_HELP = "seconds to wait for the first connection (default 300)"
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
_UNLABELLED_HELP = "text for the teacher to label: .txt files, folders of them, or JSONL"
_SITE_FLAGS = (
    *("--dev", "--test", "--vectors", "--encoder", "--from", "--public-examples"),
    *("--dataset", "--epsilon-limit", "--device"),
)
# Each row is a flag, its value's name and type, and its help. A flag that names a setting of the
# plan sets it, and the plan checks the value.
_OPTIONS: dict[str, list[tuple[str, str, type, str]]] = {
    "data": [
        ("--dev", "PATH", Path, "held-out data that is scored during training"),
        ("--test", "PATH", Path, "held-out data that is scored at the end"),
        ("--clients", "N", int, "sites to split --train among (default 8); 1 is centralised"),
        ("--split", "KIND", str, "uniform (default) or skewed"),
    ],
    "vocabulary": [
        (
            "--vocab",
            "MODE",
            str,
            "hashed (default), public (with vectors), hybrid, census, encoder",
        ),
        ("--vectors", "FILE", Path, "a text file (plain, gzip, zip), glove or fasttext-es"),
        ("--encoder", "NAME|FOLDER", str, "a frozen transformer, alone or beside any --vocab"),
        ("--encoder-revision", "COMMIT", str, "its commit on the hub (default: the newest)"),
        ("--encoder-context", "KIND", str, "document (default, where it is allowed) or sentence"),
        ("--encoder-precision", "KIND", str, "int8 (default), or float32, which is slower"),
        ("--tokeniser", "KIND", str, "fine or conll (default: fine if any training text is raw)"),
        (
            "--min-documents",
            "M",
            int,
            "a rarer word at a site never writes to the table (default 2)",
        ),
        ("--census-min-sites", "K", int, "sites that must use a word of the census (default 3)"),
        ("--census-max-words", "N", int, "a bound on all sites' distinct words (default 100000)"),
    ],
    "training": [
        ("--model", "KIND", str, "bilstm (default), linear (default with --epsilon), or combined"),
        ("--preset", "NAME", str, "paper or paper-summed: its protocol, which trains on --dev too"),
        ("--from", "MODEL", Path, "start from this finished model; at one site, fine-tune it"),
        ("--words", "N", int, "a public, rough count of all sites' words (default: from the data)"),
        ("--rounds", "R", int, "rounds (default 300; 60 to 200 with much text, --encoder or ε)"),
        ("--local-epochs", "E", float, "passes over a site's data in one round (default 0.13)"),
        ("--batch-size", "B", int, "sentences in a local step (default 20)"),
        ("--learning-rate", "RATE", float, "for local SGD (default 0.05; 0.1 if hashed)"),
        ("--variation", "SHARE", float, "of sentences in another case or wrapping (default 0.2)"),
        ("--global-step", "KIND", str, "adam (default), or plain for plain FedAvg"),
        ("--seed", "S", int, "for the split and for training, never for a key (default 1)"),
    ],
    "privacy": [
        ("--max-dropouts", "K", int, "sites that may drop out of a round (default 0)"),
        ("--colluders", "C", int, "sites that may side with the coordinator (default 1)"),
        ("--simulate-dropout", "RATE", float, "the chance that a site drops out of a round"),
    ],
    "differential privacy": [
        ("--epsilon", "E", float, "switch it on, and calibrate the noise to this bound"),
        ("--delta", "D", float, "well below one over the number of units (default 1e-05)"),
        (
            "--dp-unit",
            "UNIT",
            str,
            "sentence, document, subject or site (default: sentence; subject if --subject is "
            "given and --dp-units is not)",
        ),
        ("--dp-noise", "KIND", str, "shared (default), or local to rely on no other site"),
        ("--dp-units", "N", int, "a public, rough count of all units (default: from the data)"),
        ("--sample-rate", "RATE", float, "a unit's chance to be in a round (default: from N)"),
        ("--warm-start", "N", int, "generated notes to learn from first (default: up to 4000)"),
        (
            "--locale",
            "NAME",
            str,
            "of those notes, such as es_ES (default: from the labels' names)",
        ),
        ("--public-examples", "PATH", Path, "labelled text that anyone may read, to learn first"),
        ("--dataset", "NAME", str, "add up ε across the runs on this data set"),
        ("--epsilon-limit", "E", float, "stop before the data set's total passes this"),
    ],
    "running": [
        ("--plan", "FILE", Path, "settings in TOML, which flags override"),
        ("--out", "DIR", Path, "the run folder (default: a new one under runs/)"),
        ("--workers", "W", int, "processes that train (default: one for each core)"),
        ("--device", "D", str, "cpu (default), cuda or cuda:N, for an encoder and local training"),
    ],
}
# These are one for the whole comparison.
_SINGLE = {"dev", "test", "plan", "out", "workers", "device", "dataset", "epsilon-limit"}
_COMPARE_HELP = {
    "--out": "the comparison's folder (default: a new one under runs/)",
    "--resume": "go on with the comparison in --out, or with the newest one under runs/",
}
_AUDIT_HELP = {
    "--out": "write audit.html and audit.json here (default with --measure: a new one in runs/)",
    "--resume": "audit the run that `run` would go on with, if there is one",
}


def add_run_options(parser: ArgumentParser, own_help: dict[str, str] | None = None) -> None:
    """Train a tagger across sites, on this machine."""
    groups = _add_shared_options(parser, lambda _, kind: kind, own_help or {})
    _add_reading_options(parser)
    help = "the entity types (default: those of the data, or with --from those of the model)"
    _add(groups["data"], "--labels PER,LOC,...", help, _names)
    _add(
        groups["privacy"],
        "--secure-agg",
        "mask every update (default: on)",
        action=BooleanOptionalAction,
    )


def add_distil_options(parser: ArgumentParser) -> None:
    """Let a large model label unlabelled text, and train a small, fast one on that."""
    parser.usage = "%(prog)s TEACHER [--unlabelled PATH... | --site-unlabelled PATH...] [options]"
    _add(parser, "teacher_path TEACHER", "a run folder, or its model/", Path)
    data, many = parser.add_argument_group("data"), {"nargs": "+", "action": "extend"}
    for usage, help in (
        ("--unlabelled PATH", _UNLABELLED_HELP),
        ("--train PATH", "annotated files or folders to learn from as well"),
        ("--site-unlabelled PATH", "such text for each site of a federation"),
        ("--site PATH", "each of those sites' annotated file or folder, in the same order"),
    ):
        _add(data, usage, help, Path, **many)
    _add_some_options(data, ("--dev", "--test"))
    _add(parser, "--encoder NAME|FOLDER", "the teacher's encoder, if it has moved")
    student = parser.add_argument_group("the student")
    _add_some_options(student, _STUDENT_FLAGS)
    _add(student, "--resume", "go on with the run in --out")
    _add(student, "--json", "print one JSON object to stdout, and nothing else")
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
    for flag, help in (
        ("--train", "annotated files or folders to split among the sites (default: a demo corpus)"),
        ("--site", "an annotated file or folder for each site"),
        (
            "--site-test",
            "each site's held-out notes, in the order of --site: does joining help it?",
        ),
        ("--site-dev", "each site's notes that decide whether its fine-tuned model is kept"),
    ):
        _add(groups["data"], f"{flag} PATH", help, Path, nargs="+", action="extend")
    for title, options in _OPTIONS.items():
        for flag, metavar, kind, help in options:
            if flag not in without:
                _add(
                    groups[title],
                    f"{flag} {metavar}",
                    own_help.get(flag, help),
                    type_of(flag, kind),
                )
    for flag, help in (
        ("--resume", "go on with the run in --out, or with the newest one under runs/"),
        ("--json", "print one JSON object to stdout, and nothing else"),
    ):
        groups["running"].add_argument(flag, action="store_true", help=own_help.get(flag, help))
    return groups


def _add_some_options(parser: Any, flags: Collection[str]) -> None:
    for flag, metavar, kind, help in (row for rows in _OPTIONS.values() for row in rows):
        if flag in flags:
            parser.add_argument(flag, metavar=metavar, type=kind, help=help)


def add_compare_options(parser: ArgumentParser) -> None:
    """Run a grid of settings, and print one table. By default: public against hashed words."""
    parser.epilog = (
        "Settings, --vectors and --encoder take comma lists, in which none is the default, and "
        "every combination is run: --vocab public,hashed --clients 1,8,32 --epsilon none,8,1"
    )
    groups = _add_shared_options(
        parser, _type_of, _COMPARE_HELP, without=["--from", "--public-examples"]
    )
    _add_reading_options(parser, lambda kind: lambda text: [kind(text)])
    _add(
        groups["privacy"],
        "--secure-agg on,off",
        "mask every update (default: on)",
        _list_of(_switch),
        nargs="?",
        const=[True],
    )
    _add(
        groups["privacy"],
        "--no-secure-agg",
        "do not",
        dest="secure_agg",
        action="store_const",
        const=[False],
    )
    _add(
        groups["running"],
        "--alone",
        "also train each site by itself, and score it on the one --test",
    )


def add_audit_options(parser: ArgumentParser) -> None:
    """Say what a plan or a run leaks, and to whom. With --measure, test that too."""
    help = "a plan's TOML file or a run folder; or give run's options"
    _add(parser, "target PLAN|RUN_DIR", help, Path, nargs="?")
    help = "also train with planted names, and attack what each party receives (minutes)"
    _add(parser, "--measure", help)
    parser.add_argument(
        "--fail-on",
        choices=("low", "medium", "high", "never"),
        default="high",
        help="the least severity that gives exit status 1 (default: high)",
    )
    add_run_options(parser, _AUDIT_HELP)
    parser.usage = "%(prog)s [PLAN|RUN_DIR] [--measure] [run's options]"


def add_tag_options(parser: ArgumentParser) -> None:
    """Find the entities in raw text, and print a line of JSON for each document."""
    _add_text_options(parser, "files of raw text, or folders of them; - or none reads stdin")
    _add(
        parser, "--redact", "the short form of `secfedner redact`, whose other flags it then takes"
    )
    _add_redaction_options(parser, lambda _: SUPPRESS)


def add_redact_options(parser: ArgumentParser) -> None:
    """Remove names and other identifiers from text, tables, HTML, mail and Word files."""
    _add_text_options(parser, "files or folders; - or none reads stdin")
    _add_redaction_options(parser, lambda help: help)


def _add_text_options(parser: ArgumentParser, help: str) -> None:
    _add_model_options(parser)
    _add(parser, "files FILE", help, Path, nargs="*")
    # As it was typed, since a slash at its end says that it is a folder.
    _add(parser, "--out PATH", "a new file, or for redacted files a folder (default: stdout)", str)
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
    help = "the number of processes that run the model, each with its own copy (default: 1)"
    _add(parser, "--workers W", help, int, default=1)


def add_evaluate_options(parser: ArgumentParser) -> None:
    """Score a model, and redaction with it, on annotated data."""
    _add_model_options(parser)
    _add(parser, "paths PATH", "annotated files or folders", Path, nargs="+")
    help = "list the missed entities, with their text, in this new file"
    _add(parser, "--misses FILE", help, Path)
    _add(parser, "--profile FILE", _PROFILE_HELP, Path)
    _add(
        parser,
        "--direct LABEL,...",
        "direct identifiers, to score apart; * matches anything",
        _names,
    )
    help = "choose the --recall at which at most this share of new notes should leak, such as 0.05"
    _add(parser, "--max-leak SHARE", help, float)
    _add(parser, "--json", "print one JSON object")
    _add_reading_and_plan(parser)


def _add_model_options(parser: ArgumentParser) -> None:
    _add(parser, "model MODEL", "a run folder, or its model/", Path)
    _add(parser, "--vectors FILE", "the model's public vectors, if their file has moved", Path)
    help = "the model's encoder, if it is not on this machine or has moved"
    _add(parser, "--encoder NAME|FOLDER", help)
    _add(parser, "--device D", "cpu (default), cuda or cuda:N, for the model's encoder")
    help = "find more, less precisely: pass over a word only if at least this sure, such as 0.99"
    _add(parser, "--recall P", help, float)


def add_check_options(parser: ArgumentParser) -> None:
    """Count what annotated files hold, and list what reading them left out or changed."""
    _add(parser, "paths PATH", _PATHS_HELP, Path, nargs="+")
    help = "held-out data, to look for text that PATH has too"
    _add(parser, "--test PATH", help, Path, action="append")
    _add(parser, "--json", "print one JSON object")
    _add_reading_and_plan(parser)


def add_convert_options(parser: ArgumentParser) -> None:
    """Write annotated files again as JSONL or as CoNLL columns."""
    _add(parser, "paths PATH", _PATHS_HELP, Path, nargs="+")
    parser.add_argument("--to", choices=["jsonl", "conll"], required=True)
    _add(parser, "--out FILE", "a new file (default: stdout)", Path)
    _add_reading_and_plan(parser)


def add_get_options(parser: ArgumentParser) -> None:
    """Download public vectors or a public corpus."""
    help = (
        "vectors: glove for English, or fasttext- and a language's code, such as fasttext-es. "
        f"Or a corpus: {', '.join(CORPORA)}"
    )
    _add(parser, "name NAME", help)
    parser.add_argument("--url", help="a mirror of the vectors' file, or of a corpus's folder")
    _add(parser, "--out DIR", "a corpus's folder (default: data/NAME)", Path)


def add_site_init_options(parser: ArgumentParser) -> None:
    """Make a site's keys, and the public card that it sends to the coordinator."""
    _add(parser, "name NAME", "the site's name, such as st-anne")
    _add_folder(parser, "site")
    policy = parser.add_argument_group("policy, which refuses plans (kept in policy.toml)")
    _add(policy, "--require-dp", "without differential privacy, or with either of the last two")
    _add(policy, "--max-epsilon E", "with a larger ε, or none", float)
    _add(policy, "--min-sites N", "whose sums may hold fewer sites", int)
    _add(policy, "--min-colluders C", "that withstand fewer sites on the coordinator's side", int)
    _add(policy, "--min-documents M", "that let rarer words write to the table", int)
    _add(policy, "--require-local-noise", "that rely on other sites to add their share of noise")
    _add(policy, "--forbid-pooled-scores", "that add up the sites' exact held-out counts")
    help = "that start from a model which is not known to have differential privacy"
    _add(policy, "--require-private-ancestors", help)


def add_join_options(parser: ArgumentParser) -> None:
    """Check a plan and this site's data, and train with the other sites."""
    _add(parser, "invitation INVITATION", "from the coordinator", Path)
    help = "the plan's digest, as you confirmed it with the other sites (required)"
    _add(parser, "--digest HEX", help)
    help = "this site's annotated files or folders"
    _add(parser, "--train PATH", help, Path, nargs="+", action="extend")
    _add_some_options(parser, _SITE_FLAGS)
    _add(parser, "--teacher MODEL", "the plan's teacher, if it has one", Path, dest="teacher_path")
    _add(parser, "--unlabelled PATH", _UNLABELLED_HELP, Path, nargs="+", action="extend")
    _add_folder(parser, "site")
    _add(parser, "--yes", "consent without being asked")
    _add(parser, "--wait S", _WAIT_HELP, _seconds, default=300)
    _add(parser, "--json", "print one JSON object to stdout")
    _add_reading_options(parser)


def add_coordinator_init_options(parser: ArgumentParser) -> None:
    """Propose a roster and a plan, and write the server's configuration and the invitation."""
    _add(parser, "cards CARD", "each site's card.json", Path, nargs="+")
    help = "the name or IP address that sites dial; repeat it for a cluster"
    _add(parser, "--advertise HOST[:PORT]", help, action="append", required=True)
    help = "where the server listens (default: on every interface, at the advertised port)"
    _add(parser, "--listen HOST[:PORT]", help)
    _add_folder(parser, "coordinator")
    plan = parser.add_argument_group("the plan")
    _add(plan, "--labels PER,LOC,...", "the entity types", _names)
    help = "add up the sites' held-out counts in a secure sum"
    _add(plan, "--pool-scores", help, action="store_const", const=True)
    help = "start from the model with this weights digest, which each site gives with --from"
    _add(plan, "--initial-model DIGEST", help)
    help = "distil the model with this weights digest, which each site gives with --teacher"
    _add(plan, "--teacher DIGEST", help)
    _add_some_options(plan, _PLAN_FLAGS)


def add_serve_options(parser: ArgumentParser) -> None:
    """Add up the sites' masked updates, until each site has the model."""
    _add_folder(parser, "coordinator")
    help = "use this running NATS server; repeat it for a cluster (default: start one)"
    _add(parser, "--server URL", help, action="append", default=[])
    help = f"{_WAIT_HELP}, or for a site that has yet to fetch a signed model"
    _add(parser, "--wait S", help, _seconds, default=300)
    _add(parser, "--metrics HOST:PORT", "serve Prometheus metrics over HTTP at this address")


def add_status_options(parser: ArgumentParser) -> None:
    """Show how far the run has come, who is connected, and when certificates expire."""
    _add_folder(parser, "coordinator")
    _add(parser, "--json", "print one JSON object")
    _add(parser, "--prometheus", "print metrics in Prometheus's text format")


def add_amend_options(parser: ArgumentParser) -> None:
    """Propose a successor run, with another roster or more labels. Stop `serve` first."""
    many = {"nargs": "+", "action": "extend", "default": []}
    _add(parser, "--add CARD", "the card.json of each site that joins", Path, **many)
    _add(parser, "--remove NAME", "each site that leaves", str, **many)
    _add(parser, "--fresh-key", "a new vocabulary key, with the table trained anew")
    _add(
        parser,
        "--giver NAME",
        "the site that hands the model over (default: one that is up to date)",
    )
    _add_folder(parser, "coordinator")
    plan = parser.add_argument_group("the plan (default: as it was)")
    _add(plan, "--labels PER,LOC,...", "the entity types, with all earlier ones", _names)
    _add(plan, "--rounds R", "of the whole chain of runs; fixed under differential privacy", int)
    _add(plan, "--max-dropouts K", "sites that may drop out of a round", int)
    _add(plan, "--colluders C", "sites that may side with the coordinator", int)
    _add(plan, "--dp-units N", "a public, rough count of all units", int)
    _add(plan, "--plan FILE", "these settings in TOML, and `sites`, `gate` and `pool_scores`", Path)


def add_coordinator_renew_options(parser: ArgumentParser) -> None:
    """Issue certificates for another year: the server's own, and one for each card."""
    _add(parser, "cards CARD", "from a site's `site renew`", Path, nargs="*")
    _add_folder(parser, "coordinator")


def add_revoke_options(parser: ArgumentParser) -> None:
    """Shut a site's certificate out, and drop its connection."""
    _add(parser, "name NAME", "the site")
    _add_folder(parser, "coordinator")


def add_site_renew_options(parser: ArgumentParser) -> None:
    """Make a new TLS key, and the card that asks the coordinator for its certificate."""
    _add_folder(parser, "site")


def add_export_options(parser: ArgumentParser) -> None:
    """Write a model from the last checkpoint of a run that has not ended."""
    _add_folder(parser, "site")
    _add(parser, "--run DIR", "one of the site's run folders (default: the newest)", Path)
    _add(parser, "--out DIR", "a new folder for the model (default: in the run folder)", Path)
    _add(parser, "--vectors FILE", "the plan's vectors, if they have moved", Path)
    _add(parser, "--encoder NAME|FOLDER", "the plan's encoder, if it has moved")


def add_site_compare_options(parser: ArgumentParser) -> None:
    """Does joining help this site? Score it alone, federated and fine-tuned, on its own notes."""
    _add_folder(parser, "site")
    _add(parser, "--run DIR", "one of the site's run folders (default: the newest finished)", Path)
    _add(parser, "--test PATH", "held-out notes to score (default: those of `site join`)", Path)
    help = "notes that decide whether the fine-tuned model is kept (default: those of `site join`)"
    _add(parser, "--dev PATH", help, Path)
    _add(parser, "--train PATH", "the training data, if it has moved", Path, nargs="+")
    _add_some_options(parser, ("--vectors", "--encoder", "--device"))
    _add(parser, "--json", "print one JSON object")
    _add_reading_options(parser)


def add_record_options(parser: ArgumentParser) -> None:
    """Verify and show a site's signed record of what it consented to, sent and spent."""
    _add(
        parser,
        "record RECORD",
        "a copy of a record.jsonl (default: the site's own)",
        Path,
        nargs="?",
    )
    _add(parser, "--card FILE", "the site's card.json (default: the one in --dir)", Path)
    _add(parser, "--head HEX", "a head that you noted before, which the record must still hold")
    _add_folder(parser, "site")
    _add(parser, "--json", "print one JSON object")


def _add(parser: Any, usage: str, help: str, kind: Any = None, **more: Any) -> None:
    """`usage` is like `--out DIR`. Without the name of a value, it is a switch."""
    name, _, value = usage.partition(" ")
    usual = {"metavar": value, "type": kind} if value else {"action": "store_true"}
    parser.add_argument(name, help=help, **usual | more)


def _add_folder(parser: ArgumentParser, default: str) -> None:
    help = f"the {default}'s own folder (default: {default}/)"
    _add(parser, "--dir DIR", help, Path, default=Path(default))


def _add_reading_options(
    parser: ArgumentParser, wrap: Callable[[Any], Any] = lambda kind: kind
) -> Any:
    group = parser.add_argument_group("reading annotated files")
    for flag, metavar, kind, help in _READING_FLAGS:
        group.add_argument(flag, metavar=metavar, type=wrap(kind), help=help)
    return group


def _add_reading_and_plan(parser: ArgumentParser) -> None:
    group = _add_reading_options(parser)
    _add(group, "--plan FILE", "take these settings from a plan, which flags override", Path)
    _add(group, "--as-site NAME", "also take that site's from the plan")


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


_READING_FLAGS: list[tuple[str, str, Callable[[str], Any], str]] = [
    ("--format", "NAME", str, f"{_FORMATS} (default: detected)"),
    ("--encoding", "NAME", str.lower, _ENCODING_HELP),
    ("--offsets", "UNIT", str, f"what offsets count: {_UNITS}"),
    ("--text-field", "NAME", str, "the key or the CSV column with the text or the words"),
    ("--tag-column", "COLUMN", _column, "the number, heading or key of the tags"),
    ("--tag-names", "O,B-PER,...", _names, "the names of integer tags, in order"),
    ("--subject", "FIELD", str, "the field that says whom a document is about; or: folder"),
    ("--layer", "NAME", str, "the annotation layer to read, where a file has several"),
    ("--annotator", "NAME", str, "whose annotations to read, or: all"),
    ("--label-map", "OLD=NEW,...", _label_map, "rename labels; NEW may be O, to leave them out"),
]


def _known(text: str) -> tuple[str, str]:
    field, _, label = (part.strip() for part in text.rpartition("="))
    if not (field and label):
        raise ArgumentTypeError("give a column and a label, like name=PATIENT")
    return field, label


_PROFILE_HELP = "a TOML file that sets the safety nets, and what replaces each label"
REDACTION_FLAGS: list[tuple[str, Any, str]] = [
    ("--profile FILE", Path, _PROFILE_HELP),
    ("--key FILE", Path, "the secret for surrogates, shifts and pseudonyms; made if it is missing"),
    ("--text-field NAME", str, "a table's column of text; repeat it for several"),
    ("--subject FIELD", str, "the column that says whom a row is about; for files: folder"),
    ("--known FIELD=LABEL", _known, "a column whose value is removed from the text; repeatable"),
    ("--spans FILE", Path, "write each text's spans, with no quoted text, as lines of JSON"),
    ("--review FILE", Path, "write Label Studio tasks, the most doubtful first (holds the names)"),
    ("--apply FILE", Path, "take the spans of reviewed texts from this Label Studio export"),
    ("--preview FILE", Path, "write a page with a sample before and after (holds the names)"),
    ("--workers W", int, "processes that run the model (default: one for each core)"),
    ("--json", None, "print a summary as one JSON object; needs --out"),
]
