"""From bytes to text, without a silent guess."""

import codecs

from secfedner.errors import InputError

BOM = "\ufeff"


def decode(content: bytes, source: object) -> str:
    """UTF-8, or UTF-16 with a byte-order mark. The mark is kept, since offsets count it."""
    marks = {codecs.BOM_UTF16_LE: "utf-16-le", codecs.BOM_UTF16_BE: "utf-16-be"}
    encoding = marks.get(content[:2], "utf-8")
    try:
        text = content.decode(encoding)
    except UnicodeDecodeError as error:
        before = content[: error.start].decode(encoding)
    else:
        if "\0" not in text:
            return text
        before = text[: text.index("\0")]
    line = before.count("\n") + 1
    raise InputError(
        f"{source}, line {line}: this is not {encoding.upper()} text. Save the file as UTF-8."
    )
