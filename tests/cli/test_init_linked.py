"""`init` drafts the keys and the order of panels and of linked tables."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from ruamel.yaml import YAML

import fairrelease
from fairrelease import InputError
from fairrelease.config import load_config

N = 300


@pytest.fixture
def init(cli, tmp_path, monkeypatch):
    """Draft a config of these tables. Returns its settings, and what was said beside it."""
    monkeypatch.chdir(tmp_path)

    def init(**tables):
        for name, table in tables.items():
            table.to_csv(f"{name}.csv", index=False)
        code, text, said = cli("init", *(f"{name}.csv" for name in tables), "--out", "a.yaml")
        assert code == 0
        return YAML(typ="base").load(text), said

    return init


@pytest.fixture
def customers(loans):
    return loans[["sex", "credit_score", "approved"]][:N].assign(id=range(1, N + 1))


@pytest.fixture
def waves(customers):
    """Three years of each customer."""
    rows = customers.rename(columns={"id": "idcode"}).assign(born=1950 + customers.id % 40)
    rows = rows.assign(region=[f"r{n % 7}" for n in range(N)])
    return pd.concat([rows.assign(wave=year) for year in (2019, 2020, 2021)])


def links(draft):
    return {
        name: (table.get("parent"), table["key"], table.get("order_by"))
        for name, table in draft["tables"].items()
    }


def test_keys_are_found_by_name_and_by_value_in_any_order(init, customers):
    random = np.random.default_rng(0)
    orders = pd.DataFrame(
        {
            "id": range(1, 201),
            "customer_id": random.integers(1, N, 200),
            "placed": pd.Timestamp("2024-01-01") + pd.to_timedelta(range(200), "D"),
        }
    )
    items = orders.sample(600, replace=True, random_state=0)[["id", "customer_id"]]
    items = items.set_axis(["OrderID", "customer_id"], axis=1).assign(price=random.random(600))
    calls = pd.DataFrame({"caller ref": [*random.integers(1, N, 999), 9_999], "minutes": 3})
    draft, said = init(customers=customers, items=items, orders=orders, **{"2 calls": calls})
    assert links(draft) == {
        "items": ("orders", {"OrderID": "id"}, None),
        "orders": (None, {"customer_id": "id"}, "placed"),
        "table-2-calls": (None, {"caller ref": "id"}, None),
    }
    assert "'table-2-calls': 0.10% of its rows have no parent" in said
    assert list(load_config("a.yaml").tables)[-1] == "items"


def test_a_panel_gets_its_order_and_its_child_a_composite_key(init, waves):
    jobs = pd.concat([waves[["wave", "idcode"]].assign(month=n) for n in (1, 5, 9)])
    draft, _ = init(waves=waves, jobs=jobs.astype(float))
    assert (draft["entity_key"], draft["order_by"]) == ("idcode", "wave")
    assert links(draft) == {"jobs": (None, ["idcode", "wave"], "month")}
    assert load_config("a.yaml").columns["idcode"].type == "id"


def test_a_key_that_cannot_be_told_is_left_to_the_user_with_the_reason(init, waves):
    regions = pd.DataFrame({"region": [f"r{n}" for n in range(9)], "size": range(9)})
    other = pd.DataFrame({"x": range(50)})
    draft, said = init(waves=waves, jobs=waves[["idcode"]], regions=regions, other=other)
    assert {table["key"] for table in draft["tables"].values()} == {"DECIDE"}
    assert "no unique key was found: the main table has the values of 'idcode' too" in said
    assert "'regions': the rows of the main table refer to it" in said
    assert "'other': no unique key was found: no column" in said
    with pytest.raises(InputError, match=r"`tables\.jobs\.key` still says DECIDE"):
        load_config("a.yaml")


@pytest.mark.slow
def test_a_draft_is_released_and_its_tables_join(init, loans, one_gate):
    people = loans[["sex", "credit_score", "approved"]][:1_000].assign(id_person=range(1_000))
    bills = people[["id_person"]].sample(2_000, replace=True, random_state=0)
    bills["amount"] = np.random.default_rng(0).integers(1, 9, len(bills))
    draft, _ = init(people=people, bills=bills)
    quick = {"definitions": ["none"], "objective": "likelihood", "gates": {"utility": 0.5}}
    result = fairrelease.release(draft | quick)
    made, theirs = result.read("none"), result.read("none", table="bills")
    assert made.id_person.is_unique
    assert not made.id_person.isin(people.id_person).any()
    assert theirs.id_person.isin(made.id_person).all()
    assert len(theirs) / len(made) == pytest.approx(2, abs=0.1)
    size = f"{len(theirs):,} ({len(theirs) / len(made):.2f} per parent) in data/none-bills"
    for page in "README.md", "report.html", "../../index.html":
        assert size in Path(result.location, page).read_text()
