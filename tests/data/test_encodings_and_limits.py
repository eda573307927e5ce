import pytest
from annotated import found, jsonl, read_content

from secfedner import InputError
from secfedner._data.text import decode_stream, detect_encoding

pytestmark = pytest.mark.filterwarnings("error")
LINES = "“ O\nMüller B-PER\n€ O\n"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be"])
@pytest.mark.parametrize("text", [LINES, "\ufeff" + LINES, "東京へ行きました。\n大阪です\n", "a"])
def test_unicode_is_read_as_it_is_in_pieces_of_any_size(text, encoding):
    content = text.encode(encoding)
    assert detect_encoding(content) == encoding
    assert "".join(decode_stream((bytes([b]) for b in content), encoding, "x")) == text


@pytest.mark.parametrize(
    "text", ["é", "Sí, año", "José\x07Núñez\x07\x07", "a " * 600_000 + "é"], ids=len
)
def test_windows_1252_is_told_however_short_odd_or_late_its_letters_are(text):
    assert detect_encoding(text.encode("cp1252")) == "windows-1252"


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
def test_a_byte_order_mark_is_enough(encoding):
    assert detect_encoding("\ufeff東京".encode(encoding)) == encoding


@pytest.mark.parametrize(
    "content", ["é O\nb O\n".encode() + b"\xe9\xe8 O\n", "a O\nМосква B-LOC\n".encode("cp1251")]
)
def test_damaged_utf_8_or_another_code_page_is_never_misread_in_silence(tmp_path, content):
    with pytest.warns(UserWarning, match="not UTF-8, and were read as Windows-1252"):
        read_content(tmp_path, content)


@pytest.mark.parametrize("encoding", ["cp1251", "KOI8-R", "utf-32", "shift_jis", "iso2022_jp"])
def test_any_text_codec_can_be_named(tmp_path, encoding):
    content = "Москва B-LOC\n".encode(encoding)
    assert found(read_content(tmp_path, content, encoding=encoding)) == [("Москва", "LOC")]


@pytest.mark.parametrize("encoding", ["rot13", "base64", "idna", "undefined", "utf-9", "", "a\0"])
def test_what_is_no_text_codec_is_refused(tmp_path, encoding):
    with pytest.raises(InputError, match="give a text codec"):
        read_content(tmp_path, LINES, encoding=encoding)


def test_ascii_with_control_codes_is_utf_8():
    assert detect_encoding(b"a\x7f b\x1b\x07 +AGk-") == "utf-8"


def test_windows_1252_is_read_with_a_notice_unless_it_is_named(tmp_path):
    content = LINES.encode("cp1252")
    with pytest.warns(UserWarning, match="read as Windows-1252: 1"):
        (document,) = read_content(tmp_path, content)
    assert document.text == "“ Müller €"
    assert found(read_content(tmp_path, content, encoding="latin-1")) == [("Müller", "PER")]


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
    with pytest.raises(InputError, match=r"line 3: this is not (UTF-|WINDOWS-1252)"):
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
    ],
    ids=lambda value: value[:20],
)
def test_input_past_a_limit_is_refused(tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        read_content(tmp_path, content)


def test_input_at_the_limits_is_read_whole(tmp_path, monkeypatch):
    (document,) = read_content(tmp_path, "a O\n" * 49_999 + "x" * 100_000 + " B-X\n")
    assert document.sentences[0].spans == ((49_999, 50_000, "X"),)
    monkeypatch.setattr("secfedner._data.text.LINE_CHARACTERS", 100_000)
    with pytest.raises(InputError, match="line 1: a line or a text has over"):
        read_content(tmp_path, "x" * 100_000 + " O\n")
