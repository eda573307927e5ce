import pytest

from secfedner import InputError, read
from secfedner.data._documents import sentences_of

WORDS = ["Ada", "Byron", "Bob", "met", "in", "New", "York"]
ENTITIES = [("Ada Byron", "PER"), ("Bob", "PER"), ("New York", "geo-loc")]
SCHEMES = {
    "IOB1": "I-PER I-PER B-PER O O I-geo-loc I-geo-loc",
    "IOB2": "B-PER I-PER B-PER O O B-geo-loc I-geo-loc",
    "IOBES": "B-PER E-PER S-PER O O B-geo-loc E-geo-loc",
    "BILOU": "B-PER L-PER U-PER O O B-geo-loc L-geo-loc",
}


def lines(scheme="IOB2", gap=" "):
    return "".join(f"{w}{gap}{t}\n" for w, t in zip(WORDS, SCHEMES[scheme].split(), strict=True))


def read_content(tmp_path, content):
    path = tmp_path / "data.conll"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return read(path)


def found(documents):
    for document in documents:
        assert all(document.text[e.start : e.end] == e.text for e in document.entities)
    return [(entity.text, entity.label) for d in documents for entity in d.entities]


@pytest.mark.parametrize("scheme", SCHEMES)
def test_every_scheme_gives_the_same_entities(tmp_path, scheme):
    assert found(read_content(tmp_path, lines(scheme))) == ENTITIES


@pytest.mark.parametrize(
    "content",
    [
        lines(gap="\t"),
        lines(gap="  NNP I-NP "),
        lines().replace("\n", "\r\n"),
        lines().replace("\n", "\r"),
        lines().replace("\n", "\r\r\n"),
        lines().replace("\n", " \t\n"),
        "\ufeff" + lines().rstrip(),
        "\n\n" + lines() + "\t\n\n",
        lines().encode("utf-16"),
    ],
)
def test_ordinary_ways_of_saving_a_file_change_nothing(tmp_path, content):
    (document,) = read_content(tmp_path, content)
    assert document.text == " ".join(WORDS)
    assert found([document]) == ENTITIES


def test_markers_separate_documents_and_blank_lines_sentences(tmp_path):
    content = f"-DOCSTART- -X- -X- O\n\n{lines()}\n{lines()}-DOCSTART-\n{lines()}\n-DOCSTART- O\n"
    documents = read_content(tmp_path, content)
    assert [document.text.count("\n") + 1 for document in documents] == [2, 1]
    assert found(documents) == ENTITIES * 3


def test_an_entity_never_runs_across_sentences(tmp_path):
    assert found(read_content(tmp_path, "Ada I-PER\n\nBob I-PER\n")) == [
        ("Ada", "PER"),
        ("Bob", "PER"),
    ]


def test_odd_words_stay_words(tmp_path):
    (document,) = read_content(tmp_path, "#tag\tO\nNew York\tB-LOC\n\tO\na\u00a0b\u2028c\tO\n")
    assert sentences_of([document])[0].words == ("#tag", "New York", "", "a\u00a0b\u2028c")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "no sentences"),
        ("\n-DOCSTART- O\n\n", "no sentences"),
        ("a O\nSecret\n", "line 2: there is only one column"),
        ("a O\n\nb Secret\n", "line 3: the last column is not a tag"),
        ("a O\nSecret B-\n", "line 2: the last column is not a tag"),
        ("a O\nSecret B-\x1b[2J\n", "line 2: the last column is not a tag"),
        ("a NN O\nSecret O\n", "line 2: there are 2 columns"),
        (b"a O\nSecret\xff O\n", "line 2: this is not UTF-8"),
        ("a O\nSecret O".encode("utf-16-le"), "line 1: this is not UTF-8"),
        ("".join(f"{i} Secret O\n" for i in range(1, 10)), "line 1: the first column counts"),
    ],
)
def test_a_bad_file_is_refused_by_line_without_quoting_it(tmp_path, content, message):
    with pytest.raises(InputError, match=message) as caught:
        read_content(tmp_path, content)
    assert "data.conll" in str(caught.value) and "Secret" not in str(caught.value)
    assert caught.value.__cause__ is None and caught.value.__context__ is None


def test_a_missing_file_and_a_folder_are_refused(tmp_path):
    with pytest.raises(InputError, match="no such file"):
        read(tmp_path / "absent")
    with pytest.raises(InputError, match="folder"):
        read(tmp_path)


@pytest.mark.parametrize(
    ("name", "sentences", "entities"),
    [
        ("conll2003/eng.train", 14_041, 23_499),
        ("conll2003/eng.testa", 3_250, 5_942),
        ("conll2003/eng.testb", 3_453, 5_648),
        ("wnut17/wnut17train.conll", 3_394, 1_975),
        ("wnut17/emerging.test.annotated", 1_287, 1_079),
        ("btc/a.conll", 1_000, 521),
        ("btc/f.conll", 2_001, 4_376),
        ("btc/h.conll", 2_001, 3_368),
        ("ncbi-disease/test.tsv", 940, 960),
        ("ncbi-disease/test.iobes.tsv", 940, 960),
    ],
)
def test_real_corpora_give_their_published_counts(corpora, name, sentences, entities):
    documents = read(corpora / name)
    assert (len(sentences_of(documents)), len(found(documents))) == (sentences, entities)
