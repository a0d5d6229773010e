"""Causal discovery on mixed data, and completion of the result for generation."""

from .completion import complete
from .generation import discover_graph
from .search import discover

__all__ = ["complete", "discover", "discover_graph"]
