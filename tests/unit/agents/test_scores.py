"""The scores in the answers of the built-in agents, and the validation of any agent's."""

import pickle

import numpy as np
import pytest
from helpers.observations import make_observation, train_agent

from orec_sim import Answer
from orec_sim.errors import InvalidAnswerError
from orec_sim.protocol.answers import validate_answer
from orec_sim.registry.lookup import list_entry_points
from orec_sim.utils.io.packing import pack, unpack


def make_examples(count):
    rng = np.random.default_rng(0)
    histograms = (rng.dirichlet(1 + 2 * np.eye(6)[index % 4]) for index in range(count))
    return [
        (make_observation(histogram, kind="histogram"), "abcd"[index % 4])
        for index, histogram in enumerate(histograms)
    ]


@pytest.mark.parametrize("spec", [*list_entry_points("agents"), "knn:k=5"])
def test_scores_are_probabilities_with_the_answer_as_their_mode(spec):
    examples = make_examples(50)
    assert train_agent(spec, examples[0]).ask(examples[1][0]).scores == {"a": 1}
    agent = train_agent(spec, *examples[:20])
    for observation, _ in examples[20:]:
        answer = agent.ask(observation)
        assert list(answer.scores) == list("abcd")
        assert sum(answer.scores.values()) == pytest.approx(1)
        assert min(answer.scores.values()) > 0
        assert max(answer.scores, key=answer.scores.get) == answer.category


@pytest.mark.parametrize("spec", ["default", "knn:k=3", "ncm", "slda", "mlp"])
def test_scores_do_not_depend_on_the_batch_or_on_later_teaching(spec):
    examples = make_examples(40)
    agent = train_agent(spec, *examples[:20])
    queries = [observation for observation, _ in examples[20:]]
    expected = [dict(agent.ask(query).scores) for query in queries]
    answers = agent.ask_all(queries)
    for query in queries:
        agent.teach(query, "new")
    for answer, scores in zip(answers, expected, strict=True):
        assert unpack(pack(answer.scores)) == pytest.approx(scores, abs=1e-4)
        assert pickle.loads(pickle.dumps(answer)) == answer


def test_scores_and_request_are_converted_to_plain_values():
    answer = Answer("mug", scores={np.str_("MUG"): np.float32(2)}, request_label=np.True_)
    validated = validate_answer(answer, ["mug"])
    assert repr(validated) == repr(Answer("mug", scores={"mug": 2.0}, request_label=True))


@pytest.mark.parametrize(
    "fields",
    [
        {"scores": np.ones(2)},
        {"scores": {0: 1.0}},
        {"scores": {"mug": np.nan}},
        {"scores": {"mug": "high"}},
        {"request_label": "no"},
    ],
    ids=str,
)
def test_invalid_scores_or_request_are_rejected(fields):
    with pytest.raises(InvalidAnswerError, match=next(iter(fields))):
        validate_answer(Answer("mug", **fields), ["mug"])
