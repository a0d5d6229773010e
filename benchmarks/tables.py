"""The public tables of the benchmarks, as the configs in examples/ read them."""

from functools import cache
from pathlib import Path
from typing import Any

import pandas as pd
from ruamel.yaml import YAML

from benchmarks.downloads import data_folder
from fairrelease.config import Config
from fairrelease.ingest.table import read_source

EXAMPLES = Path(__file__).parent.parent / "examples"
TABLES = ["adult", "bank", "diabetes", "german", "student"]


def settings_of(name: str) -> dict[str, Any]:
    return YAML(typ="base").load(EXAMPLES / f"{name}.yaml")


def config_of(name: str, **changes: Any) -> Config:
    settings = settings_of(name) | changes
    return Config.model_validate(settings, context={"folder": data_folder(name.split("-")[0])})


def load(name: str, seed: int) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Training and test rows: Adult's official split, or else four fifths drawn by the seed."""
    if name == "adult":
        return _adult("data").copy(), _adult("test").copy()
    config = config_of(name)
    source = read_source(config)
    rows = source.modelled_rows
    people = source.rows[config.entity_key[0]] if config.entity_key else rows.index.to_series()
    is_test = people.isin(people.drop_duplicates().sample(frac=0.2, random_state=seed))
    return rows[~is_test].reset_index(drop=True), rows[is_test].reset_index(drop=True)


@cache
def _adult(ending: str) -> pd.DataFrame:
    file = {"uri": f"adult/adult.{ending}", "names": config_of("adult").source.names}
    return read_source(config_of("adult", source=file)).modelled_rows
