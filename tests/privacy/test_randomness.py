import itertools
import secrets

import numpy as np
import pytest
from scipy import stats

from secfedner.privacy.noise import MAX_SIGMA, SecretRandom

DRAWS = 400_000


@pytest.fixture
def random(monkeypatch):
    """The real generator, on a known key so that a statistical test cannot fail by chance."""
    monkeypatch.setattr(secrets, "token_bytes", bytes)
    return SecretRandom()


def fit(draws, values, weights):
    """The p-value of a chi-square test, with the rare values in one bin."""
    expected = len(draws) * weights / weights.sum()
    common = expected >= 10
    counts = np.array([np.count_nonzero(draws == value) for value in values[common]])
    rest = len(draws) - counts.sum(), expected[~common].sum()
    return stats.chisquare([*counts, rest[0]], [*expected[common], rest[1]]).pvalue


@pytest.mark.parametrize("sigma", [1, 2, 7, 64])
def test_each_integer_has_the_discrete_gaussians_chance(random, sigma):
    values = np.arange(-12 * sigma, 12 * sigma + 1)
    draws = random.discrete_gaussian(sigma, DRAWS)
    assert fit(draws, values, np.exp(-(values**2) / (2 * sigma**2))) > 0.001
    assert fit(draws, values, np.exp(-(values**2) / (2 * (1.02 * sigma) ** 2))) < 0.001


def test_that_fit_tells_a_rounded_gaussian_from_a_discrete_one():
    values, rounded = np.arange(-12, 13), np.rint(np.random.default_rng(0).normal(size=DRAWS))
    assert fit(rounded, values, np.exp(-(values**2) / 2)) < 1e-9


@pytest.mark.parametrize("sigma", [255, 256, 100_003, MAX_SIGMA])
def test_wide_noise_has_a_gaussians_shape_and_no_pattern(random, sigma):
    integers = random.discrete_gaussian(sigma, DRAWS)
    draws, error = integers / sigma, 4 / DRAWS**0.5
    assert abs(draws.mean()) < error and abs(draws.var() - 1) < error * 2**0.5
    assert abs(stats.kurtosis(draws)) < error * 24**0.5
    assert stats.kstest(draws, "norm").pvalue > 0.001
    assert (
        stats.binomtest(int((abs(draws) > 3.5).sum()), DRAWS, 2 * stats.norm.sf(3.5)).pvalue > 1e-3
    )
    assert stats.chisquare(np.bincount(integers % 16)).pvalue > 0.001
    for series in (draws, draws**2):
        assert abs(np.corrcoef(series[1:], series[:-1])[0, 1]) < error


def test_noise_drawn_a_value_at_a_time_has_the_same_chances(random):
    draws = np.concatenate([random.discrete_gaussian(2, 1) for _ in range(2000)])
    values = np.arange(-24, 25)
    assert fit(draws, values, np.exp(-(values**2) / 8)) > 0.001
    assert len(random.discrete_gaussian(2, 0)) == 0


def test_a_sample_takes_each_unit_independently(random):
    samples = [random.poisson_sample(50, 0.2) for _ in range(4000)]
    sizes, values = np.array([len(sample) for sample in samples]), np.arange(51)
    assert fit(sizes, values, stats.binom.pmf(values, 50, 0.2)) > 0.001
    assert stats.chisquare(np.bincount(np.concatenate(samples))).pvalue > 0.001
    assert random.poisson_sample(7, 1.0).tolist() == list(range(7))
    assert len(random.poisson_sample(0, 0.5)) == 0


def test_no_two_generators_agree():
    draws = [SecretRandom().discrete_gaussian(1000, 20).tolist() for _ in range(5)]
    assert all(first != second for first, second in itertools.combinations(draws, 2))


@pytest.mark.parametrize("sigma", [0, -1, MAX_SIGMA + 1])
def test_a_sigma_that_the_integers_cannot_hold_is_refused(sigma):
    with pytest.raises(ValueError, match="out of range"):
        SecretRandom().discrete_gaussian(sigma, 1)
