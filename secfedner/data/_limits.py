"""Bounds on the size of input, far above any real data. docs/data.md lists them."""

from secfedner.errors import InputError

LINE_CHARACTERS = 50_000_000
WORD_CHARACTERS = 100_000
SENTENCE_WORDS = 50_000
LABEL_CHARACTERS = 200
NESTING = 200


def check_line(length: int, place: object) -> None:
    if length > LINE_CHARACTERS:
        raise InputError(
            f"{place}: a line or a text has over {LINE_CHARACTERS:,} characters. "
            "Split it into several documents."
        )


def check_word(length: int, place: object) -> None:
    if length > WORD_CHARACTERS:
        raise InputError(
            f"{place}: a word has over {WORD_CHARACTERS:,} characters. "
            "Remove what is not text, such as an embedded image."
        )


def check_sentence(length: int, place: object) -> None:
    if length > SENTENCE_WORDS:
        raise InputError(
            f"{place}: a sentence has over {SENTENCE_WORDS:,} words. "
            "Mark where sentences end, with blank lines or sentence ids."
        )
