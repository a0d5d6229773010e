"""A lock for stores that have none: an object that its holder keeps changing.

A waiter takes over once it has seen no change for a while, so no two clocks need to agree. A holder
that was only stalled has then lost the lock, and learns so from the store before it does any harm.
"""

import math
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from fairrelease.decaf.errors import FairreleaseError
from fairrelease.errors import TransientError
from fairrelease.storage.store import Guard, Store, lost_turn

EXPIRY_SECONDS = 45.0
_KEY = "turn"
_FREE = b""
_MAX_TRIES = 20
_MOST_RENEWALS = 4  # at once


@contextmanager
def lease(store: Store, on_wait: Callable[[], None]) -> Iterator[Guard]:
    """Hold the store's lock for the length of the block, and renew it in the background.

    `on_wait` is called if someone else has it. The guard that is yielded raises once it is lost.
    """
    holder, done = uuid.uuid4().hex.encode(), threading.Event()
    renewed_at = -math.inf  # by the wall clock, which runs on while a machine is suspended

    def renew(tries: int = _MAX_TRIES) -> None:
        nonlocal renewed_at
        began = time.time()
        _rewrite(store, holder, holder + uuid.uuid4().hex.encode(), tries)
        renewed_at = began

    def try_to_renew() -> None:
        with suppress(FairreleaseError):  # at worst, the lease expires
            # Once: if another renewal gets in between, that one has done the job.
            renew(tries=1)

    def keep_renewing() -> None:
        going: list[threading.Thread] = []
        while not done.wait(EXPIRY_SECONDS / 10):
            # A request can stall for longer than the lease lasts, and must not hold up the next.
            # But without a limit, requests to a slow store would pile up and slow it further.
            if len(going := [thread for thread in going if thread.is_alive()]) < _MOST_RENEWALS:
                going.append(threading.Thread(target=try_to_renew, daemon=True))
                going[-1].start()

    def require_held() -> None:
        # Soon after a renewal, a read is enough. Google allows an object one write a second.
        _read_own(store, holder)
        if 0 <= time.time() - renewed_at < EXPIRY_SECONDS / 4:
            return
        for _ in range(_MAX_TRIES):
            began = time.monotonic()
            renew()
            if time.monotonic() - began < EXPIRY_SECONDS / 2:  # a later reply proves nothing
                return
        raise _too_slow(store)

    current = store.read(_KEY)
    if current or not store.swap(_KEY, current, holder):
        on_wait()
        _wait_to_take(store, holder)
    threading.Thread(target=keep_renewing, daemon=True).start()
    try:
        yield require_held
    finally:
        done.set()
        with suppress(FairreleaseError):
            _rewrite(store, holder, _FREE)


def _rewrite(store: Store, holder: bytes, data: bytes, tries: int = _MAX_TRIES) -> None:
    for _ in range(tries):  # the holder's other renewals may get in between
        if store.swap(_KEY, _read_own(store, holder), data):
            return
    raise _too_slow(store)


def _read_own(store: Store, holder: bytes) -> bytes:
    current = store.read(_KEY)
    if not (current and current.startswith(holder)):
        raise lost_turn(store.location)
    return current


def _too_slow(store: Store) -> TransientError:
    return TransientError(f"{store.location} answers too slowly to keep a turn there; try again.")


def _wait_to_take(store: Store, holder: bytes) -> None:
    seen, since = None, time.monotonic()
    while True:
        current = store.read(_KEY)
        if current != seen:
            seen, since = current, time.monotonic()
        abandoned = not current or time.monotonic() - since > EXPIRY_SECONDS
        if abandoned and store.swap(_KEY, current, holder):
            return
        time.sleep(EXPIRY_SECONDS / 30)
