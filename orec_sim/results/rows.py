"""Select rows of a summary."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import pandas as pd


def drop_failed_runs(runs: pd.DataFrame) -> pd.DataFrame:
    """Return the rows of `runs` whose `error` is empty."""
    return runs[runs["error"].isna()]
