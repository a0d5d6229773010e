import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression, LogisticRegression

from fairrelease.decaf import Decaf, InputError, Knowledge
from fairrelease.decaf.simulation import LENDING_GRAPH


def coefficients(table):
    """Those of three of the simulation's structural equations."""
    female, earnings = table.sex == "female", np.log(table.income)
    amount = LinearRegression().fit(earnings.to_frame(), np.log(table.amount))
    causes = np.c_[female, table.credit_score / 50, earnings, np.log(table.amount)]
    approval = LogisticRegression(C=100, max_iter=500).fit(causes - causes.mean(0), table.approved)
    return [table.part_time[female].mean(), *amount.coef_, *approval.coef_[0]]


def test_the_generator_recovers_a_known_structural_model(model, strangers):
    assert coefficients(model.sample(40_000)) == pytest.approx(coefficients(strangers), rel=0.2)


@pytest.mark.slow
@pytest.mark.parametrize("loss", ["wasserstein", "minimax"])
def test_a_critic_alone_teaches_the_dependencies(loans, loss, monkeypatch):
    monkeypatch.setattr("fairrelease.decaf.generator.adversarial._MAX_ROUNDS", 6)
    table = loans[["sex", "part_time", "approved"]]
    made = Decaf(objective="adversarial", adversarial_loss=loss).fit(table).sample(20_000)
    rates = [t.approved.eq("yes").groupby([t.sex, t.part_time]).mean() for t in (made, table)]
    assert np.ptp(rates[1]) > 0.3
    assert (rates[0] - rates[1]).abs().max() < 0.06


def test_output_has_the_input_s_columns_and_dtypes(model, loans):
    for n_rows in [1, 50]:
        table = model.sample(n_rows)
        assert len(table) == n_rows
        pd.testing.assert_series_equal(table.dtypes, loans.dtypes)


@pytest.mark.slow
def test_the_seed_decides_the_rows(loans):
    first, again, other = (Decaf(seed=seed).fit(loans[:200]).sample(50) for seed in [0, 0, 1])
    assert first.equals(again)
    assert not first.equals(other)


def test_missing_values_keep_their_share_and_their_cause(loans):
    table = loans[["part_time", "income"]].assign(income=loans.income.mask(loans.part_time))
    made = Decaf(objective="likelihood").fit(table).sample(5_000)
    assert (made.income.isna() == made.part_time).mean() > 0.99
    assert made.income.isna().mean() == pytest.approx(loans.part_time.mean(), abs=0.02)


def test_a_supplied_graph_is_used_as_given(model):
    assert set(model.graph.edges) == set(LENDING_GRAPH)


def test_an_intervention_moves_descendants_alone(model):
    plain, held = model.sample(5_000), model.sample(5_000, do={"part_time": True})
    assert held.part_time.all()
    assert held.income.mean() < 0.8 * plain.income.mean()
    untouched = ["sex", "age", "education", "sector", "credit_score"]
    assert held[untouched].equals(plain[untouched])


def test_an_intervention_on_a_number_gives_that_number(model):
    assert set(model.sample(20, do={"amount": 12_345.67}).amount) == {12_345.67}


def test_the_mix_of_groups_can_be_set(model):
    table = model.sample(1_000, mix={"sex": {"female": 0.9, "male": 0.1}})
    assert table.sex.value_counts().to_dict() == {"female": 900, "male": 100}
    assert table.part_time.mean() == pytest.approx(0.9 * 0.35 + 0.1 * 0.1, abs=0.05)


def test_a_saved_model_samples_and_debiases_alone(model, fair, tmp_path):
    model.save(tmp_path)
    assert {path.name for path in tmp_path.iterdir()} == {"model.json", "weights.safetensors"}
    loaded = Decaf.load(tmp_path, device="cpu")
    for fairness in [None, fair("ftu")]:
        assert loaded.sample(100, fairness=fairness).equals(model.sample(100, fairness=fairness))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"favourable": []}, "`favourable` is empty"),
        ({"favourable": ["yes", "no"]}, "Every 'approved' is favourable"),
        ({"explanatory": "age"}, r"write \['age'\]"),
        ({"cuts": {"age": 25}}, "must give each column a list"),
    ],
)
def test_a_mistake_in_a_definition_is_named(model, fair, settings, message):
    with pytest.raises(InputError, match=message):
        model.sample(5, fairness=replace(fair("dp"), **settings))


def test_numpy_integers_serve_as_seed_and_column_names(loans):
    table = loans[["sex", "age"]][:50].set_axis(pd.Index([*np.arange(2)], dtype=object), axis=1)
    model = Decaf(seed=np.int64(1), objective="likelihood").fit(table)
    assert Decaf.from_files(model.to_files()).sample(5).equals(model.sample(5))


def test_a_damaged_or_newer_model_is_refused(model):
    files = model.to_files()
    with pytest.raises(InputError, match="damaged"):
        Decaf.from_files(files | {"weights.safetensors": files["weights.safetensors"][:-1]})
    newer = json.dumps(json.loads(files["model.json"]) | {"format_version": 99}).encode()
    with pytest.raises(InputError, match="upgrade fairrelease"):
        Decaf.from_files(files | {"model.json": newer})


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda model, table: Decaf().sample(5), "not trained"),
        (lambda model, table: Decaf(objective="gan"), "`objective` must be one of"),
        (lambda model, table: Decaf(device="cuda:99"), "no such CUDA device"),
        (lambda model, table: Decaf().fit(table[:3]), "has 3 rows"),
        (lambda model, table: Decaf().fit(table, target="aproved"), "did you mean 'approved'"),
        (lambda model, table: Decaf().fit(table, graph=[("age", "age")]), "cycle age -> age"),
        (lambda model, table: Decaf().fit(table, protected="sex"), r"write \['sex'\]"),
        (
            lambda model, table: Decaf().fit(
                table, graph=LENDING_GRAPH, knowledge=Knowledge(roots=["income"])
            ),
            "contradicts the background knowledge",
        ),
        (lambda model, table: model.sample(1e3), "as an integer"),
        (lambda model, table: model.sample(5, fairness="dp"), "must be a `Fairness`"),
        (lambda model, table: model.sample(5, do={"age": 30.7}), "never has a value like 30.7"),
        (lambda model, table: model.sample(0), "one or more"),
        (lambda model, table: model.sample(5, do={"sex": "x"}), "never has a value like 'x'"),
        (lambda model, table: model.sample(5, mix={"sex": {"male": 0.5}}), "add up to 1"),
        (lambda model, table: model.sample(5, cut=[("age", "sex")]), "no edge age -> sex"),
    ],
)
def test_a_mistake_is_named(model, loans, call, message):
    with pytest.raises(InputError, match=message):
        call(model, loans[:100])
