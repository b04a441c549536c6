"""The simulated operator's evaluation of detected boxes."""

import numpy as np

from orec_sim.clouds.geometry.boxes import compute_iou
from orec_sim.teachers.operator import Operator


def test_operator_judges_and_flags_boxes_by_overlap():
    true_boxes = np.array([[0, 0, 10, 10]])
    boxes = np.array([[1, 0, 11, 10], [0, 0, 10, 10], [5, 0, 15, 10], [20, 20, 30, 30]])
    np.testing.assert_allclose(compute_iou(boxes, true_boxes)[:, 0], [9 / 11, 1, 1 / 3, 0])
    assert Operator().judge(boxes, true_boxes).tolist() == [True, False, False, False]
    assert Operator().flag(boxes, true_boxes).tolist() == [[20, 20, 30, 30]]
