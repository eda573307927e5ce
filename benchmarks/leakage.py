"""Word recovery and membership on CoNLL-2003, for each observer under each configuration.

python benchmarks/leakage.py FOLDER [--vectors FILE] [--rounds R] [--only NAME...]

It takes the steps of `secfedner audit --measure`, without repeating the controls for each row.
"""

import argparse
from pathlib import Path

from secfedner._progress import Progress
from secfedner.auditing.attacks.audit_run import audit_run
from secfedner.auditing.attacks.measure import planted
from secfedner.auditing.attacks.planting import Amounts
from secfedner.auditing.attacks.word_recovery import watch
from secfedner.plan.plan import Plan
from secfedner.train.assets import AssetPaths
from secfedner.train.compute import ComputeOptions
from secfedner.train.job import new_job
from secfedner.train.request import RunRequest
from secfedner.train.sources import DataPaths

CONFIGURATIONS = {
    "default": {},
    # These two also order the sentences by the public seed.
    "naive": {"secure_agg": False, "min_documents": 1},
    "every-word": {"min_documents": 1},
    "census": {"vocab": "census"},
    "public": {"vocab": "public"},
    "hashed-dp": {"epsilon": 3.0, "model": "bilstm", "dp_unit": "sentence", "delta": 1e-5},
    "public-dp": {"vocab": "public", "epsilon": 3.0, "dp_unit": "sentence", "delta": 1e-5},
}


def cell(found: dict) -> str:
    return "{:.2f} ({:.2f} to {:.2f}), {:.0%} ({:.0%} to {:.0%}){}".format(
        found["auc"],
        *found["auc_interval"],
        found["tpr"],
        *found["tpr_interval"],
        " LEAKS" if found["leak_found"] else "",
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--vectors", type=Path, help="for the public vocabulary")
    parser.add_argument("--rounds", type=int, help="without differential privacy")
    parser.add_argument("--only", nargs="+", choices=CONFIGURATIONS, default=CONFIGURATIONS)
    parser.add_argument("--workers", type=int)
    arguments, progress = parser.parse_args(), Progress()
    sources = DataPaths([arguments.folder / "eng.train", arguments.folder / "eng.testa"])
    for name in arguments.only:
        settings = CONFIGURATIONS[name]
        plan = Plan.draft(**settings, rounds=None if "epsilon" in settings else arguments.rounds)
        vectors = arguments.vectors if plan.vocab == "public" else None
        job, _ = new_job(RunRequest(plan, sources, AssetPaths(vectors)), progress)
        planting, holdings = planted(job, Amounts())
        with audit_run(
            job.plan,
            holdings,
            ComputeOptions(arguments.workers),
            progress,
            has_public_order=settings.get("min_documents") == 1,
        ) as run:
            if name == "naive":
                run.use_no_key()
            found = watch(run, run.prepare(job), planting, name)
        tests = found["word_recovery"] | {
            test: found[test] for test in ("characters", "membership")
        }
        for count, results in found["by_documents"].items():
            tests |= {f"{observer}, in {count}": result for observer, result in results.items()}
        for test, result in tests.items():
            print(f"{name:10} {test:18} {cell(result) if result else 'not measured'}")
        print(f"{name:10} {'attribution':18} {found['attribution']}", flush=True)


if __name__ == "__main__":
    main()
