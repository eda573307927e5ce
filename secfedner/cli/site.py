"""`secfedner site compare`, `site export` and `site record`. They need no NATS."""

import json
from argparse import Namespace
from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

from rich.filesize import decimal

from secfedner.cli.common import compute_of, say, settings_of
from secfedner.deploy.enrolment.site_dir import Card, SiteDir, fingerprint
from secfedner.deploy.signed_record import summary_of
from secfedner.deploy.site_gain import gain_of_site
from secfedner.deploy.stored_runs import export
from secfedner.plan.plan import Plan
from secfedner.privacy.accountant import statement
from secfedner.report.gains import print_gains
from secfedner.report.terminal import display, printable
from secfedner.train.assets import AssetPaths
from secfedner.train.request import RunRequest
from secfedner.train.sources import DataPaths


def compare(arguments: Namespace) -> None:
    data = DataPaths(arguments.train, None, arguments.dev, arguments.test)
    paths = AssetPaths.named(arguments.vectors, None, arguments.encoder)
    given = RunRequest(Plan.draft(**settings_of(arguments)), data, paths)
    with display() as progress:
        gain, plan = gain_of_site(
            SiteDir(arguments.dir), arguments.run, given, compute_of(arguments), progress
        )
    if arguments.json:
        print(json.dumps(asdict(gain)))
    else:
        print_gains([gain], bool(plan.privacy))


def export_model(arguments: Namespace) -> None:
    paths = AssetPaths.named(arguments.vectors, None, arguments.encoder)
    with display() as progress:
        path, run = export(SiteDir(arguments.dir), arguments.run, arguments.out, paths, progress)
    print(path, flush=True)
    if run.folder.result_path.exists():
        say("That run has finished, so this is the model that the sites have signed.")
    else:
        say(
            f"That is the model after round {run.model.round} of {run.plan.rounds}. It is marked "
            "as not co-signed: the other sites have not confirmed these weights."
        )


def show_record(arguments: Namespace) -> None:
    home = SiteDir(arguments.dir)
    card, path = Card.load(arguments.card or home.card_path), arguments.record or home.record_path
    summary = summary_of(path, bytes.fromhex(card.public_key), arguments.head)
    if arguments.json:
        print(json.dumps(summary | {"site": card.name, "public_key": card.public_key}))
        return
    lines = [
        f"All {summary['lines']:,} lines are in order, and signed by {card.name} "
        f"({fingerprint(card.name, card.public_key)}).",
        f"Note this head, and give it with --head next time: {summary['head']}",
        *(f"{time}  Made a new TLS key." for time in summary["renewals"]),
    ]
    for digest, run in summary["plans"].items():
        lines += ["", f"Plan {digest}", *(f"  {line}" for line in _in_words(run))]
    print(*map(printable, lines), sep="\n")


def _in_words(run: dict[str, Any]) -> Iterator[str]:
    if consent := run["consent"]:
        plan, how = (
            consent["settings"],
            "with --yes" if consent["by"] == "--yes" else "at a terminal",
        )
        bound = plan.get("epsilon"), plan.get("delta"), plan.get("dp_unit")
        yield f"{consent['time']}  Consented {how}, for the data set {consent['dataset']}."
        yield f"Sites: {', '.join(plan['roster'])}. Labels: {', '.join(plan['labels'])}."
        yield f"Privacy: {statement(*bound) if bound[0] else 'no differential privacy'}."
        yield f"The audit's findings, as shown: {', '.join(consent['findings']) or 'none'}."
        if run["epsilon"] is not None:
            chain = ", with the runs that it continues" * ("continues" in plan)
            spent = statement(run["epsilon"], *bound[1:])
            yield f"Spent: {run['steps_spent']} of {plan['rounds']} steps{chain}: {spent}."
    kinds = ", ".join(f"{count:,} {kind}" for kind, count in run["messages"].items())
    yield f"Sent: {kinds}; {decimal(run['bytes_sent'])}." if kinds else "Sent: nothing."
    for each in run["warnings"]:
        yield f"{each['time']}  {each['event'].capitalize()}: {each['warning']}"
    for each in run["models"]:
        yield (
            f"{each['time']}  {each['event'].capitalize()} after round {each['round']}, with the "
            f"weights {each['model_digest']}."
        )
