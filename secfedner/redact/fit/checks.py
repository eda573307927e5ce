"""Refuse what a model that does not fit has redacted: a whole job, or a stream's next texts."""

import threading
from collections.abc import Iterable, Sequence

from secfedner.errors import InputError
from secfedner.redact.fit.evidence import (
    PASSAGE_CHARACTERS,
    WHOLE_CHARACTERS,
    Evidence,
    Examiner,
    add_to,
)
from secfedner.redact.fit.languages import language_name
from secfedner.redact.fit.signs import Judge, Misfit
from secfedner.redact.model import LoadedModel
from secfedner.redact.profile import Profile
from secfedner.redact.spans import Record, Scan
from secfedner.starter.cache import PREFIX, lacking_a_language

# A stream is judged by its latest words: from this many to twice as many.
_REMEMBERED_WORDS = 30_000


class _Check:
    """What both checks share. A model with no label for people is not meant to find names."""

    def __init__(self, model: LoadedModel, profile: Profile) -> None:
        spec = model.spec
        origin = spec.lineage[-1] if spec.lineage else None
        self._own = origin.starter if origin else None
        people = list(filter(profile.is_person, spec.labels))
        self._applies = bool(people)
        keeps_names = any(profile.operator(label) == "keep" for label in people)
        self._examiner = Examiner(self._own or model.planned_locale or profile.locale)
        self._judge = Judge(self._own, model.planned_locale, counts_names=not keeps_names)

    def _described(self, misfit: Misfit, place: str | None) -> str:
        text = f"the text in {language_name(misfit.locale)}" if misfit.locale else "the text"
        if place:
            text += f" (first in {place})"
        starter = f"{PREFIX}LOCALE"
        if misfit.locale:
            starter = PREFIX + misfit.locale
        fix = f"Use {starter}, or a model that was trained on such text."
        if misfit.locale and (misfit.locale == self._own or lacking_a_language(misfit.locale)):
            fix = "Use a model that was trained on such text."
        return f"The model does not fit {text}: {'; '.join(misfit.signs.values())}. {fix}"


class JobCheck(_Check):
    """For a job that sees all of its text before it writes any."""

    def __init__(self, model: LoadedModel, profile: Profile) -> None:
        super().__init__(model, profile)
        self.evidence: Evidence = {}

    def add(self, record: Record, scans: Sequence[Scan]) -> None:
        if self._applies:
            self._examiner.examine(record, scans, self.evidence)

    def misfit(self) -> Misfit | None:
        return next(self._judge.misfits(self.evidence), None)

    def warnings(self) -> list[str]:
        misfit = self.misfit()
        return [self._described(misfit, misfit.place)] if misfit else []

    def refuse(self) -> None:
        for warning in self.warnings():
            raise InputError(
                f"{warning} Nothing was written. To see what it does, give --preview without "
                "--out. To release the text all the same, add --allow-misfit."
            )


class StreamCheck(_Check):
    """For texts that come a few at a time, too few to be judged alone. Threads may share it."""

    def __init__(self, model: LoadedModel, profile: Profile) -> None:
        super().__init__(model, profile)
        self._earlier: Evidence = {}
        self._latest: Evidence = {}
        self._turn = threading.Lock()

    def refuse(self, found: Iterable[tuple[Record, Sequence[Scan]]]) -> None:
        """If these texts are a misfit, alone or with the earlier ones in their language."""
        if not self._applies:
            return
        with self._turn:
            own: Evidence = {}
            self._examiner.read_whole(PASSAGE_CHARACTERS)
            for record, scans in found:
                self._examiner.examine(record, scans, own)
            # Texts that fail alone are not remembered, so that they fail nobody else's.
            misfit = next(self._judge.misfits(own), None) or self._with_earlier(own)
            if misfit:
                self._examiner.read_whole(WHOLE_CHARACTERS)
        if misfit:
            raise InputError(
                f"{self._described(misfit, None)} To redact it all the same, start again with "
                "--allow-misfit."
            )

    def _with_earlier(self, own: Evidence) -> Misfit | None:
        if sum(tally.words for tally in self._latest.values()) > _REMEMBERED_WORDS:
            self._earlier, self._latest = self._latest, {}
        add_to(self._latest, own)
        recent: Evidence = {}
        add_to(recent, self._earlier)
        add_to(recent, self._latest)
        largest = max(filter(None, recent), key=lambda locale: recent[locale].words, default=None)
        locales = {*own, largest} if None in own else set(own)
        return next((each for each in self._judge.misfits(recent) if each.locale in locales), None)
