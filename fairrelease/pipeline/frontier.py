"""Usefulness against the gap, for several tolerances of one trained model.

Everything is measured on the training rows. Choosing by the held-out ones would spend them.
"""

from fairrelease.auditing.downstream import Downstream
from fairrelease.auditing.frontier import Frontier, Point, point_of
from fairrelease.auditing.judges import Judges
from fairrelease.auditing.results import failed_checks
from fairrelease.config import Config
from fairrelease.decaf.errors import InputError, require_choice
from fairrelease.decaf.fairness.definitions import GAPS
from fairrelease.decaf.schema.scales import primitive_table
from fairrelease.errors import BlockedError
from fairrelease.expectations.validation import validate_counts
from fairrelease.ingest.snapshot import Snapshot
from fairrelease.pipeline import prepare, synthesize
from fairrelease.pipeline.outputs import Model, Split
from fairrelease.pipeline.run import Run
from fairrelease.pipeline.sequence import Stages, in_turn, make_model
from fairrelease.pipeline.stage import log, stage

_USUAL = [0.04, 0.06, 0.08, 0.12, 0.16]
_NOTICEABLE = 0.008  # of a gap
_WITH_A_DIAL = [name for name, own in GAPS.items() if own.compares_rates]


def trace_frontier(
    config: Config, definition: str | None, tolerances: list[float] | None, stages: Stages
) -> Frontier:
    """A later run of this config reuses the model."""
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
        source = stages.call(prepare.ingest, run)
        if problems := failed_checks(validate_counts(config, source.counts)):
            raise BlockedError("; ".join(problems))
        pinned = stages.call(prepare.look_back, run, source).pinned_graph(run, source)
        split = stages.call(prepare.split, run, source)
        model = make_model(run, stages, split, pinned)
        points = stages.call(measure, run, source, split, model, definition, tried)
    return Frontier(name=config.name, definition=definition, points=points)


@stage("frontier")
def measure(
    run: Run,
    source: Snapshot,
    split: Split,
    model: Model,
    definition: str,
    tolerances: dict[float, bool],
) -> list[Point]:
    """Each tolerance says whether the user asked for it. If not, it must widen the gap to count."""
    judges, points, widest = (
        Judges(run.config, split.unconcealed_rows(run.workspace).primitive),
        [],
        0.0,
    )
    settings = [(definition, own) for own in [None, *sorted(tolerances)]]
    for name, tolerance in [*settings, ("ftu", None)]:
        own_run = Run(_with_tolerance(run.config, tolerance), workspace=run.workspace)
        maker = synthesize.PartMaker(own_run, source, model, name)
        reached = maker.debiasing.reached
        assert reached
        if tolerance and not tolerances[tolerance] and reached.gap < widest + _NOTICEABLE:
            log.info("tolerance: %g would change little", tolerance)
            continue
        widest, table = reached.gap, primitive_table(maker.table(0))
        learners = [Downstream(table, judges, own) for own in [None, *run.config.subsets]]
        points.append(point_of(name, tolerance, definition, learners, reached))
        log.info("%s: AUROC %.3f", points[-1].setting, points[-1].auroc)
    return points


def _with_tolerance(config: Config, tolerance: float | None) -> Config:
    return config.model_copy(update={"tolerance": tolerance})
