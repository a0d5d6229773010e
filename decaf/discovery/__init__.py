"""Causal discovery on mixed data, and completion of the result for generation."""

from .completion import complete
from .generation import discover_for_generation
from .search import discover

__all__ = ["complete", "discover", "discover_for_generation"]
