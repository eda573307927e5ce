"""`secfedner site` and `secfedner coordinator`."""

import json
import shlex
import signal
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from secfedner._environment import require_extra
from secfedner.cli import _reading, _run

_WAIT_HELP = "seconds to wait for the first connection (default 300)"
# The rest of run's flags are about a simulation, or are each site's own.
_PLAN_FLAGS = (
    *("--vocab", "--vectors", "--tokeniser", "--census-min-sites", "--census-max-words"),
    *("--rounds", "--local-epochs", "--batch-size", "--learning-rate", "--global-step", "--seed"),
    *("--max-dropouts", "--colluders", "--epsilon", "--delta", "--dp-unit", "--dp-noise"),
    *("--dp-units", "--sample-rate", "--plan"),
    *("--encoder", "--encoder-context", "--encoder-precision"),
)
_SITE_FLAGS = (
    "--dev",
    "--test",
    "--vectors",
    "--encoder",
    "--from",
    "--dataset",
    "--epsilon-limit",
    "--device",
)


def add_site_init_options(parser: ArgumentParser) -> None:
    parser.add_argument("name", metavar="NAME", help="the site's name, such as st-anne")
    _add_folder(parser, "site")
    policy = parser.add_argument_group("policy, which refuses plans (kept in policy.toml)")
    policy.add_argument("--require-dp", action="store_true", help="without differential privacy")
    policy.add_argument("--max-epsilon", metavar="E", type=float, help="with a larger ε, or none")
    policy.add_argument(
        "--min-sites", metavar="N", type=int, help="whose sums may hold fewer sites"
    )


def add_join_options(parser: ArgumentParser) -> None:
    parser.add_argument("invitation", metavar="INVITATION", type=Path, help="from the coordinator")
    help = "the plan's digest, as you confirmed it with the other sites (required)"
    parser.add_argument("--digest", metavar="HEX", help=help)
    help = "this site's annotated files or folders"
    parser.add_argument("--train", metavar="PATH", type=Path, nargs="+", action="extend", help=help)
    _run.add_some_options(parser, _SITE_FLAGS)
    _add_folder(parser, "site")
    parser.add_argument("--yes", action="store_true", help="consent without being asked")
    parser.add_argument("--wait", metavar="S", type=_seconds, default=300, help=_WAIT_HELP)
    parser.add_argument("--json", action="store_true", help="print one JSON object to stdout")
    _reading.add_options(parser)


def add_coordinator_init_options(parser: ArgumentParser) -> None:
    parser.add_argument("cards", metavar="CARD", type=Path, nargs="+", help="each site's card.json")
    help = "the name or IP address that sites dial; repeat it for a cluster"
    parser.add_argument(
        "--advertise", metavar="HOST[:PORT]", action="append", required=True, help=help
    )
    help = "where the server listens (default: on every interface, at the advertised port)"
    parser.add_argument("--listen", metavar="HOST[:PORT]", help=help)
    _add_folder(parser, "coordinator")
    plan = parser.add_argument_group("the plan")
    plan.add_argument(
        "--labels", metavar="PER,LOC,...", type=_reading.names, help="the entity types"
    )
    help = "add up the sites' held-out counts in a secure sum"
    plan.add_argument("--pool-scores", action="store_const", const=True, help=help)
    help = "start from the model with this weights digest, which each site gives with --from"
    plan.add_argument("--initial-model", metavar="DIGEST", help=help)
    _run.add_some_options(plan, _PLAN_FLAGS)


def add_serve_options(parser: ArgumentParser) -> None:
    _add_folder(parser, "coordinator")
    help = "use this running NATS server; repeat it for a cluster (default: start one)"
    parser.add_argument("--server", metavar="URL", action="append", default=[], help=help)
    parser.add_argument("--wait", metavar="S", type=_seconds, default=300, help=_WAIT_HELP)


def site_init(arguments: Namespace) -> None:
    """Make a site's keys, and the public card that it sends to the coordinator."""
    from secfedner.deployment._cards import SiteHome, fingerprint
    from secfedner.deployment._policy import Policy

    given = {name: getattr(arguments, name, None) for name in Policy.model_fields}
    home = SiteHome(arguments.dir)
    card = home.create(arguments.name, Policy.of(given, "The policy").toml())
    print(home.card_path.read_text(), end="", flush=True)
    _run.say(
        f"That is the public card of {card.name}. Send {home.card_path} to the coordinator.\n"
        f"Its fingerprint, for the others to check: {fingerprint(card.name, card.public_key)}\n"
        f"All else in {home.path} stays on this machine. Back it up."
    )


def site_join(arguments: Namespace) -> None:
    """Check a plan and this site's data, and train with the other sites."""
    require_extra("deploy", "nats", "A deployment")
    from secfedner._data.options import ReadOptions
    from secfedner._privacy.budget import Account
    from secfedner._report.summary import print_summary
    from secfedner.deployment._cards import SiteHome
    from secfedner.deployment._joining import Application, join
    from secfedner.federation._folder import RunFolder
    from secfedner.federation._machine import ComputeOptions
    from secfedner.federation._sources import DataPaths
    from secfedner.plan import Plan

    asked = Application(
        SiteHome(arguments.dir),
        arguments.invitation,
        arguments.digest,
        DataPaths(arguments.train, None, arguments.dev, arguments.test),
        ReadOptions._checked({name: getattr(arguments, name) for name in ReadOptions.model_fields}),
        _run.pretrained_of(arguments),
        Account(arguments.dataset, arguments.epsilon_limit),
        ComputeOptions(None, arguments.device or "cpu"),
        arguments.yes,
        arguments.wait,
    )
    with _stoppable():
        result = join(asked)
    if arguments.json:
        print(json.dumps(result._json()))
    else:
        print_summary(result, Plan.load(RunFolder(result.folder).plan_path))


def coordinator_init(arguments: Namespace) -> None:
    """Propose a roster and a plan, and write the server's configuration and the invitation."""
    from secfedner._report.terminal import display
    from secfedner.deployment._cards import Card
    from secfedner.deployment._founding import Hub, addresses, propose
    from secfedner.deployment._invitation import roster_lines
    from secfedner.deployment._steps import disk_use
    from secfedner.plan import Plan

    servers, listen = addresses(arguments.advertise, arguments.listen)
    cards, hub = [Card.load(path) for path in arguments.cards], Hub(arguments.dir)
    asked = Plan._with_flags(arguments.plan, _run.settings_of(arguments) | {"clients": len(cards)})
    with display() as progress:
        plan = propose(asked, cards, _run.pretrained_of(arguments), progress)
    plan = hub.create(plan, cards, servers, listen)
    print(plan._digest().hex(), flush=True)
    _run.say(
        "That is the plan's digest. The sites must confirm it with each other. They are:",
        *roster_lines(plan),
        disk_use(plan),
        f"Send {hub.invitation_path} to every site, and then run: "
        f"secfedner coordinator serve --dir {shlex.quote(str(hub.path))}",
    )


def coordinator_serve(arguments: Namespace) -> None:
    """Add up the sites' masked updates, until each site has the model."""
    require_extra("deploy", "nats", "A deployment")
    from secfedner._report.terminal import display
    from secfedner.deployment._address import Address
    from secfedner.deployment._founding import Hub
    from secfedner.deployment._serving import serve

    servers = [Address.parse(url, "--server") for url in arguments.server]
    with _stoppable(), display() as progress:
        position = serve(Hub(arguments.dir), servers, arguments.wait, progress)
    skipped = f" Rounds skipped: {position.skipped_rounds}." * bool(position.skipped_rounds)
    print(f"Every site has the model. The log is no longer needed.{skipped}")


def _add_folder(parser: ArgumentParser, default: str) -> None:
    help = f"the {default}'s own folder (default: {default}/)"
    parser.add_argument("--dir", metavar="DIR", type=Path, default=Path(default), help=help)


def _seconds(text: str) -> int:
    return min(abs(int(text)), 10**7)


@contextmanager
def _stoppable() -> Iterator[None]:
    """A service manager's stop is taken like Ctrl-C."""
    before = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    except KeyboardInterrupt:
        _run.say("Stopped. The same command goes on from here.")
        raise
    finally:
        signal.signal(signal.SIGTERM, before)
