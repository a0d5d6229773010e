"""The gates of impossible rows and of means block and name a fault, and pass other real rows."""

import re

import numpy as np
import pandas as pd
import pytest
from applicants import applicants, auditor_of

from fairrelease.auditing.gates.fidelity import ImpossibleRows, WorstMeans
from fairrelease.decaf.metrics.outline import Outline
from fairrelease.decaf.schema.rows import RealRows

GATES = [WorstMeans(), ImpossibleRows()]
LAW = np.random.default_rng(7)
POSTCODES = 10_000 + LAW.choice(1_500, 120, replace=False)
PRECINCTS = LAW.integers(1, 41, (120, 2))


def precincts(random, table):
    return PRECINCTS[pd.Index(POSTCODES).get_indexer(table.zip), random.integers(0, 2, len(table))]


def answers(random, table):
    return pd.Series(random.choice(["yes", "no"], len(table)))


COLUMNS = {
    "race": lambda r, t: r.choice(["A", "B", "C"], len(t), p=[0.8, 0.15, 0.05]),
    "age": lambda r, t: r.integers(18, 100, len(t)),
    "drugs": lambda r, t: answers(r, t).where(t.age < 60),
    "first_job": lambda r, t: (16 + (t.age - 16) * r.beta(1, 2, len(t))).round(1),
    "zip": lambda r, t: r.choice(POSTCODES, len(t)),
    "precinct": precincts,
    "pulse": lambda r, t: (r.normal(70, 10, len(t)) + 8 * (t.race == "C")).round(1),
    "claim": lambda r, t: r.lognormal(7, 1.2, len(t)).round(2),
    "limit": lambda r, t: (t.claim * np.where(r.random(len(t)) < 0.025, 0.9, 2)).round(2),
    "net": lambda r, t: np.where(r.random(len(t)) < 0.025, -999, r.normal(900, 300, len(t))),
}
REAL, OTHER = (applicants(8_000, seed, **COLUMNS) for seed in (0, 1))
SOME = np.arange(8_000) % 20 == 0
FAULTS = {
    "answers just past an age": (
        {"drugs": OTHER.drugs.mask(OTHER.age.between(60, 62), "no")},
        "impossible rows",
        "pair (age with drugs|drugs with age) as no real row does",
    ),
    "postcodes in the precinct next door": (
        {"precinct": OTHER.precinct.mask(SOME, OTHER.precinct % 40 + 1)},
        "impossible rows",
        "pair zip with precinct",
    ),
    "first jobs in the future": (
        {"first_job": OTHER.first_job.mask(SOME & (OTHER.age < 45), OTHER.age + 0.1)},
        "impossible rows",
        "first_job is above age",
    ),
    "three times as many over their limit": (
        {"limit": OTHER.limit.mask(SOME, OTHER.claim * 0.9)},
        "impossible rows",
        "claim is above limit",
    ),
    "a tail cut off": ({"claim": OTHER.claim.clip(upper=5_000)}, "means", "mean of claim is off"),
    "a lost sentinel": ({"net": OTHER.net.abs()}, "means", "share of '-999' in net"),
    "a minority like the others": (
        {"pulse": OTHER.pulse - 8 * (OTHER.race == "C")},
        "groups' means",
        "mean of pulse is off, where race is 'C'",
    ),
}


def auditor_for(real, **settings):
    return auditor_of(real, protected=["sex", "race"], **settings)


def blocking(auditor, table, definition="none"):
    findings = auditor.audit(definition, table, GATES).audit.findings
    return {finding.title: finding.measure for finding in findings if finding.blocks}


@pytest.fixture(scope="module")
def auditor():
    return auditor_for(REAL)


@pytest.mark.parametrize(("seed", "n_rows"), [(1, 8_000), (2, 300), (3, 20_000)])
def test_other_real_rows_pass(auditor, seed, n_rows):
    findings = auditor.audit("none", applicants(n_rows, seed, **COLUMNS), GATES).audit.findings
    assert [finding.verdict for finding in findings] == ["passed"] * 3


@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_is_blocked_and_named(auditor, fault):
    columns, gate, words = FAULTS[fault]
    assert re.search(words, blocking(auditor, OTHER.assign(**columns))[gate])


def test_only_numbers_that_nearly_always_keep_an_order_have_one():
    table = REAL[["net", "claim", "limit"]].assign(flag=SOME.astype(int))
    breaches = Outline(RealRows.of(table)).breaches(RealRows.of(table))
    orders = {breach.names for breach in breaches if breach.is_order}
    assert orders == {("claim", "limit")}


def test_what_debiasing_changes_is_not_judged(auditor):
    table = OTHER.assign(approved=np.where(OTHER.race == "C", "yes", OTHER.approved))
    assert (set(blocking(auditor, table)), blocking(auditor, table, "dp")) == (
        {"groups' means"},
        {},
    )


def test_a_person_s_many_rows_and_one_slip_of_the_pen_block_nothing():
    real = REAL.loc[REAL.index[:300].repeat(10)].rename_axis("who").reset_index()
    real.loc[0, "claim"] = 1e9
    assert not blocking(auditor_for(real, entity_key="who"), OTHER)


@pytest.mark.parametrize(
    ("settings", "is_blocked"),
    [
        ({"ignore_relations": ["age < claim"]}, True),
        ({"ignore_relations": ["drugs"]}, False),
        ({"ignore_relations": ["missing(drugs) == (age >= 60)"]}, False),
        ({"relations": False}, False),
        ({"gates": {"fidelity": 0.2}}, False),
    ],
    ids=str,
)
def test_the_owner_can_free_a_pair_or_widen_the_gate(settings, is_blocked):
    names = ["sex", "race", "age", "drugs", "claim", "approved"]
    table = OTHER.assign(drugs=OTHER.drugs.mask(OTHER.age.between(60, 64), "no"))[:2_000]
    assert bool(blocking(auditor_for(REAL[names][:2_000], **settings), table)) == is_blocked
