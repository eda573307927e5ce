import zlib

import msgpack
import pytest
from annotated import found, jsonl, read_content

from secfedner import InputError
from secfedner.data.text import decode_stream, detect_encoding

pytestmark = [pytest.mark.filterwarnings("error"), pytest.mark.usefixtures("flags_in_messages")]
LINES = "“ O\nMüller B-PER\n€ O\n"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"])
def test_a_mark_names_the_encoding_and_pieces_may_be_of_any_size(encoding):
    text = f"\ufeff{LINES}東京へ行きました。\n"
    content = text.encode(encoding)
    assert detect_encoding(content) == encoding
    assert "".join(decode_stream((bytes([b]) for b in content), encoding, "x")) == text


@pytest.mark.parametrize("name", ["Muñoz", "Łukasz", "Иванов", "田中", "O’Neil"])
def test_a_file_of_mixed_encodings_is_refused_with_the_line(tmp_path, name):
    content = f"a O\n{name} B-PER\n".encode() + "Müller B-PER\n".encode("cp1252")
    with pytest.raises(InputError, match=r"line 3: .*Save every part") as caught:
        read_content(tmp_path, content)
    assert name not in str(caught.value)
    with pytest.raises(InputError, match="line 3: this is not UTF-8"):
        list(decode_stream((bytes([b]) for b in content), "utf-8", "x"))


def test_xml_is_read_in_the_encoding_that_it_declares(tmp_path):
    content = '<?xml version="1.0" encoding="ISO-8859-1"?>\n<a><TEXT><X>Zoë</X>\n</TEXT></a>'
    assert found(read_content(tmp_path, content.encode("latin-1"))) == [("Zoë", "X")]
    with pytest.raises(InputError, match="line 2: this is not whole XML in the encoding"):
        read_content(tmp_path, content.replace("ISO-8859-1", "UTF-8").encode("latin-1"))


@pytest.mark.parametrize("encoding", ["cp1251", "KOI8-R", "utf-32", "shift_jis", "iso2022_jp"])
def test_any_text_codec_can_be_named(tmp_path, encoding):
    content = "Москва B-LOC\n".encode(encoding)
    assert found(read_content(tmp_path, content, encoding=encoding)) == [("Москва", "LOC")]


@pytest.mark.parametrize("encoding", ["rot13", "base64", "idna", "undefined", "utf-9", "", "a\0"])
def test_what_is_no_text_codec_is_refused(tmp_path, encoding):
    with pytest.raises(InputError, match="give a text codec"):
        read_content(tmp_path, LINES, encoding=encoding)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16-le"])
def test_another_encoding_is_refused_with_the_flag_that_reads_it(tmp_path, encoding):
    content = ("„groß“ O\nJOSÉ” O\n" if encoding == "cp1252" else "a O\n") + "Muller B-PER\n"
    with pytest.raises(InputError, match=f"line 1: .*--encoding {encoding}"):
        read_content(tmp_path, content.encode(encoding))
    documents = read_content(tmp_path, content.encode(encoding), encoding=encoding)
    assert documents == read_content(tmp_path, content)


@pytest.mark.parametrize(
    "content",
    [
        "\ufeffa O\nb O\n".encode() + b"\xe9 O\n",
        b"a O\rb O\rc\x81 O\r",
        b"alpha O\nbeta O\nc\0 O\n",
        "a O\nb O\nc".encode("utf-16")[:-1],
    ],
)
def test_bytes_that_fit_no_encoding_are_an_error_with_the_line(tmp_path, content):
    with pytest.raises(InputError, match=r"line 3: this is not UTF-"):
        read_content(tmp_path, content)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("a O\n" + "x" * 100_001 + " O\n", "a word has over 100,000"),
        (jsonl({"text": "x" * 100_001, "label": []}), "a word has over 100,000"),
        ("a O\n" * 50_001, "line 1: a sentence has over 50,000"),
        (jsonl({"text": "a " * 50_001, "label": []}), "a sentence has over 50,000"),
        ('{"label": [], "m": ' + "[" * 200 + "]" * 200 + "}", "nested over 200"),
        ("[" * 100_000, "nested over 200"),
        ("text,label\nAda," + "[" * 5000 + "]" * 5000 + "\n", "nested over 200"),
        ("<a><TEXT>" + "<X>" * 300 + "</X>" * 300 + "</TEXT></a>", "nested over 256"),
        ("<a><TEXT>Ada&#12;</TEXT></a>", "a character that XML 1.0 forbids"),
    ],
    ids=lambda value: value[:20],
)
def test_input_past_a_limit_is_refused(tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        read_content(tmp_path, content)


def test_input_at_the_limits_is_read_whole(tmp_path, monkeypatch):
    (document,) = read_content(tmp_path, "a O\n" * 49_999 + "x" * 100_000 + " B-X\n")
    assert document.sentences[0].spans == ((49_999, 50_000, "X"),)
    monkeypatch.setattr("secfedner.data.text.LINE_CHARACTERS", 100_000)
    with pytest.raises(InputError, match="line 1: a line or a text has over"):
        read_content(tmp_path, "x" * 100_000 + " O\n")


def test_xml_1_1_is_read_with_its_offsets(tmp_path):
    text = "a&#12;b&#x1F;<![CDATA[&#12;]]> Ada"
    tags = '<TAGS><X start="10" end="13" text="Ada"/></TAGS>'
    content = f'<?xml version="1.1"?><a><TEXT>{text}</TEXT>{tags}</a>'
    with pytest.warns(UserWarning, match="read as white space: 2 "):
        assert found(read_content(tmp_path, content)) == [("Ada", "X")]


def test_a_docbin_that_would_fill_the_memory_is_refused(tmp_path):
    from spacy.tokens import Doc, DocBin
    from spacy.vocab import Vocab

    one_long_word = DocBin(docs=[Doc(Vocab(), ["x" * 50_000] * 500)]).to_bytes()
    empty_documents = zlib.compress(msgpack.packb({"lengths": bytes(4 * 10**6)}))
    for content in zlib.compress(bytes(21_000_000)), one_long_word, empty_documents:
        with pytest.raises(InputError, match="over 20 MB and over 200 times its size"):
            read_content(tmp_path, content)
