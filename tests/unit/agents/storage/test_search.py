"""Projected and cached neighbour searches against exhaustive search."""

import numpy as np
import pytest
from helpers.observations import make_observation, train_agent

from orec_sim.utils.io.packing import pack, unpack


def test_projected_search_matches_exhaustive_search(monkeypatch):
    rng = np.random.default_rng(0)
    centroids = rng.normal(size=(30, 12))
    mixing = rng.normal(size=(12, 300))
    rows = (centroids[np.arange(1100) % 30] + rng.normal(size=(1100, 12))) @ mixing
    views = [make_observation(row[:200], row[200:]) for row in rows + rng.normal(size=rows.shape)]
    examples = [(view, str(index % 30)) for index, view in enumerate(views[:1000])]
    questions = [*views[1000:], *(make_observation(row[:200], None) for row in rows[1000:])]
    agent = train_agent("default", *examples)
    restored = train_agent("default")
    restored.restore(unpack(pack(agent.state())))
    answers = list(map(agent.ask, questions))
    assert agent.state()["directions"]
    assert list(map(restored.ask, questions[::-1])) == answers[::-1]
    monkeypatch.setattr("orec_sim.agents.storage.projected_views._MAX_EXACT_SEARCH_VIEWS", 10_000)
    assert list(map(train_agent("default", *examples).ask, questions)) == answers


@pytest.mark.parametrize("spec", ["knn", "knn:k=4,distance=manhattan", "wknn:distance=euclidean"])
def test_repeated_ask_all_matches_individual_asks(spec):
    rng = np.random.default_rng(0)
    agent = train_agent(spec)
    questions = [make_observation(row) for row in rng.normal(size=(60, 4))]
    for step in range(6):
        for row in rng.normal(size=(15, 4)):
            agent.teach(make_observation(row), str(rng.integers(step + 1)))
        queries = [*questions[: 10 * step + 10], questions[0]]
        categories, confidences, *_ = zip(*agent.ask_all(queries), strict=True)
        assert list(categories) == [agent.ask(query).category for query in queries]
        assert confidences == pytest.approx(
            [agent.ask(query).confidence for query in queries], abs=1e-4
        )
