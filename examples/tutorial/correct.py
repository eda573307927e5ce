"""Stand in for a person who corrects tasks.json in Label Studio, and exports export.json.

It copies the right entities from answers.jsonl, which real notes do not come with.
"""

import json
from pathlib import Path

notes = map(json.loads, Path("answers.jsonl").read_text("utf-8").splitlines())
answers = {note["text"]: note["label"] for note in notes}
tasks = json.loads(Path("tasks.json").read_text("utf-8"))
for number, task in enumerate(tasks, 1):
    text = task["data"]["text"]
    marked = [
        {
            "from_name": "label",
            "to_name": "text",
            "type": "labels",
            "value": {"start": start, "end": end, "text": text[start:end], "labels": [label]},
        }
        for start, end, label in answers[text]
    ]
    task |= {"id": number, "annotations": [{"completed_by": 1, "result": marked}]}
Path("export.json").write_text(json.dumps(tasks), encoding="utf-8")
print("Wrote export.json.")
