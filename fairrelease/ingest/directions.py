"""Which numeric columns clearly raise or lower the chance of the favourable outcome."""

import numpy as np
import pandas as pd

_CLEAR = 4  # standard errors
_LEAST_EFFECT = 0.03  # standardised
_DIP = 2.5  # standard errors by which a fifth of the rows may fall short of a lower fifth


def clear_directions(numbers: pd.DataFrame, labels: np.ndarray) -> dict[str, str]:
    """Those that point one way beside the other numbers, and the same way over their own range."""
    ranks = numbers.loc[:, numbers.nunique() > 1].rank(pct=True)
    if ranks.empty or not 0 < labels.mean() < 1:
        return {}
    inputs = ((ranks - ranks.mean()) / ranks.std()).fillna(0).to_numpy()
    inverse = np.linalg.inv(inputs.T @ inputs + np.eye(inputs.shape[1]))
    effects = inverse @ inputs.T @ (labels - labels.mean()) / labels.std()
    is_clear = abs(effects) > np.maximum(_CLEAR * np.sqrt(inverse.diagonal()), _LEAST_EFFECT)
    return {
        name: "increasing" if effect > 0 else "decreasing"
        for name, effect in zip(ranks.columns[is_clear], effects[is_clear], strict=True)
        if _rises(ranks[name], labels if effect > 0 else ~labels)
    }


def _rises(ranks: pd.Series, labels: np.ndarray) -> bool:
    fifths = pd.Series(labels).groupby(np.ceil(5 * ranks.to_numpy()))
    rates, variances = fifths.mean().to_numpy(), labels.var() / fifths.size().to_numpy()
    dips = np.triu(rates[:, None] - rates) / np.sqrt(variances[:, None] + variances)
    return bool(rates[-1] > rates[0] and dips.max() < _DIP)
