"""Deep descriptors: input images, inference engines, pooling and pretrained weights."""

import socket
import subprocess
import sys

import numpy as np
import pytest
from helpers.data import make_cloud
from helpers.environment import skip_or_fail
from PIL import Image
from scipy import ndimage
from scipy.spatial.transform import Rotation

import orec_sim
from orec_sim import Cloud, OrecError, describe
from orec_sim.features.deep import engines, gpu
from orec_sim.features.deep.networks import NETWORKS
from orec_sim.features.deep.orthographic import Images
from orec_sim.registry.lookup import resolve_component
from orec_sim.utils.hardware import Hardware, use_hardware_query
from orec_sim.utils.io.yaml_files import read_yaml

pytestmark = pytest.mark.network


def build_descriptor(name):
    try:
        return resolve_component("features", name).prepare_for_study().build()
    except OrecError as error:
        skip_or_fail(str(error))


@pytest.fixture(scope="module", autouse=True)
def download_weights(private_cache):
    build_descriptor("mobileNetV2")


def compute_cosine(a, b):
    return np.sum(a * b, axis=-1) / np.linalg.norm(a, axis=-1) / np.linalg.norm(b, axis=-1)


@pytest.mark.parametrize("grid_size", [12, 30, 200])
def test_sparse_and_dense_clouds_render_without_holes(grid_size):
    x, y = np.mgrid[0 : 0.2 : grid_size * 1j, 0 : 0.15 : grid_size * 1j].reshape(2, -1)
    foreground_mask = Images().describe(Cloud(np.float32([x, y, x * x]).T.copy()))[2, ..., 0] > 0
    assert foreground_mask.mean() > 0.55
    np.testing.assert_array_equal(ndimage.binary_fill_holes(foreground_mask), foreground_mask)


def test_sensor_image_is_upright_and_unmirrored():
    x, y = np.mgrid[-0.1:0.1:40j, -0.1:0.1:40j].reshape(2, -1)
    colors = np.uint8([255 * (x > 0), 255 * (y > 0), 0 * x]).T.copy()
    image = Images(views="sensor_color").describe(
        Cloud(np.float32([x, y, 1 + 0 * x]).T.copy(), colors)
    )[0]
    assert [image[30, 120].tolist(), image[120, 30].tolist()] == [[255, 0, 0], [0, 255, 0]]


@pytest.mark.parametrize(("name", "options"), [("mobileNetV2", {}), ("dinov2", {"img_size": 224})])
def test_vectors_match_timm_reference(name, options):
    import timm
    import torch
    from torchvision import transforms

    descriptor = build_descriptor(name)
    cloud = make_cloud(count=2000)
    model = timm.create_model(
        NETWORKS[name].model, pretrained=True, num_classes=0, **options
    ).eval()
    normalise = transforms.Normalize(model.pretrained_cfg["mean"], model.pretrained_cfg["std"])
    with torch.no_grad():
        inputs = [
            normalise(transforms.ToTensor()(image.copy()))
            for image in descriptor.inputs(cloud).values()
        ]
        expected = model(torch.stack(inputs)).numpy()
    assert compute_cosine(descriptor.describe(cloud).reshape(4, -1), expected).min() >= 0.995


def test_int8_vectors_are_close_to_float32_on_real_views(external_data):
    float32_descriptor = build_descriptor("mobileNetV2:device=cpu,precision=float32")
    int8_descriptor = build_descriptor("mobileNetV2:device=cpu,precision=int8")
    views = [orec_sim.read_view(file) for file in sorted(external_data.glob("real-objects/*.pcd"))]
    float32_vectors = np.array(float32_descriptor.describe_all(views))
    int8_vectors = np.array(int8_descriptor.describe_all(views))
    assert 0.96 < compute_cosine(float32_vectors, int8_vectors).min() < 0.9999


def test_auto_device_and_precision_follow_cluster_hardware(monkeypatch):
    monkeypatch.setattr(gpu, "select_gpu_precision", lambda *_: "float16")
    for hardware, expected in (
        (Hardware(has_gpu=True, has_bfloat16=True), ("cuda", "float16")),
        (Hardware(has_gpu=False, has_bfloat16=False), ("cpu", "float32")),
    ):
        monkeypatch.setattr(engines, "select_cpu_precision", lambda *_: "bfloat16")
        with use_hardware_query(lambda hardware=hardware: hardware):
            fixed = dict(
                resolve_component("features", "mobileNetV2").prepare_for_study().fixed_settings
            )
        assert (fixed["device"], fixed["precision"]) == expected
    monkeypatch.setattr(engines, "_supports_bfloat16", lambda: False)
    with pytest.raises(OrecError, match="no bfloat16"):
        engines.CpuEngine(NETWORKS["mobileNetV2"], None, "bfloat16")


def test_pooling_weights_views_equally():
    appended, mean, maximum = (
        describe(make_cloud(), f"mobileNetV2:pooling={p}")[0] for p in ("APP", "AVG", "MAX")
    )
    views = 4 * appended.reshape(4, 1280)
    np.testing.assert_allclose(views.sum(axis=1), 1, rtol=1e-5)
    np.testing.assert_allclose(mean, views.mean(axis=0), atol=1e-8)
    np.testing.assert_allclose(maximum, views.max(axis=0) / views.max(axis=0).sum(), atol=1e-8)
    assert not describe(make_cloud(color=False), "mobileNetV2")[0, 3 * 1280 :].any()


def test_vector_is_rotation_invariant_on_real_clouds(external_data):
    for seed, file in enumerate(sorted(external_data.glob("washington/pcd/*.pcd"))):
        view = orec_sim.read_view(file)
        rotated = Cloud(Rotation.random(random_state=seed).apply(view.points), view.colors)
        assert compute_cosine(*describe([view, rotated], "mobileNetV2")) > 0.995


def test_local_weights_load_and_invalid_ones_are_rejected(tmp_path):
    import timm
    from safetensors.torch import save_file

    save_file(
        timm.create_model("mobilenetv2_100", pretrained=True).state_dict(), "local.safetensors"
    )
    np.testing.assert_allclose(
        describe(make_cloud(), "mobileNetV2:weights=local.safetensors"),
        describe(make_cloud(), "mobileNetV2"),
        atol=1e-6,
    )
    with pytest.raises(
        OrecError, match=r"local.safetensors: cannot load it as weights of resnet18"
    ):
        describe(make_cloud(), "resnet18:weights=local.safetensors")
    with pytest.raises(OrecError, match=r"missing.pt: No such file"):
        describe(make_cloud(), "resnet18:weights=missing.pt")


def test_unavailable_weights_error_suggests_fetch(monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    with pytest.raises(
        OrecError, match=r"(?s)cannot get the weights of mobilenetv3_small_050.*orec-sim fetch"
    ):
        describe(make_cloud(), "mobilenetv3_small_050")


def test_download_directory_depends_on_weights_source(tmp_path, monkeypatch):
    from huggingface_hub import constants

    from orec_sim.features.deep.loading import get_download_directory

    for variable in ("TORCH_HOME", "KERAS_HOME"):
        monkeypatch.setenv(variable, str(tmp_path / variable))
    directories = {name: str(get_download_directory(network)) for name, network in NETWORKS.items()}
    assert directories.pop("xception") == f"{tmp_path}/TORCH_HOME/hub/checkpoints"
    assert directories.pop("nasnetMobile") == f"{tmp_path}/KERAS_HOME/models"
    assert set(directories.values()) == {constants.HF_HUB_CACHE}


def test_unreachable_hub_is_not_retried(monkeypatch):
    from huggingface_hub import constants

    sleep_durations = []
    monkeypatch.setattr("time.sleep", sleep_durations.append)
    with socket.socket() as closed_socket:
        closed_socket.bind(("127.0.0.1", 0))
        address = f"http://127.0.0.1:{closed_socket.getsockname()[1]}"
        template = constants.HUGGINGFACE_CO_URL_TEMPLATE.replace(constants.ENDPOINT, address)
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr(constants, "ENDPOINT", address)
        with pytest.raises(OrecError, match="cannot get the weights"):
            describe(make_cloud(), "mobilenetv3_small_050")
    assert not sleep_durations


def test_network_names_map_to_distinct_models():
    import timm

    assert len(set(NETWORKS.values())) == len(NETWORKS)
    assert all(timm.is_model(n.model) for name, n in NETWORKS.items() if name != "nasnetMobile")
    assert resolve_component("features", "DENSENET121").name == "denseNet121"
    with pytest.raises(OrecError, match="undefined for dinov2"):
        orec_sim.run(features="dinov2", distance="chiSquared")


def test_describe_command_saves_input_images(cli, data, tmp_path):
    cli("describe", data / "rod/rod_0/0.pcd", "--features", "mobileNetV2", "--images", "images")
    assert [Image.open(file).size for file in tmp_path.glob("images/*.png")] == [(224, 224)] * 4


@pytest.mark.ray
def test_orderings_and_poolings_share_one_forward_pass_per_image(data, tmp_path, no_report):
    settings = {"data": data, "features": ["mobileNetV2", "mobileNetV2:pooling=max"]}
    ray_results = orec_sim.run(**settings, workers=2, cache="a", out="shared")
    work = read_yaml(tmp_path / "shared/work.yaml")
    assert work["forward_passes"] == 4 * work["views"] <= 4 * 96
    provenance = read_yaml(tmp_path / "shared/experiment.yaml")["provenance"]
    assert provenance["networks"]["mobileNetV2"]["precision"] != "auto"
    local_results = orec_sim.run(**settings, workers=0, cache="b")
    for run in ray_results.summary["run"]:
        assert ray_results.events(run).equals(local_results.events(run))


def test_openvino_telemetry_is_disabled():
    assert sys.modules["openvino_telemetry"] is None
    assert sys.modules["openvino.tools.ovc.telemetry_utils"].tm.__name__.endswith("telemetry_stub")


def test_network_modules_import_without_unrelated_dependencies():
    blocked_modules = [
        "ray",
        "openvino",
        "pydantic",
        "annotated_types",
        "xxhash",
        "msgpack",
        "pandas",
        "lzf",
        "platformdirs",
        "cachetools",
    ]
    script = f"import sys; sys.modules.update(dict.fromkeys({blocked_modules}))\n"
    script += "from orec_sim.features.deep import loading, transfer"
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
