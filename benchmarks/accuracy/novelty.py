"""Rates at which a memory accepts taught categories and rejects clearly different objects.

Every view is described once. `python -m benchmarks.accuracy.novelty` prints the results on the
validation split, on which the constants of `orec_sim.protocol.novelty` were chosen.
"""

import functools
import re
import shutil
from collections import defaultdict
from typing import NamedTuple
from unittest import mock

import numpy as np

import orec_sim
from benchmarks.accuracy.real_views import list_single_clouds, segment_labelled_frames
from benchmarks.common import DATA_DIRECTORY, create_temp_directory
from orec_sim.clouds.reading import ViewReader
from orec_sim.contracts import Observation, ViewKey
from orec_sim.features.extractor import FeatureExtractor
from orec_sim.protocol.answers import ask_agent_in_batches
from orec_sim.protocol.teaching_record import TeachingRecord
from orec_sim.registry.lookup import get_default_features, resolve_component, resolve_features
from orec_sim.scenes.simulated import Tabletop

AGENTS = ("default", "active", "knn", "wknn", "ncm", "bayes", "slda", "mlp", "svm", "sklearn")
# Model-labelled. An object is clearly different if no taught category is in its group.
_GROUPS = {
    "round": "apple ball lemon orange peach pear potato tomato bell_pepper mushroom light_bulb",
    "upright": "mug coffee_mug soda_can food_can jar tape_roll cup fatmug flowermug highmug mixmug "
    "cocacola fanta pepsi sprite yogurt bottle flask vase spray_bottle pitcher wine_glass teapot",
    "box": "cereal_box milk_carton book tissue_box juice milk",
    "dish": "bowl classicBowl soupbowl plate frying_pan saucepan cap",
    "long": "banana carrot flashlight fork hammer knife ladle marker paintbrush pliers rolling_pin "
    "scissors screwdriver spatula spoon wrench toothpaste glue_stick",
}
_GROUP_BY_CATEGORY = {
    category: group for group, names in _GROUPS.items() for category in names.split()
}
_CATEGORY_COUNTS = (1, 2, 5, 10)
_VIEW_COUNTS = (1, 3, 10, 30)
_TRIAL_COUNT = 20
_VALIDATION = 0
_TEST = 1


class Trial(NamedTuple):
    """The observations that one agent is taught and then asked about."""

    taught: dict[str, list[Observation]]
    new_views: list[Observation]  # of the taught categories
    different_objects: list[Observation]


def _list_frames(directory, pattern):
    """Return files in the order of their recording."""
    return sorted(directory.glob(pattern), key=lambda f: list(map(int, re.findall(r"\d+", f.stem))))


@functools.cache
def _describe_data(name):
    """Return one data set's observations by category or, for Washington's crops, by object."""
    reader = ViewReader()
    if name == "catalogue":
        scene = Tabletop(instances=100, views=40)
        views = ((c, scene.view(ViewKey(c, n))) for c in scene.contents() for n in range(40))
    elif name == "frames":
        views = (pair for _, matches in segment_labelled_frames() for pair in matches if pair[1])
    elif name == "ModelNet40":
        arrays = dict(np.load(DATA_DIRECTORY / "modelnet40/test.npz"))
        views = (
            (str(category), reader.read_object(points.astype(np.float32)))
            for category in np.unique(arrays["labels"])
            for points in arrays["points"][arrays["labels"] == category][:20]
        )
    elif name == "single clouds":
        views = ((category, reader.read_object(file)) for category, file in list_single_clouds())
    else:
        directories, pattern = {
            "restaurant-sim": ("restaurant-sim/*", "*.pcd"),
            "crops": ("washington/crops/*/*", "*_depthcrop.png"),
        }[name]
        views = (
            (directory.name, reader.read_object(file))
            for directory in sorted(DATA_DIRECTORY.glob(directories))
            for file in _list_frames(directory, pattern)
        )
    describer = FeatureExtractor(
        resolve_features(f"{get_default_features(resolve_component('agents', 'default'))}+good")
    )
    observations = defaultdict(list)
    for category, view in views:
        observations[category] += describer.create_observations([view])
    return dict(observations)


def _sample(items, count, rng):
    return [items[index] for index in rng.permutation(len(items))[:count]]


def _select_different_objects(categories, data_sets, rng):
    taught_groups = {_GROUP_BY_CATEGORY[category] for category in categories}
    candidates = [
        observation
        for name in (*data_sets, "single clouds")
        for category, observations in _describe_data(name).items()
        if category in _GROUP_BY_CATEGORY and _GROUP_BY_CATEGORY[category] not in taught_groups
        for observation in observations
    ]
    return _sample(candidates, 40, rng)


def _create_simulated_trials(name, category_count, view_count, split_index, rng):
    """Teach the first frames, and ask about the last. Each split has every other category."""
    data = _describe_data(name)
    categories = sorted(data.keys() & _GROUP_BY_CATEGORY.keys())[split_index::2]
    for _ in range(_TRIAL_COUNT):
        sampled_categories = _sample(categories, category_count, rng)
        starts = {c: rng.integers(len(data[c]) - view_count - 9) for c in sampled_categories}
        yield Trial(
            taught={c: data[c][start : start + view_count] for c, start in starts.items()},
            new_views=[view for category in sampled_categories for view in data[category][-10:]],
            different_objects=_select_different_objects(sampled_categories, [name], rng),
        )


def _create_crop_trials(category_count, view_count, rng):
    """Teach an apple, and perhaps a ball. Ask about other apples, and later frames of the ball."""
    data = _describe_data("crops")
    apples = [name for name in data if name.startswith("apple")]
    for apple in apples:
        for ball in ("ball_1", "ball_2"):
            taught = {"apple": data[apple][:view_count]}
            new_views = [view for other in apples if other != apple for view in data[other][::4]]
            if category_count == 2:
                taught["ball"] = data[ball][:view_count]
                new_views += data[ball][30:]
            yield Trial(taught, new_views, _select_different_objects(taught, ["frames"], rng))


def _create_frame_trials(category_count, view_count, rng):
    data = _describe_data("frames")
    for _ in range(_TRIAL_COUNT):
        sampled_categories = _sample(sorted(data), category_count, rng)
        shuffled = {c: _sample(data[c], len(data[c]), rng) for c in sampled_categories}
        yield Trial(
            taught={category: views[:view_count] for category, views in shuffled.items()},
            new_views=[view for views in shuffled.values() for view in views[view_count:]],
            different_objects=_select_different_objects(sampled_categories, ["frames"], rng),
        )


def _create_transfer_trials(category_count, view_count, rng):
    """Teach simulated views, and ask about real ones."""
    simulated = _describe_data("catalogue")
    real = {c.removeprefix("coffee_"): views for c, views in _describe_data("frames").items()}
    real["apple"] = [v for n in (1, 2, 3) for v in _describe_data("crops")[f"apple_{n}"][::20]]
    for _ in range(_TRIAL_COUNT):
        sampled_categories = _sample(sorted(real.keys() & simulated.keys()), category_count, rng)
        yield Trial(
            taught={c: _sample(simulated[c], view_count, rng) for c in sampled_categories},
            new_views=[view for category in sampled_categories for view in real[category]],
            different_objects=_select_different_objects(sampled_categories, ["frames"], rng),
        )


def _create_shape_trials(category_count, view_count, split_index, rng):
    """Every untaught category counts as different here, even a table beside a desk."""
    data = _describe_data("ModelNet40")
    categories = sorted(data)[split_index::2]
    for _ in range(_TRIAL_COUNT):
        sampled_categories = _sample(categories, category_count, rng)
        others = [view for c in categories if c not in sampled_categories for view in data[c]]
        yield Trial(
            taught={c: _sample(data[c][:10], view_count, rng) for c in sampled_categories},
            new_views=[view for category in sampled_categories for view in data[category][10:]],
            different_objects=_sample(others, 40, rng),
        )


def _select_features(views, agent_name):
    """Keep the blocks that the agent has by default: GOOD for k-NN, and the others otherwise."""
    is_knn = agent_name == "knn"
    return [
        view._replace(features={n: b for n, b in view.features.items() if (n == "good") == is_knn})
        for view in views
    ]


def _run_trial(trial, agent_name, rng):
    """Teach an agent as `learn` does. Return `known` for both kinds of question."""
    trial = Trial(
        taught={c: _select_features(views, agent_name) for c, views in trial.taught.items()},
        new_views=_select_features(trial.new_views, agent_name),
        different_objects=_select_features(trial.different_objects, agent_name),
    )
    agent = resolve_component("agents", agent_name).build()
    record = TeachingRecord()
    views = [(view, category) for category, views in trial.taught.items() for view in views]
    record.teach_all(agent, _sample(views, len(views), rng), len(views))
    return [
        [
            record.novelty.adjust_confidence(answer, view) >= record.novelty.threshold
            for view, answer in zip(questions, ask_agent_in_batches(agent, questions), strict=True)
        ]
        for questions in (trial.new_views, trial.different_objects)
    ]


def _format_rates(known_new_views, known_different_objects):
    rejected = f"{1 - np.mean(known_different_objects):.2f}" if known_different_objects else "–"
    return f"{np.mean(known_new_views):.2f} / {rejected}"


def measure_few_views(split_index=_TEST, agent_name="default"):
    """Measure acceptance and rejection rates by the numbers of taught categories and views."""
    yield (
        "Data",
        "Categories",
        *(f"{count} views" if count > 1 else "1 view" for count in _VIEW_COUNTS),
    )
    rng = np.random.default_rng(split_index)
    simulated = functools.partial(_create_simulated_trials, split_index=split_index)
    sources = {
        "catalogue": (functools.partial(simulated, "catalogue"), _CATEGORY_COUNTS, 30),
        "restaurant-sim": (functools.partial(simulated, "restaurant-sim"), _CATEGORY_COUNTS, 30),
        "Washington crops": (_create_crop_trials, (1, 2), 30),
        "Washington frames": (_create_frame_trials, (1, 2), 3),
        "catalogue, asked about Washington": (_create_transfer_trials, (1, 2, 5), 30),
        "ModelNet40": (
            functools.partial(_create_shape_trials, split_index=split_index),
            _CATEGORY_COUNTS,
            10,
        ),
    }
    for name, (create_trials, category_counts, max_view_count) in sources.items():
        for category_count in category_counts:
            cells = dict.fromkeys(_VIEW_COUNTS, "")
            for view_count in (count for count in _VIEW_COUNTS if count <= max_view_count):
                trials = create_trials(category_count, view_count, rng=rng)
                results = [_run_trial(trial, agent_name, rng) for trial in trials]
                pooled = ([known for result in results for known in result[i]] for i in (0, 1))
                cells[view_count] = _format_rates(*pooled)
            yield name, category_count, *cells.values()


def measure_few_views_knn():
    """Measure the rates of `measure_few_views` for the k-NN agent."""
    return measure_few_views(agent_name="knn")


def _create_memories(agent, files):
    """Yield a name and a memory for each method of teaching `files`, a dict by category."""
    root = create_temp_directory()
    for category, category_files in files.items():
        for directory in (root / "all" / category, root / category / category):
            directory.mkdir(parents=True)
            for file in category_files:
                shutil.copy(file, directory)
    settings = {"agent": agent, "workers": 0, "quiet": True}
    yield "learn", orec_sim.learn(root / "learned", data=root / "all", **settings)
    for category in files:
        memory = orec_sim.learn(root / "added", data=root / category, **settings)
    yield "learn, adding", memory
    memory = orec_sim.Memory(agent)
    for category, category_files in files.items():
        for file in category_files:
            memory.teach(file, category)
    yield "Memory.teach", memory
    settings["orderings"] = 1
    studies = {name: {"teacher": name} for name in ("simulated", "noisy", "incremental")}
    for name, study in (studies | {"fleet": {"robots": 2}}).items():
        with mock.patch("orec_sim.reporting.report.write_report"):  # it would take most of the time
            results = orec_sim.run(data=root / "all", out=root / name, **settings, **study)
        yield name, orec_sim.load_memory(min(results.folder.glob("memories/*")))


def compare_teaching_methods():
    """Measure acceptance and rejection rates for every agent and every method of teaching.

    The first 20 frames of three restaurant-sim categories are taught, and the last 20 are asked.
    """
    frames = {
        d.name: _list_frames(d, "*.pcd") for d in sorted(DATA_DIRECTORY.glob("restaurant-sim/*"))
    }
    taught = ("cocacola", "highmug", "spoon")
    different = ("bowl", "plate", "milk", "soupbowl")
    new_views = [orec_sim.read_view(file) for c in taught for file in frames[c][40:]]
    different_objects = [orec_sim.read_view(file) for c in different for file in frames[c][::6]]
    for index, agent in enumerate(AGENTS):
        cells = {}
        for method, memory in _create_memories(agent, {c: frames[c][:20] for c in taught}):
            results = (
                memory.recognize_all(views, True) for views in (new_views, different_objects)
            )
            cells[method] = _format_rates(
                *([recognition.known for [recognition] in r] for r in results)
            )
        if not index:
            yield "Agent", *cells
        yield agent, *cells.values()


TABLES = {
    "few_views": measure_few_views,
    "few_views_knn": measure_few_views_knn,
    "ways": compare_teaching_methods,
}

if __name__ == "__main__":
    for row in measure_few_views(_VALIDATION):
        print(*row, sep=" | ")
