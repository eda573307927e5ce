"""`secfedner coordinator serve` and `status`. They load neither torch nor the audit."""

import json
import shlex
from argparse import Namespace

from rich import box
from rich.filesize import decimal
from rich.table import Table

from secfedner.cli.common import stoppable
from secfedner.deploy.enrolment.coordinator_dir import CoordinatorDir
from secfedner.deploy.nats.configuration import Address
from secfedner.deploy.serving import serve
from secfedner.deploy.status import metrics_of, status_of
from secfedner.errors import InputError
from secfedner.report.terminal import display, plain_console

_METRICS_PORT = 9464
_STATES = {
    "stopped": "No coordinator is serving",
    "serving": "Serving",
    "stalled": "Serving, but waiting for a site",
    "signed": "The model is signed, and a site has yet to fetch it",
    "finished": "Every site has the model",
}


def coordinator_serve(arguments: Namespace) -> None:
    servers = [Address.parse(url, "--server") for url in arguments.server]
    metrics = arguments.metrics and Address.parse(arguments.metrics, "--metrics", _METRICS_PORT)
    with stoppable(), display() as progress:
        folder = CoordinatorDir(arguments.dir)
        position, lacking = serve(folder, servers, metrics, arguments.wait, progress)
    skipped = f" Rounds skipped: {position.skipped_rounds}." * bool(position.skipped_rounds)
    if lacking:
        print(
            f"The model is signed.{skipped} Not there to fetch it: {', '.join(sorted(lacking))}. "
            f"Keep the log, and when it is back, run: secfedner coordinator serve --dir "
            f"{shlex.quote(str(folder.path))}"
        )
    else:
        print(f"Every site has the model. The log is no longer needed.{skipped}")


def coordinator_status(arguments: Namespace) -> None:
    folder = CoordinatorDir(arguments.dir)
    if arguments.json and arguments.prometheus:
        raise InputError("Give --json or --prometheus, and not both.")
    if arguments.prometheus:
        print(metrics_of(folder), end="")
        return
    status = status_of(folder)
    if arguments.json:
        print(json.dumps(status))
        return
    table = Table("Site", "Connected", "Refused messages", "Certificate", box=box.SIMPLE_HEAD)
    for name, site in status["sites"].items():
        link = ("yes" if site["connected"] else "no") + ", holds the run up" * site["stalling"]
        certificate = "revoked" if site["revoked"] else f"until {site['certificate_expires'][:10]}"
        table.add_row(name, link, str(site["refused_messages"]), certificate)
    console = plain_console()
    console.print(
        f"Plan {status['plan_digest']}",
        f"{_STATES[status['state']]}. Round {status['round']} of {status['rounds']}, with "
        f"{status['skipped_rounds']} skipped for lack of sites.",
        f"The log takes {decimal(status['log_bytes'])}. The server's certificate lasts until "
        f"{status['certificate_expires'][:10]}.",
        sep="\n",
        soft_wrap=True,
    )
    console.print(table)
