"""The `secfedner site` commands."""

import json
from argparse import Namespace
from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

from rich.filesize import decimal

from secfedner.cli.common import say, settings_of, stoppable
from secfedner.deploy import site
from secfedner.deploy.enrolment.policy import Policy
from secfedner.deploy.enrolment.site_dir import SiteDir, fingerprint
from secfedner.errors import RunError
from secfedner.privacy.accountant import statement
from secfedner.report.gains import print_gains
from secfedner.report.summary import print_summary
from secfedner.report.terminal import printable
from secfedner.runs.result import result_json


def init(arguments: Namespace) -> None:
    policy = {name: getattr(arguments, name, None) for name in Policy.model_fields}
    card = site.init(arguments.name, dir=arguments.dir, **policy)
    card_path = SiteDir(arguments.dir).card_to_send(card.name)
    print(card_path.read_text(), end="", flush=True)
    say(
        f"That is the public card of {card.name}. Send {card_path} to the coordinator.",
        f"Its fingerprint: {card.fingerprint}",
        f"All else in {arguments.dir} stays on this machine. Back it up.",
    )


def renew(arguments: Namespace) -> None:
    card = site.renew(dir=arguments.dir)
    say(
        f"Send {SiteDir(arguments.dir).card_to_send(card.name)} to the coordinator, for `secfedner "
        "coordinator renew`. Then give the same `site join` again, with the invitation that you "
        "get back. The digest stays."
    )


def check(arguments: Namespace) -> None:
    found = site.check(arguments.invitation, **_inputs(arguments))
    if arguments.json:
        print(json.dumps({"passes": found.passes, **asdict(found)}), flush=True)
    else:
        lines = (f"{each.name:11} {each.outcome:12} {each.detail}" for each in found.results)
        print(*map(printable, lines), sep="\n", flush=True)
    if not found.passes:
        raise RunError("A check failed. For the network team, docs/network.md says what is needed.")
    say("Nothing failed. Confirm the plan with the other sites, and run `secfedner site join`.")


def join(arguments: Namespace) -> None:
    with stoppable():
        result = site.join(
            arguments.invitation,
            digest=arguments.digest,
            epsilon_limit=arguments.epsilon_limit,
            yes=arguments.yes,
            wait=arguments.wait,
            keep_features=arguments.keep_features,
            **_inputs(arguments),
        )
    if arguments.json:
        print(json.dumps(result_json(result)))
    else:
        print_summary(result)


def _inputs(arguments: Namespace) -> dict[str, Any]:
    """What `check` and `join` share, so that a check reads just what joining will."""
    return {
        "train": arguments.train,
        "dev": arguments.dev,
        "test": arguments.test,
        "unlabelled": arguments.unlabelled,
        "vectors": arguments.vectors,
        "encoder": arguments.encoder,
        "initial_model": getattr(arguments, "from"),
        "public_examples": arguments.public_examples,
        "teacher": arguments.teacher_path,
        "dataset": arguments.dataset,
        "no_dp": arguments.no_dp,
        "dir": arguments.dir,
        "device": arguments.device or "cpu",
        "progress": True,
        **settings_of(arguments),
    }


def confirm(arguments: Namespace) -> None:
    site.confirm(digest=arguments.digest, dir=arguments.dir, yes=arguments.yes, progress=True)
    say(
        "Confirmed. A waiting `site join --yes` goes on. One that asks at a terminal must be "
        "answered there. If none is running, give its command again."
    )


def leave(arguments: Namespace) -> None:
    models = site.leave(dir=arguments.dir, run=arguments.run, yes=arguments.yes)
    say(f"The secrets are erased. Delete your backups of {arguments.dir} too.")
    if models:
        say("These models stay, with their vocabulary keys:", *(f"  {each}" for each in models))


def compare(arguments: Namespace) -> None:
    found = site.compare(
        dir=arguments.dir,
        run=arguments.run,
        train=arguments.train,
        dev=arguments.dev,
        test=arguments.test,
        vectors=arguments.vectors,
        encoder=arguments.encoder,
        device=arguments.device or "cpu",
        progress=True,
        **settings_of(arguments),
    )
    if arguments.json:
        print(json.dumps(asdict(found.gain)))
    else:
        print_gains([found.gain], found.is_private)


def export(arguments: Namespace) -> None:
    model = site.export(
        dir=arguments.dir,
        run=arguments.run,
        out=arguments.out,
        vectors=arguments.vectors,
        encoder=arguments.encoder,
        progress=True,
    )
    print(model.path, flush=True)
    if model.is_co_signed:
        say("That run has finished, so this is the model that the sites have signed.")
    else:
        say(
            f"That is the model after round {model.round} of {model.rounds}. It is marked as not "
            "co-signed: the other sites have not confirmed these weights."
        )


def record(arguments: Namespace) -> None:
    summary = site.record(
        arguments.record, card=arguments.card, head=arguments.head, dir=arguments.dir
    )
    if arguments.json:
        print(json.dumps(summary.json()))
        return
    lines = [
        f"All {summary.lines:,} lines are in order, and signed by {summary.site} "
        f"({fingerprint(summary.site, summary.public_key)}).",
        f"Note this head, and give it with --head next time: {summary.head}",
        *(f"{time}  Made a new TLS key." for time in summary.renewals),
    ]
    for digest, run in summary.plans.items():
        lines += ["", f"Plan {digest}", *(f"  {line}" for line in _in_words(run))]
    print(*map(printable, lines), sep="\n")


def _in_words(run: dict[str, Any]) -> Iterator[str]:
    consent = run["consent"]
    if consent:
        plan = consent["settings"]
        how = "with --yes" if consent["by"] == "--yes" else "at a terminal"
        epsilon, delta, unit = plan.get("epsilon"), plan.get("delta"), plan.get("dp_unit")
        bound = statement(epsilon, delta, unit) if epsilon else "no differential privacy"
        yield f"{consent['time']}  Consented {how}, for the data set {consent['dataset']}."
        yield f"Sites: {', '.join(plan['roster'])}. Labels: {', '.join(plan['labels'])}."
        yield f"Privacy: {bound}."
        yield f"The audit's findings, as shown: {', '.join(consent['findings']) or 'none'}."
        if run["epsilon"] is not None:
            chain = ", with the runs that it continues" if "continues" in plan else ""
            if "finished" in plan.get("continues", ()):
                chain = " of this later run, besides what the finished runs spent"
            spent = statement(run["epsilon"], delta, unit)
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
