"""Reading linked tables and panels, and what is refused before training."""

import json

import numpy as np
import pandas as pd
import pytest
from borrowers import bank, reviews, written

import fairrelease
from fairrelease.config import config_from
from fairrelease.decaf.errors import InputError
from fairrelease.ingest.table import read_source


@pytest.fixture
def tables():
    return bank(400)


@pytest.fixture
def read(tmp_path):
    return lambda tables, **settings: read_source(
        config_from(written(tmp_path, tables, **settings))
    )


def test_rows_find_their_parents_in_order_of_time(read, tables):
    histories = read(tables).histories
    sample, loans = histories.sample, tables["loans"]
    sizes = loans["holder"].value_counts().reindex(tables[""]["customer_id"], fill_value=0)
    assert sample.counts("loans").tolist() == sizes.tolist()
    opened = pd.to_datetime(sample.tables["loans"]["opened"]).groupby(sample.owners["loans"])
    assert opened.is_monotonic_increasing.all()
    assert histories.tables["payments"].copied == {
        "loan_no": ("loans", "loan_no"),
        "customer_id": ("loans", "holder"),
    }
    assert list(sample.tables["payments"]) == ["paid_on", "paid", "status"]


def test_a_key_matches_however_each_file_stores_it(read, tables, tmp_path):
    path = tmp_path / "payments.parquet"
    tables["payments"].astype({"loan_no": "str"}).to_parquet(path)
    sample = read(tables, payments={"source": str(path)}).histories.sample
    assert len(sample.tables["payments"]) == len(tables["payments"])


def test_children_of_a_row_that_is_left_out_are_no_orphans(read, tables):
    tables[""].loc[:49, "approved"] = None
    kept = tables["loans"]["holder"].isin(tables[""]["customer_id"][50:])
    assert len(read(tables).histories.sample.tables["loans"]) == kept.sum()


def test_orphans_are_counted_and_never_quoted(read, tables):
    tables["loans"].loc[[4, 9], "holder"] = "C-secret"
    with pytest.raises(
        InputError, match=r"tables.loans.*2 of its rows belong to no row.*row 5"
    ) as e:
        read(tables)
    assert "secret" not in str(e.value)


def test_a_key_that_two_parents_have_is_refused(read, tables):
    tables["loans"].loc[7, "loan_no"] = tables["loans"].loc[3, "loan_no"]
    with pytest.raises(InputError, match=r"tables.payments.*which row of 'loans'.*row 8"):
        read(tables)


def test_a_link_between_two_people_is_refused_until_it_is_dropped(read, tables):
    tables["loans"]["guarantor"] = np.resize(tables[""]["customer_id"], len(tables["loans"]))
    with pytest.raises(InputError, match="'guarantor' names other people"):
        read(tables)
    assert read(tables, loans={"columns": {"guarantor": {"type": "drop"}}}).histories


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"loans": {"parent": "payments"}}, "circle"),
        ({"loans": {"parent": "loan"}}, "which is no table"),
        ({"loans": {"key": {"holder": "customer_id", "opened": "customer_id"}}}, "two people"),
        ({"loans": {"key": "nobody"}}, "'nobody'"),
        ({"loans": {"order_by": "purpose"}}, "does not show what comes first"),
        ({"loans": {"rules": ["holder != ''"]}}, "only the table's own values"),
        ({"loans": {"rules": ["closed < opened"]}}, "Most of its rows break"),
        ({"privacy": {"epsilon": 1}}, "`privacy` cannot cover linked"),
        ({"order_by": "joined"}, "needs an `entity_key`"),
    ],
)
def test_a_config_that_cannot_work_says_why(read, tables, settings, message):
    with pytest.raises(InputError, match=message):
        read(tables, **settings)


def test_no_child_source_is_public(tables, tmp_path):
    assert "loans.csv" not in str(config_from(written(tmp_path, tables)).public())


def test_a_table_that_comes_of_the_outcome_is_a_leaked_label(read, tables):
    customers, random = tables[""], np.random.default_rng(0)
    counts = random.poisson(np.where(customers["approved"] == "yes", 7, 2.5))
    letters = pd.DataFrame({"customer_id": customers["customer_id"].repeat(counts)})
    tables = {"": customers, "letters": letters}
    with pytest.raises(InputError, match=r"letters.*gives the target 'approved' away"):
        read(tables, letters={"key": "customer_id"})
    assert read(tables, letters={"key": "customer_id", "decides_target": True}).histories


def test_so_is_a_last_row_that_says_the_outcome(read, tables):
    customers = tables[""]
    flags = np.random.default_rng(0).choice(["yes", "no"], (len(customers), 9))
    notes = pd.DataFrame({"customer_id": customers["customer_id"].repeat(10)})
    notes["flag"] = np.column_stack([flags, customers["approved"]]).ravel()
    with pytest.raises(InputError, match=r"notes.flag .latest.*away"):
        read({"": customers, "notes": notes}, notes={"key": "customer_id"})


def test_a_company_in_a_persons_key_stays_a_company(read):
    panel = reviews(300)
    panel["company"], panel["person"] = (
        "firm " + (panel["person"] % 3).astype("str"),
        panel["person"] // 3,
    )
    source = read({"": panel}, entity_key=["company", "person"], order_by="day")
    assert (source.types["company"], source.types["person"]) == ("categorical", "id")
    assert source.histories.sample.n_people == 300


@pytest.mark.parametrize("recall", ["last", "so far", "with this"])
def test_so_is_a_column_that_recalls_the_outcome_in_another_row(read, recall):
    panel, keys = reviews(300), {"entity_key": "person", "order_by": "day"}
    assert read({"": panel}, **keys).histories.is_panel
    last = (panel["approved"] == "yes").groupby(panel["person"]).shift(fill_value=False) * 1
    panel["record"] = last if recall == "last" else last.groupby(panel["person"]).cumsum()
    panel["record"] += (panel["approved"] == "yes") * (recall == "with this")
    with pytest.raises(InputError, match=r"'record .*the (next|last) row.*away"):
        read({"": panel}, **keys)


def test_so_is_a_child_of_the_next_row_that_only_an_approval_brings(read):
    panel, keys = reviews(300), {"entity_key": "person", "order_by": "day"}
    payouts = panel[panel.groupby("person")["approved"].shift() == "yes"][["person", "day"]]
    with pytest.raises(InputError, match=r"payouts .*the next row.*away"):
        read({"": panel, "payouts": payouts}, payouts={"key": ["person", "day"]}, **keys)


def test_check_shows_children_per_parent(cli, tables, tmp_path):
    (path := tmp_path / "people.yaml").write_text(json.dumps(written(tmp_path, tables)))
    loans, _ = json.loads(cli("check", path, "--json")[1])["tables"]
    has_none = ~tables[""]["customer_id"].isin(tables["loans"]["holder"])
    assert loans["mean"] == round(len(tables["loans"]) / 400, 2)
    assert loans["share_with_none"] == round(has_none.mean(), 3)
    assert f"{has_none.mean():.1%}" in cli("check", path)[1]


def test_an_audit_does_not_pass_what_it_cannot_see(tables, tmp_path):
    with pytest.raises(InputError, match="would not see its child tables"):
        fairrelease.audit(written(tmp_path, tables), tables[""], "dp")
