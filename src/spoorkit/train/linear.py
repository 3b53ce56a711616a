"""Small linear models that are fitted in closed form, and the calibration of their scores."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax
from sklearn.covariance import ledoit_wolf_shrinkage
from sklearn.linear_model import Ridge

from spoorkit.train.splits import Indices

Matrix = NDArray[np.floating[Any]]


class Affine(NamedTuple):
    weights: Matrix
    """Inputs x outputs."""
    offset: Matrix

    def __call__(self, rows: Matrix) -> Matrix:
        return rows @ self.weights + self.offset

    def then(self, other: Affine) -> Affine:
        return Affine(self.weights @ other.weights, other(self.offset))

    def times(self, factor: float) -> Affine:
        return Affine(self.weights * factor, self.offset * factor)


def balanced(labels: Indices) -> NDArray[np.float64]:
    """Weights, with a mean of 1, under which every class counts alike."""
    weights: NDArray[np.float64] = 1 / np.bincount(labels)[labels]
    weights /= weights.mean()
    return weights


def fit_ridge(features: Matrix, labels: Indices, classes: int, penalty: float) -> Affine:
    scale = (features.std(0) + 1e-3) * np.sqrt(features.shape[1], dtype=np.float32)
    model = Ridge(penalty, solver="cholesky").fit(
        features / scale, np.eye(classes, dtype=np.float32)[labels], balanced(labels)
    )
    return Affine(model.coef_.T / scale[:, None], model.intercept_)


def log_loss(logits: Matrix, labels: Indices) -> float:
    """With Platt's soft targets, so that a few examples that are all right never claim certainty."""
    logs, doubt = log_softmax(logits, axis=1), 1 / (len(labels) + 2)
    return float(
        -np.average((1 - doubt) * logs[np.arange(len(labels)), labels] + doubt * logs.mean(1), weights=balanced(labels))
    )


def calibrate(logits: Matrix, labels: Indices) -> tuple[float, float]:
    """The factor that makes held-out logits honest, and the loss that is left."""
    best = minimize_scalar(
        lambda power: log_loss(logits * np.exp(power), labels), bounds=(-4, 5), options={"xatol": 0.01}
    )
    return float(np.exp(best.x)), float(best.fun)


def class_means(rows: Matrix, labels: Indices) -> Matrix:
    sums = np.zeros((labels.max() + 1, rows.shape[1]), rows.dtype)
    np.add.at(sums, labels, rows)
    return sums / np.bincount(labels).clip(1)[:, None].astype(rows.dtype)


def whitening(rows: Matrix, labels: Indices, least_shrinkage: float, each_column: bool) -> Affine:
    """Shrink the directions in which one animal's sightings vary, so that those between animals stand out."""
    residuals = (rows - class_means(rows, labels)[labels]).astype(np.float64)
    spread = np.maximum(residuals.std(0 if each_column else None), 0.05 * rows.std(0 if each_column else None)) + 1e-9
    residuals /= spread
    shrinkage = min(1.0, max(least_shrinkage, ledoit_wolf_shrinkage(residuals, assume_centered=True)))
    variances, axes = np.linalg.eigh(residuals.T @ residuals / len(rows))
    weights = axes / np.sqrt((1 - shrinkage) * variances.clip(0) + shrinkage) / np.reshape(spread, (-1, 1))
    return Affine(weights.astype(rows.dtype), (-rows.mean(0) @ weights).astype(rows.dtype))
