"""Causal discovery on mixed data, and completion of the result for generation."""

from .search import complete, discover, discover_graph

__all__ = ["complete", "discover", "discover_graph"]
