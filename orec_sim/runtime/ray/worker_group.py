"""The actors of one reservation: those of one worker, or of all the workers that share a GPU."""

import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Any

from orec_sim.runtime.ray.cluster.nodes import Node
from orec_sim.runtime.ray.cluster.reservations import Reservation
from orec_sim.runtime.ray.feature_pool import BatchingFeatureWorker
from orec_sim.runtime.ray.remote import ActorProxy, get_result_if_ready


@dataclass(eq=False)
class WorkerGroup:
    """A worker group holds the actors that run in one reservation and end with it.

    Attributes:
        driver_state: A reference to the `DriverState` that its actors install.
        actors: All of its actors, whatever their role.
        counters: The summed counters of its feature workers, as last collected.
        counter_futures: The latest requests for those counters.
        counters_requested_at: The monotonic time of these requests, or 0 if they are stale.
    """

    reservation: Reservation
    node: Node
    driver_state: Any
    runners: list[ActorProxy] = field(default_factory=list)
    feature_workers: list[ActorProxy] = field(default_factory=list)
    actors: list[ActorProxy] = field(default_factory=list)
    counters: Counter[str] = field(default_factory=Counter)
    counter_futures: list[Future[Any]] = field(default_factory=list)
    counters_requested_at: float = 0.0

    def create_actor(
        self, factory: Callable[..., Any], *arguments: Any, **options: Any
    ) -> ActorProxy:
        """Start `factory(*arguments)` as an actor in this reservation, with Ray's `options`."""
        actor = ActorProxy(
            factory,
            *arguments,
            node=self.node.id,
            placement_group=self.reservation.placement_group,
            driver_state=self.driver_state,
            **options,
        )
        self.actors.append(actor)
        return actor

    def request_counters(self) -> None:
        """Request the counters of the feature workers, without waiting for the replies."""
        self.counter_futures = [
            worker.start_call(BatchingFeatureWorker.get_counters.__name__).future()
            for worker in self.feature_workers
        ]
        self.counters_requested_at = time.monotonic()

    def collect_counters(self) -> bool:
        """Update `counters` if every feature worker has replied.

        Returns:
            Whether the group was idle: all have replied, and the counters are unchanged.
        """
        replies = [get_result_if_ready(future) for future in self.counter_futures]
        if None in replies:
            return False
        previous_counters = self.counters
        self.counters = sum(replies, Counter())
        return self.counters == previous_counters
