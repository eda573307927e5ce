"""A redaction profile: which nets run, and what replaces each label. See docs/profiles.md."""

import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self, TypeVar, get_args

import regex
from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from secfedner._arguments import check_inputs, input_path, is_list_like, wrong_type
from secfedner._files import PathLike, read_bytes
from secfedner.data.generated.kinds import known_locale
from secfedner.data.text import BOM, decode_text
from secfedner.errors import InputError
from secfedner.plan.files import read_toml
from secfedner.redact.dates.shifting import is_whole_years
from secfedner.redact.lexicon import PHRASE_CHARACTERS

PROFILE_VERSION = 1
# For a subject's own id in its notes, and for the people in a file's metadata.
SUBJECT_LABEL, AUTHOR_LABEL = "ID", "NAME"
# For what a marked-up text holds, and no recogniser can read. It always becomes a placeholder.
UNREADABLE_LABEL = "UNREADABLE"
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


def _listed(value: Any) -> list[Any]:
    if not is_list_like(value):
        raise ValueError("it should be a valid list, or one column of a table")
    return list(value)


_Label = Annotated[str, AfterValidator(_label)]
_Operator = Annotated[str, AfterValidator(_operator)]
_Days = Annotated[int, Field(ge=-36_500, le=36_500)]
_Item = TypeVar("_Item")
# A program may give a tuple, a set or a column.
_List = Annotated[list[_Item], BeforeValidator(_listed)]


class _Table(BaseModel):
    """A table of a profile. A key that it does not know is an error."""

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
    postcode: bool | _Label = True
    age: bool | _Label = True
    known: bool = True
    repeats: bool = True

    def label(self, net: str) -> str | None:
        chosen: bool | str = getattr(self, net)
        return net.upper() if chosen is True else chosen or None


class Pattern(_Table):
    """A regular expression whose matches are removed."""

    label: _Label
    regex: Annotated[str, AfterValidator(_expression)]


class Phrases(_Table):
    """A profile adds the lines of `file` to `values`. They may be names, so no repr has them."""

    values: _List[str] = Field(default=[], repr=False)
    file: str | None = None


class WordList(Phrases):
    """Phrases that are always removed."""

    label: _Label


class Profile(_Table):
    """What redaction looks for besides the model's entities, and what replaces each label.

    The keywords are the keys of a profile's file, with a dict for each table, as in
    `Profile(locale="en_GB", operators={"DATE": "shift"})`. It cannot be changed.
    """

    locale: Annotated[str, AfterValidator(known_locale)] | None = None
    default: _Operator = "label"
    operators: dict[_Label, _Operator] = {}
    people: _List[_Label] | None = None
    shift_days: _List[_Days] = Field(default=[-1095, -366], min_length=2, max_length=2)
    nets: Nets = Nets()
    patterns: _List[Pattern] = []
    words: _List[WordList] = []
    allow: Phrases = Phrases()
    columns: dict[str, Literal["keep", "drop", "pseudonymise"]] = {}
    file_names: Literal["keep", "pseudonymise"] | None = None

    def __init__(self, /, **settings: Any) -> None:
        try:
            super().__init__(**_with_lists_read(settings, Path()))
        except ValidationError as error:
            raise InputError(_explain(error)) from None
        low, high = self.shift_days
        if low > high or low <= 0 <= high:
            raise InputError("shift_days must be a range that leaves out 0, such as [-1095, -366].")
        if all(map(is_whole_years, range(low, high + 1))):
            raise InputError(
                "shift_days has only whole years, which leave each date its day and its month. "
                "Widen it, as in [-1095, -366]."
            )
        if not self.locale and (self.is_keyed or self.changes_dates):
            raise InputError(
                'surrogates and dates need the text\'s locale. Add a line like: locale = "en_GB"'
            )
        phrases = (value for each in (*self.words, self.allow) for value in each.values)
        if any(len(value) > PHRASE_CHARACTERS for value in phrases):
            raise InputError(
                f"a list has a phrase of over {PHRASE_CHARACTERS} characters. "
                "Give each phrase a line of its own."
            )

    @classmethod
    def from_dict(cls, settings: Mapping[str, Any]) -> Self:
        """A profile from a dict, such as `tomllib` or `json` reads from a file."""
        if not isinstance(settings, Mapping):
            raise wrong_type("settings", settings, "a dict")
        given = {str(name): value for name, value in settings.items()}
        if given.pop("version", PROFILE_VERSION) != PROFILE_VERSION:
            raise InputError(f"version must be {PROFILE_VERSION}. Leave it out.")
        return cls(**given)

    @classmethod
    def load(cls, path: PathLike) -> Self:
        """A profile from a TOML file. A list's `file` is found from that file's folder."""
        path = input_path("path", path)
        settings = read_toml(path, PROFILE_VERSION, 'locale = "en_GB"')
        try:
            return cls.from_dict(_with_lists_read(settings, path.parent))
        except InputError as error:
            raise InputError(f"{path}: {error}") from None

    def operator(self, label: str) -> str:
        if label in (UNSURE_LABEL, UNREADABLE_LABEL):
            return "label"
        return self.operators.get(label, self.default)

    def is_person(self, label: str) -> bool:
        return bool(_PEOPLE.search(label.upper())) if self.people is None else label in self.people

    def misspellings(self, others: Iterable[str]) -> list[str]:
        """A warning, if a label has an operator, but neither `others` nor a net has the label."""
        nets = map(self.nets.label, Nets.model_fields)
        own = [each.label for each in self.patterns] + [each.label for each in self.words]
        unknown = self.operators.keys() - {*others, *nets, *own, SUBJECT_LABEL, AUTHOR_LABEL}
        if not unknown:
            return []
        listed = ", ".join(sorted(unknown))
        return [f"The profile has operators for labels that nothing finds: {listed}."]

    @property
    def is_keyed(self) -> bool:
        return any(name.startswith(("surrogate", "shift")) for name in self._used)

    @property
    def shifts(self) -> bool:
        return "shift" in self._used

    @property
    def changes_dates(self) -> bool:
        """Then a day or a month that stays would give away what the others hide."""
        return self.shifts or "year" in self._used

    @property
    def _used(self) -> set[str]:
        return {self.default, *self.operators.values()}


ProfileLike = Profile | Mapping[str, Any] | PathLike | None


def as_profile(given: object) -> Profile:
    if isinstance(given, Profile | None):
        return given or Profile()
    if isinstance(given, str | os.PathLike):
        return Profile.load(input_path("profile", given))
    if isinstance(given, Mapping):
        return Profile.from_dict(given)
    raise wrong_type("profile", given, "a Profile, a dict or a path")


def _with_lists_read(settings: dict[str, Any], folder: Path) -> dict[str, Any]:
    """What has the wrong type is left as it is, for validation to name."""
    read = dict(settings)
    if "allow" in read:
        read["allow"] = _with_lines(read["allow"], folder)
    if is_list_like(read.get("words")):
        read["words"] = [_with_lines(each, folder) for each in read["words"]]
    return read


def _with_lines(table: Any, folder: Path) -> Any:
    if not (isinstance(table, dict) and isinstance(table.get("file"), str | os.PathLike)):
        return table
    path, values = folder / table["file"], table.get("values", [])
    if not is_list_like(values):
        return table
    check_inputs(file=str(path))
    lines = decode_text(read_bytes(path), path).removeprefix(BOM).splitlines()
    return table | {"values": [*values, *lines], "file": None}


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
