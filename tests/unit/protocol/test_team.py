"""Votes, their flooding through a network, and what a team learns."""

import numpy as np
import pytest

from orec_sim import Answer, Observation
from orec_sim.protocol.network.links import Network
from orec_sim.protocol.network.topology import create_adjacency
from orec_sim.protocol.team.flooding import Flooding
from orec_sim.protocol.team.team import Team, TeamObservation
from orec_sim.protocol.team.voting import combine_votes, create_vote


def create_flooding(topology="everyone", robot_count=3, deadline=2, **links):
    network = Network(create_adjacency(topology, robot_count), **{"latency": 0.1} | links)
    return Flooding(network, deadline)


def combine(*answers):
    return combine_votes(list(map(create_vote, answers)))


def test_a_single_vote_is_its_answer():
    scores = {"mug": 0.7, "bowl": 0.3}
    for answer in (Answer("mug", 0.4), Answer(None, 0.1), Answer("mug", 1.0, request_label=True)):
        assert combine(answer._replace(scores=scores)) == answer


def test_one_clear_view_outweighs_two_unclear_ones():
    unclear = Answer("bowl", 0.2, scores={"bowl": 0.4, "mug": 0.35, "can": 0.25})
    clear = Answer("mug", 0.9, scores={"bowl": 0.01, "mug": 0.98, "can": 0.01})
    assert combine(unclear, unclear, clear) == Answer("mug", pytest.approx(0.3))


def test_other_scores_are_added_and_answers_without_scores_are_counted():
    first = Answer("bowl", scores={"bowl": -1.0, "mug": -2.0})
    assert combine(first, Answer("mug", scores={"bowl": -9.0, "mug": -3.0})).category == "mug"
    assert combine(Answer("bowl"), Answer("mug", 0.1), Answer("mug", 0.1)).category == "mug"
    assert combine(Answer("bowl", 0.5), Answer(None), Answer("mug", 0.6)).category == "mug"
    assert combine(*[Answer("bowl")] * 5, *[Answer("mug", 0.0)] * 6).category == "mug"


@pytest.mark.parametrize("topology", ["everyone", "ring", "star", "random:degree=3"])
def test_every_payload_reaches_every_robot_and_every_byte_is_counted(topology):
    flooding = create_flooding(topology, 8)
    payloads = {index: f"vote {index}" for index in range(7)}
    inboxes, transmissions = flooding.run_round(payloads)
    assert inboxes == [payloads] * 8
    assert flooding.bytes_sent == sum(item.byte_count for item in transmissions)
    if topology in ("everyone", "star"):
        assert len(transmissions) == 7 * 7


def test_a_payload_travels_as_many_hops_as_the_deadline_allows():
    flooding = create_flooding("ring", 8, deadline=0.2)
    for _ in range(20):
        inboxes = flooding.run_round({0: "vote"}).inboxes
        assert np.flatnonzero(list(map(len, inboxes))).tolist() == [0, 1, 2, 6, 7]


def test_a_backlog_delays_later_rounds_and_never_counts_in_them():
    flooding = create_flooding(robot_count=2, bandwidth=100)
    assert flooding.run_round({0: bytes(430)}).inboxes[1] == {}
    assert flooding.run_round({0: "delayed"}).inboxes[1] == {}
    assert flooding.run_round({0: "in time"}).inboxes[1] == {0: "in time"}


class FixedAgent:
    def __init__(self, category):
        self.category = category
        self.taught = []

    def teach(self, observation, category):
        self.taught.append((observation.id, category))

    def ask(self, observation):
        return Answer(self.category)


def test_an_outvoted_robot_learns_only_an_answer_that_the_teacher_accepts():
    agents = [FixedAgent("bowl"), FixedAgent("mug"), FixedAgent("mug")]
    team = Team(agents, create_flooding())
    corrected, accepted, quizzed, hidden = (
        TeamObservation.from_views([Observation(10 * number + index, {}) for index in range(3)])
        for number in range(4)
    )
    hidden.views[1] = None
    team.observe_question(corrected, team.ask(corrected))
    team.teach(corrected, "can")
    team.observe_question(accepted, team.ask(accepted))
    assert team.ask(quizzed).category == "mug"
    team.teach(hidden, "can")
    assert [agent.taught for agent in agents] == [
        [(0, "can"), (10, "mug"), (30, "can")],
        [(1, "can")],
        [(2, "can"), (32, "can")],
    ]
