"""`init` and `check`."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from ruamel.yaml import YAML

from fairrelease.config import Config, load_config
from fairrelease.ingest.table import read_source

ODD_NAMES = ["0", "a.b", "net pay", "âge", "=1+1", "<b>", "a: b #c", 'say "x"', "two\nlines"]


@pytest.fixture
def init(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def init(table, *options, **saving):
        table.to_csv("my loans.csv", index=False, **saving)
        return cli("init", "my loans.csv", *options)

    return init


def test_a_draft_runs_as_it_is_and_shows_no_rare_value(init, cli, loans, tmp_path):
    table = loans.assign(email=[f"CANARY{n}@x.test" for n in loans.index], who_id=loans.index // 2)
    table = table.assign(
        **{name: [f"CANARY{n % 3_000}" for n in loans.index] for name in ODD_NAMES}
    )
    (tmp_path / "configs").mkdir()
    code, text, _ = init(table, "--out", "configs/a.yaml", sep=";")
    config = load_config("configs/a.yaml")
    assert (code, config.name, config.entity_key) == (0, "my-loans", ["who_id"])
    assert (config.protected, config.target, config.favourable) == (["sex"], "approved", ["yes"])
    assert config.gates.ratio == 0.8
    assert config.columns["email"].type == "id"
    assert "Other candidates: age" in text
    assert "CANARY" not in text
    assert cli("check", "configs/a.yaml")[0] == 0

    uncommented = text.partition("columns:")[2].replace("\n  # ", "\n  ")
    assert list(YAML(typ="base").load(uncommented)) == list(table)


def test_a_draft_overwrites_nothing(init, loans):
    assert init(loans[:200])[0] == 0
    code, _, errors = init(loans[:200])
    assert (code, "my-loans.yaml exists already" in errors) == (2, True)


def test_a_draft_names_the_columns_of_a_file_without_a_header(init, loans):
    init(loans, header=False)
    config = load_config("my-loans.yaml")
    assert config.protected == [f"column_{list(loans).index('sex') + 1}"]
    assert len(read_source(config).rows) == len(loans)


def test_what_a_draft_cannot_guess_is_left_to_the_user(init, cli):
    _, text, _ = init(pd.DataFrame({"at": ["01/02/2020", "03/04/2020"] * 50, "x": range(100)}))
    assert "DECIDE: The dates in column 'at' can be read with the day or the month first" in text
    code, _, errors = cli("check", "my-loans.yaml")
    assert (code, errors.count("still says DECIDE"), "is missing" in errors) == (2, 3, False)


def flagged(**columns):
    """People whose race is one-hot, beside flags that only look like a group's or an outcome."""
    random = np.random.default_rng(0)
    races = pd.Series(random.choice(["black", "white", "asian", "other"], 600))
    names = ["white_collar", "prior_default", "low_income", *columns, "outcome_missing"]
    flags = pd.DataFrame(random.integers(0, 2, (600, len(names))), columns=names)
    return pd.get_dummies(races, dtype=int).join(flags).replace(columns)


def drafted(init, table):
    text = init(table)[1]
    return YAML(typ="base").load(text), text


def test_a_draft_protects_a_whole_one_hot_set_and_guesses_no_senseless_target(init):
    draft, text = drafted(init, flagged())
    assert draft["protected"] == ["asian", "black", "other", "white"]
    assert (draft["target"], draft["favourable"]) == ("DECIDE", "DECIDE")
    assert "treated alike.\n" in text


def test_a_draft_finds_a_flag_for_a_sex_but_not_all_that_it_excludes(init):
    table = flagged(is_male={}, denied={})
    table["pregnant"] = (1 - table.is_male) * table.low_income
    draft, text = drafted(init, table)
    assert (draft["protected"], draft["target"], draft["favourable"]) == (
        ["is_male"],
        "denied",
        "0",
    )
    assert "Other candidates: asian, black, other, white\n" in text


def test_a_draft_leaves_a_favourable_value_that_it_cannot_tell(init):
    draft, _ = drafted(init, flagged(decision={0: "A", 1: "B"}))
    assert (draft["target"], draft["favourable"]) == ("decision", "DECIDE")


def test_check_shows_the_bias_the_proxies_and_what_can_be_judged(
    cli, write_config, loans, tmp_path
):
    rates = (loans.approved == "yes").groupby(loans.sex).mean()
    _, output, _ = cli("check", write_config())
    assert f"a gap of {rates['male'] - rates['female']:.3f}" in output
    assert "Strongest proxies of sex, from 0 to 1: sector" in output
    assert "able to judge 2 of the 2 groups of sex at 0.05" in output

    loans[:600].to_csv(tmp_path / "few.csv", index=False)
    _, output, _ = cli("check", write_config(source="few.csv"))
    assert "will not be able to judge two groups of sex at 0.05" in output
    assert "ready to run" not in output


def test_what_check_advises_is_published(cli, write_config, release, loans, tmp_path):
    loans[:500].to_csv(tmp_path / "few.csv", index=False)
    settings = {"source": "few.csv", "definitions": ["dp"], "objective": "likelihood"}
    code, output, _ = cli("check", write_config(**settings, gates={"ratio": 0.8}), "--json")
    found = json.loads(output)
    assert (code, found["status"], found["rows"]) == (0, "likely blocked", 500)
    config = write_config(**settings, gates=found["advised_gates"])
    assert "ready to run" in cli("check", config)[1]
    assert release(config).status == "published"


def test_check_is_not_ready_where_an_intersection_is_tiny(cli, write_config, loans, tmp_path):
    loans.assign(race=np.where(loans.index < 40, "few", ["a", "b"] * 4_000)).to_csv(
        tmp_path / "races.csv", index=False
    )
    settings = {"source": "races.csv", "protected": ["sex", "race"]}
    found = json.loads(cli("check", write_config(**settings), "--json")[1])
    assert (found["status"], found["advised_gates"]) == ("likely blocked", {})
    assert "under 100 rows of 2 of the groups of sex & race" in found["obstacles"][-1]
    assert "ready to run" in cli("check", write_config(**settings, rows=found["advised_rows"]))[1]


def test_check_foresees_a_target_that_nothing_predicts(cli, write_config, loans, tmp_path):
    noise = loans[:2_000].assign(approved=loans.approved[2_000:4_000].array)
    noise.to_csv(tmp_path / "noise.csv", index=False)
    _, output, _ = cli("check", write_config(source="noise.csv"))
    assert ("no better than guessing" in output, "ready to run" in output) == (True, False)


def test_check_gives_a_block_as_json(cli, write_config, loans, tmp_path):
    loans[:60].to_csv(tmp_path / "few.csv", index=False)
    code, output, _ = cli("check", write_config(source="few.csv"), "--json")
    assert (code, json.loads(output)["status"]) == (3, "blocked")


@pytest.mark.parametrize(
    ("name", "n_rows"),
    [
        *[("adult", 48_842), ("bank", 45_211), ("credit", 690), ("diabetes", 101_766)],
        *[("german", 1_000), ("sachs", 7_466), ("student", 649), ("nhanes", 9_858)],
        *[("acs-sex", 23_006), ("boston", 2_380), ("meps-gender", 8_802), ("resume", 4_870)],
        ("compas", 7_214),
    ],
)
def test_every_public_table_is_read_as_published(real_data, name, n_rows):
    settings = YAML(typ="base").load(Path(__file__).parents[2] / "examples" / f"{name}.yaml")
    config = Config.model_validate(settings, context={"folder": real_data})
    assert read_source(config).counter.rows == n_rows


def test_init_and_check_name_every_problem_at_once(init, cli, loans):
    days = [f"{1 + n % 12:02}/{1 + n // 12 % 12:02}/2020" for n in loans.index]
    code, _, errors = init(loans.assign(opened=days, closed=days))
    assert (code, errors.count("To settle")) == (0, 2)
    code, _, errors = cli("check", "my-loans.yaml")
    assert code == 2
    assert "'opened'" in errors
    assert "'closed'" in errors


@pytest.mark.slow
def test_a_table_too_wide_to_release_gets_a_draft_that_asks_for_keep(init, cli, loans):
    answers = pd.DataFrame(np.random.default_rng(0).integers(0, 9, (300, 510))).add_prefix("q")
    loans[:300].join(answers).to_parquet("my loans.parquet")
    code, _, errors = cli("init", "my loans.parquet")
    assert (code, "list them under `keep`" in errors) == (0, True)
    draft = Path("my-loans.yaml")
    draft.write_text(draft.read_text().replace("# keep:", "keep:"))
    assert read_source(load_config(draft)).rows.shape[1] <= 5


def test_check_takes_a_boolean_direction_and_foresees_a_tolerance_past_its_gate(cli, write_config):
    config = write_config(monotone={"part_time": "decreasing"}, tolerance=0.1, gates={"dp": 0.05})
    code, output, _ = cli("check", config, "--json")
    found = json.loads(output)
    assert (code, found["status"], found["advised_gates"]) == (0, "likely blocked", {"dp": 0.13})
