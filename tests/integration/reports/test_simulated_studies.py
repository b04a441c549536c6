"""False-positive rate and power of the report's claims, on simulated studies."""

import pytest
from helpers.simulated_studies import DESIGNS, StudySimulator


@pytest.mark.parametrize("name", DESIGNS)
def test_simulated_studies_have_few_false_positives_and_detect_true_gap(name, tmp_path):
    simulator = StudySimulator(DESIGNS[name], tmp_path, seed=0)
    assert sum(simulator.judge_study(2).has_claim for _ in range(10)) <= 1
    assert sum(simulator.judge_study(2, gap=0.05).beats_all for _ in range(5)) >= 4
