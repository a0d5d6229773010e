"""Columns that give the target away only together, or by who fills them in."""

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
    """One column is right on 94% of the rows, and another marks where it is not."""
    is_late = np.arange(2_000) % 17 == 0
    days = np.where(is_late, 800, 100) + RANDOM.integers(0, 500, 2_000)
    return PEOPLE.assign(ever=IS_APPROVED ^ is_late, days=days)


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


def filled_in(rows, share=0.8, filler=None, slips=0.0):
    """A rate that is known for a share of these rows, and by a slip for some of the others."""
    random = np.random.default_rng(1)
    is_filled = random.random(len(rows)) < np.where(rows, share, slips)
    rates = random.uniform(2, 9, len(rows)).round(1)
    return np.where(is_filled, rates.round().astype(str) if filler == "none" else rates, filler)


@pytest.mark.parametrize(
    ("lead", "options"),
    [
        (3, {"filler": np.nan}),
        (-3, {"filler": np.nan}),
        (0, {"filler": 0}),
        (3, {"filler": -1}),
        (0, {"filler": 5.55}),
        (0, {"filler": "none"}),
        (-2, {"filler": np.nan, "slips": 0.02}),
    ],
)
def test_a_column_that_one_outcome_fills_in_is_a_leak(lead, options):
    table = applicants(2_000, 0, lambda table: 2 * table.skill + lead)
    table["rate"] = filled_in(table.approved == "yes", **options)
    with pytest.raises(InputError, match=r"'rate' gives .* filled in for one outcome only"):
        read(table)
    for settled in [{"type": "drop"}, {"decides_target": True}]:
        assert read(table, rate=settled).notes == []


def test_two_columns_that_are_filled_in_together_do_not_excuse_each_other():
    rate = filled_in(~IS_APPROVED, filler=np.nan)
    with pytest.raises(InputError, match=r"Columns '(rate|paid)' and '(rate|paid)' give"):
        read(PEOPLE.assign(rate=rate, paid=(rate > 0).astype(int)))


def test_a_column_that_few_of_one_outcome_fill_in_gets_a_note():
    (note,) = read(PEOPLE.assign(rate=filled_in(IS_APPROVED, 0.3, np.nan))).notes
    assert note.startswith("Column 'rate' is filled in for")


def test_a_question_for_children_is_no_leak_though_no_child_has_the_outcome():
    is_child = PEOPLE.age < 40
    table = PEOPLE.assign(
        approved=PEOPLE.approved.mask(is_child, "no"), tv_hours=filled_in(is_child, 0.9, np.nan)
    )
    assert read(table).notes == []
    with pytest.raises(InputError, match="'tv_hours' gives"):
        read(table.drop(columns="age"))


def test_a_flag_for_children_must_be_called_a_cause_and_then_explains_their_questions():
    is_child = PEOPLE.age < 40
    table = PEOPLE.drop(columns="age").assign(
        approved=PEOPLE.approved.mask(is_child, "no"),
        child=np.where(is_child, "Y", "N"),
        tv_hours=filled_in(is_child, 0.9, np.nan),
    )
    with pytest.raises(InputError, match="'child'"):
        read(table)
    assert read(table, child={"decides_target": True}).notes == []


@pytest.mark.parametrize(
    ("rows", "values", "filler"),
    [(IS_APPROVED, ["Y"], "N"), (~IS_APPROVED, ["skills", "fit", "salary"], "no reason")],
)
def test_the_filler_may_be_called_anything(rows, values, filler):
    random = np.random.default_rng(2)
    is_filled = rows & (random.random(2_000) < 0.6)
    with pytest.raises(InputError, match=r"'after' gives .* filled in for one outcome only"):
        read(PEOPLE.assign(after=np.where(is_filled, random.choice(values, 2_000), filler)))


def test_columns_are_judged_by_the_rows_that_they_cover_together():
    draws = np.random.default_rng(3).random(2_000)

    def paid(*starts):
        masks = (IS_APPROVED & (draws >= start) & (draws < start + 0.18) for start in starts)
        columns = zip("abc", masks, strict=False)
        return PEOPLE.assign(**{name: filled_in(rows, 1, np.nan) for name, rows in columns})

    with pytest.raises(InputError, match=r"Columns '[abc]', '[abc]' and '[abc]' give .* filled in"):
        read(paid(0, 0.18, 0.36))
    (note,) = read(paid(0, 0.15)).notes
    assert note.startswith("Columns 'a' and 'b' are filled in for 3")
    assert read(paid(0, 0, 0)).notes == []


def test_columns_that_tell_the_group_only_together_get_a_note(make_config, loans):
    rows, config = loans[:3_000], make_config()
    first = np.random.default_rng(0).integers(0, 500, len(rows))
    coded = rows.assign(first=first, second=first + np.where(rows.sex == "male", 40, -40))
    told = [
        [note for note in read_source(config, frame=table).notes if "can tell 'sex'" in note]
        for table in (coded, rows)
    ]
    assert [len(notes) for notes in told] == [1, 0]
    assert "'first'" in told[0][0]
    assert "'second'" in told[0][0]
