"""The GPU engine and its worker. Without a GPU, the engine runs on the CPU."""

import functools
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from helpers.data import make_cloud

from orec_sim import OrecError
from orec_sim.features.deep import engines, gpu
from orec_sim.features.deep.networks import NETWORKS
from orec_sim.features.deep.orthographic import Images
from orec_sim.features.deep.transfer import Transfer
from orec_sim.utils.patching import patch_attribute
from orec_sim.workers.gpu_worker import GpuWorker

NETWORK = NETWORKS["mobileNetV2"]


@functools.cache
def load_engine(device, precision):
    from orec_sim.features.deep.torch_engine import TorchEngine

    if device == "cuda" and (problem := gpu.find_gpu_problem()):
        pytest.skip(problem)
    return TorchEngine(NETWORK, None, device, precision, batch_size=2)


@pytest.mark.network
@pytest.mark.parametrize("precision", ["float32", "float16"])
@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_torch_engine_matches_openvino_and_is_batch_invariant(device, precision):
    engine = load_engine(device, precision)
    images = Images().render(make_cloud())[2:]
    vectors = np.array(engine(images))
    np.testing.assert_array_equal(engine(images[1:]), vectors[1:])
    assert engines.are_vectors_close(engines.CpuEngine(NETWORK, None, "float32")(images), vectors)


@pytest.mark.parametrize("resolution", [150, 224, 500])
def test_resizing_matches_pillow(resolution):
    import torch

    from orec_sim.features.deep.torch_engine import _resize_images

    image = np.random.default_rng(0).integers(0, 256, (resolution, resolution, 3), np.uint8)
    resized = _resize_images(torch.from_numpy(image[None]), 224)[0].numpy()
    assert np.abs(resized - engines.resize_image(image, 224)).max() <= 1


@pytest.mark.network
def test_engine_keeps_newer_precision_settings():
    import torch

    images = Images().render(make_cloud())[:1]
    expected = load_engine("cpu", "float32")(images)
    with (
        patch_attribute(torch.backends.cuda.matmul, "fp32_precision", "tf32"),
        patch_attribute(torch.backends.cudnn.conv, "fp32_precision", "ieee"),
    ):
        np.testing.assert_array_equal(load_engine("cpu", "float32")(images), expected)
        assert torch.backends.cuda.matmul.fp32_precision == "tf32"


@pytest.mark.parametrize(
    ("capability", "architectures", "is_supported"),
    [
        ((6, 1), ["sm_75", "sm_90", "compute_120"], False),
        ((8, 9), ["sm_75", "sm_86", "sm_90"], True),
        ((12, 0), ["sm_80", "sm_90a"], False),
        ((12, 0), ["sm_80", "compute_90"], True),
    ],
)
def test_gpu_without_kernels_is_not_chosen(monkeypatch, capability, architectures, is_supported):
    monkeypatch.setattr("shutil.which", lambda name: name)
    monkeypatch.setattr("torch.cuda.is_available", lambda: True)
    monkeypatch.setattr("torch.cuda.get_device_name", lambda: "Model 9")
    monkeypatch.setattr("torch.cuda.get_device_capability", lambda: capability)
    monkeypatch.setattr("torch.cuda.get_arch_list", lambda: architectures)
    descriptor = Transfer("mobileNetV2", precision="float32")
    descriptor._resolve_auto_settings()
    assert descriptor.device == ("cuda" if is_supported else "cpu")
    if not is_supported:
        with pytest.raises(OrecError, match="has no kernels for Model 9"):
            gpu.load_gpu_engine(NETWORK, None, "float32")


def test_half_precision_is_refused_after_overflow_or_drift():
    exact = np.array([[1.0, 0.0], [1.0, 1.0]])
    assert engines.are_vectors_close(exact, exact + 0.01)
    assert not engines.are_vectors_close(exact, exact + np.array([0, 0.2]))
    assert not engines.are_vectors_close(exact, exact + np.inf)


@pytest.mark.network
def test_descriptor_through_gpu_worker_matches_local_descriptor(monkeypatch):
    monkeypatch.setattr(gpu, "load_gpu_engine", lambda *_: load_engine("cpu", "float32"))
    shared_descriptor = Transfer("mobileNetV2", device="cuda")
    assert shared_descriptor.prepare()["precision"] == "float16"
    shared_descriptor.share_gpu(GpuWorker().run)
    expected = Transfer("mobileNetV2", device="cpu").describe(make_cloud())
    assert engines.are_vectors_close([expected], [shared_descriptor.describe(make_cloud())])


@pytest.mark.parametrize("fails", [False, True])
def test_waiting_callers_share_one_batch(monkeypatch, fails):
    batch_sizes = []

    def embed_images(images):
        batch_sizes.append(len(images))
        if fails:
            raise MemoryError
        return [image[0, 0] for image in images]

    monkeypatch.setattr(gpu, "load_gpu_engine", lambda *_: embed_images)
    worker = GpuWorker()
    task = gpu.EmbeddingTask(NETWORK, None, "float32")
    requests = [np.full((count, 2, 2, 3), count, np.uint8) for count in (1, 2, 3)]

    def submit_while_busy(pool):
        futures = [pool.submit(worker.run, task, images) for images in requests]
        while len(worker._queues.get((task, (2, 2, 3)), ())) < len(requests):
            threading.Event().wait(0.001)
        return futures

    with ThreadPoolExecutor(len(requests)) as pool:
        futures = worker.run(submit_while_busy, pool)
    assert batch_sizes == [6]
    for future, images in zip(futures, requests, strict=True):
        if fails:
            assert isinstance(future.exception(), MemoryError)
        else:
            np.testing.assert_array_equal(future.result(), images[:, 0, 0])
