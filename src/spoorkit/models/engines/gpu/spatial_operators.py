"""ONNX operators on tensors of the shape batch x channels x height x width."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional

from spoorkit.models.engines.base import UnsupportedGraphError
from spoorkit.models.engines.gpu.graph import Node

_PAD_MODES = {"constant": "constant", "reflect": "reflect", "edge": "replicate", "wrap": "circular"}
_INTERPOLATIONS = {"linear": "bilinear", "cubic": "bicubic"}


def require_attributes(node: Node, **supported_values: object) -> None:
    """Raise UnsupportedGraphError if `node` sets one of these attributes to another value."""
    for name, supported in supported_values.items():
        if (value := node.attributes.get(name, supported)) != supported:
            raise UnsupportedGraphError(f"{node.operator} with {name}={value} is not implemented")


def convolve(node: Node, data: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    data, padding = _split_padding(node, data, weight.shape[2:], 0.0)
    strides, groups = node.attributes.get("strides", [1, 1]), node.attributes.get("group", 1)
    if weight.shape[2:] == (1, 1) and (strides, groups, padding) == ([1, 1], 1, [0, 0]):
        # A matrix product adds the bias in the same kernel, and cuDNN's convolution takes a second pass for it.
        return functional.linear(data.movedim(1, -1), weight.flatten(1), bias).movedim(-1, 1)
    return functional.conv2d(data, weight, bias, strides, padding, node.attributes.get("dilations", 1), groups)


def convolve_transposed(node: Node, data: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    _require_two_spatial_axes(node, data)
    require_attributes(node, auto_pad="NOTSET", output_shape=None)
    get = node.attributes.get
    top, left, bottom, right = get("pads", [0] * 4)
    result = functional.conv_transpose2d(
        data, weight, bias, get("strides", 1), 0, get("output_padding", 0), get("group", 1), get("dilations", 1)
    )
    return result[..., top : result.shape[2] - bottom, left : result.shape[3] - right]


def pool_maximum(node: Node, data: Tensor) -> Tensor:
    get, kernel = node.attributes.get, node.attributes["kernel_shape"]
    data, padding = _split_padding(node, data, kernel, -torch.inf)
    return functional.max_pool2d(data, kernel, get("strides", 1), padding, get("dilations", 1), bool(get("ceil_mode")))


def pool_average(node: Node, data: Tensor) -> Tensor:
    require_attributes(node, dilations=[1, 1])
    get, kernel = node.attributes.get, node.attributes["kernel_shape"]
    padded, padding = _split_padding(node, data, kernel, 0.0)
    counts_padding = bool(get("count_include_pad"))
    if padded is not data and not counts_padding:
        raise UnsupportedGraphError(f"AveragePool with pads={get('pads')} and count_include_pad=0 is not implemented")
    return functional.avg_pool2d(padded, kernel, get("strides", 1), padding, bool(get("ceil_mode")), counts_padding)


def normalize_batch(node: Node, data: Tensor, scale: Tensor, bias: Tensor, mean: Tensor, variance: Tensor) -> Tensor:
    require_attributes(node, training_mode=0)
    return functional.batch_norm(data, mean, variance, scale, bias, eps=node.attributes.get("epsilon", 1e-5))


def normalize_instance(node: Node, data: Tensor, scale: Tensor, bias: Tensor) -> Tensor:
    return functional.group_norm(data, data.shape[1], scale, bias, node.attributes.get("epsilon", 1e-5))


def move_depth_to_space(node: Node, data: Tensor) -> Tensor:
    block_size = node.attributes["blocksize"]
    if node.attributes.get("mode", "DCR") == "DCR":
        data = data.reshape(len(data), block_size**2, -1, *data.shape[2:]).transpose(1, 2).flatten(1, 2)
    return functional.pixel_shuffle(data, block_size)


def sample_grid(node: Node, data: Tensor, grid: Tensor) -> Tensor:
    get = node.attributes.get
    mode = _INTERPOLATIONS.get(get("mode", "linear"), get("mode", "linear"))
    return functional.grid_sample(data, grid, mode, get("padding_mode", "zeros"), bool(get("align_corners")))


def pad(node: Node, data: Tensor, pads: list[int], value: float | None = None, axes: list[int] | None = None) -> Tensor:
    count = len(pads) // 2
    margins = {axis % data.ndim: (pads[index], pads[count + index]) for index, axis in enumerate(axes or range(count))}
    first_axis = min((axis for axis, margin in margins.items() if any(margin)), default=data.ndim)
    mode = _PAD_MODES[node.attributes.get("mode", "constant")]
    if mode != "constant":  # PyTorch then takes a margin for every spatial axis
        first_axis = min(first_axis, 2)
    widths = [width for axis in reversed(range(first_axis, data.ndim)) for width in margins.get(axis, (0, 0))]
    return functional.pad(data, widths, mode, value[0] if isinstance(value, list) else value)


def resize(
    node: Node, data: Tensor, _: object = None, scales: list[float] | None = None, sizes: list[int] | None = None
) -> Tensor:
    _require_two_spatial_axes(node, data)
    require_attributes(
        node, antialias=0, axes=None, cubic_coeff_a=-0.75, exclude_outside=0, keep_aspect_ratio_policy="stretch"
    )
    if (sizes[:2] != list(data.shape[:2])) if sizes else (not scales or scales[:2] != [1, 1]):
        raise UnsupportedGraphError("Resize of the batch or channel axis is not implemented")
    size, scale_factor = (sizes[2:], None) if sizes else (None, scales and scales[2:])
    mode = node.attributes.get("mode", "nearest")
    transformation = node.attributes.get("coordinate_transformation_mode", "half_pixel")
    rounding = node.attributes.get("nearest_mode", "round_prefer_floor")
    result: Tensor
    match mode, transformation, rounding:
        case "nearest", "asymmetric", "floor":
            result = functional.interpolate(data, size, scale_factor, "nearest")
        case "nearest", "half_pixel", "round_prefer_ceil":
            result = functional.interpolate(data, size, scale_factor, "nearest-exact")
        case "linear" | "cubic", "half_pixel" | "pytorch_half_pixel" | "align_corners", _:
            aligns_corners = transformation == "align_corners"
            result = functional.interpolate(data, size, scale_factor, _INTERPOLATIONS[mode], aligns_corners)
        case _:
            raise UnsupportedGraphError(
                f"Resize with the modes {mode}, {transformation}, {rounding} is not implemented"
            )
    if transformation == "pytorch_half_pixel" and 1 in result.shape[2:]:
        raise UnsupportedGraphError("Resize to a size of 1 with pytorch_half_pixel is not implemented")
    return result


def _require_two_spatial_axes(node: Node, data: Tensor) -> None:
    if data.ndim != 4:
        raise UnsupportedGraphError(f"{node.operator} on a tensor of rank {data.ndim} is not implemented")


def _split_padding(node: Node, data: Tensor, kernel: Sequence[int], fill_value: float) -> tuple[Tensor, list[int]]:
    """Return the input and the symmetric padding to pass to PyTorch. Any other padding is applied here."""
    _require_two_spatial_axes(node, data)
    get = node.attributes.get
    pads = list(get("pads", [0] * 4))
    if (auto_pad := get("auto_pad", "NOTSET")).startswith("SAME"):
        for axis, (stride, dilation) in enumerate(zip(get("strides", [1, 1]), get("dilations", [1, 1]), strict=True)):
            total = max(0, (kernel[axis] - 1) * dilation - (data.shape[2 + axis] - 1) % stride)
            pads[axis] = total // 2 if auto_pad == "SAME_UPPER" else total - total // 2
            pads[2 + axis] = total - pads[axis]
    top, left, bottom, right = pads
    is_within_limit = node.operator == "Conv" or 2 * max(pads) <= min(kernel)  # PyTorch's limit for pooling
    if (top, left) == (bottom, right) and is_within_limit:
        return data, [top, left]
    return functional.pad(data, (left, right, top, bottom), value=fill_value), [0, 0]
