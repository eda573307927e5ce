"""The settings that say how to read annotated files, and the warnings that reading gives."""

from collections import Counter
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from secfedner.errors import InputError

Format = Literal[
    "columns", "csv", "brat", "jsonl", "doccano", "prodigy", "label-studio", "huggingface"
]
# Each gives back the very bytes that it read, which redaction relies on.
Encoding = Literal["utf-8", "utf-16-le", "utf-16-be", "windows-1252", "latin-1"]
_Name = Annotated[str, Field(min_length=1)]


class ReadOptions(BaseModel):
    """None means that the files decide. docs/data.md explains each setting."""

    model_config = ConfigDict(frozen=True, extra="forbid", strict=True, allow_inf_nan=False)

    format: Format | None = None
    encoding: Encoding | None = None
    offsets: Literal["code-points", "utf-16"] | None = None
    text_field: _Name | None = None
    tag_column: Annotated[int, Field(ge=1)] | _Name | None = None
    tag_names: tuple[_Name, ...] | None = Field(default=None, strict=False, min_length=1)
    subject: _Name | None = None
    label_map: dict[_Name, _Name] | None = None

    @classmethod
    def _checked(cls, settings: dict[str, Any]) -> Self:
        try:
            return cls(**settings)
        except ValidationError as error:
            raise InputError(explain(error, cls)) from None

    def _overridden_by(self, other: "ReadOptions") -> "ReadOptions":
        """The other's settings win, and the two label maps are merged."""
        names = set(ReadOptions.model_fields)
        mine, theirs = (each.model_dump(include=names, exclude_none=True) for each in (self, other))
        merged = (self.label_map or {}) | (other.label_map or {})
        return ReadOptions._checked(mine | theirs | {"label_map": merged or None})


class SiteSettings(ReadOptions):
    """One site's own way of reading, and the types that it never annotated."""

    unannotated: tuple[_Name, ...] | None = Field(default=None, strict=False)


def explain(error: ValidationError, model: type[BaseModel]) -> str:
    first = error.errors(include_input=False)[0]
    is_a_sites = first["loc"][0] == "sites" and len(first["loc"]) > 2
    name = ".".join(map(str, first["loc"][: 3 if is_a_sites else 1]))
    if first["type"] == "extra_forbidden":
        known = (SiteSettings if is_a_sites else model).model_fields
        return f"{name[:60]!r} is not a setting. The settings are: {', '.join(known)}."
    return f"The setting {name} is wrong: {first['msg'].replace('Input should', 'it should', 1)}."


class ReadWarnings:
    def __init__(self) -> None:
        self._counts = Counter[str]()
        self._firsts: dict[str, object] = {}

    def add(self, what: str, place: object, count: int = 1) -> None:
        """`what` is a plural, and never quotes the text."""
        if count:
            self._counts[what] += count
            self._firsts.setdefault(what, place)

    def warnings(self) -> list[str]:
        return [
            f"{what}: {count:,} ({'first ' * (count > 1)}in {self._firsts[what]})."
            for what, count in self._counts.items()
        ]
