"""What the runs of all workspaces have spent, as far as a dataset's destination shows it.

Before it publishes, a run adds the total there under the next number. A number can be taken only
once, so no two releases miss each other's spending, and neither revoking nor pruning removes any.
"""

from collections.abc import Collection, Sequence
from typing import Self

from pydantic import ValidationError

from fairrelease.core.catalog.formats import refuse_newer
from fairrelease.core.catalog.manifest import Manifest
from fairrelease.core.errors import IntegrityError
from fairrelease.core.records import Record
from fairrelease.core.storage.store import Store

FORMAT_VERSION = 1
_ROUNDING = 1e-4


class Spent(Record):
    format_version: int = FORMAT_VERSION
    number: int = 0  # of such records, up to this one
    epsilon: float = 0
    delta: float = 0
    entries: list[str] = []  # for each release in it, the last entry of its workspace's ledger

    @classmethod
    def read(cls, store: Store) -> Self:
        """The newest."""
        if not (keys := store.listing("spent/")):
            return cls()
        data, where = store.read(max(keys)) or b"", f"{store.location}/{max(keys)}"
        refuse_newer(data, FORMAT_VERSION, where)
        try:
            return cls.model_validate_json(data)
        except ValidationError:
            raise IntegrityError(
                f"{where} is damaged, so what was spent is unknown; restore it."
            ) from None

    def write(self, store: Store) -> bool:
        """False if a rival took its number first."""
        return store.swap(f"spent/{self.number:06}.json", None, self.model_dump_json().encode())

    def with_releases(self, manifests: Sequence[Manifest], one_ledger: Collection[str]) -> Self:
        """With those that it lacks. `manifests` are newest first; `one_ledger` has entries' ids.

        A manifest gives a total, but not which earlier total that went on from. So it is taken to
        go on from the largest that leaves room for the release's own cost.
        """
        total, running, sources = self, (0.0, 0.0), set[str]()
        starts = [(0.0, 0.0, "")]
        for manifest in reversed(manifests):
            if not (said := manifest.privacy):
                continue
            cost = 0 if manifest.source.fingerprint in sources else said.epsilon
            epsilon, delta = max(
                (epsilon, delta)
                for epsilon, delta, entry in starts
                if epsilon <= max(said.spent - cost, 0) + _ROUNDING
                or (epsilon <= said.spent and entry in one_ledger and said.entry in one_ledger)
            )
            epsilon, delta = max(said.spent - epsilon, 0), max(said.spent_delta - delta, 0)
            running = running[0] + epsilon, running[1] + delta
            starts += [(said.spent, said.spent_delta, said.entry), (*running, "")]
            sources.add(manifest.source.fingerprint)
            if said.entry not in self.entries:
                total = total.replace(
                    epsilon=total.epsilon + epsilon,
                    delta=total.delta + delta,
                    entries=[*total.entries, said.entry],
                )
        return total
