"""The graphs, cuts and figures of the paper and of two attempts to reproduce it.

The paper's appendix was not to hand. Graphs and cuts are as Shulev, Verhagen, Wang and Zhuge read
them, and their figures are recomputed from the runs in their repository, UvA_FACT2022.
"""

import networkx as nx
import pandas as pd


def _graph(children: dict[str, str]) -> nx.DiGraph:
    return nx.DiGraph({parent: names.split() for parent, names in children.items()})


ADULT_GRAPH = _graph(
    {
        "race": "marital-status education occupation hours-per-week income",
        "age": "marital-status education occupation hours-per-week workclass relationship income",
        "sex": "marital-status education occupation workclass relationship income",
        "native-country": "marital-status education hours-per-week workclass relationship income",
        "marital-status": "education occupation hours-per-week workclass relationship income",
        "education": "occupation hours-per-week workclass relationship income",
        **dict.fromkeys(["occupation", "hours-per-week", "workclass", "relationship"], "income"),
    }
)
_EXPLANATORY = ["education", "occupation", "hours-per-week", "workclass", "relationship"]
ADULT_CUTS = {
    name: [(parent, "income") for parent in parents]
    for name, parents in {
        "ND": [],
        "FTU": ["sex"],
        "CF": ["sex", "marital-status"],
        "DP": ["sex", "marital-status", *_EXPLANATORY],
    }.items()
}

CREDIT_GRAPH = _graph(
    {
        "age": "yearsemployed",
        "ethnicity": "married approved",
        "priordefault": "creditscore employed approved",
        "zip": "married",
        "citizen": "married",
        "driverslicense": "employed",
        "educationlevel": "employed married",
        "yearsemployed": "creditscore",
        "creditscore": "debt approved",
        "employed": "bankcustomer debt citizen",
        "debt": "income",
        "married": "approved",
        "income": "married approved",
    }
)
CREDIT_CUTS = {
    "ND": [],
    "FTU": [("ethnicity", "approved")],
    "DP": [("ethnicity", "approved"), ("married", "approved")],
}

# AUROC, FTU and DP on Adult.
_PAPER = {
    "Original data": (0.807, 0.116, 0.180),
    "GAN": (0.567, 0.023, 0.089),
    "WGAN-GP": (0.798, 0.120, 0.189),
    "FairGAN": (0.766, 0.009, 0.097),
    "DECAF-ND": (0.781, 0.152, 0.198),
    "DECAF-FTU": (0.765, 0.004, 0.054),
    "DECAF-CF": (0.769, 0.003, 0.039),
    "DECAF-DP": (0.672, 0.001, 0.001),
}
_SHULEV = {
    "Original data": (0.769, 0.023, 0.179),
    "GAN": (0.523, 0.202, 0.202),
    "WGAN-GP": (0.514, 0.208, 0.231),
    "FairGAN": (0.672, 0.097, 0.157),
    "DECAF-ND": (0.734, 0.114, 0.353),
    "DECAF-FTU": (0.708, 0.041, 0.260),
    "DECAF-CF": (0.541, 0.022, 0.026),
    "DECAF-DP": (0.502, 0.006, 0.012),
}
_REPORT = {
    "FairGAN": (0.856, 0.009, 0.324),
    "DECAF-FTU": (0.722, 0.285, 0.336),
    "DECAF-CF": (0.500, 0.004, 0.000),
    "DECAF-DP": (0.573, 0.046, 0.055),
    "GAN per column, FTU": (0.502, 0.060, 0.063),
    "GAN per column, CF": (0.499, 0.063, 0.061),
    "GAN per column, DP": (0.500, 0.092, 0.093),
}
ADULT_FIGURES = pd.DataFrame(
    {
        source: {name: " / ".join(f"{x:.3f}" for x in row) for name, row in figures.items()}
        for source, figures in {
            "Paper": _PAPER,
            "Shulev et al.": _SHULEV,
            "Report": _REPORT,
        }.items()
    }
)

# Precision and recall. The reproductions give a classifier's under these names, so are left out.
ADULT_QUALITY = pd.Series(
    {
        "Original data": "0.920 / 0.936",
        "GAN": "0.607 / 0.439",
        "WGAN-GP": "0.683 / 0.914",
        "FairGAN": "0.681 / 0.814",
        "DECAF-ND": "0.780 / 0.920",
        "DECAF-FTU": "0.763 / 0.925",
        "DECAF-CF": "0.743 / 0.875",
        "DECAF-DP": "0.781 / 0.881",
    },
    name="Paper",
)
