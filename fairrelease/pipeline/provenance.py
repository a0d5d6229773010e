"""Which code runs here, and digests that say whether two runs are given the same things."""

import json
import platform
from functools import cache
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from pydantic_core import to_jsonable_python

from fairrelease.config import Affects, Config
from fairrelease.config.loader import read_suite_file
from fairrelease.records import sha256

_PACKAGES = [
    *("decaf", "auditing", "catalog", "config", "ingest", "private", "reports", "storage"),
    *("expectations", "pipeline", "tasks", "flows"),
]
_LIBRARIES = [
    *("fairrelease", "torch", "numpy", "scipy", "pandas", "pyarrow", "scikit-learn", "networkx"),
    *("great-expectations", "prefect"),
]


def digest(*values: Any) -> str:
    """Return the SHA-256 of some values as JSON."""
    return sha256(json.dumps(to_jsonable_python(values), sort_keys=True).encode())


def inputs_digest(config: Config, *rows: Any) -> str:
    """Return a digest of the settings, the code, and whatever stands for the rows."""
    suite = config.expectations and read_suite_file(config.expectations)
    return digest(rows, config.public(), suite, code_digest())


def settings_digest(config: Config) -> str:
    """Return a digest of all the settings that shape a dataset's rows."""
    return digest(config.public(up_to=Affects.GENERATE), config.gates.ratio)


@cache
def code_digest() -> str:
    """Return a digest of the source code, since a checkout changes but keeps its version."""
    specs = filter(None, (find_spec(f"fairrelease.{name}") for name in _PACKAGES))
    folders = [Path(spec.origin or "").parent for spec in specs]
    paths = [path for folder in folders for path in sorted(folder.rglob("*.py"))]
    paths += sorted(Path(__file__).parents[1].glob("*.py"))
    return digest([path.read_bytes() for path in paths])[:12]


@cache
def software() -> dict[str, str]:
    """Return the versions of Python, of this code and of the libraries that shape a release."""
    ours = {"python": platform.python_version(), "code": code_digest()}
    return ours | {name: version(name) for name in _LIBRARIES}


def environment() -> dict[str, str]:
    """Return all that a release's bytes depend on, beside its inputs and its device."""
    import torch

    instructions = torch.backends.cpu.get_cpu_capability()
    processor = f"{platform.system()} {platform.machine()} {instructions}"
    return software() | {"processor": processor, "threads": str(torch.get_num_threads())}
