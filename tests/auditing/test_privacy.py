"""Each privacy gate blocks a planted leak, and passes a table of other people."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from holders import PRIVATE, PUBLIC, SHORT_REFERENCES
from people import OWN, staff, uneven

from fairrelease.auditing.auditor import audit_table
from fairrelease.auditing.gate import Trial
from fairrelease.auditing.gates import GATES
from fairrelease.auditing.real import ExactReference, ExactRows
from fairrelease.config import Config
from fairrelease.decaf.schema.rows import RealRows
from fairrelease.decaf.schema.scales import primitive_table

ROLES = {"protected": "sex", "target": "approved", "favourable": "yes"}
REAL, OTHERS = staff(1_500), staff(1_500, seed=1)


def gates_for(real, table, *, key="who", even_rows=None, **settings):
    """Every fifth person is held out or, without a key, every fifth row."""
    config = Config(name="staff", source="a", destination="b", **ROLES, **settings)
    people = real[key].to_numpy() if key else np.arange(len(real))
    names = table.columns.drop(["who", "name"], errors="ignore") if key else table.columns
    train, held_out = (
        RealRows(primitive_table(real.loc[side, names]), people[side])
        for side in (people % 5 > 0, people % 5 == 0)
    )
    train = replace(train, even_rows=even_rows)
    reference = ExactReference(config, ExactRows(train, train, held_out), len(real), {})
    trial = Trial(reference, "dp", primitive_table(table[names]), ["approved"])
    attacks = [gate for gate in GATES if gate.name == "privacy"]
    return {finding.title: finding for finding in audit_table(trial, attacks).findings}


def failed(*tables, **options):
    return {title for title, gate in gates_for(*tables, **options).items() if gate.problem}


def training(real):
    return real[real.who % 5 > 0].reset_index(drop=True)


@pytest.mark.parametrize("strict", [False, True])
@pytest.mark.parametrize(
    ("real", "n_rows"),
    [(REAL, 100), (REAL, 5_000), (staff(150), 150), (staff(600, uneven(600)), 2_000)],
)
def test_other_people_pass(real, n_rows, strict):
    assert failed(real, staff(n_rows, seed=2), gates={"strict": strict}) == set()


@pytest.mark.parametrize(("n_copies", "n_rows"), [(10, 100), (25, 1_000)])
def test_a_few_verbatim_rows_block(n_copies, n_rows):
    table = pd.concat([training(REAL)[:n_copies], OTHERS[n_copies:n_rows]])
    assert failed(REAL, table) >= {"copies", "singling out"}


def test_a_table_that_leaks_more_is_not_allowed_more():
    clean, leaky = (gates_for(REAL, table) for table in (OTHERS[:1_200], training(REAL)))
    assert all(gate.problem for gate in leaky.values())
    for title in ["copies", "nearness", "membership", "singling out"]:
        assert leaky[title].threshold == clean[title].threshold


@pytest.mark.parametrize("rows_each", [1, 6, uneven(1_000)], ids=["one", "six", "uneven"])
@pytest.mark.parametrize("name", OWN)
def test_one_column_of_real_values_is_singled_out(name, rows_each):
    real = staff(1_000, rows_each)
    taken = training(real)[name].sample(1_500, replace=True, random_state=0).to_numpy()
    gates = gates_for(real, OTHERS.assign(**{name: taken}))
    assert name in gates["singling out"].problem
    assert not gates["copies"].problem


def test_two_people_s_exact_figures_are_singled_out():
    real, table = (rows.assign(bonus=rows.salary[:20] / 4) for rows in (REAL, OTHERS))
    assert failed(real, table) == set()
    assert failed(real, table.assign(bonus=pd.Series(real.bonus[[0, 1] * 10].values))) == {
        "singling out"
    }


def test_real_pairs_of_common_values_are_singled_out():
    def coarse(rows):
        return rows[["who", "sex", "hours", "approved"]].assign(
            zone=rows.account % 150, day=rows.birth_date.dt.day_of_year // 2
        )

    real, table = coarse(REAL), coarse(OTHERS)[:1_200]
    assert failed(real, table) == set()
    leaky = table.assign(**training(real)[["zone", "day"]])
    assert "day with zone" in gates_for(real, leaky)["singling out"].problem


def test_rows_that_only_topped_a_small_group_up_are_protected_too():
    table = pd.concat([training(REAL)[-40:], OTHERS[40:]])
    assert failed(REAL, table, even_rows=1_000) >= {"copies", "singling out"}


def shuffled(real, names):
    """What a generator would make of unconcealed rows: their values, in new combinations."""
    random = np.random.default_rng(0)
    trained = np.flatnonzero(real.index % 5)
    own = random.choice(trained, len(real))
    made = {n: real[n].to_numpy()[own if n in names else random.permutation(own)] for n in real}
    is_common = real.groupby(names).transform("size").to_numpy() >= 5
    return pd.DataFrame(made)[is_common[own]]


@pytest.mark.parametrize("case", PRIVATE)
def test_values_that_one_holder_repeats_are_singled_out_though_no_key_names_it(case):
    real, secrets = PRIVATE[case]
    for name in secrets:
        rows = real.drop(columns=secrets).assign(**{name: real[name]})
        table = shuffled(rows, [name])
        assert name in gates_for(rows, table, key=None)["singling out"].problem


def test_a_heading_does_not_excuse_labels_that_each_go_with_an_income():
    table = shuffled(SHORT_REFERENCES, ["district"]).assign(income=lambda rows: rows.income + 5)
    assert "district" in gates_for(SHORT_REFERENCES, table, key=None)["singling out"].problem
    real, table = (rows.drop(columns="income") for rows in (SHORT_REFERENCES, table))
    assert "singling out" not in failed(real, table, key=None)


@pytest.mark.parametrize("case", ["employers' turnover", "surnames"])
def test_unless_the_owner_says_that_they_are_public(case):
    real, names = PRIVATE[case]
    vouched = {name: {"public": True} for name in names}
    assert "singling out" not in failed(real, shuffled(real, names), key=None, columns=vouched)


@pytest.mark.parametrize("case", PUBLIC)
def test_public_values_single_nobody_out(case):
    real, names = PUBLIC[case]
    assert "singling out" not in failed(real, shuffled(real, names), key=None)


def test_a_secret_that_can_be_looked_up_blocks_though_no_number_is_real():
    real = training(REAL)
    noise = np.random.default_rng(0).normal(size=(4, len(real)))
    disguised = real.assign(
        salary=(real.salary * (1 + noise[0] / 30)).round(2),
        account=real.account + (noise[1] * 2e6).astype(int),
        birth_date=real.birth_date + pd.to_timedelta((noise[2] * 300).round(), "D"),
        home_lat=(real.home_lat + noise[3] / 10).round(6),
    )
    assert failed(REAL, disguised) & {"copies", "singling out", "inference"} == {"inference"}


def test_what_is_true_of_everyone_is_no_leak():
    real, table = (rows.assign(band=rows.hours // 10) for rows in (REAL, OTHERS))
    assert failed(real, table) == set()


def test_the_owner_s_allowance_applies_to_every_figure():
    assert failed(REAL, training(REAL), gates={"privacy": 1}) == set()


@pytest.mark.parametrize("seed", range(4))
def test_numbers_that_collide_more_than_their_digits_suggest_are_no_leak(seed):
    def with_coarse_numbers(rows, random):
        a, b = random.integers(1, 1_000, (2, len(rows)))
        single = (1 + random.random(len(rows))).astype("float32")
        return rows[["who", "sex", "approved"]].assign(single=single, ratio=a / b)

    random = np.random.default_rng(seed)
    real, table = (
        with_coarse_numbers(rows, random)
        for rows in (REAL[:700], OTHERS.loc[OTHERS.index.repeat(4)])
    )
    assert "singling out" not in failed(real, table)


def test_numbers_that_cover_their_whole_range_single_nobody_out():
    real = REAL.assign(rank=pd.Series([1, 2, 3, 4, 6, 7, 8, 9], [0, 1, 2, 3, 5, 6, 7, 8]))
    table = OTHERS.assign(rank=pd.Series(range(1, 10)))
    assert failed(real, table) == set()
