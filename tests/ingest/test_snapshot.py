"""What is found in a source before training: identifiers, rule breakers, leaks, small groups."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from fairrelease import InputError
from fairrelease.ingest import split
from fairrelease.ingest.snapshot import reading_ahead, take_snapshot
from fairrelease.ingest.table import read_source
from fairrelease.pipeline.real_data import split_source
from fairrelease.pipeline.run import Run

random = np.random.default_rng(0)


@pytest.fixture
def config_for(make_config, tmp_path):
    def config_for(table, **settings):
        table.to_parquet(tmp_path / "table")
        return make_config(source="table", **settings)

    return config_for


def test_a_source_that_was_read_ahead_is_read_again_only_if_it_changed(
    config_for, loans, monkeypatch
):
    config = config_for(loans[:300])
    workspace = Run(config).workspace
    expected = take_snapshot(config, workspace)
    with reading_ahead(config), monkeypatch.context() as patch:
        patch.delattr("fairrelease.ingest.snapshot.read_source")
        assert take_snapshot(config, workspace) == expected
    with reading_ahead(config):
        assert take_snapshot(config_for(loans[:200]), workspace).rows == 200


@pytest.mark.parametrize(
    ("name", "values", "guess"),
    [
        ("contact", [f"p{n % 9}@x.test" for n in range(200)], "e-mail addresses"),
        ("remark", [f"She rang us {n % 150} times" for n in range(200)], "free text"),
        ("name", [f"Ann B{n % 150}" for n in range(200)], "names"),
        ("tax", [f"123-45-{n:04}" for n in range(200)], "mostly unique text"),
        ("ticket", [f"T-{n % 150}" for n in range(200)], "mostly unique text"),
        ("case_no", range(200), "unique numbers"),
    ],
)
def test_an_identifier_is_guessed_shown_and_can_be_overridden(
    config_for, loans, name, values, guess
):
    table = loans[:200].assign(**{name: values})
    source = read_source(config_for(table))
    assert source.types[name] == "id"
    assert source.notes[0].startswith(f"Column {name!r} holds {guess}")
    source = read_source(config_for(table, columns={name: {"type": "categorical"}}))
    assert source.types[name] == "categorical"
    assert all("by its declared `type` it is modelled" in note for note in source.notes)


@pytest.mark.parametrize(
    ("real", "kind"),
    [
        (pd.array(range(200), "int32"), pa.int32()),
        (pd.array(range(200), "uint8"), pa.int64()),
        (pd.array(range(2**31 - 200, 2**31), "int32"), pa.int32()),
        (pd.array(range(2**63 - 201, 2**63 - 1), "int64"), pa.int64()),
        (pd.array([1, *range(2**63 - 200, 2**63 - 1)], "int64"), pa.string()),
        (pd.array([None, *range(199)], "Int64"), pa.int64()),
        (pd.array([None, *map(str, range(199))], "str"), pa.large_string()),
    ],
)
def test_fresh_identifiers_fit_their_type_and_keep_their_gaps(config_for, loans, real, kind):
    run = Run(config_for(loans[:200].assign(who=real), columns={"who": {"type": "id"}}))
    snapshot = take_snapshot(run.config, run.workspace)
    rows = snapshot.for_model(run.workspace.get_table(*snapshot.parts))
    made = snapshot.for_release(rows, 0, run.workspace.get_arrow(snapshot.template).schema)["who"]
    assert (made.type, made.null_count, len(made.unique())) == (kind, real.isna().sum(), 200)
    assert not set(map(str, made.drop_null().to_pylist())) & set(map(str, real))


def test_a_fresh_identifier_is_not_that_of_a_row_without_a_target(config_for, loans):
    table = loans[:2_000].assign(loan_id=np.arange(2_000) + 9_000)
    table["approved"] = table.approved.where(table.loan_id < 10_000)
    run = Run(config_for(table))
    fresh = take_snapshot(run.config, run.workspace).identifiers["loan_id"].values(range(2_000))
    assert not fresh.isin(table.loan_id).any()


def test_the_workspace_holds_no_cell_that_nothing_reads(config_for, loans, tmp_path):
    table = loans[:500].assign(email=[f"CANARY{n}@x.test" for n in range(500)], note="CANARY")
    table.loc[:99, "email"] = None
    run = Run(config_for(table, columns={"note": {"type": "drop"}}))
    rows = split_source(run, take_snapshot(run.config, run.workspace))
    stored = [pd.read_parquet(path) for path in (tmp_path / ".fairrelease").rglob("*.parquet")]
    assert len(stored) > 2
    assert not any("CANARY" in part.to_csv() for part in stored)
    assert run.workspace.get_table(rows.train.table).email.mean() == pytest.approx(0.8, abs=0.05)


def test_rows_that_break_a_rule_are_counted_and_left_out(config_for, loans):
    source = read_source(config_for(loans, rules=["age >= 21"]))
    assert source.rows.age.min() == 21
    assert source.notes == [
        f"{(loans.age < 21).sum()} source rows break the rule 'age >= 21', and were left out"
    ]
    with pytest.raises(InputError, match="of the source's 8,000 rows break the rule 'age < 21'"):
        read_source(config_for(loans, rules=["age < 21"]))
    with pytest.raises(InputError, match="`rules` names the column 'aeg'"):
        read_source(config_for(loans, rules=["aeg < 21"]))


@pytest.mark.parametrize(
    "derive",
    [
        lambda yes: yes,
        lambda yes: yes ^ (random.random(len(yes)) < 0.005),
        lambda yes: np.where(yes, "paid", random.choice(["refused", "lapsed"], len(yes))),
        lambda yes: yes + random.random(len(yes)),
        lambda yes: pd.Series(random.random(len(yes))).where(yes),
    ],
)
def test_a_column_that_gives_the_target_away_is_named(config_for, loans, derive):
    loans = loans[:2_000]
    table = loans.assign(status=derive(loans.approved == "yes"))
    with pytest.raises(InputError, match="'status' gives the target 'approved' away"):
        read_source(config_for(table))
    for settled in [{"type": "drop"}, {"decides_target": True}]:
        assert len(read_source(config_for(table, columns={"status": settled})).rows) == len(loans)


def split_of(config):
    run = Run(config)
    snapshot = take_snapshot(run.config, run.workspace)
    rows = split_source(run, snapshot)
    return snapshot.notes + rows.notes, rows, run.workspace.get_table


def test_a_tiny_group_or_class_is_not_dropped_in_silence(config_for, loans):
    table = loans.copy()
    table.loc[:3, "sex"], table.loc[4:7, "approved"] = "CANARY", "CANARY"
    notes, _, _ = split_of(config_for(table))
    for name in ["'sex'", "'approved'"]:
        assert sum(name in note for note in notes) == 2
    assert "CANARY" not in str(notes)


def test_a_bounded_sample_keeps_a_small_group_and_its_weight(config_for, loans, monkeypatch):
    monkeypatch.setattr(split, "MAX_TRAINING_ROWS", 1_000)
    monkeypatch.setattr(split, "MAX_HELD_OUT_ROWS", 500)
    table = loans.assign(sex=loans.sex.mask(loans.index % 200 == 0, "other"))
    _, rows, get_table = split_of(config_for(table))
    is_other, weights = get_table(rows.train.table).sex == "other", get_table(rows.weights).weight
    assert (rows.train.even_rows, rows.held_out_rows) == pytest.approx((1_000, 500), rel=0.1)
    assert (
        is_other.sum() == (table.sex == "other")[~split.is_held_out(table, config_for(table))].sum()
    )
    assert np.average(is_other, weights=weights) == pytest.approx(1 / 200, rel=0.25)
    assert is_other[: rows.train.even_rows].sum() < 12


def test_one_person_is_never_on_both_sides(config_for, loans):
    people = loans.assign(who=loans.index // 8, shadow=loans.index // 8 + 0.5)
    _, rows, get_table = split_of(config_for(people, entity_key="who"))
    assert not set(get_table(rows.real_train.table).shadow) & set(
        get_table(rows.held_out.table).shadow
    )


def test_concealing_keeps_twins_and_allowed_combinations(config_for, loans):
    table = loans.assign(city=loans.sector.mask(loans.index < 3, "rare") + loans.education)
    table = table.assign(land=table.city.str[1], code=table.city.astype("category").cat.codes)
    notes, rows, get_table = split_of(config_for(table, rules="together(city, land)"))
    train = get_table(rows.train.table)
    assert not train.city.str.startswith("rare").any()
    assert set(train.groupby(["city", "land", "code"]).groups) <= set(
        table.groupby(["city", "land", "code"]).groups
    )
    assert notes == ["Columns 'city' and 'code' determine each other, and do so in the release"]
