"""The reference: P(good) from models that see every label of the table but those of a case's own fold."""

import numpy as np
from lightgbm import LGBMClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.model_selection import StratifiedKFold, cross_val_predict


def cross_fitted(views, good):
    """The blend of LightGBM and logistic regression that has the least log loss."""
    folds = StratifiedKFold(5, shuffle=True, random_state=0)
    boosted = LGBMClassifier(n_estimators=200, learning_rate=0.05, num_leaves=16, n_jobs=1, verbose=-1)
    trees, linear = (
        cross_val_predict(model, views[view], good, cv=folds, method="predict_proba")[:, 1]
        for model, view in ((boosted, "plain"), (LogisticRegression(C=0.1, max_iter=1000), "steps"))
    )
    blends = (weight * trees + (1 - weight) * linear for weight in np.linspace(0, 1, 5))
    return min(blends, key=lambda blend: log_loss(good, blend))
