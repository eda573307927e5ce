"""The plan that a user asks for."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

from pydantic import PrivateAttr

from secfedner._arguments import input_path
from secfedner._files import PathLike
from secfedner.errors import InputError
from secfedner.plan.fields import WARM_START
from secfedner.plan.files import checked_singly, settings_in
from secfedner.plan.recipes import defaults_for
from secfedner.plan.rules import refuse
from secfedner.plan.settings import Settings

_OF_A_WARM_START = {*WARM_START, "examples_digest"}


@dataclass(frozen=True)
class _Making:
    """How a plan was made, which its changed copies keep."""

    is_draft: bool = False
    from_file: frozenset[str] = frozenset()
    sentences: int | None = None


class Plan(Settings):
    """The settings that you ask of a run. docs/settings.md explains each one.

    A plan cannot be changed, and refuses settings that break a privacy rule. `run` fills in what
    follows from the data, and stores the result in the run folder.
    """

    _making: _Making = PrivateAttr()

    def __init__(self, /, **settings: Any) -> None:
        self._make(settings, _Making())

    def _make(self, settings: Mapping[str, Any], making: _Making) -> Self:
        given = {name: value for name, value in settings.items() if value is not None}
        # The recipes read the given values, so those are checked first.
        self._fill(given, defaults_for(checked_singly(given), making.sentences))
        self._making = making
        if not making.is_draft:
            refuse(self)
        return self

    def _copy(self, settings: Mapping[str, Any], making: _Making) -> Self:
        return type(self).__new__(type(self))._make(settings, making)

    @classmethod
    def load(cls, path: PathLike, **settings: Any) -> Self:
        """Read a plan from a TOML file whose keys are settings. Those given here override it."""
        in_file = settings_in(input_path("path", path))
        given = {name: value for name, value in settings.items() if value is not None}
        if "initial_model" in given and "roster" in in_file:
            # The file is that of a run, whose model has had the warm start.
            in_file = {name: in_file[name] for name in in_file.keys() - _OF_A_WARM_START}
        making = _Making(from_file=frozenset(in_file.keys() - given.keys()))
        try:
            return cls.__new__(cls)._make(in_file | given, making)
        except InputError as error:
            source = f"{path}, with the other settings" if given else path
            raise InputError(f"{source}: {error}") from None

    @classmethod
    def draft(cls, /, **settings: Any) -> Self:
        """A plan that may break a privacy rule, so that `audit` can say how. `run` refuses it."""
        return cls.__new__(cls)._make(settings, _Making(is_draft=True))

    @property
    def only_in_file(self) -> frozenset[str]:
        """The settings that a file gave, and that nothing has given since."""
        return self._making.from_file

    def as_from_file(self, names: frozenset[str]) -> Self:
        """A copy in which these settings count as a file's."""
        return self._copy(self._given, replace(self._making, from_file=names))

    def replace(self, **settings: Any) -> Self:
        """A validated copy with these settings changed. None restores a default."""
        making = replace(self._making, from_file=self.only_in_file - settings.keys())
        return self._copy(self._given | settings, making)

    def completed(self, found: Mapping[str, Any], sentences: int | None = None) -> Self:
        """A draft in which what was `found` in the data fills the gaps."""
        making = replace(self._making, is_draft=True, sentences=sentences)
        return self._copy({**found, **self._given}, making)
