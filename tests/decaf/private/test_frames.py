"""`Decaf(epsilon=...)`."""

import datetime as dt
import warnings

import pandas as pd
import pytest
from noises import dictated_noise, seeded_noise
from odd_rows import plain_rows, with_odd_row

from fairrelease.decaf import Decaf, InputError
from fairrelease.decaf.data import PrivateSource
from fairrelease.decaf.errors import PrivacyWarning
from fairrelease.decaf.private import stand_ins
from fairrelease.decaf.private.budget import Guarantee
from fairrelease.decaf.private.frames import typed_table
from fairrelease.decaf.schema.roles import TableSpec
from fairrelease.decaf.simulation import lending

ROLES = {"target": "approved", "protected": ["sex"]}
EDGES = [("sex", "approved"), ("education", "approved")]


def people(n_rows, seed, **options):
    table = lending(n_rows, seed=seed, **options)[["sex", "education", "approved"]]
    levels = pd.CategoricalDtype(["none", "school", "bachelor", "master"], ordered=True)
    return table.astype({"education": levels}).assign(customer=seed + table.index * 7)


def fitted(table):
    model = Decaf(epsilon=2, delta=1e-7, objective="likelihood")
    return model.fit(table, entity_key="customer", graph=EDGES, **ROLES)


@pytest.mark.slow
def test_a_model_is_made_from_the_noisy_answers_and_nothing_else(tmp_path):
    table = people(4_000, 0)
    with seeded_noise() as tape:
        model = fitted(table)
    with dictated_noise(tape):
        assert fitted(people(5_000, 1, bias=-2)).to_files() == model.to_files()

    model.save(tmp_path)
    loaded = Decaf.load(tmp_path)
    rows = loaded.sample(4_000)
    assert (loaded.epsilon, loaded.delta) == (2, 1e-7)
    assert list(rows) == list(table)
    assert rows["education"].cat.categories.tolist() == ["school", "bachelor", "master"]
    assert not rows["customer"].isin(table["customer"]).any()
    made, real = ((side["approved"] == "yes").groupby(side["sex"]).mean() for side in (rows, table))
    assert made.to_numpy() == pytest.approx(real.to_numpy(), abs=0.05)


def test_a_small_table_is_refused_before_any_read_with_what_would_do():
    with (
        seeded_noise() as tape,
        pytest.raises(InputError, match=r"about [\d,]+ people, or an `eps"),
    ):
        Decaf(epsilon=0.2).fit(people(600, 0), **ROLES)
    assert not tape


@pytest.mark.parametrize(
    ("model", "options", "cause"),
    [
        ({"delta": 1e-6}, {}, "without `epsilon`"),
        ({"epsilon": 0}, {}, "`epsilon` is 0"),
        ({"epsilon": 1, "delta": 0}, {}, "`delta` is 0"),
        ({}, {"ranges": {"customer": (0, 9)}}, "need `epsilon`"),
        ({"epsilon": 1}, {"weights": [1] * 2_000}, "Weights cannot"),
        ({"epsilon": 1}, {"rules": ["together(sex, education)"]}, "copy real rows"),
        ({"epsilon": 1}, {"rows_per_person": 3}, "needs an `entity_key`"),
        ({"epsilon": 1}, {"values": {"sx": ["male"]}}, "did you mean 'sex'"),
        ({"epsilon": 1}, {"ranges": {"customer": (9, 0)}}, "lowest and its highest"),
        ({"epsilon": 1}, {"ranges": {"customer": ("a", "b")}}, "needs a number"),
    ],
)
def test_what_cannot_be_kept_private_is_refused_by_name(model, options, cause):
    with pytest.raises(InputError, match=cause):
        Decaf(**model).fit(people(2_000, 0), **ROLES, **options)


def made_from(table, **options):
    """The stand-in rows, which are all that a model is fitted to."""
    usual = {"entity_key": "customer", "rows_per_person": 1}
    with warnings.catch_warnings(action="ignore", category=PrivacyWarning):
        return PrivateSource.of(
            table, TableSpec(**ROLES), Guarantee(10), 0, **usual | options
        ).prepare()


def test_one_arbitrary_row_of_objects_changes_no_stand_in(monkeypatch):
    monkeypatch.setattr(stand_ins, "_FEWEST_ROWS", 500)
    monkeypatch.setattr(stand_ins, "_FITTING_STEPS", 5)
    monkeypatch.setattr(stand_ins, "_TRIAL_ROWS", 2_000)
    monkeypatch.setattr("fairrelease.decaf.private.survey._STEPS", 5)
    rows, year = plain_rows(500), (dt.date(2024, 1, 1), dt.date(2025, 1, 1))
    told = {"ranges": {"fee": (0, 100), "opened": year}, "values": {"has_car": [True, False]}}
    with seeded_noise() as tape:
        plain = made_from(pd.DataFrame(rows, dtype=object), **told)
    assert plain.rows.table.dtypes.astype(str)[["credit_score", "fee", "has_car"]].tolist() == [
        *("str", "float64", "boolean")
    ]
    for seed in range(6):
        with dictated_noise(tape):
            odd = made_from(pd.DataFrame(with_odd_row(rows, seed), dtype=object), **told)
        assert odd.rows.table.equals(plain.rows.table)
        assert odd.schema.identifiers == plain.schema.identifiers


def test_a_column_of_objects_is_not_typed_by_its_first_cell():
    table = pd.DataFrame({"x": [dt.date(2024, 1, 1), "a"], "y": [1.5, "a"]}, dtype=object)
    with pytest.warns(PrivacyWarning) as caught:
        typed, _ = typed_table(table, {"y": [0]})
    assert typed.fillna(-1).to_dict("list") == {"x": ["2024-01-01", "a"], "y": [1.5, -1]}
    assert "'x' has no dtype of its own" in str(caught[0].message)
    assert "In column 'y', 1 of the cells" in str(caught[1].message)
