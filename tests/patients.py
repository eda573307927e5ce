"""Three sites of invented patients, each with two notes and a `patient_id`."""

import json
from pathlib import Path

NAMES = ["Ada Norberg", "Bao Halson", "Chidi Osman", "Dara Velez", "Elif Calini"]
QUICK = ["--rounds", 2, "--workers", 1, "--min-subjects", 1, "--locale", "en_US", "--warm-start", 0]


def note(patient, visit=0, field="patient_id"):
    name = NAMES[patient % len(NAMES)]
    text = f"{name} came on day {patient}. This was visit {visit}."
    return {"text": text, "label": [[0, len(name), "PER"]], field: patient}


def write_rows(path, rows):
    Path(path).write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def write_sites(field="patient_id", patients=7):
    """In the working folder. Returns the flags that name them."""
    for site, name in enumerate("abc"):
        ids = range(100 * site, 100 * site + patients)
        write_rows(f"{name}.jsonl", [note(each, visit, field) for each in ids for visit in (0, 1)])
    return ["--site", "a.jsonl", "b.jsonl", "c.jsonl", *QUICK]
