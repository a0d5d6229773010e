"""The versions of the stored formats, and how an older record becomes today's.

Only today's formats are written. Reading a record first refuses a newer one, and then migrates it,
so that no other code needs to know what earlier versions wrote. `latest.json` and events need no
migration: their later fields have defaults.
"""

import json
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from fairrelease.decaf.errors import InputError

# Before 4, a dataset was one table. Before 3, findings had `details` in place of a `kind`.
MANIFEST_FORMAT = 4
POINTER_FORMAT = 1
EVENT_FORMAT = 1
# Before 4, nobody had a history, and before 3 no release continued another. In 1, only some of a
# request's fields went into a seed.
RECIPE_FORMAT = 4

_RENAMED_DETAILS = [
    ("regression", {"r_squared": "r_squared", "r_squared_real_data": "real_r_squared"}),
    ("link", {"strength": "strength"}),
    ("excess", {"share": "share", "share_held_out": "control"}),
    ("excess", {"broken": "share", "broken_in_real_rows": "control"}),
    ("excess", {"guessed": "share", "guessed_held_out": "control"}),
    ("count", {"found": "found", "by_chance": "expected", "most": "most"}),
]


class NewerFormatError(InputError):
    """A later version of fairrelease wrote the record whose place is given."""

    def __str__(self) -> str:
        return f"{self.args[0]} has a newer format; upgrade fairrelease to read it."


def refuse_newer(data: bytes, known: int, where: str) -> None:
    """Raise `NewerFormatError` if a JSON record's `format_version` is over `known`.

    Call this before reading any other field, since a newer format may have changed them all.
    """
    with suppress(json.JSONDecodeError, UnicodeError, KeyError, TypeError):
        if json.loads(data)["format_version"] > known:
            raise NewerFormatError(where)


def migrate_manifest(fields: dict[str, Any]) -> None:
    """Bring a stored manifest's fields up to today's format, in place."""
    for dataset in fields.get("datasets", {}).values():
        audit = dataset["audit"]
        if audit["definition"] == "cf" and audit.get("ratio"):
            audit["ratio"].setdefault("is_conditional", True)
        for finding in [*audit.get("gates", []), *filter(None, [audit.get("ratio")])]:
            if "kind" not in finding:
                finding |= _typed_fields(finding, finding.pop("details", {}))
                finding.setdefault("is_floor", finding["gate"] == "utility")  # once the only floor
                finding["allows_for_chance"] = finding["gate"] in (
                    "monotone",
                    "fidelity",
                    "privacy",
                )
    fields["format_version"] = MANIFEST_FORMAT


def _typed_fields(finding: dict[str, Any], details: dict[str, float]) -> dict[str, Any]:
    """Return the `kind` of an untyped finding, and the fields that its `details` became."""
    gate = finding["gate"]
    if gate in ("ftu", "dp", "cf", "opportunity", "odds", "ratio"):
        widest = details.pop("worst_large_stratum", None)
        beyond_chance = details.pop("worst_stratum_beyond_chance", 0)
        return {
            "kind": "gap",
            "stratum": None if widest is None else {"gap": widest, "beyond_chance": beyond_chance},
            "flipped": details.pop("flipped_decisions", None),
            "auroc": details.pop("auroc", None),
            "by_learner": details,
        }
    if gate == "monotone":
        return {"kind": "direction"}
    if gate == "utility" and not finding.get("aspect"):
        aurocs = {name.removeprefix("auroc_"): value for name, value in details.items()}
        rows = "undebiased synthetic rows" if "undebiased" in aurocs else "the real rows"
        yardstick = aurocs.pop("real_data", aurocs.pop("undebiased", None))
        return {"kind": "utility", "aurocs": aurocs, "yardstick": yardstick, "yardstick_rows": rows}
    for kind, names in _RENAMED_DETAILS:
        if names.keys() <= details.keys():
            return {"kind": kind} | {new: details[old] for old, new in names.items()}
    return {"kind": "figure"}


def migrate_recipe(fields: dict[str, Any], settings: Mapping[str, Any]) -> None:
    """Bring a stored recipe's fields up to date in place, given its release's settings.

    Its `format_version` stays, since that says how the release was seeded.
    """
    fields["snapshot"].setdefault("entity_key", settings.get("entity_key", []))
