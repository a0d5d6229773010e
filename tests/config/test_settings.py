from importlib.resources import files

import pytest
from prefect.schedules import Cron

from fairrelease import InputError
from fairrelease.config import load_config
from fairrelease.config.settings import Config, first_steps


def test_defaults_and_paths_relative_to_the_config(make_config, tmp_path):
    config = make_config(source="data/loans.csv")
    assert (config.definitions, config.method, config.gates.dp) == (["ftu", "dp"], "repair", 0.05)
    assert config.source.uri == str(tmp_path / "data/loans.csv")
    assert config.workspace == str(tmp_path / ".fairrelease")


@pytest.mark.parametrize("typed", ["yes", "no", "1", "007", "true"])
def test_an_unquoted_value_stays_as_typed(write_config, typed):
    path = write_config(favourable=None)
    path.write_text(f"{path.read_text()}favourable: {typed}\n")
    assert load_config(path).favourable == [typed]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"definitons": ["dp"]}, "unknown key 'definitons'; did you mean 'definitions'"),
        ({"gates": {"strikt": True}}, "in `gates`, unknown key 'strikt'; did you mean 'strict'"),
        ({"target": None}, "`target` is missing"),
        ({"definitions": ["cf"]}, "needs `explanatory` columns"),
        ({"graph": {"edges": [["a", "b"], ["b", "a"]]}}, "cycle a -> b -> a"),
        ({"graph": {"edges": [], "tiers": [["a"]]}}, "`edges` is used as given"),
        ({"workspace": "releases/private"}, "lies inside the destination"),
        ({"destination": "s3://lake/a", "workspace": "s3://lake/a/b"}, "inside the destination"),
        ({"name": "../loans"}, "in `name`"),
        ({"gates": {"dp": "nan"}}, "in `gates.dp`"),
        ({"gates": {"dp": 5}}, "less than or equal to 1"),
        ({"rows": 0}, "in `rows`"),
        ({"schedule": "nightly"}, "no cron schedule"),
        ({"schedule": "0 2 30 2 *"}, "no cron schedule"),
        ({"schedule": "0 0 2 * * *"}, "no cron schedule"),
        ({"schedule": {"cron": "0 2 * * *", "timezone": "Europe/Lodnon"}}, "'Europe/London'"),
        ({"retention": {"releases": 0}}, "in `retention.releases`"),
        ({"timeout_hours": 0}, "in `timeout_hours`"),
        ({"timeout_hours": "inf"}, "in `timeout_hours`"),
        ({"destination": "${LAKE}/fair"}, "write this place out"),
        ({"url": "example.org"}, "give an address"),
        ({"url": "https://me:word@example.org"}, "no login or key"),
        ({"url": "https://example.org/a?token=1"}, "no login or key"),
    ],
)
def test_a_mistake_is_named(make_config, settings, message):
    with pytest.raises(InputError, match=message):
        make_config(**settings)


def test_broken_yaml_is_located_but_not_quoted(tmp_path):
    (tmp_path / "c.yaml").write_text("name: a\nsource: https://host/x?token=SECRET: [\n")
    with pytest.raises(InputError, match="not valid YAML near line 2") as caught:
        load_config(tmp_path / "c.yaml")
    assert "SECRET" not in str(caught.value)


def test_the_public_settings_hold_no_location(make_config, tmp_path):
    shown = str(make_config(source="https://user:SECRET@127.0.0.1/x.csv?SECRET").public())
    assert "SECRET" not in shown
    assert str(tmp_path) not in shown


@pytest.mark.parametrize("name", ["adult.yaml", "demo.yaml"])
def test_the_example_configs_load(name):
    assert load_config(files("fairrelease.deployments") / name).definitions == ["ftu", "dp", "cf"]


def test_a_setting_must_say_what_it_affects():
    class Forgetful(Config):
        tolerance: float = 0

    with pytest.raises(TypeError, match="Mark the setting `tolerance`"):
        first_steps(Forgetful)


def test_no_place_or_secret_is_public(make_config):
    shown = make_config(dask="tcp://CANARY", notify="CANARY/a", workspace="CANARY").public()
    assert "CANARY" not in str(shown)
    assert not {"source", "destination", "expectations"} & set(shown)


def refusal(path, *lines):
    path.write_text(path.read_text() + "".join(f"{line}\n" for line in lines))
    with pytest.raises(InputError) as caught:
        load_config(path)
    return str(caught.value)


def test_every_problem_is_named_at_once(write_config):
    mistakes = {
        "sede": 1,
        "method": "mend",
        "gates": {"strikt": True, "dp": 5},
        "columns": {"age": {"type": "number"}},
        "definitions": ["cf"],
        "rules": ["a <", "b >"],
        "rows": 5,
        "workspace": "releases/private",
    }
    first, *problems = refusal(write_config(**mistakes)).splitlines()
    assert first == "config.yaml has 10 problems:"
    for word in [
        *("'seed'", "`method`", "'strict'", "gates.dp", "age.type", "`explanatory`"),
        *("'a <'", "'b >'", "`rows`", "inside the destination"),
    ]:
        assert sum(word in line for line in problems) == 1, word


def test_one_mistake_is_not_blamed_for_others(write_config):
    assert "\n" not in refusal(write_config(definitions=["cf"], explanatory={"a": "b"}))
    assert "\n" not in refusal(write_config(destination=".", workspace="ftp://private"))


def test_a_flood_of_problems_is_cut_short(write_config):
    message = refusal(write_config(**{f"key{n}": 1 for n in range(200)}))
    assert "over 20 problems" in message
    assert len(message.splitlines()) == 21


WIDE = ["graph:", "  tiers: [&t [" + "a," * 1_000 + "a]" + ",*t" * 1_000 + "]"]
DEEP = ["k0: &k0 [[], []]", *(f"k{n + 1}: &k{n + 1} [*k{n}, *k{n}]" for n in range(60))]
LONG = ["description: &d " + "a" * 9_999, "rules: [" + "*d," * 200 + "]"]


@pytest.mark.parametrize("lines", [WIDE, DEEP, LONG, ["rules: &self [*self]"]])
def test_aliases_count_towards_the_size_limit(write_config, lines):
    assert "aliases (*name) written out" in refusal(write_config(), *lines)


def test_aliases_work(write_config):
    path = write_config()
    path.write_text(path.read_text() + "columns: {a: &gone {type: drop}, b: *gone}\n")
    assert load_config(path).column("b").type == "drop"


@pytest.mark.parametrize(
    ("lines", "cause"),
    [
        (["columns:", "  [a, b]: {type: drop}"], "a list or a mapping as a key on line 8"),
        (["? [[a], b]", ": 1"], "a list or a mapping as a key on line 7"),
        (["seed: {{ seed }}"], "a list or a mapping as a key on line 7"),
        (["gates:", "\tdp: 0.1"], "line 8 has a tab"),
        (["seed:\t1"], "line 7 has a tab"),
        (["gates:", "  dp: 0.1", "\tftu: 0.1"], "line 9 has a tab"),
        (["seed:\xa01", "rows: 200"], "line 7 has a no-break space"),
        (["gates:", "\xa0\xa0dp: 0.1"], "line 8 has a no-break space"),
        (["definitions: [ftu,\u202fdp]"], "line 7 has a narrow no-break space"),
        (["device: cpu\u200b"], "line 7 has a zero width space"),
        (["cut: {criterion: ${NAME}}"], '"${NAME}" that needs quotes'),
    ],
)
def test_yaml_that_looks_right_gets_a_cause(write_config, lines, cause):
    assert cause in refusal(write_config(), *lines)


def test_odd_spaces_inside_values_are_kept_and_not_blamed(write_config):
    path = write_config()
    path.write_text(path.read_text() + "description: |\n  1\xa0000\n  \trows\n")
    assert load_config(path).description == "1\xa0000\n\trows\n"
    assert "Note" not in refusal(path, "seed: x")
    assert "Note" not in refusal(path, "rows: [")


def test_a_config_is_in_unicode(write_config):
    path = write_config()
    text = path.read_text() + "description: café\n"
    for encoding in ["utf-8-sig", "utf-16"]:
        path.write_text(text, encoding)
        assert load_config(path).description == "café"
    path.write_text(text, "cp1252")
    with pytest.raises(InputError, match="not in UTF-8"):
        load_config(path)


@pytest.mark.parametrize(
    "uri",
    [
        "oracle+cx_oracle://me:${PASSWORD}@db:1521/?service_name=bank",
        "redshift+redshift_connector://me@db/bank",
        "${DATABASE_URL}",
        "${SERVER}/bank",
        "postgresql://me:pa[ss@db/bank",
    ],
)
def test_a_database_s_url_is_not_taken_for_a_path(make_config, uri):
    assert make_config(source={"uri": uri, "query": "SELECT 1"}).source.uri == uri


@pytest.mark.parametrize(
    "days", ["LW * *", "lw * *", "L/2 * *", "* * 5L", "* * 1#1,5l", "* * 1,5#2"]
)
def test_a_schedule_that_prefect_would_refuse_is_refused_with_the_config(make_config, days):
    with pytest.raises(ValueError, match="Invalid cron"):
        Cron(f"0 2 {days}")
    with pytest.raises(InputError, match="no cron schedule that Prefect can keep"):
        make_config(schedule=f"0 2 {days}")


@pytest.mark.parametrize("days", ["L * *", "L,15 JUL *", "* * 5#2", "* * 1#1,FRI#3", "* * WED"])
def test_the_other_special_schedules_suit_prefect(make_config, days):
    assert Cron(make_config(schedule=f"0 2 {days}").schedule.cron).cron == f"0 2 {days}"


def test_a_gate_that_is_not_set_follows_the_tolerance(make_config):
    gates = make_config(tolerance=0.08, gates={"cf": 0.06}).gates
    assert (gates.ftu, gates.dp, gates.cf, gates.odds) == (0.05, 0.11, 0.06, 0.11)
    assert make_config(tolerance=0.01).gates.dp == 0.05


def test_a_plain_list_of_columns_is_one_subset(make_config):
    assert make_config(subsets=["age", "income"]).subsets == [["age", "income"]]
