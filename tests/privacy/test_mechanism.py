"""The real path: sample, clip, quantise, noise, mask, sum and open."""

import secrets

import numpy as np
import pytest
from runs import SITES, private_plan, resolved, site_of

from secfedner import InputError, RunError
from secfedner.data.document import Sentence, Span
from secfedner.data.partition import units_of
from secfedner.models.kinds import model_for
from secfedner.privacy.noise import Mechanism, SecretRandom
from secfedner.runs.state import GlobalModel, SharedState
from secfedner.secagg import Coordinator, Identity
from secfedner.train.schedule import Census, Schedule, Sizes, Training
from secfedner.train.updates import PrivateUpdates

NOISE = 1.5
LONG = Sentence(("Ada",) * 3000, tuple(Span(i, i + 1, "PER") for i in range(0, 3000, 2)))
ODD = Sentence(("", "\0", "x" * 5000, "\ud800"), (Span(0, 4, "LOC"),))
EXTRA = {"ordinary": SITES[0][0].sentences, "huge": (LONG, LONG), "odd": (ODD,) * 3}


class Federation:
    """Training sites and a coordinator, for one round."""

    def __init__(self, shares, weights=lambda initial: initial, **settings):
        identities = {f"s{index}": Identity() for index in range(len(shares))}
        counts = {} if settings.get("dp_unit") == "site" else {"dp_units": 20, "sample_rate": 1.0}
        # The gate would skip a sum in which `same_noise` has given every site the same noise.
        settings = {"gate": 0.0} | counts | settings
        plan = private_plan(clients=len(shares), noise_multiplier=NOISE, **settings)
        self.plan = resolved(plan, identities)
        model = model_for(self.plan.network)
        self.mechanism, self.sites = Mechanism.of(self.plan.privacy, model.size), {}
        for (name, identity), units in zip(identities.items(), shares, strict=True):
            state = SharedState(model=GlobalModel.initial(weights(model.initial_weights(1))))
            sentences, sizes = [s for unit in units for s in unit], list(map(len, units))
            site = site_of(self.plan, name, identity, sentences, None, state, sizes, 1)
            # Neighbouring runs must hash their words alike.
            site.vocabulary_key = lambda: bytes(32)
            self.sites[name] = site
        self.coordinator = Coordinator(self.plan.terms)
        self._relay({name: site.open_epoch() for name, site in self.sites.items()})

    def opened_sum(self, absent=()):
        Schedule(self.plan).open(self.coordinator, step := Training(1), 0)
        sums, mean = [], PrivateUpdates.mean
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(PrivateUpdates, "mean", lambda u, t: sums.append(t.copy()) or mean(u, t))
            sites = self.sites.items()
            self._relay({n: (s.sit_out if n in absent else s.begin)(step) for n, s in sites})
        return sums[0].astype(np.int64)

    def _relay(self, replies):
        while self.coordinator.waiting_for:
            for reply in replies.values():
                if reply.send:
                    self.coordinator.receive(reply.send)
            replies = {n: self.sites[n].receive(b) for n, b in self.coordinator.close().items()}


@pytest.fixture
def same_noise(monkeypatch):
    """Real noise, but the same in both of two neighbouring runs, so that it cancels."""
    draw, drawn = SecretRandom.discrete_gaussian, {}
    monkeypatch.setattr(
        SecretRandom,
        "discrete_gaussian",
        lambda random, *shape: drawn.setdefault(shape, draw(random, *shape)).copy(),
    )


def with_nan(weights):
    weights[::97] = np.nan
    return weights


WEIGHTS = {
    "initial": lambda weights: weights,
    "large": lambda weights: weights * 30,
    "huge": lambda weights: weights * 1e30,
    "tiny": lambda weights: weights * 1e-30,
    "nan": with_nan,
}


@pytest.mark.parametrize("weights", WEIGHTS)
@pytest.mark.parametrize("unit", ["sentence", "document", "site"])
def test_one_more_unit_moves_the_sum_by_at_most_the_sensitivity(unit, weights, same_noise):
    kind = "document" if unit == "document" else "sentence"
    shares = [units_of(site[:2], kind) for site in SITES[:3]]
    # A site as the unit is present or empty.
    shares[0] = [] if unit == "site" else shares[0]
    settings = {"weights": WEIGHTS[weights], "dp_unit": unit, "clip_norm": 0.01}
    without = Federation(shares, **settings)
    before, moves = without.opened_sum(), []
    for extra in EXTRA.values():
        added = extra[:1] if unit == "sentence" else extra
        after = Federation([[added, *shares[0]], *shares[1:]], **settings).opened_sum()
        moves.append(np.linalg.norm(after - before) / without.mechanism.sensitivity)
    assert max(moves) <= 1
    # With huge or NaN weights no gradient is finite. Otherwise the bound must be nearly met.
    if weights in ("initial", "tiny"):
        assert min(moves) > 0.98
    elif weights == "large":
        assert max(moves) > 0.9


def test_the_first_unit_at_an_empty_site_moves_the_sum_by_at_most_the_sensitivity(same_noise):
    empty = Federation([[], [], []])
    move = Federation([[(LONG,)], [], []]).opened_sum() - empty.opened_sum()
    assert 0.98 < np.linalg.norm(move) / empty.mechanism.sensitivity <= 1


@pytest.mark.parametrize(
    ("sites", "settings", "sources"),
    [
        (3, {}, 2),
        (8, {"max_dropouts": 2, "colluders": 3}, 3),
        (4, {"dp_unit": "site"}, 3),
        (4, {"dp_noise": "local", "colluders": 2}, 1),
        (3, {"dp_noise": "local", "secure_agg": False}, 1),
        (1, {}, 1),
    ],
)
def test_the_noise_left_after_dropouts_and_colluders_has_the_stated_variance(
    sites, settings, sources, monkeypatch
):
    noises, draw = [], SecretRandom.discrete_gaussian
    keys = (bytes([number]) * 32 for number in range(256))

    def recorded(_, *shape):
        with monkeypatch.context() as patch:
            patch.setattr(secrets, "token_bytes", lambda _: next(keys))
            noises.append(draw(SecretRandom(), *shape))
        return noises[-1]

    monkeypatch.setattr(SecretRandom, "discrete_gaussian", recorded)
    federation = Federation([[]] * sites, table_rows=20_000, **settings)
    plan, mechanism = federation.plan, federation.mechanism
    total = federation.opened_sum(absent=list(federation.sites)[: plan.max_dropouts])
    # Local noise must hold even against all the other sites together.
    known = plan.colluders if plan.dp_noise == "shared" and sites > 1 else len(noises) - 1
    left = total - sum(noises[:known])
    stated = (NOISE * mechanism.sensitivity) ** 2
    assert len(noises) - known == sources
    assert stated <= sources * (mechanism.sigma - 1) ** 2 < 1.001 * stated
    assert left.var() / stated == pytest.approx(1, abs=3.5 * (2 / len(left)) ** 0.5)
    assert np.count_nonzero(left) > 0.999 * len(left)


def test_a_site_samples_at_the_plans_rate(monkeypatch, same_noise):
    monkeypatch.setattr(secrets, "token_bytes", bytes)
    copies = [[(SITES[0][0].sentences[0],)] * 2000]
    settings = {"dp_units": 2000, "sample_rate": 0.1, "clip_norm": 0.01}
    empty = Federation([[]], **settings)
    move = Federation(copies, **settings).opened_sum() - empty.opened_sum()
    assert np.linalg.norm(move) / empty.mechanism.sensitivity == pytest.approx(200, abs=45)


def test_a_site_sends_nothing_beyond_its_steps_and_nothing_without_noise():
    federation = Federation([[], [], []])
    federation.opened_sum()
    site = federation.sites["s0"]
    for step, reason in ((Training(2), "budget"), (Sizes(), "noise"), (Census(3, 9), "noise")):
        with pytest.raises(RunError, match=reason):
            site.begin(step)


def test_values_out_of_range_are_clamped_and_counted_and_nan_is_never_sent():
    mechanism = Federation([[], [], []]).mechanism
    vector, clamped = mechanism.release(np.array([1e30, -1e30, 0.0]))
    assert clamped == 2
    assert np.abs(vector - np.array([1, -1, 0]) * (2**30 // 3)).max() < 10 * mechanism.sigma
    with pytest.raises(RunError, match="not finite"):
        mechanism.release(np.array([np.nan]))


@pytest.mark.parametrize("clients", [1, 3, 1024])
@pytest.mark.parametrize("noise", [0.3, 2.0, 1000.0])
@pytest.mark.parametrize("units", [1, 10**4, 10**9])
def test_the_sum_fits_in_32_bits_for_any_plan_that_is_accepted(clients, noise, units):
    plan = private_plan(clients=clients, noise_multiplier=noise, dp_units=units)
    mechanism = Mechanism.of(resolved(plan).privacy, 50_000)
    assert clients * mechanism.bound + 64 * mechanism.sigma * clients**0.5 <= 2**31
    assert mechanism.sensitivity == pytest.approx(mechanism.scale * plan.clip_norm + 50_000**0.5)


def test_noise_that_cannot_fit_is_refused():
    with pytest.raises(InputError, match="does not fit"):
        Mechanism.of(resolved(private_plan(noise_multiplier=9e4, dp_units=100)).privacy, 10**7)
