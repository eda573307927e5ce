"""Markdown in which a label or a user's words stay text."""

import re
from collections.abc import Iterable

from secfedner.report.terminal import printable


def bullets(items: list[str]) -> str:
    return "\n".join(f"- {item}" for item in items)


def escaped(text: str) -> str:
    """On one line, and with no character as markup."""
    return re.sub(r"[\\`*_\[\]<>&~|$]", r"\\\g<0>", printable(" ".join(text.split())))


def codes(texts: Iterable[str]) -> str:
    return ", ".join(map(code, texts))


def code(text: str) -> str:
    """A code span, in which no character is markup."""
    fence = "`" * (max(map(len, re.findall("`+", text)), default=0) + 1)
    return f"{fence} {printable(text)} {fence}" if "`" in text else f"`{printable(text)}`"
