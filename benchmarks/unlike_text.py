"""How well models find people's names in corpora that they were not trained on.

The corpora name and bound their labels differently, so it counts the letters of people's names:
those that a model finds (recall), among all that it takes for one (precision).
"""

import argparse
import warnings
from collections.abc import Iterable
from pathlib import Path

from secfedner import Document, Tagger, read
from secfedner.plan.stand_ins import usual_kind


def letters_of_names(documents: Iterable[Document]) -> set[tuple[int, int]]:
    return {
        (number, place)
        for number, document in enumerate(documents)
        for entity in document.entities
        if usual_kind(entity.label) == "person"
        for place in range(entity.start, entity.end)
        if document.text[place].isalpha()
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("models", type=Path, nargs="+")
    parser.add_argument("--corpora", type=Path, nargs="+", required=True)
    arguments = parser.parse_args()

    warnings.simplefilter("ignore")
    taggers = {path.name: Tagger.load(path) for path in arguments.models}
    print("| Corpus | Model | Precision | Recall | F1 |", "| --- " * 5 + "|", sep="\n")
    for path in arguments.corpora:
        documents = read(path, subject="none")
        gold = letters_of_names(documents)
        for name, tagger in taggers.items():
            found = letters_of_names(tagger.pipe(document.text for document in documents))
            right = 100 * len(gold & found)
            scores = (
                right / max(len(found), 1),
                right / len(gold),
                2 * right / (len(gold) + len(found)),
            )
            print(f"| {path.name} | {name} | {' | '.join(f'{score:.1f}' for score in scores)} |")


if __name__ == "__main__":
    main()
