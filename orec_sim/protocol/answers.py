"""Querying an agent, and validating its answers."""

import math
import numbers
from collections.abc import Collection, Mapping, Sequence
from itertools import batched
from typing import Any

from orec_sim.contracts import Agent, Answer, Observation
from orec_sim.contracts.base_classes import AgentBase, with_defaults
from orec_sim.contracts.scores import LazyScores
from orec_sim.errors import InvalidAnswerError
from orec_sim.utils.names import match_category_spelling

MAX_QUERY_BATCH_SIZE = 1024  # observations in one call of an agent's `ask_all`
_CONFIDENCE_TOLERANCE = 1e-5  # for rounding errors
_OPTIONAL_STR = str | None


def ask_agent(
    agent: Agent, observation: Observation, known_categories: Collection[str] = ()
) -> Answer:
    """Return the agent's answer to `observation`, as `validate_answer` returns it."""
    return validate_answer(agent.ask(observation), known_categories)


def ask_agent_in_batches(
    agent: Agent, observations: Sequence[Observation], known_categories: Collection[str] = ()
) -> list[Answer]:
    """Return the agent's validated answer to each observation, querying it in batches."""
    ask_batch = with_defaults(agent, AgentBase).ask_all
    return [
        answer
        for batch in batched(observations, MAX_QUERY_BATCH_SIZE, strict=False)
        for answer in validate_answers(ask_batch(list(batch)), len(batch), known_categories)
    ]


def validate_answers(
    answers: Any, expected_count: int, known_categories: Collection[str]
) -> list[Answer]:
    """Apply `validate_answer` to each of `answers`.

    Raises:
        InvalidAnswerError: An answer is invalid, or their number is not `expected_count`.
    """
    validated = [validate_answer(answer, known_categories) for answer in answers]
    if len(validated) != expected_count:
        raise InvalidAnswerError(
            f"the agent gave {len(validated)} answers to {expected_count} questions"
        )
    return validated


def validate_answer(answer: Any, known_categories: Collection[str] = ()) -> Answer:
    """Convert an agent's return value to an `Answer` of plain Python values.

    Args:
        answer: An `Answer`, or a bare category or None, which has a confidence of 1.
        known_categories: The taught categories. Another spelling of one, such as MUG for mug, is
            replaced by the taught spelling.

    Raises:
        InvalidAnswerError: The type of `answer`, or one of its fields, is invalid.
    """
    if answer is None or isinstance(answer, str):
        answer = Answer(answer)
    if not isinstance(answer, Answer) or not isinstance(answer.category, _OPTIONAL_STR):
        raise InvalidAnswerError(
            f"the agent must answer with an Answer, a name or None, not {answer!r}"
        )
    category, confidence, look_again, scores, request_label = answer
    has_valid_scores = scores is None or type(scores) is LazyScores
    if type(confidence) is not float or not 0 <= confidence <= 1:
        confidence = _validate_confidence(confidence)
    elif (
        look_again is None
        and has_valid_scores
        and type(request_label) is bool
        and type(category) is str
        and category in known_categories
    ):
        return answer
    if look_again is not None and not (
        isinstance(look_again, numbers.Integral) and look_again >= 0
    ):
        raise InvalidAnswerError(f"the agent's look_again must be a Viewpoint, not {look_again!r}")
    return Answer(
        category=match_category_spelling(known_categories, str(category)) if category else None,
        confidence=confidence,
        look_again=look_again,
        scores=scores if has_valid_scores else _validate_scores(scores, known_categories),
        request_label=_validate_request(request_label),
    )


def _unwrap_scalar(value: Any) -> Any:
    """Convert a NumPy or torch scalar to a Python one. Any other value is returned as it is."""
    is_array_scalar = hasattr(value, "item") and tuple(getattr(value, "shape", ())) in ((), (1,))
    return value.item() if is_array_scalar else value


def _validate_confidence(confidence: Any) -> float:
    """Convert a Python, NumPy or torch scalar to a float from 0 to 1."""
    value = _unwrap_scalar(confidence)
    if not (
        isinstance(value, int | float)
        and -_CONFIDENCE_TOLERANCE <= value <= 1 + _CONFIDENCE_TOLERANCE
    ):
        raise InvalidAnswerError(
            f"the agent's confidence must be a number from 0 to 1, not {confidence!r}"
        )
    return min(max(float(value), 0.0), 1.0)


def _validate_scores(scores: Any, known_categories: Collection[str]) -> dict[str, float]:
    """Convert a mapping to finite floats, by the taught spelling of each category."""
    if not isinstance(scores, Mapping):
        raise InvalidAnswerError(
            f"the agent's scores must be a dict from category to number, not {scores!r:.80}"
        )
    validated = {}
    for category, score in scores.items():
        value = _unwrap_scalar(score)
        if not (
            isinstance(category, str) and isinstance(value, int | float) and math.isfinite(value)
        ):
            raise InvalidAnswerError(
                "the agent's scores must map each category's name to a finite number, "
                f"not {category!r} to {score!r:.80}"
            )
        validated[match_category_spelling(known_categories, str(category))] = float(value)
    return validated


def _validate_request(request_label: Any) -> bool:
    """Convert a Python, NumPy or torch truth value to a bool."""
    value = _unwrap_scalar(request_label)
    if value is not None and not (isinstance(value, int) and value in (0, 1)):
        raise InvalidAnswerError(
            f"the agent's request_label must be True or False, not {request_label!r:.80}"
        )
    return bool(value)
