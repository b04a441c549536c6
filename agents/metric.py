"""Metric learning from labelled views.

Within a feature block, the directions in which views of one category vary are shrunk. Between
blocks, the weights minimise the leave-one-out error of kernel ridge regression.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.linalg import eigh, lapack

from orec_sim.contracts import Array

from .embedding import compute_squared_distances

RIDGE = 0.01
_SHRINKAGE = 0.02  # a direction's variance is halved if it is this fraction of the total
_PRIOR_PRECISION = 1.0  # of the log weights, around equal weights
_LOG_WEIGHT_BOUNDS = (-8, 4)
_MAX_EVALUATIONS = 5  # each fit starts from the previous weights, so a few are enough


class BlockProjection(NamedTuple):
    """Defines an affine map of one block, after which squared distances add up across blocks.

    With N the `nuisances`, a row x maps to (x − mean)(I − NᵀN) · scale · √weight. Memories store
    the fields in this order.
    """

    mean: Array  # (d,)
    nuisances: Array  # (r, d) orthogonal; a row's squared norm is the fraction to subtract
    scale: float  # makes the mean squared distance 1; 0 for a constant block
    weight: float


def fit_projections(
    blocks: Sequence[Array], labels: Array, initial_weights: Sequence[float]
) -> list[BlockProjection]:
    """Fit one projection for each feature block.

    Args:
        blocks: For each block, the (n, d) float32 embeddings of the same n views.
        labels: (n,) integers from 0, without gaps.
        initial_weights: For each block, the weight at which the optimisation starts.
    """
    targets = np.eye(labels.max() + 1)[labels]
    projections = []
    block_distances = []
    for block in blocks:
        mean = block.mean(axis=0)
        nuisances = _compute_nuisances(block, targets)
        # Matrix products are fastest here. Queries need sums that do not depend on the batch.
        shrunk = block - mean
        shrunk -= shrunk @ nuisances.T @ nuisances
        distances = compute_squared_distances(shrunk, shrunk)
        mean_distance = float(distances.mean())
        scale = mean_distance**-0.5 if mean_distance > 1e-12 else 0.0
        projections.append(BlockProjection(mean=mean, nuisances=nuisances, scale=scale, weight=1.0))
        block_distances.append(distances * scale**2)
    weights = np.asarray(initial_weights)
    if targets.shape[1] > 1:
        from scipy.optimize import minimize  # slow to import, and only teaching needs it

        result = minimize(
            _compute_loss,
            np.log(weights),
            (np.array(block_distances, float), targets),
            method="L-BFGS-B",
            jac=True,
            bounds=[_LOG_WEIGHT_BOUNDS] * len(blocks),
            options={"maxfun": _MAX_EVALUATIONS},
        )
        weights = np.exp(result.x)
    return [
        projection._replace(weight=float(weight))
        for projection, weight in zip(projections, weights, strict=True)
    ]


def _compute_nuisances(block: Array, targets: Array) -> Array:
    """Return the (r, d) principal directions of within-category variation, scaled for removal."""
    one_hot = targets.astype(np.float32)
    residuals = block - one_hot @ (one_hot.T @ block / one_hot.sum(axis=0)[:, None])
    is_tall = residuals.shape[0] > residuals.shape[1]  # Both products have the same eigenvalues.
    gram = residuals.T @ residuals if is_tall else residuals @ residuals.T
    regularizer = _SHRINKAGE * float(gram.trace())
    min_eigenvalue = 0.2 * regularizer + 1e-10  # the others would shrink by under 10%
    eigenvalues, eigenvectors = eigh(gram, subset_by_value=(min_eigenvalue, np.inf))
    removed_fractions = 1 - np.sqrt(regularizer / (eigenvalues + regularizer))
    if is_tall:
        return np.ascontiguousarray((eigenvectors * np.sqrt(removed_fractions)).T)
    coefficients = eigenvectors * np.sqrt(removed_fractions / eigenvalues)
    return np.ascontiguousarray(coefficients.T @ residuals)


def _compute_loss(log_weights: Array, distances: Array, targets: Array) -> tuple[float, Array]:
    """Return the negative log posterior of the leave-one-out errors, and its gradient.

    With P the inverse of the kernel matrix plus the ridge, view i's error is (P Y)ᵢ / Pᵢᵢ.

    Args:
        log_weights: (block_count,).
        distances: (block_count, n, n) squared distances.
        targets: (n, category_count) one-hot labels Y.
    """
    count = len(targets)
    weights = np.exp(log_weights)
    flat_distances = distances.reshape(len(weights), -1)
    kernel = np.exp(-weights @ flat_distances).reshape(count, count)
    matrix = kernel.copy()
    matrix.flat[:: count + 1] += RIDGE
    cholesky = lapack.dpotrf(matrix, lower=True)[0]
    lower = lapack.dpotri(cholesky, lower=True, overwrite_c=True)[0]  # zero above the diagonal
    precision = np.add(lower, lower.T, out=matrix)
    precision.flat[:: count + 1] = lower.diagonal()
    coefficients = precision @ targets
    diagonal = precision.diagonal()[:, None]
    errors = coefficients / diagonal
    squared_errors = errors**2
    total_error = squared_errors.sum()
    scaled_precision = precision * np.sqrt(squared_errors.sum(axis=1) / diagonal[:, 0])
    kernel_gradient = scaled_precision @ scaled_precision.T  # which NumPy knows to be symmetric
    kernel_gradient -= precision @ (errors / diagonal) @ coefficients.T
    prior_offsets = log_weights + np.log(len(weights))
    kernel_gradient *= kernel
    gradient = -count / total_error * weights * (flat_distances @ kernel_gradient.ravel())
    loss = count / 2 * np.log(total_error) + _PRIOR_PRECISION / 2 * prior_offsets @ prior_offsets
    return loss, gradient + _PRIOR_PRECISION * prior_offsets
