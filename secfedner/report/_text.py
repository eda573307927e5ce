"""Text that stays text at a terminal."""

from rich.console import Console


def plain_console(stderr: bool = False) -> Console:
    return Console(stderr=stderr, markup=False, highlight=False, emoji=False)


def printable(text: str) -> str:
    """A file's name may hold control codes, or bytes that are no text at all."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)
