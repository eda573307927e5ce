import pytest
from annotated import found, read_content, with_warnings, words_of

from secfedner import InputError

pytestmark = pytest.mark.filterwarnings("error")
FIRST_ROW_ONLY = (
    'Sentence #,Word,POS,Tag\nSentence: 1,NA,NNP,B-PER\n,null,NN,O\n,",",x,O\n'
    'Sentence: 2,"""",x,O\n,Köln,NNP,B-LOC\n'
)
WORDS = [("NA", "null", ","), ('"', "Köln")]


@pytest.mark.parametrize(
    "content",
    [
        FIRST_ROW_ONLY,
        "\ufeff" + FIRST_ROW_ONLY.replace("\n", ",,\r\n") + ",,,\r\n",
        "Ward 3 notes,,,\n,,,\n" + FIRST_ROW_ONLY,
        'sep=;\ntag;token;sentence_id\nB-PER;NA;1\nO;null;1\nO;,;1\n\nO;"""";2\nB-LOC;Köln;2\n',
        'sentence\tword\tlabel\n1\tNA\tB-PER\n1\tnull\tO\n1\t,\tO\n2\t"\tO\n2\tKöln\tB-LOC\n',
        'word,tag\nNA,B-PER\nnull,O\n",",O\n,\n"""",O\nKöln,B-LOC\n',
        '"NA"\t"B-PER"\n"null"\t"O"\n","\t"O"\n\n""""\t"O"\n"Köln"\t"B-LOC"\n',
        'Satz,Wort,Marke\n1,NA,B-PER\n,null,O\n,",",O\n2,"""",O\n,Köln,B-LOC\n',
    ],
    ids=lambda content: content[:12],
)
def test_ordinary_ways_of_saving_a_table_change_nothing(tmp_path, content):
    documents = read_content(tmp_path, content, "table")
    assert words_of(documents) == WORDS and found(documents) == [("NA", "PER"), ("Köln", "LOC")]


def test_documents_subjects_and_empty_tags(tmp_path):
    content = "doc,Patient,sentence,word,tag\na,7,1,Ada,B-PER\n,,,left,\nb,7,1,Bo,B-PER\nc,,1,x,O\n"
    documents, said = with_warnings(read_content, tmp_path, content, subject="patient")
    assert [(d.text, d.subject) for d in documents] == [("Ada left", "7"), ("Bo", "7"), ("x", None)]
    assert "read as O: 1" in said and "--subject names: 1" in said


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("1,Secret,,O\n", "line 2: there are 4 cells"),
        ("1,a,O\n1,Secret,Secret\n", "line 3: column 3 is not a tag"),
        ('1,",O\n1,Secret,O\n', "line 2: .* do not pair up"),
        ('1,",O\n1,Secret,O\n1,",O\n', "line 2: .* do not pair up"),
    ],
)
def test_a_bad_table_is_refused_without_quoting_it(tmp_path, rows, message):
    with pytest.raises(InputError, match=message) as caught:
        read_content(tmp_path, "sentence,word,tag\n" + rows)
    assert "Secret" not in str(caught.value)


def test_unknown_headings_are_refused_and_can_be_named(tmp_path):
    content = "Sentence,Wort,Art,Marke\n1,Ada,N,B-PER\n"
    with pytest.raises(InputError, match="no headings such as"):
        read_content(tmp_path, content, "a.csv")
    documents = read_content(tmp_path, content, "a.csv", text_field="Wort", tag_column="Marke")
    assert found(documents) == [("Ada", "PER")]
