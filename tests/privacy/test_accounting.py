import subprocess
import sys

import pytest
from dp_accounting.gaussian_mechanism import get_epsilon_gaussian
from dp_accounting.pld import privacy_loss_distribution as pld

from secfedner import InputError
from secfedner.auditing.review import recheck
from secfedner.privacy.accountant import (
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
def test_epsilon_is_within_2_percent_of_dp_accountings_and_never_below_it(spends, delta):
    ours = epsilon_of([PrivacyEvent(*spend) for spend in spends], delta)
    theirs = pld_epsilon(spends, delta, ours / 3000, True)
    assert theirs <= ours <= 1.02 * theirs
    assert recheck([PrivacyEvent(*spend) for spend in spends], delta) == pytest.approx(
        theirs, rel=0.002
    )


@pytest.mark.parametrize(
    ("spend", "delta"), [((2.0, 0.1, 300), 1e-14), ((0.1, 1.0, 50), 1e-5), ((0.3, 1.0, 900), 1e-5)]
)
def test_beyond_its_grid_the_second_accountant_gives_the_firsts_bound(spend, delta):
    assert recheck([PrivacyEvent(*spend)], delta) == epsilon_of([PrivacyEvent(*spend)], delta)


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
        "import logging; from secfedner.privacy.accountant import PrivacyEvent, epsilon_of;"
        "epsilon_of([PrivacyEvent(2.0, 1.0, 1)], 1e-5);"
        "print(logging.root.handlers, logging.root.level)"
    )
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("[] 30\n", "")
