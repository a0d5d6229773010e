import numpy as np
import pandas as pd
import pytest

from benchmarks.auditing import Auditor
from fairrelease.core.audit.downstream import HeldOut, Partition
from fairrelease.core.audit.gates import GATES
from fairrelease.core.audit.gates.fairness import Measurement, judge
from fairrelease.core.audit.sensitivity import columns_left_out
from fairrelease.core.config import Gates, load_config
from fairrelease.decaf.fairness.definitions import GAPS
from fairrelease.decaf.metrics.gaps import group_rates
from fairrelease.decaf.simulation import lending
from fairrelease.decaf.table.rows import RealRows


def dp_gate(gates=None, **groups):
    """Each group is given as (rows, favourable rate)."""
    labels = pd.Series(np.repeat(list(groups), [rows for rows, _ in groups.values()]))
    chosen = np.concatenate([np.arange(rows) < rows * rate for rows, rate in groups.values()])
    measurement = Measurement("trees", "at probability 0.5", group_rates(chosen, labels))
    return judge("dp", [(Partition("race", ["race"], labels, []), [measurement])], gates or Gates())


def test_a_figure_over_its_threshold_blocks():
    assert dp_gate(a=(2000, 0.5), b=(2000, 0.46)).verdict == "passed"
    problem = dp_gate(a=(2000, 0.5), b=(2000, 0.44)).problem
    assert problem.startswith("DP gap 0.060 is over the threshold 0.05")


def test_strict_blocks_on_the_upper_bound():
    assert "95% bound" in dp_gate(Gates(strict=True), a=(2000, 0.5), b=(2000, 0.46)).problem
    assert dp_gate(Gates(strict=True), a=(2000, 0.5), b=(2000, 0.5)).verdict == "passed"


def test_a_small_group_blocks_only_under_strict_or_beyond_doubt():
    large = {"a": (2000, 0.5), "b": (2000, 0.5)}
    assert dp_gate(**large, c=(40, 0.4)).verdict == "passed"
    assert (
        "'c' of race has too few rows" in dp_gate(Gates(strict=True), **large, c=(40, 0.4)).problem
    )
    assert "for the small group 'c'" in dp_gate(**large, c=(40, 0.1)).problem


def test_a_tiny_group_is_listed_without_count_or_rate():
    tiny = dp_gate(a=(2000, 0.5), b=(2000, 0.5), c=(9, 0.5)).groups[-1]
    assert (tiny.group, tiny.judged, tiny.rows, tiny.rate) == ("c", False, None, None)


def test_too_few_rows_block_and_the_remedies_named_do_work():
    problem = dp_gate(a=(100, 0.5), b=(100, 0.5)).problem
    assert "about 770 held-out rows, or a threshold of 0.1, would do" in problem
    assert dp_gate(Gates(dp=0.1), a=(100, 0.5), b=(100, 0.5)).verdict == "passed"
    assert dp_gate(a=(385, 0.5), b=(385, 0.5)).verdict == "passed"


@pytest.fixture(scope="module")
def audit(loans, write_config_in, tmp_path_factory):
    config = load_config(write_config_in(tmp_path_factory.mktemp("audit"), explanatory="education"))
    return Auditor(config, loans[:3_000], loans[3_000:]).audit


def failed(audit):
    return {gate.title for gate in audit.gates if gate.verdict == "failed"}


@pytest.fixture(scope="module")
def fresh():
    return lending(3_000, seed=5)


def test_each_definition_is_held_to_its_own_gates_and_shown_all(audit, fresh):
    parity, undebiased = audit("dp", fresh), audit("none", fresh)
    assert failed(parity) == {"FTU", "DP"}
    assert [each.gate("utility").threshold for each in (parity, undebiased)] == [0.5, 0.8]
    assert failed(undebiased) == set()
    assert {result.gate for result in undebiased.gates} == {n for g in GATES for n in g.names}
    dp = undebiased.gates[1]
    assert (dp.verdict, dp.real_passes) == ("not gated", False)
    assert dp.figure.value == pytest.approx(dp.real.value, abs=0.08)


def test_of_a_wide_table_the_columns_that_matter_are_left_out(loans, make_config):
    random = np.random.default_rng(0)
    wide = loans[:1_500].assign(**{f"x{n}": random.integers(0, 3, 1_500) for n in range(40)})
    wide = wide[wide.columns[::-1]]
    config = make_config()
    gate = dp_gate(a=(2000, 0.5), b=(2000, 0.5))
    groups = zip(gate.groups, loans.sex.unique(), strict=True)
    gate = gate.replace(groups=[g.replace(partition="sex", group=name) for g, name in groups])
    left_out = columns_left_out(config, gate, HeldOut(config, wide, RealRows.of(wide)), wide)
    assert len(left_out.without) == 24
    assert {"sex", "income"} <= set(left_out.without)
    assert left_out.without["sex"] < left_out.with_all


def test_a_constant_target_is_fair_but_blocked_and_flagged(audit, fresh):
    result = audit("dp", fresh.assign(approved="no"))
    assert failed(result) == {"utility"}
    assert len(result.flags) == 3


def test_copied_rows_are_blocked_even_with_new_labels(audit, fresh, loans):
    copied = pd.concat([loans[:300].assign(approved="no"), fresh[300:]], ignore_index=True)
    assert failed(audit("none", copied)) == {"copies", "nearness", "singling out", "inference"}


def test_a_generator_that_memorises_is_blocked_though_it_blurs_its_copies(audit, loans):
    noise = np.random.default_rng(0).integers(1, 300, 3_000)
    blurred = loans[:3_000].assign(income=loans.income[:3_000] + noise)
    assert failed(audit("none", blurred)) == {"nearness", "membership", "singling out", "inference"}


def test_a_distorted_column_is_blocked_and_named(audit, fresh):
    assert "worst column, age" in audit("none", fresh.assign(age=fresh.age + 8)).problems[0]


def test_columns_that_are_right_alone_and_wrong_together_are_blocked(make_config, loans, fresh):
    def with_echoes(table, seed=None):
        ages = table.age if seed is None else table.age.sample(frac=1, random_state=seed).to_numpy()
        return table[["sex", "credit_score", "age", "approved"]].assign(decade=ages // 10)

    real = with_echoes(loans[:2_500])
    auditor = Auditor(make_config(), real[:1_500], real[1_500:])
    assert failed(auditor.audit("none", with_echoes(fresh[:1_500], seed=0))) == {"pairs"}


def test_every_gap_has_a_threshold():
    assert set(GAPS) <= set(Gates.model_fields)


def applicants(n_rows, seed, *, start=0.0, favour=0.0):
    """Men more often have the degree, and may be favoured on top of that."""
    random = np.random.default_rng(seed)
    is_male = random.random(n_rows) < 0.5
    degree, skill = random.random(n_rows) < 0.3 + 0.4 * is_male, random.normal(size=n_rows)
    merit = start + 2 * degree + skill + favour * is_male + random.logistic(size=n_rows)
    table = pd.DataFrame({"sex": np.where(is_male, "m", "f"), "degree": degree, "skill": skill})
    return table.assign(approved=np.where(merit > 1, "yes", "no"))


def test_cf_lets_the_explained_gap_pass_and_blocks_the_rest(make_config):
    config = make_config(explanatory="degree", gates={"ftu": 0.1, "cf": 0.1})
    auditor = Auditor(config, applicants(1_500, 0), applicants(1_500, 1))
    explained = auditor.audit("cf", applicants(1_500, 2))
    assert explained.gate("cf").verdict == "passed"
    assert explained.gate("dp").figure.value > 0.2
    assert auditor.audit("cf", applicants(1_500, 2, favour=1.5)).gate("cf").verdict == "failed"


def test_a_gap_is_found_where_hardly_anyone_reaches_probability_one_half(make_config):
    train, held_out, table = (applicants(1_500, seed, start=-3.5) for seed in range(3))
    problem = Auditor(make_config(), train, held_out).audit("dp", table).gate("dp").problem
    assert "is over the threshold 0.05" in problem
    assert "at the base rate" in problem


def test_a_title_is_swapped_with_the_sex_that_it_matches(make_config, loans):
    real = loans[:200].assign(title=loans.sex.map({"female": "Ms", "male": "Mr"}))
    held_out = HeldOut(make_config(), real, RealRows.of(real))
    swapped = held_out.all_in(held_out.partitions[0], "female")
    assert set(swapped.sex + " " + swapped.title) == {"female Ms"}
