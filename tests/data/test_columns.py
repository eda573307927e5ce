import pytest
from annotated import found, read_content, with_warnings, words_of

from secfedner import InputError, read
from secfedner.data.document import sentences_of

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
        ("\ufeff" + lines()).encode("utf-16-be"),
        lines().encode("utf-32"),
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
        (b"a O\nSecret\x81 O\n", "line 2: this is not"),
        ("a O\nb O\nSecret O c O\n", "line 3: there are 4 columns"),
        ("Hi, O\nAda B-PER\nSecret\nRome B-LOC\n", "line 3: there is only one column"),
        ("a\tO\n#Secret\n", "line 2: there is only one column"),
        ("a O\n\n#Secret\tB-\n", "line 3: the last column is not a tag"),
    ],
)
def test_a_bad_file_is_refused_by_line_without_quoting_it(tmp_path, content, message):
    with pytest.raises(InputError, match=message) as caught:
        read_content(tmp_path, content)
    assert "data.conll" in str(caught.value) and "Secret" not in str(caught.value)
    assert caught.value.__cause__ is None and caught.value.__context__ is None


def test_a_missing_file_and_an_empty_folder_are_refused(tmp_path):
    with pytest.raises(InputError, match="no such file"):
        read(tmp_path / "absent")
    with pytest.raises(InputError, match="folder"):
        read(tmp_path)


def test_comments_are_passed_over_and_hashtags_are_words(tmp_path):
    content = "# id = 1\n# text = O\n#ada B-PER\n# O\n# a note\nleft O\n\n#begin part two\n#x O\n"
    assert words_of(read_content(tmp_path, content)) == [("#ada", "#", "left"), ("#x",)]


def test_an_index_column_newdoc_comments_and_a_named_subject(tmp_path):
    rows = "1-2\tAda's\t_\t_\n1\tAda\tB-PER\t-\n2\t's\tO\t-\n3\t#\tO\t-\n\n"
    content = f"# newdoc id = a\n# patient = 7\n{rows}{rows}# patient = 8\n# newdoc\n{rows}"
    documents = read_content(tmp_path, content, subject="patient")
    assert words_of(documents) == [("Ada", "'s", "#")] * 3
    assert [(d.subject, len(d.entities)) for d in documents] == [("7", 2), ("8", 1)]


@pytest.mark.parametrize(
    "content",
    [
        "Ada B-PER NNP\nleft O VBD\n",
        "Ada B-PER B-NP\nleft O B-VP\n",
        "Ada NNP B-NP B-PER\nleft VBD B-VP O\n",
        "B-PER\tAda\nO\tleft\n",
        "word\ttag\n-DOCSTART-\nAda\tB-PER\nleft\tO\n",
        "Ada\tB-PER\tnote\nleft\tO\t\n",
    ],
)
def test_the_tags_may_be_in_any_column(tmp_path, content):
    documents = read_content(tmp_path, content)
    assert words_of(documents) == [("Ada", "left")] and found(documents) == [("Ada", "PER")]


def test_several_tag_columns_are_never_chosen_from_in_silence(tmp_path):
    with pytest.raises(InputError, match="columns 2 and 3 hold tags"):
        read_content(tmp_path, "Rome B-ORG B-LOC\n")
    content = "1 AS B-ORG O\n2 Rome I-ORG B-LOC\n"
    with pytest.raises(InputError, match="columns 3 and 4 hold tags"):
        read_content(tmp_path, content)
    assert found(read_content(tmp_path, content, tag_column=3)) == [("AS Rome", "ORG")]
    with pytest.raises(InputError, match="there are 4 columns"):
        read_content(tmp_path, content, tag_column=5)


def test_a_word_with_spaces_among_space_separated_lines_is_counted(tmp_path):
    with pytest.warns(UserWarning, match=r"a word with spaces: 1 \(in .*line 3"):
        documents = read_content(tmp_path, "To O\nold O\nNew York B-LOC\n")
    assert words_of(documents) == [("To", "old", "New York")]


@pytest.mark.parametrize(
    "rows",
    ["#Rome\tB-LOC\t\nx\tO\t-\ny\tO\t-\n", "#New Rome B-LOC\nx O\n", "x O\n# 12 B-LOC\ny O\n"],
)
@pytest.mark.filterwarnings("ignore:Lines with extra")
def test_a_line_with_an_entity_is_no_comment(tmp_path, rows):
    assert [label for _, label in found(read_content(tmp_path, rows))] == ["LOC"]


def test_phrase_tags_are_never_taken_for_the_entities_of_another_column(tmp_path):
    assert found(read_content(tmp_path, "Es PPER I-NC O\nregnet VVFIN I-VC O\n")) == []
    content = "Ada NNP B-NP PER\nleft VBD B-VP O\nRome NNP B-NP LOC\n"
    documents, said = with_warnings(read_content, tmp_path, content)
    assert found(documents) == [("Ada", "PER"), ("Rome", "LOC")] and "bare tags" in said


@pytest.mark.parametrize("ends", [("SpaceAfter=No|NER=B-PER", "_"), ("_\tB-PER", "A=b\t_")])
def test_conll_u_may_have_its_tags_among_its_features_or_after_them(tmp_path, ends):
    blank = "\t_" * 7
    content = f"1\tAda{blank}\t{ends[0]}\n2\tleft{blank}\t{ends[1]}\n"
    assert found(read_content(tmp_path, content)) == [("Ada", "PER")]


def test_a_subjects_comment_is_matched_loosely_and_its_id_strictly(tmp_path):
    comments = ["# patient = 1", "# Patient  = 2", "#patient: 3"]
    content = "".join(f"{comment}\nAda B-PER\n\n" for comment in comments)
    documents = read_content(tmp_path, content, subject="patient")
    assert [(d.subject, d.is_delimited) for d in documents] == [(n, False) for n in "123"]
    with pytest.raises(InputError, match="line 6: a subject's text begins with no marker"):
        read_content(tmp_path, "-DOCSTART-\n" + content, subject="patient")
    with pytest.raises(InputError, match="line 1: the subject is unclear"):
        read_content(tmp_path, "# patient = 1 (again)\nAda B-PER\n", subject="patient")
    twice = read_content(tmp_path, "# patient = 1\n# newdoc\nAda B-PER\n\n" * 2, subject="patient")
    assert [(d.subject, d.is_delimited) for d in twice] == [("1", True)] * 2
