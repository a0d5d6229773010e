"""The classic synthesizer of Reiter (2005): a tree for each column, on the columns before it."""

import numpy as np
import pandas as pd
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from fairrelease.decaf.schema.columns import as_text, is_number
from fairrelease.decaf.schema.scales import primitive

_LEAF_ROWS = 5
_MOST_CLASSES = 100  # a tree is grown on the commonest, to bound its memory


def cart(train: pd.DataFrame, n_rows: int, seed: int) -> pd.DataFrame:
    """Each value is a real one, copied from a row in the same leaf."""
    random, made = np.random.default_rng(seed), {}
    real, drawn = np.zeros((len(train), 1)), np.zeros((n_rows, 1))
    for name, column in train.items():
        if is_numeric := is_number(numbers := primitive(column)):
            values = numbers.rank().fillna(-len(train)).to_numpy(float)
        else:
            values = as_text(column).value_counts().index.get_indexer(as_text(column))
        kind = DecisionTreeRegressor if is_numeric else DecisionTreeClassifier
        labels = values if is_numeric else values.clip(max=_MOST_CLASSES)
        tree = kind(min_samples_leaf=_LEAF_ROWS, random_state=seed).fit(real, labels)
        leaves, wanted = tree.apply(real), tree.apply(drawn)
        lined_up = leaves.argsort()
        first, last = (leaves[lined_up].searchsorted(wanted, side) for side in ("left", "right"))
        donors = lined_up[random.integers(first, last)]
        made[name] = column.iloc[donors].reset_index(drop=True)
        real, drawn = np.column_stack([real, values]), np.column_stack([drawn, values[donors]])
    return pd.DataFrame(made)
