"""The flags of `tag`, `redact` and `serve`."""

from argparse import ArgumentParser, ArgumentTypeError
from pathlib import Path
from typing import Any

from secfedner.cli.flags.common import ENCODING_HELP, PROFILE_HELP, add_flag, add_model_options


def _known(text: str) -> tuple[str, str]:
    field, _, label = (part.strip() for part in text.rpartition("="))
    if not (field and label):
        raise ArgumentTypeError("give a column and a label, like name=PATIENT")
    return field, label


# fmt: off
_REDACTION_FLAGS: list[tuple[str, Any, str]] = [
    ("--profile FILE", Path, PROFILE_HELP),
    ("--key FILE", Path, "the secret key that keeps surrogates, date shifts and pseudonyms the "
        "same from run to run (default: a temporary key)"),
    ("--new-key FILE", Path, "make a key in this new file, and use it; give it as --key from "
        "then on"),
    ("--text-field NAME", str, "the column to redact, which is required for a table or a "
        "workbook; in JSON, any column may be a path like visits.note; can be repeated"),
    ("--subject FIELD", str, "the column that identifies the person whom a row is about, such as "
        "patient_id; or folder, if each person's files are in a folder of their own; or "
        "folder:LEVEL for nested folders, where 1 is those directly in the given one; or none"),
    ("--known FIELD=LABEL", _known, "a column that holds a known identifier, as in name=PER; its "
        "value is removed from that person's notes; can be repeated"),
    ("--keep FIELD", str, "columns to copy unchanged; every column must be redacted, replaced, "
        "kept or dropped"),
    ("--drop FIELD", str, "columns to leave out"),
    ("--skip-unreadable", None, "leave out files that cannot be read, and still exit with 0"),
    ("--allow-misfit", None, "redact even if the model clearly does not fit the text, as when it "
        "was trained on another language; names are then likely to be left"),
    ("--spans FILE", Path, "write the position and label of everything that was replaced to this "
        "JSONL file, without the original text"),
    ("--review FILE", Path, "write Label Studio tasks for a person to review, with the most "
        "doubtful notes first; this file contains the unredacted text"),
    ("--apply FILE", Path, "apply the corrections in this Label Studio export: a reviewed text is "
        "redacted as the reviewer marked it, in whole words"),
    ("--preview FILE", Path, "write an HTML page that shows a sample of notes before and after; "
        "this file contains unredacted text"),
    ("--workers W", int, "the number of processes that run the model (default: one for every three "
        "million characters, up to the number of cores; 1 if the model has an encoder)"),
    ("--json", None, "print a summary as one JSON object; needs --out, --review or --preview"),
]
# fmt: on
_REPEATED: dict[str, dict[str, str]] = {
    "--text-field": {"action": "append"},
    "--known": {"action": "append"},
    "--keep": {"action": "extend", "nargs": "+"},
    "--drop": {"action": "extend", "nargs": "+"},
}


def add_tag_options(parser: ArgumentParser) -> None:
    """Find the entities in notes, and print one line of JSON for each text."""
    out = "write the JSON to this new file (default: stdout)"
    _add_text_options(parser, "plain text, any other files that redact reads, or folders", out)
    help = "the column to tag, which is required for a table; can be repeated"
    add_flag(parser, "--text-field NAME", help, action="append")
    add_redaction_flags(parser, "--subject")


def add_redact_options(parser: ArgumentParser) -> None:
    """Remove names and other identifiers from text, tables, letters, scans, HL7 and FHIR."""
    files = (
        "the files or folders to redact: text, CSV, JSON rows, Parquet, Excel, HTML, e-mail, Word, "
        "RTF, PDF, PNG, JPEG, TIFF, HL7 v2 or FHIR"
    )
    out = "a new file for the redacted text, or a folder for several files (default: stdout)"
    _add_text_options(parser, files, out)
    for usage, kind, help in _REDACTION_FLAGS:
        add_flag(parser, usage, help, kind, **_REPEATED.get(usage.split()[0], {}))


def add_redaction_flags(parser: ArgumentParser, *names: str) -> None:
    """Some of `redact`'s flags, for another command that reads raw notes."""
    for usage, kind, help in _REDACTION_FLAGS:
        name = usage.split()[0]
        if name in names:
            add_flag(parser, usage, help, kind, **_REPEATED.get(name, {}))


def _add_text_options(parser: ArgumentParser, files_help: str, out_help: str) -> None:
    add_model_options(parser)
    add_flag(parser, "files FILE", f"{files_help}; - means stdin (default: stdin)", Path, nargs="*")
    # As it was typed, since a slash at its end says that it is a folder.
    add_flag(parser, "--out PATH", out_help, str)
    add_flag(parser, "--encoding NAME", ENCODING_HELP, str.lower)


def add_service_options(parser: ArgumentParser) -> None:
    """Tag and redact text over HTTP."""
    add_model_options(parser)
    help = "the address to listen on (default: 127.0.0.1:8000, which only this machine can reach)"
    add_flag(parser, "--listen HOST:PORT", help, default="127.0.0.1:8000")
    help = (
        "a file with the secret that clients must send; required with a key, and on any address "
        "but loopback. If the file does not exist, it is made"
    )
    add_flag(parser, "--token-file FILE", help, Path)
    add_flag(
        parser, "--tls-certificate FILE", "serve HTTPS with this certificate, in PEM form", Path
    )
    add_flag(parser, "--tls-key FILE", "the certificate's private key, in PEM form", Path)
    help = "serve plain HTTP beyond loopback, because something else encrypts the connection"
    add_flag(parser, "--no-tls", help)
    for usage, kind, help in _REDACTION_FLAGS:
        if usage.startswith(("--profile", "--key", "--new-key", "--allow-misfit")):
            add_flag(parser, usage, help, kind)
    help = "the number of processes that run the model, each with its own copy (default: one "
    help += "for each core, up to 4; with an encoder, 1)"
    add_flag(parser, "--workers W", help, int)
