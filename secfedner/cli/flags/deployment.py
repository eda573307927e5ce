"""The flags of `site` and `coordinator`."""

from argparse import ArgumentParser, _ArgumentGroup
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from secfedner.cli.flags.common import JSON_HELP, add_flag, split_names
from secfedner.cli.flags.settings import SETTING_FLAGS, Headings, add_reading_options, add_settings
from secfedner.cli.flags.training import UNLABELLED_HELP, add_options
from secfedner.data.options import READING
from secfedner.plan.fields import MIN_SUBJECTS, ONLY_SIMULATED

_SITE_FLAGS = (
    *("--dev", "--test", "--vectors", "--encoder", "--from", "--public-examples"),
    *("--dataset", "--epsilon-limit", "--no-dp", "--device", "--keep-features"),
)

_DIGEST_HELP = (
    "the plan's 16 words in quotation marks, or its 64 hex digits, confirmed directly with the "
    "other sites (default: show the words at the terminal, and ask)"
)
_YES_HELP = "consent to the plan of --digest without being asked, as in a script"

# fmt: off
_COORDINATOR_HELP = {
    "--labels": "the entity types to learn (required, here or in --plan)",
    "--tokeniser": "how text is split into words: fine (default), or conll for CoNLL-2003's rules",
    "--encoder-context": "what the encoder reads at once: document (default), or sentence, which "
        "is for files that mark no documents (default if the unit of privacy is the sentence)",
    "--words": "the approximate number of training words at all sites together, which selects the "
        "training defaults; every party sees it (default: use the defaults for a small corpus)",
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
# Each help follows "refuse a plan".
_POLICY_FLAGS: list[tuple[str, Any, str]] = [
    ("--require-dp", None, "without differential privacy; this also sets --forbid-pooled-scores "
        "and --require-private-ancestors"),
    ("--max-epsilon E", float, "whose ε is above E, or that has no differential privacy"),
    ("--min-unit UNIT", str, "whose unit of privacy is smaller than this: sentence, document, "
        "subject or site (default: subject, if the policy demands differential privacy)"),
    ("--min-sites N", int, "in which a sum may hold the updates of fewer than N sites (default 3)"),
    ("--min-subjects N", int, "without differential privacy, if this site has fewer than N "
        f"subjects, or else documents (default {MIN_SUBJECTS})"),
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


def add_site_init_options(parser: ArgumentParser) -> None:
    """Create a site's keys and policy, and the public card to send to the coordinator."""
    help = "the site's name, such as st-anne: up to 40 lower-case letters, digits, - or _"
    add_flag(parser, "name NAME", help)
    _add_folder(parser, "site")
    policy = parser.add_argument_group("the site's policy (saved in policy.toml)")
    for usage, kind, which in _POLICY_FLAGS:
        add_flag(policy, usage, f"refuse a plan {which}", kind)
    help = "accept a plan that has neither stand-ins for all identifiers nor differential privacy"
    add_flag(policy, "--allow-real-names", help)


def add_site_check_options(parser: ArgumentParser) -> None:
    """Test the network, this site's data and its policy before joining. No data is sent."""
    add_flag(parser, "invitation INVITATION", "the invitation.json that the coordinator sent", Path)
    only_to_train = ("--epsilon-limit", "--keep-features")
    _add_site_data(parser, [flag for flag in _SITE_FLAGS if flag not in only_to_train])
    _add_folder(parser, "site")
    add_flag(parser, "--json", JSON_HELP)
    add_reading_options(parser)


def add_join_options(parser: ArgumentParser) -> None:
    """Check the coordinator's plan and this site's data, then train with the other sites."""
    add_flag(parser, "invitation INVITATION", "the invitation.json that the coordinator sent", Path)
    add_flag(parser, "--digest WORDS", _DIGEST_HELP)
    _add_site_data(parser, _SITE_FLAGS)
    _add_folder(parser, "site")
    add_flag(parser, "--yes", _YES_HELP)
    help = "how many seconds to wait for the first connection to the server (default 300)"
    add_flag(parser, "--wait S", help, _seconds, default=300)
    add_flag(parser, "--json", JSON_HELP)
    add_reading_options(parser)


def add_confirm_options(parser: ArgumentParser) -> None:
    """Consent to the amended plan that a running `site join --yes` is waiting with."""
    add_flag(parser, "--digest WORDS", _DIGEST_HELP)
    add_flag(parser, "--yes", _YES_HELP)
    _add_folder(parser, "site")


def add_leave_options(parser: ArgumentParser) -> None:
    """Erase the site's keys and checkpoints for good. Its models, ledger and record stay."""
    _add_folder(parser, "site")
    help = "leave only the federation of this run folder, and keep the site's own keys"
    add_flag(parser, "--run DIR", help, Path)
    add_flag(parser, "--yes", "erase them without being asked")


def add_coordinator_init_options(parser: ArgumentParser) -> None:
    """Set up a federation: write its plan, the server's configuration and the invitation."""
    add_flag(parser, "cards CARD", "the card of each site that will take part", Path, nargs="+")
    help = (
        "the host name or IP address that sites connect to (required); repeat it for a cluster; "
        "with wss://HOST[:PORT][/PATH] they use WebSocket, on port 443 and through web proxies"
    )
    add_flag(parser, "--advertise HOST[:PORT]", help, action="append", required=True)
    help = (
        "the address that the server listens on (default: the advertised port on every "
        "interface, or on loopback only if the advertised host is this machine's loopback)"
    )
    add_flag(parser, "--listen HOST[:PORT]", help)
    _add_folder(parser, "coordinator")
    plan = parser.add_argument_group("the plan")
    help = (
        "also score the model on all sites' held-out data together, by adding up their counts "
        "with secure aggregation; ε does not cover these scores (default: off)"
    )
    add_flag(plan, "--pool-scores", help, action="store_const", const=True)
    digest = "the model whose card shows this weights digest; each site gives that model with"
    add_flag(plan, "--initial-model DIGEST", f"start from {digest} --from")
    help = "start from starter:LOCALE, or a starter's folder; the sites need no --from"
    add_flag(plan, "--from STARTER", help, Path)
    add_flag(plan, "--teacher DIGEST", f"distil {digest} --teacher")
    headings = Headings(parser)
    add_options(headings, ("--vectors", "--encoder", "--public-examples", "--plan"))
    # The others are about a simulation, or are each site's own.
    shared = [f for f in SETTING_FLAGS if f.name not in ONLY_SIMULATED and f.group != READING]
    add_settings(headings, shared, own_help=_COORDINATOR_HELP)


def add_serve_options(parser: ArgumentParser) -> None:
    """Run the coordinator, which adds up the sites' masked updates until training ends."""
    _add_folder(parser, "coordinator")
    _add_serving(parser)


def _add_serving(parser: ArgumentParser) -> None:
    help = "use this running NATS server; repeat it for a cluster (default: start a server)"
    add_flag(parser, "--server URL", help, action="append", default=[])
    help = (
        "how many seconds to wait for the first connection to the server, or, if training has "
        "already ended, for a site that still has to fetch the model (default 300)"
    )
    add_flag(parser, "--wait S", help, _seconds, default=300)
    help = "serve Prometheus metrics at this address, over HTTP with no login (default: off)"
    add_flag(parser, "--metrics HOST:PORT", help)


def add_status_options(parser: ArgumentParser) -> None:
    """Show the run's progress, which sites are connected, and when certificates expire."""
    _add_folder(parser, "coordinator")
    add_flag(parser, "--json", "print the status as one JSON object")
    add_flag(parser, "--prometheus", "print the status as metrics in Prometheus's text format")


def add_amend_options(parser: ArgumentParser) -> None:
    """Continue a run with other sites, more labels or more rounds. `serve` may be running."""
    rounds = "the total number of rounds, earlier runs included; fixed under differential privacy"
    _add_changes(parser, rounds)


def add_next_options(parser: ArgumentParser) -> None:
    """Propose and serve a later run, which starts from the finished model and spends a new ε."""
    plan = _add_changes(parser, "the number of rounds in the later run")
    add_flag(plan, "--epsilon E", "the later run's own ε, which adds to the earlier runs'", float)
    add_flag(plan, "--delta D", "the later run's own δ", float)
    add_flag(parser, "--no-serve", "only write the plan and the invitation")
    _add_serving(parser)


def _add_changes(parser: ArgumentParser, rounds_help: str) -> _ArgumentGroup:
    many = {"nargs": "+", "action": "extend", "default": []}
    add_flag(parser, "--add CARD", "the card of each site to add", Path, **many)
    add_flag(parser, "--remove NAME", "the name of each site to remove", str, **many)
    help = (
        "replace the vocabulary key, which a site that has left still holds; the hashed table is "
        "then trained again from the start"
    )
    add_flag(parser, "--fresh-key", help)
    help = "the site that passes the model to the others (default: the one that is furthest ahead)"
    add_flag(parser, "--giver NAME", help)
    _add_folder(parser, "coordinator")
    plan = parser.add_argument_group("changes to the plan (by default, a setting stays as it was)")
    add_flag(
        plan, "--labels PER,LOC,...", "all the earlier entity types, and any new ones", split_names
    )
    add_flag(plan, "--rounds R", rounds_help, int)
    add_flag(plan, "--max-dropouts K", "the number of sites that may be missing from a round", int)
    help = "the number of sites that are assumed to collude with the coordinator; it cannot rise"
    add_flag(plan, "--colluders C", help, int)
    help = "the approximate number of units of privacy at all sites together; every party sees it"
    add_flag(plan, "--dp-units N", help, int)
    help = "read these settings from a TOML file, which may also set sites, gate and pool_scores"
    add_flag(plan, "--plan FILE", help, Path)
    return plan


def add_coordinator_renew_options(parser: ArgumentParser) -> None:
    """Renew the server's certificate for a year, and that of each site whose card is given."""
    add_flag(parser, "cards CARD", "the new card that a site's `site renew` made", Path, nargs="*")
    _add_folder(parser, "coordinator")


def add_revoke_options(parser: ArgumentParser) -> None:
    """Revoke a site's certificate, and disconnect the site."""
    add_flag(parser, "name NAME", "the site's name")
    _add_folder(parser, "coordinator")


def add_site_renew_options(parser: ArgumentParser) -> None:
    """Create a new TLS key, and a new card to send to the coordinator for a certificate."""
    _add_folder(parser, "site")


def add_export_options(parser: ArgumentParser) -> None:
    """Save the model as it is at the last checkpoint of an unfinished run."""
    _add_folder(parser, "site")
    add_flag(
        parser, "--run DIR", "the run folder to export from (default: the site's newest)", Path
    )
    help = "a new folder for the model (default: model-ROUND in the run folder)"
    add_flag(parser, "--out DIR", help, Path)
    _add_moved_assets(parser)


def add_site_compare_options(parser: ArgumentParser) -> None:
    """Measure what a site gained: score a site-only, the federated and a fine-tuned model."""
    _add_folder(parser, "site")
    help = "the run folder to compare (default: the site's newest finished run)"
    add_flag(parser, "--run DIR", help, Path)
    help = "this site's test data, to score the models on (default: what `site join` was given)"
    add_flag(parser, "--test PATH", help, Path)
    help = (
        "this site's validation data; the fine-tuned model is used only if it scores higher on "
        "this data (default: what `site join` was given)"
    )
    add_flag(parser, "--dev PATH", help, Path)
    help = "where to find the run's training data, if it has moved"
    add_flag(parser, "--train PATH", help, Path, nargs="+")
    _add_moved_assets(parser)
    add_options(Headings(parser), ["--device"])
    add_flag(parser, "--json", JSON_HELP)
    add_reading_options(parser)


def add_record_options(parser: ArgumentParser) -> None:
    """Verify and show a site's signed record of its consents, messages and privacy spending."""
    help = "the record.jsonl to verify (default: the one in --dir)"
    add_flag(parser, "record RECORD", help, Path, nargs="?")
    help = "the card.json of the site that signed the record (default: the one in --dir)"
    add_flag(parser, "--card FILE", help, Path)
    help = (
        "the head (the last line's hash) that this command printed at an earlier check; fail if "
        "the record no longer contains that line"
    )
    add_flag(parser, "--head HEX", help)
    _add_folder(parser, "site")
    add_flag(parser, "--json", JSON_HELP)


def _add_site_data(parser: ArgumentParser, flags: Sequence[str]) -> None:
    help = "this site's annotated files or folders, to train on"
    add_flag(parser, "--train PATH", help, Path, nargs="+", action="extend")
    add_options(Headings(parser), flags, _SITE_HELP)
    help = "this site's copy of the teacher model, if the plan distils one"
    add_flag(parser, "--teacher MODEL", help, Path, dest="teacher_path")
    add_flag(parser, "--unlabelled PATH", UNLABELLED_HELP, Path, nargs="+", action="extend")


def _add_folder(parser: ArgumentParser, default: str) -> None:
    help = f"the folder with the {default}'s keys and other files (default: {default}/)"
    add_flag(parser, "--dir DIR", help, Path, default=Path(default))


def _add_moved_assets(parser: ArgumentParser) -> None:
    help = "where to find the run's word vectors, if they have moved"
    add_flag(parser, "--vectors FILE", help, Path, action="append")
    add_flag(
        parser, "--encoder NAME|FOLDER", "where to find the run's encoder, if it has moved", str
    )


def _seconds(text: str) -> int:
    return min(abs(int(text)), 10**7)
