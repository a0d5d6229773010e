from fairrelease.ingest.snapshot import take_snapshot
from fairrelease.pipeline import audit, prepare
from fairrelease.pipeline.run import Run


def test_the_privacy_gates_get_the_rare_values_that_the_model_never_sees(make_config, loans):
    run = Run(make_config())
    snapshot = take_snapshot(run.config, run.workspace)
    real = audit._real_data(run, snapshot, prepare.split.work(run, snapshot))
    assert real.unconcealed.table.amount.isin(loans.amount).all()
    assert real.train.table.amount.isin(loans.amount).mean() < 0.05
