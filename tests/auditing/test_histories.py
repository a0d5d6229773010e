"""Each gate on histories blocks a planted fault, and all gates pass other people's histories."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from customers import KINDS, Bank, changed, customers

from fairrelease.auditing.auditor import audit_table, judge_table
from fairrelease.auditing.blurring import AuditBlur
from fairrelease.auditing.gate import Trial
from fairrelease.auditing.gates import GATES, fairness, fidelity, histories, privacy
from fairrelease.auditing.noise import Noise
from fairrelease.config import Gates
from fairrelease.decaf.histories.features import earlier
from fairrelease.decaf.histories.linked import MAIN, Linked
from fairrelease.decaf.metrics.sequences import persistence
from fairrelease.decaf.schema.columns import is_feature

TRAIN, HELD_OUT, OTHERS = customers(800, 0), customers(200, 1), customers(800, 2)
BANK = Bank(TRAIN, HELD_OUT)
NEW = [gate for gate in GATES if type(gate).__module__ == histories.__name__]
FIDELITY, PRIVACY = ([gate for gate in NEW if gate.name == n] for n in ("fidelity", "privacy"))


def problems(made, gates=NEW, bank=BANK):
    findings = judge_table(bank.trial(made), gates).findings
    return {finding.title: finding.problem for finding in findings if finding.blocks}


def spender(n_payments, seed=0, **columns):
    """One customer of one year, who made so many payments."""
    random, one = np.random.default_rng(seed), customers(1, seed, years=1)
    payments = OTHERS.tables["payments"].sample(n_payments, random_state=random, ignore_index=True)
    tables = one.tables | {"payments": payments.assign(**columns)}
    return Linked(tables, one.owners | {"payments": np.zeros(n_payments, int)}, one.parents)


def shuffled(linked, table, name):
    """Each owner keeps their values, in another order."""
    lots = np.random.default_rng(0).random(len(linked.owners[table]))
    order = np.lexsort((lots, linked.owners[table]))
    return changed(linked, table, **{name: linked.tables[table][name].to_numpy()[order]})


@pytest.fixture(scope="module")
def clean():
    return audit_table(BANK.trial(OTHERS, "none"))


def test_other_people_pass_every_gate(clean):
    assert clean.problems == []
    assert {gate.aspect for gate in NEW} <= {finding.aspect for finding in clean.findings}
    assert clean.agreement.columns_pmse < 3


def test_diagnostics_use_the_features_but_never_the_last_outcome(clean):
    tried = {*clean.left_out.without, *clean.left_out.best[-1].columns}
    assert any(map(is_feature, tried))
    assert earlier("approved") not in tried
    assert {effect.column for effect in clean.effects} == {"sex", "born", "skill"}


def test_a_flat_table_has_none_of_these_findings():
    assert judge_table(Trial(BANK.real, "dp", OTHERS.tables[MAIN]), NEW).findings == []


def test_a_made_up_person_s_rows_count_as_one():
    few = customers(40, 3, years=1)
    rows = np.arange(40).repeat(50)
    table = few.tables[MAIN].iloc[rows].reset_index(drop=True)
    gates = [
        fidelity.Marginals(),
        fidelity.WorstMeans(),
        fidelity.WorstPair(),
        privacy.NearCopies(),
    ]
    real = Bank(customers(800, 0, years=1), customers(200, 1, years=1)).real
    gates.append(fidelity.Detection())
    assert judge_table(Trial(real, "none", table, people=rows), gates).problems == []
    assert len(judge_table(Trial(real, "none", table), gates).problems) > 3


def test_a_made_up_person_who_repeats_a_real_number_is_one_hit():
    def with_account(linked, seed):
        accounts = np.random.default_rng(seed).integers(10**8, 10**9, linked.n_people)
        return changed(linked, MAIN, account=accounts[linked.people(MAIN)])

    train, made = with_account(TRAIN, 0), with_account(customers(50, 2, years=60), 1)
    bank, accounts = Bank(train, with_account(HELD_OUT, 2)), train.tables[MAIN].account
    taken = accounts.value_counts().index

    def copying(n_people):
        people, own = made.people(MAIN), made.tables[MAIN].account
        return changed(made, MAIN, account=np.where(people < n_people, taken[people], own))

    assert not problems(copying(1), [privacy.SinglingOut()], bank)
    assert "account" in problems(copying(20), [privacy.SinglingOut()], bank)["singling out"]


@pytest.mark.parametrize(
    ("wrong", "whose"), [({"years": 3}, "each person"), ({"payments": 4}, "of payments")]
)
def test_wrong_counts_block(wrong, whose):
    assert whose in problems(customers(800, 2, **wrong), [histories.Counts()])["counts of rows"]


def test_a_wrong_column_of_a_child_table_blocks():
    found = problems(changed(OTHERS, "payments", items=lambda rows: rows["items"] + 1), FIDELITY)
    assert "in payments, distance of the worst column, items" in found["shapes in child tables"]


@pytest.mark.parametrize(("table", "name"), [(MAIN, "year"), ("payments", "amount")])
def test_a_shuffled_sequence_blocks(table, name):
    *sides, made = (customers(200, seed, payments=12) for seed in range(3))
    found = problems(shuffled(made, table, name), [histories.Persistence()], Bank(*sides))
    assert f"{name} to its earlier value" in found["row after row"]


def test_a_category_that_forgets_its_last_value_blocks_but_not_the_debiased_target():
    def mixed(table, name):
        values = np.random.default_rng(0).permutation(OTHERS.tables[table][name])
        return problems(changed(OTHERS, table, **{name: values}), [histories.Persistence()])

    assert "weaker the link of payments.kind" in mixed("payments", "kind")["row after row"]
    assert mixed(MAIN, "approved") == {}


def test_persistence_is_the_rank_correlation_with_the_row_before():
    skill, is_later = TRAIN.tables[MAIN].skill, TRAIN.places(MAIN) > 0
    expected = skill[is_later].corr(skill.shift()[is_later], method="spearman")
    assert persistence(TRAIN, MAIN, "skill")[0].value == pytest.approx(expected, abs=0.005)
    assert persistence(TRAIN, MAIN, "sex")[0].value == 1


def test_children_that_ignore_their_parent_are_detected():
    def following(linked):
        skills = linked.tables[MAIN].skill.to_numpy()[linked.owners["payments"]]
        return changed(linked, "payments", items=(3 * skills).round())

    bank, made = Bank(following(TRAIN), following(HELD_OUT)), following(OTHERS)
    assert problems(made, FIDELITY, bank) == {}
    made = changed(made, "payments", items=lambda rows: -rows["items"])
    assert problems(made, FIDELITY, bank).keys() == {"detection with histories"}


def test_one_real_history_blocks():
    longest = np.bincount(TRAIN.people("payments")).argmax(keepdims=True)
    assert problems(Linked.joined([OTHERS, TRAIN.take(longest)]), PRIVACY).keys() == {
        "copied histories"
    }


def test_many_short_sequences_of_common_values_block():
    def coarse(linked):
        return linked.map(lambda _, rows: rows.drop(columns=["amount", "kind"], errors="ignore"))

    bank = Bank(coarse(TRAIN), coarse(HELD_OUT))
    assert problems(coarse(OTHERS), [histories.CopiedHistories()], bank) == {}
    made = changed(coarse(TRAIN), MAIN, skill=lambda rows: rows.skill + 1e-5)
    found = problems(made, [histories.CopiedHistories()], bank)
    assert "payments" in found["copied histories"]


def test_a_dozen_short_sequences_may_be_chance_though_no_stranger_has_any():
    short = np.flatnonzero(TRAIN.counts(MAIN) == 2)[:12]
    hit = changed(TRAIN.take(short), "payments", amount=1.0)
    assert problems(Linked.joined([OTHERS, hit]), [histories.CopiedHistories()]) == {}


def test_one_person_s_300_events_block_and_so_do_their_number_and_a_part_of_them():
    real = spender(300, amount=lambda rows: rows.amount + 0.005)
    bank = Bank(Linked.joined([TRAIN, real]), HELD_OUT)

    def beside_others(person):
        gates = [histories.CopiedHistories(), histories.RareCounts()]
        return problems(Linked.joined([OTHERS, person]), gates, bank)

    assert beside_others(real).keys() == {"copied histories", "rare counts"}
    assert beside_others(spender(300, seed=1)).keys() == {"rare counts"}
    assert beside_others(spender(280, seed=1)) == {}
    kinds = np.append(KINDS, real.tables["payments"].kind[100:200])
    assert "payments.kind" in beside_others(spender(104, seed=1, kind=kinds))["copied histories"]


def test_a_long_run_that_anyone_could_guess_is_no_copy():
    def steady(n_payments):
        return spender(n_payments, kind="rent", amount=700.0, items=np.arange(n_payments))

    bank = Bank(Linked.joined([TRAIN, steady(300)]), HELD_OUT)
    assert problems(Linked.joined([OTHERS, steady(250)]), [histories.CopiedHistories()], bank) == {}


def test_a_child_s_precise_values_block():
    real, n_rows = TRAIN.tables["payments"], len(OTHERS.owners["payments"])
    taken = real.sample(n_rows, replace=True, random_state=0, ignore_index=True)
    found = problems(changed(OTHERS, "payments", amount=taken.amount), PRIVACY)
    assert "in payments, " in found["singling out in child tables"]
    assert "amount" in found["singling out in child tables"]
    found = problems(changed(OTHERS, "payments", **taken), PRIVACY)
    assert found.keys() >= {"copies in child tables", "nearness in child tables"}


def test_a_child_s_row_that_many_people_have_is_no_copy():
    def coded(linked, seed, most=10**6):
        codes = np.random.default_rng(seed).zipf(1.2, len(linked.owners["payments"]))
        codes = pd.DataFrame({"code": np.where(codes > most, 1, codes).astype(str)})
        return replace(linked, tables=linked.tables | {"payments": codes})

    declared = {"columns": {"code": {"type": "categorical"}}}
    bank, gates = Bank(coded(TRAIN, 0), coded(HELD_OUT, 1), declared), PRIVACY[2:5]
    assert problems(coded(OTHERS, 2, most=50), gates, bank) == {}
    assert "copies in child tables" in problems(coded(TRAIN, 0), gates, bank)


def test_a_child_s_recurring_numbers_block_unless_its_own_settings_make_them_public():
    firms = np.random.default_rng(0).integers(10**8, 10**9, 400)

    def paid_to_firms(linked):
        random = np.random.default_rng(linked.n_people)
        return changed(linked, "payments", turnover=lambda rows: random.choice(firms, len(rows)))

    sides, made = [paid_to_firms(side) for side in (TRAIN, HELD_OUT)], paid_to_firms(OTHERS)
    public, gates = {"columns": {"turnover": {"public": True}}}, PRIVACY[-2:-1]
    assert (
        "turnover" in problems(made, gates, Bank(*sides, **public))["singling out in child tables"]
    )
    assert problems(made, gates, Bank(*sides, payments=public)) == {}


def test_disguised_histories_tell_who_was_in_the_source():
    made = changed(TRAIN, "payments", amount=lambda rows: rows.amount + 1)
    skills = np.random.default_rng(0).normal(size=len(made.owners[MAIN]))
    made = changed(made, MAIN, skill=skills)
    gates = [privacy.Membership(), histories.Membership()]
    assert problems(made, gates).keys() == {"membership with histories"}


def test_the_owner_s_allowances_apply_to_every_figure():
    bank = Bank(TRAIN, HELD_OUT, gates={"fidelity": 1, "detection": 1, "privacy": 1})
    assert problems(TRAIN, PRIVACY, bank) == {}
    assert problems(shuffled(customers(800, 2, payments=9), MAIN, "year"), FIDELITY, bank) == {}


@pytest.mark.parametrize("side", range(3), ids=["training", "held out", "made up"])
def test_a_child_table_may_be_empty_on_one_side(side):
    sides = [customers(60, seed) for seed in range(3)]
    sides[side] = sides[side].keep("payments", sides[side].owners["payments"] < 0)
    found = problems(sides[2], NEW, Bank(*sides[:2]))
    assert ("counts of rows" in found) == (side != 1)


def test_real_people_count_by_their_weights():
    weights = np.where(TRAIN.counts(MAIN) > 3, 0.01, 1)
    bank = Bank(replace(TRAIN, weights=weights), HELD_OUT)
    assert problems(customers(800, 2, years=3), [histories.Counts()], bank) == {}


def test_figures_are_blurred_by_the_people_behind_them(clean):
    def published(people):
        exact = next(f for f in clean.findings if f.aspect == "counts of rows")
        exact = exact.replace(figure=replace(exact.figure, value=0.05, high=0.06), people=people)
        noises = (Noise(bytes([secret]), "rows", person_rows=4) for secret in range(20))
        audit = clean.model_construct(definition="none", gates=[exact])
        blurs = (AuditBlur(audit, Gates(), n, 10**6, 10**5, [], {}, {}, None) for n in noises)
        return [blur.audit(10**6).gates[0] for blur in blurs]

    assert all(gate.is_withheld and gate.people is None for gate in published(20))
    assert 0.002 < np.std([gate.figure.value for gate in published(800)]) < 0.01


def biased_by(merit, seed, n_people, **law):
    made = customers(n_people, seed, **law)
    luck = np.random.default_rng(seed).logistic(size=len(made.owners[MAIN]))
    return changed(made, MAIN, approved=np.where(merit(made, luck) > 0, "yes", "no"))


def gaps(made, bank):
    trial = bank.trial(made)
    trial = Trial(trial.real, "dp", trial.table.drop(columns="sex"), ["approved"])
    return {f.name for f in judge_table(trial, [fairness.Gaps()]).findings if f.blocks}


def test_a_label_that_follows_a_proxy_in_a_child_table_blocks():
    def by_toys(made, luck):
        toys = np.bincount(
            made.owners["payments"], made.tables["payments"].kind == "toys", len(luck)
        )
        return 2 * made.tables[MAIN].skill - toys + luck + 1

    law = {"toys": 0.6, "years": 2}
    bank = Bank(biased_by(by_toys, 0, 2_400, **law), biased_by(by_toys, 1, 600, **law))
    assert gaps(biased_by(by_toys, 2, 2_000, **law), bank) == {
        "DP gap",
        "DP gap with the last outcome",
    }
    assert gaps(customers(2_000, 2, **law), bank) == set()


def test_a_label_that_follows_the_last_one_blocks_since_real_ones_are_biased():
    def by_sex(made, luck):
        return luck + np.where(made.tables[MAIN].sex == "m", 2, -2)

    def by_habit(made, luck):
        return 2 * pd.Series(luck).groupby(made.people(MAIN)).transform("first") + luck

    bank = Bank(biased_by(by_sex, 0, 1_600), biased_by(by_sex, 1, 400))
    assert gaps(biased_by(by_habit, 2, 1_000), bank) == {"DP gap with the last outcome"}
