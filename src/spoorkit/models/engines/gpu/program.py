"""Execute a graph that was exported for one image on a batch of images.

Each tensor that depends on the pixels gets an extra leading axis, and each operator is mapped over it, so the batch
size of 1 in the graph's constants stays correct. All other values depend only on the image's shape. They are computed
once for each shape, on the CPU.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import torch
from torch import Tensor

from spoorkit.models.engines.base import UnsupportedGraphError
from spoorkit.models.engines.gpu.graph import INPUT_NAME, MATRIX_OPERATORS, Graph, Node, walk_nodes
from spoorkit.models.engines.gpu.operators import OPERATORS

Tensors = dict[str, Tensor]


@dataclass(frozen=True)
class _Step:
    """A node, with the inputs that do not depend on the pixels already bound."""

    function: Callable[..., Any]
    inputs: Sequence[str]
    outputs: Sequence[str]
    released: Sequence[str]
    """The tensors that no later step reads."""

    def execute(self, tensors: Tensors) -> None:
        tensors.update(_name_results(self.outputs, self.function(*(tensors[name] for name in self.inputs))))
        for name in self.released:
            tensors.pop(name, None)


@dataclass
class Program:
    """A graph on a device, in one precision. `dtype` is that of the matrix operators."""

    graph: Graph
    device: torch.device
    dtype: torch.dtype
    weights: dict[tuple[str, torch.dtype], Tensor] = field(default_factory=dict)
    """The graph's constants on the device, which the plans for all shapes share."""

    def __post_init__(self) -> None:
        operators = {node.operator for node in walk_nodes(self.graph.nodes)}
        if missing := sorted(operators - OPERATORS.keys() - {"If"}):
            raise UnsupportedGraphError(f"these operators are not implemented: {', '.join(missing)}")


class Plan:
    """The steps of a program for one image shape. The first call records them, and later calls replay them."""

    def __init__(self, program: Program) -> None:
        self._program, self._graph = program, program.graph
        self._steps: list[_Step] | None = None
        self._static_outputs: Tensors = {}
        nodes = walk_nodes(self._graph.nodes)
        self._last_readers = {name: node for node in nodes for name in node.inputs}
        for name in self._graph.output_names:
            self._last_readers.pop(name, None)

    def __call__(self, images: Tensor) -> Tensors:
        """Run `images`, which are the graph's inputs stacked on a new leading axis. Each output has that axis too."""
        tensors = {INPUT_NAME: images}
        if self._steps is None:
            static = dict(self._graph.constants)
            steps = list(self._record(self._graph.nodes, static, tensors))
            names = static.keys() & self._graph.output_names
            self._steps, self._static_outputs = steps, {name: static[name].to(images.device) for name in names}
        else:
            for step in self._steps:
                step.execute(tensors)
        tensors |= {name: value.expand(len(images), *value.shape) for name, value in self._static_outputs.items()}
        return {name: _convert_float(tensors[name], torch.float32).contiguous() for name in self._graph.output_names}

    def _record(self, nodes: Iterable[Node], static: Tensors, tensors: Tensors) -> Iterable[_Step]:
        """Execute `nodes`, and yield a step for each one that depends on the pixels."""
        for node in nodes:
            if node.operator == "If":
                branch = "then_branch" if _get_static(node, 0, static).item() else "else_branch"
                yield from self._record(node.attributes[branch], static, tensors)
                continue
            operator = OPERATORS[node.operator]
            arguments: list[Any] = [static[name] if name and name not in tensors else None for name in node.inputs]
            for index in operator.host_inputs:
                if index < len(arguments) and node.inputs[index]:
                    arguments[index] = _get_static(node, index, static).tolist()
            batched_indices = [index for index, name in enumerate(node.inputs) if name in tensors]
            released = [name for name in node.inputs if name in tensors and self._last_readers.get(name) is node]
            if node.operator == "Shape" and batched_indices:
                arguments, batched_indices = [tensors[node.inputs[0]][0]], []
            if batched_indices:
                inputs = [node.inputs[index] for index in batched_indices]
                step = _Step(self._bind(node, arguments, batched_indices), inputs, node.outputs, released)
            else:
                static.update(_name_results(node.outputs, operator.function(node, *arguments)))
                if not released:
                    continue
                step = _Step(tuple, (), (), released)
            step.execute(tensors)
            yield step

    def _bind(self, node: Node, arguments: list[Any], batched_indices: Sequence[int]) -> Callable[..., Any]:
        """Return `node` as a function of its batched inputs."""
        operator = OPERATORS[node.operator]
        dtype = torch.float32 if operator.needs_fp32 or node.operator in MATRIX_OPERATORS else None
        if node in self._graph.half_nodes:
            dtype = self._program.dtype
        bound = [
            self._upload(name, value, dtype or torch.float32) if isinstance(value, Tensor) else value
            for name, value in zip(node.inputs, arguments, strict=True)
        ]

        def apply(*inputs: Tensor) -> Any:
            merged = bound.copy()
            for index, tensor in zip(batched_indices, inputs, strict=True):
                merged[index] = _convert_float(tensor, dtype) if dtype else tensor
            return operator.function(node, *merged)

        return (
            partial(_apply_batchwise, apply) if operator.is_batchwise and batched_indices == [0] else torch.vmap(apply)
        )

    def _upload(self, name: str, value: Tensor, dtype: torch.dtype) -> Tensor:
        cache = self._program.weights if name in self._graph.constants else {}
        if (name, dtype) not in cache:
            uploaded = _convert_float(value.to(self._program.device), dtype)
            cache[name, dtype] = uploaded.contiguous(memory_format=torch.channels_last) if value.ndim == 4 else uploaded
        return cache[name, dtype]


def _apply_batchwise(function: Callable[[Tensor], Tensor], batch: Tensor) -> Tensor:
    result = function(batch.flatten(0, 1))
    return result.view(*batch.shape[:2], *result.shape[1:])


def _convert_float(tensor: Tensor, dtype: torch.dtype) -> Tensor:
    return tensor.to(dtype) if tensor.is_floating_point() else tensor


def _get_static(node: Node, index: int, static: Tensors) -> Tensor:
    if node.inputs[index] not in static:
        raise UnsupportedGraphError(f"input {index} of {node.operator} depends on the pixels")
    return static[node.inputs[index]]


def _name_results(names: Sequence[str], results: Tensor | Sequence[Tensor]) -> Iterable[tuple[str, Tensor]]:
    """Optional outputs that an operator does not compute, such as the mask of Dropout, are left undefined."""
    return zip(names, [results] if isinstance(results, Tensor) else results, strict=False)
