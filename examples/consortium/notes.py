"""Write each site's share of the synthetic demo corpus: python notes.py FOLDER SITE..."""

import json
import sys
from pathlib import Path
from random import Random

from secfedner.starter.demo import generate_demo

folder, *names = sys.argv[1:]
demo = generate_demo(len(names), labels=("DATE", "LOC", "ORG", "PER"))
for name, notes in zip(names, demo.sites, strict=True):
    rows = [
        {"text": note.text, "label": [[e.start, e.end, e.label] for e in note.entities]}
        for note in notes[::2]  # one note of each patient
    ]
    Random(0).shuffle(rows)
    for part, share in (("train", rows[10:]), ("test", rows[:10])):
        lines = "".join(json.dumps(row) + "\n" for row in share)
        Path(folder, f"{name}-{part}.jsonl").write_text(lines, encoding="utf-8")
