"""Tests of the defaults of optional members."""

import pytest

from orec_sim import AgentBase, Answer, SceneBase
from orec_sim.contracts.base_classes import overrides, with_defaults


class PlainAgent:
    def ask(self, observation):
        return Answer(f"single {observation}")


class DerivedAgent(PlainAgent, AgentBase):
    pass


class BatchAgent(PlainAgent):
    features = "esf"

    def ask_all(self, observations):
        return [Answer("batch")] * len(observations)


class UnchangedBatchAgent(BatchAgent):
    pass


class ChangedBatchAgent(BatchAgent):
    def ask(self, observation):
        return Answer("changed")


@pytest.mark.parametrize("agent_class", [PlainAgent, DerivedAgent])
def test_defaults_do_not_depend_on_inheritance(agent_class):
    agent = with_defaults(agent_class(), AgentBase)
    assert agent.ask_all([1, 2]) == [Answer("single 1"), Answer("single 2")]
    assert agent.stored_views() is None
    assert not agent.needs_gpu
    assert not overrides(agent_class, AgentBase, "ask_all")
    assert not overrides(agent_class(), AgentBase, "ask_all")


@pytest.mark.parametrize(
    ("agent_class", "expected_category"),
    [(BatchAgent, "batch"), (UnchangedBatchAgent, "batch"), (ChangedBatchAgent, "changed")],
)
def test_batch_method_is_not_inherited_past_an_override(agent_class, expected_category):
    assert with_defaults(agent_class(), AgentBase).ask_all([1]) == [Answer(expected_category)]
    assert with_defaults(agent_class, AgentBase).features == "esf"


def test_subclass_can_assign_an_optional_attribute():
    scene = SceneBase()
    scene.notes = ["One file was skipped."]
    assert with_defaults(scene, SceneBase).notes == ["One file was skipped."]


def test_batch_method_that_wrapper_only_forwards_is_not_used():
    class BatchAgent:
        def ask_all(self, observations):
            return ["inner"] * len(observations)

    class Wrapper:
        def ask(self, observation):
            return "outer"

        def __getattr__(self, name):
            return getattr(BatchAgent(), name)

    assert with_defaults(Wrapper(), AgentBase).ask_all([None]) == ["outer"]
