import pytest
from annotated import found, read_content, with_warnings, words_of

from secfedner import InputError

pytestmark = [pytest.mark.filterwarnings("error"), pytest.mark.usefixtures("flags_in_messages")]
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
        'lemma\ttoken\tner\nx\tNA\tB-PER\nx\tnull\tO\nx\t","\tO\n\t\t\nx\t""""\tO\nx\tKöln\tB-LOC\n',
        '1,NA,B-PER\n,null,O\n,",",O\n2,"""",O\n,Köln,B-LOC\n',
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


@pytest.mark.parametrize(
    ("content", "warning"),
    [
        ("Satz,Wort,Marke\n1,Ada,B-PER\n", "taken as headings: 1"),
        ("id,word,tag\n1,Ada,B-PER\n", "read as one sentence: 1"),
        ("sentence,word,tag\n1,Ada,B-PER\n2,a,O\n1,b,O\n", "ids that come back"),
    ],
)
def test_each_guess_is_counted(tmp_path, content, warning):
    documents, said = with_warnings(read_content, tmp_path, content)
    assert found(documents) == [("Ada", "PER")] and warning in said


def test_a_document_in_pieces_is_not_passed_off_as_several(tmp_path):
    content = "document,sentence,word,tag\nA,1,a,O\nB,1,b,O\nA,2,c,O\n"
    documents, said = with_warnings(read_content, tmp_path, content)
    assert [d.is_delimited for d in documents] == [False, True, False] and "Pieces" in said


def test_an_empty_subject_is_the_one_above_unless_ids_are_repeated(tmp_path):
    content = "sentence,p,word,tag\n1,7,a,O\n1,{},b,O\n2,,c,O\n3,8,d,O\n"
    documents, said = with_warnings(read_content, tmp_path, content.format(""), subject="p")
    assert [document.subject for document in documents] == ["7", "8"] and ": 1 (in" in said
    with pytest.raises(InputError, match="line 4: the subject is empty"):
        read_content(tmp_path, content.format("7"), subject="p")


def test_of_two_columns_with_tags_one_must_be_named(tmp_path):
    content = "sentence,word,label,tag\n1,Ada,B-PER,O\n"
    with pytest.raises(InputError, match="columns 3 and 4 hold tags"):
        read_content(tmp_path, content)
    assert found(read_content(tmp_path, content, tag_column="label")) == [("Ada", "PER")]


def test_stray_quotation_marks_in_another_column_swallow_no_row(tmp_path):
    head = 'sentence,word,tag,note\n1,Ada,B-PER,"check\n'
    assert len(found(read_content(tmp_path, head + 'this, too"\n'))) == 1
    with pytest.raises(InputError, match="do not pair up"):
        read_content(tmp_path, head + '1,Bo,B-PER,\n1,Cy,B-PER,5"\n')
