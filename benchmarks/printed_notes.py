"""What redaction leaves of annotated notes as PDF, as RTF and as scans, beside plain text.

LibreOffice writes the PDF and the RTF. A scan is the PDF's pages at 200 dpi, a bit askew, blurred
and noisy, in one TIFF. A word of a name counts as kept in a scan even if OCR has garbled it.
"""

import argparse
import re
import subprocess
import tempfile
import time
from collections import Counter
from difflib import SequenceMatcher
from fnmatch import fnmatchcase
from pathlib import Path

import numpy as np
import pypdfium2
from common import report
from fhir_notes import DIRECT, KEY
from PIL import Image, ImageFilter

from secfedner import Document, Tagger, read, redact_files
from secfedner.data.common_words import folded
from secfedner.redact.containers.printed.reading import OCR_HEADING

WORD = re.compile(r"[^\W_]+")
NUMBER = re.compile(r"\d+(?:[.,]\d+)*")
PLACEHOLDER = re.compile(r"\[[A-Z_]+\]")
DPI = 200
# A word of the release that is in no note's text is a garbled one, if it is this like another.
ALIKE = 0.6


def convert(files: list[Path], kind: str, folder: Path) -> None:
    profile = f"-env:UserInstallation={(folder.parent / 'profile').as_uri()}"
    command = ["soffice", profile, "--headless", "--infilter=Text (encoded):UTF8"]
    command += ["--convert-to", kind, "--outdir", str(folder), *map(str, files)]
    subprocess.run(command, check=True, capture_output=True)


def scan(pdf: Path, tiff: Path, chance: np.random.Generator) -> None:
    pages = []
    for page in pypdfium2.PdfDocument(pdf):
        image = page.render(DPI / 72, grayscale=True).to_pil()
        image = image.rotate(chance.uniform(-0.5, 0.5), Image.Resampling.BICUBIC, fillcolor=255)
        grey = np.asarray(image.filter(ImageFilter.GaussianBlur(0.5))) * 0.9
        noisy = grey + 10 + chance.normal(0, 5, grey.shape)
        pages.append(Image.fromarray(noisy.clip(0, 255).astype(np.uint8)))
    pages[0].save(tiff, save_all=True, append_images=pages[1:], dpi=(DPI, DPI), compression="jpeg")


def words(text: str) -> list[str]:
    return [folded(word) for word in WORD.findall(text)]


def surplus(note: Document, release: str, is_scan: bool) -> Counter[str]:
    """How much more often each word is in the release than outside the note's entities."""
    own = words(note.text)
    left = Counter(words(release))
    left.subtract(own)
    left.update(word for entity in note.entities for word in words(entity.text))
    for garbled in left.keys() - set(own) if is_scan else ():
        likeness, word = max((SequenceMatcher(None, garbled, each).ratio(), each) for each in own)
        if likeness >= ALIKE:
            left[word] += left[garbled]
    return left


def figures_of(notes: list[Document], releases: list[str], names: str, is_scan: bool) -> dict:
    counts = Counter[str]()
    for note, release in zip(notes, releases, strict=True):
        counts["unreadable_words"] += release.count("[UNREADABLE]")
        text = PLACEHOLDER.sub(" ", release.removeprefix(OCR_HEADING))
        counts["words_left"] += len(words(text))
        counts["numbers_left"] += len(NUMBER.findall(text))
        new = Counter(NUMBER.findall(text)).keys() - set(NUMBER.findall(note.text))
        counts["numbers_not_in_the_note"] += len(new)
        left = surplus(note, text, is_scan)
        for entity in note.entities:
            kept = [word for word in words(entity.text) if left[word] > 0]
            if any(fnmatchcase(entity.label, each) for each in DIRECT.split(",")):
                counts["direct_identifiers"] += 1
                counts["direct_leaking"] += bool(kept)
            if fnmatchcase(entity.label, names):
                counts["names"] += 1
                counts["names_keeping_a_word"] += any(len(word) > 2 for word in kept)
    return dict(counts)


def write_files(notes: list[Document], folder: Path) -> None:
    for name in "txt", "tif":
        (folder / name).mkdir(parents=True)
    files = [folder / "txt" / f"{number}.txt" for number in range(len(notes))]
    for note, file in zip(notes, files, strict=True):
        file.write_bytes(note.text.encode())
    for kind in "pdf", "rtf":
        # LibreOffice passes over the files after about its 250th argument.
        for first in range(0, len(files), 100):
            convert(files[first : first + 100], kind, folder / kind)
    chance = np.random.default_rng(0)
    for number in range(len(notes)):
        scan(folder / "pdf" / f"{number}.pdf", folder / "tif" / f"{number}.tif", chance)


def leak_figures(notes: list[Document], folder: Path, arguments: argparse.Namespace) -> dict:
    """A file that is refused leaks nothing, so it is counted apart."""
    tagger, figures = Tagger.load(arguments.model), {}
    profile = {"file_names": "keep", "locale": arguments.locale}
    for kind in arguments.kinds:
        out, began = folder / f"{kind}-out", time.perf_counter()
        redact_files(
            tagger, folder / kind, out, profile=profile, key=KEY, workers=1, skip_unreadable=True
        )
        seconds = round(time.perf_counter() - began, 1)
        released = {int(path.name.partition(".")[0]): path for path in out.iterdir()}
        texts = [path.read_text("utf-8") for path in released.values()]
        found = figures_of([notes[n] for n in released], texts, arguments.names, kind == "tif")
        figures[kind] = found | {"refused": len(notes) - len(released), "seconds": seconds}
    return figures


def main() -> None:
    kinds = ["txt", "pdf", "rtf", "tif"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="a model's folder, or starter:LOCALE")
    parser.add_argument("data", type=Path, help="annotated notes, new to the model")
    parser.add_argument("--notes", type=int, help="use only so many, spread over the data")
    parser.add_argument("--names", default="NOMBRE_*", help="the labels of people's names")
    parser.add_argument("--locale", default="es_ES")
    parser.add_argument("--kinds", nargs="+", choices=kinds, default=kinds)
    parser.add_argument("--keep", type=Path, help="a new folder in which the files stay")
    parser.add_argument("--json", action="store_true")
    arguments = parser.parse_args()
    notes = list(read(arguments.data))
    if arguments.notes:
        notes = notes[:: max(len(notes) // arguments.notes, 1)][: arguments.notes]
    with tempfile.TemporaryDirectory() as scratch:
        folder = (arguments.keep or Path(scratch)).resolve()
        write_files(notes, folder)
        report(leak_figures(notes, folder, arguments), arguments.json)


if __name__ == "__main__":
    main()
