"""`secfedner coordinator serve`. It loads neither torch nor the audit."""

from argparse import Namespace

from secfedner._cli.common import stoppable
from secfedner._deployment.coordinator_driver import serve
from secfedner._deployment.enrolment.coordinator_dir import CoordinatorDir
from secfedner._deployment.nats.configuration import Address
from secfedner._report.terminal import display


def coordinator_serve(arguments: Namespace) -> None:
    servers = [Address.parse(url, "--server") for url in arguments.server]
    with stoppable(), display() as progress:
        position = serve(CoordinatorDir(arguments.dir), servers, arguments.wait, progress)
    skipped = f" Rounds skipped: {position.skipped_rounds}." * bool(position.skipped_rounds)
    print(f"Every site has the model. The log is no longer needed.{skipped}")
