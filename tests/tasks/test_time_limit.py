import threading
from contextlib import suppress

import publishers
import pytest

from fairrelease import FairreleaseError
from fairrelease.tasks.time_limit import time_limit


@pytest.mark.slow
def test_only_a_process_that_cannot_be_interrupted_is_ended():
    hangs = ["nowhere", "interruptibly", "thread", "native"]
    children = [publishers.start(publishers.outlast_the_time_limit, hang) for hang in hangs]
    for child in children:
        child.join(60)
    assert [child.exitcode for child in children] == [0, 0, 1, 1]


def test_another_timeout_is_not_taken_for_the_limit():
    with pytest.raises(TimeoutError, match="a socket's"), time_limit(1, pytest.fail):
        raise TimeoutError("a socket's")


def test_work_that_swallows_errors_is_stopped_too():
    limit = time_limit(0.01 / 3600)
    with pytest.raises(FairreleaseError, match="`timeout_hours`"), limit, suppress(Exception):
        threading.Event().wait(30)
