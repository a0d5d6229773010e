"""What a dataset's releases say that they spent, whichever workspaces made them.

Each manifest lists what every release that it knew of added to the total. The lists are merged, so
two releases that were made at once both count, and so does one that has been pruned.
"""

from collections.abc import Sequence

from fairrelease.catalog.manifest import Manifest

Costs = dict[str, tuple[float, float]]
"""The epsilon and the delta of each release, by the id of the last ledger entry that it paid."""

_ROUNDING = 1e-4


def published_costs(manifests: Sequence[Manifest]) -> Costs:
    """Merge the lists of these manifests, which are newest first."""
    costs = _from_totals(manifests)
    listed = (cost for own in manifests if own.privacy for cost in own.privacy.costs.items())
    return costs | dict(sorted(listed))  # of two figures for one release, the higher


def with_cost(costs: Costs, entry: str, epsilon: float, delta: float) -> Costs:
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
            epsilon, delta = max(total for total in totals if total[0] <= max(room, 0) + _ROUNDING)
            costs = with_cost(costs, said.entry, said.spent - epsilon, said.spent_delta - delta)
        totals.append((said.spent, said.spent_delta))
        sources.add(manifest.source.fingerprint)
    return costs
