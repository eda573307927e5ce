"""What another site finds of the text that `compare --measure` plants, in cells and in words."""

from collections.abc import Mapping, Sequence
from typing import Any

# For each of `PLANTED`, the attack's figures. docs/formats.md has their keys.
Peer = Mapping[str, Mapping[str, Any]]
PLANTED = {"names": "annotated names", "words": "unannotated words"}
HEADINGS = ("Names found", "Words found")
FIGURES = ("tpr", "auc", "leak_found")
CENSUS = (
    "A census gives no row to a word that one site alone has. A peer can still test for a word "
    "that several sites use, which this does not measure."
)


def cells(peer: Peer | None) -> list[str]:
    """One text for each of `HEADINGS`. One site has no peer."""
    if peer is None:
        return ["" for _ in PLANTED]
    return [_cell(peer[kind]) for kind in PLANTED]


def _cell(found: Mapping[str, Any]) -> str:
    mark = "*" if found["leak_found"] else ""
    return f"{mark}{found['tpr']:.0%} ({found['auc']:.2f})"


def notes(peers: Sequence[Peer], is_synthetic: bool) -> list[str]:
    names, words = (_documents(peers, kind) for kind in PLANTED)
    said = [
        "Found is the share that another site recovers at 1% false alarms, with the AUC, for a "
        "row's first seed. Guessing gets 1% (0.50), and * marks a leak. Both are invented, and "
        f"planted at one site: annotated names in {names} documents, and words that nobody "
        f"annotated in {words}.",
        "Finding nothing proves nothing. `secfedner audit --measure` has more attacks, and the "
        "controls.",
    ]
    if not is_synthetic:
        said.append("The attacks trained on the real data again, and no ε covers their figures.")
    return said


def _documents(peers: Sequence[Peer], kind: str) -> str:
    return " or ".join(map(str, sorted({peer[kind]["documents"] for peer in peers})))
