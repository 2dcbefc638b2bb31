"""An OpenVINO graph's convolutions in 8-bit integers, which an ordinary processor runs up to twice as fast.

NNCF's default quantisation is as fast on these networks, but strays over three times as far from 32-bit floats, even
when it is calibrated on real tiles. Real tiles gain nothing here either, so no imagery has to ship with a model.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from ...core.model_card import ModelCard
from ..training.batch_rng import BatchRng
from .quiet_openvino import compile_for_cpu, openvino

# Without VNNI, a processor sums pairs of products in 16 bits, which full 8-bit weights can overflow.
_DENSE_LEVELS, _DEPTHWISE_LEVELS = 63, 127
# Real imagery drives a layer somewhat further than the trial pictures do.
_HEADROOM = 1.3
# A root mean square, of logits on a scale that flattens where the answer is plain. A network that strays further
# stays in floating point.
MOST_ERROR = 0.3

_ops = openvino.opset13


def trial_pictures(card: ModelCard, count: int = 12, size: int = 256) -> np.ndarray:
    """Return generated ground with bright patches."""
    rng = BatchRng(0, 0, count, torch.device("cpu"))
    relief = rng.field(size, (4, 8, 16, 32, 64, 128)) * rng.factor(0.05, 0.2)
    patches = (rng.field(size, (8, 16, 32)) > 0.7) * rng.uniform(0, 0.5)
    grain = rng.normal(1, size, size) * rng.uniform(0, 0.04)
    tints = torch.cat([rng.field(size, (8, 16)) for _ in range(3)], 1) * 0.03
    rgb = (rng.uniform(0.15, 0.55) + relief + patches + grain) * rng.factor(0.8, 1.2, 3) + tints
    rgb = rgb.clamp(0, 1)
    if len(card.inputs) == 2:  # Every other pair shows no change.
        later = rgb.roll(1, 0)
        later[::2] = rgb[::2]
        rgb = torch.cat([rgb, later], 1)
    return rgb.mul(255).byte().permute(0, 2, 3, 1).contiguous().numpy()


def _run(graph: Any, pictures: np.ndarray) -> list[np.ndarray]:
    compiled = compile_for_cpu(graph, in_float32=True)
    return [np.array(output) for output in zip(*(compiled(picture[None]).to_tuple() for picture in pictures))]


def quantised(graph: Any, pictures: np.ndarray) -> Any:
    """Return an int8 copy of the graph, or the graph itself where the copy answers too differently."""
    copy = graph.clone()
    layers = [each for each in copy.get_ordered_ops() if each.get_type_name() in ("Convolution", "GroupConvolution")]
    layers = [layer for layer in layers if layer.input_value(1).get_node().get_type_name() == "Constant"]
    # Not the logit itself.
    layers = [layer for layer in layers if layer.get_output_partial_shape(0)[1].get_length() > 1]
    axes = _ops.constant(np.array([0, 2, 3]))
    reductions = (_ops.reduce_min, _ops.reduce_max, _ops.reduce_mean)
    probes = [reduce(layer.input_value(0), axes, False) for layer in layers for reduce in reductions]
    seen = _run(openvino.Model(probes, copy.get_parameters()), pictures)
    for layer, lows, highs, means in zip(layers, seen[::3], seen[1::3], seen[2::3]):
        _quantise_layer(layer, float(lows.min()), float(highs.max()), means.mean(axis=0))
    copy.validate_nodes_and_infer_types()
    return copy if logit_error(_run(graph, pictures), _run(copy, pictures)) <= MOST_ERROR else graph


def logit_error(exact: Sequence[np.ndarray], rough: Sequence[np.ndarray]) -> float:
    """Return how far one run's outputs stray from another's. Those after the first two are features, not logits."""
    return max(np.sqrt(np.mean((np.arcsinh(one) - np.arcsinh(other)) ** 2)) for one, other in zip(exact[:2], rough))


def _quantise_layer(layer: Any, low: float, high: float, means: np.ndarray) -> None:
    source = layer.input_value(0).get_node()
    limit = source.get_attributes()["max"] if source.get_type_name() == "Clamp" and low >= 0 else np.inf
    top = np.float32(min(_HEADROOM * max(high, -low, 1e-6), limit))
    bottom = np.float32(-top * 128 / 127 if low < 0 else 0)
    layer.input(0).replace_source_output(
        _ops.fake_quantize(layer.input_value(0), bottom, top, bottom, top, 256).output(0)
    )
    weights = layer.input_value(1).get_node().get_data().astype(np.float32)
    within = tuple(range(1, weights.ndim))
    levels = _DEPTHWISE_LEVELS if weights.shape[1:3] == (1, 1) and weights.ndim == 5 else _DENSE_LEVELS
    steps = np.maximum(np.abs(weights).max(axis=within, keepdims=True), 1e-12) / levels
    whole = (weights / steps).round()
    layer.input(1).replace_source_output(
        _ops.multiply(_ops.convert(_ops.constant(whole.astype(np.int8)), np.float32), steps).output(0)
    )
    # Rounding the weights moves each output's mean, which its bias can take back.
    spread = means.reshape((weights.shape[0], 1, -1, 1, 1) if weights.ndim == 5 else (1, -1, 1, 1))
    drift = ((whole * steps - weights) * spread).sum(axis=(-3, -2, -1)).reshape(1, -1, 1, 1)
    for reader in layer.output(0).get_target_inputs():
        node = reader.get_node()
        if node.get_type_name() == "Add" and (bias := node.input_value(1).get_node()).get_type_name() == "Constant":
            node.input(1).replace_source_output(_ops.constant(bias.get_data() - drift).output(0))
