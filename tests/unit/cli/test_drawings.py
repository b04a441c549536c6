"""File names of saved drawings."""

import itertools
from pathlib import Path

import numpy as np

from orec_sim.cli.drawings import open_drawings


def test_different_drawing_with_same_name_gets_numeric_suffix():
    for stem, brightness in itertools.product(("a", "é" * 200), (0, 9, 0, 9)):
        with open_drawings(Path("drawn")) as drawings:
            drawings.save(np.full((2, 2, 3), brightness, np.uint8), stem)
    names = sorted(path.name for path in Path("drawn").iterdir())
    assert names[:2] == ["a-2.drawing.png", "a.drawing.png"]
    assert len(names) == 4
