"""The measures of histories see what they are meant to."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from benchmarks.linked_scoring import cardinality, detection, persistence, teams, with_aggregates
from benchmarks.linked_tables import Histories, borrowers


def plain(n_people, mean_payments=8, seed=0):
    made = borrowers(n_people, mean_payments, seed)
    return made.like(made.main, made.child)


def test_cardinality_counts_parents_without_children():
    real = plain(1_000, mean_payments=30)
    kept = real.child["person_id"].isin(real.main["person_id"][:750])
    assert cardinality(real, real) == 1
    assert cardinality(real, replace(real, child=real.child[kept])) == pytest.approx(0.75, abs=0.01)


def test_children_under_the_wrong_parents_are_detected():
    real, other = plain(1_000), plain(1_000, seed=1)
    swapped = replace(other, main=other.main.assign(person_id=np.roll(other.main["person_id"], 1)))
    assert detection(real, other) < 0.55
    assert detection(real, swapped) > 0.7


def test_a_lost_rare_category_does_not_give_every_parent_away():
    source, other = borrowers(1_000, 8, seed=0), borrowers(1_000, 8, seed=1)
    source.child.loc[0, "shop"] = "rare"
    real, made = (source.like(own.main, own.child) for own in (source, other))
    assert detection(real, made) < 0.55


def test_an_orphan_is_an_error():
    real = plain(100)
    with pytest.raises(ValueError, match="no parent"):
        replace(real, main=real.main[50:]).family()


def test_the_planted_proxy_is_in_the_child_table_alone():
    real, test = plain(3_000), plain(6_000, seed=1)
    aggregates = with_aggregates(real, extremes=True).columns.difference(real.main.columns)
    assert teams(real, test)["gap"] > 0.25
    blind = replace(real, main=real.main.assign(sex="female"))
    assert teams(blind, test, without=tuple(aggregates))["gap"] < 0.04


def test_a_panel_is_read_in_time_and_comes_back_from_its_family():
    rows = pd.DataFrame({"id": np.repeat([0, 1], 4), "year": [1, 3, 2, 4] * 2})
    rows = rows.assign(born=rows["id"] + 50, sign=(-1) ** rows["year"])
    panel = Histories(rows, None, {"entity_key": "id", "order_by": "year"}, constants=("born",))
    for own in (panel, panel.of_family(*panel.family())):
        assert persistence(own).to_dict() == pytest.approx({"year": 1, "sign": -1})
