"""The fidelity gate blocks rows that make no sense, and passes other real ones."""

import numpy as np
import pandas as pd
import pytest
from applicants import ROLES, applicants, auditor_of, failed

from fairrelease.auditing.gate import Trial
from fairrelease.auditing.gates.fairness import Gaps
from fairrelease.auditing.gates.fidelity import Relations
from fairrelease.auditing.real import ExactReference, ExactRows
from fairrelease.config import config_for_audit
from fairrelease.decaf.metrics.fidelity import Comparison
from fairrelease.decaf.schema.rows import RealRows
from fairrelease.decaf.schema.scales import primitive_table


def a_day(random, table):
    return pd.Timestamp("2020") + pd.to_timedelta(random.integers(0, 2_000, len(table)), "D")


COLUMNS = {
    "start": a_day,
    "end": lambda r, t: t.start + pd.to_timedelta(r.integers(1, 9, len(t)), "D"),
    "seen": lambda r, t: a_day(r, t) + pd.to_timedelta(r.integers(480, 660, len(t)), "min"),
    "gross": lambda r, t: r.lognormal(8, 0.5, len(t)).round(2),
    "tax": lambda r, t: (t.gross * r.uniform(0.1, 0.3, len(t))).round(2),
    "net": lambda _, t: (t.gross - t.tax).round(2),
    "postcode": lambda r, t: pd.Series(r.integers(0, 150, len(t))).map("P{}".format),
    "city": lambda _, t: "C" + (t.postcode.str[1:].astype(int) % 50).astype(str),
}
REAL, OTHER = (applicants(1_500, seed, **COLUMNS) for seed in (0, 1))
SOME = np.arange(1_500) % 10 == 0
BOTH = {"relations", "impossible rows"}
FAULTS = {
    "swapped dates": (OTHER.assign(start=OTHER.end, end=OTHER.start), BOTH),
    "sums a little off": (OTHER.assign(net=OTHER.net + SOME * 0.5), {"relations"}),
    "postcodes in other cities": (
        OTHER.assign(city=OTHER.city.mask(SOME, np.roll(OTHER.city, 1))),
        BOTH,
    ),
    "appointments at night": (
        OTHER.assign(seen=OTHER.seen + pd.Timedelta(hours=12)),
        {"detection"},
    ),
}


@pytest.fixture(scope="module")
def auditor():
    return auditor_of(REAL)


@pytest.fixture(scope="module")
def clean(auditor):
    return auditor.audit("none", OTHER)


def test_other_real_rows_pass(clean):
    assert not failed(clean.audit)
    assert {"relations", "detection"} <= {gate.aspect for gate in clean.audit.gates}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_that_no_pair_s_shares_show_is_blocked(auditor, fault):
    table, gates = FAULTS[fault]
    assert failed(auditor.audit("none", table).audit) == gates


def test_a_relation_that_is_turned_off_is_not_judged():
    auditor = auditor_of(REAL, ignore_relations=["net = gross - tax"])
    assert not failed(auditor.audit("none", FAULTS["sums a little off"][0]).audit)


def test_the_report_lists_the_relations_and_shows_no_cell_of_a_few_people(clean):
    assert "<code>net = gross - tax</code>" in clean.to_html()
    pictures = next(gate for gate in clean.audit.gates if gate.aspect == "worst pair").pictures
    cells = [cell for picture in pictures for row in picture.real for cell in row]
    assert (len(pictures), None in cells) == (3, True)
    assert min(filter(None, cells)) >= 0.0083  # 10 of the 1,200 training rows


def test_the_standardised_pmse_is_1_for_rows_drawn_at_the_real_shares():
    real = REAL[["sex", "skill", "gross", "seen", "approved"]].astype({"seen": "int64"})
    drawn = (
        real.sample(n_rows, replace=True, random_state=n_rows) for n_rows in range(1_490, 1_510)
    )
    found = [Comparison(*map(RealRows.of, (real, rows))).standardised_pmse() for rows in drawn]
    assert np.mean(found, axis=0) == pytest.approx([1, 1], abs=0.2)


def test_the_standardised_pmse_by_hand():
    real, made = (pd.DataFrame({"a": [*"x" * n, *"y" * m]}) for n, m in [(50, 50), (130, 70)])
    compared = Comparison(*(RealRows.of(rows.assign(b=rows.a)) for rows in (real, made)))
    assert compared.standardised_pmse() == pytest.approx([30**2 / 120 + 30**2 / 80] * 2)


def test_an_analysis_agrees_on_other_real_rows_and_not_where_an_effect_was_invented(auditor, clean):
    assert (clean.audit.agreement.pairs_pmse < 3, clean.audit.agreement.overlap > 0.6) == (
        True,
        True,
    )
    assert "Would an analysis agree?" in clean.to_html()
    biased = applicants(1_500, 1, lambda table: 2 * table.skill + 3 * (table.sex == "m"), **COLUMNS)
    result = auditor.audit("none", biased, [Gaps()]).to_dict()["datasets"]["none"]
    assert result["agreement"]["furthest"] == "sex"
    assert result["agreement"]["inside"] < clean.audit.agreement.inside
    assert "agree? Often not." in result["statements"]["Analysis"]


def test_columns_that_say_the_same_have_no_effect_of_their_own():
    columns = {
        "manager": lambda random, t: random.random(len(t)) < 0.2,
        "reports": lambda random, t: pd.Series(random.integers(1, 15, len(t))).where(t.manager),
    }
    real, table = (applicants(1_000, n, lambda t: t.skill + t.manager, **columns) for n in (0, 1))
    effects = auditor_of(real).audit("none", table, [Gaps()]).audit.effects
    assert {(effect.column, effect.value) for effect in effects if effect.column != "sex"} == {
        ("skill", None),
        ("reports", None),
    }


def test_the_numbers_of_a_building_are_no_codes_that_a_table_must_repeat():
    random = np.random.default_rng(0)
    homes = pd.DataFrame(random.normal(size=(200, 2)), columns=["x", "y"])
    real = REAL.assign(**homes.sample(len(REAL), replace=True, random_state=0).to_dict("list"))
    blurred = real.assign(x=real.x + 0.01, y=real.y + 0.01)
    moved = blurred.assign(y=blurred.y.to_numpy()[::-1])

    def blocks(concealed):
        config = config_for_audit(ROLES, source="unread")
        rows = ExactRows(RealRows.of(real).primitive, RealRows.of(concealed).primitive, None)
        reference, table = ExactReference(config, rows, len(real), {}), primitive_table(moved)
        trial = Trial(reference, "none", table, relations=["limits(x, y)"])
        return Relations().judge(trial, [])[0].blocks

    assert (blocks(concealed=blurred), blocks(concealed=real)) == (False, True)
