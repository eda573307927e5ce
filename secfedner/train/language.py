"""Whether a run's text is plainly in another language than that of its plan's locale."""

from collections import Counter
from itertools import chain

from secfedner.data.common_words import frequent_words, language_of
from secfedner.data.document import sentences_of
from secfedner.train.dataset import Dataset

_TELLING_WORDS = 100
# Kindred languages share their frequent words, and a text may mix two. Neither is a mistake.
_PLAINLY = 3


def other_language(data: Dataset, locale: str) -> str | None:
    """What the user must be told, if it is."""
    likely = data.likely_locale
    if likely is None or language_of(likely) == language_of(locale):
        return None
    planned = frequent_words(locale, _TELLING_WORDS)
    if not planned:
        return None
    sentences = sentences_of(chain(*data.groups))
    counts = Counter(word.casefold() for sentence in sentences for word in sentence.words)
    # Only the words that tell the two apart.
    own, others = set(planned), set(frequent_words(likely, _TELLING_WORDS))
    for_own, for_other = (
        sum(counts[word] for word in each) for each in (own - others, others - own)
    )
    if for_other <= _PLAINLY * for_own:
        return None
    return (
        f"The plan's locale is {locale}, but the text reads like {likely}. Its stand-ins, word "
        "lists and generated notes would be of the wrong language. Give the plan the text's "
        "--locale."
    )
