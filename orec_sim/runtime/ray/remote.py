"""A proxy that hosts a plain Python object in a restartable Ray actor."""

import itertools
import os
import threading
import time
import traceback
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from contextlib import nullcontext
from typing import Any, NamedTuple

import ray
from ray import exceptions
from ray.util.scheduling_strategies import (
    NodeAffinitySchedulingStrategy,
    PlacementGroupSchedulingStrategy,
)

from orec_sim.errors import OrecError

MAX_ATTEMPTS = 3
RETRIES_EXHAUSTED_MESSAGE = (
    f"its process died, ran out of RAM, or hung in compiled code, {MAX_ATTEMPTS} times"
)
_SCHEDULING_FAILURES = (exceptions.ActorUnschedulableError, exceptions.ActorPlacementGroupRemoved)
_PERMANENT_FAILURES = (exceptions.ActorDiedError, *_SCHEDULING_FAILURES)
ACTOR_FAILURES = (exceptions.RayActorError, exceptions.OutOfMemoryError, *_SCHEDULING_FAILURES)
_RESTART_POLL_SECONDS = 0.2
_MAX_RESTART_POLLS = 900  # about three minutes
_actor_numbers = itertools.count()


class RetriesExhaustedError(Exception):
    """An actor died in every attempt at a call."""


class ActorLostError(BaseException):
    """An actor will not restart, because its node died or its CPU was released.

    No job is at fault, so this is not an `Exception`, which a job would record as its failure.
    """


class _ActorSpec(NamedTuple):
    """The references from which an actor builds its object.

    They go with every call, so a restarted actor needs nothing else. Ray does not fetch references
    that are nested in an argument.
    """

    construction: ray.ObjectRef  # the node id, the factory and its arguments
    driver_state: ray.ObjectRef | None


class ActorProxy:
    """Host `factory(*arguments)` in an actor, and forward method calls to it.

    Call a method as on the plain object, or asynchronously with `submit`. Every call must be a pure
    function of its arguments: if the actor dies, it is rebuilt and the call is repeated, for
    `MAX_ATTEMPTS` attempts in all.

    Args:
        factory: Builds the hosted object.
        *arguments: The arguments of `factory`, which may be references from `ray.put`.
        node: The id of the only node on which the actor may run.
        placement_group: The placement group to run in, if any.
        driver_state: A reference to a `DriverState`, which the actor installs first.
        **options: Ray's actor options.

    Attributes:
        number: A serial number that is unique within the driver.
    """

    def __init__(
        self,
        factory: Callable[..., Any],
        *arguments: Any,
        node: str,
        placement_group: Any = None,
        driver_state: ray.ObjectRef | None = None,
        **options: Any,
    ) -> None:
        if placement_group:
            options["scheduling_strategy"] = PlacementGroupSchedulingStrategy(placement_group)
        else:
            options["scheduling_strategy"] = NodeAffinitySchedulingStrategy(node, soft=False)
            options["memory"] = 1 << 20  # Ray schedules an actor without any resources at random
        self._spec = _ActorSpec(
            construction=ray.put((node, factory, arguments)), driver_state=driver_state
        )
        self._actor = _HostActor.options(**options).remote()  # type: ignore[attr-defined]
        self.number = next(_actor_numbers)
        self.start_call("__repr__")  # builds the object now, while other actors start too

    def start_call(self, method: str, *arguments: Any) -> ray.ObjectRef:
        """Start a call without retries. Pass its value through `unwrap_result`."""
        return self._actor.call.remote(self._spec, method, *arguments)

    def submit(self, method: str, *arguments: Any) -> RetryingCall:
        """Start a call that is retried if the actor dies."""
        return RetryingCall(self, lambda: self.start_call(method, *arguments))

    def get_location(self) -> tuple[str, int]:
        """Wait until the actor is running, and return its node id and its process id.

        Raises:
            ActorLostError: The actor will not restart. Ray is slow to detect a dead node.
        """
        errors: list[BaseException] = []
        while not is_actor_lost(errors):
            try:
                return ray.get(self._actor.get_location.remote())
            except ACTOR_FAILURES as error:
                errors.append(error)
            time.sleep(_RESTART_POLL_SECONDS)
        raise ActorLostError

    def kill(self) -> None:
        """Terminate the actor permanently."""
        ray.kill(self._actor)

    def __getattr__(self, method: str) -> Callable[..., Any]:
        if method.startswith("_"):
            raise AttributeError(method)
        return lambda *arguments: self.submit(method, *arguments).result()


class RetryingCall:
    """Track a call to `actor`, which `start_attempt` starts at once and again for each retry."""

    def __init__(self, actor: ActorProxy, start_attempt: Callable[[], Any]) -> None:
        self._actor = actor
        self._start_attempt = start_attempt
        self._reference = start_attempt()

    def result(self) -> Any:
        """Wait for the call and return its value, as `Future.result` does.

        Raises:
            ActorLostError: The actor will not restart.
            RetriesExhaustedError: The actor died in each of `MAX_ATTEMPTS` attempts.
        """
        for attempt in range(1, MAX_ATTEMPTS + 1):
            try:
                return unwrap_result(ray.get(self._reference))
            except ACTOR_FAILURES:
                # Wait for the restart. Ray would use up its retries before it detects a dead node.
                self._actor.get_location()
            if attempt < MAX_ATTEMPTS:
                self._reference = self._start_attempt()
        raise RetriesExhaustedError(RETRIES_EXHAUSTED_MESSAGE)


def unwrap_result(value: Any) -> Any:
    """Return a call's value, or raise it if it is an `OrecError` or an `ActorLostError`."""
    if isinstance(value, OrecError | ActorLostError):
        raise value
    return value


def is_actor_lost(errors: Sequence[BaseException]) -> bool:
    """Return whether the `errors` of consecutive calls show that an actor will not restart.

    It takes two permanent errors, because Ray reports one for any actor that dies during a call.
    """
    if len(errors) > _MAX_RESTART_POLLS:
        return True
    return len(errors) >= 2 and all(isinstance(error, _PERMANENT_FAILURES) for error in errors[-2:])


def get_result_if_ready(future: Future[Any] | None) -> Any:
    """Return the value of a call, or None if it is pending or has failed."""
    if not future or not future.done() or future.exception():
        return None
    value = future.result()
    return None if isinstance(value, BaseException) else value


# The actors of one worker block on each other, so they share the one CPU that it has reserved.
@ray.remote(num_cpus=0, max_restarts=-1)
class _HostActor:
    def __init__(self) -> None:
        self._target: Any = None
        self._driver_state: Any = None
        self._build_lock = threading.Lock()

    def call(self, spec: _ActorSpec, method: str, *arguments: Any) -> Any:
        try:
            target = self._get_or_build_target(spec)
            with self._driver_state.require_restored() if self._driver_state else nullcontext():
                return getattr(target, method)(*arguments)
        except (OrecError, ActorLostError) as error:
            if error.__cause__:  # pickling drops the cause
                error.add_note("".join(traceback.format_exception(error.__cause__)))
            return error  # Ray would print a raised error if nobody awaits the call

    def _get_or_build_target(self, spec: _ActorSpec) -> Any:
        with self._build_lock:
            if self._driver_state is None and spec.driver_state is not None:
                self._driver_state = ray.get(spec.driver_state)
                self._driver_state.install()
            if self._target is None:
                node_id, factory, arguments = ray.get(spec.construction)
                if node_id != ray.get_runtime_context().get_node_id():
                    raise ActorLostError  # Ray has moved the placement group off a dead node
                self._target = factory(*map(_resolve_reference, arguments))
        return self._target

    def get_location(self) -> tuple[str, int]:
        return ray.get_runtime_context().get_node_id(), os.getpid()

    def __repr__(self) -> str:
        return "orec-sim"  # with which a caller's Ray labels the output


def _resolve_reference(value: Any) -> Any:
    return ray.get(value) if isinstance(value, ray.ObjectRef) else value
