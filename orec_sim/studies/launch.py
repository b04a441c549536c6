"""Starting the kind of study that the settings name."""

from collections.abc import Callable
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from orec_sim.errors import OmittedConfigurationError, OrecError
from orec_sim.registry.lookup import list_entry_points
from orec_sim.settings.experiment import Experiment, list_explicit_settings
from orec_sim.studies.extension import Request, add_stored_configurations, resolve_request
from orec_sim.studies.kind_registry import StudyKind
from orec_sim.studies.monitoring.monitor import Monitor
from orec_sim.studies.monitoring.progress import Progress
from orec_sim.studies.monitoring.reporter import Reporter
from orec_sim.studies.results import Results
from orec_sim.studies.skeleton import Study
from orec_sim.studies.sweep import Sweep, is_sweep
from orec_sim.utils.names import match_name


def run(
    experiment: Experiment | str | Path | None = None,
    *,
    quiet: bool = False,
    callback: Callable[[Progress], object] | None = None,
    **changes: Any,
) -> Results:
    """Run what is missing of a study, and write its results directory.

    Args:
        experiment: The settings, a built-in experiment's name, a YAML file or a results directory.
        quiet: Show no progress.
        callback: Called in this thread after each run, and about once a second in between. An
            exception that it raises stops the study, which can then be resumed.
        **changes: Settings that replace the experiment's. `Experiment` lists them.

    Returns:
        The results of all runs in the directory.

    Raises:
        OrecError: A setting or the data cannot be used, or `out` holds another study.
    """
    request = resolve_request(experiment, changes)
    name = match_name(request.settings.procedure, list_entry_points("studies"), "procedure")
    kind = list_entry_points("studies")[name].load()
    if kind.command != "run":
        raise OrecError(f"{name} is not a procedure of `run`: use `orec-sim {kind.command}`")
    return _execute_study(kind, request, changes, f"the {name} study", quiet, callback)


def crossval(
    experiment: Experiment | str | Path | None = None,
    *,
    quiet: bool = False,
    callback: Callable[[Progress], object] | None = None,
    **changes: Any,
) -> Results:
    """Cross-validate every configuration. The summary is ranked by class accuracy.

    The arguments are those of `orec_sim.run`.
    """
    kind = list_entry_points("studies")["crossval"].load()
    request = resolve_request(experiment, changes)
    return _execute_study(kind, request, changes, "crossval", quiet, callback)


def _execute_study(
    kind: type[StudyKind],
    request: Request,
    changes: dict[str, Any],
    description: str,
    quiet: bool,
    callback: Callable[[Progress], object] | None,
) -> Results:
    """Execute a study of `kind`, or a `Sweep` of such studies if the settings need several.

    Args:
        kind: The class of the study.
        request: The settings, with `changes` applied.
        changes: The settings that the caller passed explicitly.
        description: How an error about an unsupported setting names the study.
        quiet: Whether to show no progress.
        callback: What the monitor calls.
    """
    if callback is not None and not callable(callback):
        raise OrecError(f"callback must be a function that takes a Progress, not {callback!r}")

    def execute(experiment: Experiment) -> Results:
        reporter = Reporter(kind)
        is_single = issubclass(kind, Study) and not is_sweep(experiment, kind)
        # While this process plans the study, the second core is idle.
        with reporter.run_in_fork() if is_single and experiment.workers != 0 else nullcontext():
            study: Any = Sweep(kind, experiment) if is_sweep(experiment, kind) else kind(experiment)
            study.monitor = Monitor(experiment.tensorboard, callback)
            study.reporter = reporter
            return study.execute(quiet)

    settings = request.settings.restrict_settings(
        kind.setting_names, description, list_explicit_settings(changes)
    )
    try:
        return execute(settings)
    except OmittedConfigurationError:
        extended_settings = add_stored_configurations(request._replace(settings=settings))
        if not extended_settings:
            raise
    results = execute(extended_settings)
    results.notes.append(f"The configurations that {results.folder} already had are included.")
    return results
