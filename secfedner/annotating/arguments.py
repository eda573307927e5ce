"""Checks on the arguments that these functions share, and the reading of annotated notes."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from secfedner._arguments import as_path, optional_path
from secfedner._files import PathLike
from secfedner.data.options import ReadOptions, options_of_site
from secfedner.errors import InputError
from secfedner.plan.files import settings_in


def check_share(flag: str, share: object) -> None:
    if isinstance(share, bool) or not isinstance(share, int | float) or not 0 <= share <= 1:
        raise InputError(f"{flag} is a share, from 0 to 1. Try 0.2.")


def check_count(flag: str, count: object, least: int) -> None:
    if isinstance(count, bool) or not isinstance(count, int) or count < least:
        raise InputError(f"{flag} must be a whole number, {least} or more.")


def path_list(name: str, given: object) -> list[Path]:
    """From one path, or from a list of them."""
    return [as_path(name, each) for each in (given if isinstance(given, list | tuple) else [given])]


def reading_options(
    plan: PathLike | None, as_site: str | None, given: Mapping[str, Any]
) -> ReadOptions:
    return options_of_site(settings_in(optional_path("plan", plan)), as_site, given)
