"""A simulated population whose causal graph is known, and wrong versions of that graph."""

from itertools import permutations

import networkx as nx
import numpy as np
import pandas as pd

GRAPH = nx.DiGraph(
    {
        "group": ["sector", "approved"],
        "sector": ["hours", "approved"],
        "age": ["experience"],
        "education": ["experience", "test", "approved"],
        **{name: ["approved"] for name in ["hours", "experience", "test"]},
    }
)


def population(n_rows: int, seed: list[int], confounding: float = 0) -> pd.DataFrame:
    """With `confounding`, a background that no column shows sways both the group and the test."""
    random = np.random.default_rng(seed)
    background, age, education, *noise = random.normal(size=(8, n_rows))
    side = np.sign(background + 0.5 * noise[0])
    sector = 0.7 * side + noise[1]
    hours = 0.6 * sector + noise[2]
    experience = 0.8 * age - 0.3 * education + 0.6 * noise[3]
    test = 0.6 * education + confounding * background + 0.8 * noise[4]
    merit = education + experience + test + 0.5 * (side + sector + hours)
    numbers = {"age": age, "education": education, "sector": sector, "hours": hours}
    table = pd.DataFrame(numbers | {"experience": experience, "test": test}).round(2)
    return table.assign(
        group=np.where(side > 0, "a", "b"), approved=merit + random.logistic(size=n_rows) > 0.5
    )


def mistaken(mistake: str, n_edges: int, seed: int) -> nx.DiGraph:
    """The graph with edges added, removed or reversed at random, and still without a cycle."""
    random = np.random.default_rng(seed)
    absent = [(a, b) for a, b in permutations(GRAPH, 2) if not nx.has_path(GRAPH, b, a)]
    options = sorted(set(absent) - set(GRAPH.edges)) if mistake == "added" else sorted(GRAPH.edges)
    while True:
        graph, edges = GRAPH.copy(), random.choice(options, n_edges, replace=False).tolist()
        graph.remove_edges_from(edges)
        turned = [edge[::-1] for edge in edges]
        graph.add_edges_from({"added": edges, "removed": [], "reversed": turned}[mistake])
        if nx.is_directed_acyclic_graph(graph):
            return graph
