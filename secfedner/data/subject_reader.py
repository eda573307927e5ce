"""Give each document its subject as a file is read, and refuse what would split a person."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from secfedner._spelling import with_name
from secfedner.data.delimited import plain_heading
from secfedner.data.id_fields import id_fields
from secfedner.data.options import ReadOptions
from secfedner.data.subjects import folder_subjects, parse_subject, spelt
from secfedner.data.tags import MISSING_VALUES
from secfedner.errors import InputError

# Many people share these, in place of an id.
_NO_ID = (*MISSING_VALUES, "unknown", "-", "?")


class UnnamedSubjectError(InputError):
    """A row has a field that looks like a patient's id, and the subjects do not follow it."""


def subject_id(value: object, place: str) -> str | None:
    """An id that was read loosely could split one person into many units of privacy."""
    is_whole_float = isinstance(value, float) and value.is_integer()
    if not (value is None or type(value) in (str, int) or is_whole_float):
        raise InputError(f"{place}: the subject is not one id. Give a text or a whole number.")
    return spelt(value) or None


class SubjectReader:
    """One serves all the files of a site, or of a held-out set."""

    def __init__(self, options: ReadOptions, checks_ids: bool = True) -> None:
        self._source = parse_subject(options.subject)
        self._text_field = options.text_field
        self._checks_ids = checks_ids
        self.field = self._source.field
        self.is_expected = bool(options.subject) and not self._source.is_none
        self.file = Path()  # the one that is being read
        self._folders: dict[Path, str] = {}
        self._in_a_folder: set[Path] = set()
        # For each field that looks like an id, the subject that each of its values lies under.
        self._subjects_by_id: dict[str, dict[str, str | None]] = {}

    def expect(self, listed: Mapping[Path, Sequence[Path]]) -> None:
        """Each path that was given, with the files that will be read for it."""
        files = [
            (file, None if file == given else file.relative_to(given))
            for given, own in listed.items()
            for file in own
        ]
        if self._source.is_folder:
            self._folders = folder_subjects(files, self._source.level)
            self._in_a_folder = {file for file, below in files if below}

    def normalised(self, value: object, place: str) -> str | None:
        return None if self._source.is_none else subject_id(value, place)

    def of_file(self) -> str | None:
        """For a format with no fields."""
        if self._source.field:
            raise InputError(
                f"{self.file}: such files have no fields. Keep each subject's files in a folder of "
                "their own, and use --subject folder."
            )
        return self.normalised(self._folders.get(self.file), str(self.file))

    def of_row(
        self,
        named: object,
        fields: Mapping[Any, object],
        place: str,
        *,
        is_own_format: bool = False,
        is_one_persons_file: bool = False,
    ) -> str | None:
        """`named` is what the row has in the field that `--subject` names."""
        if self._source.is_none:
            return None
        chosen = self.normalised(named, place)
        # A file of rows that was given by itself is seldom one person's.
        if is_one_persons_file or self.file in self._in_a_folder:
            chosen = chosen or self.normalised(self._folders.get(self.file), place)
        subject = chosen
        if is_own_format and not (chosen and self.field):
            subject = self.normalised(fields.get("subject"), place) or chosen
        ids = id_fields(fields) if self._checks_ids else {}
        ids.pop(self._text_field or "", None)
        for name, value in ids.items():
            if not chosen and not (is_own_format and name == "subject"):
                problem = "--subject finds no id here" if self.is_expected else "it would go unused"
                raise UnnamedSubjectError(_refusal(name, place, problem))
            self._require_one_subject(name, value, subject, place)
        return subject

    def _require_one_subject(self, name: str, value: str, subject: str | None, place: str) -> None:
        """A row's own id or a batch's folder would make many units of privacy of one person."""
        if plain_heading(name).endswith(("name", "nombre")):
            # Two patients may well be namesakes.
            return
        subjects = self._subjects_by_id.setdefault(plain_heading(name), {})
        if value.lower() not in _NO_ID and subjects.setdefault(value, subject) != subject:
            raise UnnamedSubjectError(
                _refusal(name, place, "its value here lies under another subject too")
                + " If different people do share that value, correct the field or remove it."
            )


def _refusal(name: str, place: str, problem: str) -> str:
    return (
        f"{place}: the field `{name}` looks like a patient's id, but {problem}, so one person's "
        f"notes would count as several people's. Add {with_name('--subject', name)}, or "
        "--subject none if no field says whom a text is about."
    )
