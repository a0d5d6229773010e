"""The noise on published figures, and the numbers that sentences lose."""

import numpy as np
import pytest

from fairrelease.core.audit.noise import Noise, rows_of_a_person
from fairrelease.core.audit.results import Check
from fairrelease.core.audit.withholding import rebuilt, without_numbers

CELLS = range(300)


def errors(noise, count=1_000):
    return np.array([noise.rows(count, cell) for cell in CELLS]) - count


def test_a_count_is_out_by_a_few_people_and_only_the_secret_says_how():
    found = errors(Noise(b"a", "monday"))
    assert abs(found.mean()) < 0.5
    assert 2.5 < found.std() < 3.2
    assert (found == errors(Noise(b"a", "monday"))).all()
    assert abs(np.corrcoef(found, errors(Noise(b"b", "monday")))[0, 1]) < 0.2


def test_other_rows_move_the_counts_that_they_are_not_in():
    assert (errors(Noise(b"a", "monday")) - errors(Noise(b"a", "tuesday"))).std() > 2.5


def test_averaging_nights_leaves_noise():
    nights = [errors(Noise(b"a", f"night {n}")) for n in range(100)]
    assert np.mean(nights, axis=0).std() > 1.7


def test_two_values_or_sizes_of_one_figure_cannot_be_solved_for():
    noise = Noise(b"a", "monday")
    assert (errors(noise, 1_000) - errors(noise, 1_001)).std() > 2.5
    small, large = ([noise.mean(0.5, n, cell) for cell in CELLS] for n in (50, 200))
    assert abs(np.corrcoef(small, large)[0, 1]) < 0.2


def test_none_and_one_look_alike():
    noise = Noise(b"a", "monday")
    assert np.mean([noise.rows_if_many(n, cell) == 0 for cell in CELLS for n in (0, 1)]) > 0.99
    assert all(noise.rows_if_many(30, cell) for cell in CELLS)


@pytest.mark.parametrize(
    ("sizes", "expected"), [([1] * 50, 1), ([8] * 50, 8), ([1] * 5_000 + [40], 16)]
)
def test_the_noise_hides_a_person_with_many_rows(sizes, expected):
    person_rows = rows_of_a_person(np.repeat(range(len(sizes)), sizes))
    assert person_rows == expected
    nights = [errors(Noise(b"a", night, person_rows)) for night in ["monday", "tuesday"]]
    assert np.subtract(*nights).std() > max(sizes)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("the source's 8,001 rows, and found 7.", "the source's … rows, and found …."),
        ("41.5% of 'under 25', -0.03 (1e-05)", "… of 'under 25', … (…)"),
        ("at least 100 rows, not 60, in two", "at least 100 rows, not …, in two"),
        ("set `gates: {dp: 0.07}`", "set `gates: {dp: …}`"),
        ("3 break 'a > 5' in week 2", "… break 'a > 5' in week 2"),
        ("release 7 at http://a:9000/12/b-3.csv", "release 7 at http://a:9000/12/b-3.csv"),
    ],
)
def test_a_sentence_keeps_only_names_and_limits(text, expected):
    assert without_numbers(text, ["week 2", "3"]) == expected


def test_a_field_that_is_not_named_is_withheld():
    check = Check(suite="a", expectation="b", passed=False, unexpected_rows=1)
    assert rebuilt(check, "suite expectation passed").unexpected_rows is None
