"""Run a plan through the real protocol in memory. It writes no key, model or ledger.

The parties have a tap on what they receive, and switches that remove a protection. Only
`audit --measure` builds them, so no plan or flag of a real run can reach the switches.
"""

import hashlib
import hmac
import secrets
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

import mmh3
import numpy as np
from numpy.typing import ArrayLike, NDArray

from secfedner import secagg
from secfedner._progress import Progress
from secfedner.data.document import text_of
from secfedner.models.local_model import ModelSpec, Weights
from secfedner.plan.plan import Plan
from secfedner.plan.resolve import DataSummary, resolve_simulation
from secfedner.plan.resolved import ResolvedPlan
from secfedner.plan.settings import Settings
from secfedner.privacy.noise import Floats, Mechanism, clipped
from secfedner.runs.folder import TRAINING_SECRET_BYTES
from secfedner.runs.state import GlobalModel, SharedState
from secfedner.secagg._masks import Scope, Vector, negated
from secfedner.secagg._memory import Memory
from secfedner.secagg._messages import Upload
from secfedner.secagg._wire import decode
from secfedner.train.checkpoint import no_step_taken
from secfedner.train.compute import ComputeOptions
from secfedner.train.corpus import Holding
from secfedner.train.job import Job
from secfedner.train.rings import Integers, ring_for
from secfedner.train.schedule import RunStep, SumStep, Training
from secfedner.train.simulate import SimulatedFederation, simulated_dropouts
from secfedner.train.site import FederatedSite, Reply, SiteSetup
from secfedner.train.updates import (
    PrivateUpdates,
    SampledUnits,
    Update,
    Updates,
    WholeSite,
    public_seed,
    units_for,
)
from secfedner.train.workers import SitePool, call
from secfedner.vocab.hashing import WordHasher, utf8

# A canary's gradient is this many times the clip norm, so a clip that fails would show.
_OVERSIZE = 100


@dataclass(frozen=True, repr=False)
class SiteSecrets:
    """What a run would draw afresh, for runs that are to be compared."""

    training: bytes
    vocabulary_key: bytes | None = None

    def of_site(self, name: str) -> bytes:
        return hmac.digest(self.training, name.encode(), "sha256")[:TRAINING_SECRET_BYTES]


class UnkeyedHasher(WordHasher):
    """The naive scheme: anyone can work out a word's rows."""

    def hash(self, kind: str, text: str) -> bytes:
        return mmh3.hash_bytes(kind.encode() + b"\0" + utf8(text))


class UnkeyedSpec(ModelSpec):
    """The model's spec as someone without the vocabulary key would try it."""

    def hasher(self, key: bytes) -> WordHasher:
        return UnkeyedHasher(bytes(32))


class GradientCanaries:
    """Units whose gradient is zero, except at one weight each."""

    is_batched = True

    def __init__(self, places: NDArray[np.int64], weights: int) -> None:
        self._places, self._weights = places, weights

    def __len__(self) -> int:
        return len(self._places)

    def load(self, weights: Weights) -> None:
        """A canary is the same whatever the model is."""

    def clipped_sum(self, units: NDArray[np.int64], norm: float) -> Floats:
        total = np.zeros(self._weights)
        total[self._places[units]] = clipped(np.array([-_OVERSIZE * norm]), norm)
        return total


class RecordedSums(PrivateUpdates):
    """It records each clipped sum as it is before the noise, and gives zeros in its place.

    The noise would move the model otherwise in each run, and later sums with it.
    """

    def __init__(
        self, mechanism: Mechanism, units: SampledUnits | WholeSite, digests: list[bytes]
    ) -> None:
        super().__init__(mechanism, units)
        self._digests = digests

    def make(self, model: GlobalModel) -> Update:
        total = self._units.clipped_sum(model, self._mechanism.clip_norm)
        self._digests.append(_digest(total))
        return np.zeros(len(total), np.int32), None


def _digest(vector: NDArray[Any]) -> bytes:
    return hashlib.sha256(vector.tobytes()).digest()


class InstrumentedSite(FederatedSite):
    """A real site that shows what it sent and read, and whose protections can be switched off."""

    _is_unkeyed = False
    _canaries: NDArray[np.int64] | None = None
    _noise_factor = 1.0
    _own: Integers | None = None
    _digests: list[bytes] | None = None

    def use_no_key(self) -> None:
        self._is_unkeyed = True

    def hold_only_canaries(self, places: NDArray[np.int64], noise_factor: float) -> None:
        self._canaries, self._noise_factor = places, noise_factor

    def use_no_noise(self) -> None:
        self._noise_factor = 0.0

    def record_uploads(self) -> None:
        """Under differential privacy, it records the clipped sum of all its units instead."""
        self._digests = []

    def recorded_uploads(self) -> list[bytes]:
        """A digest of each, from before its masks."""
        return self._digests or []

    def own_part(self) -> Integers | None:
        """What this site gave to the last sum, if it is in it."""
        return self._own if self.setup.name in self._outcome.sites else None

    def opened_sum(self) -> Integers | None:
        return self._outcome.total

    def spec(self) -> ModelSpec:
        real = super().spec()
        return UnkeyedSpec(**vars(real)) if self._is_unkeyed else real

    def _make_updates(self) -> Updates:
        plan, privacy, setup = self._plan, self._plan.privacy, self.setup
        is_switched = self._canaries is not None or self._digests is not None
        if not privacy or not (is_switched or self._noise_factor != 1):
            return super()._make_updates()
        size = self._kind().size
        mechanism = Mechanism.of(privacy, size)
        mechanism = replace(mechanism, sigma=max(int(mechanism.sigma * self._noise_factor), 1))
        if self._canaries is not None:
            canaries = SampledUnits(GradientCanaries(self._canaries, size), privacy)
            return PrivateUpdates(mechanism, canaries)
        if self._digests is not None:
            privacy = replace(privacy, sample_rate=1.0)
        seed = setup.training_secret or public_seed(plan, setup.name)
        units = units_for(plan, privacy, self.spec(), seed, self._holding, setup.device)
        if self._digests is not None:
            return RecordedSums(mechanism, units, self._digests)
        return PrivateUpdates(mechanism, units)

    def _give(self, step: SumStep, vector: ArrayLike | None) -> Reply:
        self._own = None if vector is None else np.asarray(vector, np.int32)
        if self._digests is not None and vector is not None and not self._plan.privacy:
            self._digests.append(_digest(np.asarray(vector)))
        return super()._give(step, vector)

    def _conclude(self, step: RunStep, outcome: secagg.Step) -> str | None:
        self._outcome = outcome
        return super()._conclude(step, outcome)


class TappedCoordinator(secagg.Coordinator):
    """It keeps one site's last upload, as the bytes that arrived, and the census's sum."""

    def __init__(self, terms: secagg.Terms, watched: int) -> None:
        super().__init__(terms)
        self._watched = watched
        self._upload: Upload | None = None
        self.census_sum: NDArray[np.int32] | None = None

    def begin(self, round: secagg.Round, announce: Callable[[Any], bytes] | None = None) -> None:
        def noting(total: NDArray[np.int32]) -> bytes:
            self.census_sum = total.copy()
            return announce(total) if announce else b""

        self._upload, self.round_number = None, round.number
        super().begin(round, announce and noting)

    def receive(self, message: bytes) -> None:
        super().receive(message)
        read = decode(message)
        if read.sender == self._watched and isinstance(read.body, Upload):
            self._upload = read.body

    def upload(self) -> Vector | None:
        return Vector(np.frombuffer(self._upload.vector, np.uint8).copy()) if self._upload else None

    def scope(self) -> Scope:
        """What this round's pads are derived from, beside the group secret."""
        state = self._state or b""
        return Scope(self._terms.digest, self._channel.epoch, self._round, self._cohort, state)


@contextmanager
def audit_run(
    settings: Settings,
    holdings: Sequence[Holding],
    compute: ComputeOptions,
    progress: Progress,
    *,
    job: Job | None = None,
    fixed: SiteSecrets | None = None,
    has_public_order: bool = False,
) -> Iterator["AuditRun"]:
    """A new run of these settings, with a site for each holding and, as when deployed, a secret.

    The `job` has the vectors, the encoder and the public text, if the settings need any.
    """
    # The gate could end a run whose protection fails, and that is what the audit must report.
    ungated = Plan.draft(**settings.given | {"gate": 0.0})
    plan, identities = resolve_simulation(ungated, DataSummary(len(holdings)), {})
    fixed = fixed or SiteSecrets(secrets.token_bytes(TRAINING_SECRET_BYTES))
    setups = [
        SiteSetup(
            plan=plan,
            name=name,
            identity=identities[name],
            protocol_memory=None,
            holding=holding,
            state=SharedState(inherited_key=fixed.vocabulary_key),
            private_steps=plan.rounds,
            device=compute.device,
            training_secret=None if has_public_order else fixed.of_site(name),
            features=str(compute.features) if compute.features else None,
        )
        for name, holding in zip(plan.names, holdings, strict=True)
    ]
    if job and plan.warm_up:
        setups[0] = replace(setups[0], public=job.public)
    if job and job.encoder:
        read = [
            holding.as_read(plan.data, setup.training_secret or public_seed(plan, setup.name))
            for setup, holding in zip(setups, holdings, strict=True)
        ]
        texts = list(map(text_of, (*read, setups[0].public)))
        job.encoder.prepare(texts, compute.threads, compute.device, progress)
    with SitePool(setups, compute.processes(plan), InstrumentedSite).running() as sites:
        yield AuditRun(plan, sites, [len(own) for own, _ in holdings], progress, job)


class AuditRun:
    """The last site is the one that is watched, and the first ones watch."""

    def __init__(
        self,
        plan: ResolvedPlan,
        sites: SitePool,
        sizes: list[int],
        progress: Progress,
        job: Job | None,
    ) -> None:
        self._assets = (job.assets.vectors, job.encoder) if job else (None, None)
        self.plan, self.sizes, self._sites, self._progress = plan, sizes, sites, progress
        self.coordinator = TappedCoordinator(plan.terms, len(plan.names) - 1)
        self._is_unkeyed, self._memory = False, b""
        self._warm_start: Weights | None = None
        self._federation = SimulatedFederation(plan, sites, self.coordinator, self._release)

    def use_no_key(self) -> None:
        self._is_unkeyed = True
        list(self._sites.run(call(InstrumentedSite.use_no_key, self.plan.names)))

    def use_no_noise(self) -> None:
        list(self._sites.run(call(InstrumentedSite.use_no_noise, self.plan.names)))

    def record_uploads(self) -> None:
        list(self._sites.run(call(InstrumentedSite.record_uploads, self.plan.names)))

    def recorded_uploads(self) -> list[bytes]:
        """Their digests, site by site."""
        by_site = dict(self._sites.run(call(InstrumentedSite.recorded_uploads, self.plan.names)))
        return [digest for name in self.plan.names for digest in by_site[name]]

    def hold_only_canaries(self, places: NDArray[np.int64], noise_factor: float) -> None:
        """The watched site gets them, and the others nothing."""
        names, hold = self.plan.names, InstrumentedSite.hold_only_canaries
        others = call(hold, names[:-1], places[:0], noise_factor)
        watched = call(hold, names[-1:], places, noise_factor)
        list(self._sites.run(others, watched))

    def prepare(self) -> ModelSpec:
        """Take the steps before training. The spec is the sites' own, with the job's assets."""
        spec = self._federation.prepare(*self._assets, Progress())
        self._size, start = spec.model.size, self._federation.state.model
        self._warm_start = start.weights if start and self.plan.model == "linear" else None
        return UnkeyedSpec(**vars(spec)) if self._is_unkeyed else spec

    def rounds(
        self, task: str, always_absent: Sequence[str] | None = None, most: int | None = None
    ) -> Iterator[int]:
        """Pause after each round. Without `always_absent`, sites drop out as the plan says."""
        for step in islice(self._federation.remaining(), most):
            if not isinstance(step, Training):
                return
            absent = dict.fromkeys(always_absent or (), 0)
            dropouts = simulated_dropouts(self.plan, step) if always_absent is None else absent
            self._federation.take(step, dropouts)
            yield step.round
            self._progress.advance(task, step.round, most or self.plan.rounds)

    def others_sum(self, insiders: int) -> Integers | None:
        """The last sum, less the parts of the first `insiders` sites. None if it was skipped."""
        total = self._sites.ask(InstrumentedSite.opened_sum, self.plan.names[0])
        if total is None:
            return None
        parts = self._sites.run(call(InstrumentedSite.own_part, self.plan.names[:insiders]))
        rest: Integers = total - sum(part for _, part in parts if part is not None)
        return self.values(rest)

    def values(self, words: Integers | None) -> Integers | None:
        """What an upload or a sum says of each weight."""
        if words is None or self.plan.privacy:
            return words
        ring = ring_for(self.plan, self._size, self._federation.state.total_size)
        return ring.values(words)

    def watched_part(self) -> Integers | None:
        """The words that the watched site really gave, which no observer is told."""
        return self._sites.ask(InstrumentedSite.own_part, self.plan.names[-1])

    def upload(self) -> Integers | None:
        """The words of the watched site's last upload, as the coordinator got them."""
        vector = self.coordinator.upload()
        return None if vector is None else vector.signed

    def upload_without_pad(self) -> Integers | None:
        """What the first site's stored group secret makes of that upload."""
        terms, vector = self.plan.terms, self.coordinator.upload()
        if vector is None:
            return None
        group = terms.masked and Memory.restore(self._memory, terms.digest, terms.names[0]).group
        if group:
            keys = group.of_round(self.coordinator.round_number)
            pads = self.coordinator.scope().pads(keys.pad_key, [terms.size - 1])
            vector.add_streams(negated(pads))
        return vector.signed

    @property
    def has_stepped(self) -> bool:
        model = self._federation.state.model
        return model is not None and model.steps > 0

    def weights(self) -> Weights:
        model = self._federation.state.model
        if model is None or not model.steps:
            raise no_step_taken(self.plan, self.plan.rounds)
        return model.weights

    def learnt(self) -> Weights:
        """The weights, less a linear model's warm start, which would hide the rows that moved.

        Whoever holds the model has its key, and so can train that start again.
        """
        return self.weights() if self._warm_start is None else self.weights() - self._warm_start

    def _release(self, name: str, reply: Reply) -> bytes | None:
        """Nothing is stored or charged. The first site's memory is what a colluder holds."""
        if name == self.plan.names[0] and reply.store:
            self._memory = reply.store
        if reply.warning:
            self._progress.warn(reply.warning)
        return reply.send
