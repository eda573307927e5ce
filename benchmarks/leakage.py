"""The attacks of `secfedner audit --measure` on one plan, or on its control with real names.

python benchmarks/leakage.py --train PATH... [--control M] [--set NAME=VALUE...] [--vectors FILE]

It plants as many names in small data as the audit does in CoNLL-2003, which keeps the intervals
narrow. It leaves out the naive run, the overfitted model and the test of ε.
"""

import argparse
import secrets
import time
import tomllib
from pathlib import Path

from secfedner._progress import Progress
from secfedner.auditing.attacks.audit_run import audit_run
from secfedner.auditing.attacks.measure import with_real_names
from secfedner.auditing.attacks.planting import Amounts, plant
from secfedner.auditing.attacks.renaming_check import check_renaming
from secfedner.auditing.attacks.trial_data import planted_holdings
from secfedner.auditing.attacks.watching import watch
from secfedner.plan.plan import Plan
from secfedner.train.assets import AssetPaths
from secfedner.train.compute import ComputeOptions
from secfedner.train.job import new_job
from secfedner.train.request import RunRequest
from secfedner.train.sources import DataPaths

AMOUNTS = Amounts(least_mentions=21_000)


def cell(found: dict) -> str:
    return "{:.3f} ({:.3f} to {:.3f}), {:.0%} of {}{}".format(
        found["auc"],
        *found["auc_interval"],
        found["tpr"],
        found["positives"],
        " LEAKS" if found["leak_found"] else "",
    )


def setting(text: str) -> tuple[str, object]:
    name, _, value = text.partition("=")
    try:
        return name, tomllib.loads(f"value = {value}")["value"]
    except tomllib.TOMLDecodeError:
        return name, value


def show(found: dict) -> None:
    names = {"1": found["word_recovery"], **found["by_documents"]}
    for what, by_count in (("names", names), ("words", found["unannotated"])):
        for count, by_observer in by_count.items():
            for observer, result in by_observer.items():
                print(f"{what} in {count:4} {observer:13} {cell(result)}")
    for test in ("characters_by_peer", "characters", "membership"):
        print(f"{test:27} {cell(found[test]) if found[test] else 'not measured'}")
    print(f"{'attribution':27} {found['attribution']}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--train", type=Path, nargs="+", required=True)
    parser.add_argument("--control", type=int, metavar="M", help="real names, at this threshold")
    parser.add_argument("--set", type=setting, nargs="+", default=[], metavar="NAME=VALUE")
    parser.add_argument("--vectors", type=Path)
    parser.add_argument("--workers", type=int)
    arguments, progress = parser.parse_args(), Progress()
    plan, compute = Plan.draft(**dict(arguments.set)), ComputeOptions(arguments.workers)
    request = RunRequest(plan, DataPaths(arguments.train), AssetPaths(arguments.vectors))
    job, _ = new_job(request, progress)
    shown = ("model", "vocab", "clients", "rounds", "words", "min_documents", "epsilon")
    print({name: getattr(job.plan, name) for name in shown}, flush=True)
    planting = plant(job, AMOUNTS)
    if arguments.control:
        show(with_real_names(job, planting, arguments.control, compute, progress))
    else:
        holdings = planted_holdings(job, job.plan.data, planting)
        with audit_run(job.plan, holdings, compute, progress, job=job) as run:
            show(watch(run, run.prepare(), planting, "The plan"))
        print(f"{'renaming':27} {check_renaming(job, compute, progress, secrets.token_bytes())}")
    print(f"{time.process_time():.0f} seconds of CPU in this process")


if __name__ == "__main__":
    main()
