"""Many tests release the same small table, and need not train the same learners again."""

import pickle

import joblib
import numpy as np
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier

from fairrelease.decaf.metrics.learners import Mlp

_SMALL = 200_000  # cells


def remember_small_fits(patch):
    for learner in [Mlp, HistGradientBoostingClassifier, RandomForestClassifier]:
        patch.setattr(learner, "fit", _remembering(learner.fit))


def _remembering(fit):
    fitted = {}

    def remembering(model, inputs, *arguments, **options):
        if np.prod(np.shape(inputs)) > _SMALL:
            return fit(model, inputs, *arguments, **options)
        key = joblib.hash((model, inputs, arguments, options))
        if key in fitted:
            vars(model).update(pickle.loads(fitted[key]))
        else:
            fitted[key] = pickle.dumps(vars(fit(model, inputs, *arguments, **options)))
        return model

    return remembering
