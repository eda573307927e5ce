import random
from collections import Counter

import numpy as np
import pytest
from parties import Federation, refused

from secfedner import InputError, read
from secfedner.data.document import sentences_of
from secfedner.data.partition import split
from secfedner.vocab.census import (
    CensusTable,
    check_announcement,
    common_hashes,
    peel,
    site_table,
)
from secfedner.vocab.hashing import WordHasher, normal_form

HASHER = WordHasher(bytes(range(32)))


def summed(sites, bound):
    return sum(site_table(words, HASHER, bound) for words in sites).astype(np.int32)


def in_the_clear(sites, hasher):
    return Counter(hasher.word(form) for words in sites for form in set(map(normal_form, words)))


def random_sites(count, union, seed=0):
    rng = random.Random(seed)
    return [[f"w{i}" for i in range(union) if rng.random() < 0.4] for _ in range(count)]


@pytest.mark.parametrize(("count", "union"), [(3, 0), (1, 5), (8, 10_000), (200, 300)])
def test_the_sum_decodes_exactly_up_to_its_bound(count, union):
    sites = random_sites(count, union)
    assert peel(summed(sites, 10_000), 10_000) == in_the_clear(sites, HASHER)


def test_a_word_counts_once_a_site_whatever_its_case_or_frequency():
    sites = [["Café", "café", "CAFÉ", "rare", "rare", "rare"], ["cafe\u0301"], ["two"], ["two"]]
    census = common_hashes(summed(sites, 100), 100, min_sites=2)
    table = CensusTable(HASHER, census)
    rows = table.rows(["CAFÉ", "two", "rare", "absent"]).ravel().tolist()
    assert table.size == 3 and sorted(rows[:2]) == [1, 2] and rows[2:] == [0, 0]


def test_ids_depend_on_no_order_of_data_or_of_sites():
    sites = random_sites(5, 500)
    shuffled = [random.Random(1).sample(words, len(words)) for words in reversed(sites)]
    census = common_hashes(summed(sites, 500), 500, 3)
    assert census and census == common_hashes(summed(shuffled, 500), 500, 3)


def test_too_small_a_bound_is_reported_with_a_larger_one():
    sites = random_sites(8, 20_000)
    with pytest.raises(InputError, match=r"10,000 .* too small.*census_max_words=40000"):
        peel(summed(sites, 10_000), 10_000)
    assert len(peel(summed(sites, 40_000), 40_000)) > 19_000


def test_a_forged_table_ends_in_an_error_and_not_in_a_loop():
    table = summed([["a"]], 10).reshape(-1, 13)
    table[np.flatnonzero(table[:, 0])[0]] *= 2
    with pytest.raises(InputError, match="could not be decoded"):
        peel(table.ravel(), 10)


@pytest.mark.parametrize("census", [b"x", b"b" * 16 + b"a" * 16, b"a" * 32])
def test_an_ill_formed_announcement_is_refused(census):
    with refused("census"):
        check_announcement(census, 100)


def test_the_secure_census_of_conll_equals_the_one_in_the_clear(corpora):
    documents = read(corpora / "conll2003/eng.testa")
    shares = split(sentences_of(documents), 8, "uniform", seed=1)
    sites = [[word for sentence in share for word in sentence.words] for share in shares]
    federation = Federation(8).set_up()
    hasher = WordHasher(federation.sites["s000"].shared_key("vocabulary"))
    uploads = federation.begin(
        vectors=[site_table(words, hasher, 20_000) for words in sites],
        announce=lambda total: common_hashes(total, 20_000, 3),
        everyone=True,
        blind=False,
    )
    expected = sorted(word for word, count in in_the_clear(sites, hasher).items() if count >= 3)
    assert len(expected) > 1500
    assert {step.announcement for step in federation.finish(uploads).values()} == {
        b"".join(expected)
    }
