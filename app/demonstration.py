"""The files of `fairrelease demo`."""

from importlib.resources import files
from pathlib import Path

from fairrelease.decaf.simulation import lending
from fairrelease.display import say


def write_demo(folder: Path) -> Path:
    """Write the table and its config, unless they are there already, and return the config."""
    table, config = folder / "lending.csv", folder / "demo.yaml"
    folder.mkdir(parents=True, exist_ok=True)
    if not table.exists():
        lending(30_000, seed=0).to_csv(table, index=False)
    if not config.exists():
        config.write_bytes(files("fairrelease.deployments").joinpath("demo.yaml").read_bytes())
    say(f"{table} is a simulated table in which women are refused more often than men like them.")
    say(f"Releasing it as {config} says.")
    return config
