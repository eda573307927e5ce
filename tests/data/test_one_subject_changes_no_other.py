"""Adding one subject's documents is refused, or leaves everyone else's as they were.

Differential privacy bounds what one subject adds, and could not bound a change to the others.
"""

import json
import random
from itertools import product

import pytest
from annotated import jsonl, read_content

from secfedner import InputError, read

pytestmark = pytest.mark.filterwarnings("ignore")
NEW = "new"
WORDS = ["Muñoz", "llegó", "hoy", "con", "tos", "12", "Köln", "NA"]
TAGS = ["B-PER", "O", "O", "I-LOC", "O"]


def notes(subject, count, rng):
    """The first has an entity, the second none."""
    return [
        (subject, f"{subject}-{n}", rng.sample(WORDS, 5), TAGS if n % 2 == 0 else ["O"] * 5)
        for n in range(count)
    ]


def by_word(word_line, head="", end=""):
    def write(subject, name, words, tags):
        fields = {"subject": subject, "name": name}
        rows = (
            word_line.format(n=n, word=word, tag=tag, bare=tag[2:] or tag, **fields) + "\n"
            for n, (word, tag) in enumerate(zip(words, tags, strict=True), start=1)
        )
        return head.format(**fields) + "".join(rows) + end

    return write


def column(word_line, head="-DOCSTART- subject={subject}\n\n"):
    return by_word(word_line, head, "\n")


def by_row(make):
    def write(subject, name, words, tags):
        spans = [{"start": 0, "end": len(words[0]), "label": "PER"}] if "B-PER" in tags else []
        return jsonl({"p": subject} | make(" ".join([*words, name]), spans))

    return write


def task(key):
    def make(text, spans):
        regions = [{"value": span | {"labels": ["PER"]}, "to_name": key} for span in spans]
        data = {"body": "Another text than that", "title": "A title, which is long"} | {key: text}
        return {"data": data, "annotations": [{"result": regions}]}

    return by_row(make)


def bioc(infon):
    def write(subject, name, words, tags):
        mark = {"infons": {infon: "PER"}, "locations": [{"offset": 0, "length": len(words[0])}]}
        passage = {"offset": 0, "text": " ".join([*words, name]), "annotations": [mark]}
        return jsonl({"infons": {"p": subject}, "passages": [passage]})

    return write


# Each kind of file: its headings, and the ways in which one subject's notes may be saved in it.
KINDS = {
    "columns": (
        "",
        [
            column("{word} {tag}"),
            column("{word}\t{bare}"),
            column("{word} NN {tag}"),
            column("{word} {tag} O"),
            column("{word} O {tag}"),
            column("{word} {tag} B-NP"),
            column("{n} {word} {tag}"),
            column("{tag} {word}"),
            column("{word} {tag}", "# p = {subject}\n"),
        ],
    ),
    "words": (
        "document\tp\tsentence\tword\ttag\n",
        [
            by_word("{name}\t{subject}\t1\t{word}\t{tag}"),
            by_word('{name}\t{subject}\t1\t"{word}"\t{tag}'),
            by_word('{name}\t{subject}\t1\t"\t{tag}'),
            by_word("p0-0\t{subject}\t1\t{word}\t{tag}"),
            by_word("\t\t{n}\t{word}\t{tag}", "{name}\t{subject}\t0\tA\tO\n"),
        ],
    ),
    "rows": (
        "",
        [
            by_row(lambda text, spans: {"text": text, "label": spans}),
            by_row(lambda text, spans: {"text": text, "entities": spans}),
            by_row(lambda text, spans: {"text": text, "entities": spans or None, "label": spans}),
            by_row(lambda text, spans: {"text": text, "spans": spans}),
            by_row(lambda text, spans: {"text": text, "spans": spans, "answer": "accept"}),
            by_row(lambda text, s: {"text": text, "entities": s, "sentences": [text.split()]}),
            by_row(lambda text, _: {"tokens": [text], "ner_tags": ["B-PER"]}),
            task("body"),
            task("title"),
        ],
    ),
    "bioc": ("", [bioc("type"), bioc("category")]),
}


def others_in(path, content):
    path.write_bytes(content)
    try:
        documents = read(path, subject="p")
    except InputError:
        return None
    return [
        (each.subject, each.text, each.entities, each.sentences, each.is_delimited, each.cut_by)
        for each in documents
        if each.subject != NEW
    ]


@pytest.mark.parametrize("kind", KINDS)
def test_a_subject_saved_in_any_way_is_refused_or_changes_no_other(tmp_path, kind):
    (headings, savings), rng, path = KINDS[kind], random.Random(27), tmp_path / "notes"
    accepted = refused = 0
    for theirs, own in product(savings, repeat=2):
        people = [
            "".join(theirs(*note) for note in notes(f"p{n}", 2, rng)).encode() for n in range(2)
        ]
        before = others_in(path, headings.encode() + b"".join(people))
        # With nine notes, the new subject outvotes the others.
        for place, count in product(range(3), (1, 9)) if before else ():
            added = "".join(own(*note) for note in notes(NEW, count, rng))
            added = added.replace("\n", rng.choice(["\n", "\r\n"]))
            content = added.encode(rng.choice(["utf-8"] * 4 + ["cp1252"]))
            parts = headings.encode(), *people[:place], content, *people[place:]
            after = others_in(path, b"".join(parts))
            assert after in (None, before), (savings.index(theirs), savings.index(own))
            accepted += after is not None
            refused += after is None
    assert accepted >= len(savings) and refused >= len(savings)


def test_a_brat_note_does_not_hide_the_column_files_beside_it(tmp_path):
    (tmp_path / "a.txt").write_text("Ada B-PER\n")
    (tmp_path / "b.txt").write_text("Bo")
    (tmp_path / "b.ann").write_text("T1\tPER 0 2\tBo\n")
    with pytest.raises(InputError, match=r"a\.txt: this file has annotations of its own"):
        read(tmp_path)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("1,a,O\n1,b,O\n" * 20 + "Ada,B-PER\n", "line 41: this row has other columns"),
        ("a,O\nb,O\n" * 20 + "Ada;B-PER\n", "line 41: this row has other columns"),
        ("1,Ada,B-PER\nsentence,word,tag\n2,a,O\n", "line 1: this row has a tag"),
        (
            "text,tags,ner\nAda left,,B-PER O\n" + "a b,O O,x\n" * 3,
            "the columns tags,ner hold entities",
        ),
    ],
)
def test_some_rows_of_a_table_do_not_choose_the_columns_of_the_rest(tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        read_content(tmp_path, content, "a.csv")


def test_one_row_of_another_tool_does_not_take_the_others_subjects(tmp_path):
    ours = {"text": "Ada", "entities": [], "subject": "7"}
    with pytest.raises(InputError, match="item 1: this row is in the format jsonl"):
        read_content(tmp_path, json.dumps([ours, {"text": "Bo", "label": []}]))
