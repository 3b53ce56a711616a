"""ONNX operators, from opset 11 on, as PyTorch functions. Those over spatial axes are in `spatial_operators`."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np
import torch
from onnx import TensorProto
from torch import Tensor
from torch.nn import functional

from spoorkit.models.engines.base import UnsupportedGraphError
from spoorkit.models.engines.gpu import spatial_operators as spatial
from spoorkit.models.engines.gpu.graph import Node

_DTYPES: dict[int, torch.dtype] = {
    **dict.fromkeys((TensorProto.FLOAT16, TensorProto.FLOAT, TensorProto.DOUBLE), torch.float32),
    TensorProto.BOOL: torch.bool,
    TensorProto.UINT8: torch.uint8,
    TensorProto.INT8: torch.int8,
    TensorProto.INT32: torch.int32,
    TensorProto.INT64: torch.int64,
}


@dataclass(frozen=True)
class Operator:
    function: Callable[..., Any]
    """Takes the node and then its inputs, and returns a tensor or a tuple of them."""
    host_inputs: Sequence[int] = ()
    """Indices of the inputs that `function` takes as Python values. They must not depend on the pixels."""
    is_batchwise: bool = False
    """The first axis of the first input is a batch axis, so a batch needs no `vmap`."""
    needs_fp32: bool = False
    """It could overflow or lose its precision in fp16."""


def _wrap(function: Callable[..., Tensor], needs_fp32: bool = False) -> Operator:
    """Make an operator that has no attributes."""
    return Operator(lambda _, *inputs: function(*inputs), needs_fp32=needs_fp32)


def _wrap_variadic(function: Callable[[Tensor, Tensor], Tensor]) -> Operator:
    return Operator(lambda _, *inputs: reduce(function, inputs))


def _wrap_reduction(function: Callable[..., Tensor], needs_fp32: bool = False) -> Operator:
    def reduce_axes(node: Node, data: Tensor, axes: list[int] | None = None) -> Tensor:
        axes = axes or node.attributes.get("axes")
        if not axes and node.attributes.get("noop_with_empty_axes"):
            return data
        return function(data, dim=axes or list(range(data.ndim)), keepdim=bool(node.attributes.get("keepdims", 1)))

    return Operator(reduce_axes, host_inputs=[1], needs_fp32=needs_fp32)


def _wrap_softmax(function: Callable[[Tensor, int], Tensor]) -> Operator:
    def normalize(node: Node, data: Tensor) -> Tensor:
        if node.opset >= 13:
            return function(data, node.attributes.get("axis", -1))
        return function(data.flatten(node.attributes.get("axis", 1)), -1).reshape(data.shape)

    return Operator(normalize, needs_fp32=True)


def _wrap_arg_extreme(function: Callable[..., Tensor]) -> Operator:
    def find_index(node: Node, data: Tensor) -> Tensor:
        spatial.require_attributes(node, select_last_index=0)
        return function(data, node.attributes.get("axis", 0), bool(node.attributes.get("keepdims", 1)))

    return Operator(find_index)


def _cast(node: Node, data: Tensor) -> Tensor:
    if node.attributes["to"] not in _DTYPES:
        raise UnsupportedGraphError(f"Cast to {TensorProto.DataType.Name(node.attributes['to'])} is not implemented")
    return data.to(_DTYPES[node.attributes["to"]])


def _clip(data: Tensor, low: Tensor | None = None, high: Tensor | None = None) -> Tensor:
    return data if low is None and high is None else data.clamp(low, high)


def _divide(dividend: Tensor, divisor: Tensor) -> Tensor:
    return torch.div(dividend, divisor, rounding_mode=None if dividend.is_floating_point() else "trunc")


def _concatenate(node: Node, *parts: Tensor) -> Tensor:
    if node.attributes["axis"] == 1 and parts[0].ndim == 4 and parts[0].stride(1) == 1:
        # Under vmap, cat would not keep the channels-last layout.
        return torch.cat([part.movedim(1, -1) for part in parts], -1).movedim(-1, 1)
    return torch.cat(parts, node.attributes["axis"])


def _fill(node: Node, shape: list[int]) -> Tensor:
    value: Tensor = node.attributes.get("value", torch.zeros(1))
    return value.reshape(()).expand(shape)


def _sum_cumulatively(node: Node, data: Tensor, axis: int) -> Tensor:
    spatial.require_attributes(node, exclusive=0, reverse=0)
    return data.cumsum(axis, dtype=data.dtype)


def _skip_dropout(_: Node, data: Tensor, ratio: object = None, is_training: bool | None = None) -> Tensor:
    if is_training:
        raise UnsupportedGraphError("Dropout in training mode is not implemented")
    return data


def _expand(_: Node, data: Tensor, shape: list[int]) -> Tensor:
    return data.expand(np.broadcast_shapes(tuple(data.shape), tuple(shape)))


def _flatten(node: Node, data: Tensor) -> Tensor:
    axis = node.attributes.get("axis", 1)
    return data.reshape(math.prod(data.shape[:axis]), math.prod(data.shape[axis:]))


def _wrap_negative(indices: Tensor, size: int) -> Tensor:
    return torch.where(indices < 0, indices + size, indices).long()


def _gather(node: Node, data: Tensor, indices: Tensor) -> Tensor:
    axis = node.attributes.get("axis", 0) % data.ndim
    rows = data.index_select(axis, _wrap_negative(indices, data.shape[axis]).reshape(-1))
    return rows.reshape((*data.shape[:axis], *indices.shape, *data.shape[axis + 1 :]))


def _gather_elements(node: Node, data: Tensor, indices: Tensor) -> Tensor:
    axis = node.attributes.get("axis", 0)
    return data.gather(axis, _wrap_negative(indices, data.shape[axis]))


def _scatter(node: Node, data: Tensor, indices: Tensor, updates: Tensor) -> Tensor:
    spatial.require_attributes(node, reduction="none")
    return data.index_put(indices.unbind(-1), updates)


def _multiply_matrices(node: Node, left: Tensor, right: Tensor, offset: Tensor | None = None) -> Tensor:
    get = node.attributes.get
    product: Tensor = get("alpha", 1.0) * (
        (left.mT if get("transA") else left) @ (right.mT if get("transB") else right)
    )
    return product if offset is None else product.add(offset, alpha=get("beta", 1.0))


def _normalize_layer(node: Node, data: Tensor, scale: Tensor, bias: Tensor | None = None) -> Tensor:
    shape = data.shape[node.attributes.get("axis", -1) :]
    bias = None if bias is None else bias.expand(shape)
    return functional.layer_norm(data, shape, scale.expand(shape), bias, node.attributes.get("epsilon", 1e-5))


def _reshape(node: Node, data: Tensor, shape: list[int]) -> Tensor:
    keeps_zeros = node.attributes.get("allowzero")
    return data.reshape([size if size or keeps_zeros else data.shape[axis] for axis, size in enumerate(shape)])


def _get_shape(node: Node, data: Tensor) -> Tensor:
    return torch.tensor(data.shape[node.attributes.get("start") : node.attributes.get("end")], dtype=torch.int64)


def _slice(
    _: Node, data: Tensor, starts: list[int], ends: list[int], axes: list[int] | None = None, steps: Any = None
) -> Tensor:
    for axis, start, end, step in zip(
        axes or range(len(starts)), starts, ends, steps or [1] * len(starts), strict=True
    ):
        if step < 0:  # PyTorch has no negative strides
            data, start, end, step = data.flip(axis), -1 - start, -1 - end, -step
        data = data[(slice(None),) * (axis % data.ndim) + (slice(*slice(start, end, step).indices(data.shape[axis])),)]
    return data


def _split(node: Node, data: Tensor, sizes: list[int] | None = None) -> tuple[Tensor, ...]:
    axis = node.attributes.get("axis", 0)
    return torch.split(data, sizes or node.attributes.get("split") or -(-data.shape[axis] // len(node.outputs)), axis)


def _squeeze(node: Node, data: Tensor, axes: list[int] | None = None) -> Tensor:
    axes = axes or node.attributes.get("axes")
    return data.squeeze(axes) if axes else data.squeeze()


def _unsqueeze(node: Node, data: Tensor, axes: list[int] | int | None = None) -> Tensor:
    axes = [axes] if isinstance(axes, int) else axes or node.attributes["axes"]
    return reduce(torch.unsqueeze, sorted(axis % (data.ndim + len(axes)) for axis in axes), data)


def _take_top(node: Node, data: Tensor, count: list[int]) -> tuple[Tensor, ...]:
    """A stable sort breaks ties by index, as ONNX requires and `topk` does not."""
    axis = node.attributes.get("axis", -1)
    ordered = data.sort(dim=axis, descending=bool(node.attributes.get("largest", 1)), stable=True)
    return tuple(part.narrow(axis, 0, count[0]) for part in ordered)


def _apply_hard_sigmoid(node: Node, data: Tensor) -> Tensor:
    return torch.clamp(data * node.attributes.get("alpha", 0.2) + node.attributes.get("beta", 0.5), 0, 1)


def _apply_swish(node: Node, data: Tensor) -> Tensor:
    spatial.require_attributes(node, alpha=1.0)
    return functional.silu(data)


OPERATORS: dict[str, Operator] = {
    "Abs": _wrap(torch.abs),
    "Add": _wrap(torch.add),
    "And": _wrap(torch.logical_and),
    "ArgMax": _wrap_arg_extreme(torch.argmax),
    "ArgMin": _wrap_arg_extreme(torch.argmin),
    "AveragePool": Operator(spatial.pool_average, is_batchwise=True),
    "BatchNormalization": Operator(spatial.normalize_batch, is_batchwise=True),
    "Cast": Operator(_cast),
    "Ceil": _wrap(torch.ceil),
    "Clip": _wrap(_clip),
    "Concat": Operator(_concatenate),
    "ConstantOfShape": Operator(_fill, host_inputs=[0]),
    "Conv": Operator(spatial.convolve, is_batchwise=True),
    "ConvTranspose": Operator(spatial.convolve_transposed, is_batchwise=True),
    "Cos": _wrap(torch.cos, needs_fp32=True),
    "CumSum": Operator(_sum_cumulatively, host_inputs=[1], needs_fp32=True),
    "DepthToSpace": Operator(spatial.move_depth_to_space, is_batchwise=True),
    "Div": _wrap(_divide),
    "Dropout": Operator(_skip_dropout, host_inputs=[2]),
    "Einsum": Operator(lambda node, *inputs: torch.einsum(node.attributes["equation"], *inputs)),
    "Equal": _wrap(torch.eq),
    "Erf": _wrap(torch.erf),
    "Exp": _wrap(torch.exp, needs_fp32=True),
    "Expand": Operator(_expand, host_inputs=[1]),
    "Flatten": Operator(_flatten),
    "Floor": _wrap(torch.floor),
    "Gather": Operator(_gather),
    "GatherElements": Operator(_gather_elements),
    "Gelu": Operator(lambda node, data: functional.gelu(data, approximate=node.attributes.get("approximate", "none"))),
    "Gemm": Operator(_multiply_matrices),
    "GlobalAveragePool": _wrap(lambda data: data.mean(list(range(2, data.ndim)), keepdim=True)),
    "GlobalMaxPool": _wrap(lambda data: data.amax(list(range(2, data.ndim)), keepdim=True)),
    "Greater": _wrap(torch.gt),
    "GreaterOrEqual": _wrap(torch.ge),
    "GridSample": Operator(spatial.sample_grid, needs_fp32=True),
    "HardSigmoid": Operator(_apply_hard_sigmoid),
    "HardSwish": _wrap(functional.hardswish),
    "Identity": _wrap(lambda data: data),
    "InstanceNormalization": Operator(spatial.normalize_instance, is_batchwise=True, needs_fp32=True),
    "IsNaN": _wrap(torch.isnan),
    "LayerNormalization": Operator(_normalize_layer, needs_fp32=True),
    "LeakyRelu": Operator(lambda node, data: functional.leaky_relu(data, node.attributes.get("alpha", 0.01))),
    "Less": _wrap(torch.lt),
    "LessOrEqual": _wrap(torch.le),
    "Log": _wrap(torch.log, needs_fp32=True),
    "LogSoftmax": _wrap_softmax(torch.log_softmax),
    "MatMul": _wrap(torch.matmul),
    "Max": _wrap_variadic(torch.maximum),
    "MaxPool": Operator(spatial.pool_maximum, is_batchwise=True),
    "Min": _wrap_variadic(torch.minimum),
    "Mod": Operator(lambda node, *inputs: (torch.fmod if node.attributes.get("fmod") else torch.remainder)(*inputs)),
    "Mul": _wrap(torch.mul),
    "Neg": _wrap(torch.neg),
    "Not": _wrap(torch.logical_not),
    "Or": _wrap(torch.logical_or),
    "PRelu": _wrap(lambda data, slope: torch.where(data < 0, data * slope, data)),
    "Pad": Operator(spatial.pad, host_inputs=[1, 2, 3]),
    "Pow": _wrap(lambda base, exponent: torch.pow(base, exponent).to(base.dtype), needs_fp32=True),
    "Range": Operator(lambda _, *bounds: torch.arange(*bounds), host_inputs=[0, 1, 2]),
    "Reciprocal": _wrap(torch.reciprocal, needs_fp32=True),
    "ReduceL2": _wrap_reduction(torch.linalg.vector_norm, needs_fp32=True),
    "ReduceMax": _wrap_reduction(torch.amax),
    "ReduceMean": _wrap_reduction(torch.mean),
    "ReduceMin": _wrap_reduction(torch.amin),
    "ReduceSum": _wrap_reduction(torch.sum, needs_fp32=True),
    "Relu": _wrap(torch.relu),
    "Reshape": Operator(_reshape, host_inputs=[1]),
    "Resize": Operator(spatial.resize, host_inputs=[1, 2, 3]),
    "Round": _wrap(torch.round),
    "ScatterND": Operator(_scatter, needs_fp32=True),
    "Shape": Operator(_get_shape),
    "Sigmoid": _wrap(torch.sigmoid),
    "Sign": _wrap(torch.sign),
    "Sin": _wrap(torch.sin, needs_fp32=True),
    "Slice": Operator(_slice, host_inputs=[1, 2, 3, 4]),
    "Softmax": _wrap_softmax(torch.softmax),
    "Softplus": _wrap(functional.softplus),
    "Split": Operator(_split, host_inputs=[1]),
    "Sqrt": _wrap(torch.sqrt, needs_fp32=True),
    "Squeeze": Operator(_squeeze, host_inputs=[1]),
    "Sub": _wrap(torch.sub),
    "Sum": _wrap_variadic(torch.add),
    "Swish": Operator(_apply_swish, is_batchwise=True),
    "Tanh": _wrap(torch.tanh),
    "Tile": Operator(lambda _, data, repeats: data.repeat(repeats), host_inputs=[1]),
    "TopK": Operator(_take_top, host_inputs=[1]),
    "Transpose": Operator(lambda node, data: data.permute(node.attributes.get("perm", [*range(data.ndim)][::-1]))),
    "Unsqueeze": Operator(_unsqueeze, host_inputs=[1]),
    "Where": _wrap(torch.where),
}
