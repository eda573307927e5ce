"""What the safety nets remove by themselves: of a corpus's identifiers, and of all its other text.

Both are shares of letters and digits. With --show, it lists what was removed of the other text.
"""

import argparse
import json
from pathlib import Path

from secfedner import Profile
from secfedner.data.options import ReadWarnings
from secfedner.redact.key import Key
from secfedner.redact.nets.patterns import Patterns
from secfedner.redact.operators import Operators
from secfedner.redact.recognisers import Recognisers
from secfedner.redact.spans import Record, Scan

_CONTEXT = 30


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("corpora", type=Path, nargs="+", help="JSON Lines with text and entities")
    parser.add_argument("--profile", type=Path)
    parser.add_argument("--show", action="store_true")
    arguments = parser.parse_args()

    profile = Profile.load(arguments.profile) if arguments.profile else Profile()
    patterns, recognisers = Patterns(profile), Recognisers(profile)
    operators = Operators(profile, Key(), ReadWarnings())
    for path in arguments.corpora:
        # By whether it is in an identifier: all characters, and those that were removed.
        totals, removed = [0, 0], [0, 0]
        for row in map(json.loads, path.read_text("utf-8").splitlines()):
            text, record = row["text"], Record([row["text"]], path.name)
            (spans,) = recognisers.spans(record, [Scan(patterns.find(text, path.name))])
            operators.finish(record, [Scan(spans)])
            marks = row.get("entities", ())
            inside = {at for each in marks for at in range(each["start"], each["end"])}
            for at in filter(lambda at, text=text: text[at].isalnum(), range(len(text))):
                totals[at in inside] += 1
            for start, end, new in record.edits[0]:
                gone = [at for at in range(start, end) if text[at].isalnum()]
                for at in gone if new != text[start:end] else ():
                    removed[at in inside] += 1
                if arguments.show and new != text[start:end] and inside.isdisjoint(gone):
                    before, after = (
                        text[max(start - _CONTEXT, 0) : start],
                        text[end : end + _CONTEXT],
                    )
                    print(ascii(f"{before}<<{text[start:end]}>>{after}"), new)
        other, found = (part / max(whole, 1) for part, whole in zip(removed, totals, strict=True))
        print(f"{path.name}: {found:.1%} of the identifiers, and {other:.3%} of the other text")


if __name__ == "__main__":
    main()
