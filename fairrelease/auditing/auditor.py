"""Put one table through the gates."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice
from typing import Any

import numpy as np

from fairrelease.auditing.diagnostics import with_diagnostics
from fairrelease.auditing.findings import RATIO, Finding
from fairrelease.auditing.gate import Gate, Trial
from fairrelease.auditing.gates import GATES
from fairrelease.auditing.real import NotGivenError
from fairrelease.auditing.results import Audit
from fairrelease.decaf.schema.roles import is_favourable


def audit_table(trial: Trial, gates: Sequence[Gate] = GATES) -> Audit:
    """Judge a table, and add what is only reported."""
    audit = judge_table(trial, gates)
    if gap := audit.gap(trial.definition.own_gate):
        audit = audit.replace(flags=list(_flags(trial)))
        with suppress(NotGivenError):
            audit = with_diagnostics(audit, gap, trial)
    return audit


def judge_table(trial: Trial, gates: Sequence[Gate]) -> Audit:
    """Gather the gates' questions, have the real side answer them, and let each gate judge."""
    asked = [gate.questions(trial) for gate in gates]
    answers = iter(trial.real.ask([question for questions in asked for question in questions]))
    findings = [
        finding
        for gate, questions in zip(gates, asked, strict=True)
        for finding in _findings(gate, trial, list(islice(answers, len(questions))))
    ]
    return trial.real.qualified(_summary(trial, findings))


def _findings(gate: Gate, trial: Trial, answers: list[Any]) -> Iterator[Finding]:
    try:
        findings = gate.judge(trial, answers)
    except NotGivenError as reason:
        findings = [gate.not_given(str(reason))]
    for finding in findings:
        if finding.blocks:
            with suppress(NotGivenError):  # advice that rests on real rows is left out
                finding = finding.replace(remedies=gate.remedies(finding, trial))
        yield finding


def _summary(trial: Trial, findings: list[Finding]) -> Audit:
    config, evaluation = trial.config, trial.real.evaluation
    ratio = next((f for f in findings if f.gate == RATIO and not f.aspect), None)
    classes = "several" if evaluation.rows[config.target].nunique() > 2 else "two"
    return Audit(
        definition=trial.definition.name,
        gates=[finding for finding in findings if finding is not ratio],
        ratio=ratio,
        tolerance=config.tolerance if trial.definition.compares_rates else None,
        target_kind="amount" if evaluation.boundary else f"{classes} classes",
        audited_rows=len(trial.table),
        judged_rows=len(evaluation.rows),
        unlabelled_rows=(~evaluation.has_target).sum(),
        is_by_person=any(evaluation.countings),
        protected_columns=[name for name in evaluation.protected_columns if name in trial.table],
        favourable_share=is_favourable(trial.table[config.target], config.favourable).mean(),
        source_favourable_share=evaluation.base_rate,
    )


def _flags(trial: Trial) -> Iterator[str]:
    for learner in trial.downstream.models:
        if len(np.unique(trial.downstream.scores[learner] > 0.5)) == 1:
            yield f"the {learner} learner predicts one class for everyone at probability 0.5"
