"""Independent random streams from one seed."""

import hashlib
import json
from collections.abc import Iterable, Mapping, Set
from dataclasses import fields, is_dataclass

import numpy as np

_GOLDEN_RATIO = (1 + 5**0.5) / 2


def derive_seed(seed: int, *purpose: object) -> int:
    """A 63-bit seed that depends only on the seed and the purpose, such as ("generate", "dp")."""
    digest = hashlib.sha256("/".join(map(str, (seed, *purpose))).encode()).digest()
    return int.from_bytes(digest[:8], "big") >> 1


def even_noise(keys: list[np.ndarray], start: float) -> np.ndarray:
    """Uniform noise that covers 0 to 1 evenly among any rows that are neighbours by these keys."""
    ranks = np.lexsort(keys).argsort()
    return (start + _GOLDEN_RATIO * ranks) % 1


def spelled_out(value: object) -> str:
    """A value as text for `derive_seed`: the same for equal values, in any process.

    A dataclass gives all its fields, so none can be forgotten. Empty ones are left out, so that a
    new optional field changes no seed until it is used.
    """
    if isinstance(value, np.generic):
        value = value.item()
    if is_dataclass(value):
        named = {field.name: spelled_out(getattr(value, field.name)) for field in fields(value)}
        return json.dumps(
            {name: text for name, text in named.items() if text not in ("None", "[]")}
        )
    if isinstance(value, Mapping):
        return json.dumps(sorted(map(spelled_out, value.items())))
    if isinstance(value, Set):
        return json.dumps(sorted(map(spelled_out, value)))
    if isinstance(value, Iterable) and not isinstance(value, str | bytes):
        return json.dumps(list(map(spelled_out, value)))
    return repr(int(value) if isinstance(value, int | float) and value % 1 == 0 else value)
