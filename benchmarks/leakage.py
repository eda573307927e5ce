"""Word recovery and membership on CoNLL-2003, for each observer under each configuration.

python benchmarks/leakage.py FOLDER --vectors FILE [--rounds R] [--only NAME...]

It takes the steps of `secfedner audit --measure`, without repeating the controls for each row.
"""

import argparse
from pathlib import Path

from secfedner._audit.attacks.audit_run import audit_run
from secfedner._audit.attacks.measure import planted
from secfedner._audit.attacks.word_recovery import Amounts, watch
from secfedner._config.settings import Draft
from secfedner._federated.assets import AssetPaths
from secfedner._federated.corpus import DataPaths
from secfedner._federated.job import ComputeOptions, RunRequest, new_job
from secfedner._progress import Progress

CONFIGURATIONS = {
    "naive": {"secure_agg": False},
    "keyed": {"secure_agg": False},
    "secure": {},
    "census": {"vocab": "census"},
    "public": {"vocab": "public"},
    "hashed-dp": {"epsilon": 3.0},
    "public-dp": {"vocab": "public", "epsilon": 3.0},
}


def cell(found: dict) -> str:
    return "{:.2f} ({:.2f} to {:.2f}), {:.0%} ({:.0%} to {:.0%}){}".format(
        found["auc"],
        *found["auc_interval"],
        found["tpr"],
        *found["tpr_interval"],
        " LEAKS" * found["leak_found"],
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--vectors", type=Path, required=True)
    parser.add_argument("--rounds", type=int, help="without differential privacy")
    parser.add_argument("--only", nargs="+", choices=CONFIGURATIONS, default=CONFIGURATIONS)
    parser.add_argument("--workers", type=int)
    arguments, progress = parser.parse_args(), Progress()
    sources = DataPaths([arguments.folder / "eng.train", arguments.folder / "eng.testa"])
    for name in arguments.only:
        settings = CONFIGURATIONS[name]
        plan = Draft(**settings, rounds=None if "epsilon" in settings else arguments.rounds)
        vectors = arguments.vectors if plan.vocab == "public" else None
        job, _ = new_job(RunRequest(plan, sources, AssetPaths(vectors)), progress)
        planting, holdings = planted(job, Amounts())
        with audit_run(
            job.plan.settings, holdings, ComputeOptions(arguments.workers), progress
        ) as run:
            if name == "naive":
                run.use_no_key()
            found = watch(run, run.prepare(job), planting, name)
        for test, result in (*found["word_recovery"].items(), ("membership", found["membership"])):
            print(f"{name:10} {test:13} {cell(result)}", flush=True)


if __name__ == "__main__":
    main()
