"""What the functions of `site` and `coordinator` make of their arguments."""

from collections.abc import Sequence

from secfedner._arguments import input_path, wrong_type
from secfedner.deploy.enrolment.site_dir import Card


def as_text(name: str, value: object) -> str:
    if not isinstance(value, str):
        raise wrong_type(name, value, "a string")
    return value


def as_texts(name: str, value: object) -> list[str]:
    return [as_text(name, each) for each in _listed(value)]


def as_cards(name: str, value: object) -> list[Card]:
    return [Card.load(input_path(name, each)) for each in _listed(value)]


def as_seconds(name: str, value: object) -> float:
    if not isinstance(value, int | float) or not 0 <= value <= 10**7:
        raise wrong_type(name, value, "a number of seconds from 0 to 10,000,000")
    return value


def _listed(value: object) -> Sequence[object]:
    """One item may stand for a list of one."""
    if isinstance(value, Sequence) and not isinstance(value, str):
        return value
    return [value]
