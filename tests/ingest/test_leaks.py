"""Columns that give the target away only together."""

import numpy as np
import pytest
from applicants import ROLES, applicants

from fairrelease import InputError
from fairrelease.config import config_for_audit
from fairrelease.ingest.table import read_source

RANDOM = np.random.default_rng(7)
PEOPLE = applicants(2_000, 0, age=lambda random, table: random.integers(20, 60, len(table)))
IS_APPROVED = (PEOPLE.approved == "yes").to_numpy()


def read(table, **columns):
    return read_source(config_for_audit(ROLES | {"columns": columns}, source="unread"), frame=table)


def completed():
    """One column is right on 95% of the rows, and another marks where it is not."""
    is_late = ~IS_APPROVED & (RANDOM.random(2_000) < 0.11)
    days = np.where(is_late, 800, 100) + RANDOM.integers(0, 500, 2_000)
    return PEOPLE.assign(ever=IS_APPROVED | is_late, days=days)


def subtracted():
    start = RANDOM.integers(0, 3_000, 2_000)
    return PEOPLE.assign(ever=start, days=start + 100 * IS_APPROVED + RANDOM.integers(0, 80, 2_000))


def crossed():
    ever, size = RANDOM.normal(size=2_000), abs(RANDOM.normal(size=2_000))
    return PEOPLE.assign(ever=ever, days=np.where((ever > 0) == IS_APPROVED, size, -size))


@pytest.mark.parametrize("table", [completed(), subtracted(), crossed()])
def test_they_are_named_and_the_owner_can_overrule(table):
    with pytest.raises(
        InputError, match=r"Columns '(ever|days)' and '(ever|days)' give the target"
    ):
        read(table)
    for settled in [{"type": "drop"}, {"decides_target": True}]:
        assert read(table, ever=settled, days=settled).notes == []


def test_all_leaks_are_named_at_once():
    with pytest.raises(InputError, match=r"Columns 'copy', '\w+' and '\w+' give"):
        read(completed().assign(copy=IS_APPROVED))


def test_near_copies_of_a_leak_are_named_with_it():
    table = completed()
    table["charge"] = np.where(table.ever, RANDOM.choice(["felony", "other"], 2_000), None)
    with pytest.raises(InputError, match=r"Columns '(ever|charge)', '(ever|charge)' and 'days'"):
        read(table)


def test_a_column_that_nearly_tells_gets_a_note():
    (note,) = read(completed(), days={"type": "drop"}).notes
    assert note.startswith("Column 'ever' can almost tell 'approved'")


def test_a_rare_outcome_is_no_leak():
    rare = applicants(
        3_000, 0, lambda table: table.skill - 4.5, other=lambda r, t: r.random(len(t))
    )
    assert read(rare).notes == []
