"""Each gate blocks a planted fault and passes a clean table, by noisy counts alone."""

import numpy as np
import pytest
from noises import seeded_noise

from fairrelease.auditing.auditor import audit_table
from fairrelease.auditing.counting import take_counts
from fairrelease.auditing.gate import Trial
from fairrelease.auditing.real import NoisyReference
from fairrelease.config import config_from
from fairrelease.decaf.private.budget import Allowance, Guarantee
from fairrelease.decaf.private.curator import Account, Census
from fairrelease.decaf.private.domain import Domain, Plan
from fairrelease.decaf.private.survey import survey
from fairrelease.decaf.schema.rows import RealRows
from fairrelease.decaf.simulation import lending

pytestmark = pytest.mark.slow
COLUMNS = ["sex", "education", "credit_score", "approved"]
SETTINGS = {"name": "loans", "source": "loans.csv", "destination": "releases", "protected": "sex"}
SETTINGS |= {"target": "approved", "favourable": "yes", "explanatory": "education"}


def people(n_rows, seed):
    """Whose outcome rests on the score alone, which is alike for both sexes."""
    table = lending(n_rows, seed=seed)[COLUMNS]
    luck = np.random.default_rng(seed).normal(0, 50, n_rows)
    return table.assign(approved=np.where(table["credit_score"] + luck > 660, "yes", "no"))


def census(table, rho):
    return Census(np.arange(len(table)), table.__getitem__, Account(Allowance(rho, 1e-6)))


@pytest.fixture(scope="module")
def audit():
    real, stand_ins = people(12_000, 0), RealRows.of(people(3_000, 1))
    plan = Plan([Domain.of_type(real[name]) for name in real], "approved", "yes", ["sex"])
    with seeded_noise():
        found = survey(census(real, Guarantee(1).rho), plan)

    def audit(table, definition="dp", *, real=real, rho=0.005, **settings):
        def buy(asked, evaluation):
            with seeded_noise():
                answers = take_counts(asked, census(real, rho).admit(1, 1), evaluation)
            assert 0.999 < sum(read.rho for read in answers.reads) / rho <= 1
            return answers.counts

        reference = NoisyReference(config_from(SETTINGS | settings), stand_ins, found, buy, {})
        return audit_table(Trial(reference, definition, table, ["approved"]))

    return audit


@pytest.fixture(scope="module")
def clean():
    return people(6_000, 2)


def blocking(result):
    return {gate.title for gate in result.findings if gate.blocks}


@pytest.mark.parametrize("definition", ["dp", "cf", "odds"])
def test_a_clean_table_passes(audit, clean, definition):
    result = audit(clean, definition, gates={"ratio": 0.8, "odds": 0.08})
    assert result.problems == []
    assert result.overall_ratio.figure.value > 0.8


@pytest.mark.parametrize(("definition", "gate"), [("dp", "DP"), ("cf", "CF"), ("odds", "odds")])
def test_a_gap_that_only_the_real_people_show_is_blocked(audit, clean, definition, gate):
    """Neither the table nor the stand-ins know that women's scores are lower."""
    real = people(12_000, 0)
    real["credit_score"] -= 35 * (real["sex"] == "female")
    result = audit(clean, definition, real=real)
    assert blocking(result) == {gate}
    assert result.gate(definition).pair.low == "female"


def test_labels_that_follow_the_group_are_blocked(audit, clean):
    is_raised = (clean["sex"] == "male") & (clean["credit_score"] > 620)
    result = audit(clean.assign(approved=clean["approved"].mask(is_raised, "yes")), "ftu")
    assert blocking(result) == {"FTU"}


def test_useless_labels_and_wrong_columns_are_blocked(audit, clean):
    shuffled = np.random.default_rng(0).permutation(clean["approved"])
    by_schooling = np.where(clean["education"] == "school", shuffled, "no")
    table = clean.assign(approved=by_schooling, credit_score=600)
    assert blocking(audit(table, "none")) == {"utility", "shapes", "pairs"}


def test_a_gap_that_noise_could_hide_is_undecided_and_not_passed(audit, clean):
    sharp, blurred = (audit(clean, rho=rho).gate("dp") for rho in (0.005, 0.00002))
    assert blurred.blocks
    assert blurred.figure is None or blurred.figure.half_width > 3 * sharp.figure.half_width
    assert "privacy.epsilon" in blurred.remedies[0]
