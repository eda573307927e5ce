"""How much longer a simulation trains with stand-ins, in CPU seconds on one core.

It times all that comes before the first round, and then some rounds of all sites, with stand-ins
and without in turn. A whole run is the first plus the median round times the plan's rounds.
Masking and scoring are the same on both sides and are left out, so the true share is smaller.
"""

import argparse
import statistics
import time
from pathlib import Path

from common import report

from secfedner import Plan
from secfedner._progress import Progress
from secfedner.models.kinds import spec_for
from secfedner.runs.state import GlobalModel
from secfedner.train.assets import AssetPaths
from secfedner.train.job import new_job
from secfedner.train.request import RunRequest
from secfedner.train.sources import DataPaths
from secfedner.train.updates import public_seed, updates_for


class Side:
    """The sites of one plan, ready to train."""

    def __init__(self, plan: Plan, train: list[Path], vectors: Path | None) -> None:
        began = time.process_time()
        job, _ = new_job(RunRequest(plan, DataPaths(train), AssetPaths(vectors)), Progress())
        plan, size = job.plan, sum(map(len, job.corpus.sites))
        spec = spec_for(plan, job.assets.vectors, bytes(32), None)
        self.sites = [
            updates_for(plan, spec, public_seed(plan, name), holding, size, "cpu")
            for name, holding in zip(plan.names, job.corpus.holdings, strict=True)
        ]
        self.model = GlobalModel.initial(spec.model.initial_weights(plan.seed))
        self.set_up, self.rounds, self.times = time.process_time() - began, plan.rounds, []

    def time_a_round(self) -> None:
        began = time.process_time()
        for site in self.sites:
            site.make(self.model)
        self.times.append(time.process_time() - began)
        self.model.skip()

    @property
    def whole(self) -> float:
        return self.set_up + self.rounds * statistics.median(self.times)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--train", type=Path, nargs="+", required=True)
    parser.add_argument("--clients", type=int, default=8)
    parser.add_argument("--vectors", type=Path)
    parser.add_argument("--epsilon", type=float, help="for each document")
    parser.add_argument("--locale", help="the text's, which --epsilon needs")
    parser.add_argument("--repeats", type=int, default=25)
    parser.add_argument("--json", action="store_true")
    arguments = parser.parse_args()

    unit = "document" if arguments.epsilon else None
    plan = Plan(
        clients=arguments.clients, epsilon=arguments.epsilon, dp_unit=unit, locale=arguments.locale
    )
    # This pays for the imports that both sides need.
    Side(plan.replace(stand_ins="off"), arguments.train, arguments.vectors)
    sides = {
        mode: Side(plan.replace(stand_ins=mode), arguments.train, arguments.vectors)
        for mode in ("off", "on")
    }
    for _ in range(arguments.repeats):
        for side in sides.values():
            side.time_a_round()
    figures = {}
    for mode, side in sides.items():
        figures[f"set_up_{mode}"] = side.set_up
        figures[f"round_{mode}"] = statistics.median(side.times)
    report(figures | {"ratio": sides["on"].whole / sides["off"].whole}, arguments.json)


if __name__ == "__main__":
    main()
