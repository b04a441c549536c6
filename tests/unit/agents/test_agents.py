"""Classification rules of the built-in agents."""

import numpy as np
import pytest
from helpers.observations import make_observation, train_agent
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.naive_bayes import MultinomialNB
from sklearn.neighbors import KNeighborsClassifier, NearestCentroid
from sklearn.svm import SVC

from orec_sim.agents import metric
from orec_sim.registry.lookup import list_entry_points


@pytest.mark.parametrize("agent", list_entry_points("agents"))
def test_untrained_agent_returns_none_and_missing_block_is_tolerated(agent):
    rng = np.random.default_rng(0)
    examples = [
        (
            make_observation(rng.dirichlet(1 + 30 * np.eye(6)[i % 3]), None, kind="histogram"),
            "abc"[i % 3],
        )
        for i in range(18)
    ]
    assert train_agent(agent).ask(examples[0][0]).category is None
    learner = train_agent(agent, *examples[:15])
    assert [learner.ask(observation).category for observation, _ in examples[15:]] == [
        "a",
        "b",
        "c",
    ]


def test_knn_breaks_vote_ties_by_distance_and_distance_ties_by_insertion_order():
    examples = [
        (make_observation([x]), category)
        for x, category in ((3, "far"), (4, "far"), (1, "near"), (5, "near"), (-1, "twin"))
    ]
    assert (
        train_agent("knn:k=4,distance=euclidean", *examples[:4]).ask(make_observation([0])).category
        == "near"
    )
    assert (
        train_agent("knn:k=3,distance=euclidean", *examples[:4]).ask(make_observation([0])).category
        == "far"
    )
    assert (
        train_agent("knn:distance=euclidean", *examples).ask(make_observation([0])).category
        == "near"
    )
    assert (
        train_agent("knn:distance=euclidean", *examples[::-1]).ask(make_observation([0])).category
        == "twin"
    )
    answer = train_agent("knn:distance=euclidean", *examples).ask(make_observation([3]))
    assert (answer.category, answer.confidence) == ("far", 1)


def test_knn_is_invariant_to_block_scale():
    rng = np.random.default_rng(0)
    small, large = rng.random((2, 40, 3))
    answers = []
    for scale in (1, 1e6):
        views = [make_observation(a, b * scale) for a, b in zip(small, large, strict=True)]
        agent = train_agent(
            "knn:distance=manhattan", *zip(views[:20], map(str, range(20)), strict=True)
        )
        answers.append([agent.ask(view).category for view in views[20:]])
    assert answers[0] == answers[1]


def test_ask_all_matches_individual_asks():
    rng = np.random.default_rng(0)
    views = [make_observation(rng.random(5), rng.random(4) if i % 3 else None) for i in range(70)]
    agent = train_agent("knn:k=3", *zip(views[:30], "abcde" * 6, strict=True))
    batched = agent.ask_all(views[30:])
    individual = [agent.ask(view) for view in views[30:]]
    assert [answer.category for answer in batched] == [answer.category for answer in individual]
    np.testing.assert_allclose(
        [answer.confidence for answer in batched],
        [answer.confidence for answer in individual],
        atol=1e-4,
    )


def test_confidence_below_threshold_returns_unknown():
    agent = train_agent(
        "knn:distance=euclidean,unknown_below=0.7",
        (make_observation([0]), "a"),
        (make_observation([1]), "b"),
    )
    assert [agent.ask(make_observation([x])).category for x in (0.1, 0.5, 30)] == ["a", None, None]


def test_budget_evicts_near_duplicate_from_largest_category():
    examples = [
        (make_observation([x]), category)
        for x, category in ((0, "a"), (5, "a"), (5.1, "a"), (9, "b"), (9.01, "b"))
    ]
    agent = train_agent("knn:distance=euclidean,budget=4", *examples)
    assert agent.stored_views() == {"a": 2, "b": 2}
    assert agent.store.galleries["b0"].vectors.array.ravel().tolist() == pytest.approx(
        [0, 5.1, 9, 9.01]
    )


@pytest.mark.parametrize(
    ("agent", "reference", "embed"),
    [
        ("ncm:distance=euclidean", NearestCentroid(), np.asarray),
        ("wknn:distance=euclidean", KNeighborsClassifier(weights=lambda d: d**-2), np.asarray),
        ("bayes", MultinomialNB(alpha=0.1 / 8, fit_prior=False), np.asarray),
        ("slda:shrinkage=0.0001", LinearDiscriminantAnalysis(), np.sqrt),
        ("sklearn:model=SVC,C=3", SVC(C=3, break_ties=True), np.sqrt),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_agents_match_scikit_learn_classifiers(agent, reference, embed):
    rng = np.random.default_rng(0)
    labels = np.arange(240) % 4
    vectors = np.array([rng.dirichlet(2 + 2 * np.eye(8)[label]) for label in labels])
    views = [make_observation(vector, kind="histogram") for vector in vectors]
    learner = train_agent(agent, *zip(views[:120], map(str, labels), strict=False))
    expected = reference.fit(embed(vectors[:120]), labels[:120]).predict(embed(vectors[120:]))
    assert [int(learner.ask(view).category) for view in views[120:]] == expected.tolist()


@pytest.mark.parametrize("informative_index", [0, 1])
def test_default_agent_weights_informative_block(informative_index):
    rng = np.random.default_rng(0)
    centroids = rng.normal(size=(8, 10))

    def sample_observation(label):
        blocks = [centroids[label] + rng.normal(0, 0.4, 10), rng.normal(size=10)]
        return make_observation(*(blocks if informative_index == 0 else blocks[::-1]))

    agent = train_agent("default", *((sample_observation(i % 8), str(i % 8)) for i in range(300)))
    assert list(agent.trust().values())[informative_index] > 0.8
    assert (
        np.mean([agent.ask(sample_observation(i % 8)).category == str(i % 8) for i in range(80)])
        > 0.97
    )


def test_metric_loss_is_leave_one_out_and_gradient_matches_finite_differences():
    rng = np.random.default_rng(0)
    points = rng.normal(size=(2, 12, 1))
    targets = np.eye(3)[np.arange(12) % 3]
    distances = (points - points.transpose(0, 2, 1)) ** 2
    log_weights = np.log([0.5, 0.5])
    kernel = np.exp(-distances.mean(axis=0))
    squared_error = 0
    for i, is_other in enumerate(~np.eye(12, dtype=bool)):
        prediction = kernel[i, is_other] @ np.linalg.solve(
            kernel[is_other][:, is_other] + metric.RIDGE * np.eye(11), targets[is_other]
        )
        squared_error += ((prediction - targets[i]) ** 2).sum()
    loss, gradient = metric._compute_loss(log_weights, distances, targets)
    assert loss == pytest.approx(6 * np.log(squared_error))
    perturbed_losses = [
        metric._compute_loss(log_weights + 1e-6 * step, distances, targets)[0] for step in np.eye(2)
    ]
    np.testing.assert_allclose((np.array(perturbed_losses) - loss) / 1e-6, gradient, rtol=1e-3)


@pytest.mark.parametrize("rescale", [True, False])
def test_remaining_block_takes_over_the_weight_of_a_missing_copy(rescale):
    *vectors, query = np.random.default_rng(0).normal(size=(25, 5))
    examples = [(make_observation(v, v), str(index % 3)) for index, v in enumerate(vectors)]
    agent = train_agent(f"default:rescale={rescale}", *examples)
    whole = agent.compute_scores(make_observation(query, query))
    partial = agent.compute_scores(make_observation(query, None))
    assert np.allclose(whole, partial, atol=1e-4) == rescale
