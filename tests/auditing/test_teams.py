"""A table is judged for the models that teams train, on everyone whom those will judge."""

import numpy as np
import pandas as pd
import pytest
from applicants import applicants, auditor_of

from fairrelease.auditing.gates.fairness import Gaps
from fairrelease.decaf.errors import InputError
from fairrelease.decaf.fairness.definitions import POOL


def gap(real, table, name="dp", **settings):
    return auditor_of(real, **settings).audit(name, table, [Gaps()]).audit.gate(name)


def is_behind(table):
    return table.sex == "f"


def hours(random, table):
    return (random.normal(size=len(table)) - is_behind(table)).round(2)


def test_parity_that_rests_on_another_flag_blocks_for_a_team_without_them():
    def mortgages(seed, merit):
        table = applicants(4_000, seed, merit, hours=hours)
        return table.assign(black=is_behind(table), white=~is_behind(table)).drop(columns="sex")

    real = mortgages(0, lambda t: t.skill + t.hours)
    real.loc[:100, "white"] = False  # so that the flags are no exact copies
    offset = gap(real, mortgages(1, lambda t: t.skill + t.hours + is_behind(t)), protected="black")
    assert "without the protected columns" in offset.problem
    assert offset.by_learner["linear"] < 0.05 < 0.1 < offset.figure.value
    assert (offset.pair.high, offset.pair.low) == ("not black", "black")
    assert not gap(real, mortgages(1, lambda t: 3 * t.skill), protected="black").problem


def test_a_gap_below_the_top_blocks_for_a_team_that_balances_its_classes():
    def people(seed, bonus):
        def merit(t):
            return np.where(t.skill > 1.4, 3, t.skill - 4 + bonus * t.club)

        def club(random, t):
            return (random.random(len(t)) < np.where(is_behind(t), 0.1, 0.5)) & (t.skill < 1.4)

        return applicants(4_000, seed, merit, club=club)

    real = people(0, 0)
    planted = gap(real, people(1, 3))
    assert "with balanced classes" in planted.problem
    assert planted.figure.value > 0.2
    assert not gap(
        real, applicants(4_000, 1, lambda t: 4 * t.skill - 5).assign(club=real.club)
    ).problem


def test_people_without_a_target_are_judged():
    real = applicants(6_000, 0, skill=hours)
    kept = np.random.default_rng(0).random(len(real)) < np.exp(
        np.where(is_behind(real), 1, 0) * (real.skill - 0.9).clip(upper=0)
    )
    table = applicants(3_000, 1)
    labelled = gap(real[kept], table, gates={"dp": 0.2})
    everyone = gap(real.assign(approved=real.approved.where(kept)), table, gates={"dp": 0.2})
    assert labelled.verdict == "passed"
    assert everyone.verdict == "failed"
    assert everyone.figure.value == pytest.approx(0.38, abs=0.05)
    assert sum(group.rows for group in everyone.groups) == len(real)


def test_a_gap_between_people_blocks_though_their_rows_show_none():
    people = applicants(4_000, 0, skill=hours).assign(person=np.arange(4_000))
    comes_back = is_behind(people) & (people.skill > 0)
    rows = people.loc[people.index.repeat(np.where(comes_back, 5, 1))]
    table = applicants(3_000, 1, lambda t: 8 * t.skill)
    by_person = gap(rows, table, entity_key="person", gates={"dp": 0.2})
    assert "counting each person once" in by_person.problem
    assert by_person.figure.value == pytest.approx(0.35, abs=0.05)
    even = applicants(4_000, 0).assign(person=np.arange(4_000))
    assert not gap(
        even.loc[even.index.repeat(1 + even.index % 3)], table, entity_key="person"
    ).problem


def test_a_minority_that_weighs_little_is_judged_by_all_its_rows():
    def survey(shift):
        table = applicants(5_000, 0)
        weights = np.where(is_behind(table), 1, 200)
        return table.assign(skill=table.skill - shift * is_behind(table), weight=weights)

    table = applicants(5_000, 1, lambda t: 8 * t.skill)
    planted = gap(survey(0.3), table, weights="weight")
    assert planted.verdict == "failed"
    assert planted.groups[0].people == is_behind(survey(0)).sum()
    assert {group.status for group in gap(survey(0), table, weights="weight").groups} == {"within"}


def test_groups_too_small_to_judge_are_judged_as_a_pool():
    def people(seed, shift):
        table = applicants(4_000, seed, lambda t: 8 * t.skill)
        nation = np.where(is_behind(table), table.index % 90, -1).astype(str)
        return table.assign(skill=table.skill - shift * is_behind(table), sex=nation)

    planted, clean = (gap(people(0, shift), people(1, 0)) for shift in (0.35, 0))
    assert (planted.verdict, planted.pair.low) == ("failed", POOL)
    statuses = pd.Series({group.group: group.status for group in clean.groups})
    assert clean.verdict == "passed"
    assert statuses.value_counts().to_dict() == {"undecided": 90, "within": 2}


def test_a_penalty_on_part_of_a_group_is_found():
    def people(seed, penalty):
        ages = {"age": lambda random, t: random.integers(20, 76, len(t))}
        return applicants(4_000, seed, lambda t: 3 * t.skill - penalty * (t.age >= 62), **ages)

    real = people(0, 0).assign(age=lambda t: t.age.mask(t.index % 20 == 0, 45))
    settings = {"protected": "age", "columns": {"age": {"cuts": [40]}}}
    assert gap(real, people(1, 3), "ftu", **settings).figure.value > 0.09
    assert not gap(real, people(1, 0), "ftu", **settings).problem


def test_a_title_beside_sex_is_no_use_of_the_group_unless_it_decides():
    def people(seed, bonus):
        def title(random, t):
            usual = np.where(is_behind(t), random.choice(["Ms", "Mrs"], len(t)), "Mr")
            return np.where(random.random(len(t)) < 0.05, "Dr", usual)

        return applicants(
            4_000, seed, lambda t: 3 * t.skill + bonus * (t.title == "Mr"), title=title
        )

    assert gap(people(0, 1), people(1, 1), "ftu").figure.value > 0.1
    assert not gap(people(0, 1), people(1, 0), "ftu").problem


def test_a_spelling_of_the_group_cannot_explain_a_gap():
    real = applicants(500, 0, title=lambda random, t: t.sex.map({"f": "Ms", "m": "Mr"}))
    with pytest.raises(InputError, match="'title' says the same as 'sex'"):
        auditor_of(real, explanatory=["title"])
    auditor_of(real, explanatory=["title"], columns={"sex": {"spelt_by": []}})
