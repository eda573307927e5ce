"""Who takes part: the commands `init`, `amend`, `renew` and `revoke`. They need no NATS."""

import shlex
from argparse import Namespace

from secfedner.cli.common import assets_of, plan_of, say, settings_of
from secfedner.deploy.enrolment.amendment import Amendment, successor_lines
from secfedner.deploy.enrolment.coordinator_dir import (
    CoordinatorDir,
    addresses,
    disk_use,
    roster_lines,
)
from secfedner.deploy.enrolment.site_dir import Card, Policy, SiteDir, fingerprint
from secfedner.plan.files import settings_in
from secfedner.plan.resolved import ResolvedPlan
from secfedner.plan.risks import risks
from secfedner.plan.rules import Facts
from secfedner.report.terminal import display
from secfedner.train.request import RunRequest
from secfedner.train.sources import DataPaths

_OF_A_SUCCESSOR = ("key-at-departed-site", "roster-change-without-dp")
_OWN_SERVER = "A server of your own needs the new access.conf and *.crt, and then a reload."
_NOT_LIVE = (
    f"No server runs in this folder, so that takes effect at the next `serve`. {_OWN_SERVER}"
)


def site_init(arguments: Namespace) -> None:
    given = {name: getattr(arguments, name, None) for name in Policy.model_fields}
    if arguments.require_dp:
        # No ε covers either of them.
        given |= {"forbid_pooled_scores": True, "require_private_ancestors": True}
    home = SiteDir(arguments.dir)
    card = home.create(arguments.name, Policy.of(given, "The policy").toml())
    print(home.card_path.read_text(), end="", flush=True)
    say(
        f"That is the public card of {card.name}. Send {home.card_path} to the coordinator.\n"
        f"Its fingerprint, for the others to check: {fingerprint(card.name, card.public_key)}\n"
        f"All else in {home.path} stays on this machine. Back it up."
    )


def coordinator_init(arguments: Namespace) -> None:
    servers, listen = addresses(arguments.advertise, arguments.listen)
    cards, folder = [Card.load(path) for path in arguments.cards], CoordinatorDir(arguments.dir)
    asked = plan_of(arguments, clients=len(cards))
    request = RunRequest(asked, DataPaths(), assets_of(arguments))
    with display() as progress:
        plan = folder.create(request, cards, servers, listen, progress)
    _propose(plan, folder)


def coordinator_amend(arguments: Namespace) -> None:
    folder, cards = CoordinatorDir(arguments.dir), [Card.load(path) for path in arguments.add]
    settings, before = settings_in(arguments.plan) | settings_of(arguments), folder.open()[0].plan
    asked = Amendment(cards, arguments.remove, settings, arguments.fresh_key, arguments.giver)
    plan = folder.amend(asked)
    notes = [str(found) for found in risks(plan, Facts()) if found.id in _OF_A_SUCCESSOR]
    if set(plan.data.labels) > set(before.data.labels):
        notes.append(
            "A site whose notes do not mark a new label teaches the model that it is no entity. "
            "For such a site, list the label under `unannotated` in its `sites` table, with --plan."
        )
    if before.pool_scores and not plan.pool_scores:
        notes.append("It pools no scores: a second total would give away a site's own counts.")
    if revoked := sorted(set(plan.names) - folder.admitted(folder.open()[0]).keys()):
        notes.append(
            f"A successor's start needs every site. Renew first for: {', '.join(revoked)}."
        )
    _propose(plan, folder, *successor_lines(plan), *notes, _OWN_SERVER)


def site_renew(arguments: Namespace) -> None:
    home = SiteDir(arguments.dir)
    home.renew()
    say(
        f"Send {home.card_path} to the coordinator, for `secfedner coordinator renew`. Then give "
        "the same `site join` again, with the invitation that you get back. The digest stays."
    )


def coordinator_renew(arguments: Namespace) -> None:
    folder, cards = CoordinatorDir(arguments.dir), [Card.load(path) for path in arguments.cards]
    is_live = folder.renew(cards)
    say("The server's certificate is renewed for a year.", *[_NOT_LIVE] * (not is_live))
    if names := ", ".join(card.name for card in cards):
        say(
            f"So is that of {names}, and an earlier TLS key has no access any more. "
            f"Send {folder.invitation_path} there. The plan's digest is the same."
        )


def coordinator_revoke(arguments: Namespace) -> None:
    is_live = CoordinatorDir(arguments.dir).revoke(name := arguments.name)
    say(
        f"The certificate of {name} is revoked.",
        "The server has dropped any connection that it had." if is_live else _NOT_LIVE,
        "The site stays on the roster, and can return after `site renew` and `coordinator renew`. "
        "If its identity was stolen too, or it has left, run: secfedner coordinator amend "
        f"--remove {name}",
    )


def _propose(plan: ResolvedPlan, folder: CoordinatorDir, *notes: str) -> None:
    print(plan.digest.hex(), flush=True)
    say(
        "That is the plan's digest. The sites must confirm it with each other. They are:",
        *roster_lines(plan),
        *notes,
        disk_use(plan),
        f"Send {folder.invitation_path} to every site, and then run: "
        f"secfedner coordinator serve --dir {shlex.quote(str(folder.path))}",
    )
