"""A training site that outlives key epochs, and can take a sum from the log."""

from collections.abc import Sequence
from typing import Any

from secfedner import secagg
from secfedner.deployment._steps import CENSUS, SIZES, Steps
from secfedner.errors import InputError, ProtocolError
from secfedner.federation import _schedule
from secfedner.federation._site import Reply, TrainingSite
from secfedner.secagg._keys import GroupSecret
from secfedner.secagg._outcomes import Replay


class Member(TrainingSite):
    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._steps = Steps(self._plan)
        self.pooled_counts: list[int] | None = None

    def open_epoch(self) -> Reply:
        """What the last epoch left open is dropped, with its keys."""
        old = self._protocol
        memory = old._memory.dump() if old._memory.group else None
        if not old._memory.has_uploaded:
            # The group secret may still change, and the vocabulary's key with it.
            vars(self).pop("_updates", None)
        self._protocol = secagg.Site(
            _schedule.terms_for(self._plan), self._name, old._identity, memory
        )
        self._on_outcome = None
        return self.hello()

    def give_counts(self, counts: Sequence[int]) -> Reply:
        self._on_outcome = self._keep_counts
        round = self._steps.round(self._steps.scores, 0)
        return self._reply(self._protocol.begin(round, counts, self._state_digest()))

    def replay(self, step: int, messages: Sequence[bytes]) -> None:
        """Take the outcome of a step that this process had no part in, with the same checks."""
        if len(messages) != 1 + (step == CENSUS):
            raise ProtocolError("format", "an outcome in the log lacks a message")
        log, steps = Replay(self._protocol._terms, self._group()), self._steps
        if step == steps.signing:
            log.confirmed(messages[0], self._state_digest())
        elif step == CENSUS:
            self._keep_census(log.announcement(steps.round(step, 0), *messages))
        elif step == SIZES:
            self._keep_total_size(log.sum(steps.round(step, 0), messages[0], b""))
        else:
            outcome = log.sum(
                steps.round(step, self._layout.size), messages[0], self._state_digest()
            )
            (self._keep_counts if step == steps.scores else self._step_model)(outcome)

    def vocabulary_key(self) -> bytes:
        """It is needed outside a key epoch too."""
        return self.state.inherited_key or self._group().shared_key("vocabulary")

    def _group(self) -> GroupSecret:
        if (group := self._protocol._memory.group) is None:
            raise InputError(
                "This run is under way, and the site's folder lacks its keys for it. Restore the "
                "folder, or start a new federation."
            )
        return group

    def _keep_counts(self, outcome: secagg.Step) -> None:
        self.pooled_counts = [] if outcome.total is None else outcome.total.tolist()
