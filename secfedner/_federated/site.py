"""A site of a federation: it trains locally, and steps the shared model from each opened sum.

Like the protocol beneath it, it takes messages and returns messages. Its only I/O is to open an
encoder's cache.
"""

import copy
import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import ArrayLike

from secfedner import secagg
from secfedner._config.resolve import ResolvedPlan
from secfedner._data.document import Sentence
from secfedner._features.census import check_announcement, site_table, word_count
from secfedner._features.hashing import WordHasher
from secfedner._features.vectors import Vectors
from secfedner._federated.corpus import Holding
from secfedner._federated.schedule import (
    Census,
    PoolScores,
    Preparation,
    Schedule,
    Signing,
    Sizes,
    Step,
    SumStep,
    Training,
    WarmStart,
)
from secfedner._federated.server_optimizer import GlobalModel, SharedState
from secfedner._federated.updates import Updates, average, quantise, updates_for
from secfedner._federated.warm_start import warm_change
from secfedner._inference.scoring import Counts, Scorer
from secfedner._model.kinds import model_for, spec_for
from secfedner._model.local_model import LocalModel, ModelSpec, Seed, Weights
from secfedner.errors import InputError, ProtocolError, RunError


@dataclass(frozen=True)
class Reply:
    """Before `send` leaves, `store` must be on disk, and with `spends` a step in the ledger.

    `warning` is for the site's own operator.
    """

    send: bytes | None = field(repr=False)
    store: bytes | None = field(repr=False)
    warning: str | None = None
    spends: bool = False


@dataclass(frozen=True, repr=False)
class SiteSetup:
    """All that a site starts from, but its public vectors."""

    plan: ResolvedPlan
    name: str
    identity: bytes
    memory: bytes | None
    holding: Holding
    state: SharedState
    private_steps: int = 0  # that its ledger still allows
    device: str = "cpu"
    held_out: Sequence[Sentence] = ()
    training_secret: bytes | None = None  # without one, the plan's public seed orders the text
    public: Sequence[Sentence] = ()  # for the warm start, at the site that trains it


class FederatedSite:
    def __init__(self, setup: SiteSetup, vectors: Vectors | None) -> None:
        self.state = copy.deepcopy(setup.state)
        self.pooled_counts: list[int] | None = None
        self.setup, self._plan, self._vectors = setup, setup.plan, vectors
        self._schedule = Schedule(setup.plan)
        identity = secagg.Identity(setup.identity)
        self._protocol = secagg.Site(setup.plan.terms, setup.name, identity, setup.memory)
        self._has_had_an_epoch = False
        self._open: Step | None = None
        self._private_steps = setup.private_steps
        self._updates_by_key: dict[bytes, Updates] = {}

    def open_epoch(self) -> Reply:
        """What the last key epoch left open is dropped, with its keys."""
        if self._has_had_an_epoch:
            self._protocol = self._protocol.rekeyed()
        self._has_had_an_epoch, self._open = True, None
        return _reply(self._protocol.hello())

    def begin(self, step: Step) -> Reply:
        """Give this site's part to the step."""
        sentences, _ = self.setup.holding
        if self._plan.privacy and isinstance(step, Sizes | Census):
            raise RunError("Under differential privacy, a site gives nothing without noise.")
        match step:
            case Sizes():
                return self._give(step, [len(sentences)])
            case WarmStart():
                return self._give(step, self._warm_part())
            case Census():
                words = (word for sentence in sentences for word in sentence.words)
                hasher = WordHasher(self.vocabulary_key())
                return self._give(step, site_table(words, hasher, step.max_words))
            case Training():
                return self._train(step)
            case PoolScores():
                return self._give(step, self._held_out_counts())
            case Signing():
                self._open = step
                return _reply(self._protocol.confirm(self._state_digest(step)))

    def sit_out(self, step: Training) -> Reply:
        """Give nothing to a round, but follow its outcome."""
        return self._give(step, None)

    def receive(self, message: bytes) -> Reply:
        answer = self._protocol.receive(message)
        if answer.send is None and self._open:
            step, self._open = self._open, None
            try:
                self._conclude(step, answer)
            except ProtocolError as error:
                # So that nothing is sent after a refusal.
                self._protocol.abort(error)
                raise
        return _reply(answer)

    def replay(self, step: Step, messages: Sequence[bytes]) -> None:
        """Take the outcome of a step that this process had no part in, with the same checks."""
        if len(messages) != 1 + isinstance(step, Census):
            raise ProtocolError("format", "an outcome in the log lacks a message")
        log, state = self._log(), self._state_digest(step)
        if isinstance(step, Signing):
            log.confirmed(messages[0], state)
        elif isinstance(step, Census):
            self._conclude(step, log.announcement(self._secure_sum(step), *messages))
        else:
            self._conclude(step, log.sum(self._secure_sum(step), messages[0], state))

    def snapshot(self) -> SharedState:
        return copy.deepcopy(self.state)

    def vocabulary_key(self) -> bytes:
        return self.state.inherited_key or self._log().shared_key("vocabulary")

    def spec(self) -> ModelSpec:
        """The census, if there is one, has ended before the model is first needed."""
        spec = spec_for(self._plan, self._vectors, self.vocabulary_key(), self.state.census)
        return replace(spec, unannotated=self._plan.data.unannotated.get(self.setup.name, ()))

    def _train(self, step: Training) -> Reply:
        name, is_private = self.setup.name, self._plan.privacy is not None
        if is_private:
            if self._private_steps < 1:
                raise RunError(f"{name} has spent its privacy budget, and sends no more.")
            self._private_steps -= 1
        vector, warning = self._updates().make(self._model())
        warning = warning and f"{name}, round {step.round}: {warning}"
        return replace(self._give(step, vector), warning=warning, spends=is_private)

    def _warm_part(self) -> ArrayLike:
        """It has no noise, so it must never read the site's own text."""
        config, start = self._plan.warm_start, self._initial_weights()
        if config is None:
            raise RunError("This plan has no warm start, so the site gives none.")
        if self.setup.name != self._plan.names[0]:
            return np.zeros(len(start) + 1, np.int32)
        change = warm_change(self.spec(), start, self.setup.public, config, self._plan.seed)
        return quantise(change, 1, 1)[0]

    def _held_out_counts(self) -> Counts:
        labels, held_out = self._plan.data.labels, self.setup.held_out
        if not held_out:
            return np.zeros(3 * len(labels), np.int64)
        return Scorer(self.spec(), held_out).table(self._model().weights, labels).counts().ravel()

    def _give(self, step: SumStep, vector: ArrayLike | None) -> Reply:
        if isinstance(step, Training) and step.round != self.state.round + 1:
            raise ProtocolError("order", "a round was begun that does not follow the last one")
        self._open = step
        return _reply(
            self._protocol.begin(self._secure_sum(step), vector, self._state_digest(step))
        )

    def _conclude(self, step: Step, outcome: secagg.Step) -> None:
        total = outcome.total
        match step:
            case Sizes():
                total_size = 0 if total is None else int(total[0])
                if total_size < len(self.setup.holding[0]):
                    raise ProtocolError(
                        "total-size", "the sites' sizes add up to less than this one's"
                    )
                self.state.total_size = total_size
            case WarmStart():
                if total is None:
                    raise ProtocolError("order", "the warm start was skipped")
                # The next sum opens only if every site has these same weights.
                self.state.model = GlobalModel.initial(self._initial_weights() + average(total, 1))
            case Census():
                check_announcement(census := outcome.announcement or b"", step.max_words)
                self.state.census = census
            case Training():
                if total is None:
                    self._model().skip()
                else:
                    mean = self._updates().mean(total)
                    self._model().step(mean, self._plan.optimizer, self._kind().head)
            case PoolScores():
                self.pooled_counts = [] if total is None else total.tolist()

    def _secure_sum(self, step: SumStep) -> secagg.Round:
        return self._schedule.secure_sum(step, word_count(self.state.census))

    def _state_digest(self, step: Step) -> bytes:
        """It must cover all that earlier sums can change about an upload.

        Otherwise sums forged for each site could silence all sites but one.
        """
        if isinstance(step, Preparation):
            return b""
        hasher = hashlib.sha256(self._model().weights.astype("<f4", copy=False).data)
        hasher.update(self.state.total_size.to_bytes(8, "big"))
        # These say what the table's rows mean.
        hasher.update((self.state.inherited_key or b"") + (self.state.census or b""))
        return hasher.digest()

    def _kind(self) -> LocalModel:
        return model_for(self._plan.network, word_count(self.state.census))

    def _model(self) -> GlobalModel:
        if self.state.model is None:
            if self._plan.initial_model:
                raise RunError("The run's copy of its initial model is lost. Start a new run.")
            if self._plan.warm_start:
                raise ProtocolError("order", "a round was begun before the warm start")
            self.state.model = GlobalModel.initial(self._initial_weights())
        return self.state.model

    def _initial_weights(self) -> Weights:
        return self._kind().initial_weights(self._plan.seed, self._plan.network.initial_input_scale)

    def _updates(self) -> Updates:
        # Until a site has uploaded, a new key epoch may change the vocabulary's key.
        if (key := self.vocabulary_key()) not in self._updates_by_key:
            self._updates_by_key = {key: self._make_updates()}
        return self._updates_by_key[key]

    def _make_updates(self) -> Updates:
        setup = self.setup
        seed = setup.training_secret or public_seed(self._plan, setup.name)
        return updates_for(
            self._plan, self.spec(), seed, setup.holding, self.state.total_size, setup.device
        )

    def _log(self) -> secagg.Replay:
        if (log := self._protocol.replay()) is None:
            raise InputError(
                "This run is under way, and the site's folder lacks its keys for it. Restore the "
                "folder, or start a new federation."
            )
        return log


def public_seed(plan: ResolvedPlan, name: str) -> Seed:
    return plan.seed, plan.names.index(name)


def _reply(answer: secagg.Step) -> Reply:
    return Reply(answer.send, answer.store)
