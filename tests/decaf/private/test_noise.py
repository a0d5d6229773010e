"""The accounts, against reckonings that share no code with OpenDP's."""

import random

import numpy as np
import pytest
from scipy.optimize import brentq, minimize_scalar
from scipy.stats import norm

from fairrelease.decaf import InputError
from fairrelease.decaf.private import noise
from fairrelease.decaf.private.budget import SHARES, Allowance, Guarantee
from fairrelease.decaf.private.curator import Account


def discrete_gaussian(scale):
    values = np.arange(-int(15 * scale), int(15 * scale) + 1)
    odds = np.exp(-((values / scale) ** 2) / 2)
    return values, odds / odds.sum()


@pytest.mark.parametrize(("epsilon", "delta"), [(0.1, 1e-9), (1, 1e-6), (10, 1e-5), (200, 1e-6)])
def test_rho_is_what_renyi_accounting_allows_and_within_the_exact_gaussian_curve(epsilon, delta):
    rho = Guarantee(epsilon, delta).rho

    def at_order(log_excess):
        order = 1 + np.exp(log_excess)
        return order * rho + np.log1p(-1 / order) - np.log(delta / 2 * order) / (order - 1)

    assert minimize_scalar(at_order, bounds=(-8, 12)).fun == pytest.approx(epsilon, rel=1e-3)

    def exact_delta(epsilon_tried, shift=(2 * rho) ** 0.5):
        tail = np.exp(epsilon_tried + norm.logcdf(-epsilon_tried / shift - shift / 2))
        return norm.cdf(-epsilon_tried / shift + shift / 2) - tail

    assert 0.85 * epsilon < brentq(lambda tried: exact_delta(tried) - delta / 2, 0, 400) < epsilon


@pytest.mark.parametrize("rows", [1, 3])
def test_the_whole_budget_on_one_count_keeps_the_guarantee(rows):
    _, odds = discrete_gaussian(noise.gaussian(Guarantee(1).rho, rows).scale)
    assert 1e-9 < (odds - np.e * np.roll(odds, rows)).clip(0).sum() < 5e-7


@pytest.mark.parametrize("rows", [1, 4])
def test_a_person_s_own_values_pass_the_threshold_less_often_than_delta(rows):
    how = noise.thresholded(1e-4, 1e-8, rows)
    values, odds = discrete_gaussian(how.scale)
    assert 1e-9 < rows * odds[values + rows >= how.threshold].sum() <= how.delta <= 1e-8
    assert how.draw({"one person's": rows, "many people's": 3 * how.threshold}).keys() == {
        "many people's"
    }


def test_noise_is_whole_of_the_stated_size_and_heeds_no_seed():
    how, draws = noise.gaussian(0.005, 2), []
    for _ in range(2):
        random.seed(0)
        np.random.seed(0)
        draws.append(how.draw([0] * 2_000))
    assert draws[0] != draws[1]
    assert {type(count) for count in draws[0]} == {int}
    assert np.std(draws) == pytest.approx(20, rel=0.1)
    assert how.rho == pytest.approx(0.005)


def test_a_choice_costs_what_it_was_given_and_finds_what_stands_out():
    how = noise.top(2, 0.01, 1)
    assert how.rho == pytest.approx(0.01)
    assert sorted(how.draw([0, 5_000, 0, 5_000])) == [1, 3]


def test_an_account_cannot_be_overspent():
    account = Account(Allowance(0.01))
    account.count("size", "people", 0.006, 1, np.array([5]))
    with pytest.raises(RuntimeError, match="overspend"):
        account.count("size", "people", 0.006, 1, np.array([5]))
    with pytest.raises(RuntimeError, match="overspend"):
        account.ask("common values", "name", noise.thresholded(0.001, 1e-9, 1), 1, {})
    assert len(account.reads) == 1
    assert sum(SHARES.values()) == pytest.approx(1)


@pytest.mark.parametrize(
    ("epsilon", "delta"),
    [(0, 1e-6), (-1, 1e-6), (np.inf, 1e-6), (np.nan, 1e-6), ("1", 1e-6), (1, 0), (1, 0.5)],
)
def test_a_guarantee_that_means_nothing_is_refused(epsilon, delta):
    with pytest.raises(InputError, match="give a number from"):
        Guarantee(epsilon, delta)
