"""Conversions of what earlier releases stored in a memory file to its current form.

`body` is the result of `read_memory`. The layout of its `state` belongs to the agent, whose
`restore` accepts its earlier layouts.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from orec_sim.contracts import Block, Observation
from orec_sim.contracts.base_classes import ComponentBase, with_defaults
from orec_sim.protocol.novelty import MIN_CALIBRATED_CATEGORIES, NoveltyDetector
from orec_sim.registry.lookup import Role, list_entry_points
from orec_sim.utils.introspection.module_origins import is_built_in

# Releases up to 0.4.0 blended a prior with a quantile of the confidences in novel categories.
_PRIOR_THRESHOLD = 0.5
_PRIOR_SAMPLE_COUNT = 3
_THRESHOLD_QUANTILE = 2 / 3


def migrate_component_name(role: Role, name: str) -> str:
    """Return the registered name for the import path of a built-in class, or else `name`.

    A memory holds such a path, such as `orec_sim.features.good:Good`, if the user passed the class
    itself. Built-in modules have moved since 0.4.0, so only the class's name is compared.
    """
    module, _, class_name = name.rpartition(":")
    if is_built_in(module):
        for entry_point in list_entry_points(role).values():
            if is_built_in(entry_point.module) and entry_point.attr == class_name:
                return entry_point.name
    return name


def migrate_settings(cls: type, settings: Mapping[str, Any]) -> dict[str, Any]:
    """Add each setting that `cls` gained after `settings` were saved, with its earlier value."""
    return {**with_defaults(cls, ComponentBase).earlier_settings, **settings}


def migrate_categories(body: Mapping[str, Any]) -> list[str]:
    """Return the categories of a memory from 0.1.0, which has them only in the agent's state."""
    state = body["state"]
    categories = state.get("categories") if isinstance(state, dict) else None
    # The state of a plug-in may use that key for anything.
    if isinstance(categories, list) and all(isinstance(name, str) for name in categories):
        return categories
    return []


def migrate_novelty(body: Mapping[str, Any], categories: set[str]) -> NoveltyDetector:
    """Create the detector of a memory from 0.4.0 or earlier, which recorded no signatures.

    Its threshold is valid only for a default agent, whose confidence falls far from all taught
    views. Any other memory is judged by the features of its stored views, if it has those.
    """
    state = body["state"]
    novel_confidences = body.get("strangers", ())
    is_registered_agent = body["features"] and ":" not in body["agent"]["name"]
    store = state.get("memory", state) if is_registered_agent and isinstance(state, dict) else {}
    has_views = isinstance(store, dict) and {"categories", "labels", "blocks"} <= store.keys()
    is_calibrated = len(novel_confidences) or len(categories) >= MIN_CALIBRATED_CATEGORIES
    if not has_views or ("cues" in state and is_calibrated):
        return NoveltyDetector(categories, _compute_released_threshold(novel_confidences))
    detector = NoveltyDetector()
    for row, label in enumerate(store["labels"].tolist()):
        blocks = {
            name: Block(
                values=block["vectors"][row] if block["present"][row] else None, kind=block["kind"]
            )
            for name, block in zip(store["names"], store["blocks"], strict=True)
        }
        detector.add_view(store["categories"][label], Observation(id=0, features=blocks))
    return detector


def _compute_released_threshold(novel_confidences: Sequence[float]) -> float:
    count = len(novel_confidences)
    if not count:
        return _PRIOR_THRESHOLD
    weight = count / (count + _PRIOR_SAMPLE_COUNT)
    quantile = float(np.quantile(novel_confidences, _THRESHOLD_QUANTILE))
    return weight * quantile + (1 - weight) * _PRIOR_THRESHOLD
