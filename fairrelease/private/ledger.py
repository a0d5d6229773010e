"""What a dataset has spent of its privacy budget, and the noisy answers that it bought.

An answer is stored first, then its entry, and only then is it used. A crash before the entry
therefore wastes noise that nobody saw, and one after it leaves an answer that a retry finds.
"""

import secrets
from collections.abc import Callable, Sequence
from datetime import UTC, date, datetime, timedelta
from itertools import takewhile
from typing import NamedTuple

from pydantic import Field, ValidationError

from fairrelease.catalog.manifest import Manifest
from fairrelease.catalog.migrations import refuse_newer
from fairrelease.catalog.releases import Releases
from fairrelease.config import Privacy
from fairrelease.errors import BlockedError, IntegrityError
from fairrelease.records import Record, sha256
from fairrelease.storage.workspace import Workspace

FORMAT_VERSION = 1
_ROUNDING, _CARRIED_ROUNDING = 1e-6, 1e-5


Costs = dict[str, tuple[float, float]]
"""The epsilon and the delta of each release, by the id of the last ledger entry that it paid."""

_TOTALS_ROUNDING = 1e-4


class Entry(Record):
    """One payment."""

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

    @property
    def day(self) -> date:
        """The day of the payment, in UTC."""
        return self.at.date()


class Period(NamedTuple):
    """Days in which one release may be paid for, and what was paid in them. `end` is the next."""

    start: date
    end: date
    entries: list[Entry]

    @property
    def spent(self) -> float:
        """The epsilon of its own model and that one's audits, without a test of an earlier one."""
        own = {None, *(entry.id for entry in self.entries)}
        return sum(entry.epsilon for entry in self.entries if entry.model in own)


class Ledger:
    """A dataset's payments. Each takes a number once, so no race passes the budget."""

    def __init__(self, workspace: Workspace, privacy: Privacy, today: date | None = None) -> None:
        self._workspace, self._store, self._privacy = workspace, workspace.store, privacy
        self._today = today or datetime.now(UTC).date()
        self._entries: list[Entry] = []

    @property
    def entries(self) -> list[Entry]:
        """Every entry so far, with those that other runs have added."""
        known, n_entries = self._entries, len(self._store.listing("ledger/"))
        self._entries = entries = [*known, *map(self._read, range(len(known), n_entries))]
        return entries

    @property
    def spent(self) -> float:
        """The epsilon of all entries."""
        return round(sum(entry.epsilon for entry in self.entries), 6)

    @property
    def spent_delta(self) -> float:
        """The delta of all entries."""
        return round(sum(entry.delta for entry in self.entries), 15)

    @property
    def paid(self) -> list[Entry]:
        """The entries for this workspace's own reads."""
        return [entry for entry in self.entries if entry.question]

    @property
    def period(self) -> Period | None:
        """With `every_days`, the period that today is in. It begins with its first payment."""
        if not self._privacy.every_days:
            return None
        length, entries = timedelta(self._privacy.every_days), list[Entry]()
        start = date.min
        for entry in self.paid:
            if entry.day >= start + length:
                start, entries = entry.day, []
            entries.append(entry)
        if self._today >= start + length:
            start, entries = self._today, []
        return Period(start, start + length, entries)

    def find(self, question: str) -> Entry | None:
        """Return the entry that paid for a question, if its answer is still there."""
        paid = (entry for entry in reversed(self.entries) if entry.question == question)
        return next((entry for entry in paid if self._stored(entry) is not None), None)

    def answer(self, entry: Entry) -> bytes:
        """Read the noisy answer that an entry paid for."""
        if (stored := self._stored(entry)) is None:
            raise IntegrityError(f"{self._store.location}/answers lost a file; run again.")
        return stored

    def cost(self, rho: float, model: str | None = None) -> float:
        """Return what `rho` adds. A model and its audits add up in rho, and models in epsilon."""
        earlier = [entry for entry in self.entries if model and model in (entry.id, entry.model)]
        together = self._privacy.guarantee.epsilon_of(rho + sum(entry.rho for entry in earlier))
        return round(round(together, 5) - sum(entry.epsilon for entry in earlier), 6)

    def require_room(self, epsilon: float) -> None:
        """Raise `BlockedError` unless the budget has this much left."""
        budget, spent = self._privacy.budget, self.spent
        if spent + epsilon > budget + _ROUNDING:
            raise BlockedError(
                f"this run needs an epsilon of {epsilon:.3g}, and {spent:.4g} of the privacy "
                f"budget of {budget:g} is spent; have `privacy.budget` raised, or keep to what "
                "was paid for"
            )
        if (
            period := self.period
        ) and period.spent + epsilon > self._privacy.epsilon + _CARRIED_ROUNDING:
            raise BlockedError(
                f"`privacy.every_days` lets no more be spent before {period.end}; wait until then, "
                "or keep to what was paid for"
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
                    at=datetime.combine(self._today, datetime.now(UTC).timetz()),
                    what=what,
                    epsilon=epsilon,
                    delta=0 if model else self._privacy.delta,
                    rho=rho,
                    model=model,
                    question=question,
                    answer=sha256(answer),
                )
            self._append(number, entry.replace(epsilon=epsilon))

    def carry_over(self, releases: Releases) -> Costs:
        """Enter what other workspaces spent, and return what the releases say that they cost."""
        costs = published_costs(releases.history())
        while True:
            number, (epsilon, delta) = len(self.entries), self._lacking(costs)
            if epsilon <= _CARRIED_ROUNDING:
                return costs
            what = "spent from another workspace"
            self._append(number, Entry(what=what, epsilon=round(epsilon, 6), delta=delta))

    def spent_with(self, releases: Releases) -> float:
        """What `spent` would be after `carry_over`."""
        return round(self.spent + self._lacking(published_costs(releases.history()))[0], 6)

    def require_within_budget(self, costs: Costs) -> None:
        """Raise if publishing what was paid for here would take the releases past the budget."""
        if self.paid[-1].id not in costs and self.spent > self._privacy.budget + _ROUNDING:
            raise BlockedError(
                f"the runs of all workspaces have spent an epsilon of {self.spent:.4g}, which is "
                f"over the privacy budget of {self._privacy.budget:g}; have `privacy.budget` "
                "raised, and let all runs share one workspace"
            )

    def with_own(self, costs: Costs) -> Costs:
        """The costs for a new release to list: those given, and the rest of `spent` as its own."""
        epsilon, delta = _total(costs)
        return _with_cost(costs, self.paid[-1].id, self.spent - epsilon, self.spent_delta - delta)

    def _lacking(self, costs: Costs) -> tuple[float, float]:
        """The epsilon and the delta that were spent elsewhere, and are not entered here."""
        unpublished = [*takewhile(lambda entry: entry.id not in costs, reversed(self.paid))]
        epsilon, delta = _total(costs)
        epsilon += sum(entry.epsilon for entry in unpublished) - self.spent
        delta += sum(entry.delta for entry in unpublished) - self.spent_delta
        return max(epsilon, 0), max(delta, 0)

    def _append(self, number: int, entry: Entry) -> None:
        """Store an entry, unless a rival took its number first."""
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


def _total(costs: Costs) -> tuple[float, float]:
    return sum(cost[0] for cost in costs.values()), sum(cost[1] for cost in costs.values())


def _key(number: int) -> str:
    return f"ledger/{number:06}.json"


def published_costs(manifests: Sequence[Manifest]) -> Costs:
    """Return what these releases, newest first, say that they spent, from whichever workspace.

    Each manifest lists what every release that it knew of added to the total. The lists are merged,
    so two releases that were made at once both count, and so does one that has been pruned.
    """
    costs = _from_totals(manifests)
    listed = (
        cost
        for manifest in manifests
        if manifest.privacy
        for cost in manifest.privacy.costs.items()
    )
    return costs | dict(sorted(listed))  # of two figures for one release, the higher


def _with_cost(costs: Costs, entry: str, epsilon: float, delta: float) -> Costs:
    before = costs.get(entry, (0, 0))
    added = before[0] + max(epsilon, 0), before[1] + max(delta, 0)
    return costs | {entry: (round(added[0], 6), round(added[1], 15))}


def _from_totals(manifests: Sequence[Manifest]) -> Costs:
    """Work out the costs of the releases whose manifests give only a running total.

    Each is taken to go on from the highest earlier total that leaves room for its own cost, which
    is a whole epsilon if its noisy counts are new.
    """
    costs, totals, sources = Costs(), [(0.0, 0.0)], set[str]()
    for manifest in reversed(manifests):
        if not (said := manifest.privacy):
            continue
        if not said.costs:
            room = said.spent - (0 if manifest.source.fingerprint in sources else said.epsilon)
            epsilon, delta = max(
                total for total in totals if total[0] <= max(room, 0) + _TOTALS_ROUNDING
            )
            costs = _with_cost(costs, said.entry, said.spent - epsilon, said.spent_delta - delta)
        totals.append((said.spent, said.spent_delta))
        sources.add(manifest.source.fingerprint)
    return costs
