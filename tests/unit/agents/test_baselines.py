"""RanPAC and FeCAM against closed forms, and the default agent's correction for class sizes."""

import numpy as np
import pytest
from helpers.observations import make_observation, train_agent
from sklearn.linear_model import Ridge

from orec_sim import Observation
from orec_sim.agents.embedding import create_projection
from orec_sim.agents.fecam import FeCam
from orec_sim.agents.fusion import Fusion
from orec_sim.agents.ranpac import RanPac
from orec_sim.contracts import Block


def make_samples(counts, seed, noise=1.0):
    """Return shuffled unit vectors around a fixed centre for each label, and the labels."""
    centers = np.random.default_rng(0).normal(size=(len(counts), 16))
    rng = np.random.default_rng(seed)
    labels = rng.permutation(np.repeat(np.arange(len(counts)), counts))
    vectors = centers[labels] + noise * rng.normal(size=(len(labels), 16))
    return (vectors / np.linalg.norm(vectors, axis=1, keepdims=True)).astype(np.float32), labels


def teach_and_predict(agent, vectors, labels, queries):
    for vector, label in zip(vectors, labels, strict=True):
        agent.teach(Observation(0, {"given": Block(vector, "signed")}), str(label))
    answers = [agent.ask(Observation(0, {"given": Block(query, "signed")})) for query in queries]
    return np.array([int(answer.category) for answer in answers])


def test_ranpac_matches_ridge_regression_on_its_random_features():
    vectors, labels = make_samples([60, 50, 40], seed=1, noise=2)
    queries, _ = make_samples([50] * 3, seed=2, noise=2)
    projection = create_projection(16, 100, 0)
    ridge = Ridge(0.03, fit_intercept=False)
    ridge.fit(np.maximum(vectors @ projection, 0), np.eye(3)[labels])
    expected = ridge.predict(np.maximum(queries @ projection, 0)).argmax(axis=1)
    actual = teach_and_predict(RanPac(width=100, ridge=0.03), vectors, labels, queries)
    np.testing.assert_array_equal(actual, expected)


def test_fecam_matches_its_formulas():
    vectors, labels = make_samples([60, 20, 5], seed=1, noise=2)
    queries, _ = make_samples([50] * 3, seed=2, noise=2)
    identity = np.eye(16)
    distances = []
    for label in range(3):
        covariance = np.cov(vectors[labels == label].T)
        off_diagonal_mean = covariance[identity == 0].mean()
        covariance += covariance.diagonal().mean() * identity + off_diagonal_mean * (1 - identity)
        correlation = covariance / np.sqrt(np.outer(covariance.diagonal(), covariance.diagonal()))
        mean = vectors[labels == label].mean(axis=0)
        offsets = queries - mean / np.linalg.norm(mean)
        distances.append((offsets @ np.linalg.inv(correlation) * offsets).sum(axis=1))
    actual = teach_and_predict(FeCam(shrinkage=1), vectors, labels, queries)
    np.testing.assert_array_equal(actual, np.argmin(distances, axis=0))


def test_balancing_helps_categories_with_few_views():
    vectors, labels = make_samples([120] * 4 + [5] * 4, seed=1, noise=1.5)
    queries, true_labels = make_samples([50] * 8, seed=2, noise=1.5)
    unbalanced, balanced = (
        np.mean(teach_and_predict(agent, vectors, labels, queries) == true_labels)
        for agent in (Fusion(balance=0), Fusion())
    )
    assert balanced > unbalanced + 0.04


def test_point_memory_scores_are_the_normalized_sums_of_the_papers_votes():
    rng = np.random.default_rng(0)
    vectors = rng.normal(size=(31, 6))
    labels = np.arange(30) % 3
    examples = [
        (make_observation(v), str(label)) for v, label in zip(vectors, labels, strict=False)
    ]
    answer = train_agent("point-memory:gamma=4", *examples).ask(make_observation(vectors[30]))
    directions = vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
    logits = np.exp(-4 * (1 - directions[:30] @ directions[30])) @ np.eye(3)[labels]
    assert list(answer.scores.values()) == pytest.approx(logits / logits.sum(), abs=1e-5)
