"""Generating on a Dask cluster."""

import json
import os
import signal
import sys
import threading
from contextlib import ExitStack

import pytest
from borrowers import bank, written
from distributed import Client, LocalCluster
from servers import eventually, free_port, process

import fairrelease
from fairrelease.catalog.releases import Releases
from fairrelease.flows.release import release
from fairrelease.pipeline import parts

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("prefect_server", "one_gate")]

DP = {"definitions": ["dp"], "gates": {"ftu": 0.2, "dp": 0.2}, "rows": 8_000}


def test_dask_gives_the_same_bytes_though_a_worker_is_killed(write_tiny_config, tmp_path):
    port, small_parts = free_port(), tmp_path / "small_parts.py"
    small_parts.write_text(
        "from fairrelease.pipeline import parts\nparts._PART_ROWS = 400\n"
        "import fairrelease.tasks.cluster\n"
    )
    address, dask = f"tcp://127.0.0.1:{port}", [sys.executable, "-m", "dask"]
    loopback = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]

    def files(name, **settings):
        config = write_tiny_config(name=name, **DP, **settings)
        state = release(str(config), return_state=True)
        assert state.name == "Completed", state.message
        return Releases(tmp_path / "releases" / name).verify().data_files

    with ExitStack() as held:
        held.enter_context(pytest.MonkeyPatch.context()).setattr(parts, "_PART_ROWS", 400)
        held.enter_context(process(*dask, "scheduler", "--port", port, *loopback))
        options = ["--nthreads", 1, "--no-nanny", "--preload", small_parts, *loopback]
        workers = [held.enter_context(process(*dask, "worker", address, *options)) for _ in "ab"]
        here = files("here")
        client = held.enter_context(Client(address, timeout=60, set_as_default=False))
        client.wait_for_workers(2, timeout=60)
        victim = next(a for a, pid in client.run(os.getpid).items() if pid == workers[0].pid)

        def kill_in_mid_run():
            eventually(lambda: client.has_what()[victim] and client.processing()[victim])
            workers[0].send_signal(signal.SIGKILL)

        killer = threading.Thread(target=kill_in_mid_run, daemon=True)
        killer.start()
        on_dask = files("spread", dask=address)
        assert workers[0].poll() == -signal.SIGKILL
    assert (len(on_dask), on_dask) == (20, here)


def test_dask_makes_the_same_linked_tables(tmp_path):
    settings = written(tmp_path, bank(500), definitions=["none"], gates={"utility": 0})
    here, path = fairrelease.release(settings).manifest.data_files, tmp_path / "linked.yaml"
    local = {"host": "127.0.0.1", "dashboard_address": None, "processes": False}
    with LocalCluster(n_workers=1, threads_per_worker=1, protocol="tcp", **local) as cluster:
        path.write_text(
            json.dumps(settings | {"name": "spread", "dask": cluster.scheduler_address})
        )
        assert release(str(path), return_state=True).name == "Completed"
    assert (len(here), here) == (3, Releases(tmp_path / "out/spread").verify().data_files)
