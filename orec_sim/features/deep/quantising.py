"""Post-training quantization of a network to 8-bit integers.

OpenVINO compiles a convolution to integer arithmetic if a FakeQuantize precedes its input and its
weights. The input ranges are calibrated on images of synthetic objects, and never on the user's
data, so a view has the same vector in every study. A transformer's tokens vary too much for static
ranges, so only its weights are quantized here, and OpenVINO computes token ranges at run time.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from orec_sim.contracts import Array, Cloud
from orec_sim.features.deep.orthographic import Images
from orec_sim.utils.io.files import write_atomically
from orec_sim.utils.io.packing import pack, unpack
from orec_sim.utils.seeds import compute_digest

# The minimum range of a channel relative to the widest, in case calibration never activates it.
_MIN_RANGE_FRACTION = 0.02
_CALIBRATION_OBJECT_COUNT = 24
_REDUCTIONS: Sequence[Callable[..., Array]] = (np.min, np.mean, np.max)


def quantize_to_int8(
    openvino: Any, model: Any, cache_prefix: Path, resize_image: Callable[[Array, int], Array]
) -> Any:
    """Quantize an OpenVINO model in place, and return it.

    Args:
        openvino: The imported `openvino` module.
        model: A model whose input is (1, size, size, 3).
        cache_prefix: The start of the path of the file that caches the calibrated ranges.
        resize_image: Converts an image and a size to the model's input.
    """
    sources = (Path(__file__), Path(__file__).with_name("orthographic.py"))
    source_digest = compute_digest(*(source.read_text("utf-8") for source in sources))
    cache_path = Path(f"{cache_prefix}-{source_digest[:8]}.msgpack")
    quantizer = _Quantizer(openvino, model)
    try:
        ranges = unpack(cache_path.read_bytes())
    except OSError, ValueError:
        size = model.input(0).shape[1]
        images = [resize_image(image, size) for image in _render_calibration_images()]
        ranges = quantizer.calibrate_ranges(images)
        with suppress(OSError):
            write_atomically(cache_path, pack(ranges))
    return quantizer.quantize_model(ranges)


class _Quantizer:
    def __init__(self, openvino: Any, model: Any) -> None:
        self._openvino = openvino
        self._ops = openvino.opset13
        self._core = openvino.Core()
        self._model = model
        self._convolutions = self._find_weighted_layers("Convolution", "GroupConvolution")

    def calibrate_ranges(self, images: Sequence[Array]) -> list[Array]:
        """Return the (3, channels) minimum, mean and maximum of each convolution's input."""
        inputs = [layer.input_value(0) for layer, _ in self._convolutions]
        probe_model = self._openvino.Model(inputs, self._model.get_parameters()).clone()
        request = self._compile_model(probe_model).create_infer_request()
        layer_statistics: list[list[list[Array]]] = [[] for _ in inputs]
        for image in images:
            request.infer(image[None], share_outputs=True)
            for index, statistics in enumerate(layer_statistics):
                activations = request.get_output_tensor(index).data
                statistics.append([reduce(activations, axis=(0, 2, 3)) for reduce in _REDUCTIONS])
        return [
            np.array([reduce(statistics, axis=0)[row] for row, reduce in enumerate(_REDUCTIONS)])
            for statistics in layer_statistics
        ]

    def quantize_model(self, ranges: Sequence[Array]) -> Any:
        """Quantize the convolutions with their calibrated `ranges`, and the MatMul weights."""
        for (layer, weights), input_range in zip(self._convolutions, ranges, strict=True):
            if weights.shape[-3] != 3:  # A convolution of the RGB image is cheap, and stays float.
                self._quantize_convolution(layer, weights, input_range)
        for layer, weights in self._find_weighted_layers("MatMul"):
            self._quantize_matmul(layer, weights)
        self._model.validate_nodes_and_infer_types()
        return self._model

    def _quantize_convolution(self, layer: Any, weights: Array, input_range: Array) -> None:
        """Scale each input channel to one integer range, and fold the scales into the weights."""
        is_depthwise = weights.ndim == 5
        minima, means, maxima = input_range
        magnitudes = np.maximum(-minima, maxima)
        magnitudes = magnitudes.clip(_MIN_RANGE_FRACTION * magnitudes.max() + 1e-12)
        if not is_depthwise:
            magnitudes = _smooth_ranges(magnitudes, weights)
        min_level, max_level = np.array([0, 255] if minima.min() >= 0 else [-128, 127], np.float32)
        scales = (magnitudes / max_level).reshape(1, -1, 1, 1)
        quantized_input = self._ops.fake_quantize(
            layer.input_value(0), min_level * scales, max_level * scales, min_level, max_level, 256
        )
        weights = weights * (scales.reshape(-1, 1, 1, 1, 1) if is_depthwise else scales)
        max_weights = np.abs(weights).max(axis=(-3, -2, -1), keepdims=True).clip(1e-12)
        # Seven bits, or a CPU without VNNI overflows when it adds two products in 16 bits.
        limit = max_weights if is_depthwise else 2 * max_weights
        rounded = np.rint(weights / limit * 127) * limit / 127
        layer.input(0).replace_source_output(quantized_input.output(0))
        quantized_weights = self._ops.fake_quantize(rounded, -limit, limit, -limit, limit, 255)
        layer.input(1).replace_source_output(quantized_weights.output(0))
        if not is_depthwise:
            mean_error = (weights - rounded).sum(axis=(2, 3)) @ (means / scales.ravel())
            self._correct_bias(layer, mean_error)

    def _correct_bias(self, layer: Any, mean_error: Array) -> None:
        """Add back each output channel's mean rounding error (Nagel and others, 2019)."""
        consumers = layer.output(0).get_target_inputs()
        corrected = self._ops.add(layer, mean_error.reshape(1, -1, 1, 1))
        for consumer in consumers:
            consumer.replace_source_output(corrected.output(0))

    def _quantize_matmul(self, layer: Any, weights: Array) -> None:
        ops = self._ops
        input_axis = -1 if layer.get_attributes()["transpose_b"] else -2
        scales = np.abs(weights).max(axis=input_axis, keepdims=True).clip(1e-12) / np.float32(127)
        integers = ops.constant((np.rint(weights / scales) + 128).astype(np.uint8))
        zero_point = ops.constant(np.full(scales.shape, 128, np.uint8))
        centered = ops.subtract(ops.convert(integers, "f32"), ops.convert(zero_point, "f32"))
        layer.input(1).replace_source_output(ops.multiply(centered, scales).output(0))

    def _find_weighted_layers(self, *type_names: str) -> list[tuple[Any, Array]]:
        """Return layers with their constant weights, without attention or multi-channel groups."""
        layers = []
        for layer in self._model.get_ordered_ops():
            if layer.get_type_name() in type_names and _is_constant(layer.input_value(1)):
                weight_model = self._openvino.Model([layer.input_value(1)], []).clone()
                weights = np.array(self._compile_model(weight_model)({})[0], np.float32)
                if weights.ndim in (2, 4) or weights.shape[2] == 1:
                    layers.append((layer, weights))
        return layers

    def _compile_model(self, model: Any) -> Any:
        settings = {"INFERENCE_NUM_THREADS": 1, "INFERENCE_PRECISION_HINT": "f32"}
        return self._core.compile_model(model, "CPU", settings)


def _is_constant(output: Any, max_depth: int = 4) -> bool:
    node = output.get_node()
    if node.get_type_name() in ("Constant", "Parameter") or not max_depth:
        return bool(node.get_type_name() == "Constant")
    return all(_is_constant(source, max_depth - 1) for source in node.input_values())


def _smooth_ranges(magnitudes: Array, weights: Array) -> Array:
    """Return ranges that split the variation between channels across the inputs and the weights.

    This follows SmoothQuant (Xiao and others, 2023).
    """
    relative = np.abs(weights) / np.abs(weights).max(axis=(1, 2, 3), keepdims=True).clip(1e-12)
    factors = np.sqrt(magnitudes / relative.max(axis=(0, 2, 3)).clip(0.01))
    return factors * (magnitudes / factors).max()


def _render_calibration_images() -> list[Array]:
    """Render depth and color images of partial, noisy, textured superellipsoids."""
    rng = np.random.default_rng(0)
    images = []
    for _ in range(_CALIBRATION_OBJECT_COUNT):
        points = rng.normal(size=(int(rng.integers(600, 8000)), 3))
        points[:, 2] = -np.abs(points[:, 2])
        points /= np.linalg.norm(points, int(rng.choice([2, 3, 8])), axis=1, keepdims=True)
        texture = np.sin(points @ rng.normal(0, rng.choice([1, 6]), (3, 3))) * rng.uniform(0, 120)
        colors = (rng.uniform(0, 255, 3) + texture).clip(0, 255).astype(np.uint8)
        points = points * rng.uniform(0.01, 0.12, 3) + rng.normal(0, 0.001, points.shape)
        cloud = Cloud(points=(points + np.array([0, 0, 0.8])).astype(np.float32), colors=colors)
        images += [image for image in Images().render(cloud) if image is not None]
    return images
