"""The people whom a mail's addresses name. A ward's or an office's mailbox names nobody."""

import re
from collections.abc import Iterable
from functools import cache
from itertools import pairwise

from secfedner.data.common_words import common_words, folded
from secfedner.redact.lexicon import TITLES

_WORD = re.compile(r"[^\W\d_]+(?:['\u2019][^\W\d_]+)?")
_ROLE = re.compile(
    r"(?:no|not|do|donot)?reply|no|not|info|admin\w*|office|contact[oe]?|kontakt|hello|help(?:desk)?"
    r"|support|mail(?:er|box)?|daemon|(?:post|web)master|notifications?|alerts?|news|team|staff"
    r"|desk|ward|unit|icu|dept|department|clini[ck]\w*|klinik|hospital|health|care|practice|praxis"
    r"|surgery|labs?|pharmacy|farmacia|nurses?|nursing|patients?|pacientes?|services?|servicio"
    r"|secretar\w+|sekretariat|recep[ct]ion\w*|admissions?|admision|appointments?|bookings?|citas?"
    r"|referrals?|results|records|reports|discharges?|enquiries|billing|accounts|emergency"
    r"|urgencias|consultas?|planta|unidad|outpatients?|imaging|duty|oncall"
    r"|\w+(?:olog(?:y|ia|ie)|iatr(?:y|ics?|ia|ie)|therap(?:y|ie)|terapia|[ot]omy|scopy|paedics)"
)
_SHORTEST_NAME = 3


def names_in_addresses(mailboxes: Iterable[str], text: str, locale: str | None) -> list[str]:
    """`mailboxes` are what stands before each "@", and `text` is the mail's own."""
    words = _WORD.findall(text)
    # Not the words of an address that the mail quotes.
    prose = " ".join(word for word in text.split() if "@" not in word)
    ordinary = {folded(word) for word in _WORD.findall(prose) if word.islower()}
    by_login = _by_login(words)
    names = []
    for mailbox in dict.fromkeys(mailboxes):
        parts = [part.lower() for part in _WORD.findall(mailbox.partition("+")[0])]
        long_parts = [part for part in parts if len(part) > 1 and part not in TITLES]
        if _is_role(long_parts):
            continue
        if len(long_parts) > 1:
            names.append(" ".join(long_parts).title())
        elif long_parts and len(long_parts[0]) >= _SHORTEST_NAME:
            word = folded(long_parts[0])
            has_initial = len(parts) > 1
            if word in by_login:
                names.append(by_login[word])
            elif word not in ordinary and (has_initial or not _is_common(word, locale)):
                names.append(long_parts[0].title())
    return list(dict.fromkeys(names))


def _is_role(parts: list[str]) -> bool:
    """John Ward is a person, and the maternity ward is not."""
    others = [part for part in parts if not _ROLE.fullmatch(folded(part))]
    return len(others) < len(parts) and _given_names().isdisjoint(others)


def _is_common(word: str, locale: str | None) -> bool:
    return word in common_words(locale or "en") and word not in _given_names()


@cache
def _given_names() -> frozenset[str]:
    from faker.providers.person.en import Provider

    return frozenset(name.lower() for name in Provider.first_names)


def _by_login(words: list[str]) -> dict[str, str]:
    """Each pair of capitalised words, under the logins that are made of such a name."""
    found = {}
    for first, last in pairwise(words):
        if first.istitle() and last[0].isupper() and len(last) >= _SHORTEST_NAME:
            given, family = folded(first), folded(last)
            for login in (given + family, given[:1] + family, family + given[:1]):
                found[login] = f"{first} {last}"
    return found
