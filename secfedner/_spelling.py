"""Messages are written with flags. A Python program gets them with its arguments' names."""

import re
import shlex
from collections.abc import Iterator
from contextlib import contextmanager

_ARGUMENTS = {
    "from": "initial_model",
    "site": "sites",
    "site-test": "site_tests",
    "site-dev": "site_devs",
    "no-secure-agg": "secure_agg=False",
    **{
        switch: f"{switch.replace('-', '_')}=True"
        for switch in (
            *("alone", "keep-features", "measure", "no-dp", "resume", "skip-unreadable"),
            *("allow-misfit", "unseen"),
        )
    },
}
# The words that are a flag's value, and not the rest of the sentence.
_WORD = (
    "hashed|public|hybrid|census|encoder|bilstm|linear|combined|paper|sentence|document|subject"
    r"|site|local|none|folder(?::\w+)?|fine|conll|jsonl|glove|cp125\d|utf-[\w-]*\w|code-points"
    r"|(?<=--annotator )all|cpu|cuda|[\w.]+\.[a-z]+|[A-Z]+|[a-z]+_\w+"
)
_FLAG = re.compile(
    # A whole command is for the terminal, and stays as it is.
    r"(?P<command>\b(?:secfedner|pip|chmod) [a-z-][^`\n]*?(?=`|\. |$)|`[a-z][^`\n]* --[^`\n]*`)"
    r"|`?(?<![^\s(`])--(?P<flag>[a-z][a-z-]*[a-z])"
    rf"(?: (?:(?P<number>\d[\d.e-]*(?<![.e-]))|(?P<word>{_WORD}))(?![\w=]|,\w))?`?",
    re.MULTILINE,
)
_is_command_line = False


@contextmanager
def command_line() -> Iterator[None]:
    """Within this, messages keep their flags. It holds for all threads, as the service has some."""
    global _is_command_line
    before, _is_command_line = _is_command_line, True
    try:
        yield
    finally:
        _is_command_line = before


def is_command_line() -> bool:
    return _is_command_line


def with_name(flag: str, name: str) -> str:
    """A flag with a name from the data, which no pattern could tell from the sentence around it."""
    if _is_command_line:
        return f"{flag} {shlex.quote(name)}"
    return f'`{flag.removeprefix("--").replace("-", "_")}="{name}"`'


def for_the_caller(message: str) -> str:
    return message if _is_command_line else _FLAG.sub(_as_argument, message)


def _as_argument(found: re.Match[str]) -> str:
    if found["command"]:
        return found[0]
    name = _ARGUMENTS.get(found["flag"], found["flag"].replace("-", "_"))
    # A word in capitals stands for a value that the user will choose.
    if found["number"] or (found["word"] or "").isupper():
        return f"`{name}={found['number'] or found['word']}`"
    if found["word"]:
        return f'`{name}="{found["word"]}"`'
    return f"`{name}`"
