"""A lock for stores that have none: an object that its holder keeps changing.

A waiter takes over once it has seen no change for a while, so no two clocks need to agree.
"""

import threading
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from fairrelease.core.errors import FairreleaseError
from fairrelease.core.storage.store import Store

EXPIRY_SECONDS = 45.0
_KEY = "turn"
_FREE = b""


@contextmanager
def lease(store: Store, on_wait: Callable[[], None]) -> Iterator[None]:
    holder, done = uuid.uuid4().hex.encode(), threading.Event()

    def rewrite(data: bytes) -> None:
        with suppress(FairreleaseError):  # at worst, the lease expires
            current = store.read(_KEY)
            if current and current.startswith(holder):
                store.swap(_KEY, current, data)

    def renew() -> None:
        while not done.wait(EXPIRY_SECONDS / 10):
            rewrite(holder + uuid.uuid4().hex.encode())

    current = store.read(_KEY)
    if current or not store.swap(_KEY, current, holder):
        on_wait()
        _wait_to_take(store, holder)
    renewing = threading.Thread(target=renew, daemon=True)
    renewing.start()
    try:
        yield
    finally:
        done.set()
        renewing.join()
        rewrite(_FREE)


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
