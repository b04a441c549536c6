"""Preparing the components of a study, and adapting them to its data."""

import functools
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

from orec_sim.contracts import Cloud
from orec_sim.contracts.abilities import has
from orec_sim.contracts.base_classes import ComponentBase, overrides
from orec_sim.contracts.data_sets import DataSummary, RecordedDataSet
from orec_sim.registry.component import Component
from orec_sim.workers.scene_worker import SceneWorker

_SHAPE_SAMPLE_COUNT = 128


class ComponentPreparer:
    """Prepares each component once, and numbers distinct classes of one name, as from a factory.

    Args:
        data: What the components may inspect. With None, they are not adapted.

    Attributes:
        notes: What the components have said about the data, as keys.
    """

    def __init__(self, data: DataSummary | None = None) -> None:
        self.notes: dict[str, None] = {}
        self._data = data
        self._prepare = functools.cache(self._prepare_component)
        self._class_numbers: defaultdict[str, dict[type, int]] = defaultdict(dict)

    def __call__(self, component: Component) -> Component:
        """Return the prepared `component`."""
        numbers = self._class_numbers[component.name]
        number = numbers.setdefault(component.cls, len(numbers) + 1)
        name = f"{component.name}#{number}" if number > 1 else component.name
        return replace(self._prepare(component), name=name, label=component.label)

    def _prepare_component(self, component: Component) -> Component:
        prepared = component.prepare_for_study()
        if self._data is None or not overrides(component.cls, ComponentBase, "inspect_data"):
            return prepared
        with prepared.open_instance() as instance:
            settings, notes = instance.inspect_data(self._data)
        self.notes |= dict.fromkeys(notes)
        return replace(prepared, data_settings=tuple(settings.items()))


def summarize_data(scene: SceneWorker, data: object, split: str) -> DataSummary:
    """Describe the views of `scene`, given the study's settings `data` and `split`."""
    return DataSummary(
        path=data if isinstance(data, Path) else None,
        contents=scene.index.contents,
        split=scene.index.split if split == "official" else {},
        sample_whole_shapes=functools.partial(_sample_whole_shapes, scene),
    )


def _sample_whole_shapes(scene: SceneWorker) -> list[Cloud]:
    if not has(scene.scene, RecordedDataSet) or scene.scene.units == "metric":
        return []
    keys = scene.index.keys()
    clouds = scene.load_clouds(keys[:: len(keys) // _SHAPE_SAMPLE_COUNT + 1])
    return [cloud for cloud in clouds if isinstance(cloud, Cloud) and cloud.inside is not None]
