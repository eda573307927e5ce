from secfedner.vocab.hashing import HashedTable, WordHasher, shape


def rows(word, key=bytes(32)):
    return HashedTable(WordHasher(key), 2**20).rows([word])[0].tolist()


def test_another_key_picks_other_rows():
    assert not set(rows("Lovelace")) & set(rows("Lovelace", bytes(31) + b"\1"))


def test_composed_and_decomposed_spellings_pick_the_same_rows():
    assert rows("Jos\u00e9") == rows("Jose\u0301")


def test_words_share_only_the_rows_of_what_they_have_in_common():
    def same(first, second):
        return [a == b for a, b in zip(rows(first), rows(second), strict=True)]

    assert same("Paris", "PARIS") == [True] * 5 + [False]
    assert same("Paris", "Parma") == [False] * 3 + [True, False, True]
    assert same("walking", "singing") == [False] * 4 + [True, True]


def test_a_shape_keeps_the_pattern_and_not_the_letters():
    assert [shape(word) for word in ("McDonald-42", "1996-08-22")] == ["XxXxx-dd", "dddd-dd-dd"]
