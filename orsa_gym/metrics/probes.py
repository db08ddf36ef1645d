"""Linear probes: how much of a label can be read straight off a slot."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.special import log_softmax

FOLDS = 5


def probe_accuracy(features: NDArray[Any], labels: NDArray[np.integer], scenes: NDArray[np.integer]) -> float:
    """Of logistic regression on standardised features (n, D). Each fifth of the scenes is held out in turn."""
    folds, right = np.unique(scenes, return_inverse=True)[1] % FOLDS, 0
    for fold in np.unique(folds):
        held_out = folds == fold
        known = features[~held_out].astype(np.float64)
        scaled = (features - known.mean(0)) / (known.std(0) + 1e-9)
        inputs = np.column_stack([scaled, np.ones(len(scaled))])
        classes, targets = np.unique(labels[~held_out], return_inverse=True)
        guesses = classes[(inputs[held_out] @ _fit(inputs[~held_out], np.eye(len(classes))[targets])).argmax(1)]
        right += int((guesses == labels[held_out]).sum())
    return right / len(labels)


def _fit(inputs: NDArray[Any], targets: NDArray[Any]) -> NDArray[Any]:
    """Weights (D + 1, C), with a unit Gaussian prior on all but the last row, which is the bias."""
    shape = (inputs.shape[1], targets.shape[1])

    def cost(flat: NDArray[Any]) -> tuple[float, NDArray[Any]]:
        weights = flat.reshape(shape)
        penalised, log_chances = np.vstack([weights[:-1], 0 * weights[-1:]]), log_softmax(inputs @ weights, 1)
        gradient = inputs.T @ (np.exp(log_chances) - targets) + penalised
        return np.square(penalised).sum() / 2 - (targets * log_chances).sum(), gradient.ravel()

    return minimize(cost, np.zeros(shape).ravel(), jac=True, method="L-BFGS-B").x.reshape(shape)
