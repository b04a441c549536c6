"""Assignment of views to cross-validation folds."""

import numpy as np

from orec_sim.studies.crossval.folds import assign_folds


def test_folds_are_stratified_balanced_and_seeded():
    labels = np.repeat(["a", "b", "c", "d"], [25, 14, 3, 1])
    folds, notes = assign_folds(labels, range(43), 10, 0, "view")
    for mask in (labels != "", labels == "a", labels == "b"):
        assert np.ptp(np.bincount(folds[mask], minlength=10)) <= 1
    assert "c (3)" in notes[0]
    assert notes[1].endswith(": d.")
    assert (folds != assign_folds(labels, range(43), 10, 1, "view")[0]).any()
