"""A figure that the noise would swamp is withheld, and no verdict in words rests on noise."""

import pytest

from fairrelease.auditing.blurring import AuditBlur
from fairrelease.auditing.findings import ExcessFinding, UtilityFinding
from fairrelease.auditing.noise import Noise
from fairrelease.auditing.results import Agreement, Audit, EffectChange
from fairrelease.config import Gates
from fairrelease.decaf.metrics.estimate import Estimate
from fairrelease.reports.statements import statements

SMALL, LARGE = 600, 120_000  # rows, of which a person has four


def published(n_rows, **fields):
    """The audit as each of 40 workspaces would publish it."""
    exact = Audit(definition="none", **fields)
    noises = (Noise(bytes([secret]), "rows", person_rows=4) for secret in range(40))
    blurs = (
        AuditBlur(exact, Gates(), noise, n_rows, n_rows // 5, [], {}, {}, None) for noise in noises
    )
    return [blur.audit(n_rows) for blur in blurs]


def excess(share, **fields):
    return ExcessFinding(
        gate="fidelity",
        measure="share of rows",
        figure=Estimate(share, share, share + 0.01),
        threshold=0.06,
        allows_for_chance=True,
        share=share,
        control=0,
        **fields,
    ).judged()


def test_a_small_table_s_pass_has_no_figure_and_says_why():
    for audit in published(SMALL, gates=[excess(0.049)]):
        (gate,) = audit.gates
        assert (gate.figure, gate.share, gate.control, gate.shown_threshold) == (None,) * 3 + ("",)
        assert (gate.shown_verdict, gate.shown_figure) == ("passed", "not shown")
        assert "too small" in gate.note


def test_a_large_table_s_figure_is_shown_and_so_is_one_that_blocks():
    for audit in published(LARGE, gates=[excess(0.049)]):
        assert audit.gates[0].figure.value == pytest.approx(0.049, abs=0.003)
    assert {audit.gates[0].verdict for audit in published(SMALL, gates=[excess(0.2)])} == {"failed"}


def test_a_share_of_the_dataset_alone_is_exact_and_the_real_one_is_not():
    gates = [audit.gates[0] for audit in published(SMALL, gates=[excess(0, is_of_dataset=True)])]
    assert {(gate.share, gate.shown_figure) for gate in gates} == {(0, "0.000")}
    assert max(gate.control for gate in gates) > 0.1


@pytest.mark.parametrize(
    ("n_rows", "pmse", "inside", "answers"),
    [
        (SMALL, 1.5, 1, {"The table is too small to show that, since its figures are blurred"}),
        (SMALL, 30, 1, {"Often not"}),
        (12_000, 1.5, 0.85, {'Between "roughly" and "mostly"', "Mostly", "Roughly"}),
        (LARGE, 1.5, 1, {"Mostly"}),
        (LARGE, 1.5, 0.72, {"Roughly"}),
    ],
)
def test_an_analysis_gets_only_an_answer_that_outweighs_the_noise(n_rows, pmse, inside, answers):
    exact = Agreement(columns_pmse=1, pairs_pmse=pmse, overlap=0.8, inside=inside, furthest="age")
    audits = published(n_rows, agreement=exact)
    texts = [
        said.text for audit in audits for said in statements(audit) if said.label == "Analysis"
    ]
    given = [text.partition("? ")[2].partition(".")[0] for text in texts]
    assert {*given} <= answers
    assert given.count(min(answers)) > 30
    assert {audit.agreement.inside is None for audit in audits} == {n_rows == SMALL}


def test_an_effect_that_rests_on_few_rows_is_not_listed():
    effects = [
        EffectChange(column=name, value=None, before=0.1, after=0.1, is_reversed=False, rows=rows)
        for name, rows in {"manager": 4, "age": 4_000}.items()
    ]
    for audit in published(LARGE, effects=effects):
        assert [effect.column for effect in audit.effects] == ["age"]


@pytest.mark.parametrize("n_rows", [SMALL, LARGE])
def test_aurocs_that_the_noise_moves_far_say_so(n_rows):
    figures = {"figure": Estimate(1, 0.9, 1.1), "aurocs": {"linear": 0.8}, "yardstick": 0.8}
    exact = UtilityFinding(gate="utility", measure="kept", threshold=0.8, is_floor=True, **figures)
    shown = [audit.utility for audit in published(n_rows, gates=[exact])]
    assert sum(abs(each.yardstick - 0.8) <= each.margin for each in shown) >= 35
    assert {"blurring" in each.statement.text for each in shown} == {n_rows == SMALL}
