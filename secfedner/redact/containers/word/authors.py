"""Which of a Word file's authors are people, whose names are then sought in its text."""

import re
from collections.abc import Iterable

# Each marks the account of a program, a desk or a team, and is nobody's name.
_ACCOUNT = re.compile(
    r"(?i)users?|usuari[oa]|utilisateur|utente|benutzer|anwender|gebruiker|utilizador|usuário"
    r"|admin|administra\w+|owner|author|autor|unknown|default|account|customer|employee"
    r"|microsoft|windows|(?:libre|open)?office|apache|aspose|docx|openxml|software|systems?"
    r"|generator|converter|server|scanner|templates?|dictation|transcription\w*|records|services?"
    r"|team|department|dept|unit|clinic|hospital|practice|surgery|cent(?:er|re)|reception\w*|desk"
    r"|room|staff|nurses?|nursing|doctor|physician|registrar|consultant|clerk|secretary|manager"
    r"|pharmacy|laboratory|emergency|medical|health|care|\w+olog(?:y|ist|ía|ie)|servicio|urgencias"
    r"|practitioner|surgeon|specialist|coordinator|station"
)
_TITLE = re.compile(r"(?i)\s*(?:nurse|doctor|dr|consultant|registrar)\b")
_WORD = re.compile(r"[^\W\d_]+(?:['\u2019][^\W\d_]+)*")
# As in "Norberg, Ada (Radiology)".
_ASIDE = re.compile(r"[()\[\]|/\\;]|\s[-\u2013]\s")


def people_among(authors: Iterable[str]) -> list[str]:
    people = set()
    for author in authors:
        # By itself, one word is as likely to be "admin" or "user" as a name.
        if len(author.split()) > 1:
            names = list(filter(None, map(_person_in, _ASIDE.split(author))))
            people.update(names[:1])
            # What follows a name is mostly a department.
            people.update(n for n in names[1:] if any(map(_is_first_name, _WORD.findall(n))))
    return sorted(people)


def _person_in(account: str) -> str:
    """Of "Nurse Ada Norberg", the name. Of "Ward Clerk" or "Acute Pain Team", nothing."""
    words = _WORD.findall(account)
    others = [word for word in words if not _ACCOUNT.fullmatch(word)]
    if len(others) == len(words):
        return account.strip() if len(words) > 1 else ""
    if _TITLE.match(account):
        return " ".join(others) if len(others) != 1 else account.strip()
    is_named = len(others) > 1 and ("," in account or any(map(_is_first_name, others)))
    return " ".join(others) if is_named else ""


def _is_first_name(word: str) -> bool:
    # Imported late, since Faker is slow to load and few authors need it.
    from faker.providers.person.en import Provider

    return word.capitalize() in Provider.first_names
