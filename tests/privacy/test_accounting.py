import subprocess
import sys

import pytest
from dp_accounting.gaussian_mechanism import get_epsilon_gaussian
from dp_accounting.pld import privacy_loss_distribution as pld
from opacus.accountants import PRVAccountant

from secfedner import InputError
from secfedner.auditing.second_accountant import second_opinion
from secfedner.privacy.accountant import (
    DRIFT,
    PrivacyEvent,
    calibrate,
    epsilon_of,
    statement,
    steps_within,
)


def pld_epsilon(spends, delta, interval, pessimistic):
    """dp-accounting's bound from above, or from below. The true ε lies between the two."""
    total = pld.identity(interval, pessimistic)
    for noise, rate, steps in spends:
        step = pld.from_gaussian_mechanism(
            noise,
            sampling_prob=rate,
            value_discretization_interval=interval,
            pessimistic_estimate=pessimistic,
            use_connect_dots=pessimistic,
        )
        total = total.compose(step.self_compose(steps))
    return total.get_epsilon_for_delta(delta)


@pytest.mark.filterwarnings("ignore:Optimal order", "ignore::RuntimeWarning")
@pytest.mark.parametrize(
    ("spends", "delta"),
    [
        ([(2.0, 0.1, 300)], 1e-5),
        ([(1.28, 0.12, 200)], 1e-5),
        ([(6.5, 0.12, 200)], 1e-5),
        ([(50.0, 0.12, 200)], 1e-5),
        ([(10.0, 0.46, 200)], 1e-5),
        ([(8.5, 1.0, 200)], 1e-5),
        ([(1.0, 0.01, 1000)], 1e-8),
        ([(2.5, 0.12, 1)], 1e-5),
        ([(2.0, 0.1, 100), (5.0, 0.3, 50), (9.0, 1.0, 10), (2.0, 0.1, 30)], 1e-6),
    ],
)
def test_epsilon_is_within_1_percent_of_opacuss_and_never_below_the_truth(spends, delta):
    ours = epsilon_of([PrivacyEvent(*spend) for spend in spends], delta)
    opacus, error = PRVAccountant(), ours / 500
    opacus.history = spends
    theirs = opacus.get_epsilon(delta, eps_error=error)
    assert theirs - 2 * error <= ours <= 1.01 * theirs
    assert pld_epsilon(spends, delta, ours / 3000, False) <= ours


# Each ε is what release 0.2.0 gave, so a stored plan may claim it.
@pytest.mark.parametrize(
    ("spend", "delta", "released"),
    [
        ((2.0, 0.1, 300), 1e-5, 4.2018),
        ((2.5, 0.12, 1), 1e-5, 0.2918),
        ((300.0, 0.12, 200), 1e-5, 0.014534),
        ((0.5, 1e-3, 1000), 1e-7, 5.1969),
        ((1.0, 0.12, 200), 0.2, 3.0403),
        ((0.4, 0.12, 200), 1e-5, 92.741),
        ((0.36, 1.0, 150), 1e-5, 748.35),
        ((0.3, 0.5, 2000), 1e-5, 5243.3),
        ((0.6, 0.12, 200), 1e-11, 55.636),
        ((2.0, 0.12, 200), 1e-14, 8.276),
        ((0.8, 0.12, 200), 1e-14, 37.329),
    ],
)
def test_the_noise_of_a_stored_plan_is_still_within_its_epsilon(spend, delta, released):
    assert 0.9 * released < epsilon_of([PrivacyEvent(*spend)], delta) <= DRIFT * released


@pytest.mark.parametrize("spend", [(2.0, 0.1, 300), (50.0, 0.12, 200), (8.5, 1.0, 200)])
def test_the_second_accountant_confirms_a_true_bound_and_replaces_a_low_one(spend, monkeypatch):
    spend = PrivacyEvent(*spend)
    true = epsilon_of([spend], 1e-5)
    assert second_opinion(spend, 1e-5) == true
    monkeypatch.setattr("secfedner.auditing.second_accountant.epsilon_of", lambda *_: 0.97 * true)
    assert true < second_opinion(spend, 1e-5) < 1.02 * true


@pytest.mark.parametrize(
    ("spend", "delta"), [((2.0, 0.1, 300), 1e-14), ((0.1, 1.0, 50), 1e-5), ((0.3, 1.0, 900), 1e-5)]
)
def test_beyond_its_range_the_second_accountant_confirms_nothing(spend, delta):
    assert second_opinion(PrivacyEvent(*spend), delta) is None


@pytest.mark.parametrize(
    ("spend", "delta"),
    [
        ((0.3, 1.0, 200), 1e-5),
        ((0.3, 0.5, 2000), 1e-5),
        ((20.0, 1.0, 300), 1e-13),
        ((20.0, 1.0, 300), 1e-30),
        ((1e4, 1.0, 1), 1e-8),
    ],
)
def test_at_the_extremes_epsilon_is_still_an_upper_bound(spend, delta):
    ours, (noise, rate, steps) = epsilon_of([PrivacyEvent(*spend)], delta), spend
    if rate == 1:
        floor = get_epsilon_gaussian(noise / steps**0.5, delta)
    else:
        floor = pld_epsilon([spend], delta, ours / 30_000, False)
    assert 0 < floor <= ours < max(3 * floor, 0.02)


def test_nothing_spent_costs_nothing():
    assert epsilon_of([], 1e-5) == epsilon_of([PrivacyEvent(1.0, 0.1, 0)], 1e-5) == 0


@pytest.mark.parametrize(
    ("target", "rate", "steps"), [(8, 0.12, 200), (1, 0.12, 200), (0.2, 1.0, 3), (3, 0.5, 1)]
)
def test_the_calibrated_noise_spends_just_under_the_target(target, rate, steps):
    spend = PrivacyEvent(calibrate(target, 1e-5, rate, steps), rate, steps)
    assert 0.99 * target < epsilon_of([spend], 1e-5) <= target


def test_a_huge_epsilon_still_gets_noise_and_a_hopeless_one_is_refused():
    assert calibrate(1e6, 1e-5, 1.0, 10) == 0.3
    with pytest.raises(InputError, match="No usable noise"):
        calibrate(1e-5, 1e-9, 1.0, 1000)


def test_a_limit_allows_the_most_steps_that_fit():
    earlier, wanted = [PrivacyEvent(4.0, 1.0, 5)], PrivacyEvent(3.0, 1.0, 40)
    steps = steps_within(4.0, 1e-5, earlier, wanted)
    fits, passes = (
        epsilon_of([*earlier, wanted._replace(steps=n)], 1e-5) for n in (steps, steps + 1)
    )
    assert steps and fits <= 4.0 < passes
    assert steps_within(1.0, 1e-5, earlier, wanted) == 0
    assert steps_within(100.0, 1e-5, earlier, wanted) == 40


def test_an_epsilon_is_shown_rounded_up_with_its_delta_and_unit():
    assert statement(2.9901, 1e-5, "sentence") == "ε ≤ 3 (δ = 1e-05, per sentence)"
    assert statement(0.1, 1e-5, "site").startswith("ε ≤ 0.1 ")
    assert statement(0.012301, 1e-5, "site").startswith("ε ≤ 0.0124 ")


def test_accounting_leaves_the_programs_logging_alone():
    code = (
        "import logging; from secfedner.privacy.accountant import PrivacyEvent;"
        "from secfedner.auditing.second_accountant import second_opinion;"
        "assert second_opinion(PrivacyEvent(2.0, 0.5, 1), 1e-5);"
        "print(logging.root.handlers, logging.root.level)"
    )
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("[] 30\n", "")
