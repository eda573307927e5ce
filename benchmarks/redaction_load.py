"""The CPU time and the peak memory of awkward input, at one size and at ten times that size.

Each run has a process of its own, under a cap on its memory. It first handles a small input of the
same kind, so that start-up is not in the time. It is in the memory, and is reported beside it.
"""

import argparse
import csv
import multiprocessing
import random
import resource
import tempfile
import time
import warnings
import zipfile
import zlib
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from pathlib import Path
from typing import Any, NamedTuple

from common import peak_megabytes, report

SUBJECTS = 100
_WORD = "http://schemas.openxmlformats.org/wordprocessingml/2006/main"


def new_name(chance: random.Random) -> str:
    syllables = [a + b for a in "bdfgklmnprstv" for b in "aeiou"]
    return " ".join("".join(chance.choices(syllables, k=k)).capitalize() for k in (3, 4))


def sentence(name: str) -> str:
    return f"Seen by Dr. {name} ({name.replace(' ', '.').lower()}@example.org) with a rash."


def write_subjects(path: Path, rows: int) -> None:
    """Sorted by date, so no two neighbours share a subject. Each row brings a new name."""
    chance = random.Random(0)
    with path.open("w", encoding="utf-8", newline="") as file:
        table = csv.writer(file)
        table.writerow(["patient", "doctor", "note"])
        for row in range(rows):
            name = new_name(chance)
            table.writerow([f"patient-{row % SUBJECTS}", name, sentence(name)])


def write_text_node(path: Path, sentences: int) -> None:
    chance = random.Random(0)
    text = " ".join(sentence(new_name(chance)) for _ in range(sentences))
    path.write_text(f"<html><body><p>{text}</p></body></html>")


def write_nested_json(path: Path, depth: int) -> None:
    nested = "[" * depth + "]" * depth
    path.write_text(f'{{"note": "Well.", "more": {nested}}}\n')


def write_nested_xml(path: Path, depth: int) -> None:
    path.write_text(f"<a><TEXT>{'<X>' * depth}Ada{'</X>' * depth}</TEXT></a>")


def write_nested_mail(path: Path, depth: int) -> None:
    path.write_text("MIME-Version: 1.0\n" + "Content-Type: message/rfc822\n\n" * depth + "\nWell.")


def write_empty_paragraphs(path: Path, paragraphs: int) -> None:
    with (
        zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive,
        archive.open("word/document.xml", "w") as part,
    ):
        part.write(f'<w:document xmlns:w="{_WORD}"><w:body>'.encode())
        for done in range(0, paragraphs, 1000):
            part.write(b"<w:p/>" * min(1000, paragraphs - done))
        part.write(b"<w:p><w:r><w:t>Well.</w:t></w:r></w:p></w:body></w:document>")


def write_docbin_bomb(path: Path, megabytes: int) -> None:
    packer = zlib.compressobj()
    with path.open("wb") as file:
        for _ in range(megabytes):
            file.write(packer.compress(bytes(10**6)))
        file.write(packer.flush())


class Load(NamedTuple):
    """A kind of input. `options` are those of `redact_files`, or None if `read` takes the file."""

    write: Callable[[Path, int], None]
    suffix: str
    size: int
    options: dict[str, Any] | None


_TABLE = {"text_field": "note", "subject": "patient", "drop": "doctor"}
LOADS = {
    "subjects_with_found_names": Load(write_subjects, ".csv", 1000, _TABLE),
    "subjects_with_known_names": Load(
        write_subjects, ".csv", 1000, _TABLE | {"known": {"doctor": "NAME"}}
    ),
    "html_text_node": Load(write_text_node, ".html", 2000, {}),
    "nested_json": Load(write_nested_json, ".jsonl", 10**5, {"text_field": "note", "keep": "more"}),
    "nested_xml": Load(write_nested_xml, ".xml", 10**5, None),
    "nested_mail": Load(write_nested_mail, ".eml", 2000, {}),
    "empty_paragraphs": Load(write_empty_paragraphs, ".docx", 20_000, {}),
    "millions_of_empty_paragraphs": Load(write_empty_paragraphs, ".docx", 2 * 10**6, {}),
    "docbin_bomb": Load(write_docbin_bomb, ".spacy", 100, None),
}


def measure(name: str, size: int, model: Path, cap: int) -> dict[str, Any]:
    resource.setrlimit(resource.RLIMIT_DATA, (cap * 10**6, cap * 10**6))
    warnings.simplefilter("ignore")
    import secfedner  # noqa: PLC0415 (under the cap)

    load, tagger = LOADS[name], secfedner.Tagger.load(model)

    def outcome(path: Path) -> str:
        try:
            if load.options is None:
                secfedner.read(path)
            else:
                options = {"workers": 1, "allow_misfit": True, **load.options}
                secfedner.redact_files(tagger, path, f"{path}.out", **options)
        except secfedner.InputError as error:
            return "refused: " + str(error).partition(": ")[2]
        except (MemoryError, RecursionError) as error:
            return f"FAILED: {type(error).__name__}"
        return "done"

    with tempfile.TemporaryDirectory() as folder:
        small, large = (Path(folder, stem + load.suffix) for stem in ("small", "large"))
        load.write(small, 5)
        load.write(large, size)
        outcome(small)
        before, began = peak_megabytes(), time.process_time()
        result = outcome(large)
        return {
            "cpu_seconds": round(time.process_time() - began, 3),
            "peak_megabytes": round(peak_megabytes()),
            "start_up_megabytes": round(before),
            "outcome": result,
        }


def in_own_process(name: str, size: int, model: Path, cap: int) -> dict[str, Any]:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        try:
            return pool.submit(measure, name, size, model, cap).result()
        except BrokenProcessPool:
            return {"outcome": "FAILED: the process died"}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("--only", nargs="+", choices=LOADS, default=list(LOADS))
    parser.add_argument("--scale", type=float, default=1, help="a factor on every size")
    parser.add_argument("--cap", type=int, default=2000, help="the megabytes that a run may take")
    parser.add_argument("--json", action="store_true")
    arguments = parser.parse_args()

    figures: dict[str, Any] = {}
    for name in arguments.only:
        size = round(LOADS[name].size * arguments.scale)
        one, ten = (
            in_own_process(name, each, arguments.model, arguments.cap) for each in (size, 10 * size)
        )
        figures |= {f"{name}_at_{size}": one, f"{name}_at_{10 * size}": ten}
        if one.get("cpu_seconds") and ten.get("cpu_seconds"):
            figures[f"{name}_time_ratio"] = ten["cpu_seconds"] / one["cpu_seconds"]
    report(figures, arguments.json)


if __name__ == "__main__":
    main()
