"""Make an invented telephone number one that rings nowhere."""

import re
from collections.abc import Iterator

import phonenumbers

# Ofcom keeps these British numbers for drama, and Faker draws from them.
_DRAMA = re.compile(
    r"(?:44)?0?(?:7700900|1632960|2079460|2890180|2920180|3069990|8081570|9098790"
    r"|1(?:1[3-8]|[2-69]1)4960)\d{3}"
)
_SHORTEST_NUMBER = 7
_CHANGED_PLACES = 4


def out_of_use(number: str, region: str) -> str | None:
    """The number, with a digit changed if it could be somebody's. None if no such change helps."""
    if region == "GB" and _DRAMA.fullmatch(phonenumbers.normalize_digits_only(number)):
        return number
    country, national = _split(number, region)
    for variant in _variants(national):
        if not _may_ring(country, variant, region):
            return country + variant
    return None


def _split(number: str, region: str) -> tuple[str, str]:
    """The country's code as it is written, if there is one, and the rest."""
    codes = f"{phonenumbers.country_code_for_region(region)}|1"
    country = re.match(rf"\(?\+ ?(?:{codes}|\d{{2,3}})(?: ?\(0\))?", number)
    return (country[0], number[country.end() :]) if country else ("", number)


def _variants(national: str) -> Iterator[str]:
    yield national
    places = [at for at, char in enumerate(national) if char.isdigit()]
    # A leading 0 is no part of the area's code.
    if places and national[places[0]] == "0":
        places.pop(0)
    for at in places[:_CHANGED_PLACES]:
        for digit in "2310":
            yield national[:at] + digit + national[at + 1 :]


def _may_ring(country: str, national: str, region: str) -> bool:
    """An exchange ignores digits past a number's end, so each beginning is tried too."""
    digits = phonenumbers.normalize_digits_only(national)
    goes_abroad = digits.startswith("00")
    if goes_abroad or phonenumbers.connects_to_emergency_number(digits, region):
        return True
    for length in range(min(_SHORTEST_NUMBER, len(digits)), len(digits) + 1):
        try:
            parsed = phonenumbers.parse(country + digits[:length], region)
        except phonenumbers.NumberParseException:
            continue
        if phonenumbers.is_valid_number(parsed):
            return True
    return False
