"""The work of the `secfedner coordinator` commands. None of it loads torch.

In each function, `dir` is the coordinator's folder, and `progress` shows progress on stderr.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from secfedner._arguments import as_path, check_switches, wrong_type
from secfedner._environment import require_extra
from secfedner._files import PathLike
from secfedner.deploy.arguments import as_cards, as_seconds, as_text, as_texts
from secfedner.deploy.enrolment.access import AccessList, Proposer
from secfedner.deploy.enrolment.amendment import Amendment, successor_of
from secfedner.deploy.enrolment.coordinator_dir import CoordinatorDir
from secfedner.deploy.enrolment.invitation import roster_lines
from secfedner.deploy.enrolment.later_run import later_run_of
from secfedner.deploy.enrolment.proposal import found, require_enough_cards, stand_in_notes
from secfedner.deploy.enrolment.wording import history_lines
from secfedner.deploy.log_size import disk_use
from secfedner.deploy.nats import require_transport
from secfedner.deploy.nats.configuration import Address, addresses, require_one_transport
from secfedner.deploy.position import Served
from secfedner.deploy.status import Status, status_of
from secfedner.plan.plan import Plan
from secfedner.plan.resolved import ResolvedPlan
from secfedner.plan.risks import risks
from secfedner.plan.rules import Facts
from secfedner.report.terminal import display
from secfedner.train.assets import AssetPaths
from secfedner.vocab.vector_files import VectorsLike

__all__ = ["amend", "init", "metrics", "next_run", "renew", "revoke", "serve", "status"]
_METRICS_PORT = 9464
_RISKS_OF_A_SUCCESSOR = ("key-at-departed-site", "roster-change-without-dp")


@dataclass(frozen=True)
class Proposal:
    """A plan that the sites have yet to confirm with each other, by its `digest`."""

    digest: str
    invitation: Path  # the file to send to every site
    roster: tuple[str, ...]  # a line for each site, with its fingerprint
    notes: tuple[str, ...]


@dataclass(frozen=True)
class AccessChange:
    """A renewal or a revocation. Unless it `is_live`, it takes effect at the next `serve`."""

    invitation: Path
    sites: tuple[str, ...]
    is_live: bool


def init(
    cards: Sequence[PathLike],
    plan: Plan,
    *,
    advertise: str | Sequence[str],
    listen: str | None = None,
    vectors: VectorsLike | None = None,
    encoder: PathLike | None = None,
    initial_model: PathLike | None = None,
    public_examples: PathLike | None = None,
    dir: PathLike = "coordinator",
    progress: bool = False,
) -> Proposal:
    """Set up a federation: its plan, the server's configuration and the invitation.

    The vectors, the encoder and the public examples are given as to `secfedner.run`.

    Args:
        cards: The card of each site.
        plan: The settings, with `labels`. The cards decide `clients`.
        advertise: The `HOST[:PORT]` that the sites dial, or one for each server of a cluster.
            With `wss://HOST[:PORT][/PATH]`, they use WebSocket, which passes through web proxies.
        listen: Where the server listens. By default, on the advertised port.
        initial_model: `"starter:LOCALE"` or a starter's folder, like `--from`.
    """
    check_switches(progress=progress)
    if not isinstance(plan, Plan):
        raise wrong_type("plan", plan, "a Plan (`Plan.load` reads one from a file)")
    advertised = as_texts("advertise", advertise)
    servers, own = addresses(advertised, listen and as_text("listen", listen))
    sites, folder = as_cards("cards", cards), _folder(dir)
    require_enough_cards(len(sites))
    asked = plan.replace(clients=len(sites))
    assets = AssetPaths.named(vectors, initial_model, encoder, public_examples)
    with display(progress) as shown:
        made = found(folder, asked, sites, assets, servers, own, shown)
    return _proposal(folder, made, *stand_in_notes(made))


def amend(
    *,
    add: Sequence[PathLike] = (),
    remove: Sequence[str] = (),
    fresh_key: bool = False,
    giver: str | None = None,
    dir: PathLike = "coordinator",
    **settings: Any,
) -> Proposal:
    """Continue a run in a successor with new keys. A running `serve` goes on with it.

    Args:
        add: The card of each site to add.
        remove: The name of each site to remove.
        fresh_key: Replace the vocabulary key, and train the hashed table again.
        giver: The site that hands the model over. By default, the one that is furthest ahead.
        **settings: New values of `labels`, `rounds`, `max_dropouts`, `colluders`, `dp_units`,
            `sites`, `gate` or `pool_scores`.
    """
    check_switches(fresh_key=fresh_key)
    folder = _folder(dir)
    asked = Amendment(as_cards("add", add), as_texts("remove", remove), settings, fresh_key, giver)
    return _next_proposal(folder, asked, successor_of)


def next_run(
    *,
    add: Sequence[PathLike] = (),
    remove: Sequence[str] = (),
    fresh_key: bool = False,
    giver: str | None = None,
    dir: PathLike = "coordinator",
    **settings: Any,
) -> Proposal:
    """Propose a later run, which starts from the finished model and spends a new ε. Then `serve`.

    It takes the arguments of `amend`, and also `epsilon` and `delta`.
    """
    check_switches(fresh_key=fresh_key)
    asked = Amendment(as_cards("add", add), as_texts("remove", remove), settings, fresh_key, giver)
    return _next_proposal(_folder(dir), asked, later_run_of)


def renew(cards: Sequence[PathLike] = (), *, dir: PathLike = "coordinator") -> AccessChange:
    """Renew the server's certificate for a year, and that of each site whose card is given."""
    folder, sites = _folder(dir), as_cards("cards", cards)
    is_live = AccessList(folder).renew(sites)
    return AccessChange(folder.invitation_path, tuple(card.name for card in sites), is_live)


def revoke(name: str, *, dir: PathLike = "coordinator") -> AccessChange:
    """Revoke a site's certificate, and disconnect the site."""
    folder = _folder(dir)
    is_live = AccessList(folder).revoke(as_text("name", name))
    return AccessChange(folder.invitation_path, (name,), is_live)


def serve(
    *,
    dir: PathLike = "coordinator",
    server: str | Sequence[str] = (),
    metrics: str | None = None,
    wait: float = 300,
    progress: bool = False,
) -> Served:
    """Add up the sites' masked updates until they have signed the model. A second call goes on.

    Args:
        server: The URL of a running NATS server, or of each of a cluster. By default, it runs one.
        metrics: A `HOST:PORT` at which to serve Prometheus metrics, with no login.
        wait: The seconds to wait for the first connection, or for a site that lacks the model.
    """
    require_transport()
    require_extra("deploy", "prometheus_client", "A coordinator")
    from secfedner.deploy.serving import serve_folder

    check_switches(progress=progress)
    servers = [Address.of_server(url, "--server") for url in as_texts("server", server)]
    require_one_transport(servers, "--server")
    scraped = None
    if metrics:
        scraped = Address.parse(as_text("metrics", metrics), "--metrics", _METRICS_PORT)
    with display(progress) as shown:
        return serve_folder(_folder(dir), servers, scraped, as_seconds("wait", wait), shown)


def status(*, dir: PathLike = "coordinator") -> Status:
    """The run's progress, which sites are connected, and when certificates expire."""
    return status_of(_folder(dir))


def metrics(*, dir: PathLike = "coordinator") -> str:
    """The status, in Prometheus's text format."""
    require_extra("deploy", "prometheus_client", "A coordinator")
    from secfedner.deploy.metrics import metrics_of

    return metrics_of(_folder(dir))


def _folder(dir: PathLike) -> CoordinatorDir:
    return CoordinatorDir(as_path("dir", dir))


def _proposal(folder: CoordinatorDir, plan: ResolvedPlan, *notes: str) -> Proposal:
    roster = tuple(roster_lines(plan))
    return Proposal(plan.digest.hex(), folder.invitation_path, roster, (*notes, disk_use(plan)))


def _next_proposal(folder: CoordinatorDir, asked: Amendment, propose: Proposer) -> Proposal:
    before = folder.invitation().plan
    plan = AccessList(folder).amend(asked, propose)
    return _proposal(folder, plan, *history_lines(plan), *_cautions(folder, before, plan))


def _cautions(folder: CoordinatorDir, before: ResolvedPlan, plan: ResolvedPlan) -> Iterator[str]:
    yield from (str(risk) for risk in risks(plan, Facts()) if risk.id in _RISKS_OF_A_SUCCESSOR)
    if set(plan.data.labels) > set(before.data.labels):
        yield (
            "A site whose notes do not mark a new label teaches the model that it is no entity. "
            "For such a site, list the label under `unannotated` in its `sites` table, with --plan."
        )
    if before.pool_scores and not plan.pool_scores:
        yield "It pools no scores: a second total would give away a site's own counts."
    revoked = sorted(set(plan.names) - AccessList(folder).admitted(folder.invitation()).keys())
    if revoked:
        yield f"A successor's start needs every site. Renew first for: {', '.join(revoked)}."
