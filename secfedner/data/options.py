"""The settings that say how to read annotated files, and the warnings that reading gives."""

from collections import Counter
from collections.abc import Mapping
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError

from secfedner.errors import InputError

Format = Literal[
    "columns", "csv", "brat", "jsonl", "doccano", "prodigy", "label-studio", "huggingface",
    "i2b2", "uima", "webanno", "bioc", "pubtator", "spacy", "parquet", "tab",
]  # fmt: skip
Unit = Literal["code-points", "utf-16", "bytes", "graphemes", "lf", "crlf", "inclusive"]
# A run is resumed under the rules that it began with, so that it gets the same data. Version 1
# kept copies of a text, rejected reviews and stacked tags as they were, and had fewer refusals.
# Version 2 had fewer still, took what is not UTF-8 for Windows-1252, and kept 4711.0 from 4711.
READING_RULES = 3
_Name = Annotated[str, Field(min_length=1)]


def _text_codec(name: str) -> str:
    try:
        # Python also has codecs that are not for text, such as rot13 and base64.
        "é".encode(name, "replace")
    except (LookupError, ValueError):
        raise ValueError("give a text codec that Python has, such as 'utf-8' or 'cp1251'") from None
    return name


class ReadOptions(BaseModel):
    """None means that the files decide. docs/data.md explains each setting."""

    model_config = ConfigDict(frozen=True, extra="forbid", strict=True, allow_inf_nan=False)

    format: Format | None = None
    encoding: Annotated[str, AfterValidator(_text_codec)] | None = None
    offsets: Unit | None = None
    text_field: _Name | None = None
    tag_column: Annotated[int, Field(ge=1)] | _Name | None = None
    tag_names: tuple[_Name, ...] | None = Field(default=None, strict=False, min_length=1)
    subject: _Name | None = None
    label_map: dict[_Name, _Name] | None = None
    layer: _Name | None = None
    annotator: _Name | None = None


class SiteSettings(ReadOptions):
    """One site's own way of reading, and the types that it never annotated."""

    unannotated: tuple[_Name, ...] | None = Field(default=None, strict=False)


def read_options(*layers: ReadOptions | Mapping[str, Any]) -> ReadOptions:
    """A later layer's settings win, and the label maps are merged. Other keys are passed over."""
    merged: dict[str, Any] = {}
    for layer in (dict(each) for each in layers):
        try:
            own = ReadOptions(**{name: layer.get(name) for name in ReadOptions.model_fields})
        except ValidationError as error:
            raise InputError(explain(error, ReadOptions)) from None
        label_map = (merged.get("label_map") or {}) | (own.label_map or {})
        merged |= own.model_dump(exclude_none=True) | {"label_map": label_map or None}
    return ReadOptions(**merged)


def explain(error: ValidationError, model: type[BaseModel]) -> str:
    first = error.errors(include_input=False)[0]
    is_a_sites = first["loc"][0] == "sites" and len(first["loc"]) > 2
    name = ".".join(map(str, first["loc"][: 3 if is_a_sites else 1]))
    if first["type"] == "extra_forbidden":
        known = (SiteSettings if is_a_sites else model).model_fields
        return f"{name[:60]!r} is not a setting. The settings are: {', '.join(known)}."
    problem = first["msg"].removeprefix("Value error, ").replace("Input should", "it should", 1)
    return f"The setting {name} is wrong: {problem}."


class ReadWarnings:
    def __init__(self) -> None:
        self._counts = Counter[str]()
        self._firsts: dict[str, object] = {}
        self._sentences: dict[str, None] = {}

    def add(self, what: str, place: object, count: int = 1) -> None:
        """`what` is a plural, and never quotes the text."""
        if count:
            self._counts[what] += count
            self._firsts.setdefault(what, place)

    def say(self, warning: str) -> None:
        """One that has its own counts and place."""
        self._sentences[warning] = None

    def take(self) -> list[str]:
        """What has been added since the last call, without counts or places."""
        taken = list(self._counts)
        self.clear()
        return taken

    def clear(self) -> None:
        self._counts.clear()
        self._firsts.clear()

    def warnings(self) -> list[str]:
        return [
            f"{what}: {count:,} ({'first ' * (count > 1)}in {self._firsts[what]})."
            for what, count in self._counts.items()
        ] + list(self._sentences)
