"""Static int8 for the linear layers of a transformer's OpenVINO graph.

Every input channel gets its own range, which is folded into the weights as in SmoothQuant (Xiao
et al., ICML 2023). That, a float first block and generous room after each GELU keep the embedding
far closer to float32 than one range per tensor does.
"""

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache

import numpy as np

from handful.backbones.openvino_import import op, ov

# Flat images make every patch round the same way, and the first block's error then adds up.
FIRST_BLOCK = re.compile(r"\.layers?\.0\.")
SMOOTHING = 0.8  # 1 lets the activations alone set each channel's range, 0 the weights alone
HEADROOM, GELU_HEADROOM = 1.2, 2.0
GELU_MINIMUM = -0.17


@dataclass(frozen=True)
class Activations:
    """Statistics per input channel of a linear layer."""

    low: np.ndarray
    high: np.ndarray
    mean: np.ndarray


def quantize(model: ov.Model, batches: Iterable[np.ndarray]) -> None:
    """Rewrite `model` in place, with ranges measured on `batches`."""
    groups = _layers_by_input(model)
    measured = _measure(model, [layers[0].input_value(0) for layers in groups], batches)
    for layers, activations in zip(groups, measured, strict=True):
        source = layers[0].input_value(0)
        weights = np.vstack([_weights(layer) for layer in layers])
        low, step = _grid(activations, weights, source.get_node().get_type_name() == "Gelu")
        codes = op.fake_quantize(source, low, low + 255 * step, np.float32(0), np.float32(255), 256)
        for layer in layers:
            _replace(layer, codes, low, step, activations.mean)
    model.validate_nodes_and_infer_types()


@cache
def int8_is_exact() -> bool:
    """Without VNNI or AMX, a CPU adds pairs of 8-bit products in 16 bits, which overflow."""
    pixels = op.parameter([1, 64, 64], np.float32)
    low, high = np.float32(0), np.float32(255)
    product = _int8_product(
        op.fake_quantize(pixels, low, high, low, high, 256), np.full((64, 64), 127), np.ones((64, 1))
    )
    compiled = ov.Core().compile_model(
        ov.Model([product], [pixels]), "CPU", {"INFERENCE_PRECISION_HINT": "f32"}
    )
    return bool((compiled(np.full((1, 64, 64), 255, np.float32))[0] == 255 * 127 * 64).all())


def _weights(layer: ov.Node) -> np.ndarray:
    return np.asarray(layer.input_value(1).get_node().data)  # (n_outputs, n_inputs)


def _layers_by_input(model: ov.Model) -> list[list[ov.Node]]:
    """Query, key and value share an input. Layers that see one token are too cheap to bother with."""
    groups = defaultdict(list)
    for node in model.get_ordered_ops():
        if (
            node.get_type_name() == "MatMul"
            and node.input_value(1).get_node().get_type_name() == "Constant"
            and node.get_attributes()["transpose_b"]
            and np.prod(list(node.input(0).get_shape())[:-1]) > 1
            and not FIRST_BLOCK.search(node.get_friendly_name())
        ):
            groups[node.input_value(0)].append(node)
    return list(groups.values())


def _measure(model: ov.Model, taps: list[ov.Output], batches: Iterable[np.ndarray]) -> list[Activations]:
    probe = ov.Model([op.result(tap) for tap in taps], model.get_parameters())
    compiled = ov.Core().compile_model(probe, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})
    seen: list[list[np.ndarray]] = [[] for _ in taps]
    for batch in batches:
        for record, output in zip(seen, compiled(batch).to_tuple(), strict=True):
            tokens = output.reshape(-1, output.shape[-1])
            record.append(np.stack([tokens.min(0), tokens.max(0), tokens.mean(0)]))
    stacked = (np.stack(record, axis=1) for record in seen)
    return [Activations(low.min(0), high.max(0), mean.mean(0)) for low, high, mean in stacked]


def _grid(activations: Activations, weights: np.ndarray, after_gelu: bool) -> tuple[np.ndarray, np.ndarray]:
    """Return each channel's lowest value and step."""
    span = activations.high - activations.low + 1e-4
    if after_gelu:  # a neuron that calibration left silent may fire on the user's images
        span = np.maximum(span, np.quantile(span, 0.9))
    strength = np.abs(weights).max(0)
    share = span**SMOOTHING / np.maximum(strength, np.median(strength) / 2) ** (1 - SMOOTHING)
    width = share * (span / share).max() * (GELU_HEADROOM if after_gelu else HEADROOM)
    low = GELU_MINIMUM if after_gelu else (activations.low + activations.high - width) / 2
    step = (width / 255).astype(np.float32)
    return (np.floor(low / step) * step).astype(np.float32), step  # zero lies on the grid


def _int8_product(codes: ov.Node, integers: np.ndarray, scale: np.ndarray) -> ov.Node:
    weights = op.convert(op.constant(integers.astype(np.int8)), "f32")
    return op.matmul(codes, op.multiply(weights, scale.astype(np.float32)), False, True)


def _replace(layer: ov.Node, codes: ov.Node, low: np.ndarray, step: np.ndarray, mean: np.ndarray) -> None:
    weights = _weights(layer)
    scale = np.abs(weights * step).max(1, keepdims=True).clip(1e-12) / 127
    integers = np.round(weights * step / scale)
    # Restores the grid's offset, and cancels the weights' rounding error at the mean activation.
    bias = weights @ mean - (integers * scale) @ ((mean - low) / step)
    output = layer.output(0)
    consumer = next(iter(output.get_target_inputs())).get_node()
    if (
        consumer.get_type_name() == "Add"
        and (own := consumer.input_value(1).get_node()).get_type_name() == "Constant"
    ):
        bias, output = bias + own.data, consumer.output(0)  # one bias, which the runtime can fuse
    output.replace(op.add(_int8_product(codes, integers, scale), bias.astype(np.float32)).output(0))
