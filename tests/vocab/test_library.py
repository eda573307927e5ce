"""`secfedner.vocab`, as a program uses it."""

import ast
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from secfedner import InputError, ProtocolError, vocab
from secfedner.vocab import HashedTable, WordCensus, WordHasher, load_vectors

ROOT = Path(__file__).parents[2]
HASHER = WordHasher(bytes(range(32)))


def python(code):
    return subprocess.run([sys.executable, "-c", code], check=True, capture_output=True, text=True)


def test_the_example_gives_all_sites_the_same_rows_for_the_words_that_all_use_without_torch():
    example = (ROOT / "examples/shared_vocabulary.py").read_text()
    check = "from secfedner.vocab import *; import sys; assert 'torch' not in sys.modules"
    lines = python(f"{example}\n{check}").stdout.lower().splitlines()
    north, south, west = (ast.literal_eval(line.partition(" ")[2]) for line in lines)
    assert north == south == west and set(north) == {"has", "fever"}
    assert set(north.values()) == {1, 2}


def test_the_package_loads_no_module_until_it_is_asked_for():
    python("import sys, secfedner.vocab; assert 'numpy' not in sys.modules")
    assert [getattr(vocab, name).__name__ for name in dir(vocab)] == vocab.__all__


def test_the_pages_code_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("vectors.txt").write_text("fever 1 -1\nthe -1 1\n")
    page, names = (ROOT / "docs/vocab.md").read_text(), {}
    for block in page.split("```python\n")[1:]:
        exec(block.partition("```")[0], names)
    assert names["rows"].shape == (2, 6) and all(name in page for name in vocab.__all__)
    assert np.allclose(names["embedded"], [[0.4, -0.4], [0, 0]])


def test_a_text_is_not_taken_for_a_list_of_its_letters(tmp_path):
    (tmp_path / "v").write_text("a 1 2\n")
    census = WordCensus(max_words=10)
    for call in (
        HashedTable(HASHER, 10).rows,
        census.table(b"", HASHER).rows,
        load_vectors(tmp_path / "v").embed,
        lambda words: census.vector(words, HASHER),
    ):
        with pytest.raises(TypeError, match="a list of words"):
            call("a fever")


@pytest.mark.parametrize(
    "call",
    [
        lambda: WordHasher(b"secret"),
        lambda: WordHasher("secret" * 6),
        lambda: HashedTable(HASHER, 0),
        lambda: WordCensus(min_sites=2),
        lambda: WordCensus(max_words=0),
        lambda: load_vectors("fasttext-zz"),
    ],
)
def test_a_weak_key_or_an_unsafe_or_impossible_setting_is_refused(call):
    with pytest.raises(InputError) as caught:
        call()
    assert "secret" not in str(caught.value)


def test_a_census_keeps_its_sum_from_the_sites_and_never_gives_a_part_of_the_words():
    census = WordCensus(max_words=10)
    assert not census.round(1).blind and census.round(1).everyone
    with pytest.raises(InputError, match="Raise `max_words`"):
        census.announce(census.vector(map(str, range(13_000)), HASHER))
    with pytest.raises(ProtocolError):
        census.table(b"not hashes", HASHER)
