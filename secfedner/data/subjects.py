"""Whom a document is about: the spelling of an id, `--subject`, and subjects from folders.

Training and redaction share these, so that a person is the same one in both.
"""

import math
import os
import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path

from secfedner.errors import InputError

# pandas writes the id 4711 as "4711.0" once its column has an empty cell.
_WHOLE_NUMBER = re.compile(r"\A(\d+)\.0\Z")
_NAME_THE_LEVEL = (
    "Give the folder that holds everyone, and name the level of the people's folders in it: "
    "--subject folder:1 for PATIENT/VISIT/note, or --subject folder:2 for YEAR/PATIENT/note. "
    "If each folder that you give is one person's, use --subject folder:0."
)


def spelt(value: object) -> str:
    """The same text for a value in any kind of table. Stored keys' pseudonyms depend on it."""
    if isinstance(value, dict | list | tuple):
        return ", ".join(map(spelt, value.values() if isinstance(value, dict) else value))
    if isinstance(value, bytes):
        value = value.decode(errors="replace")
    elif isinstance(value, float | Decimal) and not math.isinf(value):
        if math.isnan(value):
            return ""
        value = int(value) if value == int(value) else value
    text = "" if value is None else unicodedata.normalize("NFC", str(value)).strip()
    return _WHOLE_NUMBER.sub(r"\1", text)


@dataclass(frozen=True, kw_only=True)
class SubjectSource:
    """What `--subject` asks for. With no flag, every field has its default."""

    field: str | None = None
    is_folder: bool = False
    # 1 is the folders directly in the one that was given, and 0 that folder itself.
    level: int | None = None
    is_none: bool = False  # the user says that no document has a subject


def parse_subject(given: str | None) -> SubjectSource:
    """From `FIELD`, `folder`, `folder:LEVEL` or `none`."""
    if given == "none":
        return SubjectSource(is_none=True)
    if given == "folder":
        return SubjectSource(is_folder=True)
    if given is None or not given.startswith("folder:"):
        return SubjectSource(field=given)
    level = given.removeprefix("folder:")
    if not re.fullmatch("[0-9]{1,3}", level):
        raise InputError(f"The level in --subject folder:LEVEL is not a number. {_NAME_THE_LEVEL}")
    return SubjectSource(is_folder=True, level=int(level))


def folder_subjects(
    files: Iterable[tuple[Path, Path | None]], level: int | None
) -> dict[Path, str]:
    """The name of each file's subject's folder, as it is written. Give all files in one call.

    Each file comes with its path below the folder that was given, or with None if it was given
    itself. No refusal quotes a path, since a folder's name may be a person's.
    """
    depths = {file: len(below.parts) - 1 if below else 0 for file, below in files}
    # Not resolved: a link's own name is the one that the user sees.
    folders = {file: Path(os.path.normpath(file.absolute())).parents for file in depths}
    if level is None:
        is_nested = any(depth > 1 for depth in depths.values())
        if is_nested or len({above[0].parent for above in folders.values()}) > 1:
            raise InputError(
                "The files' folders are nested, or do not all lie side by side, so it is unclear "
                f"which of them stand for people. {_NAME_THE_LEVEL}"
            )
        return {file: above[0].name for file, above in folders.items()}
    too_high = sum(depth < level for depth in depths.values())
    if too_high:
        raise InputError(
            f"{too_high:,} of {len(depths):,} files are in no folder at level {level}, so they "
            f"have no subject. Move each into its person's folder. {_NAME_THE_LEVEL}"
        )
    return {file: folders[file][depth - level].name for file, depth in depths.items()}
