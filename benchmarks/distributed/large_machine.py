"""Scaling over many cores, and networks on a GPU. Tables that the machine cannot run are skipped.

Networks get random weights: speed does not depend on them, and the machine may be offline.
"""

import functools
import os

import numpy as np

from benchmarks.common import create_cold_run_flags, create_temp_directory, time_call, time_command
from orec_sim.agents.fusion import DeepFusion
from orec_sim.features.deep.gpu import find_gpu_problem, load_gpu_engine
from orec_sim.features.deep.networks import NETWORKS

CORE_COUNT = len(os.sched_getaffinity(0))
MIN_CORE_COUNT = 8
ORDERING_COUNT = 100
IMAGE_COUNT = 2048


@functools.cache
def create_random_weights(network_name):
    """Write a checkpoint of the network with seeded random weights, and return its path."""
    import timm
    import torch

    torch.manual_seed(0)
    checkpoint_file = create_temp_directory() / "weights.pt"
    torch.save(timm.create_model(NETWORKS[network_name].model).state_dict(), checkpoint_file)
    return checkpoint_file


def time_study(*arguments):
    """Return the wall time of `orec-sim run` from an empty cache, in seconds."""
    return time_command("run", *arguments, *create_cold_run_flags())


@functools.cache
def compile_kernels():
    """Run one ordering, so that no timed study includes Numba's compilation."""
    time_study("--orderings", 1, "--workers", 0)


def measure_scaling():
    """Time 100 orderings from an empty cache, in one process and on more and more workers."""
    yield "Workers", "Seconds", "Speed-up over one process"
    compile_kernels()
    serial_seconds = time_study("--orderings", ORDERING_COUNT, "--workers", 0)
    yield "one process", f"{serial_seconds:.0f}", "1.0×"
    for worker_count in (CORE_COUNT // 4, CORE_COUNT // 2, CORE_COUNT):
        elapsed = time_study("--orderings", ORDERING_COUNT, "--workers", worker_count)
        yield worker_count, f"{elapsed:.0f}", f"{serial_seconds / elapsed:.1f}×"


def measure_deep_study():
    """Time the main job on all cores, with the features of `default` and of `default-deep`."""
    yield "Agent", "Seconds", "Relative to `default`"
    compile_kernels()
    deep_features = f"{DeepFusion.features},weights={create_random_weights('dinov2')}"
    default_seconds = time_study("--workers", "all")
    deep_seconds = time_study("--workers", "all", "--features", deep_features)
    yield "`default`", f"{default_seconds:.0f}", "1.00×"
    yield "`default-deep`", f"{deep_seconds:.0f}", f"{deep_seconds / default_seconds:.2f}×"


def compute_eager_rate(module, images, batch_size, is_half_precision):
    """Return the images per second of a plain PyTorch loop, with copies to and from the GPU."""
    import torch

    def run_batches():
        with torch.inference_mode(), torch.autocast("cuda", enabled=is_half_precision):
            for batch in torch.from_numpy(images).split(batch_size):
                module(batch.cuda()).float().cpu()

    return len(images) / time_call(run_batches, repeats=3)


def measure_networks():
    """Compare the GPU engine with plain batched PyTorch at its best batch size."""
    from orec_sim.features.deep.loading import load_network

    yield "Network", "Ours, images/s", "PyTorch, float32", "PyTorch, autocast", "Against the better"
    for name in ("mobileNetV2", "resnet50", "dinov2"):
        weights_file = create_random_weights(name)
        module = load_network(NETWORKS[name], weights_file).cuda()
        shape = (IMAGE_COUNT, module.size, module.size, 3)
        images = np.random.default_rng(0).integers(0, 256, shape, dtype=np.uint8)
        eager_rates = [
            max(compute_eager_rate(module, images, size, is_half) for size in (64, 256))
            for is_half in (False, True)
        ]
        engine = load_gpu_engine(NETWORKS[name], weights_file, "float16")
        rate = IMAGE_COUNT / time_call(functools.partial(engine, list(images)), repeats=3)
        yield name, *(f"{r:,.0f}" for r in (rate, *eager_rates)), f"{rate / max(eager_rates):.2f}×"


TABLES = {"scaling": measure_scaling} if CORE_COUNT >= MIN_CORE_COUNT else {}
if not find_gpu_problem():
    TABLES |= {"deep_study": measure_deep_study, "networks": measure_networks}
