"""The settings that say how to read annotated files, and the warnings that reading gives."""

from collections import Counter
from collections.abc import Mapping
from typing import Annotated, Any, Literal, get_args

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError

from secfedner._arguments import WrongTypeError
from secfedner.errors import InputError

Format = Literal[
    "columns", "csv", "brat", "jsonl", "doccano", "prodigy", "label-studio", "huggingface",
    "i2b2", "uima", "webanno", "bioc", "pubtator", "spacy", "parquet", "tab",
]  # fmt: skip
Unit = Literal["code-points", "utf-16", "bytes", "graphemes", "lf", "crlf", "inclusive"]
_Name = Annotated[str, Field(min_length=1)]


def _text_codec(name: str) -> str:
    try:
        # Python also has codecs that are not for text, such as rot13 and base64.
        "é".encode(name, "replace")
    except (LookupError, ValueError):
        raise ValueError("give a text codec that Python has, such as 'utf-8' or 'cp1251'") from None
    return name.lower()


def setting(default: Any, help: str, *, flag: str = "", group: str = "", **limits: Any) -> Any:
    """A setting's one definition. It is also a flag if `flag` names its value, as in `N`.

    `group` is the flag's heading in --help, and `limits` are pydantic's.
    """
    extra: dict[str, Any] = {"metavar": flag, "group": group}
    return Field(default, description=help, json_schema_extra=extra, **limits)


READING = "reading annotated files"


class ReadOptions(BaseModel):
    """How to read annotated files. None means that the files decide."""

    model_config = ConfigDict(frozen=True, extra="forbid", strict=True, allow_inf_nan=False)

    # fmt: off
    format: Format | None = setting(
        None, f"the files' format: {', '.join(get_args(Format))} (default: detected)",
        flag="NAME", group=READING)
    encoding: Annotated[str, AfterValidator(_text_codec)] | None = setting(
        None, "the files' text encoding, such as cp1252 (default: UTF-8)",
        flag="NAME", group=READING)
    offsets: Unit | None = setting(
        None, "how the annotation tool counted entity offsets: code-points (default), utf-16, "
        "bytes, graphemes, lf or crlf (a line end as one character or as two), or inclusive (the "
        "end points at the last character)",
        flag="UNIT", group=READING)
    text_field: _Name | None = setting(
        None, "the JSON key or CSV column that holds the text or the words (default: detected)",
        flag="NAME", group=READING)
    tag_column: Annotated[int, Field(ge=1)] | _Name | None = setting(
        None, "the column that holds the tags: its number (from 1), its heading or its JSON key "
        "(default: detected)",
        flag="COLUMN", group=READING)
    tag_names: tuple[_Name, ...] | None = setting(
        None, "if the tags are integers, the names of 0, 1, 2 and so on",
        flag="O,B-PER,...", group=READING, strict=False, min_length=1)
    subject: _Name | None = setting(
        None, "the field that identifies the person whom a document is about, such as patient_id; "
        "folder, for the name of each file's folder; folder:LEVEL, if folders are nested (1 is "
        "those directly in the one given); or none",
        flag="FIELD", group=READING)
    label_map: dict[_Name, _Name] | None = setting(
        None, "rename labels, as in PATIENT=PER; rename a label to O to ignore its entities",
        flag="OLD=NEW,...", group=READING)
    layer: _Name | None = setting(
        None, "the annotation layer to read, if a file has several",
        flag="NAME", group=READING)
    annotator: _Name | None = setting(
        None, "the annotator whose work to read, if a file has several; or the word all, for what "
        "any of them marked",
        flag="NAME", group=READING)
    # fmt: on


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


def options_of_site(
    plan: Mapping[str, Any], site: str | None, given: Mapping[str, Any]
) -> ReadOptions:
    """Those that were `given` win over the site's own in the plan, and those over the plan's."""
    sites = plan.get("sites", {})
    if site and not (isinstance(site, str) and site in sites):
        raise InputError("--as-site must name one of the `sites` of a --plan, such as site-1.")
    for name in given:
        if name not in ReadOptions.model_fields:
            known = ", ".join(ReadOptions.model_fields)
            raise WrongTypeError(f"`{name}` is no argument. The reading options are: {known}.")
    return read_options(plan, sites.get(site, {}), given)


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
    """Counts what reading left out, moved or assumed, with the first place of each kind."""

    def __init__(self) -> None:
        self._counts = Counter[str]()
        self._firsts: dict[str, object] = {}
        self._sentences: dict[str, None] = {}

    def add(self, what: str, place: object, count: int = 1) -> None:
        """`what` is a plural, and never quotes the text."""
        if count:
            self._counts[what] += count
            self._firsts.setdefault(what, place)

    def pass_on(self, other: "ReadWarnings", place: object) -> None:
        """What was counted in a part of a file that has no name, such as an attachment."""
        for what, count in self._counts.items():
            other.add(what, place, count)
        for sentence in self._sentences:
            other.say(sentence)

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
        counted = [
            f"{what}: {count:,} ({'first in' if count > 1 else 'in'} {self._firsts[what]})."
            for what, count in self._counts.items()
        ]
        return counted + list(self._sentences)
