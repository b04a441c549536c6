"""CPU speed and accuracy of the pretrained networks, at default precision and in int8."""

import itertools
import os
import warnings

import numpy as np

import orec_sim
from benchmarks.common import (
    DATA_DIRECTORY,
    create_temp_directory,
    format_speedup,
    list_cloud_files,
    time_call,
)
from orec_sim.features.deep.networks import NETWORKS
from orec_sim.registry.lookup import resolve_component

os.environ["ORT_DISABLE_TELEMETRY"] = "1"


def _compare_engines(name, precision, views):
    import onnxruntime
    import torch

    from orec_sim.features.deep.loading import load_network

    torch.set_num_threads(1)
    descriptor = (
        resolve_component("features", f"{name}:precision={precision}").prepare_for_study().build()
    )
    module = load_network(NETWORKS[name], None)
    descriptor.warm_up()
    file = create_temp_directory() / "network.onnx"
    options = onnxruntime.SessionOptions()
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            module,
            (torch.zeros(1, 224, 224, 3, dtype=torch.uint8),),
            file,
            verbose=False,
            input_names=["x"],
        )
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(file, options)

    def create_describe_function(network):
        return lambda view: np.concatenate(
            [network(image[None].copy())[0] for image in descriptor.inputs(view).values()]
        )

    run_eager = torch.inference_mode()(lambda image: module(torch.from_numpy(image)).numpy())
    describe_functions = (
        create_describe_function(run_eager),
        create_describe_function(lambda image: session.run(None, {"x": image})[0]),
        descriptor.describe,
    )
    durations = np.zeros((len(views), 3))
    cosines = []
    # The engines are interleaved, so that background load affects them equally.
    for row, view in enumerate(views):
        vectors = []
        durations[row] = [
            time_call(lambda f=describe, v=view, outputs=vectors: outputs.append(f(v)))
            for describe in describe_functions
        ]
        a = vectors[0].reshape(4, -1)  # one row per image
        b = vectors[2].reshape(4, -1)
        cosines += list((a * b).sum(axis=1) / np.linalg.norm(a, axis=1) / np.linalg.norm(b, axis=1))
    eager_seconds, onnx_seconds, engine_seconds = np.median(durations, axis=0)
    return (
        name,
        descriptor.precision,
        *(f"{1000 * t:.0f}" for t in (eager_seconds, onnx_seconds, engine_seconds)),
        format_speedup(engine_seconds, eager_seconds),
        f"{onnx_seconds / engine_seconds:.2f}×",
        f"{min(cosines):.4f}",
    )


def measure_speed():
    """Compare each network's time per view with eager PyTorch and ONNX Runtime, on one core."""
    yield (
        "Network",
        "Precision",
        "Eager, ms",
        "ONNX Runtime, ms",
        "Ours, ms",
        "Against eager",
        "Against ONNX Runtime",
        "Least cosine",
    )
    views = [orec_sim.read_view(file) for file in list_cloud_files("restaurant-sim")[::240]]
    for name in ("mobileNetV2", "resnet50", "dinov2"):
        yield from (_compare_engines(name, precision, views) for precision in ("auto", "int8"))


def measure_accuracy():
    """Measure each network's cross-validated 1-NN accuracy at both precisions."""
    yield "Data", "Network", "Default precision", "int8"
    for data, name in itertools.product(
        ("restaurant-sim", "kitchen"), ("mobileNetV2", "resnet50", "dinov2")
    ):
        features = f"{name}:precision=[auto,int8]"
        if name != "mobileNetV2":
            features += ",views=color"
        summary = orec_sim.crossval(
            data=DATA_DIRECTORY / data,
            features=features,
            seed=range(3),
            out=create_temp_directory(),
            quiet=True,
        ).summary
        means = summary.groupby("precision")["instance_accuracy"].mean()
        yield data, name, f"{means['auto']:.3f}", f"{means['int8']:.3f}"


TABLES = {"speed": measure_speed, "accuracy": measure_accuracy}
