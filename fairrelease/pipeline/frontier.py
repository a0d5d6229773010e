"""Usefulness against the gap, for several tolerances of one trained model.

Everything is measured on the training rows. Choosing by the held-out ones would spend them.
"""

from datetime import UTC, datetime
from typing import Any

from fairrelease.auditing.downstream import Downstream
from fairrelease.auditing.findings import RATIO
from fairrelease.auditing.gates.fairness import measure_gap
from fairrelease.auditing.real import Reference, real_learners
from fairrelease.auditing.results import failed_checks
from fairrelease.config import Config
from fairrelease.decaf.errors import InputError, require_choice
from fairrelease.decaf.fairness.definitions import GAPS
from fairrelease.errors import BlockedError
from fairrelease.pipeline.outputs import Model, Prepared
from fairrelease.pipeline.parts import part_maker
from fairrelease.pipeline.real_data import ExactData, training_reference
from fairrelease.pipeline.run import Run
from fairrelease.pipeline.sequence import Stages, in_turn, make_model
from fairrelease.pipeline.stage import log, stage
from fairrelease.pipeline.stages import ingest, look_back, prepare
from fairrelease.reports.frontier import Frontier, Point, RealRows

_USUAL = [0.04, 0.06, 0.08, 0.12, 0.16]
_NOTICEABLE = 0.008  # of a gap
_WITH_A_DIAL = [name for name, gap in GAPS.items() if gap.compares_rates]


def trace_frontier(
    config: Config, definition: str | None, tolerances: list[float] | None, stages: Stages
) -> Frontier:
    """Train a model, and measure it at each tolerance. A later run reuses the model."""
    if config.privacy:
        raise InputError(
            "The frontier is traced from exact figures, and a `tolerance` that was chosen by them "
            "would leak them; with `privacy`, try a tolerance by `run --dry-run`, which pays for "
            "it."
        )
    listed = [name for name in config.definitions if name in _WITH_A_DIAL]
    definition = (definition or ["dp", *listed][-1]).lower()
    require_choice(definition, _WITH_A_DIAL, "--definition")
    asked = [*(tolerances or []), *([] if config.tolerance is None else [config.tolerance])]
    tried = dict.fromkeys([] if tolerances else _USUAL, False) | dict.fromkeys(asked, True)
    for tolerance in tried:
        _with_tolerance(config, tolerance).fairness(definition)

    run = Run(config, dry_run=True)
    with in_turn(run, stages):
        real = stages.call(ingest, run)
        assert isinstance(real, ExactData)
        if problems := failed_checks(real.size_checks()):
            raise BlockedError("; ".join(problems))
        history, prepared = stages.call(look_back, run, real), stages.call(prepare, run, real)
        model = make_model(
            run, stages, prepared.split, history.pinned_graph(run, prepared.snapshot)
        )
        return stages.call(measure, run, prepared, model, definition, tried)


@stage("frontier")
def measure(
    run: Run, prepared: Prepared, model: Model, definition: str, tolerances: dict[float, bool]
) -> Frontier:
    """Measure a dataset for each tolerance. One that was not asked for must widen the gap."""
    train = prepared.split.real_train.with_features(run.workspace).primitive
    real = training_reference(run.config, train, prepared.snapshot)
    settings = [(definition, tolerance) for tolerance in [None, *sorted(tolerances)]]
    points, widest = [], 0.0
    for name, tolerance in [*settings, ("ftu", None)]:
        tolerant = Run(_with_tolerance(run.config, tolerance), workspace=run.workspace)
        maker = part_maker(tolerant, prepared.snapshot, model, name)
        reached = maker.debiasing.reached
        assert reached
        if tolerance and not tolerances[tolerance] and reached.gap < widest + _NOTICEABLE:
            log.info("tolerance: %g would change little", tolerance)
            continue
        widest, trial = reached.gap, maker.sample.trial(real, definition)
        figures = _figures(real, definition, [*trial.teams, *trial.subsets.values()])
        points.append(
            Point(definition=name, tolerance=tolerance, failures=reached.failures, **figures)
        )
        log.info("%s: AUROC %.3f", points[-1].setting, points[-1].auroc)
    biased, source = _figures(real, definition, [real_learners(real)]), prepared.snapshot.record
    return Frontier(
        name=run.config.name,
        definition=definition,
        points=points,
        real=RealRows(gap=biased["gap"], impact_ratio=biased["impact_ratio"]),
        created_at=datetime.now(UTC),
        source_rows=source.rows,
        source_fingerprint=source.fingerprint,
    )


def _figures(real: Reference, name: str, learners: list[Downstream]) -> dict[str, Any]:
    """Return a point's figures, for the least fair `learners`. The first have all columns."""
    worst = measure_gap(real, learners, name)
    ratio = measure_gap(real, learners, GAPS[name].parity_gate, RATIO).figure
    of_groups = [group.figure for group in worst.groups if group.figure]
    return {
        "auroc": max(learners[0].aurocs.values()),
        "gap": worst.figure or min(of_groups, key=lambda gap: gap.half_width, default=None),
        "gap_at_any_cutoff": max(worst.curve.values(), default=None),
        "impact_ratio": ratio and ratio.value,
    }


def _with_tolerance(config: Config, tolerance: float | None) -> Config:
    return config.model_copy(update={"tolerance": tolerance})
