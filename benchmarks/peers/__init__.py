"""Ask a peer to do something. Peers run in their own environment, from the scripts beside this."""

import json
import os
import subprocess
import tempfile
from pathlib import Path
from typing import Any

import pandas as pd
import torch

_HERE = Path(__file__).parent
# These pin libraries that the others cannot use.
_ENVIRONMENTS = {"attacks": ".anonymeter", "marginals": ".opendp", "accountant": ".accountant"}


def ask(
    script: str, peer: str, table: pd.DataFrame, minutes: float | None = None, /, **request: Any
) -> tuple[dict[str, Any], dict[str, pd.DataFrame]]:
    """Its answer, and the tables that it made. It gets as many threads as this process has.

    Further tables in `request` reach it as files of their names, and all else as JSON.
    """
    tables = {name: own for name, own in request.items() if isinstance(own, pd.DataFrame)}
    request = {name: own for name, own in request.items() if name not in tables}
    threads = {"OMP_NUM_THREADS": str(torch.get_num_threads())}
    python = _HERE.parent.parent / _ENVIRONMENTS.get(script, ".peers") / "bin/python"
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "made").mkdir()
        for stem, rows in (tables | {"table": table}).items():
            rows.to_parquet(folder / f"{stem}.parquet")
        run = subprocess.run(
            [python, "-I", _HERE / f"{script}.py", peer, json.dumps(request)],
            cwd=folder,
            env=os.environ | threads | {"DO_NOT_TRACK": "1", "HF_HUB_OFFLINE": "1"},
            capture_output=True,
            text=True,
            timeout=minutes and 60 * minutes,
        )
        if run.returncode:
            raise RuntimeError(f"{peer} failed:\n{run.stderr[-3_000:]}")
        made = {path.stem: pd.read_parquet(path) for path in sorted(folder.glob("made/*"))}
        return json.loads((folder / "answer.json").read_text()), made
