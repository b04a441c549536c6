"""The built-in sharing policies that compress, average or consult."""

import numpy as np
import pytest
from helpers.observations import make_observation, train_agent

from orec_sim import Answer, Message, OrecError, Step
from orec_sim.agents.sharing.averaging import FederatedAveraging
from orec_sim.agents.sharing.compact import SharePrototypes, ShareSurprises
from orec_sim.agents.sharing.compression import compress_observation, decompress_observation
from orec_sim.agents.sharing.consulting import AskPeers
from orec_sim.protocol.network.payloads import decode_payload, encode_payload


def make_step(observation, label=None, answer=None, time=0.0):
    action = "ask" if label is None else "teach"
    return Step(action, observation, label, answer, robot_index=0, time=time, neighbors=[1])


def transmit(messages, policy, agent):
    """Deliver `messages` to `policy` through the network's encoding, and return its replies."""
    copies = [Message(decode_payload(encode_payload(sent.payload)), sender=1) for sent in messages]
    return [reply for copy in copies for reply in policy.receive_message(agent, copy) or ()]


@pytest.mark.parametrize("kind", ["histogram", "magnitudes", "signed"])
def test_compression_has_the_error_of_a_uniform_quantizer(kind):
    rng = np.random.default_rng(0)
    values = rng.normal(size=2000) if kind == "signed" else rng.dirichlet(np.ones(2000))
    original = make_observation(values, None, [0.1, 0.2], np.zeros(20), kind=kind)._replace(id=7)
    data = compress_observation(original, 0.3)
    copy = decompress_observation(data)
    assert len(data) < original.vector.nbytes / 6
    assert copy.id == 7
    assert copy.features["b1"].values is None
    assert copy.vector[2000:].tolist() == original.vector[2000:].tolist()
    pair = np.array([values, copy.features["b0"].values])
    expected, actual = pair if kind == "signed" else np.sqrt(pair)
    error = np.linalg.norm(actual - expected) / np.linalg.norm(expected)
    assert error == pytest.approx(0.3 / 12**0.5, rel=0.1)


@pytest.mark.parametrize(
    ("answer", "is_sent"),
    [
        (None, True),
        (Answer("b", scores={"a": 0.0, "b": 1.0}), True),
        (Answer("a", scores={"a": 0.6, "b": 0.4}), True),
        (Answer("a", scores={"a": 0.999, "b": 0.001}), False),
        (Answer("a", scores={"a": -1.0, "b": -20.0}), False),
        (Answer("a", 0.5), True),
    ],
)
def test_only_surprising_views_are_shared(answer, is_sent):
    policy = ShareSurprises()
    peer = train_agent("knn")
    step = make_step(make_observation([1, 2]), "a", answer)
    transmit(policy.create_messages(None, step), policy, peer)
    assert peer.stored_views() == ({"a": 1} if is_sent else {})


def test_prototype_is_the_mean_of_the_views_of_one_label():
    policy = SharePrototypes(views=2)
    peer = train_agent("knn")
    for vector, label in (([1, 2], "a"), ([9, 9], "b"), ([3, 6], "a"), ([7, 7], "a")):
        step = make_step(make_observation(vector), label)
        transmit(policy.create_messages(None, step), policy, peer)
    assert peer.store.galleries["b0"].vectors.array.tolist() == [[2, 4]]


def test_federated_averaging_weights_each_category_by_its_views():
    rng = np.random.default_rng(0)
    peer_policy = FederatedAveraging(every=4)
    policy = FederatedAveraging(every=3)
    peer = train_agent("mlp")
    agent = train_agent("mlp")
    for label in "cbbb":
        view = make_observation(rng.normal(size=5))
        peer.teach(view, label)
        transmit(peer_policy.create_messages(peer, make_step(view, label)), policy, agent)
    for label in "aab":
        view = make_observation(rng.normal(size=5))
        agent.teach(view, label)
        hidden, output = (array.copy() for array in agent.get_weights()[:2])
        list(policy.create_messages(agent, make_step(view, label)))
    averaged = agent.get_weights()
    peer_hidden, peer_output, _ = peer.get_weights()
    assert averaged.hidden == pytest.approx((3 * hidden + 4 * peer_hidden) / 7, abs=2e-3)
    assert averaged.output[:, 0] == pytest.approx(output[:, 0])
    expected = (output[:, 1] + 3 * peer_output[:, 1]) / 4
    assert averaged.output[:, 1] == pytest.approx(expected, abs=2e-3)
    with pytest.raises(OrecError, match="mlp"):
        policy.check_agent(train_agent("knn"))


@pytest.mark.parametrize(("peer_categories", "expected"), [("ba", "b"), ("bz", "a")])
def test_peer_that_knows_both_candidates_overrules_an_unsure_answer(peer_categories, expected):
    views = [make_observation([1, 0]), make_observation([0, 1])]
    peer = train_agent("knn", *zip(views, peer_categories, strict=True))
    policy = AskPeers()
    answer = Answer("a", scores={"a": 0.6, "b": 0.4}, request_label=True)
    step = make_step(make_observation([1, 0.1]), answer=answer)
    replies = transmit(policy.consult_peers(None, step), AskPeers(), peer)
    assert policy.revise_answer(None, step) is None
    assert policy.revise_answer(None, step._replace(time=policy.timeout)) == answer
    transmit(replies, policy, None)
    revised = policy.revise_answer(None, step)
    assert (revised.category, revised.request_label) == (expected, expected == "a")


@pytest.mark.parametrize("policy", [ShareSurprises(), FederatedAveraging(), AskPeers()], ids=repr)
def test_payloads_of_other_policies_are_ignored(policy):
    agent = train_agent("mlp")
    payloads = [(make_observation([1]), "a"), np.ones(4), {"a": 1}, [np.ones(2), 1, 2], None]
    assert transmit(map(Message, payloads), policy, agent) == []
    assert agent.stored_views() == {}
