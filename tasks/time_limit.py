"""End a run that hangs, so that it fails aloud and the next one gets its turn."""

import faulthandler
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from prefect.utilities.timeout import timeout

from fairrelease.decaf.errors import FairreleaseError

GRACE_SECONDS = 300.0
_STDERR = 2


@contextmanager
def time_limit(
    hours: float, wait_for_threads: Callable[[], object] = lambda: None
) -> Iterator[None]:
    """Interrupt the work at the limit. If it is still going a while later, end the process.

    Neither a call into native code nor another thread can be interrupted. faulthandler's timer
    runs even so, and prints where each thread stood, without any value.
    """
    seconds = hours * 3600
    deadline = time.monotonic() + seconds

    def stand_down() -> None:
        try:
            wait_for_threads()
        finally:
            faulthandler.cancel_dump_traceback_later()

    faulthandler.dump_traceback_later(seconds + GRACE_SECONDS, exit=True, file=_STDERR)
    end = faulthandler.cancel_dump_traceback_later
    try:
        with timeout(seconds):
            yield
    except TimeoutError:
        if time.monotonic() < deadline:  # another's, or Prefect's way of cancelling
            raise
        end = threading.Thread(target=stand_down, daemon=True).start
        raise FairreleaseError(
            f"The run was stopped at its limit of {hours:g} hours. Its last task shows where it "
            "hung; if it only needs longer, raise `timeout_hours`."
        ) from None
    finally:
        end()
