"""Give each document its subject as a file is read, and refuse an id that would go unused."""

import shlex
import unicodedata
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from secfedner.data.id_fields import id_fields
from secfedner.data.options import ReadOptions
from secfedner.data.subjects import folder_subjects, parse_subject, spelt
from secfedner.errors import InputError


class UnnamedSubjectError(InputError):
    """A row has a field that looks like a patient's id, and `--subject` does not name it."""


def subject_id(value: object, place: str) -> str | None:
    """An id that was read loosely could split one person into many units of privacy."""
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    if value is not None and type(value) not in (str, int):
        raise InputError(f"{place}: the subject is not one id. Give a text or a whole number.")
    return None if value is None else unicodedata.normalize("NFC", str(value)).strip() or None


class SubjectReader:
    """One serves all the files of a site, or of a held-out set."""

    def __init__(self, options: ReadOptions, is_new_run: bool, checks_ids: bool = True) -> None:
        self._source = parse_subject(options.subject)
        self._text_field = options.text_field
        self._is_new_run = is_new_run
        self._checks_ids = checks_ids and is_new_run
        # Earlier rules looked for a field named `folder` in a file that has fields.
        self.field = self._source.field if is_new_run else options.subject
        self.is_by_folder = self._source.is_folder
        self.is_expected = bool(options.subject) and not self._source.is_none
        self.file = Path()  # the one that is being read
        self._folders: dict[Path, str] = {}
        self._in_a_folder: set[Path] = set()

    def expect(self, listed: Mapping[Path, Sequence[Path]]) -> None:
        """Each path that was given, with the files that will be read for it."""
        files = [
            (file, None if file == given else file.relative_to(given))
            for given, own in listed.items()
            for file in own
        ]
        if self.is_by_folder and self._is_new_run:
            self._folders = folder_subjects(files, self._source.level)
            self._in_a_folder = {file for file, below in files if below}
        elif self.is_by_folder:
            self._folders = {file: file.absolute().parent.name for file, _ in files}

    def normalised(self, value: object, place: str) -> str | None:
        if self._source.is_none:
            return None
        subject = subject_id(value, place)
        return spelt(subject) if subject and self._is_new_run else subject

    def of_file(self) -> str | None:
        """For a format with no fields."""
        if self._source.field:
            raise InputError(
                f"{self.file}: such files have no fields. Keep each subject's files in a folder of "
                "their own, and use --subject folder."
            )
        return self.normalised(self._folders.get(self.file), str(self.file))

    def of_row(
        self, named: object, fields: Mapping[Any, object], place: str, is_own_format: bool = False
    ) -> str | None:
        """`named` is what the row has in the field that `--subject` names."""
        subject = self.normalised(named, place)
        if subject or self._source.is_none:
            return subject
        used = {self._text_field}
        if is_own_format and (self._is_new_run or not self.field):
            subject = self.normalised(fields.get("subject"), place)
            used.add("subject")
        # A file of rows that was given by itself is seldom one person's.
        if self.file in self._in_a_folder:
            return subject or self.of_file()
        if self._checks_ids:
            for name in id_fields(fields):
                if name not in used:
                    raise self._refusal(name, place)
        return subject

    def _refusal(self, name: str, place: str) -> UnnamedSubjectError:
        unused = "--subject finds no id here" if self.is_expected else "it would go unused"
        return UnnamedSubjectError(
            f"{place}: the field `{name}` looks like a patient's id, but {unused}, so one "
            f"person's notes would count as several people's. Add --subject {shlex.quote(name)}, "
            "or --subject none if no field says whom a text is about."
        )
