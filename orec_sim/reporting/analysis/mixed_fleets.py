"""Make the robots of a mixed fleet, whose rows name different components, one configuration."""

import pandas as pd

_MIXED_TEXTS = {
    "agent": "mixed agents",
    "features": "mixed features",
    "teacher": "mixed",
    "sharing": "mixed",
}
_VALUE_COLUMNS = ("distance", "k", "threshold")


def merge_mixed_fleets(summary: pd.DataFrame) -> pd.DataFrame:
    """Give all robots of each mixed fleet one value in each column that names a configuration.

    Where the robots differ, that is "mixed" or no value. If some of them take a value that tells
    the fleets of the study apart, it is kept, as in "corrections (mixed)".

    Returns:
        A copy of `summary`, whose column `own_row` holds the original row of each such robot.
    """
    if "member" not in summary or "own_row" in summary or summary["member"].isna().all():
        return summary
    merged = summary.reset_index(drop=True)
    robots = merged[merged["member"].notna()]
    merged["own_row"] = pd.Series(robots.to_dict("records"), robots.index, object)
    fleets = [robots["folder"], robots["run"].str.rpartition("_robot")[0]]
    swept = [name for name, origin in summary["swept"].iloc[0].items() if origin.role]
    for column in (*_MIXED_TEXTS, *_VALUE_COLUMNS, *swept):
        values = robots[column]
        is_swept = values.groupby(robots["robot"]).transform("nunique") > 1
        for _, fleet_values in values.groupby(fleets):
            if fleet_values.nunique(dropna=False) == 1:
                continue
            value = next(iter(fleet_values[is_swept[fleet_values.index]]), None)
            if column in _MIXED_TEXTS:
                value = f"{value} (mixed)" if value else _MIXED_TEXTS[column]
            merged.loc[fleet_values.index, column] = value
    return merged
