"""What a student keeps of its teacher's lead, and how much faster it tags.

python benchmarks/distil.py FOLDER --vectors web-300d.txt

FOLDER holds CoNLL-2003. Four sites have the labels of eng.train's first 240 articles, and the text
of its other 706. All three models are scored on eng.testb.
"""

import argparse
import tempfile
import time
from pathlib import Path

from common import report

import secfedner
from secfedner import distil

LABELLED, SITES, TIMED = 240, 4, 12


def words_a_second(folder: Path, documents: list[secfedner.Document]) -> float:
    """Of CPU time, from raw text, with the model loaded."""
    tagger, texts = secfedner.Tagger.load(folder), [document.text for document in documents]
    tagger.tag("Loaded")
    began = time.process_time()
    list(tagger.pipe(texts))
    return sum(len(text.split()) for text in texts) / (time.process_time() - began)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--vectors", type=Path)
    parser.add_argument("--encoder", default="google-bert/bert-base-cased")
    parser.add_argument("--workers", type=int, default=1)
    parser.add_argument("--json", action="store_true")
    args = parser.parse_args()

    train, test = (secfedner.read(args.folder / name) for name in ("eng.train", "eng.testb"))
    texts = [secfedner.Document(text=document.text) for document in train[LABELLED:]]
    sites = [train[:LABELLED][n::SITES] for n in range(SITES)]
    shared = {"sites": sites, "test": test, "vectors": args.vectors, "workers": args.workers}
    with tempfile.TemporaryDirectory() as scratch:
        plain = secfedner.run(**shared, out=f"{scratch}/plain")
        teacher = secfedner.run(**shared, encoder=args.encoder, out=f"{scratch}/teacher")
        unlabelled = [texts[n::SITES] for n in range(SITES)]
        student = distil(
            teacher.folder, site_unlabelled=unlabelled, **shared, out=f"{scratch}/student"
        )
        slow, fast = (
            words_a_second(teacher.folder, test[:TIMED]),
            words_a_second(student.folder, test),
        )
    figures = {
        "plain_f1": 100 * plain.f1,
        "teacher_f1": 100 * teacher.f1,
        "student_f1": 100 * student.f1,
        "share_of_the_lead_kept": (student.f1 - plain.f1) / (teacher.f1 - plain.f1),
        "teacher_words_a_second": slow,
        "student_words_a_second": fast,
        "speedup": fast / slow,
    }
    report(figures, args.json)


if __name__ == "__main__":
    main()
