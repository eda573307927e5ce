import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st

from secfedner.data.tokenise import _FINE_WORD, _WORD, split_sentences


def cut(text, tokeniser="conll"):
    return " | ".join(
        " ".join(text[a:b] for a, b in words) for words in split_sentences(text, tokeniser)
    )


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (
            "Dr. J. O'Neil didn't go. He's in the U.S. now!",
            "Dr. J. O'Neil did n't go . | He 's in the U.S. now !",
        ),
        (
            "(Köln-Süd), 1,250.5 on 1996-08-22; AT&T's",
            "( Köln-Süd ) , 1,250.5 on 1996-08-22 ; AT&T 's",
        ),
        ('He said "stop." Then left...', 'He said " stop . " | Then left ...'),
        ("Name: Ada\r\nTown: Rome", "Name : Ada | Town : Rome"),
        ("a wrapped\nline\n\nnew one", "a wrapped line | new one"),
        ("東京に行く。次", "東 京 に 行 く 。 | 次"),
        ("\ufeffcafe\u0301 👩‍👩‍👧 ada@mail.org", "cafe\u0301 👩‍👩‍👧 ada@mail.org"),
        (" \n ", ""),
    ],
)
def test_text_is_cut_like_a_conll_corpus(text, expected):
    assert cut(text) == expected


@given(st.text() | st.text("a B.'s\n-1,n't東"), st.sampled_from(["conll", "fine"]))
def test_every_visible_character_is_in_exactly_one_word(text, tokeniser):
    covered = [
        index
        for words in split_sentences(text, tokeniser)
        for a, b in words
        for index in range(a, b)
    ]
    assert covered == sorted(set(covered))
    left_out = {text[index] for index in set(range(len(text))) - set(covered)}
    assert all(c.isspace() or unicodedata.category(c) in ("Cc", "Cf", "Cn") for c in left_out)


@given(st.text() | st.text("aB.'s \t\r\n\xa0-1,n't\u0301東"))
def test_the_short_cut_for_plain_words_changes_no_word(text):
    found = [word for words in split_sentences(text) for word in words]
    assert found == [match.span() for match in _WORD.finditer(text)]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("NHC:nhc-2805.\nSexo: H.", "NHC : nhc - 2805 . | Sexo : H ."),
        ("MartínezNºCol 12ab ÁVILA", "Martínez Nº Col 12 ab ÁVILA"),
        (
            "Vive en Avda. Cid, km. 9. Tiene fiebre. Sale",
            "Vive en Avda . Cid , km . 9 . Tiene fiebre . | Sale",
        ),
        ("maria.Lopez@x.es", "maria . Lopez @ x . es"),
        ("東京へ行く。김철수는", "東 京 へ 行 く 。 | 김 철 수 는"),
        ("\ufeffcafe\u0301 👩‍👩‍👧", "cafe\u0301 👩‍👩‍👧"),
    ],
)
def test_the_fine_tokeniser_cuts_where_a_span_might_end(text, expected):
    assert cut(text, "fine") == expected


def test_a_long_line_of_doubtful_stops_still_has_sentences():
    assert max(map(len, split_sentences("Ada lives in Kelbury. " * 500, "fine"))) < 110


@given(st.text(st.characters(max_codepoint=255) | st.sampled_from("\u2013\u2026\ufeff\u200b")))
def test_the_short_cut_for_latin_text_changes_no_fine_word(text):
    found = [word for words in split_sentences(text, "fine") for word in words]
    assert found == [match.span() for match in _FINE_WORD.finditer(text)]
