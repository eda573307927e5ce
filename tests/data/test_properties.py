"""What we write reads back, and a damaged file gives a clear refusal or a sound document."""

import random

import pytest
from annotated import found, jsonl, read_content
from hypothesis import given, settings
from hypothesis import strategies as st
from samples import SAMPLES, SPANS, TEXT

from secfedner import Document, Entity, InputError
from secfedner.data.document import sentences_of
from secfedner.data.formats.writers import WRITERS
from secfedner.data.options import ReadOptions, ReadWarnings
from secfedner.data.reading import read_source

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
AWKWARD = ["-DOCSTART-", "#", "O", "B-PER", "{", '"', "<a>", "1", "tag", "word", "text", "|t|"]
AWKWARD += [" ", "\n", "\n\n", "\r\n", "\t", ",", ";", "😀", "e\u0301", "東", "\ufeff", "\u2028"]
TEXTS = st.lists(st.sampled_from(AWKWARD) | st.text(max_size=6), min_size=1, max_size=12)


@st.composite
def documents(draw):
    text = "".join(draw(TEXTS)) + " a"
    edges = sorted(draw(st.sets(st.integers(0, len(text)), max_size=6)))
    labels = st.sampled_from(["PER", "a-b", "B-X", "名", "1"])
    pairs = zip(edges[::2], edges[1::2], strict=False)
    entities = [Entity(a, b, draw(labels), text[a:b]) for a, b in pairs]
    subject = draw(st.sampled_from([None, "p/1", "7"]))
    return Document(text=text, entities=tuple(entities), subject=subject)


@settings(max_examples=150)
@given(st.lists(documents(), min_size=1, max_size=3, unique_by=lambda d: d.text))
def test_any_document_survives_each_format_that_we_write(tmp_path, given):
    before = read_source(given, ReadOptions(), ReadWarnings())
    written = {to: "".join(write(before, ReadWarnings())) for to, write in WRITERS.items()}
    assert read_content(tmp_path, written["jsonl"], "a.jsonl") == before
    after = read_content(tmp_path, written["conll"], "a.conll")
    assert [d.subject for d in after] == [d.subject for d in before]
    columns = [[(s.words, s.spans) for s in sentences_of(each)] for each in (before, after)]
    assert columns[0] == columns[1]


OTHERS = {
    "a.jsonl": jsonl({"text": TEXT, "label": SPANS}, {"text": "Bo", "label": []}),
    "a.conll": "-DOCSTART- subject=1\n\nZoë B-PER\nSecret I-PER\n\nKöln B-LOC|B-ORG\n",
    "words.csv": "sentence,word,tag\n1,Zoë,B-PER\n1,Secret,I-PER\n2,Köln,B-LOC\n",
}
FILES = {name: content for name, (_, content) in SAMPLES.items()} | OTHERS
PIECES = [*"\t\n\r ,;|\"'<>[]{}\\#-_*.:09", "", "", "-1", "9" * 30, "null", "1e999", "²", "\0"]


def damaged(text, rng):
    for _ in range(rng.randint(1, 3)):
        at, other = rng.randrange(len(text)), rng.randrange(len(text))
        piece = rng.choice([*PIECES, text[other : other + 20]])
        text = text[:at] + piece + text[at + rng.choice([0, 1, 1, 5, 40]) :] or " "
    return text


@pytest.mark.parametrize("name", FILES)
def test_a_damaged_file_is_refused_clearly_or_read_soundly(tmp_path, name, tries=150):
    rng, refused = random.Random(name), 0
    for _ in range(tries):
        try:
            found(read_content(tmp_path, damaged(FILES[name], rng), name))
        except InputError as error:
            refused += 1
            assert str(error).startswith(str(tmp_path))
            # A damaged heading or key may be quoted. The note's own text never is.
            assert TEXT not in str(error)
    assert 0 < refused < tries
