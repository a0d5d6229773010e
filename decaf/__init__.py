"""DECAF (van Breugel et al., 2021): a causal generator of tables, and ways to debias it.

The public names load on first use, so that importing a light module here does not import torch.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .discovery import discover
    from .errors import InputError, PrivacyWarning
    from .fairness.request import Fairness, Surrogate
    from .graph import Knowledge
    from .model import Decaf

__all__ = ["Decaf", "Fairness", "Knowledge", "Surrogate", "discover"]
__all__ += ["InputError", "PrivacyWarning"]

_MODULES = {
    "Decaf": ".model",
    "Fairness": ".fairness.request",
    "InputError": ".errors",
    "Knowledge": ".graph",
    "PrivacyWarning": ".errors",
    "Surrogate": ".fairness.request",
    "discover": ".discovery",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_MODULES[name], __name__), name)
