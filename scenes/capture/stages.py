"""Computations that pause between their stages, so that several can pass each stage together.

One view runs through more code than a core's cache holds. Repeating one stage for a batch of views
keeps that stage's code in the cache.
"""

from collections.abc import Generator, Sequence

from orec_sim.errors import BadView

type Stages[Result] = Generator[None, None, Result]


def run_stages[Result](stages: Stages[Result]) -> Result:
    """Run one computation to its end, and return its result."""
    while True:
        try:
            next(stages)
        except StopIteration as stop:
            return stop.value


def interleave_stages[Result](computations: Sequence[Stages[Result]]) -> list[Result | None]:
    """Advance `computations` in turn, and return their results, with None for a `BadView`."""
    results: dict[int, Result | None] = {}
    while len(results) < len(computations):
        for index, stages in enumerate(computations):
            if index in results:
                continue
            try:
                next(stages)
            except StopIteration as stop:
                results[index] = stop.value
            except BadView:
                results[index] = None
    return [results[index] for index in range(len(computations))]
