"""`secfedner site init` and `secfedner coordinator init`. They need no NATS."""

import shlex
from argparse import Namespace

from secfedner._cli.common import assets_of, say, settings_of
from secfedner._config.settings import Draft, warn_if_empty, with_flags
from secfedner._deployment.enrolment.coordinator_dir import (
    CoordinatorDir,
    addresses,
    disk_use,
    roster_lines,
)
from secfedner._deployment.enrolment.site_dir import Card, Policy, SiteDir, fingerprint
from secfedner._report.terminal import display
from secfedner.plan import Plan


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
    asked = with_flags(Plan, arguments.plan, settings_of(arguments) | {"clients": len(cards)})
    with display() as progress:
        warn_if_empty(arguments.plan, progress)
        plan = folder.create(
            Draft(**asked.given), cards, assets_of(arguments), servers, listen, progress
        )
    print(plan.digest.hex(), flush=True)
    say(
        "That is the plan's digest. The sites must confirm it with each other. They are:",
        *roster_lines(plan),
        disk_use(plan),
        f"Send {folder.invitation_path} to every site, and then run: "
        f"secfedner coordinator serve --dir {shlex.quote(str(folder.path))}",
    )
