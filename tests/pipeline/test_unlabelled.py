"""Rows without a target are judged like any others, and are guarded like any others."""

import pandas as pd
import pytest
from applicants import applicants, auditor_of

from fairrelease.auditing.gates.fairness import Gaps
from fairrelease.decaf.errors import InputError
from fairrelease.ingest.snapshot import take_snapshot
from fairrelease.pipeline.private_data import PrivateData
from fairrelease.pipeline.run import Run


def with_unlabelled(n_rows, n_labelled=0):
    """A fifth of the people are of a third group, of whom only so many have a target."""
    table = applicants(n_rows, 0, case=lambda r, t: [f"case-{n}x" for n in r.permutation(len(t))])
    third = table.index[::5]
    table.loc[third, "sex"], table.loc[third[n_labelled:], "approved"] = "x", None
    return table


def test_another_tool_is_judged_on_a_group_that_has_no_target():
    real = with_unlabelled(1_500)
    totals = pd.DataFrame({"skill": [real.skill.sum()], "case": ["Total"]})
    auditor = auditor_of(pd.concat([totals, real], ignore_index=True))
    table = applicants(300, 1).assign(case=real.case[real.sex == "x"].to_numpy())
    result = auditor.audit("none", table, [Gaps()])
    groups = {group.group: group.source_rate for group in result.audit.gap("dp").groups}
    assert (set(groups), groups["x"]) == ({"f", "m", "x"}, None)
    assert ">x<" in result.to_html()
    assert [check.column for check in result.audit.checks if check.blocks] == ["case"]


def test_a_second_spelling_among_them_is_refused():
    with pytest.raises(InputError, match="spells one value in two ways"):
        auditor_of(with_unlabelled(500).replace({"sex": {"x": "M"}}))


@pytest.mark.slow
def test_a_few_known_outcomes_are_not_published_and_the_group_is_not_lost(
    write_config, release, tmp_path
):
    with_unlabelled(2_000, n_labelled=2).to_csv(tmp_path / "some.csv", index=False)
    gates = {"ftu": 0.2, "dp": 0.2}
    config = write_config(
        source="some.csv", definitions="none", objective="likelihood", gates=gates
    )
    for seed in 0, 1:
        result = release(config, seed=seed)
        assert result.status == "published", result.problems
    groups = {g.group: g for g in result.manifest.datasets["none"].audit.gap("dp").groups}
    assert (groups["x"].judged, groups["x"].source_rate) == (True, None)
    assert groups["f"].source_rate == pytest.approx(0.5, abs=0.06)


def test_under_privacy_they_are_part_of_what_the_counts_were_bought_for(make_config):
    types = {"sex": "text", "skill": "float", "approved": "text"}
    config, real = make_config(privacy={"epsilon": 1}, types=types), with_unlabelled(200)[[*types]]

    def question(rows):
        run = Run(config)
        return PrivateData(run, take_snapshot(config, run.workspace, rows))._model_question

    assert question(real) == question(real[::-1]) != question(real.dropna())
