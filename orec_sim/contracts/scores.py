"""Category scores that cost nothing unless they are read."""

import functools
from collections.abc import Callable, Iterator, Mapping
from typing import Any


class LazyScores(Mapping[str, float]):
    """A read-only mapping that calls `function(*arguments)` for its contents when first read.

    Most studies never read an answer's scores, and building them takes as long as a k-NN answer.
    The result of the call must not depend on what the agent is taught in the meantime.
    """

    def __init__(self, function: Callable[..., dict[str, float]], *arguments: Any) -> None:
        self._function = function
        self._arguments = arguments

    def __getitem__(self, category: str) -> float:
        return self._scores[category]

    def __iter__(self) -> Iterator[str]:
        return iter(self._scores)

    def __len__(self) -> int:
        return len(self._scores)

    def __repr__(self) -> str:
        return repr(self._scores)

    def __reduce__(self) -> tuple[type, tuple[dict[str, float]]]:
        return dict, (self._scores,)

    @functools.cached_property
    def _scores(self) -> dict[str, float]:
        return self._function(*self._arguments)
