"""Settings in TOML files."""

import io
import re
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from secfedner._files import check_version, read_bytes
from secfedner.data.options import explain
from secfedner.data.text import BOM, decode_text
from secfedner.errors import InputError
from secfedner.migrations.plans import PLAN_VERSION, upgrade_request
from secfedner.plan.fields import Fields


def parse_toml(path: Path, example: str = "rounds = 50") -> dict[str, Any]:
    try:
        text = decode_text(read_bytes(path), path).removeprefix(BOM)
        return tomllib.loads(io.StringIO(text, newline=None).read())
    except (ValueError, RecursionError) as error:
        line = re.search(r"\(at (line \d+)", str(error))
        place = f"{path}, {line[1]}" if line else path
        raise InputError(f"{place}: this is not TOML. Write lines like: {example}") from None


def read_toml(path: Path, newest: int = 1, example: str = "rounds = 50") -> dict[str, Any]:
    """Without its `version`, which is checked."""
    settings = parse_toml(path, example)
    check_version(path, settings.pop("version", 1), newest)
    return settings


def written_plan(path: Path) -> dict[str, Any]:
    """A plan file as it is written, with its `version` if it has one."""
    written = parse_toml(path)
    check_version(path, written.get("version", PLAN_VERSION), PLAN_VERSION)
    # A file that was cut short would otherwise switch differential privacy off in silence.
    if not written.keys() - {"version"}:
        raise InputError(
            f"{path} is empty: it has no setting. Restore it. For the defaults, which have no "
            "differential privacy, give no plan file."
        )
    return written


def settings_in(path: Path | None) -> dict[str, Any]:
    """What a plan file asks of a new run. Each setting is checked by itself."""
    settings = upgrade_request(written_plan(path)) if path else {}
    try:
        checked_singly(settings)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    return settings


def checked_singly(settings: Mapping[str, Any]) -> dict[str, Any]:
    try:
        return Fields(**settings).model_dump(include=set(settings))
    except ValidationError as error:
        raise InputError(explain(error, Fields)) from None
