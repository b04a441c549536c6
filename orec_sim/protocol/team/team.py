"""A team of agents, which takes the role of one agent in a lesson."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple, cast

from orec_sim.contracts import Agent, Answer, Observation
from orec_sim.contracts.abilities import ObservesQuestions, has
from orec_sim.protocol.answers import ask_agent
from orec_sim.protocol.team.flooding import Flooding, Transmission
from orec_sim.protocol.team.voting import Vote, combine_votes, create_vote


class TeamObservation(Observation):
    """The observation of robot 0, with those of the whole team.

    Attributes:
        views: Each robot's observation, or None if it cannot see the object.
    """

    views: Sequence[Observation | None]

    @classmethod
    def from_views(cls, views: Sequence[Observation | None]) -> TeamObservation:
        """Combine the robots' `views`, of which the first is not None."""
        observation = cls(*cast(Observation, views[0]))
        observation.views = views
        return observation


class Ballot(NamedTuple):
    """The record of how a team answered one question. Each sequence is by robot index."""

    own_answers: Sequence[Answer | None]  # None if the robot cannot see the object
    decisions: Sequence[Answer]  # from the votes that reached the robot
    vote_counts: Sequence[int]  # with its own vote
    transmissions: Sequence[Transmission]


class Team:
    """Robots that each have an agent and a view, and hear one teacher.

    Every robot sends its vote to the others, and combines the votes that reach it. Robot 0 tells
    the teacher its result. A label teaches each robot its own view. If the teacher accepts an
    answer without giving a label, each robot that the others outvoted learns that answer.

    Args:
        agents: The agent of each robot.
        flooding: The network between the robots.

    Attributes:
        ballots: The record of each question, by the id of its observation, until it is removed.
        taught_counts: The number of views that robot 0 has learned, by category.
    """

    def __init__(self, agents: Sequence[Agent], flooding: Flooding) -> None:
        self.agents = agents
        self.flooding = flooding
        self.ballots: dict[int, Ballot] = {}
        self.taught_counts = Counter[str]()
        self._latest_ballot: Ballot | None = None
        self._outvoted_views: Mapping[int, Observation] = {}  # by robot index
        self._accepted_answer: tuple[int, str] | None = None  # the observation's id, the category

    def teach(self, observation: Observation, category: str) -> None:
        """Teach each robot that sees the object its own view."""
        if self._accepted_answer and self._accepted_answer[0] == observation.id:
            self._accepted_answer = None  # The teacher's label replaces it.
        self._teach_outvoted_robots()
        self._teach_views(_get_views(observation), category)

    def ask(self, observation: Observation) -> Answer:
        """Let the robots vote, and return the result of robot 0."""
        self._teach_outvoted_robots()
        own_answers = {
            index: ask_agent(self.agents[index], view, self.taught_counts)
            for index, view in _get_views(observation).items()
        }
        result = self.flooding.run_round(
            {index: create_vote(answer) for index, answer in own_answers.items()}
        )
        ballot = Ballot(
            own_answers=[own_answers.get(index) for index in range(len(self.agents))],
            decisions=[
                combine_votes([Vote(*vote) for vote in inbox.values()]) for inbox in result.inboxes
            ],
            vote_counts=list(map(len, result.inboxes)),
            transmissions=result.transmissions,
        )
        self.ballots[observation.id] = self._latest_ballot = ballot
        return ballot.decisions[0]

    def observe_question(self, observation: Observation, answer: Answer) -> None:
        """Note who was outvoted in a graded question. A lesson does not call this in a quiz."""
        assert self._latest_ballot
        own_answers, decisions, *_ = self._latest_ballot
        outvoted_views = {}
        for index, view in _get_views(observation).items():
            agent = self.agents[index]
            own_answer = cast(Answer, own_answers[index])
            if has(agent, ObservesQuestions):
                agent.observe_question(view, own_answer)
            if own_answer.category != decisions[index].category == answer.category:
                outvoted_views[index] = view
        self._outvoted_views = outvoted_views
        self._accepted_answer = (observation.id, answer.category) if answer.category else None

    def _teach_outvoted_robots(self) -> None:
        if self._accepted_answer:
            self._teach_views(self._outvoted_views, self._accepted_answer[1])
            self._accepted_answer = None

    def _teach_views(self, views: Mapping[int, Observation], category: str) -> None:
        for index, view in views.items():
            self.agents[index].teach(view, category)
        if 0 in views:
            self.taught_counts[category] += 1


def _get_views(observation: Observation) -> dict[int, Observation]:
    """Return the view of each robot that sees the object, by robot index."""
    views = cast(TeamObservation, observation).views
    return {index: view for index, view in enumerate(views) if view is not None}
