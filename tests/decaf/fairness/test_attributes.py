"""Which columns spell a protected one, and how people are grouped by them."""

import numpy as np
import pandas as pd
import pytest

from fairrelease.decaf import Fairness
from fairrelease.decaf.errors import InputError
from fairrelease.decaf.fairness.attributes import Attribute, Grouping, groupings
from fairrelease.decaf.fairness.definitions import POOL


@pytest.fixture(scope="module")
def people():
    random, n = np.random.default_rng(0), 3_000
    is_male, age = random.random(n) < 0.6, random.integers(18, 80, n)
    race = random.choice(["white", "black", "asian", "native"], n, p=[0.7, 0.2, 0.09, 0.01])
    title = np.where(is_male, "Mr", random.choice(["Ms", "Mrs"], n))
    is_married = random.random(n) < np.where(is_male, 0.6, 0.15)
    return pd.DataFrame(
        {
            "sex": np.where(is_male, "m", "f"),
            "title": np.where(random.random(n) < 0.2, "Dr", title),
            "role": np.where(is_married, np.where(is_male, "husband", "wife"), "single"),
            "height": random.normal(165 + 18 * is_male, 6).round(),
            "owns": random.random(n) < 0.4,
            "age": age,
            "band": age // 15 * 15,
            "born": pd.Series(2020 - age).where(random.random(n) < 0.5),
            "years_worked": (age - 18) * random.random(n) // 1,
            **{name: (race == name).astype(int) for name in np.unique(race)},
            "approved": random.random(n) < 0.5,
        }
    )


def found(people, protected, **options):
    roles = {"target": "approved", "favourable": True}
    return Fairness("dp", protected=protected, **roles, **options).attributes(people)


@pytest.mark.parametrize(
    ("protected", "cuts", "spelt_by"),
    [
        ("sex", {}, ["title"]),
        ("age", {"age": [40]}, ["band", "born"]),
        ("band", {}, ["age", "born"]),
        ("black", {}, ["asian", "native", "white"]),
        ("owns", {}, []),
    ],
)
def test_spellings_are_joined_and_mere_proxies_are_not(people, protected, cuts, spelt_by):
    (attribute,) = found(people, [protected], cuts=cuts)
    assert attribute.spelt_by == spelt_by


@pytest.mark.parametrize("spell", [bool, float, {0: "no", 1: "Yes"}.get])
def test_flags_are_found_however_they_are_written_with_slips_and_a_base_left_out(people, spell):
    flags = people[["black", "asian", "native", "approved"]].copy()
    flags.loc[:60, "asian"] = flags.asian[:61].to_numpy()[::-1]
    flags[["black", "asian", "native"]] = flags[["black", "asian", "native"]].map(spell)
    (attribute,) = found(flags, ["black"])
    assert attribute.spelt_by == ["asian", "native"]
    assert attribute.groups(flags).value_counts().index.tolist() == ["not black", "black"]


@pytest.mark.parametrize(
    ("protected", "spell"),
    [
        ("sex", lambda t, r: {"female": t.sex.map({"f": "X"})}),
        (
            "sex",
            lambda t, r: {"ward": pd.Series(r.choice(list("abc"), len(t))).where(t.sex == "f")},
        ),
        ("sex", lambda t, r: {"called": t.title.mask(r.random(len(t)) < 0.45, "Prof")}),
        (
            "sex",
            lambda t, r: pd.get_dummies(t.title.mask(t.sex == "f", t.band % 2))[[0, 1]].add_prefix(
                "t"
            ),
        ),
        ("age", lambda t, r: {"birth": (2015 - t.age + 10 * r.random(len(t))) * 365}),
        ("band", lambda t, r: {"birth": (2015 - t.age + 10 * r.random(len(t))) * 365}),
        ("black", lambda t, r: t[["white", "asian"]] | (r.random((len(t), 2)) < 0.04)),
    ],
    ids=["X or blank", "blank for men", "half Dr", "one-hot", "birth", "birth by band", "ticks"],
)
def test_less_plain_spellings_are_joined_too(people, protected, spell):
    spellings = pd.DataFrame(spell(people, np.random.default_rng(1)))
    table = people[[protected, "owns", "role", "height", "years_worked"]].join(spellings)
    table["tall"] = table.height > 175
    (attribute,) = found(table, [protected], cuts={"age": [40]})
    assert attribute.spelt_by == list(spellings)


def test_protected_flags_are_one_attribute_whose_groups_have_their_names(people):
    race, sex, both = groupings(found(people, ["black", "white", "asian", "sex"]))
    assert (race.name, sex.name) == ("black / white / asian", "sex")
    assert set(race.groups(people)) == {"black", "white", "asian", "(none of these)"}
    assert "black & f" in set(both.groups(people))


def test_the_owner_overrules_what_is_found(people):
    assert found(people, ["sex"], spelt_by={"sex": []})[0].columns == ["sex"]
    assert found(people, ["sex"], spelt_by={"sex": ["role"]})[0].columns == ["sex", "role"]
    assert found(people, ["sex"], explanatory=["title"])[0].columns == ["sex"]
    with pytest.raises(InputError, match="is for protected columns"):
        found(people, ["sex"], spelt_by={"age": ["band"]})
    with pytest.raises(InputError, match="which has a role"):
        found(people, ["sex"], spelt_by={"sex": ["approved"]})


def test_only_several_small_groups_are_pooled():
    grouping, table = Grouping([Attribute(["nation"])]), pd.DataFrame({"nation": list("abcdz")})
    pooled = grouping.pooled(pd.Series({"a": 900, "b": 400, "c": 300, "d": 20}))
    assert pooled.groups(table).tolist() == ["a", "b", POOL, POOL, POOL]
    assert grouping.pooled(pd.Series({"a": 300, "b": 200})) is None
    assert grouping.pooled(pd.Series({"a": 900, "b": 20, "c": 20})) is None
