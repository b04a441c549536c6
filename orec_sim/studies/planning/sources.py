"""Opening the scene that the settings name, as the source of a study's views."""

from pathlib import Path
from typing import Any

from orec_sim.clouds.preprocessing.whole_shapes import NORMALIZED_DIAMETER
from orec_sim.clouds.reading import ViewReader
from orec_sim.clouds.spool import SPOOL_SUFFIX, write_spool
from orec_sim.contracts import View, ViewKey
from orec_sim.contracts.abilities import has
from orec_sim.contracts.base_classes import SceneBase, with_defaults
from orec_sim.contracts.data_sets import RecordedDataSet, Units
from orec_sim.errors import OrecError
from orec_sim.registry.component import Component
from orec_sim.registry.lookup import resolve_component
from orec_sim.settings.experiment import SIMULATION_SETTINGS, Experiment
from orec_sim.settings.fleet import list_rigs
from orec_sim.settings.values import InMemoryData
from orec_sim.studies.planning.leaks import LeakFinder
from orec_sim.utils.io.temporary_files import TemporaryDirectory
from orec_sim.workers.scene_worker import SceneWorker
from orec_sim.workers.two_sources import CombinedSceneWorker, match_test_views


def open_scene(experiment: Experiment, is_labelled: bool) -> SceneWorker:
    """Open the scene or data set of `experiment`, combined with any separate test data.

    Args:
        experiment: The settings.
        is_labelled: Whether the study uses the labels of recorded views.
    """
    values = {name: getattr(experiment, name) for name in SIMULATION_SETTINGS if name != "scene"}
    options = {name: value for name, value in values.items() if value is not None}
    if experiment.is_changed("labels") or (experiment.data and not is_labelled):
        options["labels"] = experiment.labels if is_labelled else "none"
    if experiment.data:
        scene = _open_data_set(experiment, experiment.data, options)
    else:
        scene = _create_worker(experiment, experiment.scene or "tabletop", options)
    if not experiment.test_data:
        return scene
    shared_options = {name: options[name] for name in ("camera", "labels") if name in options}
    scale = experiment.test_scale or (experiment.scale if experiment.data else None)
    test = _open_data_set(experiment, experiment.test_data, shared_options | {"scale": scale})
    return _combine_sources(experiment, scene, test)


class _NoViews:
    """A scene without views."""

    def contents(self) -> dict[str, Any]:
        return {}

    def view(self, key: ViewKey) -> View:
        raise KeyError(key)


def create_empty_scene() -> SceneWorker:
    """Create a scene without views, for a study whose jobs create their own worlds."""
    return SceneWorker(Component("none", _NoViews).prepare_for_study(), seed=0)


def _open_data_set(
    experiment: Experiment, data: Path | InMemoryData, options: dict[str, Any]
) -> SceneWorker:
    if isinstance(data, Path):
        return _create_worker(
            experiment, "recorded", options | {"data": data, "raw": experiment.raw}
        )
    directory = TemporaryDirectory()
    spool_path = directory.path / f"python{SPOOL_SUFFIX}"
    try:
        write_spool(data.pairs, spool_path, ViewReader(camera=experiment.camera))
        worker = _open_data_set(experiment, spool_path, options)
        directory.keep_alive_with(worker.scene)
    except BaseException:
        directory.remove()
        raise
    return worker


def _create_worker(experiment: Experiment, spec: Any, options: dict[str, Any]) -> SceneWorker:
    """Create the scene's worker, with a variant for each other robot or camera of a fleet."""
    scene, *variants = (
        _prepare_scene(experiment, spec, options, dict(rig))
        for rig in list_rigs(experiment.robot_entries)
    )
    workers = [SceneWorker(variant, experiment.seed, experiment.raw) for variant in variants]
    return SceneWorker(scene, experiment.seed, experiment.raw, workers)


def _prepare_scene(
    experiment: Experiment, spec: Any, options: dict[str, Any], rig: dict[str, Any]
) -> Component:
    scene = resolve_component("scenes", spec, **options)
    if unsupported := [key for key in options | rig if not scene.accepts_setting(key)]:
        raise OrecError(f"the scene {scene.name} has no setting {unsupported[0]!r}")
    if "robot" in rig:  # the study's link belongs to another robot
        scene = scene.without_options("camera_link")
    scene = scene.with_options(rig)
    if experiment.robot_count and with_defaults(scene.cls, SceneBase).renders_views:
        view_count = scene.get_settings()["views"] * experiment.robot_count
        scene = scene.with_options({"views": view_count})
    return scene.prepare_for_study()


def _combine_sources(
    experiment: Experiment, training: SceneWorker, test: SceneWorker
) -> CombinedSceneWorker:
    """Bring the two sources to one scale, and leave out test views that are also taught."""
    if _get_units(training) == "metric" and _get_units(test) == "unstated":
        test = _reopen_as_metric(experiment, test)
    elif _get_units(training) == "unstated" and _get_units(test) == "metric":
        training = _reopen_as_metric(experiment, training)
    test_keys, notes = match_test_views(training.index, test.index, experiment.category_map or {})
    # The scale of metric training data says nothing about test shapes without a unit.
    has_test_scale = experiment.test_scale or (
        _get_scale(test) and _get_units(training) != "metric"
    )
    is_unitless = not experiment.raw and (
        (_get_units(training) != "metric" and not _get_scale(training))
        or (_get_units(test) != "metric" and not has_test_scale)
    )
    normalize = is_unitless and any(
        _get_units(source) == "metric" or _get_scale(source) for source in (training, test)
    )
    if normalize:
        notes.append(
            "Only one of the data and the test data has a unit, so the clouds of both are centred "
            f"and made {NORMALIZED_DIAMETER:g} m wide. Their sizes then tell an agent nothing."
        )
    finder = LeakFinder(
        training, test, NORMALIZED_DIAMETER if is_unitless else None, experiment.cache
    )
    test_keys, leak_notes = finder.remove_leaked_views(test_keys)
    return CombinedSceneWorker(
        training,
        test,
        test_keys,
        notes=[*notes, *leak_notes],
        normalize=normalize,
        shares_instances=finder.may_share_instances,
    )


def _get_units(source: SceneWorker) -> Units:
    return source.scene.units if has(source.scene, RecordedDataSet) else "metric"


def _get_scale(source: SceneWorker) -> float | None:
    return source.component.get_settings().get("scale")


def _reopen_as_metric(experiment: Experiment, source: SceneWorker) -> SceneWorker:
    component = source.component.with_options({"whole_shapes": False})
    return SceneWorker(component, experiment.seed, experiment.raw)
