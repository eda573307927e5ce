"""The service's requests and answers. Their descriptions here become the OpenAPI page."""

import asyncio
import threading
from collections.abc import Sequence
from typing import Annotated, Any

from fastapi import Depends, FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.openapi.docs import get_swagger_ui_html
from fastapi.responses import RedirectResponse
from fastapi.security import HTTPBearer
from fastapi_offline import FastAPIOffline
from pydantic import BaseModel, ConfigDict, Field
from starlette.exceptions import HTTPException

from secfedner._environment import VERSION
from secfedner._processes import WorkerDied
from secfedner.data.options import ReadWarnings
from secfedner.data.subject_reader import subject_id
from secfedner.data.subjects import spelt
from secfedner.errors import InputError
from secfedner.integrations.service.batching import Batcher
from secfedner.integrations.service.connections import HEADER_BYTES, HEADER_LINES
from secfedner.integrations.service.guard import (
    BODY_BYTES,
    BODY_SECONDS,
    REQUESTS_AT_ONCE,
    answer,
    refusal,
)
from secfedner.models.tagging import CASELESS
from secfedner.redact.arguments import checked_label
from secfedner.redact.fit.checks import StreamCheck
from secfedner.redact.key import Key
from secfedner.redact.operators import Operators
from secfedner.redact.profile import Profile
from secfedner.redact.spans import Record
from secfedner.redact.workers import scans_from

TEXTS = 1_000
CHARACTERS = 1_000_000
KNOWN_VALUES = 10_000
_EXAMPLE = "Ada Norberg lives in Kelbury."
_STATIC = "static-offline-docs"


class _Given(BaseModel):
    """A misspelt field is refused. If it were ignored, its names would be left in the text."""

    model_config = ConfigDict(extra="forbid", strict=True)


class TagRequest(_Given):
    """The texts to work on."""

    texts: list[str] = Field(fail_fast=True, json_schema_extra={"maxItems": TEXTS})
    model_config = ConfigDict(json_schema_extra={"examples": [{"texts": [_EXAMPLE]}]})


class Known(_Given):
    """A value from the patient's record, which is removed wherever it stands."""

    value: str
    label: str = Field(examples=["PER"])


class RedactRequest(TagRequest):
    """The texts, and what is known of each."""

    subjects: Annotated[list[str | int | None], Field(fail_fast=True)] | None = Field(
        None, description="For each text, the id of the person whom it is about."
    )
    known: (
        Annotated[list[Annotated[list[Known], Field(fail_fast=True)]], Field(fail_fast=True)] | None
    ) = Field(None, description="For each text, values from that person's record.")
    spans: bool = Field(False, description="Also answer with where each replacement was.")


class _LabelledRange(BaseModel):
    """Offsets count Unicode code points of the text that was sent."""

    start: int
    end: int
    label: str


class Entity(_LabelledRange):
    """What the model found. Offsets count code points of the text that was sent."""

    text: str
    confidence: float


class ReplacedSpan(_LabelledRange):
    """What was replaced. Offsets count code points of the text that was sent."""

    source: str = Field(description="What found it, such as model, pattern or repeat.")


class _Answer(BaseModel):
    """What every answer may have."""

    warnings: list[str] = Field([], description="Present only if there are any. Read them.")


class TagAnswer(_Answer):
    """The entities of each text."""

    entities: list[list[Entity]]


class RedactAnswer(_Answer):
    """Each text, redacted."""

    texts: list[str]
    spans: list[list[ReplacedSpan]] = Field([], description="Present only if asked for.")


class Refusal(BaseModel):
    """The answer to a request that failed."""

    detail: str = Field(description="The cause and the fix. It never quotes the text.")


_REFUSALS: dict[int | str, dict[str, Any]] = {
    status: {"model": Refusal, "description": description}
    for status, description in {
        400: "The body cannot be read, or is nested too deeply.",
        401: "The token is missing or wrong.",
        403: "The service has no token, and was reached under another name than its own.",
        408: f"The request took over {BODY_SECONDS} seconds to arrive.",
        413: f"The request has over {BODY_BYTES:,} bytes, {TEXTS:,} texts, {CHARACTERS:,} "
        f"characters or {KNOWN_VALUES:,} known values.",
        415: "The request is not marked as JSON.",
        422: "A field is missing, unknown or wrong, a text cannot be read, or the model does not "
        "fit the text.",
        431: f"The headers have over {HEADER_BYTES:,} bytes or {HEADER_LINES} lines.",
        503: f"{REQUESTS_AT_ONCE} requests are under way, or the service is stopping.",
    }.items()
}


def build_app(
    batcher: Batcher,
    profile: Profile,
    key: Key,
    has_token: bool,
    *,
    fit: StreamCheck | None = None,
    caveats: Sequence[str] = (),
) -> FastAPI:
    app: FastAPI = FastAPIOffline(
        title="secfedner",
        version=VERSION,
        description="Find or remove names and other identifiers. Redaction misses some, and "
        "meets no legal standard by itself. The service stores and logs no text.",
        docs_url=None,
        redoc_url=None,
        static_url=f"/{_STATIC}",
        servers=[{"url": "."}],
        redirect_slashes=False,
        # FastAPI's own would hand failed requests, with their text, to any OpenTelemetry exporter.
        telemetry=dict.fromkeys(
            ("tracing", "metrics", "logs", "operation_spans", "auto_configure"), False
        ),
        exception_handlers={
            **dict.fromkeys((RequestValidationError, InputError, WorkerDied), _refuse),
            400: _refuse,
            500: _refuse,
        },
    )
    _add_openapi_page(app)
    finisher = _Finisher(profile, key, fit, caveats)
    # This only tells the OpenAPI page to ask for the token. The guard checks it.
    route: dict[str, Any] = {
        "dependencies": [Depends(HTTPBearer(auto_error=False))] if has_token else [],
        "responses": _REFUSALS,
    }

    @app.get("/health")
    async def health() -> dict[str, str]:
        """Answers once the model is loaded. It needs no token."""
        return {"status": "ok"}

    @app.post("/tag", response_model=TagAnswer, **route)
    async def tag(request: TagRequest) -> Response:
        """The entities that the model finds in each text, as `secfedner tag` gives them."""
        found = await batcher.ask("tag", request.texts, _checked_size(request.texts, []))
        notices = ReadWarnings()
        for number, (_, is_caseless) in enumerate(found, start=1):
            notices.add(CASELESS, f"text {number}", is_caseless)
        return answer(
            {"entities": [entities for entities, _ in found]} | _warnings(notices, caveats)
        )

    @app.post("/redact", response_model=RedactAnswer, **route)
    async def redact(request: RedactRequest) -> Response:
        """Each text with its identifiers replaced, as `secfedner redact` gives it.

        A name that is found in one text is also removed from this request's other texts of the
        same subject. No text is remembered from one request to the next, only the counts that
        show whether the model fits.
        """
        values = [each.value for own in request.known or () for each in own]
        characters, records = _checked_size(request.texts, values), _records(request)
        found = await batcher.ask("search_groups", list(map(vars, records)), characters)
        return await asyncio.to_thread(finisher.finish, records, found, request.spans)

    return app


def _add_openapi_page(app: FastAPI) -> None:
    """Every address is relative, so that the page works under any prefix that a proxy gives it."""

    @app.api_route("/", methods=["GET", "HEAD"], include_in_schema=False)
    async def home() -> Response:
        return RedirectResponse("docs")

    @app.api_route("/docs", methods=["GET", "HEAD"], include_in_schema=False)
    async def page() -> Response:
        return get_swagger_ui_html(
            title=app.title,
            openapi_url="openapi.json",
            swagger_js_url=f"{_STATIC}/swagger-ui-bundle.js",
            swagger_css_url=f"{_STATIC}/swagger-ui.css",
            swagger_favicon_url=f"{_STATIC}/favicon.png",
            swagger_ui_parameters={"validatorUrl": None},
        )


class _Finisher:
    """It applies the operators. The key stays here, and never reaches a worker."""

    def __init__(
        self, profile: Profile, key: Key, fit: StreamCheck | None, caveats: Sequence[str]
    ) -> None:
        self._fit, self._caveats = fit, caveats
        self._notices, self._turn = ReadWarnings(), threading.Lock()
        self._operators = Operators(profile, key, self._notices)

    def finish(self, records: list[Record], found: list[Any], with_spans: bool) -> Response:
        scans = [own for each in found for own in scans_from(each)]
        if self._fit:
            self._fit.refuse(zip(records, ([own] for own in scans), strict=True))
        with self._turn, self._operators.knowing(records, ([own] for own in scans)):
            self._notices.clear()
            for record, own in zip(records, scans, strict=True):
                self._operators.finish(record, [own])
            content: dict[str, Any] = _warnings(self._notices, self._caveats)
        if with_spans:
            content["spans"] = [[span.fields() for span in own.spans] for own in scans]
        return answer({"texts": [record.redacted()[0] for record in records]} | content)


def _warnings(notices: ReadWarnings, caveats: Sequence[str]) -> dict[str, Any]:
    warnings = [*notices.warnings(), *caveats]
    return {"warnings": warnings} if warnings else {}


def _checked_size(texts: list[str], values: list[str]) -> int:
    characters = sum(map(len, texts + values))
    for count, most, what in (
        (len(texts), TEXTS, "texts"),
        (characters, CHARACTERS, "characters"),
        (len(values), KNOWN_VALUES, "known values"),
    ):
        if count > most:
            raise HTTPException(413, f"A request may have {most:,} {what}. Send it in parts.")
    return characters


def _records(request: RedactRequest) -> list[Record]:
    count = len(request.texts)
    subjects = [None] * count if request.subjects is None else request.subjects
    known = [[]] * count if request.known is None else request.known
    if not len(subjects) == len(known) == count:
        raise InputError("`subjects` and `known` must each have one item for each text.")
    return [
        Record(
            [text],
            f"text {number}",
            spelt(subject_id(subject, f"text {number}")) or None,
            [(spelt(each.value), checked_label(each.label)) for each in own],
        )
        for number, (text, subject, own) in enumerate(
            zip(request.texts, subjects, known, strict=True), start=1
        )
    ]


async def _refuse(_: Request, error: Exception) -> Response:
    if isinstance(error, RequestValidationError):
        return refusal(HTTPException(422, _explain(error.errors()[0])))
    if isinstance(error, HTTPException) and error.status_code == 400:
        return refusal(HTTPException(400, _why_unreadable(error.__cause__)))
    if isinstance(error, InputError):
        return refusal(HTTPException(422, str(error)))
    if isinstance(error, WorkerDied):
        return refusal(HTTPException(503, "A worker process died, so the service is stopping."))
    return refusal(HTTPException(500, "This is a bug in secfedner. The service's log says where."))


def _why_unreadable(cause: BaseException | None) -> str:
    if isinstance(cause, RecursionError):
        return "The JSON is nested too deeply. A request has at most 4 levels, as /docs shows."
    return "There was an error parsing the body. Send JSON in UTF-8."


def _explain(error: dict[str, Any]) -> str:
    """FastAPI's own answer quotes the input. Even an unknown field's name may be a person's."""
    fields = {*RedactRequest.model_fields, *Known.model_fields}
    steps = [step for step in error["loc"][1:] if isinstance(step, int) or step in fields]
    place = "".join(f"[{s}]" if isinstance(s, int) else f".{s}" for s in steps).lstrip(".")
    if error["type"] == "json_invalid" or not error["loc"][1:]:
        return 'The body must be a JSON object like {"texts": ["..."]}.'
    if error["type"] == "extra_forbidden":
        return "The request has a field that does not belong there. /docs lists the fields."
    return f"`{place}`: {error['msg']}."
