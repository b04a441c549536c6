"""One round of messages in which every robot of a team tries to reach every other."""

import heapq
from collections.abc import Mapping
from typing import Any, NamedTuple

from orec_sim.contracts.sharing import Message
from orec_sim.protocol.network.links import Endpoint, Network, Packet

_TIME_TOLERANCE = 1e-9  # simulated seconds, for rounding errors at the deadline


class Transmission(NamedTuple):
    """One copy of a payload on one link. Times are simulated seconds from the round's start."""

    sender: int
    recipient: int
    origin: int  # the robot whose payload it is; the sender may be a relay
    byte_count: int
    sent_at: float
    arrived_at: float | None  # None if it was lost, or missed the deadline


class RoundResult(NamedTuple):
    """What a round delivered."""

    inboxes: list[dict[int, Any]]  # for each robot, the payloads by ascending origin, with its own
    transmissions: list[Transmission]


class Flooding:
    """Runs rounds on a network. A robot relays a payload to the neighbours that need it to.

    A message that waits for bandwidth at the end of a round delays those of the next, and is
    discarded when it arrives.

    Args:
        network: The robots' graph and links.
        deadline: The simulated seconds of each round.
    """

    def __init__(self, network: Network, deadline: float) -> None:
        self._network = network
        self._deadline = deadline
        self._endpoints = [Endpoint(network, index) for index in range(len(network.adjacency))]
        self._round_count = 0

    @property
    def bytes_sent(self) -> int:
        """The bytes that all robots have transmitted, whether or not they arrived."""
        return sum(endpoint.bytes_sent for endpoint in self._endpoints)

    def run_round(self, payloads: Mapping[int, Any]) -> RoundResult:
        """Spread `payloads`, which are by robot index, until the deadline."""
        number = self._round_count
        self._round_count += 1
        start_time = number * self._deadline
        end_time = start_time + self._deadline
        inboxes: list[dict[int, Any]] = [{} for _ in self._endpoints]
        transmissions: dict[tuple[int, int, int], Transmission] = {}
        in_flight: list[Packet] = []  # a heap

        def forward(robot_index: int, origin: int, payload: Any, source: int, time: float) -> None:
            inboxes[robot_index][origin] = payload
            endpoint = self._endpoints[robot_index]
            for recipient in self._select_recipients(robot_index, origin, source):
                previous_bytes = endpoint.bytes_queued
                endpoint.send(Message((number, origin, payload), [recipient]), time)
                transmissions[robot_index, recipient, origin] = Transmission(
                    sender=robot_index,
                    recipient=recipient,
                    origin=origin,
                    byte_count=endpoint.bytes_queued - previous_bytes,
                    sent_at=time - start_time,
                    arrived_at=None,
                )
            for packet in endpoint.transmit(end_time):
                heapq.heappush(in_flight, packet)

        for endpoint in self._endpoints:
            endpoint.transmit(end_time)  # The backlog of earlier rounds is discarded on arrival.
        for index, payload in payloads.items():
            forward(index, index, payload, index, start_time)
        while in_flight and in_flight[0].arrival_time <= end_time + _TIME_TOLERANCE:
            packet = heapq.heappop(in_flight)
            _, origin, payload = packet.to_message().payload
            key = (packet.sender, packet.recipient, origin)
            arrived_at = packet.arrival_time - start_time
            transmissions[key] = transmissions[key]._replace(arrived_at=arrived_at)
            if origin not in inboxes[packet.recipient]:
                forward(packet.recipient, origin, payload, packet.sender, packet.arrival_time)
        return RoundResult(
            inboxes=[dict(sorted(inbox.items())) for inbox in inboxes],
            transmissions=list(transmissions.values()),
        )

    def _select_recipients(self, robot_index: int, origin: int, source: int) -> list[int]:
        """Return the neighbours that neither `origin` nor the relay `source` is linked with."""
        adjacency = self._network.adjacency
        neighbors = self._network.get_neighbors(robot_index).tolist()
        if robot_index == origin:
            return list(neighbors)
        is_served = adjacency[origin] | adjacency[source]
        return [i for i in neighbors if i not in (origin, source) and not is_served[i]]
