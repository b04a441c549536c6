"""Paths of the test data, and what to do when a requirement is missing."""

import os
from pathlib import Path

import pytest

TESTS = Path(__file__).parents[1]
CASES = TESTS / "cases"  # one red ellipsoid, in the forms that users' tools write
EXTERNAL_DATA = Path(os.environ.get("OREC_SIM_DATA", TESTS.parents[1] / "shared/data")).resolve()


def skip_or_fail(reason):
    """Skip the test on a user's machine. In CI, which has every requirement, fail it."""
    if os.environ.get("CI") and not os.environ.get("OREC_SIM_MAY_SKIP"):
        pytest.fail(reason)
    pytest.skip(reason)
