import os
import subprocess
import sys

import pytest
from manual import ROOT


@pytest.mark.slow
def test_the_quick_mode_writes_every_table_and_plot(real_data, tmp_path):
    command = [sys.executable, "-m", "benchmarks.paper", "--quick", "--out", tmp_path]
    subprocess.run(command, cwd=ROOT, env=os.environ | {"LOKY_MAX_CPU_COUNT": "1"}, check=True)
    tables = {path.stem: path.read_text() for path in tmp_path.glob("quick/*.md")}
    stress = {"wrong-graph", "confounder", "surrogates", "proxies"}
    assert set(tables) == {"adult", "adult-quality", "credit", "credit-graph", *stress}
    assert all(name in tables["adult"] for name in ["FairGAN", "DECAF-DP", "fairrelease, dp"])
    assert (tmp_path / "quick/credit.png").read_bytes().startswith(b"\x89PNG")
