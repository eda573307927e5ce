"""Does joining help each site? Alone, federated and fine-tuned, on the site's own held-out part.

python benchmarks/joining.py btc DATA/btc
python benchmarks/joining.py crossner DATA/crossner --vectors web-300d.txt
"""

import argparse
import random
import statistics
import tempfile
from pathlib import Path

from common import report

import secfedner

Parts = dict[str, list[secfedner.Document]]
_FIGURES = (
    "alone",
    "federated",
    "fine_tuned",
    "fine_tuned_over_federated",
    "fine_tuned_over_alone",
)


def btc_parts(folder: Path, section: str) -> Parts:
    """A section has no split: 20% of its tweets become the test set, and 15% the dev set."""
    text = (folder / f"{section}.conll").read_text("utf-8").strip("\n")
    tweets = text.split("\n\n")
    random.Random(0).shuffle(tweets)
    test, dev = len(tweets) * 20 // 100, len(tweets) * 35 // 100
    parts = {"test": tweets[:test], "dev": tweets[test:dev], "train": tweets[dev:]}
    with tempfile.TemporaryDirectory() as scratch:
        for name, own in parts.items():
            Path(scratch, name).write_text("\n\n".join(own) + "\n", "utf-8")
        return {name: secfedner.read(Path(scratch, name)) for name in parts}


def sites_of(corpus: str, folder: Path) -> dict[str, Parts]:
    if corpus == "btc":
        return {section: btc_parts(folder, section) for section in "abefgh"}
    return {
        domain.name: {p: secfedner.read(domain / f"{p}.txt") for p in ("train", "dev", "test")}
        for domain in sorted(folder.iterdir())
        if domain.is_dir()
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", choices=("btc", "crossner"))
    parser.add_argument("folder", type=Path)
    parser.add_argument("--vectors", type=Path)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--workers", type=int, default=1)
    parser.add_argument(
        "--out", type=Path, help="keep the run here, or go on with the one that is here"
    )
    parser.add_argument("--json", action="store_true")
    args = parser.parse_args()

    sites = sites_of(args.corpus, args.folder)
    with tempfile.TemporaryDirectory() as scratch:
        gains = secfedner.run(
            secfedner.Plan(secure_agg=True, seed=args.seed),
            sites=[parts["train"] for parts in sites.values()],
            site_devs=[parts["dev"] for parts in sites.values()],
            site_tests=[parts["test"] for parts in sites.values()],
            vectors=args.vectors,
            workers=args.workers,
            out=args.out or Path(scratch, "run"),
            resume=True,
        ).gains
    figures: dict[str, object] = {}
    for name, gain in zip(sites, gains, strict=True):
        scores = ", ".join(f"{key} {100 * gain[key]['value']:.1f}" for key in _FIGURES[:3])
        value, low, high = (100 * each for each in gain["fine_tuned_over_alone"].values())
        figures[name] = f"{scores}, gain {value:+.1f} ({low:+.1f} to {high:+.1f})"
    for key in _FIGURES:
        figures[f"mean {key}"] = 100 * statistics.mean(gain[key]["value"] for gain in gains)
    figures["sites worse off than alone"] = sum(
        g["fine_tuned_over_alone"]["high"] < 0 for g in gains
    )
    report(figures, args.json)


if __name__ == "__main__":
    main()
