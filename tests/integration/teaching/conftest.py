"""Fixtures for the tests of interactive teaching."""

import pytest
from helpers.data import SHAPES, make_cloud

from orec_sim.clouds.io.pcd import format_pcd


@pytest.fixture
def clouds(tmp_path):
    (tmp_path / "clouds").mkdir()
    for number in range(6):
        (tmp_path / f"clouds/{number}.pcd").write_bytes(
            format_pcd(make_cloud(SHAPES["rod"], number))
        )
    return tmp_path / "clouds"
