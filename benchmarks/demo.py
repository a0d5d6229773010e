"""How fast `fairrelease demo` is beside that of an earlier commit, with no Prefect server."""

import argparse
import os
import subprocess
import sys
import time
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

_ROOT = Path(__file__).parent.parent
_MAIN = "from fairrelease.cli import main; main()"


def seconds(code: Path) -> float:
    """In a new folder, and with a Prefect home as new as a first-time user's."""
    with TemporaryDirectory() as folder:
        settings = {"PYTHONPATH": str(code), "PREFECT_HOME": folder, "PREFECT_API_URL": ""}
        command, start = [sys.executable, "-c", _MAIN, "demo"], time.perf_counter()
        subprocess.run(
            command, cwd=folder, env=os.environ | settings, check=True, capture_output=True
        )
        return time.perf_counter() - start


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("commit")
    parser.add_argument("--repeats", type=int, default=3)
    args = parser.parse_args()
    with TemporaryDirectory() as earlier:
        # Installed, since its folders need not be laid out as its package is.
        pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--target", earlier]
        subprocess.run([*pip, f"git+{_ROOT.as_uri()}@{args.commit}"], check=True)
        pairs = [(seconds(Path(earlier)), seconds(_ROOT)) for _ in range(args.repeats)]
    theirs, ours = map(median, zip(*pairs, strict=True))
    print(f"{ours:.1f} s against {theirs:.1f} s: {theirs / ours:.2f} times as fast")
