import runpy
import sys

import pytest
from joblib import parallel_config


@pytest.mark.slow
def test_the_quick_mode_writes_every_table_and_plot(real_data, tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "argv", ["paper", "--quick", "--out", str(tmp_path)])
    with parallel_config("sequential"):
        runpy.run_module("benchmarks.paper", run_name="__main__")
    tables = {path.stem: path.read_text() for path in tmp_path.glob("quick/*.md")}
    stress = {"wrong-graph", "confounder", "surrogates", "proxies"}
    assert set(tables) == {"adult", "adult-quality", "credit", "credit-graph", *stress}
    assert all(name in tables["adult"] for name in ["FairGAN", "DECAF-DP", "fairrelease, dp"])
    assert (tmp_path / "quick/credit.png").read_bytes().startswith(b"\x89PNG")
