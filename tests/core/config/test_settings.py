from importlib.resources import files

import pytest

from fairrelease import InputError
from fairrelease.core.config import load_config
from fairrelease.core.config.settings import Config, first_steps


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
