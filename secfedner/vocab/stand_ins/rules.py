"""Which spans are protected, and which words inside them stay."""

import tomllib
from functools import cache
from importlib.resources import files
from typing import Any

import regex

from secfedner.data.common_words import common_words, common_words_digest, folded
from secfedner.data.document import Entity
from secfedner.errors import InputError
from secfedner.plan.sections import StandInConfig
from secfedner.plan.stand_ins import MAY_BE_COMMON, usual_kind

_WORD = regex.compile(r"[\p{L}\p{M}\p{N}]+")
_CODES = ("id", "postcode")


@cache
def word_file(name: str) -> dict[str, Any]:
    return tomllib.loads((files(__package__) / f"{name}.toml").read_text("utf-8"))


@cache
def generic_words(section: str) -> frozenset[str]:
    return frozenset(word_file("generic").get(section, "").split())


class Rules:
    """A plan's stand-ins, with the public lists that they rest on."""

    def __init__(self, config: StandInConfig) -> None:
        if config.common_words_digest not in (None, common_words_digest(config.locale)):
            raise InputError(
                "This machine's list of common words is not the one that the plan names. Install "
                "the version of wordfreq that the plan was made with, or start a new run."
            )
        self.locale, self._kinds = config.locale, dict(config.label_kinds)
        self.is_private = config.is_private
        self._keeps_common, self._common = not config.replaces_common, common_words(config.locale)

    def kind_of(self, entity: Entity, may_be_common: bool = True) -> str | None:
        """None if it stays as written. A label that is mapped to O is not among the plan's."""
        if entity.label not in self._kinds:
            self._kinds[entity.label] = usual_kind(entity.label)
        kind = self._kinds[entity.label]
        if kind in MAY_BE_COMMON and self._keeps_common and may_be_common:
            words = _WORD.findall(entity.text)
            if all(self.is_common(word) or self.is_generic(word, kind) for word in words):
                return None
        return None if kind == "none" else kind

    def is_common(self, word: str) -> bool:
        return folded(word) in self._common

    def is_generic(self, word: str, kind: str) -> bool:
        """Whether it is a title, a particle, or a word such as Hospital."""
        if word.islower() and kind not in _CODES and word in generic_words("particles"):
            return True
        if not word.islower() and folded(word) in generic_words("also_names"):
            return False
        return folded(word) in generic_words(kind)
