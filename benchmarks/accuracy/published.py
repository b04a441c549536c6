"""Accuracy on public benchmarks: ModelNet, and the colour images of the Washington set."""

import numpy as np
from scipy.spatial.transform import Rotation

import orec_sim
from benchmarks.common import (
    DATA_DIRECTORY,
    create_cold_run_flags,
    create_temp_directory,
    time_command,
)
from orec_sim.utils.io.csv_files import read_table

MODELNET = DATA_DIRECTORY / "modelnet40"
WASHINGTON_IMAGES = DATA_DIRECTORY / "washington/color"


def _run_experiment(name=None, **settings):
    return orec_sim.run(name, out=create_temp_directory(), quiet=True, **settings)


def _write_turned_shapes():
    """Write ModelNet40 with every shape at a random angle about the vertical."""
    directory = create_temp_directory()
    rng = np.random.default_rng(0)
    for subset in ("train", "test"):
        arrays = dict(np.load(MODELNET / f"{subset}.npz"))
        angles = rng.uniform(0, 2 * np.pi, (len(arrays["points"]), 1))
        points = arrays["points"] @ Rotation.from_euler("z", angles).as_matrix()
        np.savez(directory / subset, **arrays | {"points": points.astype(np.float32)})
    return directory


def measure_modelnet():
    """Measure the default agent's accuracy, and the time of its command from an empty cache."""
    yield "Benchmark", "Accuracy, %", "Seconds"
    for title, name, data in (
        ("ModelNet40", "modelnet40", MODELNET),
        ("ModelNet40, turned at random", "modelnet40", _write_turned_shapes()),
        ("ModelNet10", "modelnet10", MODELNET),
    ):
        flags = create_cold_run_flags()
        seconds = time_command("run", name, "--data", data, *flags)
        accuracy = read_table(flags[-1] / "summary.csv")["final_accuracy"].mean()
        yield title, f"{100 * accuracy:.1f}", f"{seconds:.0f}"


def measure_point_nn():
    """Measure Point-NN, and its encoder with the nearest training shape as the classifier."""
    yield "Classifier", "Accuracy, %"
    agents = ["point-memory", "knn"]
    results = _run_experiment("modelnet40", data=MODELNET, features="pointnn", agent=agents)
    for row in results.summary.itertuples():
        yield f"`{row.agent}`", f"{100 * row.final_accuracy:.1f}"


def measure_few_shot():
    """Yield the report's table of the few-shot class-incremental benchmark."""
    results = _run_experiment("modelnet40-few-shot", data=MODELNET)
    lines = (results.folder / "tables/steps.md").read_text("utf-8").splitlines()
    header, _, *rows = (line.strip("| ").split(" | ") for line in lines if line.startswith("|"))
    return header, *([row[0].partition(", ")[0], *row[1:]] for row in rows)


def measure_washington():
    """Run the course's experiment on the images, with a last quiz on objects never shown."""
    yield "Agent", "Teacher", "Categories learned", "gca", "Unseen objects"
    agents = ["default", "default-deep"]
    teachers = ["simulated", "incremental:ways=3"]
    results = _run_experiment("washington", data=WASHINGTON_IMAGES, agent=agents, teacher=teachers)
    for (agent, teacher), runs in results.summary.groupby(["agent", "teacher"], sort=False):
        nlc, gca, quiz = runs[["nlc", "gca", "quiz"]].mean()
        yield agent, teacher, f"{nlc:.1f}", "" if np.isnan(gca) else f"{gca:.3f}", f"{quiz:.3f}"


def measure_transfer():
    """Teach rendered views of the Washington catalogue, and test on the real images."""
    yield "Agent", "Right, %", "Mean over categories, %"
    results = orec_sim.crossval(
        scene="tabletop:instances=100",  # as `learn` has
        catalogue="washington",
        views=40,
        test_data=WASHINGTON_IMAGES,
        agent=["default", "default-deep:rescale=false", "default-deep"],
        out=create_temp_directory(),
        quiet=True,
    )
    for row in results.summary.itertuples():
        yield row.agent, f"{100 * row.instance_accuracy:.1f}", f"{100 * row.class_accuracy:.1f}"


def measure_unseen_images():
    """Cross-validate on the images by physical object."""
    yield "Agent", "Right, %", "Mean over categories, %"
    results = orec_sim.crossval(
        data=WASHINGTON_IMAGES,
        agent="default-deep",
        split="instance",
        out=create_temp_directory(),
        quiet=True,
    )
    accuracies = results.summary.iloc[0][["instance_accuracy", "class_accuracy"]]
    yield "default-deep", *(f"{100 * accuracy:.1f}" for accuracy in accuracies)


TABLES = {
    "modelnet": measure_modelnet,
    "point_nn": measure_point_nn,
    "few_shot": measure_few_shot,
    "washington": measure_washington,
    "transfer": measure_transfer,
    "unseen_images": measure_unseen_images,
}
