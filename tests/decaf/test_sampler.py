"""Samples keep a table's relations and transforms, and the model stays causal."""

import numpy as np
import pandas as pd
import pytest

from benchmarks.business import CHECKS, ROLES, broken_shares, business_table
from fairrelease.decaf import Decaf, Fairness, InputError
from fairrelease.decaf.concealment.concealment import conceal
from fairrelease.decaf.schema.roles import TableSpec
from fairrelease.decaf.schema.rows import RealRows

NEAR = {"near one of 40 cities", "amps within 2.6% of volts / ohms"}


@pytest.fixture(scope="module")
def real():
    return business_table(3_000, seed=0, n_postcodes=400)


@pytest.fixture(scope="module")
def model(real):
    return Decaf().fit(real, target="repaid", protected=["sex"])


@pytest.fixture(scope="module")
def made(model):
    return model.sample(10_000)


@pytest.mark.parametrize("relation", CHECKS)
def test_a_relation_holds_without_a_rule(made, relation):
    assert 1 - np.mean(CHECKS[relation](made)) < (0.05 if relation in NEAR else 0.005)


def test_keeping_them_skews_no_column(real, made):
    assert made.dtypes.equals(real.dtypes)
    for name, column in real.select_dtypes("number").items():
        assert abs(made[name].mean() - column.mean()) < 0.06 * column.std() + 0.002, name


def test_the_target_still_depends_on_the_days_between_two_dates(real, made):
    def lead_of_short_stays(table):
        rates = (table.repaid == "yes").groupby((table.end - table.start).dt.days < 5).mean()
        return rates[True] - rates[False]

    assert lead_of_short_stays(made) > 0.7 * lead_of_short_stays(real) > 0.15


def test_they_hold_after_repair_and_after_saving(model, tmp_path):
    model.save(tmp_path)
    loaded = Decaf.load(tmp_path)
    assert loaded.sample(300).equals(model.sample(300))
    assert "net = gross - tax" in loaded.relations
    fair = loaded.sample(2_000, fairness=Fairness("ftu", **ROLES))
    assert max(broken_shares(fair).values()) < 0.05


def test_a_computed_column_follows_its_parents_unless_it_is_set_or_cut_off(model, made):
    dear = model.sample(2_000, do={"price": 90.0})
    assert np.allclose(dear.total, 90 * dear.quantity)
    free = model.sample(5_000, do={"total": 50.0})
    assert set(free.total) == {50}
    assert free.price.median() == pytest.approx(made.price.median(), rel=0.07)
    cut = model.sample(5_000, cut=[("price", "total")])
    assert abs(cut.price.corr(cut.total)) < 0.05 < 0.5 < made.price.corr(made.total)


def test_setting_a_flag_clears_the_others(model):
    assert CHECKS["one of 12 flags is set"](model.sample(300, do={"channel_11": 1})).all()


def test_an_edge_into_a_transformed_column_can_be_cut(model):
    cut = model.sample(5_000, cut=[("start", "end")])
    assert abs(cut.start.rank().corr(cut.end.rank())) < 0.05


def test_a_given_value_says_what_its_causes_were_and_a_set_one_does_not(model, made):
    rich = model.sample(3_000, given={"gross": ">= 6000"})
    assert rich.gross.min() >= 6_000
    assert (rich.sex == "m").mean() == pytest.approx(
        (made.sex[made.gross >= 6_000] == "m").mean(), abs=0.04
    )
    paid = [model.sample(3_000, **{how: {"repaid": "yes"}}).gross.mean() for how in ("given", "do")]
    assert paid[0] == pytest.approx(made.gross[made.repaid == "yes"].mean(), rel=0.03)
    assert paid[1] == pytest.approx(made.gross.mean(), rel=0.03)
    assert paid[0] > 1.04 * paid[1]


@pytest.mark.parametrize(
    "given",
    [
        {"end": pd.Timestamp("2021-05-05")},
        {"age": 40, "sex": "f"},
        {"city": "C03"},
        {"channel_1": 1},
        {"amps": 2.5},
    ],
    ids=str,
)
def test_any_column_can_be_given_and_the_rows_still_make_sense(model, given):
    rows = model.sample(100, given=given)
    assert all((rows[name] == value).all() for name, value in given.items())
    assert not rows.duplicated().any()
    assert max(broken_shares(rows).values()) < 0.1
    assert (rows.end - rows.start).dt.days.mean() < 8


def test_a_list_and_a_missing_value_can_be_given(model):
    rows = model.sample(200, given={"fee": None, "quantity": [1, 2]})
    assert (set(rows.status), set(rows.quantity)) == ({"open"}, {1, 2})


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"given": {"sex": "x"}}, "never has a value like 'x'"),
        ({"given": {"sx": "f"}}, "did you mean 'sex'"),
        ({"given": {"sex": "f"}, "do": {"sex": "m"}}, "both set and given"),
        ({"given": {"gross": "> much"}}, "Cannot compare 'gross'"),
    ],
)
def test_a_wrong_condition_is_named(model, arguments, message):
    with pytest.raises(InputError, match=message):
        model.sample(10, **arguments)


def small_model(table, **options):
    return Decaf(objective="likelihood").fit(table, **options)


def test_a_condition_that_no_row_meets_is_refused(real):
    model = small_model(real[["status", "fee"]][:600])
    with pytest.raises(InputError, match="Under one generated row in 2,000"):
        model.sample(10, given={"status": "open", "fee": "> 1"})


@pytest.mark.parametrize(
    "options", [{"relations": False}, {"ignore_relations": ["net"]}, {"graph": []}], ids=str
)
def test_a_relation_is_not_kept_against_the_user_s_word(real, options):
    model = small_model(real[["gross", "tax", "net"]][:600], **options)
    assert not any("net" in text for text in model.relations)
    assert CHECKS["net = gross - tax"](model.sample(500)).mean() < 0.05


def test_a_supplied_graph_chooses_which_column_is_computed(real):
    edges = [("net", "tax"), ("net", "gross"), ("tax", "gross")]
    model = small_model(real[["gross", "tax", "net"]][:600], graph=edges)
    assert "gross = net + tax" in model.relations
    assert sorted(model.graph.edges) == sorted(edges)


def test_a_column_that_became_computed_can_still_be_named_as_the_target(real):
    model = small_model(real[["sex", "price", "quantity", "total"]][:1_000])
    assert "total = price * quantity" in model.relations
    fairness = Fairness("ftu", protected=["sex"], target="total", favourable="> 100")
    assert len(model.sample(500, fairness=fairness)) == 500


def test_an_invoice_s_sums_keep_its_large_orders_and_its_refunds():
    """Its total, tax and gross also match one to one, which must not limit them to common ones."""
    random = np.random.default_rng(0)
    prices = random.lognormal(3, 1, 60).round() - 0.01
    products = random.zipf(1.5, 2_000) % 60
    table = pd.DataFrame({"product": products.astype(str), "price": prices[products]})
    table["quantity"] = random.geometric(0.45, 2_000) * np.where(random.random(2_000) < 0.05, -1, 1)
    table["total"] = (table.price * table.quantity).round(2)
    table["tax"] = (table.total * 0.19).round(2)
    table["postage"] = np.where(table.total > 50, 0, 4.9)
    table["gross"] = (table.total + table.tax + table.postage).round(2)
    made = small_model(table).sample(10_000)
    assert np.mean(abs(made.total + made.tax + made.postage - made.gross) > 0.011) < 0.005
    assert (made.total < 0).mean() == pytest.approx((table.total < 0).mean(), abs=0.012)
    assert made.total.mean() == pytest.approx(table.total.mean(), rel=0.07)


def test_ties_and_zeros_keep_their_shares_under_a_limit():
    random = np.random.default_rng(0)
    limit = random.lognormal(8, 0.7, 2_000).round(2)
    table = pd.DataFrame({"used": (limit * random.uniform(-0.3, 1.4, 2_000).clip(0, 1)).round(2)})
    made = small_model(table := table.assign(limit=limit)).sample(10_000)
    assert (made.used <= made.limit).all()
    for figure in lambda t: t.used == t.limit, lambda t: t.used == 0, lambda t: t.used / 3_000:
        assert figure(made).mean() == pytest.approx(figure(table).mean(), abs=0.04)


def test_hours_are_those_of_the_column_s_own_zone(real):
    table = real[["sex"]].assign(at=real.appointment.dt.tz_localize("America/New_York"))[:800]
    made = small_model(table).sample(1_000)
    assert made["at"].dt.hour.between(8, 10).all()
    assert made["at"].dt.day_of_week.max() == 4


def test_an_empty_column_keeps_its_zone(real):
    table = real[["sex"]][:50].assign(at=pd.Series(pd.NaT, dtype="datetime64[us, Asia/Tokyo]"))
    assert small_model(table).sample(5).dtypes.equals(table.dtypes)


def test_a_rare_value_gives_way_to_one_that_fits_its_row(real):
    table = real[["postcode", "city"]].assign(region=real.city.str[1])
    concealed = conceal(RealRows.of(table[["postcode", "region"]]), TableSpec(), [], {})
    region_of = table.drop_duplicates("postcode").set_index("postcode").region
    assert (concealed.postcode != table.postcode).mean() > 0.1
    assert (concealed.postcode.map(region_of) == table.region).all()


def test_weights_change_how_columns_go_together():
    """Each column's own shares are the same with and without them."""
    table = pd.DataFrame(
        np.random.default_rng(0).choice(["x", "y"], (2_000, 2)), columns=["a", "b"]
    )
    made = small_model(table, weights=np.where(table.a == table.b, 4, 1)).sample(5_000)
    assert (made.a == made.b).mean() == pytest.approx(0.8, abs=0.04)
