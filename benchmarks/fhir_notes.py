"""What redaction leaves of notes in FHIR and HL7 beside plain text, and what an export costs.

With --load, each size has a process of its own, and start-up is not in the time.
"""

import argparse
import base64
import json
import multiprocessing
import random
import re
import tempfile
import time
import warnings
from collections import Counter
from collections.abc import Iterable, Iterator
from concurrent.futures import ProcessPoolExecutor
from fnmatch import fnmatchcase
from html import escape
from pathlib import Path

import hl7
import lxml.html
from common import peak_megabytes, report
from faker import Faker
from fhir.resources.R4B import get_fhir_model_class
from hl7apy.parser import parse_message

from secfedner import Document, Tagger, read, redact_files

DIRECT = "NOMBRE_*,ID_*,CALLE,CORREO_ELECTRONICO,NUMERO_*"
WORD = re.compile(r"[^\W_]+")
KEY = b"a key for benchmarks and nothing else"


def document_reference(number: int, text: str, patient: int) -> dict:
    data = base64.b64encode(text.encode()).decode()
    return {
        "resourceType": "DocumentReference",
        "id": f"note-{number}",
        "status": "current",
        "subject": {"reference": f"Patient/patient-{patient}"},
        "date": "2021-03-04T09:00:00Z",
        "content": [{"attachment": {"contentType": "text/plain", "data": data}}],
    }


def composition(number: int, text: str, patient: int) -> dict:
    lines = "".join(f"<p>{escape(line)}</p>" for line in text.splitlines())
    div = f'<div xmlns="http://www.w3.org/1999/xhtml">{lines}</div>'
    return {
        "resourceType": "Composition",
        "id": f"note-{number}",
        "status": "final",
        "subject": {"reference": f"Patient/patient-{patient}"},
        "section": [{"text": {"status": "additional", "div": div}}],
    }


def text_in(line: str) -> str:
    """After another library has found the resource valid."""
    resource = get_fhir_model_class(json.loads(line)["resourceType"]).model_validate_json(line)
    if hasattr(resource, "section"):
        div = lxml.html.fromstring(resource.section[0].text.div)
        return "\n".join(each.text_content() for each in div)
    return resource.content[0].attachment.data.decode()


def hl7_message(number: int, values: list[str]) -> str:
    """A document with an OBX for each value. Its patient has a number, and no name."""
    segments = [
        f"MSH|^~\\&|||||202103040900||MDM^T02^MDM_T02|m{number}|P|2.5||||||UNICODE UTF-8",
        f"PID|1||patient-{number}",
        *(f"OBX|{n}|FT|NOTE||{value}||||||F" for n, value in enumerate(values, start=1)),
    ]
    return "".join(f"{segment}\r" for segment in segments)


def hl7_lines(text: str) -> list[str]:
    escapes = {"|": "\\F\\", "^": "\\S\\", "&": "\\T\\", "~": "\\R\\", "\\": "\\E\\"}
    return text.translate(str.maketrans(escapes)).splitlines()


def hl7_one_field(text: str) -> list[str]:
    return ["\\.br\\".join(hl7_lines(text))]


def hl7_texts(content: str) -> Iterator[str]:
    """After another library has parsed each message."""
    for each in hl7.split_file(content):
        parse_message(each)
        message = hl7.parse(each)
        yield "\n".join(message.unescape(str(obx[5])) for obx in message.segments("OBX"))


def write_lines(path: Path, resources: Iterable[dict]) -> None:
    with path.open("w", encoding="utf-8") as file:
        file.writelines(json.dumps(each) + "\n" for each in resources)


def leaks(note: Document, release: str, labels: list[str]) -> list[bool]:
    """An entity leaks if one of its words is there more often than outside the note's entities."""
    left = Counter(WORD.findall(re.sub(r"\[\w+\]", " ", release)))
    left.subtract(WORD.findall(note.text))
    left.update(word for entity in note.entities for word in WORD.findall(entity.text))
    direct = (e for e in note.entities if any(fnmatchcase(e.label, each) for each in labels))
    return [any(left[word] > 0 for word in WORD.findall(entity.text)) for entity in direct]


def leak_figures(model: str, notes: list[Document], labels: list[str], folder: Path) -> dict:
    """No Patient is given, so the model has no help that plain text lacks."""
    tagger, releases = Tagger.load(model), {}
    (folder / "plain").mkdir()
    for number, note in enumerate(notes):
        (folder / "plain" / f"{number}.txt").write_bytes(note.text.encode())
    options = {"key": KEY, "workers": 1}
    done = folder / "plain-out"
    redact_files(tagger, folder / "plain", done, profile={"file_names": "keep"}, **options)
    releases["plain"] = [(done / f"{n}.txt").read_text("utf-8") for n in range(len(notes))]
    for form in document_reference, composition:
        given, out = folder / f"{form.__name__}.ndjson", folder / f"{form.__name__}-out.ndjson"
        write_lines(given, (form(n, note.text, n) for n, note in enumerate(notes)))
        redact_files(tagger, given, out, **options)
        releases[form.__name__] = [text_in(line.decode()) for line in out.read_bytes().splitlines()]
    for values in hl7_lines, hl7_one_field:
        given, out = folder / f"{values.__name__}.hl7", folder / f"{values.__name__}-out.hl7"
        messages = (hl7_message(n, values(note.text)) for n, note in enumerate(notes))
        given.write_bytes("".join(messages).encode())
        redact_files(tagger, given, out, **options)
        releases[values.__name__] = list(hl7_texts(out.read_bytes().decode()))
    figures = {}
    for name, texts in releases.items():
        found = [leak for pair in zip(notes, texts, strict=True) for leak in leaks(*pair, labels)]
        figures[name] = {"direct_identifiers": len(found), "leaking": sum(found)}
    return figures


def write_export(folder: Path, notes: int, patients: int, practitioners: int) -> None:
    """Short notes in no order, each with a patient's name and a practitioner's."""
    fake, chance = Faker("en_GB"), random.Random(0)
    fake.seed_instance(0)
    folder.mkdir()
    names = {}
    for kind, count in ("Patient", patients), ("Practitioner", practitioners):
        names[kind] = [(fake.first_name(), fake.last_name()) for _ in range(count)]
        people = (
            {
                "resourceType": kind,
                "id": f"{kind.lower()}-{number}",
                "name": [{"given": [given], "family": family}],
            }
            for number, (given, family) in enumerate(names[kind])
        )
        write_lines(folder / f"{kind}.ndjson", people)

    def note(number: int) -> dict:
        patient = chance.randrange(patients)
        _, doctor = names["Practitioner"][patient % practitioners]
        text = f"{names['Patient'][patient][0]} has a long cough. Dr {doctor} will see her."
        return document_reference(number, text, patient)

    write_lines(folder / "DocumentReference.ndjson", map(note, range(notes)))


def load_figures(notes: int, patients: int, practitioners: int) -> dict:
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write_export(folder / "small", 10, 10, 10)
        write_export(folder / "export", notes, patients, practitioners)
        redact_files("rules", folder / "small", folder / "small-out", key=KEY, workers=1)
        before, began = peak_megabytes(), time.process_time()
        done = redact_files("rules", folder / "export", folder / "out", key=KEY, workers=1)
        return {
            "replaced": done.replaced,
            "cpu_seconds": round(time.process_time() - began, 1),
            "megabytes_at_start": round(before),
            "peak_megabytes": round(peak_megabytes()),
        }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", nargs="?", help="a folder, or starter:LOCALE")
    parser.add_argument("notes", type=Path, nargs="?", help="annotated notes, new to the model")
    parser.add_argument("--direct", default=DIRECT, help="the labels of direct identifiers")
    parser.add_argument("--first", type=int, metavar="NOTES", help="take only so many notes")
    parser.add_argument("--load", type=int, nargs="+", metavar="NOTES", help="sizes of export")
    parser.add_argument("--patients", type=int, default=1000)
    parser.add_argument("--practitioners", type=int, default=1000)
    parser.add_argument("--json", action="store_true")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    figures = {}
    if arguments.load:
        for size in arguments.load:
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
                job = pool.submit(load_figures, size, arguments.patients, arguments.practitioners)
                figures[f"{size}_notes"] = job.result()
    elif arguments.notes:
        notes, labels = list(read(arguments.notes))[: arguments.first], arguments.direct.split(",")
        with tempfile.TemporaryDirectory() as folder:
            figures = leak_figures(arguments.model, notes, labels, Path(folder))
    else:
        parser.error("Give a model and notes, or --load.")
    report(figures, arguments.json)


if __name__ == "__main__":
    main()
