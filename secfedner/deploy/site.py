"""The work of the `secfedner site` commands, for one organisation of a deployed federation.

In each function, `dir` is the site's folder, and `progress` shows progress on stderr.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from secfedner._arguments import as_path, check_inputs, check_switches, optional_path
from secfedner._files import PathLike
from secfedner.data.options import ReadOptions
from secfedner.data.reading import Source
from secfedner.deploy import leaving
from secfedner.deploy.arguments import as_seconds, as_text
from secfedner.deploy.check_results import SiteCheck
from secfedner.deploy.confirming import confirm_successor
from secfedner.deploy.consent import can_ask
from secfedner.deploy.enrolment.invitation import Invitation
from secfedner.deploy.enrolment.policy import Policy
from secfedner.deploy.enrolment.site_dir import Card, SiteDir
from secfedner.deploy.membership import Membership
from secfedner.deploy.nats import require_transport
from secfedner.deploy.signed_record import RecordSummary, summary_of
from secfedner.deploy.stored_runs import Exported, export_run, finished_run
from secfedner.errors import InputError
from secfedner.plan.plan import Plan
from secfedner.privacy.account import Account
from secfedner.report.terminal import display
from secfedner.runs.gains import Gain
from secfedner.runs.result import Result
from secfedner.train.assets import AssetPaths
from secfedner.train.compute import ComputeOptions
from secfedner.train.gains import gain_in_deployment
from secfedner.train.request import RunRequest
from secfedner.train.sources import DataPaths
from secfedner.vocab.vector_files import VectorsLike

__all__ = ["check", "compare", "confirm", "export", "init", "join", "leave", "record", "renew"]


@dataclass(frozen=True)
class SiteGain:
    """What a run gave this site, and whether that run had differential privacy."""

    gain: Gain
    is_private: bool


def init(name: str, *, dir: PathLike = "site", **policy: Any) -> Card:
    """Make a site's keys, its policy, and the NAME.card.json to send to the coordinator.

    Args:
        name: Up to 40 lower-case letters, digits, - or _.
        dir: A folder for the site's files.
        **policy: Settings of policy.toml, such as `max_epsilon`.
    """
    if policy.get("require_dp"):
        # No ε covers either of them.
        policy |= {"forbid_pooled_scores": True, "require_private_ancestors": True}
    return _home(dir).create(as_text("name", name), Policy.of(policy, "The policy").toml())


def renew(*, dir: PathLike = "site") -> Card:
    """Make a new TLS key, and a new card to send to the coordinator."""
    return _home(dir).renew()


def check(
    invitation: PathLike,
    *,
    train: Source | None = None,
    dev: Source | None = None,
    test: Source | None = None,
    unlabelled: Source | None = None,
    vectors: VectorsLike | None = None,
    encoder: PathLike | None = None,
    initial_model: PathLike | None = None,
    public_examples: PathLike | None = None,
    teacher: PathLike | None = None,
    dataset: str | None = None,
    no_dp: bool = False,
    dir: PathLike = "site",
    device: str = "cpu",
    progress: bool = False,
    **reading: Any,
) -> SiteCheck:
    """Try the way to the server, the data and the policy. It sends only random bytes.

    The arguments are those of `join`. Without `train`, the data is not checked.
    """
    require_transport()
    from secfedner.deploy.checking import check_site

    check_switches(no_dp=no_dp, progress=progress)
    check_inputs(invitation=invitation, train=train, dev=dev, test=test, unlabelled=unlabelled)
    request = RunRequest(
        _reading_plan(reading),
        DataPaths(train=train, dev=dev, test=test, unlabelled=unlabelled),
        AssetPaths.named(vectors, initial_model, encoder, public_examples, teacher),
        Account(dataset, None, no_dp),
    )
    member = Membership(_home(dir), Invitation.load(as_path("invitation", invitation)))
    with display(progress) as shown:
        return check_site(member, request, ComputeOptions(device=device), shown)


def join(
    invitation: PathLike,
    *,
    digest: str | None = None,
    train: Source | None = None,
    dev: Source | None = None,
    test: Source | None = None,
    unlabelled: Source | None = None,
    vectors: VectorsLike | None = None,
    encoder: PathLike | None = None,
    initial_model: PathLike | None = None,
    public_examples: PathLike | None = None,
    teacher: PathLike | None = None,
    dataset: str | None = None,
    epsilon_limit: float | None = None,
    no_dp: bool = False,
    dir: PathLike = "site",
    yes: bool = False,
    wait: float = 300,
    device: str = "cpu",
    keep_features: bool = False,
    progress: bool = False,
    **reading: Any,
) -> Result:
    """Check the plan and this site's data, and train with the other sites. A second call goes on.

    The data, the assets, the ledger and the device are given as to `secfedner.run`.

    Args:
        invitation: The invitation.json that the coordinator sent.
        digest: The plan's digest, as words or hex digits, confirmed directly with the other sites.
        yes: Consent to this plan, and wait for `confirm` for a successor. Otherwise the plan is
            shown, and the terminal is asked.
        wait: The seconds to wait for the first connection.
        **reading: Options for reading the data, such as `subject`.
    """
    require_transport()
    from secfedner.deploy.following import join_chain

    check_switches(yes=yes, no_dp=no_dp, keep_features=keep_features, progress=progress)
    check_inputs(invitation=invitation, train=train, dev=dev, test=test, unlabelled=unlabelled)
    request = RunRequest(
        _reading_plan(reading),
        DataPaths(train=train, dev=dev, test=test, unlabelled=unlabelled),
        AssetPaths.named(vectors, initial_model, encoder, public_examples, teacher),
        Account(dataset, epsilon_limit, no_dp),
    )
    compute = ComputeOptions(device=device, keep_features=keep_features)
    member = Membership(_home(dir), Invitation.load(as_path("invitation", invitation)))
    will_ask = not yes and can_ask() and request.data.is_pooled
    member.check_digest(None if digest is None else as_text("digest", digest), will_ask)
    seconds = as_seconds("wait", wait)
    return join_chain(member, request, compute, agrees=yes, seconds=seconds, shows=progress)


def confirm(
    *, digest: str | None = None, dir: PathLike = "site", yes: bool = False, progress: bool = False
) -> str:
    """Consent to the successor that a running `join` is waiting with. Returns its digest.

    Args:
        digest: The successor's digest, confirmed directly with the other sites.
        yes: Consent to it. Otherwise it is shown, and the terminal is asked.
    """
    check_switches(yes=yes, progress=progress)
    given = None if digest is None else as_text("digest", digest)
    return confirm_successor(_home(dir), given, agrees=yes, shows=progress)


def leave(*, dir: PathLike = "site", run: PathLike | None = None, yes: bool = False) -> list[Path]:
    """Erase the site's keys and checkpoints for good. Returns the saved models, which stay.

    Args:
        run: A run folder. Only that federation's secrets go, and the site keeps its own keys.
        yes: Do not ask at the terminal.
    """
    check_switches(yes=yes)
    check_inputs(run=run)
    return leaving.leave(_home(dir), optional_path("run", run), agrees=yes)


def compare(
    *,
    dir: PathLike = "site",
    run: PathLike | None = None,
    train: Source | None = None,
    dev: Source | None = None,
    test: Source | None = None,
    vectors: VectorsLike | None = None,
    encoder: PathLike | None = None,
    device: str = "cpu",
    progress: bool = False,
    **reading: Any,
) -> SiteGain:
    """Score a site-only, the federated and a fine-tuned model. Nothing is sent or stored.

    By default, the data and the assets are those that `join` was given.

    Args:
        run: A run folder. By default, the site's newest finished one.
        **reading: The options for reading that `join` had.
    """
    check_switches(progress=progress)
    check_inputs(run=run, train=train, dev=dev, test=test)
    home = _home(dir)
    folder = finished_run(home, optional_path("run", run))
    data = DataPaths(train=train, dev=dev, test=test)
    request = RunRequest(_reading_plan(reading), data, AssetPaths.named(vectors, encoder=encoder))
    name, _ = home.open()
    with display(progress) as shown:
        gain, plan = gain_in_deployment(folder, name, request, ComputeOptions(device=device), shown)
    return SiteGain(gain, is_private=plan.privacy is not None)


def export(
    *,
    dir: PathLike = "site",
    run: PathLike | None = None,
    out: PathLike | None = None,
    vectors: VectorsLike | None = None,
    encoder: PathLike | None = None,
    progress: bool = False,
) -> Exported:
    """Save the model as it is at a run's last checkpoint.

    Args:
        run: A run folder. By default, the site's newest one that has a model.
        out: A new folder for the model. By default, `model-ROUND` in the run folder.
        vectors: Where the run's word vectors are, if they have moved.
        encoder: Where the run's encoder is, if it has moved.
    """
    check_switches(progress=progress)
    check_inputs(run=run)
    source, target = optional_path("run", run), optional_path("out", out)
    assets = AssetPaths.named(vectors, encoder=encoder)
    with display(progress) as shown:
        return export_run(_home(dir), source, target, assets, shown)


def record(
    record: PathLike | None = None,
    *,
    card: PathLike | None = None,
    head: str | None = None,
    dir: PathLike = "site",
) -> RecordSummary:
    """Verify a site's signed record, and sum it up plan by plan.

    Args:
        record: The record.jsonl. By default, the one in `dir`.
        card: The card.json of the site that signed it. By default, the one in `dir`.
        head: The `head` of an earlier check, which the record must still hold.
    """
    check_inputs(record=record, card=card)
    home = _home(dir)
    signer = Card.load(optional_path("card", card) or home.card_path)
    path = optional_path("record", record) or home.record_path
    return summary_of(path, signer.name, signer.public_key, head and as_text("head", head))


def _home(dir: PathLike) -> SiteDir:
    return SiteDir(as_path("dir", dir))


def _reading_plan(options: dict[str, Any]) -> Plan:
    others = sorted(options.keys() - ReadOptions.model_fields.keys())
    if others:
        raise InputError(
            f"`{others[0][:40]}` is not an argument of a site: the plan is the coordinator's. The "
            f"options for reading are: {', '.join(ReadOptions.model_fields)}."
        )
    return Plan.draft(**options)
