"""Message delivery with latency, loss and bandwidth, in simulated time.

All state belongs to the `Endpoint` of one robot, so the robots may live in different processes.
Whoever steps them hands each packet from `Endpoint.transmit` to its recipient's `deliver`.
"""

import functools
import heapq
import math
import numbers
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from orec_sim.contracts import Array
from orec_sim.contracts.sharing import Message
from orec_sim.errors import OrecError
from orec_sim.protocol.network.payloads import ObservationConverter, decode_payload, encode_payload
from orec_sim.utils.seeds import compute_stable_hash

_HASH_RANGE = 2**63  # the exclusive upper bound of `compute_stable_hash`


@dataclass(frozen=True, eq=False)
class Network:
    """The graph between some robots, and the quality of its links."""

    adjacency: Array  # (robots, robots) bool, from `create_adjacency`
    latency: float  # simulated seconds from the end of a transmission to its arrival
    loss: float = 0.0  # the probability that one recipient misses one message
    bandwidth: float | None = None  # the bytes per simulated second that each robot can send
    seed: int = 0  # decides which messages are lost
    join_times: Sequence[float] = ()  # by robot; empty if all are there from the start

    def get_neighbors(self, robot_index: int) -> Array:
        """Return the ascending indices of the robots that are linked with one robot."""
        return np.flatnonzero(self.adjacency[robot_index])

    def get_join_time(self, robot_index: int) -> float:
        """Return the simulated second at which a robot joins."""
        return self.join_times[robot_index] if self.join_times else 0.0


class Packet(NamedTuple):
    """One recipient's copy of a message. Packets sort in the order in which they are read."""

    arrival_time: float  # simulated seconds
    sender: int
    sequence_number: int  # among the packets of its sender
    recipient: int
    sent_at: float
    data: bytes
    annotation: Any  # for the simulation's records: it costs no bytes, and no policy sees it

    def to_message(self) -> Message:
        """Decode the message as its recipient gets it."""
        return Message(
            payload=decode_payload(self.data),
            recipients=[self.recipient],
            sender=self.sender,
            sent_at=self.sent_at,
        )


class Endpoint:
    """One robot's connection. It transmits one copy of a message after another, in order.

    Attributes:
        bytes_sent: The bytes transmitted, once for each recipient, whether or not they arrived.
        bytes_queued: The bytes that still wait for bandwidth.
        bytes_received: The bytes that were read from the inbox.
    """

    def __init__(self, network: Network, robot_index: int) -> None:
        self.bytes_sent = 0
        self.bytes_queued = 0
        self.bytes_received = 0
        self._network = network
        self._index = robot_index
        self._packet_count = 0
        self._busy_until = 0.0
        self._outbox: deque[tuple[float, Packet]] = deque()  # with the end of each transmission
        self._inbox: list[Packet] = []  # a heap

    @functools.cached_property
    def _neighbors(self) -> tuple[int, ...]:
        return tuple(self._network.get_neighbors(self._index).tolist())

    @functools.cached_property
    def _last_join_time(self) -> float:
        return max(map(self._network.get_join_time, self._neighbors), default=0.0)

    def get_neighbors(self, time: float) -> tuple[int, ...]:
        """Return the indices of the neighbours that have joined by `time`."""
        if time >= self._last_join_time:
            return self._neighbors
        return tuple(i for i in self._neighbors if self._network.get_join_time(i) <= time)

    def get_recipients(self, message: Message, time: float) -> Sequence[int]:
        """Return the recipients of `message` that have joined by `time`.

        Raises:
            OrecError: A recipient is not a neighbour.
        """
        recipients: Any = message.recipients
        if recipients is None:
            return self.get_neighbors(time)
        indices = list(recipients) if isinstance(recipients, Iterable) else [recipients]
        links = self._network.adjacency[self._index]
        for index in indices:
            is_robot = isinstance(index, numbers.Integral) and 0 <= int(index) < len(links)
            if not (is_robot and links[int(index)]):
                raise OrecError(
                    f"robot {self._index} cannot send to {index!r:.40}; expected `recipients` "
                    f"among its neighbours {list(self._neighbors)!s:.80}"
                )
        if isinstance(recipients, set | frozenset):
            indices.sort()
        unique_indices = dict.fromkeys(map(int, indices))
        return [index for index in unique_indices if self._network.get_join_time(index) <= time]

    def send(
        self,
        message: Message,
        time: float,
        annotation: Any = None,
        convert: ObservationConverter | None = None,
    ) -> None:
        """Encode `message` as it is now, and queue a copy for each recipient.

        Args:
            message: The payload and its recipients.
            time: The current simulated time.
            annotation: Becomes the field of that name in each packet.
            convert: Applied to each `Observation` in the payload.

        Raises:
            OrecError: The payload cannot be encoded, or a recipient is not a neighbour.
        """
        try:
            data = encode_payload(message.payload, convert)
        except (TypeError, ValueError, OverflowError, RecursionError) as error:
            raise OrecError(f"the payload of a message cannot be sent: {error}") from None
        duration = len(data) / (self._network.bandwidth or math.inf)
        for recipient in self.get_recipients(message, time):
            self._busy_until = max(self._busy_until, time) + duration
            self._packet_count += 1
            self.bytes_queued += len(data)
            packet = Packet(
                arrival_time=self._busy_until + self._network.latency,
                sender=self._index,
                sequence_number=self._packet_count,
                recipient=recipient,
                sent_at=time,
                data=data,
                annotation=annotation,
            )
            self._outbox.append((self._busy_until, packet))

    def transmit(self, until: float = math.inf) -> list[Packet]:
        """Transmit what the bandwidth allows by the time `until`, and return what is not lost."""
        network = self._network
        packets = []
        while self._outbox and self._outbox[0][0] <= until:
            _, packet = self._outbox.popleft()
            self.bytes_queued -= len(packet.data)
            self.bytes_sent += len(packet.data)
            draw = compute_stable_hash(network.seed, "loss", self._index, packet.sequence_number)
            if draw >= network.loss * _HASH_RANGE:
                packets.append(packet)
        return packets

    def deliver(self, packet: Packet) -> None:
        """Add a packet to the inbox, at any time before it is due."""
        heapq.heappush(self._inbox, packet)

    def receive(self, time: float) -> Iterator[Packet]:
        """Yield and remove the packets that have arrived by `time`."""
        while self._inbox and self._inbox[0].arrival_time <= time:
            packet = heapq.heappop(self._inbox)
            self.bytes_received += len(packet.data)
            yield packet
