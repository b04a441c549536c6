"""Describing every view of a scene, for the jobs that need them all."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import batched
from typing import NamedTuple

from orec_sim.contracts import ViewKey
from orec_sim.errors import BadView, OrecError, StudyError
from orec_sim.runtime.executor import Executor
from orec_sim.studies.planning.plan import Plan
from orec_sim.utils.progress import create_progress_bar
from orec_sim.utils.seeds import create_rng
from orec_sim.workers.job_runner import JobFailure, JobRunner
from orec_sim.workers.observations import DescribedView, ObservationCache

VIEWS_PER_JOB = 128
_VIEWS_PER_FETCH = 2048


@dataclass(frozen=True)
class DescribeJob:
    """A job that caches every feature of some views, so that each is read or rendered once."""

    keys: Sequence[ViewKey]
    feature_names: Sequence[str]

    def execute(self, runner: JobRunner) -> list[bytes | BadView]:
        """Return each view's fingerprint or error, or an empty list if every descriptor raises.

        A descriptor that raises fails only the runs that use it, later.
        """
        try:
            fetched = runner.fetch(self.keys, self.feature_names)
            return [item if isinstance(item, BadView) else item.fingerprint for item in fetched]
        except StudyError:
            raise
        except Exception:
            if len(self.feature_names) == 1:
                raise
        outcomes = [runner.try_job(DescribeJob(self.keys, [name])) for name in self.feature_names]
        return next((outcome for outcome in outcomes if not isinstance(outcome, JobFailure)), [])


class UsableViews(NamedTuple):
    """The views of a scene that could be read, and the errors of the others."""

    keys: list[ViewKey]  # in teaching order
    skip_reasons: list[str]
    fingerprints: dict[str, str]  # by view name; empty if the views cannot change


def describe_all_views(
    plan: Plan, executor: Executor, quiet: bool, include_test_views: bool = True
) -> UsableViews:
    """Fill the feature cache with every feature of `plan`, for every view of its split.

    Raises:
        OrecError: A view is unusable and `plan.skip_bad` is false, or every view is unusable.
    """
    keys = plan.list_view_keys(include_test_views)
    feature_names = [str(feature) for feature in plan.features]
    batches = batched(keys, VIEWS_PER_JOB, strict=False)
    jobs = [DescribeJob(batch, feature_names) for batch in batches]
    errors: dict[ViewKey, BadView] = {}
    fingerprints = {}
    with create_progress_bar("views", len(keys), quiet) as progress:
        for job_index, outcome in executor.run_jobs(jobs, progress.refresh_display):
            job_keys = jobs[job_index].keys
            progress.completed_count += len(job_keys)
            if isinstance(outcome, JobFailure):
                continue
            for key, result in zip(job_keys, outcome, strict=False):
                if isinstance(result, BadView):
                    errors[key] = result
                elif plan.index.views_may_change:
                    fingerprints[plan.index.get_view_name(key)] = result.hex()
            if errors and not plan.skip_bad:
                raise errors[min(errors)].to_study_error()
    if len(errors) == len(keys):
        raise OrecError(f"none of the views can be used. The first is {errors[min(errors)]}")
    # Shuffled, since online learners depend on the order taught, and ties go to the first stored.
    order = create_rng(plan.seed, "teaching order").permutation(len(keys))
    return UsableViews(
        keys=[keys[i] for i in order if keys[i] not in errors],
        skip_reasons=sorted({str(error) for error in errors.values()}),
        fingerprints=fingerprints,
    )


def fetch_all_views(
    observations: ObservationCache, keys: Sequence[ViewKey]
) -> Iterator[DescribedView]:
    """Yield the described view of each of `keys`, fetching them in batches.

    Raises:
        StudyError: A view is unusable.
    """
    for batch in batched(keys, _VIEWS_PER_FETCH, strict=False):
        for view in observations.fetch(batch):
            if isinstance(view, BadView):
                raise view.to_study_error()
            yield view
