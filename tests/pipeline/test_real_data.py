from fairrelease.ingest.snapshot import take_snapshot
from fairrelease.pipeline.real_data import ExactData, exact_reference
from fairrelease.pipeline.run import Run


def test_the_privacy_gates_get_the_rare_values_that_the_model_never_sees(make_config, loans):
    run = Run(make_config())
    snapshot = take_snapshot(run.config, run.workspace)
    real = exact_reference(run, ExactData(run, snapshot).prepare())
    assert real.rows.train.table.amount.isin(loans.amount).all()
    assert real.train.table.amount.isin(loans.amount).mean() < 0.05
