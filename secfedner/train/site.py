"""A site of a federation: it trains locally, and steps the shared model from each opened sum.

Like the protocol beneath it, it takes messages and returns messages. Its only I/O is to open an
encoder's cache.
"""

import copy
import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import chain
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from secfedner import secagg
from secfedner.data.document import Sentence
from secfedner.errors import InputError, ProtocolError, RunError
from secfedner.models.kinds import model_for, spec_for
from secfedner.models.local_model import LocalModel, ModelSpec, Weights
from secfedner.models.scoring import Counts, Scorer
from secfedner.plan.resolved import ResolvedPlan
from secfedner.runs.state import GlobalModel, SharedState
from secfedner.train.corpus import Holding
from secfedner.train.from_starter import refuse_public_key
from secfedner.train.gate import Gate, History, Measure, with_another
from secfedner.train.handover import Carried, check_handover, packed, unpacked
from secfedner.train.rings import Integers, Ring32, average
from secfedner.train.schedule import (
    Census,
    Handover,
    PoolScores,
    Preparation,
    RunStep,
    Schedule,
    Signing,
    Sizes,
    SumStep,
    Training,
    WarmStart,
)
from secfedner.train.server_optimizer import global_step
from secfedner.train.updates import Updates, public_seed, updates_for
from secfedner.train.warm_start import warm_change
from secfedner.vocab.census import check_announcement, site_table, word_count
from secfedner.vocab.encoder.encoder import Encoder
from secfedner.vocab.hashing import WordHasher
from secfedner.vocab.stand_ins.blanks import has_blank
from secfedner.vocab.vectors import Vectors

_MOST_REFUSED = 10
_SEAL_FAULTS = {
    "seal": "its sum failed the seals. A site's machine, or the coordinator's, changed some bits",
    "own-upload": "this site's own upload was damaged before it was signed. Check this machine",
}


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
    protocol_memory: bytes | None
    holding: Holding
    state: SharedState
    private_steps: int = 0  # that its ledger still allows
    device: str = "cpu"
    held_out: Sequence[Sentence] = ()
    training_secret: bytes | None = None  # without one, the plan's public seed orders the text
    public: Sequence[Sentence] = ()  # for the warm start, at the site that trains it
    carried: Carried | None = None  # from the run before, if the site was in it
    features: str | None = None  # the folder of the encoder's cache, which the driver has filled


class FederatedSite:
    """One site's part in each step of the schedule."""

    def __init__(self, setup: SiteSetup, vectors: Vectors | None) -> None:
        self.state = copy.deepcopy(setup.state)
        self.pooled_counts: list[int] | None = None
        self.pooled_sites = 0
        self.setup, self._plan, self._vectors = setup, setup.plan, vectors
        # In a worker process, the holding arrives as a plain tuple.
        self._holding = Holding._make(setup.holding)
        self._schedule = Schedule(setup.plan)
        identity = secagg.Identity(setup.identity)
        self._protocol = secagg.Site(setup.plan.terms, setup.name, identity, setup.protocol_memory)
        self._has_had_an_epoch = False
        self._open: RunStep | None = None
        self._private_steps = setup.private_steps
        self._updates_by_key: dict[bytes, Updates] = {}
        self._own_history: History = ()
        self._own_oddity: str | None = None

    def open_epoch(self) -> Reply:
        """What the last key epoch left open is dropped, with its keys."""
        if self._has_had_an_epoch:
            self._protocol = self._protocol.rekeyed()
        self._has_had_an_epoch, self._open = True, None
        return _reply(self._protocol.hello())

    def begin(self, step: RunStep) -> Reply:
        """Give this site's part to the step."""
        sentences = self._holding.sentences
        if self._plan.privacy and isinstance(step, Sizes | Census):
            raise RunError("Under differential privacy, a site gives nothing without noise.")
        match step:
            case Sizes():
                return self._give(step, [len(sentences)])
            case WarmStart():
                return self._give(step, self._warm_part())
            case Census():
                words = (word for each in sentences for word in each.words if not has_blank(word))
                hasher = WordHasher(self.vocabulary_key())
                return self._give(step, site_table(words, hasher, step.max_words))
            case Handover():
                return self._give(step, self._handed_part())
            case Training():
                return self._train(step)
            case PoolScores():
                return self._give(step, self._held_out_counts())
            case Signing():
                self._open = step
                return _reply(self._protocol.confirm(self._state_digest(step)))

    def sit_out(self, step: Training | PoolScores) -> Reply:
        """Give nothing to a round, but follow its outcome."""
        return self._give(step, None)

    def receive(self, message: bytes) -> Reply:
        answer = self._protocol.receive(message)
        if answer.send is not None or not self._open:
            return _reply(answer)
        step, self._open = self._open, None
        try:
            return _reply(answer, self._conclude(step, answer))
        except ProtocolError as error:
            # So that nothing is sent after a refusal.
            self._protocol.abort(error)
            raise

    def replay(self, step: RunStep, messages: Sequence[bytes]) -> Reply:
        """Take the outcome of a step that this process had no part in, with the same checks."""
        if len(messages) != (2 if isinstance(step, Census) else 1):
            raise ProtocolError("format", "an outcome in the log lacks a message")
        log, state = self._log(), self._state_digest(step)
        if isinstance(step, Signing):
            log.confirmed(messages[0], state)
            return Reply(None, None)
        if isinstance(step, Census):
            outcome = log.announcement(self._secure_sum(step), *messages)
        else:
            outcome = log.sum(self._secure_sum(step), messages[0], state)
        return _reply(outcome, self._conclude(step, outcome))

    def forget(self, number: int) -> Reply:
        """Once the checkpoint after this step is on disk, no key to its sum need be."""
        return _reply(self._protocol.forget(number))

    def snapshot(self) -> SharedState:
        return copy.deepcopy(self.state)

    def vocabulary_key(self) -> bytes:
        return self.state.inherited_key or self._log().shared_key("vocabulary")

    def spec(self) -> ModelSpec:
        """The census, if there is one, has ended before the model is first needed."""
        cache = Path(self.setup.features) if self.setup.features else None
        encoder = Encoder.of(self._plan, cache=cache)
        spec = spec_for(
            self._plan, self._vectors, self.vocabulary_key(), self.state.census, encoder
        )
        return replace(spec, unannotated=self._plan.data.unannotated.get(self.setup.name, ()))

    def _train(self, step: Training) -> Reply:
        name, is_private = self.setup.name, self._plan.privacy is not None
        if is_private:
            if self._private_steps < 1:
                raise RunError(f"{name} has spent its privacy budget, and sends no more.")
            self._private_steps -= 1
        vector, warning = self._updates().make(self._model())
        warning = self._check_own(vector) or warning
        warning = warning and f"{name}, round {step.round}: {warning}"
        return replace(self._give(step, vector), warning=warning, spends=is_private)

    def _check_own(self, vector: Integers) -> str | None:
        """Nobody else can see which site spoilt a sum. What is sent does not depend on this."""
        if not self._plan.gate:
            return None
        size = len(self._holding.sentences)
        gate = Gate.of_own(self._plan, self._kind().size, size, self.state.total_size)
        found = gate.measure(vector, True)
        if found and gate.total_size:
            # The vector was scaled by the site's share.
            found = Measure(found.norm * self.state.total_size // size, size)
        self._own_oddity = gate.objection(found, self._own_history)
        if found and not self._own_oddity:
            self._own_history = with_another(self._own_history, found)
        impossible = gate.objection(found, ())
        if impossible:
            return f"its own update {impossible}. Check this machine, and its install."
        return None

    def _handed_part(self) -> ArrayLike:
        if self.setup.name != self._plan.giver:
            return np.zeros(self._schedule.handover_length(), np.int32)
        own = self.setup.carried
        if not own or not own.state.model:
            raise RunError("The giver has no model to hand over. Restore its earlier run folder.")
        return packed(own.state, own.state.model)

    def _warm_part(self) -> ArrayLike:
        """It has no noise, so under differential privacy it must not read the site's own text."""
        plan, start = self._plan, self._initial_weights()
        if plan.warm_up is None:
            raise RunError("This plan has no warm start, so the site gives none.")
        part = np.zeros(len(start) + 1, np.int32)
        if self.setup.name == plan.names[0]:
            change = warm_change(plan, self.spec(), start, self.setup.public)
            part = Ring32().vector(change, 1, 1)[0]
        if plan.privacy:
            return part
        return np.append(part, np.int32(len(self._holding.sentences)))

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

    def _conclude(self, step: RunStep, outcome: secagg.Step) -> str | None:
        """Returns a warning for the operator, if there is one."""
        total = outcome.total
        match step:
            case Sizes():
                self._take_total_size(0 if total is None else int(total[0]))
            case WarmStart():
                if total is None:
                    raise ProtocolError("order", "the warm start was skipped")
                if not self._plan.privacy:
                    self._take_total_size(int(total[-1]))
                    total = total[:-1]
                # The next sum opens only if every site has these same weights.
                start = self._initial_weights() + average(Ring32(), total, 1)
                self.state.model = GlobalModel.initial(start)
            case Census():
                census = outcome.announcement or b""
                check_announcement(census, step.max_words)
                self.state.census = census
            case Handover():
                if total is None:
                    raise ProtocolError("order", "the handover was skipped")
                return self._take_over(total)
            case Training():
                return self._end_round(step, outcome)
            case PoolScores():
                self.pooled_counts = [] if total is None else total.tolist()
                self.pooled_sites = len(outcome.sites)
        return None

    def _take_total_size(self, total_size: int) -> None:
        if total_size < len(self._holding.sentences):
            raise ProtocolError("total-size", "the sites' sizes add up to less than this one's")
        self.state.total_size = total_size

    def _take_over(self, total: Integers) -> str | None:
        plan, state, warm = self._plan, self.state, self.state.model
        if not (plan.continues and plan.continues.giver):
            raise RunError("This plan has no handover.")
        warning = check_handover(total, self.setup.carried, plan, self.setup.name)
        model, key, census = unpacked(total, plan)
        refuse_public_key(key)
        state.model, state.inherited_key, state.census = model, key, census
        # The rounds that the earlier run closed are over, whether or not the giver had their sums.
        model.round, model.steps = plan.continues.round, min(model.steps, plan.continues.round)
        if warm:
            split = self._kind().split
            split(model.weights)["table"][:] = split(warm.weights)["table"]
        return warning

    def _end_round(self, step: Training, outcome: secagg.Step) -> str | None:
        total, reason = outcome.total, outcome.fault and _SEAL_FAULTS[outcome.fault]
        objection = None if total is None else self._judge(total, len(outcome.sites))
        if objection:
            total, reason = None, f"its sum {objection}"
            if self._own_oddity:
                reason += f". The update of {self.setup.name}, at this site, {self._own_oddity}"
        self._own_oddity = None
        if total is None:
            self._model().skip()
        else:
            global_step(
                self._model(), self._updates().mean(total), self._plan.optimizer, self._kind().head
            )
        return f"Round {step.round} was skipped: {reason}." if reason else None

    def _judge(self, total: Integers, sites: int) -> str | None:
        plan, state = self._plan, self.state
        if not plan.gate:
            return None
        gate = Gate.of(plan, self._kind().size, state.total_size, plan.terms.size)
        found = gate.measure(total, sites == plan.terms.size)
        objection = gate.objection(found, state.accepted)
        if found and not objection:
            state.accepted, state.refused = with_another(state.accepted, found), 0
        elif state.refused + 1 < _MOST_REFUSED:
            state.refused += 1
        else:
            way_on = (
                "Each site's record says if its own updates were odd. `coordinator amend --remove` "
                "goes on without that site, and `site export` keeps the model."
                if plan.deployment
                else "Lower --learning-rate, or set gate = 0 in a --plan file, in a new run."
            )
            raise RunError(
                f"The gate has refused {_MOST_REFUSED} sums in a row. The last {objection}. "
                f"{way_on}"
            )
        return objection

    def _secure_sum(self, step: SumStep) -> secagg.Round:
        return self._schedule.secure_sum(step, word_count(self.state.census))

    def _state_digest(self, step: RunStep) -> bytes:
        """It must cover all that earlier sums can change about an upload.

        Otherwise sums forged for each site could silence all sites but one.
        """
        if isinstance(step, Preparation):
            return b""
        hasher = hashlib.sha256(self._model().weights.astype("<f4", copy=False).data)
        hasher.update(self.state.total_size.to_bytes(8, "big"))
        # These say what the table's rows mean.
        hasher.update((self.state.inherited_key or b"") + (self.state.census or b""))
        if self._plan.gate:
            hasher.update(np.array([self.state.refused, *chain(*self.state.accepted)], "<i8").data)
        return hasher.digest()

    def _kind(self) -> LocalModel:
        return model_for(self._plan.network, word_count(self.state.census))

    def _model(self) -> GlobalModel:
        if self.state.model is None:
            if self._plan.initial_model:
                raise RunError("The run's copy of its initial model is lost. Start a new run.")
            if self._plan.warm_up:
                raise ProtocolError("order", "a round was begun before the warm start")
            self.state.model = GlobalModel.initial(self._initial_weights())
        return self.state.model

    def _initial_weights(self) -> Weights:
        return self._kind().initial_weights(self._plan.seed, self._plan.network.initial_input_scale)

    def _updates(self) -> Updates:
        # Until a site has uploaded, a new key epoch may change the vocabulary's key.
        key = self.vocabulary_key()
        if key not in self._updates_by_key:
            self._updates_by_key = {key: self._make_updates()}
        return self._updates_by_key[key]

    def _make_updates(self) -> Updates:
        setup = self.setup
        seed = setup.training_secret or public_seed(self._plan, setup.name)
        return updates_for(
            self._plan, self.spec(), seed, self._holding, self.state.total_size, setup.device
        )

    def _log(self) -> secagg.Replay:
        log = self._protocol.replay()
        if log is None:
            raise InputError(
                "This run is under way, and the site's folder lacks its keys for it. Restore the "
                "folder, or start a new federation."
            )
        return log


def _reply(answer: secagg.Step, warning: str | None = None) -> Reply:
    return Reply(answer.send, answer.store, warning)
