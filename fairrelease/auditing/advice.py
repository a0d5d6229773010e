"""What to say when a gate on debiasing blocks, beside the config that a run tries and advises.

None of this was tried, so it gives no figure to set.
"""

from fairrelease.auditing.findings import Finding
from fairrelease.auditing.forecast import forecast_from
from fairrelease.auditing.gate import LAST_OUTCOME, NO_HISTORIES, Trial
from fairrelease.decaf.metrics.estimate import Estimate

_SUSPICIOUS = 0.99


def fairness_remedies(finding: Finding, trial: Trial) -> list[str]:
    """Say what a gap or the ratio calls for, where no advised config can say it."""
    if any(group.status == "past" for group in finding.groups):
        if not trial.is_ours:
            return ["Debias the table further, or make more rows of its small groups."]
        if finding.aspect not in (None, "", NO_HISTORIES, LAST_OUTCOME):
            return [
                f"Add columns to the subset for models {finding.aspect}, or remove it from "
                "`subsets`. Where its columns say little but the group, no useful model is fair."
            ]
        return _for_cutting(trial)
    if finding.verdict == "failed" and not finding.is_floor:
        return [
            "The table's target depends on the group, one way for some people and the other way "
            "for others. Debias it among people who are otherwise alike, and not only on average."
        ]
    real = trial.real
    if real.why_unjudged:  # it is not the groups' sizes that are at fault
        return []
    if not trial.is_ours:
        expected = forecast_from(trial.config, real.evaluation, real.source_rows)
        if expected.gates:
            return expected.remedies[:1]
    return ["Supply more source rows, since too little is known of some groups."]


def utility_remedies(real: Estimate, trial: Trial) -> list[str]:
    """Say what a dataset that is not useful enough calls for, given the real rows' AUROC."""
    if not real.low > 0.5:
        return [
            f"Models trained on the real rows have an AUROC of {real.value:.3f}, where 0.5 is "
            "guessing. Add columns that bear on the target, or more rows."
        ]
    if real.value > _SUSPICIOUS:
        return [
            f"Real rows give an AUROC of {real.value:.3f}, which is all but perfect. Set the "
            "`type` of any column that is known only after the outcome to drop."
        ]
    if not trial.is_ours:
        return ["Check the table's target, which tells a model too little about real people."]
    return _for_cutting(trial)


def _for_cutting(trial: Trial) -> list[str]:
    why = "Cutting edges needs a correct graph, and costs more utility than `method: repair`."
    return [why] if trial.config.method == "cut" and trial.definition.gates else []
