"""What a release promises, what it does not, and what to try when it is blocked."""

from collections.abc import Iterator

from fairrelease.core.audit.results import Gate
from fairrelease.core.catalog.manifest import Manifest

MEANINGS = {
    "ftu": "Fairness through unawareness: a model trained on it should not use the protected "
    "columns, though it may use their proxies.",
    "dp": "Demographic parity: a model trained on it should not use the protected columns, and "
    "should favour every group at the same rate.",
    "cf": "Conditional fairness: a model trained on it should not use the protected columns, and "
    "should favour every group at the same rate among people alike in the explanatory columns.",
    "none": "Not debiased: a model trained on it is as unfair as one trained on the real rows.",
}

LIMITS = [
    "A pass holds for this target, these columns, these kinds of learner and this population.",
    "Repair balances proxies against each other, so a model trained on a subset of the columns "
    "can have a gap again.",
    "Each dataset is held to its own definition only: an ftu dataset still has a DP gap.",
    "Groups with too few rows were not judged.",
    "Values that many people share are published as they are, and so is what is true of a group.",
    "The privacy figures are evidence against copying, not differential privacy.",
]

_BY_GATE = {
    "utility": "Little of the signal survives this definition. Try cf with `explanatory` columns, "
    "or ftu, or supply more rows.",
    "fidelity": "Check the named column's `type`. If you supplied `graph.edges`, remove them: a "
    "sparse graph loses dependencies.",
    "privacy": "If one person has many rows, set `entity_key`. If a column that the gate names, or "
    "another, identifies people, set its `type` to id or drop. Or raise `rare_below`.",
}


def next_steps(manifest: Manifest) -> list[str]:
    return list(dict.fromkeys(_steps(manifest)))


def _steps(manifest: Manifest) -> Iterator[str]:
    for check in manifest.all_checks:
        if check.blocking and not check.passed:
            yield (
                f"{check.remedy[0].upper()}{check.remedy[1:]}."
                if check.remedy
                else "Mend the source, or the expectation if it is out of date. `fairrelease "
                "check` tries the source's expectations in seconds."
            )
    if manifest.refusal:
        yield "Do what the reason above says, then run again. Finished stages are reused."
    for dataset in manifest.datasets.values():
        for gate in dataset.audit.gates:
            if gate.verdict == "failed":
                yield from _for_gate(gate, manifest)


def _for_gate(gate: Gate, manifest: Manifest) -> Iterator[str]:
    if manifest.config["method"] == "cut" and gate.gate not in ("fidelity", "privacy"):
        yield "Set `method: repair`. Cutting edges needs a correct graph, and costs more utility."
    if gate.gate in _BY_GATE:
        yield _BY_GATE[gate.gate]
    elif gate.figure and gate.figure.low > gate.threshold:
        yield (
            f"The {gate.title} gap is beyond chance. See which groups have it, and whether leaving "
            "a column out closes it; such a column can be given the `type` drop."
        )
    else:
        yield (
            f"There are too few held-out rows to show that the {gate.title} gap is small. Supply "
            "more rows, merge small groups, or agree on a wider threshold. Trying other seeds "
            "until one passes proves nothing, and the manifest counts the attempts."
        )
