from collections import Counter

import pytest
from toy_corpus import generate_toy_corpus

from secfedner import InputError, read
from secfedner.data.document import Sentence, sentences_of
from secfedner.data.partition import split

POOL = sentences_of(generate_toy_corpus(1).sites[0])


def spread_by_label(shares):
    counts = [Counter(span.label for s in share for span in s.spans) for share in shares]
    return [max(c[label] for c in counts) - min(c[label] for c in counts) for label in counts[0]]


@pytest.mark.parametrize("kind", ["uniform", "skewed"])
@pytest.mark.parametrize(("count", "sites"), [(2400, 8), (33, 32), (5, 5), (7, 1)])
def test_every_sentence_goes_to_one_site_and_no_site_is_empty(kind, count, sites):
    shares = split(POOL[:count], sites, kind, seed=1)
    assert len(shares) == sites and all(shares)
    assert Counter(s for share in shares for s in share) == Counter(POOL[:count])


def test_uniform_sites_are_equal_in_size_and_in_each_type():
    shares = split(POOL, 7, "uniform", seed=1)
    assert max(map(len, shares)) - min(map(len, shares)) <= 1
    assert max(spread_by_label(shares)) <= 3


def test_conll_is_balanced_at_32_sites(corpora):
    shares = split(sentences_of(read(corpora / "conll2003/eng.testa")), 32, "uniform", seed=1)
    assert max(spread_by_label(shares)) <= 3


def test_skewed_sites_grow_as_the_papers_do():
    sizes = [len(share) for share in split([Sentence(("a",), ())] * 17_291, 32, "skewed", seed=1)]
    assert sizes == sorted(sizes)
    assert (sizes[0], sizes[-1]) == (pytest.approx(200, rel=0.015), pytest.approx(872, rel=0.015))


def test_the_seed_alone_decides_the_split():
    assert (
        split(POOL, 3, "uniform", 1) == split(POOL, 3, "uniform", 1) != split(POOL, 3, "uniform", 2)
    )


def test_more_sites_than_sentences_is_refused():
    with pytest.raises(InputError, match="4 sites but only 3"):
        split(POOL[:3], 4, "uniform", 1)
