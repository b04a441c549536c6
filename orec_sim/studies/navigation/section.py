"""The report's section on robots that navigate."""

import pandas as pd

from orec_sim.errors import CorruptResultsError
from orec_sim.reporting.analysis.comparisons import Criterion, StudyComparison, find_baseline
from orec_sim.reporting.analysis.findings import create_differences_table, describe_comparison
from orec_sim.reporting.analysis.operator_runs import group_by_configuration
from orec_sim.reporting.palette import COLORS
from orec_sim.reporting.plots.figures import FigureCollection
from orec_sim.reporting.section import Section
from orec_sim.results.rows import drop_failed_runs
from orec_sim.results.stored_tables import read_stored_dataframe
from orec_sim.results.tables import Table, format_mean_and_deviation
from orec_sim.studies.navigation.run import EPISODE_COLUMNS, MAP_COUNT, TEST_METRICS

_GLOSSARY = {
    "success": "The share of buildings in which the robot reached the goal in time, with no "
    "collision and no violation.",
    "spl": "Success weighted by path length: the same, counting less the longer its path was.",
    "collisions": "Per building.",
    "violations": "Red lights passed and people crowded, per building.",
    "interventions": "How often the operator stepped in while it was learning.",
}
_CRITERIA = (
    Criterion(
        name="success",
        phrase="crossed {:.1%} of the buildings that it had never seen",
        value_format="{:.1%}",
        max_difference=1,
    ),
    Criterion(
        name="spl",
        phrase="had an SPL of {:.3f}",
        value_format="{:.3f}",
        is_deciding=False,
        max_difference=1,
    ),
)


def create_section(summary: pd.DataFrame, figures: FigureCollection) -> Section:
    """Create the section. Each run has different buildings, and is one independent replicate."""
    episodes = read_episodes(summary)
    section = Section("Navigation", create_tables(summary, episodes), _GLOSSARY, "No run finished.")
    if episodes.empty:
        return section
    runs = group_by_configuration(summary, "supervisors")
    requested = summary["baseline"].iloc[0]
    baseline = find_baseline(runs, requested) if requested else None
    comparison = StudyComparison(runs, _CRITERIA, baseline=baseline, replicate_noun="run")
    section.finding = describe_comparison(comparison)
    section.tables.insert(1, create_differences_table(comparison, "navigation_differences"))
    _plot_situations(figures, episodes)
    learning = episodes[episodes["phase"] == "learning"]
    if len(learning):
        _plot_interventions(figures, learning)
    section.images_layout = "thirds"
    section.images_title = (
        f"The first {MAP_COUNT} test buildings of each robot's first finished run"
    )
    tests = episodes[episodes["phase"] == "test"]
    run_keys = tests.groupby(["folder", "run"], sort=False).ngroup()
    first_runs = tests[run_keys == run_keys.groupby(tests["robot"]).transform("first")]
    for index in range(MAP_COUNT):
        for row in first_runs.groupby("robot", sort=False).nth(index).itertuples():
            path = row.folder / "frames" / f"{row.run}_{index + 1}.png"
            if path.is_file():
                ending = f"{row.ending}, with a violation" if row.violations else row.ending
                caption = f"{row.robot}: {ending}, after {row.seconds:.0f} s\n{row.situations}"
                section.images.append((caption, path.read_bytes()))
    return section


def read_episodes(summary: pd.DataFrame) -> pd.DataFrame:
    """Read the episodes of every finished run.

    Returns:
        A row for each episode, with the added columns "robot", "run", "ordering" and "folder".

    Raises:
        CorruptResultsError: A run's episodes disagree with its SPL in the summary.
    """
    tables = []
    for row in _name_finished_runs(summary).itertuples():
        path = row.folder / "episodes" / f"{row.run}.csv"
        table = read_stored_dataframe(path, EPISODE_COLUMNS)
        spl = table.loc[table["phase"] == "test", "spl"].mean()
        if not abs(spl - row.spl) < 1e-3:  # also if either is NaN
            raise CorruptResultsError(
                path, f"it gives the spl {spl:.4f}, but summary.csv has {row.spl}"
            )
        tables.append(
            table.assign(robot=row.robot, run=row.run, ordering=row.ordering, folder=row.folder)
        )
    return pd.concat(tables, ignore_index=True) if tables else pd.DataFrame()


def create_tables(summary: pd.DataFrame, episodes: pd.DataFrame) -> list[Table]:
    """Create the tables of means, situations and interventions, or none if no run finished."""
    if episodes.empty:
        return []
    rows = [
        [
            robot,
            str(len(table)),
            *(format_mean_and_deviation(table[name], 3) for name in TEST_METRICS),
            format_mean_and_deviation(table["interventions"], 1),
        ]
        for robot, table in _name_finished_runs(summary).groupby("robot", sort=False)
    ]
    title = "In buildings that it never saw: mean ± standard deviation over runs"
    means = Table("navigation", title, ["robot", "runs", *TEST_METRICS, "interventions"], rows)
    return [means, _create_situations_table(episodes), _create_interventions_table(episodes)]


def _name_finished_runs(summary: pd.DataFrame) -> pd.DataFrame:
    """Return the finished runs, with their configuration's name in the column `robot`."""
    runs = group_by_configuration(summary, "supervisors")
    return drop_failed_runs(pd.concat(rows.assign(robot=name) for name, rows in runs.items()))


def _aggregate_by_situation(episodes: pd.DataFrame) -> pd.DataFrame:
    """Return the count and the mean success of the buildings with only one situation, or none."""
    unaided = episodes[episodes["phase"] != "learning"].sort_values("phase", kind="stable")
    single = unaided[~unaided["situations"].str.contains("+", regex=False)]
    return single.groupby(["situations", "robot"], sort=False)["success"].agg(["count", "mean"])


def _create_situations_table(episodes: pd.DataFrame) -> Table:
    robots = list(episodes["robot"].unique())
    rows = []
    for situation, successes in _aggregate_by_situation(episodes).groupby("situations", sort=False):
        max_count = successes["count"].max()
        cells = {
            robot: f"{mean:.2f}" + (f" ({count} buildings)" if count < max_count else "")
            for (_, robot), count, mean in successes.itertuples(name=None)
        }
        rows.append([str(situation), str(max_count), *(cells.get(robot, "") for robot in robots)])
    title = "Success in buildings that hold just one situation, or none"
    return Table("situations", title, ["situation", "buildings", *robots], rows)


def _create_interventions_table(episodes: pd.DataFrame) -> Table:
    rows = []
    for robot, table in episodes[episodes["phase"] == "learning"].groupby("robot", sort=False):
        fifths = (table["episode"] - 1) * 5 // table["episode"].max()
        means = table.groupby(fifths)["interventions"].mean().reindex(range(5))
        rows.append([robot, *("" if pd.isna(mean) else f"{mean:.2f}" for mean in means)])
    title = "Interventions per building, in each fifth of the learning"
    return Table(
        "interventions", title, ["robot", "first", "second", "third", "fourth", "last"], rows
    )


def _plot_situations(figures: FigureCollection, episodes: pd.DataFrame) -> None:
    success_rates = _aggregate_by_situation(episodes)["mean"].unstack(sort=False)
    if success_rates.empty:
        return
    with figures.create_plot(
        "situations", "Success with just one situation, or none", (9, 3.6)
    ) as axes:
        width = 0.8 / success_rates.shape[1]
        for index, robot in enumerate(success_rates):
            positions = [i - 0.4 + (index + 0.5) * width for i in range(len(success_rates))]
            bars = axes.bar(
                positions,
                success_rates[robot],
                width,
                color=COLORS[index % len(COLORS)],
                label=robot,
            )
            axes.bar_label(bars, fmt="%.2f", fontsize=8)
        axes.set_xticks(range(len(success_rates)), list(success_rates.index))
        axes.set(ylabel="share of buildings", ylim=(0, 1.1))
        axes.legend(loc="upper left", bbox_to_anchor=(1, 1))


def _plot_interventions(figures: FigureCollection, learning: pd.DataFrame) -> None:
    title = "Interventions against experience: the mean over runs"
    with figures.create_plot("interventions", title, (9, 3.8)) as axes:
        for index, (robot, table) in enumerate(learning.groupby("robot", sort=False)):
            means = table.groupby("episode").mean(numeric_only=True)
            color = COLORS[index % len(COLORS)]
            axes.plot(means["interventions"], "o-", color=color, label=f"{robot}: all")
            wrong_steps = means["interventions"] - means["false_alarms"]
            axes.plot(wrong_steps, "--", color=color, label=f"{robot}: after a wrong step")
        axes.set(
            xlabel="buildings driven through",
            ylabel="interventions in one building",
            ylim=(0, None),
        )
        axes.legend()
