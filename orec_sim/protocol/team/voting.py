"""A robot's answer as a compact vote, and the combination of several votes into one answer."""

import heapq
import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import NamedTuple

from orec_sim.contracts import Answer
from orec_sim.contracts.views import MAX_TEAM_SIZE

_MAX_VOTED_CATEGORIES = 5
_SUM_TOLERANCE = 1e-3  # within which scores that sum to 1 count as probabilities


class Vote(NamedTuple):
    """What one robot tells the others about its view."""

    category: str | None
    confidence: float
    evidence: Mapping[str, float]  # by category, its lead over those that are left out; positive
    request_label: bool


def create_vote(answer: Answer) -> Vote:
    """Reduce `answer` to the evidence for its best categories.

    The evidence of a probability is its square root. Unlike a logarithm, it lets no occluded view
    veto a category, and is near 0 for the categories that are left out. Other scores count as they
    are. Without scores, the evidence is one vote for the answer, and the confidence breaks ties.
    """
    evidence = _compute_evidence(answer.scores) if answer.scores else {}
    if not evidence and answer.category is not None:
        evidence = {answer.category: 1 + answer.confidence / MAX_TEAM_SIZE}
    return Vote(
        category=answer.category,
        confidence=answer.confidence,
        evidence=evidence,
        request_label=answer.request_label,
    )


def combine_votes(votes: Sequence[Vote]) -> Answer:
    """Choose the category with the most evidence, unless every vote is "unknown".

    A single vote gives its robot's own answer. The confidence is the mean over the votes, in which
    a vote for another category counts as 0. A label is requested if every vote requests it.
    """
    request_label = bool(votes) and all(vote.request_label for vote in votes)
    totals = defaultdict[str, float](float)
    for vote in votes:
        for name, evidence in vote.evidence.items():
            totals[name] += evidence
    answered = {vote.category for vote in votes}
    if len(answered) > 1:
        category: str | None = max(totals, key=totals.__getitem__)
    else:
        category = next(iter(answered), None)
    confidences = [vote.confidence * (vote.category == category) for vote in votes]
    return Answer(category, fmean(confidences or [0.0]), request_label=request_label)


def _compute_evidence(scores: Mapping[str, float]) -> dict[str, float]:
    best = dict(heapq.nlargest(_MAX_VOTED_CATEGORIES + 1, scores.items(), lambda item: item[1]))
    if min(scores.values()) >= 0 and abs(sum(scores.values()) - 1) < _SUM_TOLERANCE:
        best = {name: math.sqrt(score) for name, score in best.items()}
    floor = min(best.values())
    return {name: score - floor for name, score in best.items() if score > floor}
