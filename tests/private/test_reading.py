"""Under `privacy`, no row may decide what becomes of another."""

import pandas as pd
import pytest

from fairrelease import InputError
from fairrelease.ingest.counts import SourceCounter

ROWS = pd.DataFrame({"sex": "male", "approved": "yes", "gross": range(100), "net": range(100)})


@pytest.mark.parametrize("odd_net", [0, 0.125])
def test_one_row_s_decimals_leave_no_other_out(make_config, odd_net):
    counter = SourceCounter(make_config(privacy={"epsilon": 1}, rules=["net = gross * 1.001"]), [])
    assert len(counter.usable(ROWS.assign(net=[odd_net, *ROWS["net"][1:]]))) == 100


def test_a_formula_that_most_rows_break_is_still_refused(make_config):
    counter = SourceCounter(make_config(privacy={"epsilon": 1}, rules=["net = gross * 2"]), [])
    counter.usable(ROWS)
    with pytest.raises(InputError, match="correct the rule"):
        counter.require_rows()


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"privacy": {"epsilon": 2, "budget": 1}}, "over `budget`"),
        ({"privacy": {"epsilon": 0}}, "`epsilon` is 0"),
        ({"privacy": {"epsilon": 1, "delta": 0.05}}, "`delta` is 0.05"),
        ({"privacy": {"budget": 1}}, "`privacy.epsilon` is missing"),
        ({"privacy": {"epsilon": 1, "rows_per_person": 2}}, "needs an `entity_key`"),
        ({"privacy": {"epsilon": 1}, "weights": "amount"}, "`weights` cannot"),
        ({"privacy": {"epsilon": 1}, "rules": ["together(sex, sector)"]}, "copy real rows"),
        ({"columns": {"age": {"range": [18, 99]}}}, "only `privacy` uses"),
    ],
)
def test_a_config_that_would_not_be_private_is_refused(make_config, settings, cause):
    with pytest.raises(InputError, match=cause):
        make_config(**settings)
