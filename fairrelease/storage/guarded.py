"""A store that asks before each change whether the writer may still make it."""

from fairrelease.storage.store import Guard, Store


class GuardedStore:
    def __init__(self, store: Store, guard: Guard) -> None:
        self._store, self._guard = store, guard
        self.location, self.read, self.listing = store.location, store.read, store.listing
        self.check, self.check_writes, self.lock = store.check, store.check_writes, store.lock

    def swap(self, key: str, expected: bytes | None, data: bytes) -> bool:
        self._guard()
        return self._store.swap(key, expected, data)

    def delete(self, key: str) -> None:
        self._guard()
        self._store.delete(key)
