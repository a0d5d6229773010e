"""Processes on loopback, which end with the test that started them."""

import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress

import httpx

_client = httpx.Client()  # each new one reads all the certificates


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@contextmanager
def process(*command, user=None, **environment):
    """In a process group of its own, so that its children are killed with it."""
    started = subprocess.Popen(
        list(map(str, command)), env=os.environ | environment, start_new_session=True, user=user
    )
    try:
        yield started
    finally:
        with suppress(ProcessLookupError):
            os.killpg(started.pid, signal.SIGKILL)
        started.wait()


def prefect(*arguments, **environment):
    return process(sys.executable, "-m", "prefect", *arguments, **environment)


def listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def answers(url):
    with suppress(httpx.TransportError):
        return _client.get(url).is_success


def eventually(condition, seconds=180):
    """The first true value of `condition`."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.2)
    return value
