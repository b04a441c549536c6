"""Expansion of an experiment into configurations."""

from orec_sim import Experiment
from orec_sim.studies.planning.configurations import expand_configurations


def test_repeated_settings_expand_to_every_valid_combination():
    experiment = Experiment(
        agent=["knn", "slda"], features=["good", "size"], distance=["KL", "cosine"], k=[1, 3]
    )
    valid, undefined = expand_configurations(experiment, has_teacher=True)
    assert len({configuration.name for configuration in valid}) == len(valid) == 6 + 2
    assert len(undefined) == 1


def test_agent_defaults_to_knn_when_knn_settings_are_given():
    agents = [
        expand_configurations(experiment, True)[0][0].agent.name
        for experiment in (Experiment(), Experiment(k=3), Experiment(features="esf"))
    ]
    assert agents == ["default", "knn", "knn"]
