"""The `secfedner coordinator` commands."""

import json
import shlex
from argparse import Namespace
from typing import Any

from rich import box
from rich.filesize import decimal
from rich.table import Table

from secfedner.cli.common import plan_of, say, settings_of, stoppable
from secfedner.deploy import coordinator
from secfedner.deploy.enrolment.proposal import require_enough_cards
from secfedner.deploy.status import Status
from secfedner.errors import InputError
from secfedner.plan.files import settings_in
from secfedner.report.terminal import plain_console

_OWN_SERVER = "A server of your own needs the new access.conf and *.crt, and then a reload."
_NOT_LIVE = (
    f"No server runs in this folder, so that takes effect at the next `serve`. {_OWN_SERVER}"
)
_STATES = {
    "stopped": "No coordinator is serving",
    "serving": "Serving",
    "stalled": "Serving, but waiting for a site",
    "signed": "The model is signed, and a site has yet to fetch it",
    "finished": "Every site has the model",
}


def init(arguments: Namespace) -> None:
    require_enough_cards(len(arguments.cards))
    proposal = coordinator.init(
        arguments.cards,
        plan_of(arguments, clients=len(arguments.cards)),
        advertise=arguments.advertise,
        listen=arguments.listen,
        vectors=arguments.vectors,
        encoder=arguments.encoder,
        initial_model=getattr(arguments, "from"),
        public_examples=arguments.public_examples,
        dir=arguments.dir,
        progress=True,
    )
    _print_proposal(proposal, _what_follows(proposal, arguments))


def amend(arguments: Namespace) -> None:
    proposal = coordinator.amend(**_changes(arguments))
    _print_proposal(proposal, _OWN_SERVER)
    say(
        f"A running `serve` goes on, and tells the sites that are running. Send "
        f"{proposal.invitation} to the others. If none runs: {_serve_command(arguments)}"
    )


def next_run(arguments: Namespace) -> None:
    # As for a first run, a forgotten file must not weaken the privacy.
    if settings_in(arguments.plan).keys() & {"epsilon", "delta"}:
        raise InputError("A file cannot set a later run's ε or δ. Give --epsilon or --delta.")
    proposal = coordinator.next_run(**_changes(arguments))
    if arguments.no_serve:
        _print_proposal(proposal, _OWN_SERVER, _what_follows(proposal, arguments))
        return
    _print_proposal(proposal, f"Send {proposal.invitation} to every site.")
    serve(arguments)


def _changes(arguments: Namespace) -> dict[str, Any]:
    names = "add", "remove", "fresh_key", "giver", "dir"
    own = {name: getattr(arguments, name) for name in names}
    return settings_in(arguments.plan) | settings_of(arguments) | own


def renew(arguments: Namespace) -> None:
    change = coordinator.renew(arguments.cards, dir=arguments.dir)
    say("The server's certificate is renewed for a year.")
    if not change.is_live:
        say(_NOT_LIVE)
    if change.sites:
        say(
            f"So is that of {', '.join(change.sites)}, and an earlier TLS key has no access any "
            f"more. Send {change.invitation} there. The plan's digest is the same."
        )


def revoke(arguments: Namespace) -> None:
    change = coordinator.revoke(arguments.name, dir=arguments.dir)
    say(
        f"The certificate of {arguments.name} is revoked.",
        "The server has dropped any connection that it had." if change.is_live else _NOT_LIVE,
        "The site stays on the roster, and can return after `site renew` and `coordinator renew`. "
        "If its identity was stolen too, or it has left, run: secfedner coordinator amend "
        f"--remove {arguments.name}",
    )


def serve(arguments: Namespace) -> None:
    with stoppable(f"To go on from here, run: {_serve_command(arguments)}"):
        served = coordinator.serve(
            dir=arguments.dir,
            server=arguments.server,
            metrics=arguments.metrics,
            wait=arguments.wait,
            progress=True,
        )
    skipped = f" Rounds skipped: {served.skipped_rounds}." if served.skipped_rounds else ""
    if served.lacking:
        print(
            f"The model is signed.{skipped} Not there to fetch it: {', '.join(served.lacking)}. "
            f"Keep the log, and when it is back, run: {_serve_command(arguments)}"
        )
    else:
        print(f"Every site has the model. The log is no longer needed.{skipped}")


def status(arguments: Namespace) -> None:
    if arguments.json and arguments.prometheus:
        raise InputError("Give --json or --prometheus, and not both.")
    if arguments.prometheus:
        print(coordinator.metrics(dir=arguments.dir), end="")
    elif arguments.json:
        print(json.dumps(coordinator.status(dir=arguments.dir).json()))
    else:
        _print_status(coordinator.status(dir=arguments.dir))


def _print_status(run: Status) -> None:
    table = Table("Site", "Connected", "Refused messages", "Certificate", box=box.SIMPLE_HEAD)
    for name, site in run.sites.items():
        link = "yes" if site.connected else "no"
        if site.stalling:
            link += ", holds the run up"
        certificate = "revoked" if site.revoked else f"until {site.certificate_expires[:10]}"
        table.add_row(name, link, str(site.refused_messages), certificate)
    console = plain_console()
    console.print(
        f"Plan {run.plan_digest}",
        f"{_STATES[run.state]}. Round {run.round} of {run.rounds}, with {run.skipped_rounds} "
        "skipped for lack of sites.",
        f"The log takes {decimal(run.log_bytes)}. The server's certificate lasts until "
        f"{run.certificate_expires[:10]}.",
        sep="\n",
        soft_wrap=True,
    )
    console.print(table)


def _print_proposal(proposal: coordinator.Proposal, *more: str) -> None:
    print(proposal.digest, flush=True)
    say(
        "That is the plan's digest. The sites must confirm it with each other. They are:",
        *proposal.roster,
        *proposal.notes,
        *more,
    )


def _what_follows(proposal: coordinator.Proposal, arguments: Namespace) -> str:
    return f"Send {proposal.invitation} to every site, and then run: {_serve_command(arguments)}"


def _serve_command(arguments: Namespace) -> str:
    return f"secfedner coordinator serve --dir {shlex.quote(str(arguments.dir))}"
