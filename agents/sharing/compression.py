"""Lossy compression of an observation, to about two bits a feature."""

import zlib
from typing import Annotated

import numpy as np
from annotated_types import Interval

from orec_sim.contracts import Array, Block, Kind, Observation
from orec_sim.utils.io.packing import pack, unpack

# The quantisation step, relative to the root mean square of a block's non-zero values.
QuantizationStep = Annotated[float, Interval(gt=0, le=1)]
_MAX_CODE = 127
_MIN_QUANTIZED_LENGTH = 16  # a shorter block, such as a size, needs its precision and costs little


def compress_observation(observation: Observation, step: float) -> bytes:
    """Quantise each block of `observation` with the relative `step`, and entropy-code them."""
    blocks = [
        [name, kind, *_quantize_block(values, kind, step)]
        for name, (values, kind) in observation.features.items()
    ]
    # The codes have runs of zeros but no other repetition, and this strategy suits that best.
    compressor = zlib.compressobj(wbits=-zlib.MAX_WBITS, strategy=zlib.Z_RLE)
    signature = observation.signature and np.array(observation.signature, np.float32)
    return compressor.compress(pack([observation.id, signature, blocks])) + compressor.flush()


def decompress_observation(data: bytes) -> Observation:
    """Rebuild an observation, with its original id, from the result of `compress_observation`."""
    observation_id, signature, blocks = unpack(zlib.decompress(data, -zlib.MAX_WBITS))
    return Observation(
        id=observation_id,
        features={
            name: Block(_dequantize_block(codes, kind, scale), kind)
            for name, kind, codes, scale in blocks
        },
        signature=None if signature is None else tuple(signature.tolist()),
    )


def _quantize_block(values: Array | None, kind: Kind, step: float) -> tuple[Array | None, float]:
    """Return int8 codes and the value of one unit, or else the unchanged `values` and 0.

    Non-negative features are quantised by their square roots, on which distances depend evenly.
    """
    if values is None or kind == "raw" or len(values) < _MIN_QUANTIZED_LENGTH or not values.any():
        return values, 0.0
    companded = values.astype(float) if kind == "signed" else np.sqrt(values, dtype=float)
    root_mean_square = np.linalg.norm(companded) / np.sqrt(np.count_nonzero(companded))
    scale = max(step * root_mean_square, np.abs(companded).max() / _MAX_CODE)
    return np.rint(companded / scale).astype(np.int8), float(scale)


def _dequantize_block(codes: Array | None, kind: Kind, scale: float) -> Array | None:
    if codes is None or not scale:
        return codes
    values = codes * np.float32(scale)
    if kind == "signed":
        return values
    values **= 2
    return values / values.sum() if kind == "histogram" else values
