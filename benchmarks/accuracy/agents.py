"""Accuracy and speed of the built-in agents."""

import functools

import numpy as np

import orec_sim
from benchmarks.common import DATA_DIRECTORY, create_temp_directory, time_call
from orec_sim.agents.fusion import Fusion
from orec_sim.contracts import Block, Observation, ViewKey
from orec_sim.features.extractor import FeatureExtractor
from orec_sim.registry.lookup import resolve_component, resolve_features
from orec_sim.reporting.analysis.names import group_by_full_name
from orec_sim.scenes.simulated import Tabletop

COURSE_FEATURES = ["good", "esf", "vfh", "grsd", "mobileNetV2"]
BASELINE_AGENTS = ["wknn", "ncm", "bayes", "slda", "mlp", "svm"]
DATASETS = {
    "catalogue": {},
    "YCB": {"objects": DATA_DIRECTORY / "ycb"},
    "restaurant-sim": {"data": DATA_DIRECTORY / "restaurant-sim"},
    "kitchen": {"data": DATA_DIRECTORY / "kitchen"},
    "Washington instances": {"data": DATA_DIRECTORY / "washington/crops", "labels": "instance"},
    "catalogue, new objects": {"split": "instance"},
}
SMALL_DATASETS = ("YCB", "kitchen", "Washington instances")


def _run_study(dataset_name, **settings):
    return orec_sim.run(
        **DATASETS[dataset_name], **settings, out=create_temp_directory(), quiet=True
    ).summary


@functools.cache
def _run_all_agents(dataset_name):
    """Return every agent's runs on one data set, by agent label."""
    orderings = 100 if dataset_name in SMALL_DATASETS else 10
    studies = (
        {"agent": ["default", "default-deep"], "orderings": orderings},
        {"features": [*COURSE_FEATURES, "pairs"], "orderings": orderings},
        {"agent": BASELINE_AGENTS, "features": "esf"},
    )
    runs_by_label = {}
    for study in studies:
        for runs in group_by_full_name(_run_study(dataset_name, **study)).values():
            agent, features = runs.iloc[0][["agent", "features"]]
            runs_by_label[agent if agent.startswith("default") else f"{agent}, {features}"] = runs
    return runs_by_label


def measure_accuracy():
    """Measure every agent's mean accuracy over ten orderings of every data set."""
    yield "Agent", *DATASETS, "AUROC, catalogue"
    for label in _run_all_agents("catalogue"):
        means = []
        for dataset_name, settings in DATASETS.items():
            metric = "quiz" if "split" in settings else "gca"
            means.append(_run_all_agents(dataset_name)[label][:10][metric].mean())
        means.append(_run_all_agents("catalogue")[label]["auroc"].mean())
        yield label, *(f"{mean:.3f}" for mean in means)


def measure_error_rates():
    """Compare the default agent's error rate with that of the best k-NN configuration."""
    yield (
        "Data",
        "Orderings",
        "Best k-NN",
        "Its errors",
        "k-NN on the default's features",
        "`default`",
    )
    for dataset_name in list(DATASETS)[:-1]:
        default = _run_study(dataset_name, orderings=100 if dataset_name in SMALL_DATASETS else 10)
        baselines = _run_study(
            dataset_name,
            features=COURSE_FEATURES,
            k=[1, 3],
            distance=["chiSquared", "cosine"],
            orderings=len(default),
        )
        error_rates = _compute_error_rates(baselines)
        same_features = _run_study(
            dataset_name, features=Fusion.features, k=[1, 3], orderings=len(default)
        )
        best_label = min(error_rates, key=error_rates.get)
        label = ", ".join(best_label.split(", ")[1:-1])
        yield (
            dataset_name,
            len(default),
            label,
            f"{error_rates[best_label]:.1%}",
            f"{min(_compute_error_rates(same_features).values()):.1%}",
            f"{_compute_error_rate(default):.1%}",
        )


def _compute_error_rate(runs):
    """Return the fraction of incorrect answers, pooled over `runs`."""
    return np.average(1 - runs["gca"], weights=runs["qci"])


def _compute_error_rates(summary):
    return {label: _compute_error_rate(runs) for label, runs in group_by_full_name(summary).items()}


def measure_speed():
    """Time the default agent's `teach` and `ask` on precomputed features."""
    yield "Categories", "Views taught", "Teaching, ms", "Asking, ms"
    agent_spec = resolve_component("agents", "default")
    scene = Tabletop()
    rng = np.random.default_rng(0)
    views = [
        scene.view(ViewKey(category, number))
        for category in scene.contents()
        for number in range(5)
    ]
    blocks = FeatureExtractor(resolve_features(agent_spec.cls.features)).compute_blocks(views)
    # Every category is a randomly scaled copy of one of the catalogue's 51.
    for category_count in (51, 1000):
        examples = []
        for category in range(category_count):
            gains = {
                block_name: np.float32(rng.uniform(0.5, 1.5, len(block.values)))
                for block_name, block in blocks[0].items()
            }
            for view_blocks in blocks[category % 51 * 5 :][:5]:
                scaled_blocks = {
                    block_name: Block(block.values * gains[block_name], block.kind)
                    for block_name, block in view_blocks.items()
                }
                examples.append((Observation(0, scaled_blocks), str(category)))
        agent = agent_spec.build()
        questions = [observation for observation, _ in examples[4::5][:200]]
        del examples[4::5]
        teach_seconds = time_call(lambda a=agent, es=examples: [a.teach(*e) for e in es])
        ask_seconds = time_call(lambda a=agent, qs=questions: [a.ask(q) for q in qs], repeats=2)
        yield (
            category_count,
            len(examples),
            f"{1000 * teach_seconds / len(examples):.2f}",
            f"{1000 * ask_seconds / len(questions):.2f}",
        )


TABLES = {"speed": measure_speed, "accuracy": measure_accuracy, "errors": measure_error_rates}
