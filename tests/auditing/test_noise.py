"""The noise on published figures, and the numbers that sentences lose."""

import numpy as np
import pandas as pd
import pytest

from fairrelease.auditing.evaluation import EvaluationSet
from fairrelease.auditing.findings import Finding, GroupRate
from fairrelease.auditing.noise import Noise, flattened, row_weights, rows_of_a_person
from fairrelease.auditing.results import Audit, Check
from fairrelease.auditing.withholding import (
    has_number,
    rebuilt,
    without_findings,
    without_numbers,
)
from fairrelease.decaf.metrics.estimate import Estimate
from fairrelease.decaf.schema.rows import RealRows

CELLS = range(300)


def errors(noise, count=1_000):
    return np.array([noise.rows(count, cell) for cell in CELLS]) - count


def test_a_count_is_out_by_a_few_people_and_only_the_secret_says_how():
    found = errors(Noise(b"a", "monday"))
    assert abs(found.mean()) < 0.5
    assert 3.1 < found.std() < 3.9
    assert (found == errors(Noise(b"a", "monday"))).all()
    assert abs(np.corrcoef(found, errors(Noise(b"b", "monday")))[0, 1]) < 0.2


def test_other_rows_move_the_counts_that_they_are_not_in():
    assert (errors(Noise(b"a", "monday")) - errors(Noise(b"a", "tuesday"))).std() > 2.5


def test_averaging_nights_leaves_noise():
    nights = [errors(Noise(b"a", f"night {n}")) for n in range(100)]
    assert np.mean(nights, axis=0).std() > 2.4


def test_averaging_before_and_after_someone_joins_a_group_leaves_noise():
    def favoured(n_rows, nights):
        noises = [Noise(b"a", f"night {n}") for n in nights]
        rates = [[noise.mean(24 / n_rows, n_rows, cell) for cell in range(60)] for noise in noises]
        counts = [[noise.people(24, cell, among=n_rows) for cell in range(60)] for noise in noises]
        return np.mean([np.multiply(rates, n_rows), counts], axis=1)

    assert (favoured(41, range(50)) - favoured(42, range(50, 100))).std(axis=1).min() > 2


def test_a_figure_that_one_row_moves_further_gets_more_noise():
    def spread(margin):
        exact = Estimate(0.5, 0.5 - margin, 0.5 + margin)
        return np.std([Noise(b"a", "monday").estimate(exact, 1_000, cell).value for cell in CELLS])

    assert spread(0.03) == pytest.approx(0.0035, rel=0.25)
    assert spread(0.3) > 5 * spread(0.03)


def test_two_values_or_sizes_of_one_figure_cannot_be_solved_for():
    noise = Noise(b"a", "monday")
    assert (errors(noise, 1_000) - errors(noise, 1_001)).std() > 2.5
    small, large = ([noise.mean(0.5, n, cell) for cell in CELLS] for n in (50, 200))
    assert abs(np.corrcoef(small, large)[0, 1]) < 0.2


def test_none_and_one_look_alike():
    noise = Noise(b"a", "monday")
    assert np.mean([noise.rows_if_many(n, cell) == 0 for cell in CELLS for n in (0, 1)]) > 0.98
    assert all(noise.rows_if_many(30, cell) for cell in CELLS)


@pytest.mark.parametrize(
    ("sizes", "expected"),
    [([1] * 50, 1), ([8] * 50, 8), ([1] * 5_000 + [40], 1), ([1] * 900 + [40] * 100, 32)],
)
def test_the_noise_hides_a_person_with_many_rows(sizes, expected):
    people = np.repeat(range(len(sizes)), sizes)
    person_rows = rows_of_a_person(people)
    assert person_rows == expected
    nights = [errors(Noise(b"a", night, person_rows)) for night in ["monday", "tuesday"]]
    assert np.subtract(*nights).std() > np.bincount(people, row_weights(people, person_rows)).max()


def test_one_woman_with_many_rows_hardly_moves_her_group(make_config):
    table = pd.DataFrame({"sex": ["f", "m"] * 200 + ["f"] * 40, "approved": "no"})
    table.loc[300:, "approved"] = "yes"
    evaluation = EvaluationSet(make_config(), RealRows(table, np.arange(440).clip(max=400)))
    women = GroupRate(partition="sex", group="f", judged=True, rows=240, source_rate=90 / 240)
    gate = Finding(gate="dp", figure=None, threshold=0, measure="", groups=[women])
    (found,) = flattened(Audit(definition="dp", gates=[gate]), evaluation, 1).gates[0].groups
    assert (found.rows, found.source_rate) == (202, pytest.approx(52 / 202))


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


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("at least 20 rows, not 5, in two groups", "at least 20 rows, in two groups"),
        ("at least 50% of the 900 rows, and found 400", "at least 50% of the 900 rows"),
        ("the columns of release 7, but 'week 2' is new", None),
        ("fewer than the 41 rows found", "fewer than the … rows found"),
    ],
)
def test_an_expectation_loses_what_was_found(text, expected):
    assert without_findings(text) == (expected or text)


def test_a_limit_counts_as_a_number_where_a_whole_sentence_can_go():
    assert has_number("Values of 'race' that under 5 people have were concealed")
    assert not has_number("Column 'week 2' is as it was in release 7")


def test_a_field_that_is_not_named_is_withheld():
    check = Check(suite="a", expectation="b", passed=False, unexpected_rows=1)
    assert rebuilt(check, "suite expectation passed").unexpected_rows is None
