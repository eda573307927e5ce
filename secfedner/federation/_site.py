"""A site of a federation: it trains locally, and steps the global model from each opened sum.

Like the protocol beneath it, it takes messages and returns messages. Its only I/O is to open an
encoder's cache.
"""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

from secfedner import secagg
from secfedner._data.document import Sentence
from secfedner._features.census import check_announcement, site_table
from secfedner._features.hashing import WordHasher
from secfedner._features.vectors import Vectors
from secfedner._model.bilstm_crf.layout import ParameterLayout
from secfedner._model.local_model import ModelSpec, layout_for
from secfedner.errors import ProtocolError, RunError
from secfedner.federation import _quantise, _schedule
from secfedner.federation._global_step import GlobalModel
from secfedner.federation._shared_state import SharedState
from secfedner.federation._updates import PrivateUpdates, WeightedUpdates, updates_for
from secfedner.plan import Plan


class Reply(NamedTuple):
    """Before `send` leaves, `store` must be on disk, and with `spends` a step in the ledger.

    `warning` is for the site's own operator.
    """

    send: bytes | None
    store: bytes | None
    warning: str | None = None
    spends: bool = False


class TrainingSite:
    def __init__(
        self,
        plan: Plan,
        name: str,
        identity: secagg.Identity,
        memory: bytes | None,
        sentences: Sequence[Sentence],
        vectors: Vectors | None,
        state: SharedState,
        unit_sizes: Sequence[int] = (),
        private_steps: int = 0,
        device: str = "cpu",
    ) -> None:
        """Under DP, the sentences come unit by unit, and the ledger allows `private_steps`."""
        self.state = state
        self._plan = plan
        self._name = name
        self._sentences = sentences
        self._vectors = vectors
        self._protocol = secagg.Site(_schedule.terms_for(plan), name, identity, memory)
        self._on_outcome: Callable[[secagg.Step], None] | None = None
        self._unit_sizes = unit_sizes
        self._private_steps = private_steps
        self._device = device

    def hello(self) -> Reply:
        return self._reply(self._protocol.hello())

    def receive(self, message: bytes) -> Reply:
        step = self._protocol.receive(message)
        if step.send is None and self._on_outcome:
            on_outcome, self._on_outcome = self._on_outcome, None
            # What fails here ends the protocol too, so nothing is sent after a refusal.
            with self._protocol._turn():
                on_outcome(step)
        return self._reply(step)

    def vocabulary_key(self) -> bytes:
        return self.state.inherited_key or self._protocol.shared_key("vocabulary")

    def give_size(self) -> Reply:
        self._refuse_under_privacy()
        self._on_outcome = self._keep_total_size
        return self._reply(self._protocol.begin(_schedule.SIZES, [len(self._sentences)]))

    def give_words(self) -> Reply:
        self._refuse_under_privacy()
        words = (word for sentence in self._sentences for word in sentence.words)
        hasher, max_words = WordHasher(self.vocabulary_key()), self._plan.census_max_words or 0
        table = site_table(words, hasher, max_words)
        self._on_outcome = self._keep_census
        return self._reply(self._protocol.begin(_schedule.census_round(self._plan), table))

    def train(self) -> Reply:
        """Train for the next round, and give the update to the secure sum."""
        model, is_private = self._model(), self._plan.epsilon is not None
        if is_private:
            if self._private_steps < 1:
                raise RunError(f"{self._name} has spent its privacy budget, and sends no more.")
            self._private_steps -= 1
        vector, warning = self._updates.make(model)
        return self._begin_round(vector)._replace(
            warning=warning and f"{self._name}, round {model.round + 1}: {warning}",
            spends=is_private,
        )

    def sit_out(self) -> Reply:
        """Give nothing to the next round, but follow its outcome."""
        return self._begin_round(None)

    def sign_model(self) -> Reply:
        return self._reply(self._protocol.confirm(self._state_digest()))

    def _refuse_under_privacy(self) -> None:
        if self._plan.epsilon is not None:
            raise RunError("Under differential privacy, a site gives nothing without noise.")

    def _model(self) -> GlobalModel:
        if self.state.model is None:
            if self._plan.initial_model:
                raise RunError("The run's copy of its initial model is lost. Start a new run.")
            weights = self._layout.initial_weights(self._plan.seed, self._plan.initial_input_scale)
            self.state.model = GlobalModel.initial(weights)
        return self.state.model

    @cached_property
    def _layout(self) -> ParameterLayout:
        """The census, if there is one, has ended before the model is first needed."""
        return layout_for(self._plan, self.state.census)

    @cached_property
    def _updates(self) -> WeightedUpdates | PrivateUpdates:
        plan, state = self._plan, self.state
        index = sorted(plan.roster or ()).index(self._name)
        return updates_for(
            plan,
            self.spec(),
            index,
            self._sentences,
            self._unit_sizes,
            state.total_size,
            self._device,
        )

    def spec(self) -> ModelSpec:
        plan = self._plan
        spec = ModelSpec.of(plan, self._vectors, self.vocabulary_key(), self.state.census)
        return replace(spec, unannotated=plan._site(self._name).unannotated or ())

    def _begin_round(self, vector: _quantise.Integers | None) -> Reply:
        model = self._model()
        round = _schedule.training_round(self._plan, model.round + 1, len(model.weights))
        self._on_outcome = self._step_model
        return self._reply(self._protocol.begin(round, vector, self._state_digest()))

    def _keep_total_size(self, outcome: secagg.Step) -> None:
        total_size = 0 if outcome.total is None else int(outcome.total[0])
        if total_size < len(self._sentences):
            raise ProtocolError("total-size", "the sites' sizes add up to less than this one's")
        self.state.total_size = total_size

    def _keep_census(self, outcome: secagg.Step) -> None:
        census = outcome.announcement or b""
        check_announcement(census, self._plan.census_max_words or 0)
        self.state.census = census

    def _step_model(self, outcome: secagg.Step) -> None:
        model, plan = self._model(), self._plan
        if outcome.total is None:
            model.skip()
            return
        delta = self._updates.mean(outcome.total)
        if plan.global_step == "adam":
            model.adam_step(delta, plan, self._layout.head)
        else:
            model.plain_step(delta)

    def _state_digest(self) -> bytes:
        """It must cover all that earlier sums can change about an upload.

        Otherwise sums forged for each site could silence all sites but one.
        """
        hasher = hashlib.sha256(self._model().weights.astype("<f4", copy=False).data)
        hasher.update(self.state.total_size.to_bytes(8, "big"))
        # These say what the table's rows mean.
        hasher.update((self.state.inherited_key or b"") + (self.state.census or b""))
        return hasher.digest()

    @staticmethod
    def _reply(step: secagg.Step) -> Reply:
        return Reply(step.send, step.store)
