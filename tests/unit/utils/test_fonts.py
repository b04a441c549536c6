"""Text drawing with fallback fonts."""

import numpy as np
import pytest
from PIL import Image

from orec_sim.utils.fonts import draw_text, measure_text


def test_drawn_text_distinguishes_names_in_same_script():
    images = []
    for name in ("杯子", "苹果", "किताब", "बोतल"):
        image = Image.new("RGB", (120, 40), "white")
        draw_text(image, (10, 5), name, color="black", size=20)
        columns = np.flatnonzero((np.asarray(image) < 128).any(axis=(0, 2)))
        assert columns[-1] == pytest.approx(10 + measure_text(name, size=20), abs=4)
        images.append(image.tobytes())
    assert len(set(images)) == 4  # Missing-glyph boxes would give equal images.
