"""What a release promises, what it does not, and what to try when it is blocked."""

from collections.abc import Iterator

from fairrelease.core.audit.gates import GATES
from fairrelease.core.audit.results import GateResult
from fairrelease.core.catalog.manifest import Manifest

LIMITS = [
    "A pass holds for this target, these columns, these kinds of learner and this population.",
    "Repair balances proxies against each other, so a model trained on a subset of the columns "
    "can have a gap again.",
    "Each dataset is held to its own definition only: an ftu dataset still has a DP gap.",
    "Groups with too few rows were not judged.",
    "Values that many people share are published as they are, and so is what is true of a group.",
    "The privacy figures are evidence against copying, not differential privacy.",
]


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


def _for_gate(result: GateResult, manifest: Manifest) -> Iterator[str]:
    gate = next(gate for gate in GATES if result.gate in gate.names)
    if manifest.config["method"] == "cut" and gate.is_about_debiasing:
        yield "Set `method: repair`. Cutting edges needs a correct graph, and costs more utility."
    yield gate.advice(result)
