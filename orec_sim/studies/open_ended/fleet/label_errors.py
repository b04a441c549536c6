"""Counting the wrong labels that a robot is given, and finding how far they have travelled."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from orec_sim.contracts import Array
from orec_sim.protocol.lesson import Event

LABEL_ERROR_COLUMNS = ("wrong_taught", "wrong_received", "wrong_repeated")


class LabelErrorCounter:
    """Counts one robot's wrong labels by their origin, and the answers that repeat one."""

    def __init__(self) -> None:
        self._counts = Counter[str]()
        self._has_untraced_labels = False
        self._received_errors: set[tuple[str, str | None]] = set()  # true category and label

    def add(self, event: Event) -> None:
        """Count the robot's next event."""
        if event.action == "ask":
            is_repeated = (event.category, event.answer) in self._received_errors
            self._counts["wrong_repeated"] += is_repeated
        elif not event.category:
            self._has_untraced_labels = True
        elif event.given not in (None, event.category):
            if event.action == "receive":
                self._counts["wrong_received"] += 1
                self._received_errors.add((event.category, event.given))
            else:
                self._counts["wrong_taught"] += 1

    def get_counts(self) -> dict[str, int]:
        """Return the values of `LABEL_ERROR_COLUMNS`, without those that are unknown.

        Nothing shows whether a label is wrong if it came without a view, as a prototype's does.
        """
        names = ("wrong_taught",) if self._has_untraced_labels else LABEL_ERROR_COLUMNS
        return {name: self._counts[name] for name in names}


def count_hops(adjacency: Array, origins: Sequence[int]) -> list[int | None]:
    """Return each robot's number of links from the nearest of `origins`, or None without a path."""
    hops: list[int | None] = [None] * len(adjacency)
    frontier = list(origins)
    for distance in range(len(adjacency)):
        if not frontier:
            break
        for index in frontier:
            hops[index] = distance
        neighbors = np.flatnonzero(adjacency[frontier].any(axis=0)).tolist()
        frontier = [index for index in neighbors if hops[index] is None]
    return hops
