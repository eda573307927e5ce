"""The same documents with every annotated identifier spelt otherwise, to check the guarantee."""

import hashlib
from collections.abc import Sequence

import regex

from secfedner.data.common_words import folded
from secfedner.data.document import Tokenised
from secfedner.data.rewriting import rewritten
from secfedner.vocab.stand_ins.blanks import form_of, in_form
from secfedner.vocab.stand_ins.finding import annotated_mentions
from secfedner.vocab.stand_ins.rules import Rules
from secfedner.vocab.stand_ins.search import Piece

_RUN = regex.compile(r"\p{L}[\p{L}\p{M}\p{Cf}]*+|\p{N}")
# No word of these syllables, and none of these initials or characters, is on a public list.
_SYLLABLES = ("zq", "xv", "qk", "vj", "kx", "jz", "qw", "zv")
_INITIALS = "ɓƈɗƒɠƙ"
_RARE_HAN, _RARE_HAN_SIZE = 0x20000, 40_000


def renamed(documents: Sequence[Tokenised], rules: Rules, unit: str | None) -> list[Tokenised]:
    """Each word keeps its form and gets another length. Words that were alike stay alike."""
    done = []
    for document, found in zip(documents, annotated_mentions(documents, rules, unit), strict=True):
        edits = [(p.start, p.end, _renamed(p)) for mention in found for p in mention.pieces]
        done.append(rewritten(document, sorted(edits)))
    return done


def _renamed(piece: Piece) -> str:
    if piece.sort == "unspaced":
        return chr(_RARE_HAN + ord(piece.text[0]) % _RARE_HAN_SIZE)
    if piece.sort == "word" and len(piece.text.splitlines()) > 1:
        return _respelt(piece.text)
    new = _RUN.sub(lambda run: _respelt(run[0]), piece.text)
    is_same_form = piece.sort != "word" or form_of(new) == form_of(piece.text)
    return new if is_same_form else _respelt(piece.text)


def _respelt(run: str) -> str:
    if run.isnumeric():
        value = int(run) if run.isdecimal() else ord(run)
        return str((value + 3) % 10)
    digest, form = hashlib.sha256(folded(run).encode()).digest(), form_of(run)
    if len(form) == 1:
        return in_form(_INITIALS[digest[0] % len(_INITIALS)], form)
    return in_form("".join(_SYLLABLES[byte % 8] for byte in digest[: 7 + digest[-1] % 3]), form)
