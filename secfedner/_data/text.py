"""From bytes to lines of text, within limits that are far above any real data.

A byte-order mark is kept, since offsets count it. docs/data.md lists the limits.
"""

import codecs
import itertools
import re
from collections.abc import Iterable, Iterator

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


BOM = "\ufeff"
GUESSED = "Files that are not UTF-8, and were read as Windows-1252"

_MARKS = {
    codecs.BOM_UTF8: "utf-8",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
}
_LINE = re.compile(r"([^\r\n]*+)(?:\r{0,8}\n|\r|\Z)")
_STRAY_BYTES = re.compile("[\udc80-\udcff]+")
_WHOLE = re.compile("[\x80-\udc7f\udd00-\U0010ffff]")
# Western text in UTF-8 is full of these, and Windows-1252 all but never spells one by chance.
_WESTERN = re.compile("[\xa0-\xff\u2000-\u20ff]")
# Windows-1252 has no letter for the first five, and the last two are more often damage.
_UNDEFINED, _DAMAGE = frozenset("\udc81\udc8d\udc8f\udc90\udc9d"), frozenset("\udcfe\udcff")


def detect_encoding(pieces: Iterable[bytes]) -> str:
    """The encoding of these bytes. When in doubt it is UTF-8, whose decoding then fails."""
    pieces = iter(pieces)
    head = next(pieces, b"")
    for mark, encoding in _MARKS.items():
        if head.startswith(mark):
            return encoding
    if b"\0" in head:
        return _unmarked_utf16(head) or "utf-8"
    whole = stray = in_runs = 0
    kinds: set[str] = set()
    for text in codecs.iterdecode(
        itertools.chain([head], pieces), "utf-8", errors="surrogateescape"
    ):
        if text.isascii():
            continue
        if _WESTERN.search(text):
            return "utf-8"
        whole += len(_WHOLE.findall(text))
        runs = _STRAY_BYTES.findall(text)
        stray += sum(map(len, runs))
        # Whole words of such bytes are another alphabet's code page.
        in_runs += sum(len(run) for run in runs if len(run) > 3)
        kinds.update(*runs)
    is_western = 10 * whole < stray and 2 * in_runs < stray
    return "windows-1252" if is_western and kinds - _DAMAGE and not kinds & _UNDEFINED else "utf-8"


def _unmarked_utf16(head: bytes) -> str | None:
    even, odd = head[::2].count(0), head[1::2].count(0)
    # A few NULs in text that is otherwise UTF-8 are damage.
    rest = head.replace(b"\0", b"").decode("utf-8", "replace")
    if 8 * (even + odd) < len(head) and 20 * rest.count("\ufffd") < len(rest):
        return None
    return "utf-16-le" if odd > even else "utf-16-be"


def decode_stream(pieces: Iterable[bytes], encoding: str, source: object) -> Iterator[str]:
    decoder, line = codecs.getincrementaldecoder(encoding)(), 1
    for piece in itertools.chain(filter(None, pieces), [b""]):
        try:
            text = decoder.decode(piece, final=not piece)
            good = text.partition("\0")[0]
            cause = None if good == text else "a NUL character"
        except UnicodeDecodeError as error:
            good, cause = error.object[: error.start].decode(encoding, "replace"), "a stray byte"
        line += good.count("\n") or good.count("\r")
        if cause:
            raise InputError(
                f"{source}, line {line}: this is not {encoding.upper()} text, since it has "
                f"{cause}. Mend it and save the file as UTF-8, or name its --encoding."
            )
        yield text


def decode_text(content: bytes, source: object, encoding: str | None = None) -> str:
    return "".join(decode_stream([content], encoding or detect_encoding([content]), source))


def lines(text: str, source: object) -> Iterator[tuple[int, str]]:
    """Each line with its number, and then an empty one."""
    for number, line in enumerate(_LINE.finditer(text), start=1):
        if line.end() - line.start() > 1000:
            check_line(line.end(1) - line.start(), f"{source}, line {number}")
        # Files that were joined end to end have a mark at the start of each part.
        yield number, line[1].removeprefix(BOM)
