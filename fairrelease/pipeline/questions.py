"""Digests that say whether noisy counts were paid for before. They never leave the workspace."""

import numpy as np

from fairrelease.config import Affects
from fairrelease.ingest.snapshot import Snapshot
from fairrelease.ingest.split import row_hashes
from fairrelease.ingest.table import modelled
from fairrelease.pipeline.outputs import Candidate, Measured, Model
from fairrelease.pipeline.provenance import digest, software
from fairrelease.pipeline.run import Run
from fairrelease.private.plan import audit_allowance, privacy_of
from fairrelease.records import sha256


def model_question(run: Run, source: Snapshot) -> str:
    """All that a model's counts depend on. The seed, the definitions and the code are not."""
    config, types = run.config, [(name, source.types[name]) for name in modelled(source.types)]
    roles = config.model_dump(include={"target", "favourable", "protected", "entity_key"})
    told = [
        config.column(name).model_dump(include={"cuts", "values", "range"}) for name, _ in types
    ]
    privacy = privacy_of(config).model_dump(exclude={"budget"})
    return digest(_rows_digest(run, source), types, source.stored_as, roles, told, privacy)


def repair_question(run: Run, measured: Measured, model: Model, definition: str) -> str:
    settings = run.config.public(up_to=Affects.GENERATE) | {"privacy": None}
    return digest(
        measured.entry, model.files, definition, settings, run.config.gates.ratio, software()
    )


def audit_question(run: Run, measured: Measured, candidate: Candidate) -> str:
    """No threshold is part of it, so the same counts can be judged by another for nothing."""
    config = run.config
    rho = audit_allowance(privacy_of(config).guarantee, config).rho
    settings = config.public(up_to=Affects.GENERATE) | {"privacy": rho}
    return digest(measured.entry, candidate.files, settings, software())


def _rows_digest(run: Run, source: Snapshot) -> str:
    """The same for the same rows in any order, whatever the columns that are not read hold."""
    names = list(dict.fromkeys([*modelled(source.types), *run.config.entity_key]))
    key = f"rows-{digest(source.parts, names)}"
    if not (known := run.workspace.recall(key, str)):
        hashes = [row_hashes(run.workspace.get_table(part, columns=names)) for part in source.parts]
        run.workspace.remember(key, known := sha256(np.sort(np.concatenate(hashes)).tobytes()))
    return known
