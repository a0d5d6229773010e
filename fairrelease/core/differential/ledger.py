"""What a dataset has spent of its privacy budget, and the noisy answers that it bought.

An answer is stored first, then its entry, and only then is it used. A crash before the entry
therefore wastes noise that nobody saw, and one after it leaves an answer that a retry finds.
"""

import secrets
from collections.abc import Callable, Sequence
from datetime import UTC, datetime

from pydantic import Field, ValidationError

from fairrelease.core.catalog.formats import refuse_newer
from fairrelease.core.catalog.manifest import Manifest
from fairrelease.core.config import Privacy
from fairrelease.core.errors import BlockedError, IntegrityError
from fairrelease.core.records import Record, sha256
from fairrelease.core.storage.workspace import Workspace

FORMAT_VERSION = 1
_ROUNDING = 1e-6


class Entry(Record):
    format_version: int = FORMAT_VERSION
    id: str = Field(default_factory=lambda: secrets.token_hex(8))
    at: datetime = Field(default_factory=lambda: datetime.now(UTC))
    what: str
    epsilon: float  # that it adds to the total
    delta: float = 0
    rho: float = 0
    model: str | None = None  # the id of the model's entry, if this is one of its audits
    question: str = ""  # a digest of the real rows among else, so it is never published
    answer: str = ""  # its SHA-256


class Ledger:
    """Entries are numbered, and a number can be taken only once, so no race passes the budget."""

    def __init__(self, workspace: Workspace, privacy: Privacy) -> None:
        self._workspace, self._store, self._privacy = workspace, workspace.store, privacy
        self._entries: list[Entry] = []

    @property
    def entries(self) -> list[Entry]:
        known, n_entries = self._entries, len(self._store.listing("ledger/"))
        self._entries = entries = [*known, *map(self._read, range(len(known), n_entries))]
        return entries

    @property
    def spent(self) -> float:
        return round(sum(entry.epsilon for entry in self.entries), 6)

    def find(self, question: str) -> Entry | None:
        """The entry that paid for it, if its answer is still there."""
        paid = (entry for entry in reversed(self.entries) if entry.question == question)
        return next((entry for entry in paid if self._stored(entry) is not None), None)

    def answer(self, entry: Entry) -> bytes:
        if (stored := self._stored(entry)) is None:
            raise IntegrityError(f"{self._store.location}/answers lost a file; run again.")
        return stored

    def cost(self, rho: float, model: str | None = None) -> float:
        """A model and its audits add up in rho, which is tighter. Models add up in epsilon."""
        earlier = [own for own in self.entries if model and model in (own.id, own.model)]
        together = self._privacy.guarantee.epsilon_of(rho + sum(own.rho for own in earlier))
        return round(round(together, 5) - sum(own.epsilon for own in earlier), 6)

    def require_room(self, epsilon: float) -> None:
        budget, spent = self._privacy.budget, self.spent
        if budget is not None and spent + epsilon > budget + _ROUNDING:
            raise BlockedError(
                f"this run needs an epsilon of {epsilon:.3g}, and {spent:.4g} of the privacy "
                f"budget of {budget:g} is spent; have `privacy.budget` raised, or keep to what "
                "was paid for"
            )

    def buy(
        self,
        what: str,
        question: str,
        rho: float,
        ask: Callable[[], bytes],
        model: str | None = None,
    ) -> Entry:
        """Call `ask` and pay for it, unless that was done before."""
        entry = None
        while True:
            number = len(self.entries)  # first, so that all that follows is stale if this is
            if found := self.find(question):
                return found
            self.require_room(epsilon := self.cost(rho, model))
            if entry is None:
                answer = ask()
                self._workspace.keep(f"answers/{sha256(answer)}.json", answer)
                entry = Entry(
                    what=what,
                    epsilon=epsilon,
                    delta=0 if model else self._privacy.delta,
                    rho=rho,
                    model=model,
                    question=question,
                    answer=sha256(answer),
                )
            self._append(number, entry.replace(epsilon=epsilon))

    def carry_over(self, manifests: Sequence[Manifest]) -> None:
        """Enter what releases say was spent, if they were made with another workspace."""
        published = [manifest.privacy for manifest in manifests if manifest.privacy]  # newest first
        while published and published[0].entry not in (ids := {own.id for own in self.entries}):
            shared = next((own for own in published if own.entry in ids), None)
            epsilon = published[0].spent - (shared.spent if shared else 0)
            delta = published[0].spent_delta - (shared.spent_delta if shared else 0)
            what, entry = "spent from another workspace", published[0].entry
            self._append(len(ids), Entry(id=entry, what=what, epsilon=epsilon, delta=delta))

    def _append(self, number: int, entry: Entry) -> None:
        """It does nothing if a rival took the number first."""
        self._store.swap(_key(number), None, entry.model_dump_json(indent=1).encode())

    def _read(self, number: int) -> Entry:
        data, where = self._store.read(_key(number)), f"{self._store.location}/{_key(number)}"
        refuse_newer(data or b"", FORMAT_VERSION, where)
        try:
            return Entry.model_validate_json(data or b"")
        except ValidationError:
            raise IntegrityError(
                f"{where} is missing or damaged, so what was spent is unknown; restore it."
            ) from None

    def _stored(self, entry: Entry) -> bytes | None:
        data = self._store.read(f"answers/{entry.answer}.json")
        return data if data and sha256(data) == entry.answer else None


def _key(number: int) -> str:
    return f"ledger/{number:06}.json"
