"""Whether public vectors tell a capitalised word from the same word in lower case."""

from collections import Counter
from collections.abc import Iterable

from secfedner.vocab.vectors import Vectors

_COMMONEST = 1000
# A lower-case table may have a few cased entries, such as "Unknown".
_LEAST_CASED_SHARE = 0.05


def hides_case(vectors: Vectors, words: Iterable[str]) -> bool:
    """Judged by the commonest capitalised `words`. With none, there is no case to hide."""
    capitalised = [word for word, _ in Counter(filter(str.istitle, words)).most_common(_COMMONEST)]
    as_spelt = vectors.embed(capitalised)
    in_lower_case = vectors.embed([word.lower() for word in capitalised])
    known = int(as_spelt.any(axis=1).sum())
    cased = int((as_spelt != in_lower_case).any(axis=1).sum())
    return cased < _LEAST_CASED_SHARE * known
