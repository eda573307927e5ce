"""Write the tutorial's invented notes into the current folder.

Three hospitals get a doccano export each. A fourth export is held out, and notes.csv has no labels.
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
    "The patient lives in <town> with a friend, <friend>.",
    "No sign of Crohn's disease.",
    "Call <phone> with the results.",
    "<drug> was stopped on <date>.",
]
CLOSINGS = ["Seen by Dr <doctor>.", "Review in two weeks with Dr <doctor>.", "Signed, <doctor>."]
LABELS = dict.fromkeys(("name", "first", "friend", "doctor"), "PER")
LABELS |= {"town": "LOC", "date": "DATE", "phone": "PHONE"}
PATIENTS = {"north": 300, "south": 250, "valley": 200, "held-out": 100}

fake = Faker("en_GB")
fake.seed_instance(1)


def new_patient() -> dict[str, str]:
    first, number = fake.first_name(), str(fake.unique.random_int(100_000, 999_999))
    return {
        "id": number,
        "first": first,
        "name": f"{first} {fake.last_name()}",
        "town": fake.city(),
    }


def new_note(patient: dict[str, str]) -> tuple[str, list[tuple[int, int, str]]]:
    values = patient | {
        "friend": f"{fake.first_name()} {fake.last_name()}",
        "doctor": f"{fake.first_name()} {fake.last_name()}",
        "date": f"{fake.random_int(1, 28)} {fake.month_name()} {fake.random_int(2019, 2024)}",
        "phone": fake.numerify("07700 900###"),
        "illness": fake.random_element(["chest pain", "a dry cough", "fever", "a rash"]),
        "drug": fake.random_element(["Ramipril", "Metformin", "Warfarin", "Naproxen"]),
    }
    pick, text, spans = fake.random, "", []
    template = " ".join([pick.choice(OPENINGS), *pick.sample(FINDINGS, 2), pick.choice(CLOSINGS)])
    for plain, slot in re.findall(r"([^<]*)(?:<(\w+)>)?", template):
        text += plain + values.get(slot, "")
        if slot in LABELS:
            spans.append((len(text) - len(values[slot]), len(text), LABELS[slot]))
    return text, spans


for export, count in PATIENTS.items():
    with Path(f"{export}.jsonl").open("w", encoding="utf-8") as file:
        for patient in (new_patient() for _ in range(count)):
            for text, spans in (new_note(patient), new_note(patient)):
                print(
                    json.dumps({"patient_id": patient["id"], "text": text, "label": spans}),
                    file=file,
                )

with Path("notes.csv").open("w", encoding="utf-8", newline="") as file:
    table = csv.writer(file)
    table.writerow(["patient_id", "name", "ward", "note"])
    for patient in (new_patient() for _ in range(50)):
        for _ in range(2):
            table.writerow([patient["id"], patient["name"], "B2", new_note(patient)[0]])

print(f"Wrote {', '.join(f'{export}.jsonl' for export in PATIENTS)} and notes.csv.")
