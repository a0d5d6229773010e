"""A source's people: noticing that they repeat, and what says who they are."""

import numpy as np
import pandas as pd
import pytest
from people import GIVEN, letters, staff, uneven

from fairrelease import InputError
from fairrelease.core.audit.histograms import Histogram, drift
from fairrelease.core.config import load_config
from fairrelease.core.errors import BlockedError
from fairrelease.core.sources.snapshot import take_snapshot
from fairrelease.core.sources.table import read_source
from fairrelease.pipeline.prepare import split as split_stage
from fairrelease.pipeline.run import Run

PLAIN = ["sex", "grade", "hours", "approved"]
random = np.random.default_rng(0)


@pytest.fixture
def config_for(write_config, tmp_path):
    def config_for(table, **settings):
        table.to_csv(tmp_path / "table.csv", index=False)
        return write_config(source="table.csv", **settings)

    return config_for


@pytest.fixture
def read(config_for):
    return lambda table, **settings: read_source(load_config(config_for(table, **settings)))


def with_only(table, *names, **more):
    return table[[*PLAIN, *names]].assign(**more)


MONTHLY, YEARLY = staff(300, 8), staff(100, 12)
REGULARS = staff(3_000, [30] * 4 + [1] * 2_996)
REPEATING = {
    "name": with_only(MONTHLY, "name", "salary"),
    "salary": with_only(MONTHLY, "salary").sample(frac=1, random_state=0),
    "customer_id": with_only(
        YEARLY, customer_id=YEARLY.who.map("C{}".format), ssn=YEARLY.who.map("900-12-{:04}".format)
    ),
    "badge": with_only(YEARLY, badge=YEARLY.who.map(letters)),
    "home_lat": with_only(staff(600, uneven(600)), "home_lat"),
    "birth_date": with_only(staff(500, 3), "birth_date"),
    "account": with_only(staff(500, [1] * 499 + [100]), "account"),
    "pay": with_only(REGULARS, pay=REGULARS.salary.mask(REGULARS.who % 9 == 0, 30_000)),
    "zone, age": with_only(MONTHLY, zone=MONTHLY.account % 60, age=MONTHLY.account // 60 % 50),
}


@pytest.mark.parametrize("key", REPEATING)
def test_people_who_repeat_stop_a_run_until_the_line_it_gives_is_added(key, config_for, read, cli):
    code, _, errors = cli("run", config_for(REPEATING[key]))
    names = key.split(", ")
    assert (code, "always has the same 'sex'" in errors) == (2, True)
    assert f"`entity_key: {key if len(names) == 1 else f'[{key}]'}`" in errors
    assert not any(name in errors for name in MONTHLY.name[:50])
    assert read(REPEATING[key], entity_key=names).entity_key == names


@pytest.mark.parametrize(
    ("name", "share", "written"),
    [
        ("salary", 0.08, "U"),
        ("salary", 0.08, None),
        ("salary", 0.015, "male"),
        ("name", 0.1, "male"),
    ],
)
def test_unknown_or_mistyped_sexes_do_not_hide_them(read, name, share, written):
    table = with_only(MONTHLY, name)
    table.loc[table.sample(frac=share, random_state=0).index, "sex"] = written
    with pytest.raises(InputError, match="repeat per person"):
        read(table)


def test_a_column_with_gaps_is_not_offered_as_the_key(read):
    with pytest.raises(InputError, match="Give the source a column that says whose row it is"):
        read(with_only(MONTHLY, bonus=MONTHLY.salary.where(MONTHLY.who % 4 == 0)))


def test_a_key_that_tells_rows_apart_and_not_people_is_not_believed(read):
    with pytest.raises(InputError, match="Replace `entity_key` by the line `entity_key: salary`"):
        read(with_only(MONTHLY, "salary", visit=MONTHLY.index), entity_key="visit")


def test_a_declared_type_overrules_the_guess_for_its_own_column(read):
    table, declared = REPEATING["name"], {"name": {"type": "categorical"}}
    with pytest.raises(InputError, match="values of 'salary' recur"):
        read(table, columns=declared)
    notes = read(table, columns=declared | {"salary": {"type": "numeric"}}).notes
    assert sum("declared `type` says otherwise" in note for note in notes) == 2


@pytest.mark.parametrize("kind", ["id", "drop"])
def test_a_repeating_column_that_is_not_published_serves_as_the_key(read, kind):
    source = read(REPEATING["name"], columns={"name": {"type": kind}})
    assert source.entity_key == ["name"]
    assert "`entity_key: name` is assumed" in source.notes[0]


STRANGERS = staff(3_000)
# With the staff's own seed, the area would follow the sex exactly.
POSTCODE = np.random.default_rng(1).integers(0, 150, 3_000) * 2 + (
    (STRANGERS.sex == "male") ^ (STRANGERS.who % 8 == 0)
)
COUNTRY = np.where(random.random(3_000) < 0.8, 0, random.integers(1, 15, 3_000))
NOT_PEOPLE = {
    "a postcode, even one that is a proxy": with_only(
        STRANGERS, postcode=POSTCODE.map("P{}".format), city=(POSTCODE // 20).map("C{}".format)
    ),
    "rows that are alike by chance": with_only(staff(6_000), age=random.integers(18, 80, 6_000)),
    "a few rows entered twice": with_only(pd.concat([STRANGERS, STRANGERS[:60]]), "salary"),
    "a flat rate for one group": with_only(
        STRANGERS,
        pay=STRANGERS.salary.mask((STRANGERS.sex == "female") & (STRANGERS.who < 400), 99),
    ),
    "first names": with_only(STRANGERS, first_name=STRANGERS.sex.str[0] + STRANGERS.name.str[-2:]),
    "subgroups": with_only(STRANGERS, kind=STRANGERS.sex.str[0] + COUNTRY.astype(str)),
}


@pytest.mark.parametrize("case", NOT_PEOPLE)
def test_other_values_that_recur_are_no_people(read, case):
    assert read(NOT_PEOPLE[case]).entity_key == []


def test_a_year_of_birth_beside_an_age_group_is_no_person(read):
    year = STRANGERS.birth_date.dt.year
    table = with_only(STRANGERS, year=year, age=2026 - year)
    assert read(table, protected="age", columns={"age": {"cuts": [40]}}).entity_key == []


def test_a_column_is_an_identifier_if_it_is_mostly_unique_among_people(read):
    table = with_only(YEARLY, "who", desk=YEARLY.who.map(letters))
    assert read(table, entity_key="who").types["desk"] == "id"


PERSONAL = with_only(STRANGERS, "birth_date", called=STRANGERS.name.str.split().str[0])


def test_check_and_init_list_personal_columns_and_what_becomes_of_them(config_for, cli, tmp_path):
    checked = cli("check", config_for(PERSONAL))[1]
    drafted = cli("init", tmp_path / "table.csv", "--out", tmp_path / "draft.yaml")[1]
    for text in [checked, drafted]:
        assert "names, so it gets fresh values" in text
        assert "dates of birth, so it keeps only its year" in text
        assert not any(name in text for name in GIVEN["male"])
    columns = load_config(tmp_path / "draft.yaml").columns
    assert (columns["called"].type, columns["birth_date"].type) == ("id", "year_only")


@pytest.mark.parametrize("key", ["customer_id", "zone, age"])
def test_init_drafts_the_key(key, config_for, cli, tmp_path):
    config_for(REPEATING[key])
    cli("init", tmp_path / "table.csv", "--out", tmp_path / "draft.yaml")
    assert load_config(tmp_path / "draft.yaml").entity_key == key.split(", ")


def test_personal_values_reach_the_model_only_when_their_type_is_declared(read):
    rows = read(PERSONAL).modelled_rows
    assert "called" not in rows
    assert rows.birth_date.astype("str").tolist() == [
        f"{d.year}-01-01" for d in PERSONAL.birth_date
    ]

    declared = read(
        PERSONAL, columns={"called": {"type": "categorical"}, "birth_date": {"type": "date"}}
    )
    assert declared.modelled_rows.called.equals(PERSONAL.called.astype("str"))
    assert declared.modelled_rows.birth_date.nunique() == PERSONAL.birth_date.nunique()
    assert sum("common values are published" in note for note in declared.notes) == 2


def test_only_dates_have_a_year_to_keep(read):
    with pytest.raises(InputError, match="'hours' holds no dates"):
        read(PERSONAL, columns={"hours": {"type": "year_only"}})


def split_of(path):
    run = Run(load_config(path))
    return split_stage.work(run, take_snapshot(run.config, run.workspace))


def test_a_declared_column_of_nothing_but_rare_values_blocks(config_for):
    settings = {"entity_key": "who", "columns": {"name": {"type": "categorical"}}}
    with pytest.raises(BlockedError, match="each value of column 'name' belongs to fewer than 5"):
        split_of(config_for(with_only(YEARLY, "who", "name"), **settings))


def test_a_column_that_concealment_empties_or_floods_is_noted(config_for):
    ward = np.where(STRANGERS.who % 3, "main", STRANGERS.who.map(letters))
    table = with_only(STRANGERS, bonus=STRANGERS.salary[:8], ward=ward)
    emptied, flooded = split_of(config_for(table)).notes
    assert emptied == "Too few people have a value of 'bonus', so the release has none"
    assert "of the rows, under 5 people share the value of 'ward'" in flooded


def test_histograms_name_no_class_of_few_people_and_measure_drift():
    table = pd.DataFrame({"n": np.arange(100.0), "c": ["a"] * 64 + ["b"] * 36})
    histograms = {name: Histogram.of(c, np.arange(100) // 4) for name, c in table.items()}
    assert histograms["c"].labels == ["a", "(other)", "(missing)"]
    shares = {name: cells.shares for name, cells in histograms.items()}
    assert drift(histograms, shares, table.assign(n=table.n + 50)) == {"n": 0.5, "c": 0}
