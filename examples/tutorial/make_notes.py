"""Write the tutorial's invented notes into the current folder.

North has a table of raw notes, and South and Valley have annotated exports. Each hospital has
habits that the starter never saw, and some of its staff bring a neighbour's habits with them.
"""

import csv
import json
import re
from pathlib import Path

from faker import Faker

OPENINGS = [
    "<name> was admitted on <date> with <illness>.",
    "We saw <name>, of <town>, on <date>.",
    "Thank you for referring <name>, who has had <illness> since <date>.",
    "On <date>, <name> came in from <town> with <illness>.",
]
FINDINGS = [
    "<first> reports less pain today.",
    "Started <drug> 20 mg daily.",
    "Blood pressure and pulse were normal.",
    "No sign of Crohn's disease.",
    "Call <phone> with the results.",
    "Seen by <title> <doctor>.",
]
HABITS = {
    "north": [
        "Obs stable, lodged <ward> overnight.",
        "Chart ack <login> and filed.",
        "Next bloods wc <short_date> please.",
    ],
    "south": [
        "Script cosig <login> as per policy.",
        "Stepdown via <ward> once eating.",
        "Sample bagged under <tag> for the lab.",
    ],
    "valley": [
        "Outreach run <village> will visit.",
        "Dressing due <short_date> at home.",
        "Kit loan <tag> to be returned.",
    ],
}
OWN_HABITS = 0.6  # the share of a hospital's habits that are surely its own
LABELS = {
    "name": "PATIENT",
    "first": "PATIENT",
    "title": "TITLE",
    "doctor": "DOCTOR",
    "login": "DOCTOR",
    "date": "DATE",
    "short_date": "DATE",
    "town": "CITY",
    "village": "CITY",
    "ward": "HOSPITAL",
    "phone": "PHONE",
    "tag": "ID",
}
WARDS = ["kestrel", "heron", "puffin", "linnet", "curlew", "osprey", "plover", "swift", "wren"]
MONTHS = ["i", "ii", "iii", "iv", "v", "vi", "vii", "viii", "ix", "x", "xi", "xii"]

fake = Faker("en_GB")
fake.seed_instance(1)
pick = fake.random


def new_patient() -> dict[str, str]:
    first, number = fake.first_name(), str(fake.unique.random_int(100_000, 999_999))
    return {
        "id": number,
        "first": first,
        "name": f"{first} {fake.last_name()}",
        "town": fake.city(),
    }


def new_habit(hospital: str) -> str:
    source = hospital if pick.random() < OWN_HABITS else pick.choice(list(HABITS))
    return pick.choice(HABITS[source])


def new_note(patient: dict[str, str], hospital: str) -> dict[str, object]:
    values = patient | {
        "title": "Dr",
        "doctor": f"{fake.first_name()} {fake.last_name()}",
        "login": f"{fake.first_name()[0]}{fake.last_name()[:5]}".lower(),
        "date": f"{fake.random_int(1, 28)} {fake.month_name()} {fake.random_int(2019, 2024)}",
        "short_date": f"{fake.random_int(1, 28)}{pick.choice(MONTHS)}",
        "village": fake.city().split()[-1].lower(),
        "ward": pick.choice(WARDS),
        "phone": fake.numerify("07700 900###"),
        "tag": fake.bothify("??#?").lower(),
        "illness": pick.choice(["chest pain", "a dry cough", "fever", "a rash"]),
        "drug": pick.choice(["Ramipril", "Metformin", "Warfarin", "Naproxen"]),
    }
    template = " ".join([pick.choice(OPENINGS), new_habit(hospital), pick.choice(FINDINGS)])
    text, spans = "", []
    for plain, slot in re.findall(r"([^<]*)(?:<(\w+)>)?", template):
        text += plain + values.get(slot, "")
        if slot in LABELS:
            spans.append((len(text) - len(values[slot]), len(text), LABELS[slot]))
    return {"subject": patient["id"], "text": text, "label": spans}


def write_export(name: str, notes: list[dict[str, object]]) -> None:
    Path(name).write_text("".join(json.dumps(note) + "\n" for note in notes), encoding="utf-8")


answers = []
with Path("notes.csv").open("w", encoding="utf-8", newline="") as file:
    table = csv.writer(file)
    table.writerow(["patient_id", "name", "clinic", "note"])
    for number in range(160):
        patient = new_patient()
        for _ in range(1 if number % 4 else 2):
            answers.append(new_note(patient, "north"))
            table.writerow([patient["id"], patient["name"], "general", answers[-1]["text"]])
write_export("answers.jsonl", answers)

for hospital, count in (("south", 400), ("valley", 300)):
    patients = [new_patient() for _ in range(count)]
    write_export(f"{hospital}.jsonl", [new_note(p, hospital) for p in patients for _ in range(2)])

print("Wrote notes.csv, answers.jsonl, south.jsonl and valley.jsonl.")
