"""The public conformance check, on built-in agents and on faulty plug-ins."""

import pytest
from helpers.studies import get_plug_in_spec

from orec_sim import check_agent
from orec_sim.registry.lookup import list_entry_points


@pytest.mark.parametrize(
    "agent",
    [
        *list_entry_points("agents"),
        "knn:k=3,budget=9",
        "default:budget=9",
        "mlp:budget=9",
        get_plug_in_spec("Nearest"),
    ],
)
def test_check_agent_accepts_conforming_agents(agent):
    assert check_agent(agent) is None


@pytest.mark.parametrize(
    ("agent", "message"),
    [("LearnsFromQuestions", "asking changed"), ("Unseeded", "same seed"), ("Forgetful", "saving")],
)
def test_check_agent_rejects_faulty_agents(agent, message):
    with pytest.raises(AssertionError, match=message):
        check_agent(get_plug_in_spec(agent))
