"""Do as the manual says. tests/deployments/ does so for the commands that need a scheduler."""

from pathlib import Path

import pandas as pd
import pytest
from manual import PAGES, blocks, commands, text

from fairrelease.decaf.simulation import lending


@pytest.mark.slow
def test_the_guide_the_readme_and_every_python_example_run(
    cli, prefect_server, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    loans = lending(5_000, seed=0)
    loans.to_csv("loans.csv", index=False)

    def follow(page):
        for arguments in commands(text(page), "fairrelease"):
            code, _, errors = cli(*arguments)
            assert code == 0, (arguments, errors)
        assert len(pd.read_parquet("fair.parquet")) == len(loans)
        Path("fair.parquet").unlink()

    follow("guide")
    Path("loans.yaml").write_text(*blocks(text("README"), "yaml"))
    follow("README")

    names = {}
    for page in PAGES:
        for block in blocks(page.read_text(), "python"):
            exec(block, names)
    assert list(names["table"]) == list(names["fair"]) == list(loans)
