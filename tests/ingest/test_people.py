"""A source's people: their own values never reach the model, whether or not they are found."""

import numpy as np
import pandas as pd
import pytest
from holders import DOUBTFUL, PAYSLIPS, PRIVATE, PUBLIC, SHORT_REFERENCES, with_only
from people import GIVEN, letters, staff, uneven

from fairrelease import InputError
from fairrelease.auditing.histograms import Histogram, drift
from fairrelease.config import Source, load_config
from fairrelease.errors import BlockedError
from fairrelease.ingest.profile import profile
from fairrelease.ingest.snapshot import take_snapshot
from fairrelease.ingest.table import read_source
from fairrelease.pipeline.real_data import split_source
from fairrelease.pipeline.run import Run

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


def split_of(path):
    run = Run(load_config(path))
    return split_source(run, take_snapshot(run.config, run.workspace))


def seen_by_the_model(path):
    return Run(load_config(path)).workspace.get_table(split_of(path).train.table)


ASKED_ABOUT = ["surnames", "a family's policy number", "a family's phone", "a family's street"]
ASKED_ABOUT += ["a family's policy, headed as a product"]


@pytest.mark.parametrize("case", PRIVATE)
def test_nobody_s_own_value_reaches_the_model(config_for, case):
    table, secrets = PRIVATE[case]
    if case in ASKED_ABOUT:
        (name,) = secrets
        with pytest.raises(InputError, match=f"add `{name}: {{type: id}}`") as question:
            seen_by_the_model(config_for(table))
        assert not any(value in str(question.value) for value in table[name])
    declared = {name: {"type": "id"} for name in secrets if case in ASKED_ABOUT}
    seen = seen_by_the_model(config_for(table, columns=declared))
    for name in seen.columns.intersection(secrets):
        is_whole = case.endswith("whole numbers")  # which a fresh one equals by chance
        by_chance = seen[name].isin(table[name] + 1).sum() if is_whole else 0
        assert seen[name].isin(table[name]).sum() <= 5 + 2 * by_chance, name


@pytest.mark.parametrize("case", DOUBTFUL)
def test_the_owner_is_asked_about_labels_that_could_be_anyone_s(config_for, case):
    with pytest.raises(InputError, match=r"add `x: \{type: id}`"):
        seen_by_the_model(config_for(with_only(staff(5_000), **DOUBTFUL[case])))


def test_a_postcode_that_is_one_household_s_does_not_vouch_for_its_coordinates(config_for):
    table, _ = PUBLIC["postcodes and where they are"]
    table = table.assign(income=(table.lat * 1e4 % 1 * 1e5 + table.lat).round(2))
    assert seen_by_the_model(config_for(table)).lat.isin(table.lat).sum() <= 5


def test_a_heading_does_not_vouch_for_labels_that_each_go_with_an_income(read):
    assert read(SHORT_REFERENCES).types["district"] == "id"
    assert read(SHORT_REFERENCES.drop(columns="income")).types["district"] == "categorical"


@pytest.mark.parametrize("case", PUBLIC)
def test_public_values_stay_real_without_a_question(config_for, case):
    table, names = PUBLIC[case]
    seen = seen_by_the_model(config_for(table))
    for name in names:
        counts = table[name].value_counts()
        is_rare = table[name].isin(counts.index[counts <= 2])
        assert set(table[name][~is_rare]) <= set(seen[name]), name
        assert (~seen[name].isin(table[name])).sum() <= is_rare.sum(), name


@pytest.mark.parametrize("sentinel", [-999, 9_999_999, 0, 2**31 - 1, 30_000])
def test_a_sentinel_among_private_numbers_stays(config_for, sentinel):
    table = with_only(MONTHLY, pay=MONTHLY.salary.mask(MONTHLY.who % 25 == 0, sentinel))
    assert set(seen_by_the_model(config_for(table)).pay) & set(table.pay) == {sentinel}


def test_the_owner_can_say_that_numbers_are_public(config_for):
    table, _ = PRIVATE["employers' turnover"]
    assert "give it `public: true`" in split_of(config_for(table)).notes[0]
    seen = seen_by_the_model(config_for(table, columns={"turnover": {"public": True}}))
    assert seen.turnover.isin(table.turnover).mean() > 0.98


def test_init_drafts_the_answer_that_a_run_would_ask_for(config_for, cli, tmp_path):
    code, _, errors = cli("run", config_for(PRIVATE["surnames"][0]))
    assert (code, "`nazwisko: {type: categorical}`" in errors) == (2, True)
    assert not list(tmp_path.rglob("*.parquet"))
    cli("init", tmp_path / "table.csv", "--out", tmp_path / "draft.yaml")
    assert load_config(tmp_path / "draft.yaml").columns["nazwisko"].type == "id"


def with_region(table, *names, **more):
    """With a sex and a grade, that makes three traits in which a person's rows agree."""
    return with_only(table, *names, region=table.account % 7, **more)


MONTHLY, YEARLY = staff(300, 8), staff(100, 12)
REGULARS = staff(3_000, [30] * 4 + [1] * 2_996)
REPEATING = {
    "name": with_only(MONTHLY, "name", "salary"),
    "salary": with_region(MONTHLY, "salary").sample(frac=1, random_state=0),
    "customer_id": with_only(
        YEARLY, customer_id=YEARLY.who.map("C{}".format), ssn=YEARLY.who.map("900-12-{:04}".format)
    ),
    "employee_id": with_only(PAYSLIPS, employee_id=PAYSLIPS.who.map("E{}".format)).drop(
        columns="grade"
    ),
    "badge": with_only(YEARLY, badge=YEARLY.who.map(letters)),
    "home_lat": with_region(staff(600, uneven(600)), "home_lat"),
    "zip": with_region(MONTHLY, zip=MONTHLY.account // 999),
    "account": with_only(staff(500, [1] * 499 + [100]), "account"),
    "pay": with_region(REGULARS, pay=REGULARS.salary.mask(REGULARS.who % 9 == 0, 30_000)),
    "zone, age": with_only(MONTHLY, zone=MONTHLY.account % 60, age=MONTHLY.account // 60 % 50),
}


@pytest.mark.parametrize("key", REPEATING)
def test_people_who_repeat_are_counted_once_without_a_key(key, read):
    source = read(REPEATING[key])
    assert source.entity_key == key.split(", ")
    assert any(note.startswith("Rows repeat per person") for note in source.notes)
    assert not any(name in str(source.notes) for name in MONTHLY.name[:50])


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
    table = with_region(MONTHLY, name)
    table.loc[table.sample(frac=share, random_state=0).index, "sex"] = written
    assert read(table).entity_key == [name]


def test_rows_that_lack_the_key_are_a_person_each(read):
    source = read(with_region(MONTHLY, bonus=MONTHLY.salary.where(MONTHLY.who % 4 == 0)))
    assert len(set(source.key.people(source.rows))) == 75 + 225 * 8


def test_a_key_that_tells_rows_apart_and_not_people_is_not_believed(read):
    table = with_region(MONTHLY, "salary", visit=MONTHLY.index)
    assert read(table, entity_key="visit").entity_key == ["salary"]


def test_a_declared_type_does_not_make_people_strangers(read):
    declared = {"name": {"type": "categorical"}, "salary": {"type": "numeric"}}
    assert read(REPEATING["name"], columns=declared).entity_key == ["salary"]


@pytest.mark.parametrize("kind", ["id", "drop"])
def test_a_repeating_column_that_is_not_published_serves_as_the_key(read, kind):
    assert read(REPEATING["name"], columns={"name": {"type": kind}}).entity_key == ["name"]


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


@pytest.mark.parametrize(
    ("name", "state", "n_areas", "kind"),
    [
        ("census_tract", "06", 200, "categorical"),
        ("tract_id", "36", 200, "numeric"),
        ("GEOID", "06", 30, "categorical"),
        ("district_id", "36", 200, None),
        ("store_id", "", 30, "id"),
    ],
)
@pytest.mark.slow
def test_init_drafts_no_place_as_the_key(tmp_path, name, state, n_areas, kind):
    random = np.random.default_rng(1)
    area, codes = random.integers(n_areas, size=900), random.integers(10**8, 10**9, n_areas)
    table = with_only(STRANGERS[:900]).assign(
        **{name: [f"{state}{code}" for code in codes[area]]},
        area_income=random.integers(30_000, 150_000, n_areas)[area],
    )
    table.to_csv(tmp_path / "table.csv", index=False)
    found = profile(Source(uri=str(tmp_path / "table.csv")))
    assert (found.entity_key, found.columns[-2].type) == ([], kind)


def test_init_drafts_the_key(config_for, cli, tmp_path):
    config_for(REPEATING["customer_id"])
    cli("init", tmp_path / "table.csv", "--out", tmp_path / "draft.yaml")
    assert load_config(tmp_path / "draft.yaml").entity_key == ["customer_id"]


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


@pytest.mark.parametrize(
    "spelling",
    [
        "+44 20 7946 {:04}",
        "(212) 555-{:04}",
        "900-12-{:04}",
        "QQ12{:04}C",
        "4242 4242 4242 {:04}",
        "DE89 3704 0044 0532 {:04} 00",
        "{} Mill Lane, Leeds",
        "Hauptstraße {}",
    ],
)
def test_a_personal_column_needs_no_telling_heading(read, spelling):
    table = with_only(STRANGERS[:500], x=STRANGERS.who.map(spelling.format))
    assert read(table).types["x"] == "id"


def test_only_dates_have_a_year_to_keep(read):
    with pytest.raises(InputError, match="'hours' holds no dates"):
        read(PERSONAL, columns={"hours": {"type": "year_only"}})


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
