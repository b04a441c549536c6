"""The graph, the links and the payloads of the simulated network."""

from collections import Counter
from types import MappingProxyType

import msgpack
import numpy as np
import pytest
from scipy.sparse.csgraph import connected_components

from orec_sim import Answer, Block, Message, Observation, OrecError
from orec_sim.protocol.network.links import Endpoint, Network
from orec_sim.protocol.network.payloads import decode_payload, encode_payload
from orec_sim.protocol.network.topology import create_adjacency


def list_edges(adjacency):
    assert (adjacency == adjacency.T).all()
    return np.argwhere(np.triu(adjacency)).tolist()


def create_endpoints(robot_count=3, topology="everyone", **settings):
    network = Network(create_adjacency(topology, robot_count), latency=2, **settings)
    return [Endpoint(network, index) for index in range(robot_count)]


@pytest.mark.parametrize(
    ("topology", "expected"),
    [
        ("everyone", [[0, 1], [0, 2], [0, 3], [1, 2], [1, 3], [2, 3]]),
        ("ring", [[0, 1], [0, 3], [1, 2], [2, 3]]),
        ("star", [[0, 1], [0, 2], [0, 3]]),
    ],
)
def test_named_topologies(topology, expected):
    assert list_edges(create_adjacency(topology, 4)) == expected
    assert list_edges(create_adjacency(topology, 1)) == []


@pytest.mark.parametrize("degree", [2, 3, 4, 7])
def test_random_graph_is_connected_and_regular(degree):
    for robot_count in (1, 2, 3, 4, 5, 8, 9, 40):
        adjacency = create_adjacency(f"random:degree={degree}", robot_count, seed=1)
        expected = min(degree, robot_count - 1)
        assert connected_components(adjacency)[0] == 1
        assert adjacency.sum(axis=0).max() == expected
        assert adjacency.sum() == expected * robot_count // 2 * 2


def test_random_graph_depends_only_on_seed():
    first, again, other = (create_adjacency("random", 20, seed) for seed in (1, 1, 2))
    assert list_edges(first) == list_edges(again) != list_edges(other)


@pytest.mark.parametrize(
    "text",
    [
        "0 1\n1 3\n",
        "# links\n\n 0\t1  # near\n3\t1",
        "\ufeffsource,target\r\n0,1\r\n1,3\r\n,\r\n",
        '"from";"to";"weight"\n"0";"1";"0,5"\n"1";"3";"2"\n',
        ",a,b\n0,0,1\n1,1,3\n",  # pandas
        "\tsource\ttarget\n0\t0\t1\n1\t1\t3\n",
        "sep=,\nOur lab\nsource,target\n0,1,\n1,3,\n",
        '"","from","to"\n"1",0,1\n"2",1,3\n',  # R
        "Id,Source,Target\n7,0,1\n8,1,3\n",
        "0 1 {}\n1 3 {'weight': 2}\n",  # NetworkX
        "0.000000e+00 1.000000e+00\n1.000000e+00 3.000000e+00\n",  # NumPy
    ],
)
def test_edge_list_formats(tmp_path, text):
    path = tmp_path / "edges.txt"
    path.write_bytes(text.encode())
    assert list_edges(create_adjacency(path, 4)) == [[0, 1], [1, 3]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("0 1\n1 4\n", "line 2: there is no robot 4"),
        ("0 1\n2\n", "line 2: expected two robot indices"),
        ("a b\nc d\n", "no edges"),
        ("0,,2\n", "line 1: expected two robot indices"),
        ("from to\n1 0 2\n", "line 2: it has 3 columns"),
        ("0 1.5\n", "no robot 1.5"),
        ("", "no edges"),
        ("0 1 0 0\n1 0 0 1\n0 0 0 0\n0 1 0 0\n", "adjacency matrix"),
    ],
)
def test_invalid_edge_list_is_named(tmp_path, text, message):
    path = tmp_path / "edges.txt"
    path.write_text(text)
    with pytest.raises(OrecError, match=f"edges.txt.*{message}"):
        create_adjacency(path, 4)


def test_payload_keeps_records_and_is_copied():
    values = np.arange(3, dtype=np.float32)
    features = MappingProxyType({"a": Block(values, "signed"), "b": Block(None, "histogram")})
    plain = {(1, "x"): [np.float64(0.5), None, b"\0"], "counts": Counter("aab")}
    payload = (Observation(7, features, (1, 2, 3, 4)), Answer("mug", 0.5), plain)
    observation, answer, copied = decode_payload(encode_payload(payload))
    assert (observation.id, observation.signature, answer) == (7, (1, 2, 3, 4), payload[1])
    assert observation.features["b"].kind == "histogram"
    assert observation.vector.tolist() == [0, 1, 2]
    assert not np.shares_memory(observation.features["a"].values, values)
    assert copied == plain


def test_bandwidth_queues_copies_in_order():
    sender, first, second = create_endpoints(bandwidth=50)
    payload = bytes(98)
    assert len(msgpack.packb(payload)) == 100
    sender.send(Message(payload), time=1)
    sender.send(Message(payload, recipients=[1]), time=2)
    packets = sender.transmit(until=6)
    assert (sender.bytes_sent, sender.bytes_queued) == (200, 100)
    packets += sender.transmit()
    assert [(p.recipient, p.arrival_time) for p in packets] == [(1, 5), (2, 7), (1, 9)]
    for packet in reversed(packets):
        (sender, first, second)[packet.recipient].deliver(packet)
    assert not list(first.receive(4.9))
    messages = [packet.to_message() for packet in first.receive(9)]
    assert [(message.sender, message.sent_at) for message in messages] == [(0, 1), (0, 2)]
    assert (sender.bytes_sent, sender.bytes_queued, first.bytes_received) == (300, 0, 200)


def test_lost_messages_are_independent_and_counted():
    sender, *_ = create_endpoints(loss=0.3)
    for number in range(1000):
        sender.send(Message(float(number)), time=0)
    arrivals = Counter(packet.data for packet in sender.transmit())
    assert arrivals.total() / 2000 == pytest.approx(0.7, abs=0.03)
    assert list(arrivals.values()).count(2) / 1000 == pytest.approx(0.49, abs=0.04)
    assert sender.bytes_sent == 2000 * 9


def test_absent_robot_is_sent_nothing():
    sender, *_ = create_endpoints(join_times=[0, 0, 10])
    for time in (9, 10):
        sender.send(Message(1), time)
    assert [(p.sent_at, p.recipient) for p in sender.transmit()] == [(9, 1), (10, 1), (10, 2)]


@pytest.mark.parametrize("recipients", [[2], [0], [-1], [9], "1", 1.0])
def test_only_neighbors_can_be_addressed(recipients):
    with pytest.raises(OrecError, match=r"among its neighbours \[1, 3\]"):
        create_endpoints(4, "ring")[0].send(Message(1, recipients), time=0)
