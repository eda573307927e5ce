"""Checks on what a program gives to redaction: keys, columns' names, and known values."""

import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from secfedner._arguments import as_path, is_list_like, wrong_type
from secfedner.data.subjects import parse_subject, spelt
from secfedner.errors import InputError
from secfedner.redact.containers.walk import Options
from secfedner.redact.key import Key
from secfedner.redact.profile import Profile, is_label


def key_of(key: object, new_key: Path | None = None) -> Key:
    """A mistyped path must not give every subject another pseudonym and shift."""
    if key is not None and new_key:
        raise InputError("Give --key for a key that you have, or --new-key to make one.")
    if new_key:
        if new_key.exists():
            raise InputError(f"{new_key} exists. To use that key, give it as --key.")
        return Key.new()
    if isinstance(key, bytes | None):
        return Key(key)
    # What was given may be the secret itself: too long for a path, and not to be quoted.
    if not os.path.exists(path := as_path("key", key)):  # noqa: PTH110
        raise InputError(
            "--key names no file. Check the path. To make a key there, which gives other "
            "pseudonyms and shifts than any earlier one, give --new-key in place of --key."
        )
    return Key.load(path)


def options_of(
    *,
    profile: Profile,
    key: Key,
    text_fields: Sequence[str],
    subject: object,
    known: object,
    keep: object,
    drop: object,
    encoding: str | None = None,
) -> Options:
    if not isinstance(subject, str | None):
        raise wrong_type("subject", subject, "a column's name")
    pairs = list(known.items()) if isinstance(known, Mapping) else known or []
    if not isinstance(pairs, list | tuple) or not all(map(_is_column_and_label, pairs)):
        raise wrong_type("known", known, 'a mapping from columns to labels, like {"name": "PER"}')
    has_no_subjects = parse_subject(subject).is_none
    return Options(
        profile=profile,
        key=key,
        encoding=encoding,
        text_fields=text_fields,
        subject=None if has_no_subjects else subject,
        has_no_subjects=has_no_subjects,
        known=tuple((column, checked_label(label)) for column, label in pairs),
        keep=names_in("keep", keep),
        drop=names_in("drop", drop),
    )


def _is_column_and_label(pair: object) -> bool:
    return isinstance(pair, tuple) and len(pair) == 2 and isinstance(pair[0], str)


def names_in(argument: str, given: object) -> tuple[str, ...]:
    names = [given] if isinstance(given, str) else given
    if not (isinstance(names, Sequence) and all(isinstance(name, str) for name in names)):
        raise wrong_type(argument, given, "a name, or a list of names")
    return tuple(names)


def checked_label(label: object) -> str:
    if not isinstance(label, str) or not is_label(label):
        raise InputError("The label of a known value must be one word, such as PATIENT.")
    return label


def value_and_label(value: object, label: object, knows: Callable[[str], bool]) -> tuple[str, str]:
    """Read the wrong way round, a name would stay in the text, and be written as a label."""
    first, second = spelt(value), spelt(label)
    could_be_label = _is_in_capitals(second) or knows(second.upper())
    if not _is_in_capitals(first) or (knows(second) and not knows(first)):
        return first, checked_label(label)
    if could_be_label and knows(second) == knows(first) and second.isupper():
        return first, checked_label(label)
    if not could_be_label and (knows(first) or second.lstrip("+(")[:1].isdigit()):
        return second, first
    raise InputError(
        "It is unclear which side of `known` is the label. Map each value to a label in "
        'capitals, as in {"Ada Norberg": "PER"}.'
    )


def _is_in_capitals(text: str) -> bool:
    return is_label(text) and text.isupper() and text.replace("_", "").replace("-", "").isalpha()


def column_values(column: Any, texts: Any) -> list[Any]:
    """With None for each missing value."""
    if column is None:
        return [None] * len(texts)
    if not is_list_like(column):
        raise wrong_type("subjects` or a value of `known", column, "a column")
    is_aligned = not hasattr(column, "isna") or column.index.equals(texts.index)
    values = list(column)
    if not is_aligned or len(values) != len(texts):
        raise InputError(
            "`subjects` and each column of `known` must have the same rows as `texts`."
        )
    missing = type(texts)(values, dtype=object).isna()
    return [
        None if is_missing else value for value, is_missing in zip(values, missing, strict=True)
    ]
