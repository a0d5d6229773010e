"""End a run that hangs, so that it fails aloud and the next one gets its turn."""

import faulthandler
import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager

from fairrelease.decaf.errors import FairreleaseError

GRACE_SECONDS = 300.0
_STDERR = 2


class _Alarm(BaseException):
    """No `except Exception` on its way can swallow it."""


@contextmanager
def alarm(seconds: float) -> Iterator[None]:
    """Interrupt the main thread as Prefect's `timeout` does, which is slow to import."""
    if threading.current_thread() is not threading.main_thread() or not hasattr(signal, "SIGALRM"):
        yield
        return

    def ring(*_: object) -> None:
        raise _Alarm

    earlier = signal.signal(signal.SIGALRM, ring)
    signal.setitimer(signal.ITIMER_REAL, seconds)
    try:
        yield
    except _Alarm:
        raise TimeoutError from None
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, earlier)


@contextmanager
def time_limit(
    hours: float,
    wait_for_threads: Callable[[], object] = lambda: None,
    timeout: Callable[[float], AbstractContextManager] = alarm,
) -> Iterator[None]:
    """Interrupt the work at the limit. If it is still going a while later, end the process.

    Neither a call into native code nor another thread can be interrupted. faulthandler's timer
    runs even so, and prints where each thread stood, without any value. A flow passes
    Prefect's own `timeout`, which its tasks know for a cancellation.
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
