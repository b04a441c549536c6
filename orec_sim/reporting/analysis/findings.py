"""Describe a `StudyComparison` in sentences and in a table."""

import math
from collections.abc import Sequence

from orec_sim.metrics.significance import PairedEffect
from orec_sim.reporting.analysis.comparisons import (
    ALPHA,
    Comparison,
    Criterion,
    Difference,
    StudyComparison,
)
from orec_sim.reporting.analysis.names import SummaryRow, get_study_columns
from orec_sim.reporting.analysis.tasks import ReplicateKey, Task, get_number
from orec_sim.results.tables import Table

_MAX_NAMED = 3  # tasks or configurations in one finding
_MAX_NAMED_REPLICATES = 10
_MAX_SHOWN_ROWS = 100
_MAX_DIGITS = 9
_FEW_REPLICATES = 5
_FEW_CLUSTERS = 20
_POPULATIONS = {
    "object": "other objects of these categories",
    "view": "other views like these",
    "category": "other categories like these",
}
_UNIT_CAVEATS = {
    "view": "The data names no physical objects, so each view counts as a separate one. If several "
    "show the same object, p is too small.",
    "category": "These results do not record physical objects, so each category counts as one.",
}


def describe_comparison(study: StudyComparison, no_winner_reason: str = "") -> str:
    """Return the report's finding: who won, by how much, how surely, and what failed.

    Args:
        study: The comparison.
        no_winner_reason: If given, this sentence opens the finding, and no winner is named.
    """
    if not study.tasks:
        return "No run finished."
    contested = [task for task in study.tasks if len(task.names) > 1 and task.ranked]
    if contested:
        sentences = [no_winner_reason]
        for task in contested[:_MAX_NAMED]:
            sentences += _describe_task(study, task, may_name_winner=not no_winner_reason)
        if len(contested) > _MAX_NAMED:
            sentences.append(f"The table of differences has {len(contested) - _MAX_NAMED:,} more.")
    else:
        sentences = _describe_uncontested(study)
    sentences += _describe_failures(study)
    if contested:
        sentences.append(_describe_population(study, contested[0]))
    return " ".join(filter(None, sentences))


def describe_certainty(
    study: StudyComparison, criterion: Criterion, difference: Difference, noun: str = "lead"
) -> str:
    """Return a sentence on whether a difference could be chance. It reads the difference's sign."""
    effect = difference.effect
    units = _format_units(effect, study.replicate_noun)
    digits = _choose_digits(difference, criterion.digits)
    sign = 1 if effect.difference >= 0 else -1
    subject = f"{noun} of {abs(effect.difference):.{digits}f}"
    if not difference.is_testable:
        return f"With only {units}, there are too few independent units to test the {subject}."
    low, high = sorted((sign * difference.low, sign * difference.high))
    p_text = format_p(difference.p)
    statistics = (
        f"95% interval {_format_interval(low, high, digits)} over {units}, "
        f"p {p_text if p_text.startswith('<') else f'= {p_text}'}"
    )
    if difference.is_significant:
        return f"The {subject} is unlikely to be chance ({statistics})."
    return f"The {subject} could be chance ({statistics})."


def create_differences_table(
    study: StudyComparison,
    name: str = "differences",
    comparisons: Sequence[Comparison] | None = None,
) -> Table:
    """Tabulate `comparisons`, by default each configuration against its baseline."""
    comparisons = study.comparisons if comparisons is None else comparisons
    tested_names = {name for comparison in comparisons for name in comparison.differences}
    criteria = [criterion for criterion in study.criteria if criterion.name in tested_names]
    effects = [
        [difference.effect for difference in comparison.differences.values()]
        for comparison in comparisons
    ]
    cluster_units = sorted({effect.clusters.unit for row in effects for effect in row} - {""})
    rows = []
    for comparison, row_effects in zip(comparisons, effects, strict=True):
        cells = [comparison.name, comparison.baseline, str(len(comparison.replicates))]
        for unit in cluster_units:
            counts = [
                effect.clusters.cluster_count
                for effect in row_effects
                if effect.clusters.unit == unit
            ]
            cells.append(str(counts[0]) if counts else "")
        for criterion in criteria:
            cells += _format_cells(comparison.differences.get(criterion.name), criterion.digits)
        rows.append(cells)
    units = [_pluralize(unit) for unit in (study.replicate_noun, *cluster_units)]
    note = (
        "Each figure is the configuration minus the baseline, on the runs that both finished, with "
        "its 95% confidence interval. Intervals and p-values are corrected alike, for every pair "
        "of configurations and every measure, so the baseline may be chosen afterwards."
    )
    measure_columns = [column for criterion in criteria for column in (criterion.name, "p")]
    return Table(
        name=name,
        title=f"Paired differences over {' and '.join(units)}",
        header=["configuration", "baseline", *units, *measure_columns],
        rows=rows,
        note=note,
        max_rows=_MAX_SHOWN_ROWS,
    )


def describe_unseen_objects(study: StudyComparison, measure: str, phrase: str) -> str:
    """Return the sentences that compare the value on unseen objects with those split by view.

    Args:
        study: The comparison, whose first task is described.
        measure: The column that holds that value. Without values in it, the result is empty.
        phrase: A predicate with one format field for the value.
    """
    task = study.tasks[0]
    names = task.ranked or task.names[:1]
    means = {
        name: study.runs[name].compute_mean(measure, task.replicates or None) for name in names
    }
    if math.isnan(means[names[0]]):
        return ""
    text = (
        "These figures are split by view, so the agent may have been taught other views of a test "
        f"object. On unseen objects, “{names[0]}” {phrase.format(means[names[0]])}"
    )
    best_name = max(means, key=means.__getitem__)
    if best_name != names[0]:
        text += f", and “{best_name}” {phrase.format(means[best_name])}"
    return f"{text}."


def format_p(p: float) -> str:
    """Format a p-value with three decimals, without rounding it up to the significance level."""
    if p < 0.001:
        return "< 0.001"
    return f"{min(p, ALPHA - 0.001) if p < ALPHA else p:.3f}"


def format_count(count: int, noun: str) -> str:
    """Return a count with its noun, such as "1 ordering" or "2,000 objects"."""
    return f"{count:,} {noun if count == 1 else _pluralize(noun)}"


def _describe_task(study: StudyComparison, task: Task, may_name_winner: bool) -> list[str]:
    winner = task.ranked[0]
    incomplete = [name for name in task.unranked if study.runs[name].failed]
    sentences = []
    if len(task.ranked) == 1:
        sentences.append(_describe_configuration(study, winner, task.replicates))
        sentences.append("No other configuration finished every run, so no winner is named.")
    else:
        conditions = []
        if len(study.tasks) > 1:
            conditions.append("had the same teacher, data and settings")
        if incomplete:
            conditions.append("finished every run")
        opening = f"Of those that {' and '.join(conditions)}, " if conditions else ""
        if any(len(study.runs[name].finished) > len(task.replicates) for name in task.ranked):
            shared = format_count(len(task.replicates), study.replicate_noun)
            opening += f"{'on' if opening else 'On'} the {shared} that all finished, "
        sentences += _describe_contest(study, task, opening, may_name_winner)
    if incomplete:
        comparison = study.compare(incomplete[0], winner)
        shared = format_count(len(comparison.replicates), study.replicate_noun)
        opening = f"On the {shared} that both finished, “{incomplete[0]}”"
        sentences += _describe_differences(study, comparison, opening, "difference")[:2]
    return sentences


def _describe_contest(
    study: StudyComparison, task: Task, opening: str, may_name_winner: bool
) -> list[str]:
    winner, runner_up = task.ranked[:2]
    comparison = study.compare(winner, runner_up)
    means = {
        criterion: [
            study.runs[name].compute_mean(criterion.name, task.replicates)
            for name in task.ranked[:2]
        ]
        for criterion in study.deciding_criteria
    }
    decisive = next(
        (criterion for criterion, pair in means.items() if not math.isclose(*pair, abs_tol=1e-9)),
        None,
    )
    if decisive is None:
        criterion = study.deciding_criteria[-1]
        result = criterion.phrase.format(means[criterion][0])
        return [f"{opening}“{winner}” and “{runner_up}” did equally well: each {result}."]
    if not may_name_winner:
        return _describe_differences(study, comparison, f"{opening}“{winner}”", "difference")
    sentences = _describe_differences(
        study,
        comparison,
        f"{opening}“{winner}” did best: it",
        "lead",
        ", which came second" if len(task.ranked) > 2 else "",
    )
    rivals = task.ranked[1:]
    if len(rivals) > 1:
        differences = (
            study.compare(rival, winner).differences.get(decisive.name) for rival in rivals
        )
        beaten_count = sum(
            difference.is_significant and decisive.sign * difference.effect.difference < 0
            for difference in filter(None, differences)
        )
        if beaten_count:
            sentences.append(
                f"Its lead over {beaten_count:,} of the {len(rivals):,} others is beyond chance."
            )
        if beaten_count < len(rivals) and (lead := study.compare_with_mean(task)):
            criterion = study.deciding_criteria[-1]
            result = criterion.phrase.format(lead.effect.value)
            mean = criterion.value_format.format(lead.effect.baseline_value)
            sentences.append(f"It {result}, against {mean} for the others on average.")
            sentences.append(describe_certainty(study, criterion, lead, "lead"))
    return sentences


def _describe_differences(
    study: StudyComparison, comparison: Comparison, subject: str, noun: str, remark: str = ""
) -> list[str]:
    """Describe the deciding criteria that differ, and any other on which `subject` surely loses."""
    sentences: list[str] = []
    for criterion in study.criteria:
        difference = comparison.differences.get(criterion.name)
        if difference is None or not difference.effect.difference:
            continue
        effect = difference.effect
        is_behind = criterion.sign * effect.difference < 0
        if not criterion.is_deciding and not (is_behind and difference.is_significant):
            continue
        result = criterion.phrase.format(effect.value)
        rival_result = criterion.value_format.format(effect.baseline_value)
        if sentences:
            sentences.append(f"It {result}, against {rival_result}.")
        else:
            rival = f"“{comparison.baseline}”{remark}"
            sentences.append(f"{subject} {result}, against {rival_result} for {rival}.")
        signed_noun = "deficit" if is_behind else noun
        sentences.append(describe_certainty(study, criterion, difference, signed_noun))
    return sentences


def _describe_uncontested(study: StudyComparison) -> list[str]:
    if len(study.ranking) == 1:
        return [_describe_configuration(study, study.ranking[0], None)]
    if len(study.tasks) == 1:
        reason = f"finished no {study.replicate_noun} in common"
    else:
        rows = [study.runs[task.names[0]].first_row for task in study.tasks]
        columns = dict.fromkeys(
            ["teacher", "threshold", "split", "robots", *get_study_columns(rows[0])]
        )
        varied = [
            column
            for column in columns
            if column != "study" and len({str(row.get(column)) for row in rows}) > 1
        ]
        reason = f"differ in {' and '.join(varied) or 'their data, seed or settings'}"
    sentences = [f"These configurations {reason}, so no winner is named."]
    return sentences + [
        _describe_configuration(study, name, None) for name in study.ranking[:_MAX_NAMED]
    ]


def _describe_configuration(
    study: StudyComparison, name: str, keys: Sequence[ReplicateKey] | None
) -> str:
    runs = study.runs[name]
    means = {
        criterion: runs.compute_mean(criterion.name, keys) for criterion in study.deciding_criteria
    }
    results = [
        criterion.phrase.format(mean) for criterion, mean in means.items() if not math.isnan(mean)
    ]
    run_count = sum(len(runs.finished[key]) for key in keys or runs.finished)
    average = f", on average over {run_count:,} runs" if run_count > 1 else ""
    return f"“{name}” {' and '.join(results)}{average}." if results else ""


def _describe_failures(study: StudyComparison) -> list[str]:
    failing = [name for name, runs in study.runs.items() if runs.failed]
    failing.sort(key=lambda name: not study.runs[name].finished)
    sentences = []
    for name in failing[:_MAX_NAMED]:
        runs = study.runs[name]
        if not runs.finished:
            sentences.append(f"“{name}” failed in every run.")
            continue
        attempted = format_count(len(runs.failed) + len(runs.finished), study.replicate_noun)
        labels = [_label_replicate(rows[0]) for rows in runs.failed.values()]
        listed = ", ".join(labels[:_MAX_NAMED_REPLICATES])
        if len(labels) > _MAX_NAMED_REPLICATES:
            listed += ", …"
        sentences.append(f"“{name}” failed in {len(labels):,} of {attempted} ({listed}).")
    if len(failing) > _MAX_NAMED:
        sentences.append(f"{format_count(len(failing) - _MAX_NAMED, 'more configuration')} failed.")
    return sentences


def _label_replicate(row: SummaryRow) -> str:
    numbers = {column: get_number(row, column) for column in ("seed", "ordering")}
    return " ".join(
        f"{column} {number:.0f}" for column, number in numbers.items() if not math.isnan(number)
    )


def _describe_population(study: StudyComparison, task: Task) -> str:
    """State what the test between a task's first two configurations generalises to."""
    differences = study.compare(*task.names[:2]).differences.values()
    effects = [difference.effect for difference in differences if difference.is_testable]
    if not effects:
        return ""
    effect = effects[0]
    unit = effect.clusters.unit
    populations = [_POPULATIONS[unit]] if unit else []
    fixed = []
    if effect.replicate_count > 1:
        populations.insert(0, f"other {_pluralize(study.replicate_noun)}")
    else:
        fixed.append(f"this {study.replicate_noun}")
    if unit and study.runs[task.names[0]].first_row.get("split") == "official":
        fixed.append("these training views")
    condition = f", given {' and '.join(fixed)}" if fixed else ""
    sentence = f"The test generalises to {' and to '.join(populations)}{condition}."
    has_few_units = (
        1 < effect.replicate_count < _FEW_REPLICATES
        or 0 < effect.clusters.cluster_count < _FEW_CLUSTERS
    )
    if has_few_units:
        units = _format_units(effect, study.replicate_noun)
        sentence += f" With {units}, the independent units are too few to show a small difference."
    return f"{sentence} {_UNIT_CAVEATS.get(unit, '')}".strip()


def _format_units(effect: PairedEffect, replicate_noun: str) -> str:
    units = [format_count(effect.replicate_count, replicate_noun)]
    if effect.clusters.cluster_count:
        units.append(format_count(effect.clusters.cluster_count, effect.clusters.unit))
    return " and ".join(units)


def _format_cells(difference: Difference | None, digits: int) -> list[str]:
    if difference is None:
        return ["", ""]
    digits = _choose_digits(difference, digits)
    value = f"{difference.effect.difference:+.{digits}f}"
    if not difference.is_testable:
        return [f"{value} (too few units)", ""]
    interval = _format_interval(difference.low, difference.high, digits)
    return [f"{value} ({interval})", format_p(difference.p)]


def _format_interval(low: float, high: float, digits: int) -> str:
    if math.isinf(high):
        return f"{low:+.{digits}f} or more"
    if math.isinf(low):
        return f"{high:+.{digits}f} or less"
    return f"{low:+.{digits}f} to {high:+.{digits}f}"


def _choose_digits(difference: Difference, digits: int) -> int:
    """Add decimals until neither the difference nor a significant bound is rounded to zero."""
    values = [difference.effect.difference]
    if difference.is_significant:
        values += [difference.low, difference.high]
    while digits < _MAX_DIGITS and any(value and not round(value, digits) for value in values):
        digits += 1
    return digits


def _pluralize(noun: str) -> str:
    return f"{noun[:-1]}ies" if noun.endswith("y") else f"{noun}s"
