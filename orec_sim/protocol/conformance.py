"""A check that an agent meets the contract that studies rely on."""

from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

import numpy as np

from orec_sim.contracts import Agent, Answer, Observation, View
from orec_sim.contracts.abilities import Saveable, has
from orec_sim.contracts.base_classes import AgentBase, with_defaults
from orec_sim.errors import InvalidAnswerError
from orec_sim.features.extractor import FeatureExtractor
from orec_sim.protocol.answers import ask_agent, ask_agent_in_batches, validate_answers
from orec_sim.registry.lookup import Spec, get_default_features, resolve_component, resolve_features
from orec_sim.utils.io.packing import pack, unpack
from orec_sim.utils.seeds import create_rng

# Each category is an ellipsoid with these semi-axes.
_SEMI_AXES_CM = {"ball": (4, 4, 4), "rod": (12, 1.5, 1.5), "disc": (8, 8, 1), "egg": (5, 4, 3.5)}
_CATEGORIES = list(_SEMI_AXES_CM)
_POINT_COUNT = 600
_QUERY_COUNT = 8
_CONFIDENCE_TOLERANCE = 1e-3

type _Examples = list[tuple[Observation, str]]
type _AgentFactory = Callable[[], Any]


def check_agent(agent: Spec, features: Spec | None = None) -> None:
    """Check that an agent has all of these properties.

    - It answers and scores only categories that it was taught, with a confidence from 0 to 1.
    - A seed repeats its answers.
    - Asking changes nothing, at once or later.
    - `ask_all` and `answer_folds`, if it has them, answer as `ask` does.
    - If it can be saved, a loaded copy answers alike and goes on learning alike.

    Args:
        agent: The agent's name, class or spec.
        features: The features to check it with. The default is those that the agent declares.

    Raises:
        AssertionError: A property does not hold. The message says which.
    """
    agent_spec = resolve_component("agents", agent)
    examples, queries = _create_dataset(features or get_default_features(agent_spec))
    with ExitStack() as cleanup:
        try:
            _check_contract(
                lambda: cleanup.enter_context(agent_spec.open_instance(1)), examples, queries
            )
        except InvalidAnswerError as error:
            raise AssertionError(str(error)) from None


def _check_contract(create: _AgentFactory, examples: _Examples, queries: list[Observation]) -> None:
    first_half = examples[: len(examples) // 2]
    second_half = examples[len(examples) // 2 :]

    def ask_queries(agent: Agent) -> list[Answer]:
        return [ask_agent(agent, query, _CATEGORIES) for query in queries]

    reference = _teach_examples(create(), first_half)
    halfway_answers = ask_queries(reference)
    final_answers = ask_queries(_teach_examples(create(), examples))
    for answers, taught in ((halfway_answers, first_half), (final_answers, examples)):
        valid_categories = {None, *(category for _, category in taught)}
        _require(
            all(answer.category in valid_categories for answer in answers),
            "it answered with a category it was not taught",
        )
        _require(
            all(valid_categories.issuperset(answer.scores or ()) for answer in answers),
            "its scores name a category it was not taught",
        )
    repeated_answers = ask_queries(_teach_examples(create(), examples))
    _require(repeated_answers == final_answers, "the same seed gave other answers")

    _require(ask_queries(reference) == halfway_answers, "asking changed its answers")
    for observation, category in second_half:
        ask_agent(reference, observation)
        reference.teach(observation, category)
    _require(ask_queries(reference) == final_answers, "asking changed what it went on to learn")

    _check_batch_methods(create, examples, queries, final_answers)

    original = _teach_examples(create(), first_half)
    if has(original, Saveable):
        restored = create()
        restored.restore(unpack(pack(original.state())))
        _require(
            ask_queries(restored) == halfway_answers,
            "after saving and loading, it gave other answers",
        )
        _require(
            ask_queries(_teach_examples(restored, second_half)) == final_answers,
            "after saving and loading, it learned differently",
        )


def _check_batch_methods(
    create: _AgentFactory, examples: _Examples, queries: list[Observation], expected: list[Answer]
) -> None:
    agent = _teach_examples(create(), examples)
    batch_answers = ask_agent_in_batches(agent, queries, _CATEGORIES)
    _require(_are_close(batch_answers, expected), "ask_all does not answer as ask does")

    folds = np.arange(len(examples)) % 2
    answers_by_k = with_defaults(agent, AgentBase).answer_folds(folds, [getattr(agent, "k", 1)])
    if answers_by_k:
        fold_agent = _teach_examples(create(), examples[1::2])
        expected = [
            ask_agent(fold_agent, observation, _CATEGORIES) for observation, _ in examples[::2]
        ]
        fold_answers = validate_answers(answers_by_k[0], len(examples), _CATEGORIES)[::2]
        _require(_are_close(fold_answers, expected), "answer_folds does not answer as ask does")


def _are_close(actual: list[Answer], expected: list[Answer]) -> bool:
    return all(
        a.category == b.category and abs(a.confidence - b.confidence) < _CONFIDENCE_TOLERANCE
        for a, b in zip(actual, expected, strict=True)
    )


def _require(condition: bool, message: str) -> None:
    if not condition:
        raise AssertionError(message)


def _teach_examples(agent: Agent, examples: _Examples) -> Agent:
    for observation, category in examples:
        agent.teach(observation, category)
    return agent


def _create_dataset(features: Spec) -> tuple[_Examples, list[Observation]]:
    """Return labelled examples and queries. The last category is only in the second half."""
    categories = [*_CATEGORIES[:3] * 3, *_CATEGORIES[::-1] * 2, _CATEGORIES[-1], *_CATEGORIES * 2]
    views = []
    for index, category in enumerate(categories):
        rng = create_rng("conformance", index)
        points = rng.normal(size=(_POINT_COUNT, 3))
        semi_axes = rng.uniform(0.8, 1.2, 3) * _SEMI_AXES_CM[category]
        points *= semi_axes / np.linalg.norm(points, axis=1, keepdims=True)
        colors = (rng.uniform(0, 200, 3) + rng.uniform(0, 55, points.shape)).astype(np.uint8)
        views.append(View((points / 100 + [0, 0, 1]).astype(np.float32), colors))
    observations = FeatureExtractor(resolve_features(features)).create_observations(views)
    examples = list(zip(observations[:-_QUERY_COUNT], categories, strict=False))
    return examples, observations[-_QUERY_COUNT:]
