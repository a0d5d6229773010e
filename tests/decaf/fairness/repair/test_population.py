"""Repair makes a release fair on everyone whom its models will judge, for teams of any habit."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression

from fairrelease.decaf import Decaf, Fairness
from fairrelease.decaf.fairness.attributes import plain_attributes
from fairrelease.decaf.fairness.repair.tolerances import Comparisons
from fairrelease.decaf.schema.rows import RealRows

FEATURES = ["score", "hours", "club"]


def people(n_rows, seed, in_club=(0.3, 0.7)):
    random = np.random.default_rng(seed)
    black = random.random(n_rows) < 0.4
    skill, white = random.normal(size=n_rows) - 0.3 * black, ~black & (random.random(n_rows) < 0.7)
    hours = (38 - 4 * black + 5 * random.normal(size=n_rows)).round()
    merit = 1.8 * skill + (hours - 36) / 10 - 0.5 * black - 1
    return pd.DataFrame(
        {
            "black": black,
            "white": white,
            "asian": ~black & ~white,
            "score": pd.array((600 + 60 * skill).round(), "Int64"),
            "hours": hours,
            "club": random.random(n_rows) < np.where(black, *in_club),
            "approved": np.where(merit + random.logistic(size=n_rows) > 0, "yes", "no"),
        }
    )


def gap_of_a_blind_balanced_team(table, **law):
    strangers = people(30_000, 1, **law)
    team = LogisticRegression(class_weight="balanced", max_iter=2_000)
    team.fit(table[FEATURES].astype(float) - [600, 36, 0], table.approved == "yes")
    chosen = pd.Series(team.predict(strangers[FEATURES].astype(float) - [600, 36, 0]))
    return np.ptp(chosen.groupby(strangers.black).mean())


def released(real, **options):
    fairness = Fairness("dp", protected=["black"], target="approved", favourable="yes", **options)
    model = Decaf(objective="likelihood").fit(real.table, target="approved", protected=["black"])
    return model.calibrated_sampler(fairness, real, 8_000).sample(8_000, 0)


def test_the_group_is_not_read_off_the_other_flags():
    law = {"in_club": (0.45, 0.55)}  # with weak proxies, the flags are most tempting
    real = RealRows.of(people(5_000, 0, **law))
    joined, alone = (
        gap_of_a_blind_balanced_team(released(real, **options), **law)
        for options in ({}, {"spelt_by": {"black": []}})
    )
    assert joined < 0.03 < 0.05 < alone


def test_those_who_were_turned_away_early_count_too():
    everyone = people(7_000, 0)
    is_through = everyone.score > np.where(everyone.black, 600, 560)
    labelled = RealRows.of(everyone[is_through].reset_index(drop=True))
    others = everyone[~is_through].assign(approved=pd.Series(dtype="str"))
    others = RealRows(others, len(labelled.table) + np.arange(len(others)))
    whole = RealRows(labelled.table, labelled.people, unlabelled=others)
    gaps = [gap_of_a_blind_balanced_team(released(real)) for real in (whole, labelled)]
    assert gaps[0] < 0.04 < 0.1 < gaps[1]


def test_a_group_of_few_people_is_not_chased_for_having_many_rows(fair):
    people = np.arange(1_000).repeat(6)
    table = pd.DataFrame({"sex": np.select([people < 490, people < 980], ["f", "m"], "x")})
    request = fair("dp")
    cells = Comparisons(table, request, plain_attributes(["sex"], {}), RealRows(table, people))
    assert cells.sizes.tolist() == [490, 490]
    assert cells.left_out == {"sex": (1, pytest.approx(0.02))}
