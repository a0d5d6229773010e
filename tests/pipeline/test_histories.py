"""Whole releases of people with histories, judged by plain joins of the published files."""

import numpy as np
import pandas as pd
import pytest
from borrowers import STATUSES, bank, reviews, written
from scipy.stats import ks_2samp
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import scale

import fairrelease
from fairrelease.config import config_from
from fairrelease.pipeline import parts
from fairrelease.pipeline.reproduction import reproduce
from fairrelease.storage.workspace import Workspace

pytestmark = pytest.mark.slow

PANEL = {"entity_key": "person", "order_by": "day"}


def tables_of(result, definition="dp"):
    assert result.status == "published", result.problems
    return {
        name: result.read(definition, table=name) for name in ["", *result.manifest.source.tables]
    }


def gap(train, labels, people, sexes):
    both = scale(pd.concat([train, people]).astype(float).fillna(0))
    is_chosen = LogisticRegression().fit(both[: len(train)], labels).predict(both[len(train) :])
    return np.ptp(pd.Series(is_chosen).groupby(np.asarray(sexes)).mean())


@pytest.fixture(scope="module")
def linked(tmp_path_factory):
    real = bank(4000)
    config = written(tmp_path_factory.mktemp("linked"), real)
    return real, config, fairrelease.release(config)


def joined(tables):
    loans = tables["loans"].merge(tables[""], "left", left_on="holder", right_on="customer_id")
    return loans, tables["payments"].merge(loans, "left", on="loan_no", validate="many_to_one")


def test_every_row_has_its_parent_and_follows_it(linked):
    real, _, result = linked
    made = tables_of(result)
    assert {name: list(table) for name, table in made.items()} == {n: list(real[n]) for n in real}
    loans, payments = joined(made)
    assert (loans["joined"] < loans["opened"]).all()
    assert payments["paid_on"].between(payments["opened"], payments["closed"]).all()
    assert (payments["customer_id_x"] == payments["holder"]).all()
    assert not made[""]["customer_id"].isin(real[""]["customer_id"]).any()
    repaid = payments.groupby("loan_no")["paid"].sum().reindex(loans["loan_no"], fill_value=0)
    assert np.isclose(repaid, loans["repaid"]).mean() > 0.99
    stages = payments["status"].map(STATUSES.index).groupby(payments["loan_no"])
    assert (stages.diff() < 0).mean() < 0.002


def test_parents_have_as_many_children_as_real_ones(linked):
    real, _, result = linked

    def counts(tables):
        return (
            tables["payments"]["loan_no"]
            .value_counts()
            .reindex(tables["loans"]["loan_no"])
            .fillna(0)
        )

    assert ks_2samp(counts(real), counts(tables_of(result))).statistic < 0.015


def test_a_proxy_in_a_child_table_is_repaired(linked):
    real, _, result = linked

    def features(tables):
        loans, customers = tables["loans"], tables[""].set_index("customer_id")
        shares = (loans["purpose"] == "childcare").groupby(loans["holder"]).mean()
        return customers[["income"]].assign(share=shares)

    others = bank(20_000, seed=1)
    real_gap, made_gap = (
        gap(features(train), train[""]["approved"] == "yes", features(others), others[""]["sex"])
        for train in (real, tables_of(result))
    )
    assert real_gap > 0.15
    assert made_gap < 0.05


def test_without_repair_that_proxy_blocks(linked):
    _, config, _ = linked
    result = fairrelease.release(config | {"tolerance": 1, "gates": {"dp": 0.05}}, dry_run=True)
    assert any(problem.startswith("dp: DP gap") for problem in result.problems)


def test_people_are_made_in_parts_continued_whole_and_reproduced(tmp_path, monkeypatch, one_gate):
    monkeypatch.setattr(parts, "_PART_ROWS", 500)
    real = bank(1000)
    real["loans"]["sex"] = real["loans"]["holder"].map(real[""].set_index("customer_id")["sex"])
    real["loans"]["title"] = real["loans"]["sex"].map({"F": "Ms", "M": "Mr"})
    settings = {"definitions": ["none"], "publish_protected": False, "gates": {"utility": 0}}

    def night(n_people):
        tables = {"": real[""][:n_people]}
        for name, key in ("loans", "holder"), ("payments", "customer_id"):
            tables[name] = real[name][real[name][key].isin(tables[""]["customer_id"])]
        result = fairrelease.release(config := written(tmp_path, tables, **settings))
        made = tables_of(result, "none")
        loans, payments = joined(made)
        assert len(made[""]) == n_people
        assert loans["loan_no"].is_unique
        assert loans["joined"].notna().all()
        assert {"sex", "title"}.isdisjoint(loans)
        return result, Workspace.of(config_from(config)), payments

    (_, _, before), (result, workspace, after) = night(950), night(1000)
    assert 0.8 < len(before.merge(after)) / len(before) < 1
    reproduce(result.manifest, workspace)


@pytest.fixture(scope="module")
def panel(tmp_path_factory):
    real = reviews(2000)
    # One person's history is far longer than anyone else's.
    regular = real[:1].loc[[0] * 150].assign(day=pd.date_range("2015-01-01", periods=150))
    shuffled = pd.concat([real, regular.assign(person=0)]).sample(frac=1, random_state=0)
    config = written(tmp_path_factory.mktemp("panel"), {"": shuffled}, **PANEL)
    return real, fairrelease.release(config)


def test_a_made_up_person_lives_as_real_ones_do(panel):
    real, result = panel
    made = tables_of(result)[""].astype({"day": "datetime64[s]"})
    people, last = made.groupby("person"), made.groupby("person").shift()
    assert people[["sex", "email"]].nunique().max().tolist() == [1, 1]
    assert made["email"].nunique() == people.ngroups
    assert not (made["day"] <= last["day"]).any()
    born = (made["day"] - pd.to_timedelta(365.25 * made["age"], "D")).groupby(made["person"])
    assert (born.max() - born.min()).max() <= pd.Timedelta(days=366)
    assert made["score"].corr(last["score"]) == pytest.approx(0.8, abs=0.05)
    stays = (made["employer"] == last["employer"])[last["day"].notna()]
    assert stays.mean() == pytest.approx(0.9, abs=0.03)
    assert ks_2samp(people.size(), real.groupby("person").size()).statistic < 0.02
    assert people.size().max() == 6


def test_rare_amounts_keep_their_share_in_later_rows(tmp_path, one_gate):
    real, random = reviews(1500), np.random.default_rng(0)
    real["claim"] = (random.random(len(real)) < 0.2) * random.lognormal(7, 2, len(real)).round(2)
    real["wait"] = pd.to_timedelta(random.integers(600, size=len(real)), "min")
    config = written(tmp_path, {"": real}, definitions=["none"], **PANEL)
    made = tables_of(fairrelease.release(config, source=real), "none")[""]
    assert (made["claim"] > 0).mean() == pytest.approx(0.2, abs=0.025)


def test_it_is_the_fair_label_that_ends_a_history(tmp_path, one_gate):
    random, n_rows = np.random.default_rng(0), 8 * 1500
    staff = pd.DataFrame({"person": np.arange(n_rows) // 8, "day": np.arange(n_rows) % 8})
    staff["sex"], staff["score"] = (
        np.where(staff["person"] % 2, "F", "M"),
        random.normal(size=n_rows),
    )
    leaves = random.logistic(size=n_rows) < -3.5 - 2 * staff["score"] + 1.5 * (staff["sex"] == "F")
    staff["approved"] = np.where(leaves, "no", "yes")
    staff = staff[leaves.groupby(staff["person"]).cumsum() == leaves]
    made = tables_of(fairrelease.release(written(tmp_path, {"": staff}, **PANEL)))[""]
    early = made[made["day"] < 7].assign(is_last=~made["person"].duplicated(keep="last"))
    assert len(made) == len(staff)
    assert (early["is_last"] == (early["approved"] == "no")).mean() > 0.99
    assert np.ptp(early.groupby("sex")["is_last"].mean()) < 0.03


def test_an_earlier_biased_label_does_not_come_back(panel):
    real, result = panel

    def features(rows):
        last = (rows["approved"] == "yes").groupby(rows["person"]).shift().astype(float) - 0.5
        return rows[["score", "age"]].assign(last=last)

    others = reviews(8000, seed=1)
    real_gap, made_gap = (
        gap(features(train), train["approved"] == "yes", features(others), others["sex"])
        for train in (real, tables_of(result)[""])
    )
    assert real_gap > 0.07
    assert made_gap < 0.04
