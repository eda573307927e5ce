"""A redaction profile: which nets run, and what replaces each label. See docs/profiles.md."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any, Literal, Self, get_args

import regex
from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError

from secfedner._files import read_bytes
from secfedner.data.generated.kinds import known_locale
from secfedner.data.text import BOM, decode_text
from secfedner.errors import InputError
from secfedner.plan.files import read_toml
from secfedner.redact.lexicon import PHRASE_CHARACTERS

PROFILE_VERSION = 1
# For a subject's own id in its notes, and for the people in a file's metadata.
SUBJECT_LABEL, AUTHOR_LABEL = "ID", "NAME"
# For a doubtful word under review. It always becomes a placeholder.
UNSURE_LABEL = "UNSURE"
SurrogateKind = Literal[
    "name", "street", "city", "country", "company", "job", "email", "url", "phone", "id"
]
_OPERATORS = (
    *("label", "keep", "number", "shift", "year", "age"),
    *(f"surrogate:{kind}" for kind in get_args(SurrogateKind)),
)
# The words by which a label is taken for a person's name, unless the profile lists `people`.
_PEOPLE = re.compile(
    r"(?<![A-Z])(PER|PERS|PERSONA?|(FIRST|LAST|SUR)?NAME|NOMBRE|APELLIDOS?|(PRE)?NOM|PATIENT"
    r"|PACIENTE|DOCTOR|STAFF|HCW)(?![A-Z])"
)


def is_label(text: str) -> bool:
    return re.fullmatch(r"[^\s\[\]]{1,200}", text) is not None and text.isprintable()


def _label(text: str) -> str:
    if not is_label(text):
        raise ValueError("a label has no space and no square bracket")
    return text


def _operator(name: str) -> str:
    if name not in _OPERATORS:
        raise ValueError(f"give one of {', '.join(_OPERATORS)}")
    return name


def _expression(source: str) -> str:
    try:
        regex.compile(source)
    except regex.error:
        raise ValueError("it is not a regular expression") from None
    return source


_Label = Annotated[str, AfterValidator(_label)]
_Operator = Annotated[str, AfterValidator(_operator)]
_Days = Annotated[int, Field(ge=-36_500, le=36_500)]


class _Table(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", strict=True)


class Nets(_Table):
    """False switches a net off. A label switches it on, and names what it finds."""

    email: bool | _Label = True
    url: bool | _Label = True
    ip: bool | _Label = True
    iban: bool | _Label = True
    date: bool | _Label = True
    card: bool | _Label = True
    id: bool | _Label = True
    phone: bool | _Label = True
    number: bool | _Label = True
    encoded: bool | _Label = True
    known: bool = True
    repeats: bool = True

    def label(self, net: str) -> str | None:
        chosen: bool | str = getattr(self, net)
        return net.upper() if chosen is True else chosen or None


class Pattern(_Table):
    label: _Label
    regex: Annotated[str, AfterValidator(_expression)]


class Phrases(_Table):
    """`Profile.load` adds the lines of `file` to `values`."""

    values: list[str] = []
    file: str | None = None


class WordList(Phrases):
    label: _Label


class Profile(_Table):
    locale: Annotated[str, AfterValidator(known_locale)] | None = None
    default: _Operator = "label"
    operators: dict[_Label, _Operator] = {}
    people: list[_Label] | None = None
    shift_days: list[_Days] = Field(default=[-1095, -366], min_length=2, max_length=2)
    nets: Nets = Nets()
    patterns: list[Pattern] = []
    words: list[WordList] = []
    allow: Phrases = Phrases()
    columns: dict[str, Literal["keep", "drop", "pseudonymise"]] = {}
    file_names: Literal["keep", "pseudonymise"] | None = None

    @classmethod
    def load(cls, path: Path | None) -> Self:
        if path is None:
            return cls()
        try:
            given = cls.model_validate(read_toml(path, PROFILE_VERSION, 'locale = "en_GB"'))
        except ValidationError as error:
            raise InputError(f"{path}: {_explain(error)}") from None
        if problem := given.problem():
            raise InputError(f"{path}: {problem}")
        words = [each.model_copy(update=_read(each, path.parent)) for each in given.words]
        allow = given.allow.model_copy(update=_read(given.allow, path.parent))
        if any(len(value) > PHRASE_CHARACTERS for each in (*words, allow) for value in each.values):
            raise InputError(
                f"{path}: a list has a phrase of over {PHRASE_CHARACTERS} characters. "
                "Give each phrase a line of its own."
            )
        return given.model_copy(update={"words": words, "allow": allow})

    def problem(self) -> str | None:
        low, high = self.shift_days
        if low > high or low <= 0 <= high:
            return "shift_days must be a range that leaves out 0, such as [-1095, -366]."
        if not self.locale and (self.is_keyed or "year" in self._used):
            return 'surrogates and dates need the text\'s locale. Add a line like: locale = "en_GB"'
        return None

    def operator(self, label: str) -> str:
        return "label" if label == UNSURE_LABEL else self.operators.get(label, self.default)

    def is_person(self, label: str) -> bool:
        return bool(_PEOPLE.search(label.upper())) if self.people is None else label in self.people

    def misspellings(self, others: Iterable[str]) -> list[str]:
        """A warning, if a label has an operator, but neither `others` nor a net has the label."""
        nets = map(self.nets.label, Nets.model_fields)
        own = [each.label for each in self.patterns] + [each.label for each in self.words]
        unknown = self.operators.keys() - {*others, *nets, *own, SUBJECT_LABEL, AUTHOR_LABEL}
        listed = ", ".join(sorted(unknown))
        return [f"The profile has operators for labels that nothing finds: {listed}."] * bool(
            listed
        )

    @property
    def is_keyed(self) -> bool:
        return any(name.startswith(("surrogate", "shift")) for name in self._used)

    @property
    def shifts(self) -> bool:
        return "shift" in self._used

    @property
    def _used(self) -> set[str]:
        return {self.default, *self.operators.values()}


def _read(phrases: Phrases, folder: Path) -> dict[str, Any]:
    if phrases.file is None:
        return {}
    path = folder / phrases.file
    lines = decode_text(read_bytes(path), path).removeprefix(BOM).splitlines()
    return {"values": [*phrases.values, *lines], "file": None}


def _explain(error: ValidationError) -> str:
    first = error.errors(include_input=False)[0]
    place = ".".join(str(part)[:60] for part in first["loc"] if part != "bool")
    if first["type"] == "extra_forbidden":
        tables: dict[str, type[_Table]] = {
            "nets": Nets,
            "patterns": Pattern,
            "words": WordList,
            "allow": Phrases,
        }
        table = tables.get(str(first["loc"][0]), Profile) if first["loc"][1:] else Profile
        return f"{place} is not a setting. There are: {', '.join(table.model_fields)}."
    problem = first["msg"].removeprefix("Value error, ").replace("Input should", "it should", 1)
    return f"{place} is wrong: {problem}."
