"""The labels that asking when unsure saves, and the bytes that compact sharing saves."""

import pandas as pd

import orec_sim
from benchmarks.common import DATA_DIRECTORY, create_temp_directory
from orec_sim.reporting.analysis.label_curves import (
    LabelCurve,
    align_label_curves,
    count_labels_to_reach,
)
from orec_sim.results.events import load_history

UNTUNED_SEED = 2  # the agents' and the policies' constants were chosen on seeds 0 and 1
DATASETS = {"catalogue": {}, "restaurant-sim": {"data": DATA_DIRECTORY / "restaurant-sim"}}


def _run_experiment(name, **settings):
    return orec_sim.run(
        name, seed=UNTUNED_SEED, out=create_temp_directory(), quiet=True, **settings
    )


def _compute_mean_curve(runs: pd.DataFrame):
    histories = (load_history({"history": None, **row}) for row in runs.to_dict("records"))
    curves = [LabelCurve(run.progress.label_counts, run.progress.accuracies) for run in histories]
    return align_label_curves(curves).mean(axis=1)


def measure_label_savings():
    """Count the labels with which the `asking` experiment's unsure agent matches the random one."""
    yield "Data", "At random, 200 labels", "When unsure, 200 labels", "Labels to match", "Of 200"
    for name, settings in DATASETS.items():
        summary = _run_experiment("asking", **settings).get_summary_with_directories()
        is_random = summary["agent"].str.contains("random")
        random = _compute_mean_curve(summary[is_random])
        unsure = _compute_mean_curve(summary[~is_random])
        count = count_labels_to_reach(unsure, random.iloc[-1])
        yield (
            name,
            f"{random.iloc[-1]:.3f}",
            f"{unsure.iloc[-1]:.3f}",
            f"{count:.0f}",
            f"{count / random.index[-1]:.0%}",
        )


def _summarize_policies(policies, **settings):
    """Run one fleet of the `sharing` experiment for each policy, and yield the table."""
    sharing = ["none", "everything", *policies]
    summary = _run_experiment("sharing", sharing=sharing, orderings=1, **settings).summary
    means = summary.groupby("sharing")[["nlc", "corrections", "bytes_sent"]].mean().loc[sharing]
    savings = means["corrections"]["none"] - means["corrections"]
    yield "Policy", "Categories", "Corrections", "kB sent", "Of the saving", "Of the bytes"
    for policy, row in means.iterrows():
        yield (
            f"`{policy}`",
            f"{row['nlc']:.1f}",
            f"{row['corrections']:.1f}",
            f"{row['bytes_sent'] / 1000:,.0f}",
            f"{savings[policy] / savings['everything']:.0%}",
            f"{row['bytes_sent'] / means['bytes_sent']['everything']:.1%}",
        )


def measure_trade_off():
    """Compare the corrections and the bytes of the policies, with the default agent."""
    return _summarize_policies(["corrections", "surprises", "prototypes", "ask-peers"])


TABLES = {"labels": measure_label_savings, "sharing": measure_trade_off}
